// Every Smalltalk Process of one VM, with its stack: now, or from history.
import { hasStatus, Loader, requestJson } from "../core/api.js";
import { button, fill, h, refill, searchBox, setValue } from "../core/dom.js";
import { count, duration, listed, plural } from "../core/format.js";
import { emptyState, errorState, loadingState, sentence, warning } from "../core/notices.js";
import { NO_TARGET, vmName } from "../core/target.js";
import { moment, now, stamp, zoneName } from "../core/time.js";
import { adjust, encodeRange, go, linkTo, view } from "../core/view.js";
import { withDetails } from "../flamegraph/names.js";
import { searchAmong } from "../flamegraph/search.js";
import { chosenDetails, DetailSwitches, nounOfDetail } from "../parts/details.js";
import { keepButtons } from "../parts/keep-buttons.js";
import { MomentForm } from "../parts/moment-form.js";
import { errorAbove, Evidence, retryWhileRunning } from "./evidence.js";
import { awaited, deadlocksAsText, drawWaits, nameOf, waitAsText } from "./process-waits.js";
import { chooseOne } from "./which-vm.js";

/**
 * @typedef {{name: string, label: string, id: number, priority: number, state: string, frames: string[], native_frames: string[],
 *     id_is_inferred?: boolean, waits_for?: import("./process-waits.js").Wait}} Process
 * @typedef {{pid: number, vm: string, image: string, time: number, processes: Process[], notes?: string[], asked?: string[], from_history?: boolean,
 *     previous?: number | null, next?: number | null, left_out?: {processes: number, maybe_terminated: number, may_be_more: boolean},
 *     deadlocks?: number[][] | null, behind_deadlocks?: number[][] | null, groups?: number[][]}} Dump
 *     `asked` is the page's own note of the details that it read a running VM with.
 * @typedef {import("../core/api.js").Vm} Vm
 * @typedef {import("../core/target.js").Context} Context
 */

const STATES = ["running", "runnable", "waiting", "suspended"];
const LONGEST_CYCLE = 12;
const FEWEST_REPEATS = 3;
const MOST_SHOWN = 500;
const MOST_MEMBERS = 50;
/** A dump is usually less than a minute before the time that was asked for. */
const NOTABLE_GAP = 90;
const SECONDS_AROUND = 60;

/** Runs of frames, each with how often it repeats, so that a recursion takes a few lines. @param {string[]} frames */
export function foldRecursion(frames) {
    const runs = [];
    for (let at = 0; at < frames.length; ) {
        let best = { length: 1, times: 1 };
        for (let length = 1; length <= LONGEST_CYCLE; length++) {
            let end = at + length;
            while (end < frames.length && frames[end] === frames[end - length]) end++;
            const times = Math.floor((end - at) / length);
            if (times >= FEWEST_REPEATS && times * length > best.times * best.length) best = { length, times };
        }
        runs.push({ frames: frames.slice(at, at + best.length), times: best.times });
        at += best.length * best.times;
    }
    return runs;
}

/** How many Processes it shows, and of how many if it lacks some. @param {Dump} dump */
function countOf({ processes, left_out: leftOut }) {
    const all = processes.length + (leftOut?.processes ?? 0);
    const mayBeMore = !!(leftOut?.may_be_more || leftOut?.maybe_terminated);
    const part = all > processes.length || mayBeMore ? `${count(processes.length)} of ${mayBeMore ? "at least " : ""}` : "";
    return part + plural(all, "Process");
}

/** A dump cannot be taken again, so switching a detail off only hides it. @param {Dump} dump @returns {Dump} */
function withChosenDetails(dump) {
    if (!dump.asked?.length) return dump;
    const details = chosenDetails();
    return { ...dump, processes: dump.processes.map((each) => ({ ...each, frames: each.frames.map((name) => withDetails(name, details)) })) };
}

/** @param {Dump} dump */
const detailsLacking = ({ asked }) => chosenDetails().filter((detail) => asked && !asked.includes(detail));

