// One version of a method as a table: its lines, then the time that has no line.
import { button, h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { warning } from "../core/notices.js";
import { weightCells, weightHeaders } from "./annotation.js";
import { drawLine, linesOf } from "./text.js";

/** @typedef {import("./annotation.js").Annotation} Annotation */
/** @typedef {import("./annotation.js").Version} Version */
/** @typedef {import("./annotation.js").Weights} Weights */

const HOT_SHARE = 0.1;
const MOST_LINES_UNFOLDED = 150;
const CONTEXT_LINES = 3;
const FEWEST_FOLDED = 5;
const UNFOLDED_AT_ONCE = 500;
const NOTHING = { own: 0, total: 0 };

/** The least total of a hot row. Where the time is spread evenly, the first is still hot. @param {Annotation} annotation @param {Version} version */
function leastHot(annotation, { lines, pcs, total }) {
    const totals = [...lines, ...pcs].map((each) => each.total);
    // History places no time in calls, so a line is measured against the time that does have a place.
    const whole = annotation.has_only_innermost_lines ? totals.reduce((sum, each) => sum + each, 0) : total;
    return Math.min(HOT_SHARE * whole, totals.reduce((most, each) => Math.max(most, each), 0)) || Infinity;
}

/**
 * The rows of all lines. In a long method, one row stands for each run that is far from any time.
 * @param {number} length
 * @param {(index: number) => boolean} hasTime
 * @param {(index: number) => HTMLElement} rowAt
 */
function foldedRows(length, hasTime, rowAt) {
    /** @type {(from: number, to: number) => HTMLElement[]} */
    const rows = (from, to) => Array.from({ length: to - from }, (_, index) => rowAt(from + index));
    /** @type {(from: number, to: number) => HTMLElement[]} */
    const fold = (from, to) => {
        if (to - from < FEWEST_FOLDED) return rows(from, to);
        const end = Math.min(to, from + UNFOLDED_AT_ONCE);
        const unfold = () => {
            const shown = rows(from, end);
            row.replaceWith(...shown, ...fold(end, to));
            shown[0].tabIndex = -1;
            shown[0].focus({ preventScroll: true });
        };
        const label = `Show ${end < to ? `${end - from} of ` : ""}${plural(to - from, "line")} with no samples`;
        const row = h("tr", { class: "fold" }, h("td", { colspan: 4 }, button(label, unfold, { class: "link" })));
        return [row];
    };
    if (length <= MOST_LINES_UNFOLDED) return rows(0, length);
    const parts = [];
    let done = 0;
    for (let index = 0; index < length; index++) {
        if (index > 0 && !hasTime(index)) continue;
        const [from, to] = [Math.max(done, index - CONTEXT_LINES), Math.min(length, index + CONTEXT_LINES + 1)];
        parts.push(fold(done, from), rows(from, to));
        done = to;
    }
    return [...parts.flat(), ...fold(done, length)];
}

/** @param {Annotation} annotation @param {Version} version */
export function listing(annotation, version) {
    const least = leastHot(annotation, version);
    /** @type {(weights: Weights, isHot: boolean, number: string, text: Node | string) => HTMLElement} */
    const row = (weights, isHot, number, text) =>
        h("tr", { class: isHot ? "hot" : undefined, "data-line": weights.total > 0 && number ? number : undefined },
            ...weightCells(annotation, weights),
            h("th", { scope: "row", class: "line" }, isHot && h("span", { class: "mark", role: "img", "aria-label": "hot", title: "Hot" }), number),
            h("td", { class: number ? "code" : "place" }, text));

    const lines = version.source === null ? [] : linesOf(version.source);
    const weights = new Map(version.lines.map((each) => [each.line - 1, each]));
    /** @param {number} index */
    const at = (index) => weights.get(index) ?? NOTHING;
    const body = h("tbody");
    for (const each of foldedRows(lines.length, (index) => at(index).total > 0,
        (index) => row(at(index), at(index).total >= least, `${index + 1}`, drawLine(lines[index])))) body.append(each);

    const rest = h("tfoot");
    if (version.source === null) {
        for (const each of version.lines) if (each.total) rest.append(row(each, each.total >= least, "", `line ${each.line}`));
    }
    for (const each of version.pcs)
        rest.append(row(each, each.total >= least, "", `pc ${each.pc}${each.block === 0 ? "" : ` in block [${each.block ?? "?"}]`}`));
    if (version.unplaced?.total)
        rest.append(row(version.unplaced, false, "", annotation.has_only_innermost_lines ? "In its calls, or at no known line" : "At no known line"));

    return h("div", {},
        version.reason && warning(`There ${version.lines.length ? "is no source" : "are no lines"} because ${version.reason}.`),
        h("table", { class: "listing", "aria-label": "Lines" },
            h("thead", {}, h("tr", {}, ...weightHeaders(), h("th", { scope: "col", class: "line" }, lines.length > 0 && "Line"),
                h("th", { scope: "col" }, lines.length ? "Source" : "Place"))),
            body, rest));
}
