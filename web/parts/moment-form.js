// Now, or a time in history: typed, or reached in steps from one dump to the next.
import { button, h, segmented } from "../core/dom.js";
import { sentence } from "../core/notices.js";
import { now, parseMoment, stamp, zoneName } from "../core/time.js";
import { go } from "../core/view.js";

/** @typedef {{time: number, previous?: number | null, next?: number | null}} Place */

export class MomentForm {
    /** @type {Place | null} */
    place = null;
    source = segmented("When", [["", "Now"], ["history", "From history"]], (past) => go({ at: past && `${Math.ceil(now())}` }));
    earlier = button("‹ Earlier", () => this.step(this.place?.previous));
    later = button("Later ›", () => this.step(this.place?.next));
    input = h("input", { class: "time", "aria-label": "Time", spellcheck: "false", placeholder: "03:00",
        title: "03:00, a date and a time, or Unix seconds", focus: (event) => event.target.select() });
    problem = h("span", { class: "problem", role: "alert" });
    past = h("div", { class: "row" }, this.input, h("button", {}, "Go"), h("div", { class: "segmented" }, this.earlier, this.later),
        h("span", { class: "muted" }, `Times in ${zoneName()}`), this.problem);
    element = h("form", { class: "card row toolbar", submit: (event) => this.submit(event) }, this.source.element, this.past);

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
            go({ at: `${Number.isInteger(time) ? time + 0.999 : time}` });
        } catch (error) {
            this.problem.textContent = sentence(error);
        }
    }

    /** @param {boolean} isPast @param {boolean} isRunning */
    showSource(isPast, isRunning) {
        this.source.set(isPast ? "history" : "");
        this.source.element.querySelector("button")?.toggleAttribute("disabled", !isRunning);
        this.past.hidden = !isPast;
    }

    /** @param {Place | null} place */
    showPlace(place) {
        this.place = place;
        if (place) this.input.value = stamp(place.time);
        this.problem.textContent = "";
        // A disabled button would drop the keyboard's focus.
        this.earlier.setAttribute("aria-disabled", `${!place?.previous}`);
        this.later.setAttribute("aria-disabled", `${!place?.next}`);
    }
}
