// The past: a timeline, and the profile of the range chosen on it.
import { hasStatus, Loader, requestJson } from "../core/api.js";
import { daemon } from "../core/daemon.js";
import { button, fill, h, press, segmented } from "../core/dom.js";
import { sentence, toast, warning } from "../core/notices.js";
import { moment, now, zoneName } from "../core/time.js";
import { adjust, decodeRange, encodeRange, go, linkTo, view } from "../core/view.js";
import { RangeForm } from "../parts/range-form.js";
import { isTooOld, overlaps, ranIn, withoutRangesUnless } from "../parts/selection.js";
import { Timeline } from "../parts/timeline.js";
import { ProfilePanel } from "../profile/panel.js";
import { noHistory, noSamples, notKeeping, unreadable } from "./history-states.js";
import { contains, findWindow, lastSeconds, PRESETS, reframe } from "./window.js";

/** @typedef {import("../core/time.js").Range} Range */
/** @typedef {import("../parts/timeline.js").RangeName} RangeName */

const POINTS = 900;

/** The window has moved on by up to a poll since a range was chosen in it. @param {Range} window @param {Range} range */
const shows = (window, range) => contains({ from: window.from - 5, to: window.to + 5 }, range);

/** The changes that make the timeline show this window, and no longer follow the clock. @param {Range} window */
const lookingAt = (window) => ({ last: "", window: encodeRange(window) });

/** @param {Range} a @param {Range} b */
const spanning = (a, b) => ({ from: Math.min(a.from, b.from), to: Math.max(a.to, b.to) });

export class HistoryTab {
    /** @type {import("../core/target.js").Context | null} */
    context = null;
    loader = new Loader();
    meansLoader = new Loader();
    window = lastSeconds(1);
    /** Whose activity the timeline shows, and since when. */
    drawn = { query: "", time: 0 };
    /** What the last read of the timeline was for, apart from the clock. */
    asked = "";
    /** The window as it was when it was chosen: the timeline moves on, but a profile holds still while it is read. */
    held = { key: "", range: this.window };
    /** A range that the user did not choose, but that a comparison needed. */
    lentRange = "";
    /** A range whose profile was still on the page when history let go of it. */
    outlivedRange = "";

    panel = new ProfilePanel();
    timeline = new Timeline({
        preview: (name, range) => this.forms[name].show(range),
        choose: (name, range) => this.choose(name, range),
        cancel: () => this.context && this.show(this.context),
    });
    pickers = { range: this.picker("range", "Range"), baseline: this.picker("baseline", "Baseline") };
    forms = {
        range: new RangeForm("Range", this.pickers.range, (range) => this.choose("range", range)),
        baseline: new RangeForm("Baseline", this.pickers.baseline, (range) => this.choose("baseline", range)),
    };
    presets = segmented("Show the last", PRESETS.map(([seconds, title]) => [`${seconds}`, title]), (last) => this.showLast(+last));
    later = button("›", () => this.move(reframe(this.window, 1, 0.5)), { "aria-label": "Later", title: "Later" });
    zoomIn = button("Zoom to range", () => this.zoom());
    clear = button("Clear", () => this.clearRanges());
    refresh = button("Refresh", () => this.reload(), { title: "Bring the profile up to now" });
    compare = button("Compare", () => this.toggleComparison(), { title: "Compare the range with another" });
    counters = button("Counters", () => go({ counters: view.counters ? "" : "0" }), { title: "Plot the VM’s own counters" });
    processes = button("Processes then", () => go({ tab: "processes", at: `${(decodeRange(view.range) ?? this.window).to}`, search: "" }),
        { title: "Every Process and its stack, from the last dump before the range ends" });
    problem = h("div", { class: "timeline-problem" });
    notKeeping = notKeeping();
    noHistory = noHistory();
    card = h("section", { class: "card when", "aria-label": "Timeline" },
        h("div", { class: "row toolbar" }, this.presets.element,
            h("div", { class: "segmented" },
                button("‹", () => this.move(reframe(this.window, 1, -0.5)), { "aria-label": "Earlier", title: "Earlier" }),
                button("−", () => this.look(reframe(this.window, 3)), { "aria-label": "Zoom out", title: "Zoom out" }), this.later),
            this.counters,
            h("span", { class: "hint pointer" }, "Drag to choose a range"),
            h("span", { class: "hint keys", id: "timeline-keys" }, "← → move the range · Shift resizes · Enter zooms · Esc clears"),
            h("span", { class: "spacer" }), h("span", { class: "muted zone" }, `Times in ${zoneName()}`), this.timeline.legend),
        this.notKeeping, this.problem, this.timeline.element, this.timeline.gaps.legend,
        h("div", { class: "row ranges" }, h("div", {}, this.forms.range.element, this.forms.baseline.element),
            h("div", { class: "row actions" }, this.refresh, this.zoomIn, this.clear, this.processes, this.compare)));
    element = h("div", { class: "stack" });

