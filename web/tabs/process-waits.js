// Who waits for whom in a dump: its deadlocks, and the other locks that Processes queue for.
import { h } from "../core/dom.js";
import { count, plural } from "../core/format.js";
import { linkTo } from "../core/view.js";

/**
 * @typedef {import("./processes.js").Process} Process
 * @typedef {import("./processes.js").Dump} Dump
 * @typedef {{class: string | null, held_by: number | null, is_lock: boolean, has_timeout: boolean}} Wait
 * @typedef {{holder: Process | undefined, lock: string, waiters: Process[]}} Queue
 */

const MOST_DEADLOCKS = 10;
const MOST_ROWS = 20;

/** @param {Process} process */
export const nameOf = (process) => process.name || process.label;

/** Such as "a Mutex"; empty where that is not known. @param {Process} process */
export function awaited({ waits_for: wait }) {
    if (!wait?.class) return "";
    return `a ${wait.class === "Monitor" && !wait.is_lock ? "signal in a " : ""}${wait.class}${wait.has_timeout ? " (with a timeout)" : ""}`;
}

/** @param {Process} process @param {Dump} dump */
const holderFor = (process, dump) => dump.processes[process.waits_for?.held_by ?? -1];

/** For a Process of which it is known what it waits for. @param {Process} process @param {Dump} dump */
export function waitAsText(process, dump) {
    const holder = holderFor(process, dump);
    return `waits for ${awaited(process)}${holder ? ` held by ${nameOf(holder)} (id ${holder.id})` : process.waits_for?.is_lock ? " whose holder is not known" : ""}`;
}

/** @param {Dump} dump */
function deadlocksOf({ deadlocks, behind_deadlocks: behind, processes }) {
    return (deadlocks ?? []).map((cycle, index) => ({
        members: cycle.map((each) => processes[each]),
        title: `Deadlock of ${plural(cycle.length, "Process")}` +
            (behind?.[index].length ? `, with ${count(behind[index].length)} more stuck behind it` : ""),
    }));
}

/** A paragraph for each. @param {Dump} dump */
export function deadlocksAsText(dump) {
    return deadlocksOf(dump).map(({ members, title }) =>
        [`${title}:`, ...members.map((each) => `  ${nameOf(each)} (id ${each.id}) ${waitAsText(each, dump)}`)].join("\n"));
}

/** The waits for locks outside deadlocks, by holder and class, the longest queue first. @param {Dump} dump */
function queuesOf(dump) {
    const deadlocked = new Set((dump.deadlocks ?? []).flat());
    /** @type {Map<string, Queue>} */
    const queues = new Map();
    dump.processes.forEach((process, index) => {
        const holder = holderFor(process, dump), lock = awaited(process);
        if (deadlocked.has(index) || !(holder || process.waits_for?.is_lock)) return;
        const key = `${process.waits_for?.held_by} ${lock}`;
        const queue = queues.get(key) ?? { holder, lock, waiters: [] };
        queues.set(key, queue);
        queue.waiters.push(process);
    });
    return [...queues.values()].sort((a, b) => b.waiters.length - a.waiters.length);
}

/** It leaves that Process alone in the list, with its stack open. @param {Process} process */
const linkToProcess = (process) => h("a", { href: linkTo({ search: `${process.id}` }), title: "Show its stack" }, nameOf(process));

/** @param {Queue} queue @param {Set<Process>} deadlocked */
function drawQueue({ holder, lock, waiters }, deadlocked) {
    const doing = holder && (deadlocked.has(holder) ? "is deadlocked" : awaited(holder) ? `waits for ${awaited(holder)}` : `is ${holder.state}`);
    return h("li", {}, waiters.length === 1 ? linkToProcess(waiters[0]) : h("strong", {}, plural(waiters.length, "Process")),
        ` ${waiters.length === 1 ? "waits" : "wait"} for ${lock} `,
        ...(holder ? ["held by ", linkToProcess(holder), h("span", { class: "muted" }, `, which ${doing}`)] : ["whose holder is not known"]));
}

/** @template T @param {T[]} items @param {(item: T) => HTMLElement} draw @param {number} most */
function drawFirst(items, draw, most) {
    return [...items.slice(0, most).map(draw), items.length > most && h("p", { class: "muted" }, `… and ${count(items.length - most)} more. Copy as text has them all.`)];
}

/** Nothing, where no Process waits for a lock. @param {Dump} dump */
export function drawWaits(dump) {
    const deadlocks = deadlocksOf(dump), queues = queuesOf(dump);
    const deadlocked = new Set(deadlocks.flatMap(({ members }) => members));
    return [
        ...drawFirst(deadlocks, ({ members, title }) => h("section", { class: "waits deadlock" }, h("h3", {}, title),
            h("ul", {}, ...drawFirst(members, (each) => h("li", {}, linkToProcess(each), ` waits for ${awaited(each)} held by `, linkToProcess(holderFor(each, dump))), MOST_ROWS))), MOST_DEADLOCKS),
        queues.length > 0 && h("section", { class: "waits" }, h("h3", {}, "Who waits for whom"),
            h("ul", {}, ...drawFirst(queues, (queue) => drawQueue(queue, deadlocked), MOST_ROWS))),
    ];
}
