// Now, or a time in history: typed, or reached in steps from one dump to the next.
import { button, h, segmented } from "../core/dom.js";
import { sentence } from "../core/notices.js";
import { now, parseMoment, stamp, zoneName } from "../core/time.js";
import { go } from "../core/view.js";

/** @typedef {{time: number, previous?: number | null, next?: number | null}} Place */

export class MomentForm {
    /** @type {Place | null} */
    place = null;
    source = segmented("When", [["", "Now"], ["history", "From history"]],
        (past) => (past ? go({ at: `${Math.ceil(now())}` }) : this.showNow()));
    earlier = button("‹ Earlier", () => this.step(this.place?.previous));
    later = button("Later ›", () => this.step(this.place?.next));
    input = h("input", { class: "time", "aria-label": "Time", spellcheck: "false", placeholder: "03:00",
        title: "03:00, a date and a time, or Unix seconds", focus: (event) => event.target.select() });
    problem = h("span", { class: "problem", role: "alert" });
    past = h("div", { class: "row" }, this.input, h("button", {}, "Go"), h("div", { class: "segmented" }, this.earlier, this.later),
        h("span", { class: "muted" }, `Times in ${zoneName()}`), this.problem);
    element = h("form", { class: "card row toolbar when", submit: (event) => this.submit(event) }, this.source.element, this.past);

    /** @param {() => void} showNow */
    constructor(showNow) {
        this.showNow = showNow;
    }

    /** @param {number | null | undefined} time */
    step(time) {
        if (time) go({ at: `${time}` });
    }

    /** @param {Event} event */
    submit(event) {
        event.preventDefault();
        try {
            // A time is shown without its fraction, and must find the same dump when it is typed.
            const time = parseMoment(this.input.value);
            this.problem.textContent = "";
            this.place = null;
            go({ at: `${Number.isInteger(time) ? time + 0.999 : time}` });
        } catch (error) {
            this.problem.textContent = sentence(error);
        }
    }

    /** @param {"" | "history" | "neither"} source @param {boolean} isRunning */
    showSource(source, isRunning) {
        this.source.set(source);
        this.source.element.querySelector("button")?.toggleAttribute("disabled", !isRunning);
        this.past.hidden = source !== "history";
    }

    /** @param {Place | null} place */
    showPlace(place) {
        // The same place again must leave what is being typed.
        if (place && place.time !== this.place?.time) {
            this.input.value = stamp(place.time);
            this.problem.textContent = "";
        }
        this.place = place;
        // A disabled button would drop the keyboard's focus.
        this.earlier.setAttribute("aria-disabled", `${!place?.previous}`);
        this.later.setAttribute("aria-disabled", `${!place?.next}`);
    }
}