    constructor() {
        this.timeline.element.addEventListener("dblclick", () => this.zoom());
        this.timeline.element.addEventListener("keydown", (event) => {
            if (event.key === "Enter") this.zoom();
            else if (event.key === "Escape") this.clearRanges();
        });
    }

    /** @param {RangeName} name @param {string} title */
    picker(name, title) {
        const change = () => {
            this.activate(name);
            this.loadMeans();
        };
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
        this.lentRange = name === "range" ? "" : view.range ? this.lentRange : encodeRange(this.held.range);
        go({
            range: view.range || encodeRange(this.held.range),
            [name]: encodeRange(range),
            ...(shows(this.window, range) ? {} : lookingAt(reframe(spanning(range, other), other === range ? 3 : 1.2))),
        });
    }

    clearRanges() {
        this.timeline.cancel();
        go({ range: "", baseline: "" });
    }

    /** A range goes when the window leaves it, unless the user is on the way to a baseline for it. @param {Range} window */
    move(window) {
        const [range, baseline] = [view.range, view.baseline].map(decodeRange);
        const stays = (range && overlaps(range, window)) || (baseline && (this.timeline.active === "baseline" || overlaps(baseline, window)));
        go({ ...lookingAt(window), ...(stays ? {} : { range: "", baseline: "" }) });
    }

    /** @param {Range} window */
    look(window) {
        go(lookingAt(window));
    }

    zoom() {
        const range = decodeRange(view[this.timeline.active]);
        if (range) this.look(reframe(range, 1.2));
    }

    /** @param {number} seconds */
    showLast(seconds) {
        this.held.key = "";
        go({ last: `${seconds}`, window: "", ...withoutRangesUnless((range) => shows(lastSeconds(seconds), range)) });
    }

    /**
     * The baseline starts as the time just before the range, or just after it if the VMs ran only then. Without a range,
     * the two are the halves of what is shown.
     */
    toggleComparison() {
        if (view.baseline) return this.endComparison();
        const { from, to } = this.held.range;
        const range = decodeRange(view.range) ?? { from: Math.round((from + to) / 2), to };
        const before = { from: 2 * range.from - range.to, to: range.from };
        const after = { from: range.to, to: Math.min(Math.floor(now()), 2 * range.to - range.from) };
        const vms = this.context?.target.vms ?? [];
        const baseline = !ranIn(vms, before) && after.to > after.from && ranIn(vms, after) ? after : before;
        this.lentRange = view.range ? "" : encodeRange(range);
        go({ range: encodeRange(range), baseline: encodeRange(baseline),
            ...(overlaps(baseline, this.window) ? {} : lookingAt(reframe(spanning(range, baseline), 1.2))) });
        this.activate("baseline");
        this.loadMeans();
    }

    endComparison() {
        go({ baseline: "", ...(view.range === this.lentRange ? { range: "" } : {}) });
    }

    reload() {
        this.held.key = "";
        this.loader.cancel();
        this.meansLoader.cancel();
        this.panel.loader.cancel();
        if (this.context) this.show(this.context);
    }

    /** The view with times that mean the same tomorrow. */
    permanentLink() {
        return linkTo(lookingAt(view.range ? this.window : this.held.range));
    }

    /** @param {RangeName} which @param {Range} range @param {string[]} notes @param {import("../core/target.js").Context} context */
    whenEmpty(which, range, notes, context) {
        return noSamples(which, range, notes, context,
            which === "baseline" ? button("Stop comparing", () => this.endComparison())
                : !!view.range && button("Clear the range", () => go({ range: "", baseline: "", window: "" })),
            view.last !== "86400" && button("Show the last 24 hours", () => this.showLast(86400)));
    }

