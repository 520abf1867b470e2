// The plots of a window of time, and the ranges that are chosen on them by pointer or by keyboard.
import { COUNTER_GROUPS } from "../core/counters.js";
import { fill, h } from "../core/dom.js";
import { fileName } from "../core/format.js";
import { moment } from "../core/time.js";
import { Plot } from "./plot.js";

/**
 * @typedef {import("../core/time.js").Range} Range
 * @typedef {"range" | "baseline"} RangeName
 * @typedef {object} Listener
 * @property {(name: RangeName, range: Range) => void} preview while it is being chosen
 * @property {(name: RangeName, range: Range) => void} choose
 */

/** @type {import("./plot.js").PlotSpec} */
const CPU = {
    height: 112,
    hasAxes: true,
    leastTop: 1,
    format: (cores) => `${Math.round(cores * 100)}%`,
    series: [
        { field: "cpu", title: "CPU", colour: "cpu", hint: "As a share of one core" },
        { field: "gc", title: "Garbage collector", colour: "gc", hint: "Its part of the CPU time, as a share of one core" },
    ],
};
const COUNTERS = COUNTER_GROUPS.map((group) => ({ ...group, height: 12 + 14 * group.series.length, leastTop: 0 }));

const GRIP_PIXELS = 6;
const LEAST_DRAG_PIXELS = 3;
const KEY_STEPS = 40;
const KEY_PAUSE_MS = 350;

export class Timeline {
    /** @type {import("../core/api.js").Activity | null} */
    activity = null;
    window = { from: 0, to: 1 };
    /** @type {Record<RangeName, Range | null>} */
    ranges = { range: null, baseline: null };
    /** The one that dragging and the keys change. @type {RangeName} */
    active = "range";
    choosing = false;
    keyTimer = 0;
    legend = h("div", { class: "row legend" });
    /** The time under the pointer. @type {number | null} */
    pointer = null;
    caption = h("div", { class: "when-read" });
    plots = [CPU, ...COUNTERS].map((spec) => new Plot(spec, (time) => this.point(time)));
    noCounters = h("p", { class: "muted absent", hidden: true }, "History has no counters for this time. Choose a time when a VM ran.");
    counters = h("div", { class: "counters" }, ...this.plots.slice(1).map((plot) => plot.element), this.noCounters);
    bands = { range: h("div", { class: "band range" }), baseline: h("div", { class: "band baseline" }) };
    overlay = h("div", { class: "bands" }, this.bands.baseline, this.bands.range);
    /** @type {HTMLElement} */
    element = h("div", {
        class: "timeline", tabindex: 0, role: "application", "aria-label": "CPU timeline", "aria-describedby": "timeline-keys",
        pointerdown: (event) => this.drag(event),
        pointermove: (event) => this.element.classList.toggle("on-edge", this.gripAt(event) !== null),
        keydown: (event) => this.onKey(event),
    }, this.caption, this.plots[0].element, this.counters, this.overlay);

    /** @param {Listener} listener */
    constructor(listener) {
        this.listener = listener;
        this.describe();
    }

    /** @param {import("../core/api.js").Activity} activity @param {Range} window */
    showActivity(activity, window) {
        this.activity = activity;
        this.window = window;
        for (const plot of this.plots) plot.show(activity, window);
        this.noCounters.hidden = this.plots.slice(1).some((plot) => !plot.isEmpty);
        this.placeBands();
    }

    /** @param {Record<RangeName, Range | null>} ranges */
    showRanges(ranges) {
        if (this.choosing) return;
        this.ranges = ranges;
        this.placeBands();
    }

    placeBands() {
        const { from, to } = this.window;
        this.element.classList.toggle("comparing", this.ranges.baseline !== null);
        for (const name of /** @type {const} */ (["range", "baseline"])) {
            const range = this.ranges[name];
            const band = this.bands[name];
            band.hidden = !range || range.to <= from || range.from >= to;
            if (!range) continue;
            band.style.left = `${(100 * Math.max(0, range.from - from)) / (to - from)}%`;
            band.style.right = `${(100 * Math.max(0, to - range.to)) / (to - from)}%`;
        }
        this.describe();
    }