/** @param {Dump} dump */
function asText(dump) {
    const stacks = dump.processes.map((process) => [
        process.name ? `${process.name} (priority ${process.priority}, ${process.state})` : `${process.label}, ${process.state}`,
        ...(awaited(process) ? [`  ${waitAsText(process, dump)}`] : []),
        ...[...process.native_frames, ...process.frames].map((frame) => `    ${frame}`),
    ].join("\n"));
    const heading = `${dump.image} (pid ${dump.pid}) at ${stamp(dump.time)} ${zoneName()}: ${countOf(dump)}`;
    return [heading, ...(dump.notes ?? []).map((note) => `Note: ${note}`), ...deadlocksAsText(dump), ...stacks].join("\n\n");
}

/** Those that ran at that time, or else the one whose run was nearest. @param {Vm[]} vms @param {number} time */
function vmsAt(vms, time) {
    /** @param {Vm} vm */
    const distance = (vm) => Math.max(0, vm.started - time, time - (vm.ended ?? Infinity));
    const alive = vms.filter((vm) => distance(vm) === 0);
    return alive.length ? alive : [...vms].sort((a, b) => distance(a) - distance(b)).slice(0, 1);
}

/** What to know of a dump from history. @param {Dump} dump @param {Vm} vm @param {number} asked */
function remarkOn(dump, vm, asked) {
    if (vm.ended !== null && !dump.next)
        return `This is the last dump of this VM, taken ${duration(Math.max(0, vm.ended - dump.time))} before it ${vm.is_end_unknown ? "was last seen" : "ended"}.`;
    if (dump.time > asked + 1) return `History has no dump of this VM as early as ${moment(asked)}. This is its first.`;
    return asked - dump.time > NOTABLE_GAP && `The last dump before ${moment(asked)} is ${duration(asked - dump.time)} older.`;
}

/**
 * Source comes with a profile that holds the method. History has only CPU time, so a Process that waits needs a recording.
 * @param {Process} process @param {Dump} dump @param {Vm} vm @param {boolean} hasHistory
 * @returns {import("./live-rows.js").Way | null}
 */
function wayToSource({ state }, dump, vm, hasHistory) {
    const changes = { ...NO_TARGET, vm: vm.id, at: "", search: "", sort: "", focus: "", baseline: "" };
    if (hasHistory && (state === "running" || state === "runnable")) {
        const range = { from: dump.time - SECONDS_AROUND, to: Math.min(now(), dump.time + SECONDS_AROUND) };
        return { purpose: "Show its source, with the CPU time around this dump",
            changes: { ...changes, tab: "", last: "", window: encodeRange(range), range: "" } };
    }
    return vm.ended === null && !dump.from_history
        ? { purpose: "Record its source, with the time that it waits", changes: { ...changes, tab: "record", mode: "wall", by: "process" } } : null;
}

/** @param {Process[]} group */
function drawMembers([first, ...others]) {
    /** @param {Process} process */
    const idOf = (process) => `id ${process.id}${process.id_is_inferred ? ", inferred" : ""}`;
    return [first.id > 0 && h("div", {}, idOf(first)),
        ...others.slice(0, MOST_MEMBERS).map((each) => h("div", {}, `also ${nameOf(each)} (${each.name ? `priority ${each.priority}, ` : ""}${idOf(each)})`)),
        others.length > MOST_MEMBERS && h("div", {}, `and ${count(others.length - MOST_MEMBERS)} more`)];
}

/**
 * @param {Process[]} group with one stack
 * @param {boolean} isDeadlocked
 * @param {((name: string) => boolean) | null} matches
 * @param {Set<string>} opened the Processes that stay open from one dump to the next
 * @param {import("./live-rows.js").Way | null} way to the source of its frames
 */
