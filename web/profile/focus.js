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

/** What changes the view to the Record tab, for the stacks that allocate a class. @param {string} name @param {"alloc" | "retained"} mode */
export const recordingOfClass = (name, mode) => ({
    tab: "record", mode, classes: "1", focus: patternOfName(`[new ${name}]`), recording: "", zoom: "", search: "", callers: "", source: "",
});

/** The class, if the focus is on the stacks that allocate just one; else "". */
export const classInFocus = () => /^\^\[new ((?:\\.|[^\\|*])+)\]\$$/.exec(view.focus)?.[1].replace(/\\(.)/g, "$1") ?? "";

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
    const advice = classInFocus() ? `This profile has no sampled instance of ${classInFocus()}.`
        : "A focus is a part of a frame’s name, and case counts. * stands for any text, and | separates alternatives.";
    return h("div", {}, ...notes.map((note) => warning(sentence(note))),
        emptyState(`No sample${empty === "baseline" ? " of the baseline" : ""} passes the focus`, advice,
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
