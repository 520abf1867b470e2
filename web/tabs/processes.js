// Every Smalltalk Process of one VM, with its stack: now, or from history.
import { hasStatus, Loader, requestJson } from "../core/api.js";
import { button, fill, h, searchBox, setValue } from "../core/dom.js";
import { count, duration, matcher, plural } from "../core/format.js";
import { copy, emptyState, errorState, loadingState, sentence, warning } from "../core/notices.js";
import { vmName } from "../core/target.js";
import { moment } from "../core/time.js";
import { adjust, go, view } from "../core/view.js";
import { MomentForm } from "../parts/moment-form.js";
import { chooseOne, notRunning } from "./which-vm.js";

/**
 * @typedef {{name: string, label: string, id: number, priority: number, state: string, frames: string[], native_frames: string[]}} Process
 * @typedef {{pid: number, time: number, processes: Process[], notes?: string[], previous?: number | null,
 *     next?: number | null, left_out?: {processes: number, maybe_terminated: number, may_be_more: boolean}}} Dump
 * @typedef {import("../core/api.js").Vm} Vm
 */

const STATES = ["running", "runnable", "waiting", "suspended"];
const LONGEST_CYCLE = 12;
const FEWEST_REPEATS = 3;
const MOST_SHOWN = 500;
/** A dump is usually less than a minute before the time that was asked for. */
const NOTABLE_GAP = 90;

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

/** @param {Process} process */
const nameOf = (process) => process.name || process.label;

/** How many Processes it shows, and of how many if it lacks some. @param {Dump} dump */
function countOf({ processes, left_out: leftOut }) {
    const all = processes.length + (leftOut?.processes ?? 0);
    const mayBeMore = !!(leftOut?.may_be_more || leftOut?.maybe_terminated);
    const part = all > processes.length || mayBeMore ? `${count(processes.length)} of ${mayBeMore ? "at least " : ""}` : "";
    return part + plural(all, "Process");
}

/** @param {Dump} dump */
function asText(dump) {
    const stacks = dump.processes.map((process) => [
        process.name ? `${process.name} (priority ${process.priority}, ${process.state})` : `${process.label}, ${process.state}`,
        ...[...process.native_frames, ...process.frames].map((frame) => `    ${frame}`),
    ].join("\n"));
    return [...(dump.notes ?? []).map((note) => `Note: ${note}`), ...stacks].join("\n\n");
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
        return `This is the last dump of this VM, taken ${duration(Math.max(0, vm.ended - dump.time))} before it ended.`;
    if (dump.time > asked + 1) return `History has no dump of this VM as early as ${moment(asked)}. This is its first.`;
    return asked - dump.time > NOTABLE_GAP && `The last dump before ${moment(asked)} is ${duration(asked - dump.time)} older.`;
}

/**
 * @param {Process} process
 * @param {((name: string) => boolean) | null} matches
 * @param {Set<string>} opened the Processes that stay open from one dump to the next
 */
function drawProcess(process, matches, opened) {
    const key = JSON.stringify([process.label, process.id]);
    /** @type {(name: string, kind?: string) => HTMLElement} */
    const line = (name, kind = "") => h("div", { class: `${kind} ${matches?.(name) ? "match" : ""}` }, name);
    const stack = h("div", { class: "frames" });
    const drawStack = () => fill(stack,
        ...process.native_frames.map((name) => line(name, "native")),
        ...foldRecursion(process.frames).map(({ frames, times }) => times === 1 ? line(frames[0])
            : h("div", { class: "cycle" }, h("div", {}, ...frames.map((name) => line(name))), h("span", {}, `${count(times)} times`))),
        process.frames.length === 0 && line("No Smalltalk frames", "muted"));
    const open = process.state === "running" || matches !== null || opened.has(key);
    /** @param {{currentTarget: {parentNode: HTMLDetailsElement}}} event */
    const click = (event) => (event.currentTarget.parentNode.open ? opened.delete(key) : opened.add(key));
    return h("details", { class: "process", open, toggle: drawStack },
        h("summary", { click }, h("span", { class: `badge ${STATES.includes(process.state) ? process.state : ""}` }, process.state),
            h("strong", { title: process.label }, nameOf(process)), h("span", { class: "muted" }, `priority ${process.priority}`),
            h("code", {}, process.frames[0]), h("span", { class: "muted" }, plural(process.frames.length, "frame"))),
        stack);
}