function drawProcess(group, isDeadlocked, matches, opened, way) {
    const [process] = group;
    const keys = group.map((each) => `${each.id || each.label}`);
    // Once for all, since a stack may have thousands of frames.
    const link = way && linkTo(way.changes);
    /** @type {(name: string, kind?: string) => HTMLElement} */
    const line = (name, kind = "") => h("div", { class: `${kind} ${matches?.(name) ? "match" : ""}` },
        way && !kind && name.includes(">>") ? h("a", { href: `${link}&source=${encodeURIComponent(name)}`, title: way.purpose }, name) : name);
    const stack = h("div", { class: "frames" });
    const members = h("div", { class: "members" });
    const drawStack = () => fill(stack,
        ...process.native_frames.map((name) => line(name, "native")),
        ...foldRecursion(process.frames).map(({ frames, times }) => times === 1 ? line(frames[0])
            : h("div", { class: "cycle" }, h("div", {}, ...frames.map((name) => line(name))), h("span", {}, `${count(times)} times`))),
        process.frames.length === 0 && line("No Smalltalk frames", "muted"));
    const open = process.state === "running" || matches !== null || keys.some((key) => opened.has(key));
    /** @param {{currentTarget: {parentNode: HTMLDetailsElement}}} event */
    const click = (event) => keys.forEach((key) => (event.currentTarget.parentNode.open ? opened.delete(key) : opened.add(key)));
    const toggle = () => {
        fill(members, ...drawMembers(group));
        drawStack();
    };
    const hasOnePriority = group.every((each) => each.priority === process.priority);
    return h("details", { class: "process", open, toggle },
        h("summary", { click },
            h("span", { class: `badge ${isDeadlocked ? "deadlocked" : STATES.includes(process.state) ? process.state : ""}` }, process.state),
            h("strong", { title: process.label }, nameOf(process), group.length > 1 && h("span", { class: "alike" }, ` and ${count(group.length - 1)} more`)),
            h("span", { class: "muted" }, hasOnePriority ? `priority ${process.priority}` : "various"),
            h("code", {}, awaited(process) && h("span", { class: "awaited" }, `for ${awaited(process)}, in `), process.frames[0]),
            h("span", { class: "muted" }, plural(process.native_frames.length + process.frames.length, "frame"))),
        members, stack);
}

export class ProcessesTab {
    /** Null while another tab shows. @type {Context | null} */
    context = null;
    redraw = () => void (this.context && this.show(this.context));
    /** @type {Evidence<Dump>} */
    live = new Evidence(this.redraw);
    pastLoader = new Loader();
    /** The last dump that came from history, and the time that found it. @type {{dump: Dump, at: string} | null} */
    past = null;
    /** @type {unknown} */
    pastFailure = null;
    pastKey = "";
    /** Where a target with nothing running was opened. It stays there when another run starts. */
    fallback = { targetKey: "", at: "" };
    /** @type {Dump | undefined} */
    dump;
    /** The view that the list and its links were made for. */
    drawnView = "";
    counted = "";
    /** @type {Set<string>} */
    opened = new Set();

    when = new MomentForm(() => this.showNow());
    refresh = button("", () => this.live.refresh(), { class: "primary" });
    search = searchBox("Filter by name or method", (search) => adjust({ search }));
    details = new DetailSwitches((detail) => this.dump && detailsLacking(this.dump).includes(detail) && this.live.vm === this.live.source && this.live.refresh());
    grouping = h("input", { type: "checkbox", change: () => go({ group: view.group ? "" : "0" }) });
    facts = h("span", { class: "muted" });
    keep = keepButtons(() => this.dump && { kind: "dump", pid: this.dump.pid, time: this.dump.time, text: asText(withChosenDetails(this.dump)) });
    toolbar = h("div", { class: "row toolbar sticky" }, h("div", { class: "search" }, this.search), this.facts,
        h("span", { class: "spacer" }), h("label", { title: "Show Processes with the same stack once" }, this.grouping, " Group"), button("Expand all", () => this.expand()), this.keep, this.refresh);
    caption = h("div", { class: "row notices" }, h("span", { class: "hint" }, "Click a frame for its source"), h("span", { class: "spacer" }), this.details.element);
    notices = h("div", { class: "notices" });
    waits = h("div");
    list = h("div");
    state = h("div");
    element = h("div", { class: "stack" }, this.when.element, h("section", { class: "card processes", "aria-label": "Processes" },
        this.toolbar, this.caption, this.notices, h("div", { class: "body" }, this.waits, this.list, this.state)));

    showNow() {
        this.fallback.at = "";
        go({ at: "" });
        this.live.refresh();
    }