    /** Shows the values under the pointer, or without one the means of the range. */
    describe() {
        const { activity, pointer } = this;
        const index = activity && pointer !== null ? Math.floor((pointer - activity.from) / activity.step) : -1;
        const at = activity?.times[index];
        const vms = at ? (activity?.vms ?? []) : [];
        const busiest = vms.length > 1 ? vms.reduce((a, b) => (b.cpu[index] > a.cpu[index] ? b : a)) : null;
        const name = this.ranges[this.active] && this.active;
        const range = at ? { from: at, to: at + 1 } : (this.ranges[this.active] ?? this.window);
        fill(this.caption, at ? h("strong", {}, moment(at)) : name ? `Means of the ${name}` : "Means");
        fill(this.legend, busiest && busiest.cpu[index] > 0 && h("strong", {}, `Busiest: ${fileName(busiest.image)} (${busiest.pid})`));
        for (const plot of this.plots) plot.showMeans(activity, range);
    }

    /** @param {number | null} time */
    point(time) {
        if (time === this.pointer) return;
        this.pointer = time;
        this.describe();
    }

    /** @param {PointerEvent} event */
    timeAt(event) {
        const box = this.overlay.getBoundingClientRect();
        const share = Math.min(1, Math.max(0, (event.clientX - box.left) / box.width));
        return Math.round(this.window.from + share * (this.window.to - this.window.from));
    }

    /**
     * Where the pointer is on an edge of a range: that range, and its other edge.
     * @param {PointerEvent} event
     * @returns {{name: RangeName, anchor: number} | null}
     */
    gripAt(event) {
        for (const name of /** @type {const} */ ([this.active, "range", "baseline"])) {
            const range = this.ranges[name];
            if (!range || this.bands[name].hidden) continue;
            const box = this.bands[name].getBoundingClientRect();
            if (Math.abs(event.clientX - box.right) < GRIP_PIXELS) return { name, anchor: range.from };
            if (Math.abs(event.clientX - box.left) < GRIP_PIXELS) return { name, anchor: range.to };
        }
        return null;
    }

    /** @param {RangeName} name @param {Range} range */
    preview(name, range) {
        this.choosing = true;
        this.ranges[name] = range;
        this.placeBands();
        this.listener.preview(name, range);
    }

    /** @param {RangeName} name */
    commit(name) {
        const range = this.choosing && this.ranges[name];
        this.choosing = false;
        if (range) this.listener.choose(name, range);
    }

    /** @param {PointerEvent} down */
    drag(down) {
        const isOnFigures = down.clientX < this.plots[0].canvas.getBoundingClientRect().left;
        if (down.button !== 0 || !this.activity || isOnFigures) return;
        const { name, anchor } = this.gripAt(down) ??
            { name: down.shiftKey ? "baseline" : this.active, anchor: this.timeAt(down) };
        const dragging = new AbortController();
        const { signal } = dragging;
        addEventListener("pointermove", (event) => {
            if (!this.choosing && Math.abs(event.clientX - down.clientX) < LEAST_DRAG_PIXELS) return;
            const [from, to] = [anchor, this.timeAt(event)].sort((a, b) => a - b);
            this.preview(name, { from: Math.min(from, to - 1), to });
        }, { signal });
        for (const type of ["pointerup", "pointercancel"]) {
            addEventListener(type, () => {
                dragging.abort();
                this.commit(name);
            }, { signal });
        }
    }

    /** @param {KeyboardEvent} event */
    onKey(event) {
        const steps = { ArrowLeft: -1, ArrowRight: 1, Home: -KEY_STEPS, End: KEY_STEPS }[event.key];
        if (!steps || event.altKey || event.ctrlKey || event.metaKey || !this.activity) return;
        event.preventDefault();
        const { from: first, to: last } = this.window;
        const step = Math.max(1, Math.ceil((last - first) / KEY_STEPS));
        const name = this.active;
        const range = this.ranges[name];
        if (!range) {
            this.preview(name, { from: Math.max(first, last - 4 * step), to: last });
        } else if (event.shiftKey) {
            this.preview(name, { from: range.from, to: Math.max(range.from + 1, Math.min(last, range.to + steps * step)) });
        } else {
            const shift = Math.max(first - range.from, Math.min(last - range.to, steps * step));
            this.preview(name, { from: range.from + shift, to: range.to + shift });
        }
        clearTimeout(this.keyTimer);
        this.keyTimer = setTimeout(() => this.commit(name), KEY_PAUSE_MS);
    }
}
