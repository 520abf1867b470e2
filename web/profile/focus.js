// The focus: the daemon's filter that leaves only the samples that hold a matching frame.
import { button, h } from "../core/dom.js";
import { emptyState, sentence, warning } from "../core/notices.js";
import { go, view } from "../core/view.js";
import { withDetails } from "../flamegraph/names.js";

/** The daemon's limit. */
const LONGEST_PATTERN_BYTES = 1024;

/** @param {string} text */
const plain = (text) => text.replace(/[\\*|^$]/g, "\\$&");

/** @param {string} name */
export const patternOfName = (name) => `^${plain(name)}$`;

/** Its whole names lose their other details, which no frame would match. @param {string} pattern @param {string[]} kept */
export const patternWithDetails = (pattern, kept) =>
    pattern.replace(/(?<=(?:^|\|)\^)(?:\\.|[^\\|])*(?=\$(?:\||$))/g, (name) => withDetails(name, kept));

/**
 * A pattern for the frames that a search found. The daemon knows no regular expressions, and case counts there.
 * @param {string} text
 * @param {string[]} found
 * @returns {string} "" if it would be too long
 */
export function patternOfSearch(text, found) {
    const parts = found.map((name) => {
        const start = name.toLowerCase().indexOf(text.toLowerCase());
        // A part could also match native frames, which the search did not see.
        return start < 0 || view.smalltalk ? patternOfName(name) : plain(name.slice(start, start + text.length));
    });
    const pattern = [...new Set(parts)].join("|");
    return new Blob([pattern]).size <= LONGEST_PATTERN_BYTES ? pattern : "";
}

/** @param {string} focus */
export const focusOn = (focus) => go({ focus, search: "", zoom: "" });

/** @param {import("./reading.js").Absence} absence */
export function nothingInFocus({ empty, notes }) {
    return h("div", {}, ...notes.map((note) => warning(sentence(note))),
        emptyState(`No sample${empty === "baseline" ? " of the baseline" : ""} passes the focus`,
            "A focus is a part of a frame’s name, and case counts. * stands for any text, and | separates alternatives.",
            button("Show all samples", () => focusOn(""))));
}

export class FocusBar {
    shown = "";
    pattern = h("input", {
        "aria-label": "Focus", spellcheck: "false", change: (event) => go({ focus: event.target.value, zoom: "" }),
        title: "A part of a name; case counts. * is any text, | is “or”, ^ and $ are the ends, and \\ makes the next character plain.",
    });
    element = h("div", { class: "row setting focus" }, h("strong", {}, "Focus"), this.pattern,
        button("Remove focus", () => go({ focus: "", zoom: "" })),
        h("span", { class: "muted" }, "Samples without such a frame are left out."));

    show() {
        this.element.hidden = !view.focus;
        // What is being typed outlasts the page's polls.
        if (view.focus !== this.shown) this.pattern.value = this.shown = view.focus;
    }
}
