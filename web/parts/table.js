// A table that sorts by any column and shows a page of rows at a time.
import { button, fill, h } from "../core/dom.js";
import { count } from "../core/format.js";
import { adjust, onViewChange, view } from "../core/view.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {string} [hint]
 * @property {boolean} [isText] Text sorts rising at first, and numbers falling.
 * @property {(row: Row) => number | string} value what it sorts by
 * @property {(row: Row) => import("../core/dom.js").Child} cell
 */

const PAGE = 100;
/** The numbers that fit on one line of a narrow screen. */
const NARROW_COLUMNS = 5;

/** A number in front of a bar. @param {string} text @param {number} share @param {string} kind */
export function meter(text, share, kind = "") {
    const element = h("span", { class: `meter ${kind}` }, text);
    element.style.setProperty("--share", `${Math.min(1, share) * 100}%`);
    return element;
}

/**
 * A step from a row. The style sheet writes its word, so that text copied from the table has only names and numbers.
 * @param {string} word @param {string} label @param {() => void} click
 */
export const action = (word, label, click) =>
    button("", click, { class: "link action", "data-word": word, "aria-label": label, title: label, "data-key": label });

/** @template Row */
export class Table {
    element = h("div", { class: "table" });
    limit = PAGE;
    sort = "";
    redraw = () => {};

    constructor() {
        // Its owner redraws only for new rows.
        onViewChange(() => view.sort !== this.sort && this.redraw());
    }

    /**
     * @param {Column<Row>[]} columns The first is the one to sort by, unless the view names another.
     * @param {Row[]} rows
     */
    show(columns, rows) {
        this.sort = view.sort;
        this.redraw = () => this.show(columns, rows);
        const chosen = columns.find(({ title }) => view.sort === title || view.sort === `-${title}`);
        const sorting = chosen ?? columns[0];
        const rising = chosen ? view.sort === chosen.title : !!sorting.isText;
        const sorted = [...rows].sort((a, b) => {
            const [first, second] = [sorting.value(a), sorting.value(b)];
            return (first < second ? -1 : first > second ? 1 : 0) * (rising ? 1 : -1);
        });
        /** @param {Column<Row>} column */
        const header = (column) => {
            const sort = () => {
                const willRise = column === sorting ? !rising : column.isText;
                adjust({ sort: `${willRise ? "" : "-"}${column.title}` });
            };
            const order = column === sorting && (rising ? "ascending" : "descending");
            return h("th", { scope: "col", class: column.isText ? "text" : "number", "aria-sort": order },
                button(column.title, sort, { "data-key": column.title, title: column.hint ?? false }));
        };
        /** @param {Row} row */
        const line = (row) =>
            h("tr", {}, ...columns.map((column) => h("td", { class: column.isText ? "text" : "number" }, column.cell(row))));
        const more = () => {
            this.limit *= 3;
            this.redraw();
        };
        const numbers = columns.filter((column) => !column.isText).length;
        this.element.style.setProperty("--numbers", `${numbers > NARROW_COLUMNS ? Math.ceil(numbers / 2) : numbers}`);
        fill(this.element,
            h("table", {}, h("thead", {}, h("tr", {}, ...columns.map(header))),
                h("tbody", {}, ...sorted.slice(0, this.limit).map(line))),
            rows.length > this.limit &&
                button(`Show more of the ${count(rows.length)} rows`, more, { class: "link", "data-key": "more" }));
    }
}
