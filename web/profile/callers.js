// The words of the view that shows who calls one method.
import { button, h, refill } from "../core/dom.js";
import { emptyState } from "../core/notices.js";
import { go, view } from "../core/view.js";

/** @param {string} callers a method's name, or "" for the whole profile */
export const showCallers = (callers) => go({ callers, search: "", zoom: "" });

export function noSuchMethod() {
    const filters = [view.focus && "the focus", view.smalltalk && "Smalltalk only"].filter(Boolean);
    const cause = filters.length ? ` It may be left out by ${filters.join(" or ")}.` : " It did not run then, or too briefly to be sampled.";
    return emptyState("This profile does not hold that method", `No sample has a frame named ${view.callers}.${cause}`);
}

export class CallersHeading {
    name = h("code");
    weight = h("span", { class: "muted" });
    element = h("div", { class: "row callers" }, h("h3", {}, "Callers of ", this.name), this.weight, h("span", { class: "spacer" }),
        button("Show the whole profile", () => showCallers("")));

    /** @param {string} weight that of the samples that hold the method, in words */
    show(weight) {
        this.element.hidden = !view.callers;
        refill(this.name, view.callers);
        this.weight.textContent = weight;
    }
}