    /** @param {Context} context */
    show(context) {
        this.context = context;
        const { live } = this;
        const { running, vms } = context.target;
        const hasHistory = context.status.history.state !== "off";
        live.follow(context.target);
        // Live leads here to explain what happens now, which a dump from an earlier visit cannot.
        if (view.reread) {
            adjust({ reread: "" });
            if (live.reading) live.refresh();
            return;
        }
        if (this.fallback.targetKey !== live.targetKey || !hasHistory) this.fallback = { targetKey: live.targetKey, at: "" };
        if (hasHistory && !running.length && !live.vm)
            this.fallback.at = `${vms.reduce((latest, vm) => Math.max(latest, vm.ended ?? 0), 0)}`;
        const at = view.at || this.fallback.at;
        setValue(this.search, view.search);
        this.grouping.checked = !view.group;
        this.details.show();
        this.when.element.hidden = !hasHistory;
        this.when.showSource(at ? "history" : live.vm?.ended ? "neither" : "", running.length > 0);
        this.refresh.hidden = !!at || !live.source;
        if (!at) this.showLive(context, hasHistory);
        else if (hasHistory) this.showPast(context, at);
        else this.showState(this.noHistory(at));
    }

    /** @param {Context} context @param {boolean} hasHistory */
    showLive({ target }, hasHistory) {
        const { live } = this;
        this.forgetPast();
        live.readIfWanted(async (path, signal) => ({ asked: chosenDetails(), ...(await requestJson(`${path}/dump`, { detail: view.detail, group: 1 }, { signal })) }));
        const { reading: dump, failure, successor } = live;
        const retry = () => live.refresh();
        this.refresh.textContent = live.wantedId && !failure ? "Reading…" : successor ? `Read pid ${successor.pid}` : "Refresh";
        if (dump) {
            const lacking = live.wantedId ? [] : detailsLacking(dump);
            this.showDump(dump, target, !!failure && errorAbove("This is the earlier dump: a new one failed", failure, retry),
                live.ageNotice("dump", dump.time),
                lacking.length > 0 && warning(`This dump was read without ${listed(lacking.map(nounOfDetail))}.${live.source ? " A new one will have them." : ""}`),
                !hasHistory && h("p", { class: "muted" }, "This daemon runs with --no-history, and keeps no dumps. To keep this one, copy or save it."));
        } else if (live.source) {
            this.showState(failure ? errorState("The Processes could not be read", failure, retry)
                : loadingState("Reading the heap. The VM keeps running."));
        } else {
            this.showState(target.running.length ? chooseOne("Processes are listed for one VM at a time.", target.running)
                : emptyState("Nothing is running here", "This daemon runs with --no-history, so it has no dump of a VM that has ended."));
        }
    }

    /** @param {Context} context @param {string} at */
    showPast({ target }, at) {
        const chosen = vmsAt(target.vms, Number(at));
        const [vm] = chosen;
        if (chosen.length !== 1) {
            this.forgetPast();
            this.when.showPlace({ time: Number(at) });
            return this.showState(chooseOne("Processes are listed for one VM at a time.", chosen));
        }
        // A VM's last dump stays while its next is read, so that stepping through them does not flicker.
        if (this.past && this.past.dump.vm !== vm.id) this.forgetPast();
        const key = JSON.stringify([vm.id, at]);
        if (key !== this.pastKey) this.pastFailure = null;
        this.pastKey = key;
        this.pastLoader.run(key, async (signal) => {
            const dump = await requestJson(`vms/${encodeURIComponent(vm.id)}/dump`, { at, group: 1 }, { signal });
            signal.throwIfAborted();
            [this.past, this.pastFailure] = [{ dump, at }, null];
            this.redraw();
        }, (error) => {
            this.pastFailure = error;
            if (vm.ended === null) retryWhileRunning(this.pastLoader, error);
            this.redraw();
        });

        const { past, pastFailure: failure } = this;
        const retry = () => {
            this.pastLoader.cancel();
            this.redraw();
        };
        this.when.showPlace(past?.dump ?? null);
        if (past) {
            const remark = remarkOn(past.dump, vm, Number(past.at));
            this.showDump(past.dump, target, !!failure && errorAbove("This is the dump that was read before: history could not be read", failure, retry),
                remark && warning(remark));
        } else if (hasStatus(failure, 404)) {
            this.showState(this.noDump(target.running.length > 0));
        } else {
            this.showState(failure ? errorState("The Processes could not be read", failure, retry) : loadingState("Reading history…"));
        }
    }

