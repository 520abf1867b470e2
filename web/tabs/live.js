// The live table: where the time goes right now. It is polled, since a browser has only six connections to a host.
import { hasStatus, Loader, pause, requestJson } from "../core/api.js";
import { COUNTER_GROUPS } from "../core/counters.js";
import { button, fill, h, press, refill, searchBox, segmented, setValue } from "../core/dom.js";
import { count, duration, percent } from "../core/format.js";
import { emptyState, errorState, loadingState, sentence, warning } from "../core/notices.js";
import { moment } from "../core/time.js";
import { adjust, go, linkTo, view } from "../core/view.js";
import { searchAmong } from "../flamegraph/search.js";
import { DetailSwitches } from "../parts/details.js";
import { figure } from "../parts/figure.js";
import { Table } from "../parts/table.js";
import { columnsOf, isAnonymous, nameOf, TITLES } from "./live-rows.js";
import { notRunning } from "./which-vm.js";

/** @typedef {import("./live-rows.js").Top} Top */

const POLL_MS = 1000;
/** A table that is older than this is not shown as live. */
const FRESH_MS = 3500;
const SILENCE_SECONDS = 5;

const chosenKind = () => /** @type {import("./live-rows.js").RowKind} */ (Object.hasOwn(TITLES, view.rows) ? view.rows : "methods");

/** Reading the Processes that do not run has a cost, so it is asked for only while they show. */
const chosenMeasure = () => (view.mode === "wall" ? { mode: "wall", by: chosenKind() === "processes" ? "process" : "" } : { mode: "", by: "" });

export class LiveTab {
    loader = new Loader();
    /** @type {import("../core/target.js").Context | null} null while another tab shows */
    context = null;
    /** What `top` is of: the target, and the same with the measure and the details. */
    target = "";
    subject = "";
    /** The last table in which a VM ran. @type {Top | null} */
    top = null;
    isFresh = false;
    freshTimer = 0;
    /** Of the last reply, which may be later than `top`. @type {string[]} */
    notes = [];
    hasEnded = false;
    /** @type {unknown} */
    failure = null;
    paused = false;
    isPressed = false;
    shownState = "";
    /** @type {Table<import("./live-rows.js").Row>} */
    table = new Table();
    rows = segmented("Rows", [["", "Methods"], ["classes", "Classes"], ["processes", "Processes"], ["vms", "VMs"]], (rows) => go({ rows }));
    mode = segmented("Measure", [["", "CPU"], ["wall", "Wall time"]], (mode) => go({ mode }));
    details = new DetailSwitches();
    search = searchBox("Filter rows", (search) => adjust({ search }));
    pause = button("Pause", () => {
        this.paused = !this.paused;
        this.update();
    });
    age = h("div", { role: "status" });
    remarks = h("div");
    figures = h("div", { class: "figures" });
    counters = h("div", { class: "figures minor" });
    body = h("div", { class: "body", pointerdown: (event) => (this.isPressed = event.button === 0) });
    base = h("p", { class: "hint" });
    caveat = h("p", { class: "hint", hidden: true },
        "Processes with no name and no #hash share a row if they have the same priority and were forked in the same method.");
    element = h("section", { class: "card live-table", "aria-label": "Live" },
        h("div", { class: "row toolbar sticky" }, this.rows.element, this.mode.element, this.details.element,
            h("div", { class: "search" }, this.search), h("span", { class: "spacer" }), this.pause),
        this.age, this.remarks, this.figures, this.counters, this.base, this.body, this.caveat);

    constructor() {
        document.addEventListener("visibilitychange", () => this.update());
        // A click needs the same element at its press and its release, so the rows hold still in between.
        const release = () => this.isPressed && setTimeout(() => {
            this.isPressed = false;
            this.draw();
        });
        for (const name of ["pointerup", "pointercancel", "blur"]) addEventListener(name, release);
    }

    /** @param {import("../core/target.js").Context} context */
    show(context) {
        this.context = context;
        this.update();
    }

    hide() {
        this.context = null;
        this.paused = this.isFresh = false;
        this.loader.cancel();
    }

    update() {
        if (!this.context) return;
        const { query, running } = this.context.target;
        const wanted = { ...query, ...chosenMeasure(), detail: view.detail };
        const [target, subject] = [JSON.stringify(query), JSON.stringify(wanted)];
        // When nothing runs, no table of another measure can take the place of the last one.
        if (target !== this.target || (subject !== this.subject && running.length))
            Object.assign(this, { target, subject, top: null, notes: [], hasEnded: false, failure: null, paused: false });
        // The daemon stops sampling for a table that nobody asks for.
        if (running.length && !this.paused && !document.hidden) {
            this.loader.run(subject, (signal) => this.follow(wanted, signal), (error) => this.fail(error));
        } else {
            this.loader.cancel();
            this.isFresh = false;
        }
        this.rows.set(view.rows);
        this.mode.set((this.top?.mode ?? view.mode) === "wall" ? "wall" : "");
        setValue(this.search, view.search);
        press(this.pause, this.paused);
        this.draw();
    }

