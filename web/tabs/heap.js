// One VM's objects by class, and the classes that grow.
import { Loader, requestJson } from "../core/api.js";
import { button, fill, h, searchBox, segmented, setValue } from "../core/dom.js";
import { bytes, count, duration, matcher, percent, signed } from "../core/format.js";
import { emptyState, errorState, loadingState, sentence, warning } from "../core/notices.js";
import { moment, now, span } from "../core/time.js";
import { adjust, go, view } from "../core/view.js";
import { figure } from "../parts/figure.js";
import { meter, Table } from "../parts/table.js";
import { chooseOne, notRunning } from "./which-vm.js";

/**
 * @typedef {{name: string, instances: number, bytes: number, instances_grown: number, bytes_grown: number}} Row
 * @typedef {{time: number, notes: string[], instances: number, bytes: number, classes: Row[],
 *     from: number, to: number, full_collections: number}} Heap only a growth has `from` and what follows it
 * @typedef {import("../parts/table.js").Column<Row>} Column
 * @typedef {{columns(heap: Heap): Column[], figures(heap: Heap): HTMLElement[], advice: string, whenEmpty(): HTMLElement}} Kind
 */

const USUAL_SECONDS = "30";
const TICK_MS = 250;

/** @type {(title: string, key: Exclude<keyof Row, "name">, format: (value: number) => string) => Column} */
const number = (title, key, format) => ({ title, value: (row) => row[key], cell: (row) => format(row[key]) });
/** @type {Column} */
const NAME = { title: "Class", isText: true, value: (row) => row.name, cell: (row) => h("span", { class: "name" }, row.name) };

/** @type {Kind} */
const CENSUS = {
    columns: (heap) => [
        number("Bytes", "bytes", bytes),
        { title: "Share", hint: "Of all objects’ bytes", value: (row) => row.bytes,
            cell: (row) => meter(percent(row.bytes / heap.bytes), row.bytes / heap.bytes) },
        number("Instances", "instances", count), NAME,
    ],
    figures: (heap) => [
        figure("Bytes", bytes(heap.bytes), "Each object’s own, without what it refers to"), figure("Objects", count(heap.instances)),
        figure("Classes", count(heap.classes.length)), figure("Counted at", moment(heap.time)),
    ],
    advice: "To count only live objects, run Smalltalk garbageCollect in the image, then count again.",
    whenEmpty: () => emptyState("No objects were found", "Count again once the image has started."),
};

/** @type {Kind} */
const GROWTH = {
    columns(heap) {
        const largest = heap.classes.reduce((most, row) => Math.max(most, Math.abs(row.bytes_grown)), 1);
        return [
            { title: "Bytes gained", value: (row) => row.bytes_grown, cell: ({ bytes_grown: grown }) =>
                meter(signed(grown, bytes), Math.abs(grown) / largest, grown > 0 ? "more" : "less") },
            number("Instances gained", "instances_grown", (grown) => signed(grown, count)),
            number("Bytes", "bytes", bytes), number("Instances", "instances", count), NAME,
        ];
    },
    figures: (heap) => [
        figure("Bytes gained", signed(heap.classes.reduce((sum, row) => sum + row.bytes_grown, 0), bytes)),
        figure("Full collections", count(heap.full_collections), "Between the two counts"),
        figure(`Compared, ${duration(heap.to - heap.from)} apart`, span(heap)),
    ],
    advice: "Garbage that has not been collected is counted, so a full collection near the start and the end gives the clearest answer.",
    whenEmpty: () => emptyState("No class changed", "Watch for longer, while the image does the work that you suspect."),
};

/** A census or a growth: its request, and what came of it. */
class Reading {
    loader = new Loader();
    /** @type {Heap | null} */
    heap = null;
    /** @type {string | null} */
    drawnSearch = null;
    /** @type {Table<Row>} */
    table = new Table();
    figures = h("div", { class: "figures" });
    notes = h("div");
    rows = h("div");
    element = h("div", {}, this.figures, h("div", { class: "body" }, this.notes, this.rows));

    /** @param {Kind} kind */
    constructor(kind) {
        this.kind = kind;
    }

    forget() {
        this.loader.cancel();
        this.heap = null;
    }

    /** @param {HTMLElement} state */
    showState(state) {
        this.heap = this.drawnSearch = null;
        fill(this.figures);
        fill(this.notes);
        fill(this.rows, state);
    }

    draw() {
        const { heap, kind } = this;
        if (!heap || this.drawnSearch === view.search) return;
        this.drawnSearch = view.search;
        const matches = matcher(view.search);
        const rows = heap.classes.filter((row) => matches(row.name));
        fill(this.figures, ...kind.figures(heap));
        fill(this.notes, warning([...heap.notes.map(sentence), kind.advice].join(" ")));
        this.table.show(kind.columns(heap), rows);
        fill(this.rows, rows.length ? this.table.element
            : heap.classes.length ? emptyState("No class matches", "Change the filter, or clear it.") : kind.whenEmpty());
    }
}

