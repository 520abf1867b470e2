// The past: a timeline, and the profile of the range chosen on it.
import { Loader, requestJson } from "../core/api.js";
import { button, fill, h, press, segmented } from "../core/dom.js";
import { emptyState, errorState } from "../core/notices.js";
import { moment, now, zoneName } from "../core/time.js";
import { decodeRange, encodeRange, go, linkTo, view } from "../core/view.js";
import { RangeForm } from "../parts/range-form.js";
import { Timeline } from "../parts/timeline.js";
import { ProfilePanel } from "../profile/panel.js";
import { contains, findWindow, lastSeconds, PRESETS, reframe } from "./window.js";

/** @typedef {import("../core/time.js").Range} Range */
/** @typedef {import("../parts/timeline.js").RangeName} RangeName */

const POINTS = 900;

/** The daemon reads the counters once a second. */
const COUNTERS_LAG = 1.2;

/** The step that now falls in has only partly happened, and would look like a drop. @param {import("../core/api.js").Activity} activity */
function withoutUnfinishedStep(activity) {
    /** @param {number} end */
    const stepsUntil = (end) => Math.max(1, activity.times.filter((time) => time + activity.step <= end).length);
    const [steps, counted] = [stepsUntil(now()), stepsUntil(now() - COUNTERS_LAG)];
    const counters = Object.entries(activity.counters ?? {}).map(([name, values]) => [name, values.slice(0, counted)]);
    return { ...activity, times: activity.times.slice(0, steps), counters: Object.fromEntries(counters) };
}

export class HistoryTab {
    /** @type {import("../core/target.js").Context | null} */
    context = null;
    loader = new Loader();
    window = lastSeconds(1);
    /** The window as it was when it was chosen: the timeline moves on, but a profile holds still while it is read. */
    held = { key: "", range: this.window };

    panel = new ProfilePanel();
    timeline = new Timeline({
        preview: (name, range) => this.forms[name].show(range),
        choose: (name, range) => this.choose(name, range),
    });
    pickers = { range: this.picker("range", "Range"), baseline: this.picker("baseline", "Baseline") };
    forms = {
        range: new RangeForm("Range", this.pickers.range, (range) => this.choose("range", range)),
        baseline: new RangeForm("Baseline", this.pickers.baseline, (range) => this.choose("baseline", range)),
    };
    presets = segmented("Show the last", PRESETS.map(([seconds, title]) => [`${seconds}`, title]), (last) => this.showLast(+last));
    later = button("›", () => this.look(reframe(this.window, 1, 0.5)), { "aria-label": "Later", title: "Later" });
    zoomIn = button("Zoom to range", () => this.zoom());
    clear = button("Clear", () => go({ range: "", baseline: "" }));
    refresh = button("Refresh", () => this.reload(), { title: "Bring the profile up to now" });
    compare = button("Compare", () => this.toggleComparison(), { title: "Compare the range with another" });
    counters = button("Counters", () => go({ counters: view.counters ? "" : "0" }), { title: "Plot the VM’s own counters" });
    processes = button("Processes then", () => go({ tab: "processes", at: `${(decodeRange(view.range) ?? this.window).to}`, search: "" }),
        { title: "Every Process and its stack, from the last dump before the range ends" });
    problem = h("div");
    card = h("section", { class: "card when", "aria-label": "Timeline" },
        h("div", { class: "row toolbar" }, this.presets.element,
            h("div", { class: "segmented" },
                button("‹", () => this.look(reframe(this.window, 1, -0.5)), { "aria-label": "Earlier", title: "Earlier" }),
                button("−", () => this.look(reframe(this.window, 3)), { "aria-label": "Zoom out", title: "Zoom out" }), this.later),
            this.counters,
            h("span", { class: "hint pointer" }, "Drag to choose a range"),
            h("span", { class: "hint keys", id: "timeline-keys" }, "← → move the range · Shift resizes · Enter zooms · Esc clears"),
            h("span", { class: "spacer" }), h("span", { class: "muted zone" }, `Times in ${zoneName()}`), this.timeline.legend),
        this.problem, this.timeline.element,
        h("div", { class: "row ranges" }, h("div", {}, this.forms.range.element, this.forms.baseline.element),
            h("div", { class: "row" }, this.refresh, this.zoomIn, this.clear, this.processes, this.compare)));
    element = h("div", { class: "stack" });

    constructor() {
        this.timeline.element.addEventListener("dblclick", () => this.zoom());
        this.timeline.element.addEventListener("keydown", (event) => {
            if (event.key === "Enter") this.zoom();
            else if (event.key === "Escape") this.clear.click();
        });
    }

    /** @param {RangeName} name @param {string} title */
    picker(name, title) {
        const change = () => this.activate(name);
        return h("label", { class: `picker ${name}`, title: "The one that dragging changes" },
            h("input", { type: "radio", change }), title);
    }

    /** @param {RangeName} name */
    activate(name) {
        this.timeline.active = name;
        this.timeline.describe();
        // Each is in a form of its own, so the browser does not see them as one group.
        for (const [each, picker] of Object.entries(this.pickers))
            for (const radio of picker.querySelectorAll("input")) radio.checked = each === name;
    }

