// A range as two times that can be typed.
import { h } from "../core/dom.js";
import { duration } from "../core/format.js";
import { sentence } from "../core/notices.js";
import { parseRange, stamp } from "../core/time.js";

/** @typedef {import("../core/time.js").Range} Range */

export class RangeForm {
    shown = "";
    length = h("span", { class: "muted" });
    remark = h("span", { class: "remark" });
    problem = h("span", { class: "problem", role: "alert" });

    /** @param {string} name @param {HTMLElement} lead @param {(range: Range) => void} choose */
    constructor(name, lead, choose) {
        /** @param {string} end */
        const field = (end) => {
            const input = h("input", { class: "time", "aria-label": `${name} ${end}`, spellcheck: "false", autocapitalize: "off",
                placeholder: end === "from" ? "03:00" : "now", title: "03:00, a date and a time, or Unix seconds" });
            input.addEventListener("focus", () => input.select());
            return input;
        };
        this.from = field("from");
        this.to = field("to");
        /** @param {Event} event */
        const submit = (event) => {
            event.preventDefault();
            try {
                const range = parseRange(this.from.value, this.to.value);
                this.shown = "";
                choose(range);
            } catch (error) {
                this.problem.textContent = sentence(error);
            }
        };
        this.element = h("form", { class: "row range", submit },
            lead, this.from, h("span", { class: "dash" }, "–"), this.to, h("button", {}, "Apply"), this.length, this.remark, this.problem);
    }

    /** Leaves what is being typed alone, unless the range has changed. @param {Range} range */
    show({ from, to }) {
        if (this.shown === `${from}-${to}`) return;
        this.shown = `${from}-${to}`;
        this.from.value = stamp(from);
        this.to.value = stamp(to);
        this.length.textContent = duration(to - from);
        this.problem.textContent = "";
    }
}
