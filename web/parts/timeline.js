// The plots of a window of time, and the ranges that are chosen on them by pointer or by keyboard.
import { COUNTER_GROUPS } from "../core/counters.js";
import { fill, h } from "../core/dom.js";
import { fileName, percent } from "../core/format.js";
import { moment } from "../core/time.js";
import { gapTitle, meanOf } from "./activity.js";
import { Gaps, place } from "./gaps.js";
import { Plot } from "./plot.js";
import { overlaps } from "./selection.js";

/**
 * @typedef {import("../core/time.js").Range} Range
 * @typedef {import("./activity.js").Activity} Activity
 * @typedef {"range" | "baseline"} RangeName
 * @typedef {object} Listener
 * @property {(name: RangeName, range: Range) => void} preview while it is being chosen
 * @property {(name: RangeName, range: Range) => void} choose
 * @property {() => void} cancel
 */

/** @type {import("./plot.js").PlotSpec} */
const CPU = {
    height: 112,
    hasAxes: true,
    leastTop: 1,
    format: percent,
    formatTick: (cores) => `${Math.round(cores * 100)}%`,
    series: [
        { field: "cpu", title: "CPU", colour: "cpu", hint: "As a share of one core" },
        { field: "gc", title: "Garbage collector", colour: "gc", hint: "Its part of the CPU time, as a share of one core" },
    ],
};
const COUNTERS = COUNTER_GROUPS.map((group) => ({ ...group, height: 12 + 14 * group.series.length, leastTop: 0 }));

const GRIP_PIXELS = 6;
const LEAST_DRAG_PIXELS = 3;
/** A finger is that much less exact than a mouse. */
const TOUCH_SCALE = 3;
const KEY_STEPS = 40;
const KEY_PAUSE_MS = 350;

/** @param {PointerEvent} event */
const scaleOf = (event) => (event.pointerType === "touch" ? TOUCH_SCALE : 1);

export class Timeline {
    /** @type {Activity | null} */
    activity = null;
    window = { from: 0, to: 1 };
    /** @type {Record<RangeName, Range | null>} */
    ranges = { range: null, baseline: null };
    /** The one that dragging and the keys change. @type {RangeName} */
    active = "range";
    /** The daemon's, of exactly that range. @type {{range: Range, means: import("./activity.js").Means, gaps: import("./activity.js").Gap[]} | null} */
    measured = null;
    /** The ranges as they were before the one that is being chosen. @type {Timeline["ranges"] | null} */
    beforeChoosing = null;
    keyTimer = 0;
    legend = h("div", { class: "row legend" });
    /** The time under the pointer. @type {number | null} */
    pointer = null;
    caption = h("div", { class: "when-read" });
    plots = [CPU, ...COUNTERS].map((spec) => new Plot(spec, (time) => this.point(time)));
    noCounters = h("p", { class: "muted absent", hidden: true }, "History has no counters for this time.");
    counters = h("div", { class: "counters" }, ...this.plots.slice(1).map((plot) => plot.element), this.noCounters);
    bands = { range: h("div", { class: "band range" }), baseline: h("div", { class: "band baseline" }) };
    gaps = new Gaps();
    overlay = h("div", { class: "bands" }, this.bands.baseline, this.bands.range);
    /** @type {HTMLElement} */
    element = h("div", {
        class: "timeline", tabindex: 0, role: "application", "aria-label": "CPU timeline", "aria-describedby": "timeline-keys",
        pointerdown: (event) => this.drag(event),
        pointermove: (event) => this.element.classList.toggle("on-edge", this.gripAt(event) !== null),
        keydown: (event) => this.onKey(event),
    }, this.caption, this.plots[0].element, this.counters, this.gaps.overlay, this.overlay);

    /** @param {Listener} listener */
    constructor(listener) {
        this.listener = listener;
        this.describe();
    }

    get choosing() {
        return this.beforeChoosing !== null;
    }

    /** @param {Activity} activity @param {Range} window */
    showActivity(activity, window) {
        this.activity = activity;
        this.window = window;
        for (const plot of this.plots) plot.show(activity, window);
        this.gaps.show(activity.gaps, window);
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
        this.element.classList.toggle("comparing", this.ranges.baseline !== null);
        for (const name of /** @type {const} */ (["range", "baseline"])) {
            const range = this.ranges[name];
            const band = this.bands[name];
            band.hidden = !range || !overlaps(range, this.window);
            if (range) place(band, range, this.window);
        }
        this.describe();
    }

