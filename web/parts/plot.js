// One plot over time. The timeline stacks any number of them on one time axis.
/* global uPlot */
import { h, onWidthChange } from "../core/dom.js";
import { themeColour } from "../core/theme.js";
import { clock, day } from "../core/time.js";

/**
 * @typedef {object} PlotSpec
 * @property {number} height
 * @property {number} leastTop the y axis reaches at least this high
 * @property {(value: number) => string} format
 * @property {{field: "cpu" | "gc", title: string}[]} series Each has the theme's colour of its field's name.
 */

/** @param {unknown} _ @param {number[]} ticks @param {unknown} _axis @param {unknown} _space @param {number} step */
function timeLabels(_, ticks, _axis, _space, step) {
    return ticks.map((time) => (clock(time) === "00:00:00" ? day(time) : clock(time).slice(0, step < 60 ? 8 : 5)));
}

export class Plot {
    element = h("div", { class: "plot" });
    window = { from: 0, to: 1 };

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
            padding: [8, 16, 0, 0],
            legend: { show: false },
            cursor: { y: false, points: { show: false }, drag: { x: false, y: false }, sync: { key: "timeline" },
                bind: { dblclick: () => null } },
            scales: {
                x: { range: () => [this.window.from, this.window.to] },
                y: { range: (_, _low, high) => [0, Math.max(spec.leastTop, high ?? 0) * 1.05] },
            },
            axes: [
                { ...axis, size: 24, space: 90, values: timeLabels },
                { ...axis, size: 52, space: 24, values: (_, ticks) => ticks.map(spec.format) },
            ],
            series: [{}, ...spec.series.map(({ field }) => ({
                stroke: () => themeColour(field),
                fill: () => `${themeColour(field)}55`,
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
        }, [[], ...spec.series.map(() => [])], this.element);
        onWidthChange(this.element, () => this.chart.setSize({ width: this.element.clientWidth, height: spec.height }));
        addEventListener("themechange", () => this.chart.redraw(false, true));
    }

    /** @param {import("../core/api.js").Activity} activity @param {import("../core/time.js").Range} window */
    show(activity, window) {
        this.window = window;
        // A value holds until the next time, so the last one needs a time to end at.
        const values = this.spec.series.map(({ field }) => [...activity[field], activity[field].at(-1) ?? null]);
        this.chart.setData([[...activity.times, activity.to], ...values]);
    }
}
