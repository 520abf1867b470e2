// The plots of a window of time, and the ranges that are chosen on them by pointer or by keyboard.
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

/** From top to bottom. A counter's plot is one more entry. @type {import("./plot.js").PlotSpec[]} */
const PLOTS = [{
    height: 132,
    leastTop: 1,
    format: (cores) => `${Math.round(cores * 100)}%`,
    series: [{ field: "cpu", title: "CPU" }, { field: "gc", title: "Garbage collector" }],
}];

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
    plots = PLOTS.map((spec) => new Plot(spec, (time) => this.describe(time)));
    bands = { range: h("div", { class: "band range" }), baseline: h("div", { class: "band baseline" }) };
    overlay = h("div", { class: "bands" }, this.bands.baseline, this.bands.range);
    /** @type {HTMLElement} */
    element = h("div", {
        class: "timeline", tabindex: 0, role: "application", "aria-label": "CPU timeline", "aria-describedby": "timeline-keys",
        pointerdown: (event) => this.drag(event),
        pointermove: (event) => this.element.classList.toggle("on-edge", this.gripAt(event) !== null),
        keydown: (event) => this.onKey(event),
    }, ...this.plots.map((plot) => plot.element), this.overlay);

    /** @param {Listener} listener */
    constructor(listener) {
        this.listener = listener;
        this.describe(null);
    }

    /** @param {import("../core/api.js").Activity} activity @param {Range} window */
    showActivity(activity, window) {
        this.activity = activity;
        this.window = window;
        for (const plot of this.plots) plot.show(activity, window);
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
    }

    /** Fills the legend, with the values under the pointer if there is one. @param {number | null} time */
    describe(time) {
        const { activity } = this;
        const index = activity && time !== null ? Math.floor((time - activity.from) / activity.step) : -1;
        const at = activity?.times[index];
        const vms = at ? (activity?.vms ?? []) : [];
        const busiest = vms.length > 1 ? vms.reduce((a, b) => (b.cpu[index] > a.cpu[index] ? b : a)) : null;
        fill(this.legend,
            at !== undefined && h("strong", {}, moment(at)),
            busiest && busiest.cpu[index] > 0 && h("span", {}, `busiest: ${fileName(busiest.image)} (${busiest.pid})`),
            ...PLOTS.flatMap(({ series, format }) => series.map(({ field, title }) =>
                h("span", {}, h("i", { class: `swatch ${field}` }), title, at !== undefined && activity && " ",
                    at !== undefined && activity && h("strong", {}, format(activity[field][index]))))));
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
        if (down.button !== 0 || !this.activity) return;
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
