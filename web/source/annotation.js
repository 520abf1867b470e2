// A method's time by line, as the annotate routes give it, and the cells that show such a time.
import { h } from "../core/dom.js";
import { bytes, duration, percent } from "../core/format.js";
import { meter } from "../parts/table.js";

/**
 * @typedef {{own: number, total: number}} Weights in the annotation's unit
 * @typedef {Weights & {source: string | null, reason: string | null, lines: (Weights & {line: number})[],
 *     pcs: (Weights & {block: number | null, pc: number})[], unplaced?: Weights}} Version
 * @typedef {Version & {method: string, unit: string, rate: number, profile_total: number,
 *     blocks: (Weights & {block: number | null})[], receivers: (Weights & {class: string})[],
 *     has_only_innermost_lines: boolean, other_versions: Version[], notes: string[]}} Annotation
 */

/** @param {Annotation} annotation @param {number} weight */
const amountOf = ({ unit, rate }, weight) => (unit === "bytes" ? bytes(weight) : duration(weight / (unit === "samples" ? rate : 1e6)));

/** @param {Annotation} annotation @param {number} weight */
export const describe = (annotation, weight) => `${percent(weight / annotation.profile_total)} · ${amountOf(annotation, weight)}`;

export const weightHeaders = () => [["Own", "In the method itself"], ["Total", "In the method and all that it calls"]]
    .map(([text, hint]) => h("th", { scope: "col", class: "weight", title: `${hint}, as a share of the profile` }, text));

/** A figure is a share of the profile, as in its table. A full bar is all of the method. @param {Annotation} annotation @param {Weights} weights */
export function weightCells(annotation, { own, total }) {
    return [own, total].map((weight) => h("td", { class: "weight" }, weight > 0 && h("div", {},
        h("small", {}, amountOf(annotation, weight)), " ", meter(percent(weight / annotation.profile_total), weight / annotation.total))));
}
