// The columns of a profile's table.
import { button, h } from "../core/dom.js";
import { percent } from "../core/format.js";
import { go, view } from "../core/view.js";
import { action, meter } from "../parts/table.js";
import { hasSource, showSource } from "../source/pane.js";
import { showCallers } from "./callers.js";
import { frameColour, swatch } from "./colours.js";
import { focusOn, patternOfName } from "./focus.js";

/** @typedef {import("./tree.js").Row} Row */
/** @typedef {import("../parts/table.js").Column<Row>} Column */
/** @typedef {{title: string, key: "own" | "total", before: "ownBefore" | "totalBefore", hint: string}} Figure */

/** Marks one method in the flamegraph. @param {string} name */
export const findInGraph = (name) => go({ show: "", search: `"${name}"`, zoom: "" });

/** @param {Row} row */
const nameCell = (row) => h("span", { class: "name" }, swatch(frameColour(row)),
    button(row.name, () => findInGraph(row.name), { class: "plain", title: "Show in the flamegraph", "data-key": `row ${row.name}` }),
    hasSource(row) && action("Source", `Source of ${row.name}`, () => showSource(row.name)),
    row.kind !== "group" && action("Callers", `Callers of ${row.name}`, () => showCallers(row.name)),
    action("Focus", `Only the samples with ${row.name}`, () => focusOn(patternOfName(row.name))));

/** @type {Figure} */
const OWN = { title: "Own", key: "own", before: "ownBefore", hint: "In the method itself" };
/** @type {Figure} */
const TOTAL = { title: "Total", key: "total", before: "totalBefore", hint: "In the method and all that it calls, with recursion counted once" };
/** @type {Figure} */
const CALLS = { ...TOTAL, hint: "In the method and all that it calls, when this caller called it" };

/** @param {import("./model.js").Model} model @returns {Column[]} */
export function columnsOf({ baseline, measure, unit, whole }) {
    /** @param {Figure} figure @returns {Column[]} */
    const alone = ({ title, key, hint }) => [
        { title, hint, value: (row) => row[key], cell: (row) => meter(percent(row[key]), row[key]) },
        { title: `${title} ${unit.noun}`, hint, value: (row) => row[key], cell: (row) => unit.amount(row[key]) },
    ];
    /** @param {Figure} figure @returns {Column[]} */
    const compared = ({ title, key, before, hint }) => [
        {
            title: `${title} change`,
            hint: `${measure.about} Sorts by size, whether up or down.`,
            value: (row) => Math.abs(row[key] - row[before]),
            cell(row) {
                const change = row[key] - row[before];
                return meter(measure.change(change), Math.abs(change) / whole, change > 0 ? "more" : "less");
            },
        },
        { title: `${title} baseline`, hint, value: (row) => row[before], cell: (row) => measure.value(row[before]) },
        { title, hint, value: (row) => row[key], cell: (row) => measure.value(row[key]) },
    ];
    return [
        ...(view.callers ? [CALLS] : [OWN, TOTAL]).flatMap(baseline ? compared : alone),
        { title: view.callers ? "Caller" : "Method", isText: true, value: (row) => row.name, cell: nameCell },
    ];
}
