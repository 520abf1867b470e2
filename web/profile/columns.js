// The columns of a profile's table.
import { button, h } from "../core/dom.js";
import { percent, points } from "../core/format.js";
import { go } from "../core/view.js";
import { meter } from "../parts/table.js";
import { frameColour, swatch } from "./colours.js";

/** @typedef {import("./tree.js").Row} Row */
/** @typedef {import("../parts/table.js").Column<Row>} Column */

/** Marks one method in the flamegraph. @param {string} name */
export const findInGraph = (name) => go({ show: "", search: `"${name}"`, zoom: "" });

/** @type {Column} */
const NAME = {
    title: "Method",
    isText: true,
    value: (row) => row.name,
    cell: (row) => h("span", { class: "name" }, swatch(frameColour(row)),
        button(row.name, () => findInGraph(row.name), { class: "plain", title: "Show in the flamegraph", "data-key": `row ${row.name}` })),
};

const OWN_HINT = "In the method itself";
const TOTAL_HINT = "In the method and all that it calls, with recursion counted once";

/** @param {import("./units.js").Unit} unit @returns {Column[]} */
export function profileColumns(unit) {
    /** @type {(title: string, key: "own" | "total", hint: string) => Column[]} */
    const pair = (title, key, hint) => [
        { title, hint, value: (row) => row[key], cell: (row) => meter(percent(row[key]), row[key]) },
        { title: `${title} ${unit.noun}`, hint, value: (row) => row[key], cell: (row) => unit.amount(row[key]) },
    ];
    return [...pair("Own", "own", OWN_HINT), ...pair("Total", "total", TOTAL_HINT), NAME];
}

/** @returns {Column[]} */
export function comparisonColumns() {
    /** @type {(title: string, key: "own" | "total", before: "ownBefore" | "totalBefore", hint: string) => Column[]} */
    const triple = (title, key, before, hint) => [
        {
            title: `${title} change`,
            hint: "In percentage points. Sorts by size, whether up or down.",
            value: (row) => Math.abs(row[key] - row[before]),
            cell(row) {
                const change = row[key] - row[before];
                return meter(points(change), Math.abs(change), change > 0 ? "more" : "less");
            },
        },
        { title: `${title} baseline`, hint, value: (row) => row[before], cell: (row) => percent(row[before]) },
        { title, hint, value: (row) => row[key], cell: (row) => percent(row[key]) },
    ];
    return [...triple("Own", "own", "ownBefore", OWN_HINT), ...triple("Total", "total", "totalBefore", TOTAL_HINT), NAME];
}