    /** Takes out of the view what can no longer be shown. @returns {boolean} whether it did, and so was shown anew */
    dropUseless() {
        const range = decodeRange(view.range);
        const hasLeft = !!range && view.range === this.outlivedRange && this.panel.isEmpty && !this.panel.loader.busy;
        if (hasLeft) toast("The range is no longer in history, and was cleared.", 6);
        else if (!view.baseline || (range && decodeRange(view.baseline))) return false;
        this.outlivedRange = "";
        adjust(hasLeft ? { range: "", baseline: "", window: "" } : { baseline: "" });
        return true;
    }

    /** @param {import("../core/target.js").Context} context */
    show(context) {
        // Live leads here with a method that is hot now, and a profile from an earlier visit may lack it.
        if (!this.context && (view.callers || view.source)) this.held.key = "";
        this.context = context;
        const { state } = context.status.history;
        if (state === "off") {
            if (!this.noHistory.parentNode) fill(this.element, this.noHistory);
            return;
        }
        if (!this.card.parentNode) fill(this.element, this.card, this.panel.element);
        this.notKeeping.hidden = state !== "disk_full" && state !== "failed";
        if (this.timeline.choosing || this.dropUseless()) return;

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
        this.loadMeans();
        const shown = range ?? this.held.range;
        this.panel.show({
            prefix: "",
            query: { ...query, ...shown },
            baseline: baseline && { ...query, ...baseline },
            whenEmpty: (which, notes) => this.whenEmpty(which, (which === "baseline" && baseline) || shown, notes, context),
        }, context);
    }

    /** @param {number | undefined} last @param {Range | null} range @param {Range | null} baseline */
    showControls(last, range, baseline) {
        this.presets.set(`${last}`);
        this.later.disabled = this.window.to >= now() - 1;
        this.refresh.hidden = !last || !!range;
        this.refresh.disabled = !!daemon.failure;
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

        const isOutlived = !!range && isTooOld(range) && Number(this.panel.reading?.query.from) === range.from;
        if (isOutlived) this.outlivedRange = view.range;
        /** @param {Range | null} each */
        const where = (each) => (!each || overlaps(each, this.window) ? "" : each.to <= this.window.from ? "before the timeline" : "after the timeline");
        this.forms.range.remark.textContent = isOutlived ? "no longer in history" : where(range);
        this.forms.baseline.remark.textContent = where(baseline);
    }

    /** @param {import("../core/api.js").Query} query @param {Range} window @param {number | undefined} last */
    loadActivity(query, window, last) {
        // A read that is slower than the clock must still get to its end.
        const asked = JSON.stringify([query, last ?? window]);
        if (this.loader.busy && asked === this.asked) return;
        this.asked = asked;
        // A window that follows the clock is read again once it has moved by about a step.
        const inputs = last ? [last, Math.floor(window.to / Math.max(2, last / POINTS))] : window;
        const queryKey = JSON.stringify(query);
        this.loader.run([query, inputs], async (signal) => {
            const time = now();
            if (this.drawn.query !== queryKey) {
                this.timeline.element.style.visibility = "hidden";
                fill(this.problem);
            }
            const activity = await requestJson("timeline", { ...query, ...window, points: POINTS }, { signal });
            this.timeline.showActivity({ ...activity, now: time }, window);
            this.drawn = { query: queryKey, time };
            this.timeline.element.hidden = false;
            this.timeline.element.style.visibility = "";
            fill(this.problem);
        }, (error) => {
            const isKept = this.drawn.query === queryKey;
            this.timeline.element.hidden = !isKept;
            this.timeline.element.style.visibility = "";
            const cause = hasStatus(error, 0) ? "The daemon does not answer." : sentence(error);
            fill(this.problem, isKept ? warning(`This is the timeline as it was read at ${moment(this.drawn.time)}. ${cause}`)
                : unreadable(error, hasStatus(error, 500), () => this.reload()));
        });
    }

    loadMeans() {
        const range = this.timeline.ranges[this.timeline.active];
        const query = this.context?.target.query;
        this.meansLoader.run([query, range], async (signal) => {
            this.timeline.showMeans(null);
            if (!range) return;
            const { means, gaps } = await requestJson("timeline", { ...query, ...range, points: 2 }, { signal });
            this.timeline.showMeans({ range, means, gaps });
        }, () => this.timeline.showMeans(null));
    }

    hide() {
        this.context = null;
        this.timeline.cancel();
        this.panel.hide();
    }
}
