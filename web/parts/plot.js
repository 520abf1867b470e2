// One plot over time, with its figures beside it. The timeline stacks any number of them on one time axis.
/* global uPlot */
import { fill, h, onWidthChange } from "../core/dom.js";
import { themeColour } from "../core/theme.js";
import { clock, day } from "../core/time.js";
import { swatch } from "../profile/colours.js";
import { valuesOf } from "./activity.js";

/**
 * @typedef {import("./activity.js").Activity} Activity
 * @typedef {import("../core/time.js").Range} Range
 * @typedef {{field: string, title: string, colour: string, hint?: string}} Series `colour` is one of the theme's
 * @typedef {object} PlotSpec
 * @property {number} height
 * @property {boolean} [hasAxes] Without them, only the peak is labelled.
 * @property {number} leastTop the y axis reaches at least this high
 * @property {(value: number) => string} format
 * @property {(value: number) => string} [formatTick] where the axis needs less than `format`
 * @property {Series[]} series
 */

/** timeline.css has these too. */
const [Y_AXIS_WIDTH, TIME_AXIS_HEIGHT, RIGHT_PADDING] = [68, 24, 16];

/** @param {unknown} _ @param {number[]} ticks @param {unknown} _axis @param {unknown} _space @param {number} step */
function timeLabels(_, ticks, _axis, _space, step) {
    return ticks.map((time) => (clock(time) === "00:00:00" ? day(time) : clock(time).slice(0, step < 60 ? 8 : 5)));
}

export class Plot {
    figures = h("div", { class: "readings" });
    peak = h("span", { class: "peak", title: "The highest step. Each is a mean, so longer steps have lower peaks." });
    canvas = h("div", { class: "plot" }, this.peak);
    element = h("div", { class: "track" }, this.figures, this.canvas);
    window = { from: 0, to: 1 };
    /** For each series, one a step. @type {(number | null)[][]} */
    values = [];
    isEmpty = true;

    /** @param {PlotSpec} spec @param {(time: number | null) => void} hover */
    constructor(spec, hover) {
        this.spec = spec;
        const axis = {
            stroke: () => themeColour("muted"),
            font: "11px system-ui, sans-serif",
            grid: { stroke: () => themeColour("grid"), width: 1 },
            ticks: { show: false },
        };
        this.chart = new uPlot({
            width: 600,
            height: spec.height,
            padding: spec.hasAxes ? [0, RIGHT_PADDING, 6, 0] : [3, RIGHT_PADDING, 1, Y_AXIS_WIDTH],
            legend: { show: false },
            cursor: { y: false, points: { show: false }, drag: { x: false, y: false }, sync: { key: "timeline" },
                bind: { dblclick: () => null } },
            scales: {
                x: { range: () => [this.window.from, this.window.to] },
                y: { range: (_, _low, high) => [0, (Math.max(spec.leastTop, high ?? 0) || 1) * 1.05] },
            },
            axes: [
                { ...axis, side: 0, space: 90, ...(spec.hasAxes ? { size: TIME_AXIS_HEIGHT, values: timeLabels } : { size: 0, values: () => [] }) },
                { ...axis, show: !!spec.hasAxes, size: Y_AXIS_WIDTH, space: 24, values: (_, ticks) => ticks.map(spec.formatTick ?? spec.format) },
            ],
            series: [{}, ...spec.series.map(({ colour }) => ({
                stroke: () => themeColour(colour),
                fill: () => `${themeColour(colour)}${spec.series.length > 2 ? "22" : "55"}`,
                width: 1.25,
                points: { show: false },
                paths: uPlot.paths.stepped?.({ align: 1 }),
            }))],
            hooks: {
                setCursor: [(chart) => {
                    const left = chart.cursor.left ?? -1;
                    hover(left < 0 ? null : chart.posToVal(left, "x"));
                }],
            },
        }, [[], ...spec.series.map(() => [])], this.canvas);
        onWidthChange(this.canvas, () => this.chart.setSize({ width: this.canvas.clientWidth, height: spec.height }));
        addEventListener("themechange", () => this.chart.redraw(false, true));
    }

    /** @param {Activity} activity @param {Range} window */
    show(activity, window) {
        this.window = window;
        // A value holds for its whole step, also before a gap or the end, so it gets a point at either side.
        const all = (this.values = this.spec.series.map(({ field }) => valuesOf(activity, field)));
        const times = activity.times.flatMap((time) => [time, time + activity.step * 0.999]);
        this.chart.setData([times, ...all.map((values) => values.flatMap((value) => [value, value]))]);
        const known = all.flat().filter((value) => value !== null);
        const peak = Math.max(0, ...known);
        this.isEmpty = known.length === 0;
        this.peak.textContent = peak && !this.spec.hasAxes ? this.spec.format(peak) : "";
    }

    /**
     * @param {(field: string, values: (number | null)[]) => number | null} figureOf
     * @param {boolean} isGcShort samples were lost, of which some may have been the collector's
     */
    showFigures(figureOf, isGcShort) {
        fill(this.figures, ...this.spec.series.map(({ field, title, colour, hint }, index) => {
            const figure = figureOf(field, this.values[index] ?? []);
            const text = figure === null ? "–" : isGcShort && field === "gc" ? `≥ ${this.spec.format(figure < 0.001 ? 0 : figure)}` : this.spec.format(figure);
            return h("div", { title: hint, "data-field": field }, swatch(`var(--${colour})`), title,
                h("strong", {}, text));
        }));
    }
}
