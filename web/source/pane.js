// A method's source with its time, in a pane that stays in sight under the flamegraph or the table.
import { hasStatus, Loader, requestJson } from "../core/api.js";
import { button, fill, h, refill, segmented } from "../core/dom.js";
import { emptyState, errorState, loadingState, sentence, warning } from "../core/notices.js";
import { go, view } from "../core/view.js";
import { methodOf } from "../flamegraph/names.js";
import { showCallers } from "../profile/callers.js";
import { isAboutFilters } from "../profile/reading.js";
import { describe } from "./annotation.js";
import { listing } from "./listing.js";
import { splits } from "./splits.js";

/**
 * @typedef {import("./annotation.js").Annotation} Annotation
 * @typedef {object} Subject the profile that the pane belongs to
 * @property {string} prefix what comes before "annotate" in the route
 * @property {string} question stays the same where the profile has only been read again
 * @property {import("../profile/reading.js").Reading | null} reading null while another is being read
 * @property {boolean} canRecord
 */

/** The share of the window that the profile keeps when the pane opens. */
const LEAST_OF_PROFILE = 0.25;
const ONLY_INNERMOST = "History keeps only the innermost";

/** @param {{name: string, kind?: string}} frame */
export const hasSource = ({ name, kind }) => kind === "smalltalk" && name.includes(">>");

/** The keys go to the pane also if it is open already: Tab would have to pass every row. @param {string} source a frame's name */
export function showSource(source) {
    go({ source });
    /** @type {HTMLElement | null} */ (document.querySelector(".source .scroller"))?.focus({ preventScroll: true });
}

const close = () => go({ source: "", side: "" });

/** @param {string} note @param {import("../core/api.js").CallTree | null} profile its notes stand above it */
const isSaidElsewhere = (note, profile) => isAboutFilters(note) || note.startsWith(ONLY_INNERMOST) || profile?.notes?.includes(note);

/** @param {Annotation} annotation @param {import("./annotation.js").Version} version */
function otherVersion(annotation, version) {
    const element = h("details", { class: "version" }, h("summary", {}, "Another version of this method ",
        h("span", { class: "muted" }, `Total ${describe(annotation, version.total)}`)));
    element.addEventListener("toggle", () => element.append(listing(annotation, version)), { once: true });
    return element;
}

export class SourcePane {
    loader = new Loader();
    /** The frame's name, or "" while it is closed. */
    opened = "";
    /** What had the focus in the profile before. @type {HTMLElement | null} */
    opener = null;
    /** The one that `annotation` answers. */
    question = "";
    /** @type {Annotation | null} */
    annotation = null;
    wantsReveal = false;
    /** The frame or row that the method was chosen in, which the pane must not cover. @type {Element | null} */
    chosen = null;

    name = h("code");
    weight = h("span", { class: "muted" });
    side = segmented("Time of", [["", "Range"], ["baseline", "Baseline"]], (side) => go({ side }));
    record = button("Record for totals", () => go({ tab: "record", mode: "", recording: "", zoom: "", side: "" }), { class: "link" });
    innermost = h("p", { class: "hint" }, `${ONLY_INNERMOST} frame’s line, so a line’s total leaves out the methods that it calls. `, this.record);
    notUpdated = h("div", { role: "status" });
    content = h("div");
    scroller = h("div", { class: "scroller", tabindex: 0, role: "group", "aria-label": "Lines and splits" }, this.notUpdated, this.content, this.innermost);
    element = h("section", { class: "source", "aria-label": "Source", hidden: true, keydown: (event) => event.key === "Escape" && close() },
        h("div", { class: "row head" }, h("h3", {}, this.name), this.weight,
            h("div", { class: "row" }, this.side.element, button("Callers", () => showCallers(this.annotation?.method ?? methodOf(view.source))),
                button("Close", close, { title: "Esc" }))),
        this.scroller);

    /** @param {HTMLElement} profile the flamegraph or the table above it */
    constructor(profile) {
        this.profile = profile;
        this.element.addEventListener("focusin", ({ relatedTarget }) => {
            if (relatedTarget instanceof HTMLElement && profile.contains(relatedTarget)) this.opener = relatedTarget;
        });
    }

    /** @param {Subject | null} subject null where there is no profile */
    show(subject) {
        if (!view.source) return this.closeAndReturn();
        this.element.hidden = !subject;
        if (!subject) return this.forget();
        const method = methodOf(view.source);
        if (method !== methodOf(this.opened)) {
            this.forget();
            this.wantsReveal = true;
            this.chosen = this.profile.querySelector(".cursor, tr:focus-within") ?? this.profile.querySelector(".frame:hover");
        }
        if (!this.opened) this.scroller.focus({ preventScroll: true });
        const isNewFrame = view.source !== this.opened;
        this.opened = view.source;
        refill(this.name, method);
        this.record.hidden = !subject.canRecord;
        if (subject.reading) this.load(subject, subject.reading, method);
        else this.loader.cancel();
        this.element.setAttribute("aria-busy", `${!subject.reading || this.loader.busy}`);
        if (isNewFrame) this.pointAtLine();
    }