    /** @param {RangeName} name @param {Range} range */
    choose(name, range) {
        const other = decodeRange(view[name === "range" ? "baseline" : "range"]) ?? range;
        const both = { from: Math.min(range.from, other.from), to: Math.max(range.to, other.to) };
        const visible = contains({ from: this.window.from - 5, to: this.window.to + 5 }, range);
        go({
            range: view.range || encodeRange(this.held.range),
            [name]: encodeRange(range),
            ...(visible ? {} : { last: "", window: encodeRange(reframe(both, other === range ? 3 : 1.2)) }),
        });
    }

    /** @param {Range} window */
    look(window) {
        go({ last: "", window: encodeRange(window) });
    }

    zoom() {
        const range = decodeRange(view[this.timeline.active]);
        if (range) this.look(reframe(range, 1.2));
    }

    /** @param {number} seconds */
    showLast(seconds) {
        const range = decodeRange(view.range);
        this.held.key = "";
        const outside = range && range.to <= lastSeconds(seconds).from;
        go({ last: `${seconds}`, window: "", ...(outside ? { range: "", baseline: "" } : {}) });
    }

    /** The baseline starts as the time just before the range; without a range, as the first half of what is shown. */
    toggleComparison() {
        if (view.baseline) return go({ baseline: "" });
        const { from, to } = this.held.range;
        const range = decodeRange(view.range) ?? { from: Math.round((from + to) / 2), to };
        go({ range: encodeRange(range), baseline: encodeRange({ from: 2 * range.from - range.to, to: range.from }) });
        this.activate("baseline");
    }

    reload() {
        this.held.key = "";
        this.loader.cancel();
        this.panel.loader.cancel();
        if (this.context) this.show(this.context);
    }

    /** The view with times that mean the same tomorrow. */
    permanentLink() {
        return linkTo({ last: "", window: encodeRange(view.range ? this.window : this.held.range) });
    }

    /** @param {RangeName} which */
    whenEmpty(which) {
        const oldest = this.context?.status.history.oldest;
        const reach = oldest ? ` History reaches back to ${moment(oldest)}.` : "";
        return emptyState(which === "baseline" ? "No samples in the baseline" : "No samples in this range",
            `The VM was idle, or did not run then. Drag over a part of the timeline that shows CPU use.${reach}`,
            view.last !== "86400" && button("Show the last 24 hours", () => this.showLast(86400)));
    }

    /** @param {import("../core/target.js").Context} context */
    show(context) {
        this.context = context;
        if (context.status.history.state === "off") {
            fill(this.element, h("div", { class: "card" }, emptyState("This daemon keeps no history",
                "Start st-spyd without --no-history to look back in time. Until then, record from now on.",
                button("Record", () => go({ tab: "record" }), { class: "primary" }))));
            return;
        }
        if (!this.card.parentNode) fill(this.element, this.card, this.panel.element);
        if (this.timeline.choosing) return;

        const { last, ...window } = findWindow(context);
        const { query } = context.target;
        const range = decodeRange(view.range);
        const baseline = range && decodeRange(view.baseline);
        const key = JSON.stringify([query, view.last, view.window, view.range, last ? "" : window]);
        const typing = this.forms.range.element.contains(document.activeElement);
        if (key !== this.held.key || (this.panel.isEmpty && !this.panel.loader.busy && !typing)) this.held = { key, range: window };
        this.window = window;

        this.showControls(last, range, baseline);
        this.loadActivity(query, window, last);
        this.panel.show({
            prefix: "",
            query: { ...query, ...(range ?? this.held.range) },
            baseline: baseline && { ...query, ...baseline },
            whenEmpty: (which) => this.whenEmpty(which),
        }, context);
    }

    /** @param {number | undefined} last @param {Range | null} range @param {Range | null} baseline */
    showControls(last, range, baseline) {
        this.presets.set(`${last}`);
        this.later.disabled = this.window.to >= now() - 1;
        this.refresh.hidden = !last || !!range;
        this.zoomIn.hidden = this.clear.hidden = this.processes.hidden = !range;
        this.timeline.counters.hidden = !!view.counters;
        press(this.counters, !view.counters);
        press(this.compare, !!baseline);
        this.card.classList.toggle("comparing", !!baseline);
        this.forms.range.show(range ?? this.held.range);
        this.forms.baseline.element.hidden = !baseline;
        if (baseline) this.forms.baseline.show(baseline);
        else this.activate("range");
        this.timeline.showRanges({ range, baseline });
    }

    /** @param {import("../core/api.js").Query} query @param {Range} window @param {number | undefined} last */
    loadActivity(query, window, last) {
        // A window that follows the clock is read again once it has moved by about a step.
        const inputs = last ? [last, Math.floor(window.to / Math.max(2, last / POINTS))] : window;
        this.loader.run([query, inputs], async (signal) => {
            const activity = await requestJson("timeline", { ...query, ...window, points: POINTS }, { signal });
            this.timeline.showActivity(withoutUnfinishedStep(activity), window);
            this.timeline.element.hidden = false;
            fill(this.problem);
        }, (error) => {
            this.timeline.element.hidden = true;
            fill(this.problem, errorState("The timeline could not be read", error, () => this.reload()));
        });
    }

    hide() {
        this.panel.hide();
    }
}