/** It moves by the clock, since the daemon says nothing until the end. @param {number} seconds @param {AbortSignal} signal */
function countdown(seconds, signal) {
    const end = now() + seconds;
    const bar = h("progress", { "aria-label": "Watching" });
    const left = h("span", { class: "muted" });
    const element = h("div", { class: "row countdown" }, bar, left);
    const tick = () => {
        const rest = Math.max(0, end - now());
        bar.value = 1 - rest / seconds;
        left.textContent = rest ? `${duration(Math.ceil(rest))} left` : "counting";
        if (rest && !signal.aborted) setTimeout(tick, TICK_MS);
    };
    if (seconds > 0) tick();
    return element;
}

export class HeapTab {
    /** @type {import("../core/target.js").Context | null} */
    context = null;
    census = new Reading(CENSUS);
    growth = new Reading(GROWTH);
    /** The VM that both are of. */
    vm = "";
    /** The length of the last watch, to which Growth returns. */
    watched = "";
    kind = segmented("Show", [["", "Census"], ["growth", "Growth"]],
        (growth) => go({ growth: growth && (this.watched || USUAL_SECONDS) }));
    search = searchBox("Filter classes", (search) => adjust({ search }));
    again = button("Count again", () => this.restart(this.census), { class: "primary" });
    seconds = h("input", { type: "number", min: 1, required: true });
    watch = h("form", { class: "row record", submit: (event) => this.submit(event) },
        h("label", {}, "Watch for", this.seconds, "seconds"), h("button", { class: "primary" }, "Start over"));
    toolbar = h("div", { class: "row toolbar sticky" }, this.kind.element, h("div", { class: "search" }, this.search),
        h("span", { class: "spacer" }), this.again, this.watch);
    body = h("div");
    element = h("section", { class: "card", "aria-label": "Heap" }, this.toolbar, this.body);

    /** @param {Event} event */
    submit(event) {
        event.preventDefault();
        this.growth.loader.cancel();
        go({ growth: this.seconds.value });
    }

    /** @param {Reading} reading */
    restart(reading) {
        reading.loader.cancel();
        if (this.context) this.show(this.context);
    }

    /** @param {AbortSignal} signal */
    watching(signal) {
        const stop = () => {
            this.growth.loader.cancel();
            go({ growth: "" });
            this.again.focus();
        };
        return emptyState("Watching for classes that grow",
            "Make the image do the work that you suspect. The VM keeps running, and you may look at other tabs meanwhile.",
            countdown(Number(view.growth), signal), button("Cancel", stop));
    }

    /** @param {import("../core/target.js").Context} context */
    show(context) {
        this.context = context;
        const { running, vms } = context.target;
        const reading = view.growth ? this.growth : this.census;
        // What was read of a VM stays when it ends, which is what a leak leads to.
        const vm = running.length === 1 ? running[0].id : !running.length && vms.some(({ id }) => id === this.vm) ? this.vm : "";
        const isShown = running.length === 1 || (!!vm && !!(this.census.heap || this.growth.heap));
        this.toolbar.hidden = !isShown;
        if (!isShown) {
            const key = running.map(({ id }) => id).join();
            if (this.body.dataset.choice !== key)
                fill(this.body, running.length ? chooseOne("A heap is counted for one VM at a time.", running) : notRunning());
            this.body.dataset.choice = key;
            return;
        }
        delete this.body.dataset.choice;
        if (reading.element.parentNode !== this.body) fill(this.body, reading.element);
        if (vm !== this.vm) for (const each of [this.census, this.growth]) each.forget();
        this.vm = vm;
        this.kind.set(view.growth && "growth");
        setValue(this.search, view.search);
        this.again.hidden = !!view.growth;
        this.watch.hidden = !view.growth;
        this.seconds.max = `${context.status.limits.seconds}`;
        if (view.growth && view.growth !== this.watched) this.seconds.value = this.watched = view.growth;

        reading.loader.run([vm, view.growth], async (signal) => {
            if (!running.length) return reading.showState(notRunning());
            reading.showState(view.growth ? this.watching(signal) : loadingState("Counting the objects. The VM keeps running."));
            reading.heap = await requestJson(`vms/${encodeURIComponent(vm)}/heap`, { growth: view.growth }, { signal });
            reading.draw();
        }, (error) => reading.showState(errorState("The heap could not be read", error, () => this.restart(reading))));
        reading.draw();
    }

    /** Both go on, and are kept, while another tab shows. */
    hide() {}
}
