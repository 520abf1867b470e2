// Every Smalltalk Process of one VM, with its stack.
import { Loader, requestJson } from "../core/api.js";
import { button, fill, h, searchBox, setValue } from "../core/dom.js";
import { count, matcher, plural } from "../core/format.js";
import { copy, emptyState, errorState, loadingState, sentence, warning } from "../core/notices.js";
import { NO_TARGET, vmName } from "../core/target.js";
import { moment } from "../core/time.js";
import { adjust, go, view } from "../core/view.js";
import { notRunning } from "./not-running.js";

/**
 * @typedef {{name: string, priority: number, state: string, frames: string[], native_frames: string[]}} Process
 * @typedef {{pid: number, time: number, processes: Process[], notes?: string[]}} Dump
 */

const STATES = ["running", "runnable", "waiting", "suspended"];
const LONGEST_CYCLE = 12;
const FEWEST_REPEATS = 3;
const MOST_SHOWN = 500;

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
const nameOf = (process) => process.name || "Unnamed";

/** @param {Dump} dump */
function asText(dump) {
    return dump.processes.map((process) => [
        `${nameOf(process)} (priority ${process.priority}, ${process.state})`,
        ...[...process.native_frames, ...process.frames].map((frame) => `    ${frame}`),
    ].join("\n")).join("\n\n");
}

/** @param {Process} process @param {((name: string) => boolean) | null} matches */
function drawProcess(process, matches) {
    /** @type {(name: string, kind?: string) => HTMLElement} */
    const line = (name, kind = "") => h("div", { class: `${kind} ${matches?.(name) ? "match" : ""}` }, name);
    const stack = h("div", { class: "frames" });
    const drawStack = () => fill(stack,
        ...process.native_frames.map((name) => line(name, "native")),
        ...foldRecursion(process.frames).map(({ frames, times }) => times === 1 ? line(frames[0])
            : h("div", { class: "cycle" }, h("div", {}, ...frames.map((name) => line(name))), h("span", {}, `${count(times)} times`))),
        process.frames.length === 0 && line("No Smalltalk frames", "muted"));
    return h("details", { class: "process", open: process.state === "running" || matches !== null, toggle: drawStack },
        h("summary", {}, h("span", { class: `badge ${STATES.includes(process.state) ? process.state : ""}` }, process.state),
            h("strong", {}, nameOf(process)), h("span", { class: "muted" }, `priority ${process.priority}`),
            h("code", {}, process.frames[0]), h("span", { class: "muted" }, plural(process.frames.length, "frame"))),
        stack);
}

export class ProcessesTab {
    loader = new Loader();
    /** @type {Dump | null} */
    dump = null;
    /** @type {string | null} */
    drawnSearch = null;
    reload = () => {};
    search = searchBox("Filter by name or method", (search) => adjust({ search }));
    facts = h("span", { class: "muted" });
    body = h("div", { class: "body" });
    toolbar = h("div", { class: "row toolbar sticky" }, h("div", { class: "search" }, this.search), this.facts,
        h("span", { class: "spacer" }), button("Expand all", () => this.expand()),
        button("Copy as text", () => this.dump && copy(asText(this.dump), "Copied the stacks")),
        button("Refresh", () => this.reload(), { class: "primary" }));
    element = h("section", { class: "card", "aria-label": "Processes" }, this.toolbar, this.body);

    /** @param {import("../core/target.js").Context} context */
    show(context) {
        const { running } = context.target;
        setValue(this.search, view.search);
        this.reload = () => {
            this.loader.cancel();
            this.show(context);
        };
        this.toolbar.hidden = running.length !== 1;
        this.loader.run(running.map((vm) => vm.id), async (signal) => {
            if (running.length === 0) return this.showState(notRunning());
            if (running.length > 1) {
                return this.showState(emptyState("Choose one VM", "Processes are listed for one VM at a time.",
                    ...running.map((vm) => button(`${vmName(vm)} (${vm.pid})`, () => go({ ...NO_TARGET, vm: vm.id })))));
            }
            this.showState(loadingState("Reading the heap. The VM keeps running."));
            this.dump = await requestJson(`vms/${encodeURIComponent(running[0].id)}/dump`, {}, { signal });
            this.draw();
        }, (error) => this.showState(errorState("The Processes could not be read", error, this.reload)));
        this.draw();
    }

    hide() {
        this.loader.cancel();
    }

    /** @param {HTMLElement} state */
    showState(state) {
        this.dump = this.drawnSearch = null;
        fill(this.facts);
        fill(this.body, state);
    }

    expand() {
        for (const details of this.body.querySelectorAll("details")) details.open = true;
    }

    draw() {
        const { dump } = this;
        if (!dump || this.drawnSearch === view.search) return;
        this.drawnSearch = view.search;
        const matches = view.search ? matcher(view.search) : null;
        const found = dump.processes
            .filter((each) => !matches || [nameOf(each), each.state, ...each.frames, ...each.native_frames].some(matches))
            .sort((a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state) || b.priority - a.priority);
        fill(this.facts, `${matches ? `${found.length} of ` : ""}${plural(dump.processes.length, "Process")} at ` +
            `${moment(dump.time)}, innermost frame first`);
        fill(this.body, ...(dump.notes ?? []).map((note) => warning(sentence(note))),
            ...found.slice(0, MOST_SHOWN).map((process) => drawProcess(process, matches)),
            found.length > MOST_SHOWN && warning(`These are the first ${MOST_SHOWN}. Filter to find the others, or copy all as text.`),
            found.length === 0 && emptyState("No Process matches", "Change the filter, or clear it."));
    }
}