    /** @param {Timeline["measured"]} measured */
    showMeans(measured) {
        this.measured = measured;
        this.describe();
    }

    /** Shows the values under the pointer, or without one the means of the range. */
    describe() {
        const { activity, pointer } = this;
        const index = activity && pointer !== null ? Math.floor((pointer - activity.from) / activity.step) : -1;
        const at = activity?.times[index];
        if (!activity || pointer === null || !at) return this.describeMeans();
        const gap = this.gaps.at(pointer);
        const isUnseen = gap && !gap.partial;
        const busiest = activity.vms.length > 1 && activity.vms.reduce((a, b) => (b.cpu[index] > a.cpu[index] ? b : a));
        fill(this.caption, h("strong", {}, moment(isUnseen ? pointer : at)));
        fill(this.legend, gap ? h("strong", {}, gapTitle(gap))
            : busiest && busiest.cpu[index] > 0 && h("strong", {}, `Busiest: ${fileName(busiest.image)} (${busiest.pid})`));
        for (const plot of this.plots) plot.showFigures((_, values) => (isUnseen ? null : values[index] ?? null), gap?.reason === "frozen");
    }

    /** The steps reach past a range, and differ from window to window, so the means are the daemon's. */
    describeMeans() {
        const range = this.ranges[this.active];
        const { measured } = this;
        const isMeasured = measured && measured.range.from === range?.from && measured.range.to === range.to;
        const { means, gaps } = (!range ? this.activity : isMeasured && measured) || {};
        const wasFrozen = !!gaps?.some(({ reason }) => reason === "frozen");
        fill(this.caption, !range ? "Means of the timeline" : means ? `Means of the ${this.active}` : "Means");
        fill(this.legend);
        for (const plot of this.plots) plot.showFigures((field) => (means ? meanOf(means, field) : null), wasFrozen);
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
            if (Math.abs(event.clientX - box.right) < GRIP_PIXELS * scaleOf(event)) return { name, anchor: range.from };
            if (Math.abs(event.clientX - box.left) < GRIP_PIXELS * scaleOf(event)) return { name, anchor: range.to };
        }
        return null;
    }

    /** @param {RangeName} name @param {Range} range */
    preview(name, range) {
        this.beforeChoosing ??= this.ranges;
        this.ranges = { ...this.ranges, [name]: range };
        this.placeBands();
        this.listener.preview(name, range);
    }

    /** @param {RangeName} name */
    commit(name) {
        const range = this.choosing && this.ranges[name];
        this.beforeChoosing = null;
        if (range) this.listener.choose(name, range);
    }

    /** Takes back what is being chosen. */
    cancel() {
        clearTimeout(this.keyTimer);
        if (!this.beforeChoosing) return;
        const ranges = this.beforeChoosing;
        this.beforeChoosing = null;
        this.showRanges(ranges);
        this.listener.cancel();
    }

    /** @param {PointerEvent} down */
    drag(down) {
        const isOnFigures = down.clientX < this.plots[0].canvas.getBoundingClientRect().left;
        if (down.button !== 0 || !this.activity || isOnFigures) return;
        const { name, anchor } = this.gripAt(down) ??
            { name: down.shiftKey ? "baseline" : this.active, anchor: this.timeAt(down) };
        // A finger leaves no pointer behind that could move away again.
        if (down.pointerType === "touch") this.point(null);
        const dragging = new AbortController();
        const { signal } = dragging;
        addEventListener("pointermove", (event) => {
            if (!this.choosing && Math.abs(event.clientX - down.clientX) < LEAST_DRAG_PIXELS * scaleOf(event)) return;
            const [from, to] = [anchor, this.timeAt(event)].sort((a, b) => a - b);
            this.preview(name, { from: Math.min(from, to - 1), to });
        }, { signal });
        addEventListener("pointerup", () => {
            dragging.abort();
            this.commit(name);
        }, { signal });
        // The browser has taken the touch for scrolling.
        addEventListener("pointercancel", () => {
            dragging.abort();
            this.cancel();
        }, { signal });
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
