// A method's time by receiver and by block.
import { button, fill, h } from "../core/dom.js";
import { count } from "../core/format.js";
import { weightCells, weightHeaders } from "./annotation.js";

/** @typedef {import("./annotation.js").Annotation} Annotation */

const FIRST_ROWS = 8;

/** @param {Annotation} annotation @param {string} title @param {(import("./annotation.js").Weights & {name: string})[]} rows */
function split(annotation, title, rows) {
    const element = h("div");
    /** @type {(limit: number) => void} */
    const draw = (limit) => fill(element,
        h("table", { "aria-label": title },
            h("thead", {}, h("tr", {}, ...weightHeaders(), h("th", { scope: "col" }, title))),
            h("tbody", {}, ...rows.slice(0, limit).map((row) =>
                h("tr", {}, ...weightCells(annotation, row), h("th", { scope: "row" }, h("code", {}, row.name)))))),
        rows.length > FIRST_ROWS && (rows.length > limit
            ? button(`Show more of the ${count(rows.length)}`, () => draw(limit * 8), { class: "link", "data-key": "more" })
            : button("Show fewer", () => draw(FIRST_ROWS), { class: "link", "data-key": "more" })));
    draw(FIRST_ROWS);
    return element;
}

/** @param {Annotation} annotation */
export function splits(annotation) {
    const receivers = annotation.receivers.map((each) => ({ ...each, name: each.class === "?" ? "Not known" : each.class }));
    const blocks = annotation.blocks.map((each) => ({ ...each, name: each.block === 0 ? "Method body" : `Block [${each.block ?? "?"}]` }));
    return h("div", { class: "splits" },
        receivers.length > 0 && split(annotation, "By receiver", receivers.sort((a, b) => b.total - a.total)),
        annotation.blocks.some(({ block }) => block !== 0) && split(annotation, "By block", blocks.sort((a, b) => b.total - a.total)));
}