    forgetPast() {
        this.pastLoader.cancel();
        this.past = this.pastFailure = null;
    }

    /** @param {boolean} isRunning */
    noDump(isRunning) {
        return emptyState("History has no dump of this VM",
            "The daemon keeps those that are asked for, and one a minute unless its --dump-interval says otherwise. So a short run may have none.",
            isRunning ? button("Show the Processes now", () => this.showNow(), { class: "primary" })
                : button("Show its CPU time", () => go({ tab: "", at: "" }), { class: "primary" }));
    }

    /** @param {string} at */
    noHistory(at) {
        const { source, vm } = this.live;
        return emptyState(`There is no dump from ${Number(at) ? moment(Number(at)) : "that time"}`,
            "This daemon runs with --no-history, and keeps no dumps. It can show only the Processes of a VM that runs.",
            button(vm && !source ? "Show the dump that this page has" : "Show the Processes now", () => this.showNow(), { class: "primary" }));
    }

    hide() {
        this.context = null;
        this.pastLoader.cancel();
    }

    expand() {
        for (const summary of this.list.querySelectorAll("summary")) if (!summary.parentElement?.hasAttribute("open")) summary.click();
    }

    /** @param {HTMLElement} state */
    showState(state) {
        this.dump = undefined;
        this.toolbar.hidden = this.caption.hidden = true;
        for (const element of [this.facts, this.notices, this.waits, this.list]) fill(element);
        refill(this.state, state);
    }

    /** @param {Dump} dump @param {import("../core/target.js").Target} target @param {import("../core/dom.js").Child[]} notices */
    showDump(dump, { vms }, ...notices) {
        this.toolbar.hidden = false;
        // History keeps a dump's frames without details.
        this.caption.hidden = !!dump.from_history;
        refill(this.notices, ...notices, ...(dump.notes ?? []).map((note) => warning(sentence(note))));
        fill(this.state);
        const vm = vms.find(({ id }) => id === dump.vm);
        const drawnView = JSON.stringify([linkTo({}), vm?.ended]);
        if (dump !== this.dump || drawnView !== this.drawnView) this.drawList(withChosenDetails(dump), vm);
        [this.dump, this.drawnView] = [dump, drawnView];
        const owner = vm && vms.length > 1 ? ` of ${vmName(vm)} (${vm.pid})` : "";
        refill(this.facts, `${this.counted}${owner} at ${moment(dump.time)}, innermost frame first`);
    }

    /** @param {Dump} dump @param {Vm | undefined} vm */
    drawList(dump, vm) {
        const hasHistory = this.context?.status.history.state !== "off";
        /** @param {Process} process */
        const textsOf = (process) => [nameOf(process), process.state, ...process.frames, ...process.native_frames];
        const matches = view.search ? searchAmong(view.search, dump.processes.flatMap(textsOf)).matches : null;
        /** @param {Process} process */
        const isFound = (process) => !matches || view.search === `${process.id}` || textsOf(process).some(matches);
        const deadlocked = new Set((dump.deadlocks ?? []).flat().map((index) => dump.processes[index]));
        /** @param {Process} process */
        const rank = (process) => (deadlocked.has(process) ? -1 : STATES.indexOf(process.state));
        const found = ((!view.group && dump.groups) || dump.processes.map((_, index) => [index]))
            .map((group) => group.map((index) => dump.processes[index]).filter(isFound)).filter((group) => group.length)
            .sort(([a], [b]) => rank(a) - rank(b) || b.priority - a.priority);
        this.counted = matches ? `${found.flat().length} of ${plural(dump.processes.length, "Process")}` : countOf(dump);
        fill(this.waits, ...drawWaits(dump));
        fill(this.list, ...found.slice(0, MOST_SHOWN).map((group) => drawProcess(group, deadlocked.has(group[0]), matches, this.opened,
            vm ? wayToSource(group[0], dump, vm, hasHistory) : null)),
            found.length > MOST_SHOWN && warning(`These are the first ${MOST_SHOWN} of ${count(found.length)}. Filter to find the others, or copy all as text.`),
            found.length === 0 && emptyState("No Process matches", "Change the filter, or clear it."));
    }
}