    /** @param {import("../core/api.js").Query} query @param {AbortSignal} signal */
    async follow(query, signal) {
        for (;;) {
            try {
                this.take(await requestJson("top", { ...query, poll: 1 }, { signal, silence: SILENCE_SECONDS }));
            } catch (error) {
                signal.throwIfAborted();
                this.fail(error);
            }
            await pause(POLL_MS, signal);
        }
    }

    /** @param {Top} top */
    take(top) {
        this.failure = null;
        this.notes = top.notes;
        this.hasEnded = top.vms.every((vm) => vm.ended);
        if (top.seconds > 0 && !this.hasEnded && top.time !== this.top?.time) {
            this.top = top;
            this.isFresh = true;
            clearTimeout(this.freshTimer);
            this.freshTimer = setTimeout(() => {
                this.isFresh = false;
                this.draw();
            }, FRESH_MS);
        }
        this.draw();
    }

    /** @param {unknown} error */
    fail(error) {
        this.hasEnded = hasStatus(error, 404);
        this.failure = this.hasEnded ? null : error;
        this.isFresh = false;
        this.draw();
    }

    /** Why the table is not live, or "". @param {boolean} isOver */
    whyOld(isOver) {
        if (isOver) return "Nothing is running here any more.";
        if (this.paused) return "It is paused.";
        if (hasStatus(this.failure, 0)) return "The daemon does not answer.";
        if (this.failure) return `${sentence(this.failure)} The page keeps trying.`;
        return this.isFresh ? "" : "Waiting for a new one.";
    }

    /** Keeps the element of an unchanged state, and with it the focus. @param {string} key @param {() => HTMLElement} make */
    showState(key, make) {
        if (key !== this.shownState) fill(this.body, make());
        this.shownState = key;
    }

    draw() {
        const { top, context } = this;
        if (!context) return;
        const isOver = this.hasEnded || !context.target.running.length;
        const why = top && this.whyOld(isOver);
        this.element.classList.toggle("old", !!why);
        if (this.isPressed) return;
        refill(this.age, top && why && warning(`Not live: this table is from ${moment(top.time)}. ${why}`));
        fill(this.remarks, ...this.notes.map((note) => h("p", { class: "hint" }, note)));
        this.details.show(isOver || !["methods", "classes"].includes(chosenKind()));
        this.pause.disabled = !top || isOver;
        this.figures.hidden = this.counters.hidden = this.base.hidden = !top;
        this.caveat.hidden = !top?.[chosenKind()].some(isAnonymous);
        if (top) {
            this.drawFigures(top);
            this.drawRows(top, context.status.history.state !== "off");
        } else if (isOver) {
            this.showState("over", notRunning);
        } else if (this.failure) {
            this.showState(sentence(this.failure), () => errorState("There is no live table", this.failure, () => {
                this.loader.cancel();
                this.update();
            }));
        } else {
            this.showState("loading", () => loadingState("Sampling…"));
        }
    }

    /** @param {Top} top */
    drawFigures(top) {
        const leftOut = top.rows_left_out[chosenKind()];
        const measure = top.mode === "cpu" ? "CPU, of one core" : `Wall time, summed over ${top.every_process ? "Processes" : "threads"}`;
        this.base.textContent = `In the table, 100% is ${top.mode === "cpu" ? "one core" : "the time that has passed"}.`;
        fill(this.figures,
            figure(measure, percent(top.cpu)), figure("Collector’s share", percent(top.gc_share)),
            figure(`Samples in the last ${duration(Math.round(top.seconds))}`, count(top.samples.taken)),
            figure("Lost / incomplete", `${count(top.samples.lost)} / ${count(top.samples.incomplete)}`),
            leftOut > 0 && figure("Smaller rows left out", count(leftOut)));
        fill(this.counters, ...COUNTER_GROUPS.flatMap(({ series, format }) => series.map(({ field, title, hint }) =>
            top.counters[field] !== undefined && figure(title, format(top.counters[field]), hint))));
    }

    /** @param {Top} top @param {boolean} hasHistory */
    drawRows(top, hasHistory) {
        const kind = chosenKind();
        /** @param {import("./live-rows.js").Row} row */
        const textsOf = (row) => (row.state ? [nameOf(row), row.state] : [nameOf(row)]);
        const { matches } = searchAmong(view.search, top[kind].flatMap(textsOf));
        const rows = top[kind].filter((row) => textsOf(row).some(matches));
        if (rows.length) {
            this.table.show(columnsOf(kind, top, hasHistory), rows);
            this.showState("table", () => this.table.element);
        } else if (top[kind].length) {
            this.showState("no match", () => emptyState("No row matches", "Change the filter, or clear it."));
        } else {
            const href = linkTo({ tab: "processes", at: "", reread: "1", search: "" });
            this.showState(href, () => emptyState("Idle", "No CPU time is being used. If the image hangs, its Processes show what it waits for.",
                h("a", { href }, "Show the Processes")));
        }
    }
}