    /** @param {Subject} subject @param {import("../profile/reading.js").Reading} reading @param {string} method */
    load(subject, { profile, baseline, query, baselineQuery }, method) {
        const ofBaseline = view.side === "baseline" ? baselineQuery : null;
        this.side.element.hidden = !baselineQuery;
        this.side.set(ofBaseline ? "baseline" : "");
        const question = JSON.stringify([subject.question, method, !!ofBaseline]);
        const retry = () => {
            this.forget();
            this.scroller.focus({ preventScroll: true });
            this.show(subject);
        };
        this.loader.run([subject.prefix, ofBaseline ?? query, method], async (signal) => {
            /** @type {Annotation} */
            const annotation = await requestJson(`${subject.prefix}annotate`, { ...(ofBaseline ?? query), method }, { signal });
            signal.throwIfAborted();
            this.question = question;
            this.draw({ ...annotation, notes: annotation.notes.filter((note) => !isSaidElsewhere(note, ofBaseline ? baseline : profile)) });
        }, (error) => {
            if (this.annotation && question === this.question) fill(this.notUpdated, warning(`This is still the source as it was read before. ${sentence(error)}`));
            else if (!hasStatus(error, 404)) this.showState(errorState("The source could not be read", error, retry));
            // What is not found may also be the recording or the VM.
            else if (!sentence(error).startsWith("No sample")) this.showState(emptyState("The source is gone", sentence(error)));
            else this.showState(emptyState(`This ${ofBaseline ? "baseline" : "profile"} does not hold that method`, sentence(error)));
        }).then(() => this.settle());
    }

    settle() {
        if (this.loader.busy || !this.loader.key) return;
        this.element.setAttribute("aria-busy", "false");
        // Only now is it known how far the page can scroll.
        const lowest = Math.max(this.profile.getBoundingClientRect().top + LEAST_OF_PROFILE * innerHeight,
            this.chosen?.isConnected ? this.chosen.getBoundingClientRect().bottom : -Infinity);
        const lack = lowest + this.element.offsetHeight - innerHeight;
        if (this.wantsReveal && lack > 0) scrollBy(0, lack);
        this.wantsReveal = false;
    }

    /** @param {Annotation} annotation */
    draw(annotation) {
        const isFirst = !this.annotation;
        this.annotation = annotation;
        const all = (/** @type {"own" | "total"} */ key) => describe(annotation, annotation[key]);
        fill(this.weight, h("span", {}, `Own ${all("own")}`), " ", h("span", {}, `Total ${all("total")}`),
            // The profile's table has a method's blocks in rows of their own, and so a smaller figure.
            annotation.blocks.some(({ block }) => block !== 0) && h("span", {}, " with its blocks"));
        this.innermost.hidden = !annotation.has_only_innermost_lines;
        fill(this.notUpdated);
        const others = annotation.other_versions;
        fill(this.content,
            ...annotation.notes.map((note) => warning(sentence(note))),
            h("div", { class: "columns" },
                h("div", {},
                    others.length > 0 && h("p", { class: "hint" }, `The samples hold ${others.length + 1} versions of this method. This one has the most.`),
                    listing(annotation, annotation), ...others.map((version) => otherVersion(annotation, version))),
                splits(annotation)));
        this.pointAtLine(isFirst);
    }

    /** Marks the line that the frame names, and brings that or else the first hot one into sight. */
    pointAtLine(scrolls = true) {
        const line = / \(line (\d+)\)$/.exec(this.opened)?.[1];
        for (const row of this.content.querySelectorAll("[data-line]")) row.setAttribute("aria-current", `${row.getAttribute("data-line") === line}`);
        const row = this.content.querySelector("[aria-current=true]") ?? this.content.querySelector(".hot");
        if (!row || !scrolls) return;
        const [place, room] = [row, this.scroller].map((each) => each.getBoundingClientRect());
        if (place.top < room.top || place.bottom > room.bottom) this.scroller.scrollTop += place.top - room.top - room.height / 3;
    }

    /** @param {HTMLElement} state */
    showState(state) {
        this.annotation = null;
        this.innermost.hidden = true;
        for (const element of [this.weight, this.notUpdated]) fill(element);
        fill(this.content, state);
    }

    forget() {
        this.loader.cancel();
        this.side.element.hidden = true;
        this.showState(loadingState("Reading the source…"));
    }

    closeAndReturn() {
        if (!this.opened) return;
        const hadFocus = this.element.contains(document.activeElement);
        this.hide();
        if (hadFocus) (this.opener?.isConnected ? this.opener : this.profile).focus({ preventScroll: true });
    }

    hide() {
        this.forget();
        this.opened = "";
        this.element.hidden = true;
    }
}
