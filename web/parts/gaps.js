// The times that the daemon did not see: hatched over the plots, and named below them.
import { fill, h } from "../core/dom.js";
import { duration } from "../core/format.js";
import { span } from "../core/time.js";
import { gapTitle } from "./activity.js";

/**
 * @typedef {import("../core/time.js").Range} Range
 * @typedef {import("./activity.js").Gap} Gap
 */

/** Sets an element's sides to the part of the window that a range covers. @param {HTMLElement} element @param {Range} range @param {Range} window */
export function place(element, range, { from, to }) {
    element.style.left = `${(100 * Math.max(0, range.from - from)) / (to - from)}%`;
    element.style.right = `${(100 * Math.max(0, to - range.to)) / (to - from)}%`;
}

/** @param {Gap[]} gaps of one reason */
function describe(gaps) {
    const [first] = gaps;
    const length = duration(gaps.reduce((sum, { from, to }) => sum + to - from, 0));
    return h("span", { "data-reason": first.reason }, h("i", { class: gaps.every(({ partial }) => partial) ? "hatch partial" : "hatch" }),
        h("strong", {}, gapTitle(first)), " ",
        h("span", { class: "times" }, `${gaps.length > 1 ? `${gaps.length} times` : span(first)} (${length})`));
}

export class Gaps {
    /** @type {Gap[]} */
    shown = [];
    overlay = h("div", { class: "gaps" });
    legend = h("div", { class: "row gap-legend" });

    /** @param {Gap[]} gaps @param {Range} window */
    show(gaps, window) {
        this.shown = gaps.map((gap) => ({ ...gap, from: Math.max(gap.from, window.from), to: Math.min(gap.to, window.to) }))
            .filter(({ from, to }) => to > from);
        fill(this.overlay, ...this.shown.map((gap) => {
            const element = h("div", { class: gap.partial ? "gap hatch partial" : "gap hatch", "data-reason": gap.reason },
                h("span", { "aria-hidden": "true" }, gapTitle(gap)));
            place(element, gap, window);
            return element;
        }));
        const reasons = new Set(this.shown.map(({ reason }) => reason));
        fill(this.legend, ...[...reasons].map((reason) => describe(this.shown.filter((gap) => gap.reason === reason))));
    }

    /** @param {number} time */
    at(time) {
        return this.shown.find(({ from, to }) => from <= time && time < to);
    }
}