export class ProcessesTab {
    loader = new Loader();
    /** @type {Dump | null} */
    dump = null;
    /** @type {string | null} */
    drawnSearch = null;
    /** @type {Set<string>} */
    opened = new Set();
    /** @type {string | false} */
    remark = false;
    /** Names the VM, where the heading does not. */
    owner = "";
    reload = () => {};
    when = new MomentForm();
    refresh = button("Refresh", () => this.reload(), { class: "primary" });
    search = searchBox("Filter by name or method", (search) => adjust({ search }));
    facts = h("span", { class: "muted" });
    body = h("div", { class: "body" });
    toolbar = h("div", { class: "row toolbar sticky" }, h("div", { class: "search" }, this.search), this.facts,
        h("span", { class: "spacer" }), button("Expand all", () => this.expand()),
        button("Copy as text", () => this.dump && copy(asText(this.dump), "Copied the stacks")),
        this.refresh);
    element = h("div", { class: "stack" }, this.when.element,
        h("section", { class: "card", "aria-label": "Processes" }, this.toolbar, this.body));

    /** @param {import("../core/target.js").Context} context */
    show(context) {
        const { running, vms } = context.target;
        const hasHistory = context.status.history.state !== "off";
        const lastEnd = vms.reduce((latest, vm) => Math.max(latest, vm.ended ?? 0), 0);
        const at = !hasHistory ? "" : view.at || (running.length ? "" : `${lastEnd}`);
        const chosen = at ? vmsAt(vms, Number(at)) : running;
        setValue(this.search, view.search);
        this.reload = () => {
            this.loader.cancel();
            this.show(context);
        };
        this.when.element.hidden = !hasHistory;
        this.when.showSource(!!at, running.length > 0);
        this.refresh.hidden = !!at;
        this.loader.run([chosen.map((vm) => vm.id), at], async (signal) => {
            if (chosen.length !== 1) {
                this.when.showPlace(Number(at) ? { time: Number(at) } : null);
                return this.showState(chosen.length ? chooseOne("Processes are listed for one VM at a time.", chosen) : notRunning());
            }
            const [vm] = chosen;
            // The last dump stays while the next is read, so that stepping through them does not flicker.
            if (!this.dump || !at) {
                this.showState(loadingState(at ? "Reading history…" : "Reading the heap. The VM keeps running."));
                this.toolbar.hidden = !!at;
            }
            const dump = await requestJson(`vms/${encodeURIComponent(vm.id)}/dump`, { at }, { signal });
            this.dump = dump;
            this.drawnSearch = null;
            this.remark = !!at && remarkOn(dump, vm, Number(at));
            this.owner = vms.length > 1 ? ` of ${vmName(vm)} (${vm.pid})` : "";
            this.when.showPlace(dump);
            this.draw();
        }, (error) => {
            this.when.showPlace(null);
            this.showState(at && hasStatus(error, 404) ? this.noDump(running.length > 0)
                : errorState("The Processes could not be read", error, this.reload));
        });
        this.draw();
    }

    /** @param {boolean} isRunning */
    noDump(isRunning) {
        return emptyState("History has no dump of this VM",
            "The daemon keeps one a minute, unless its --dump-interval says otherwise, so a short run may have none.",
            isRunning ? button("Show the Processes now", () => go({ at: "" }), { class: "primary" })
                : button("Show its CPU time", () => go({ tab: "", at: "" }), { class: "primary" }));
    }

    hide() {
        this.loader.cancel();
    }

    /** @param {HTMLElement} state */
    showState(state) {
        this.dump = this.drawnSearch = null;
        this.toolbar.hidden = true;
        fill(this.facts);
        fill(this.body, state);
    }

    expand() {
        for (const summary of this.body.querySelectorAll("summary")) if (!summary.parentElement?.hasAttribute("open")) summary.click();
    }

    draw() {
        const { dump } = this;
        if (!dump || this.drawnSearch === view.search) return;
        this.drawnSearch = view.search;
        const matches = view.search ? matcher(view.search) : null;
        const found = dump.processes
            .filter((each) => !matches || [nameOf(each), each.state, ...each.frames, ...each.native_frames].some(matches))
            .sort((a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state) || b.priority - a.priority);
        fill(this.facts, `${matches ? `${found.length} of ${plural(dump.processes.length, "Process")}` : countOf(dump)}${this.owner} at ` +
            `${moment(dump.time)}, innermost frame first`);
        this.toolbar.hidden = false;
        fill(this.body, this.remark && warning(this.remark), ...(dump.notes ?? []).map((note) => warning(sentence(note))),
            ...found.slice(0, MOST_SHOWN).map((process) => drawProcess(process, matches, this.opened)),
            found.length > MOST_SHOWN && warning(`These are the first ${MOST_SHOWN} of ${count(found.length)}. Filter to find the others, or copy all as text.`),
            found.length === 0 && emptyState("No Process matches", "Change the filter, or clear it."));
    }
}
