// A recording from now on, of CPU time at a higher rate than history has, of wall time, or of allocations.
import { hasStatus, Loader, request, requestJson } from "../core/api.js";
import { button, fill, h, segmented } from "../core/dom.js";
import { duration, plural } from "../core/format.js";
import { emptyState, errorState, sentence, toast, warning } from "../core/notices.js";
import { go, view } from "../core/view.js";
import { ProfilePanel } from "../profile/panel.js";
import { notRunning } from "./which-vm.js";

/** @typedef {{id: string, state: string, stop_reason: string, mode: string, elapsed: number, seconds: number | null,
 *     samples: import("../core/api.js").Counts}} Recording */

const POLL_MS = 300;
/** The daemon discards a recording that nobody has asked about for a minute. */
const KEEP_ALIVE_MS = 20_000;

/** @type {Record<string, string>} */
const EARLY_ENDS = {
    target_ended: "The VM ended before the time was up.",
    limit: "The recording reached the daemon’s limit and stopped early. What it took until then is kept.",
};

/** @type {Record<string, {title: string, purpose: string, about: string, whenEmpty: string}>} */
const MODES = {
    cpu: {
        title: "CPU", purpose: "Take a closer look",
        about: "A recording samples faster than history does, so a few seconds give a detailed profile.",
        whenEmpty: "The VM used no CPU meanwhile.",
    },
    wall: {
        title: "Wall time", purpose: "See where it waits",
        about: "Each thread’s time, on the CPU or off it, goes to its stack. By Process, every Smalltalk Process is " +
            "sampled instead, and marked running, runnable or waiting.",
        whenEmpty: "No VM was sampled meanwhile.",
    },
    alloc: {
        title: "Allocations", purpose: "See what allocates",
        about: "The bytes of new objects go to the stacks that made them, whether the objects live on or not.",
        whenEmpty: "The VM allocated too little meanwhile.",
    },
};

const chosenMode = () => (Object.hasOwn(MODES, view.mode) ? view.mode : "cpu");

/** @param {string} id */
const pathOf = (id) => `recordings/${encodeURIComponent(id)}`;

export class RecordTab {
    /** @type {import("../core/target.js").Context | null} */
    context = null;
    loader = new Loader();
    /** The id of the recording whose profile is ready. */
    finished = "";
    /** The id of the one that this page started, and so may discard. */
    started = "";
    /** Of the finished one. */
    recordedMode = "cpu";
    panel = new ProfilePanel();
    mode = segmented("Mode", Object.entries(MODES).map(([mode, { title }]) => [mode, title]), (mode) => go({ mode }));
    byProcess = h("input", { type: "checkbox", change: (event) => go({ by: event.target.checked ? "process" : "", zoom: "" }) });
    seconds = h("input", { type: "number", value: 10, min: 1, required: true });
    rate = h("input", { type: "number", value: 997, min: 1, required: true });
    start = h("button", { class: "primary" }, "Start recording");
    stop = button("Stop now", () => request(`${pathOf(view.recording)}/stop`, {}, { method: "POST" })
        .catch((error) => toast(sentence(error), 10)), { hidden: true });
    bar = h("progress", { hidden: true, "aria-label": "Recording" });
    progress = h("span", { class: "muted" });
    rateLabel = h("label", {}, "at", this.rate, "Hz");
    settings = h("fieldset", { class: "row" }, this.mode.element, h("label", {}, this.byProcess, "By Process"),
        h("label", {}, "Record for", this.seconds, "seconds"), this.rateLabel);
    form = h("form", { class: "card row toolbar record", submit: (event) => this.begin(event) },
        this.settings, this.start, this.stop, this.bar, this.progress);
    result = h("div", { class: "stack" });
    element = h("div", { class: "stack" }, this.form, this.result);

    constructor() {
        setInterval(() => view.recording && view.recording === this.finished && request(pathOf(this.finished)).catch(() => {
            this.finished = "";
            this.loader.cancel();
        }), KEEP_ALIVE_MS);
    }

    /** @param {Event} event */
    async begin(event) {
        event.preventDefault();
        if (!this.context) return;
        const query = {
            ...this.context.target.query, mode: chosenMode(), seconds: this.seconds.value,
            rate: this.rate.disabled ? "" : this.rate.value, by: this.byProcess.checked ? "process" : "",
        };
        this.start.disabled = true;
        try {
            const { id } = await requestJson("recordings", query, { method: "POST" });
            // It expires by itself if this fails.
            if (this.started) request(pathOf(this.started), {}, { method: "DELETE" }).catch(() => {});
            this.started = id;
            go({ recording: id, zoom: "", search: "" });
        } catch (error) {
            this.showState(errorState("The recording did not start", error, () => this.form.requestSubmit()));
        }
        this.start.disabled = false;
    }

    /** @param {HTMLElement} state */
    showState(state) {
        fill(this.result, h("div", { class: "card" }, state));
    }

    /** @param {Recording | null} recording null unless one is running */
    showProgress(recording) {
        const hadFocus = this.form.contains(document.activeElement);
        const switched = this.start.hidden !== !!recording;
        this.start.hidden = this.settings.disabled = !!recording;
        this.stop.hidden = this.bar.hidden = !recording;
        if (switched && hadFocus) (recording ? this.stop : this.start).focus();
        this.bar.value = recording?.seconds ? recording.elapsed / recording.seconds : 0;
        fill(this.progress, recording && `${duration(Math.floor(recording.elapsed))} · ${plural(recording.samples.taken, "sample")}`);
    }

    /** @param {string} id @param {AbortSignal} signal */
    async follow(id, signal) {
        fill(this.result);
        for (;;) {
            /** @type {Recording} */
            const recording = await requestJson(pathOf(id), {}, { signal });
            this.showProgress(recording.state === "recording" ? recording : null);
            if (recording.state !== "recording") {
                const early = EARLY_ENDS[recording.stop_reason];
                this.finished = id;
                this.recordedMode = recording.mode;
                fill(this.result, early && warning(early), this.panel.element);
                return this.showProfile();
            }
            await new Promise((resolve) => setTimeout(resolve, POLL_MS));
        }
    }

    showProfile() {
        if (!this.context || !view.recording || view.recording !== this.finished) return;
        const whenEmpty = () => emptyState("No samples", `${MODES[this.recordedMode].whenEmpty} Record again while it works.`);
        this.panel.show({ prefix: `${pathOf(this.finished)}/`, query: {}, baseline: null, whenEmpty }, this.context);
    }

    /** @param {import("../core/target.js").Context} context */
    show(context) {
        this.context = context;
        const { status, target } = context;
        const id = view.recording;
        this.form.hidden = !id && !target.running.length;
        this.seconds.max = `${status.limits.seconds}`;
        this.rate.max = `${status.limits.rate}`;
        const mode = chosenMode();
        this.mode.set(mode);
        this.byProcess.checked = view.by === "process";
        this.rateLabel.hidden = this.rate.disabled = mode === "alloc";
        const retry = () => {
            this.loader.cancel();
            this.show(context);
        };
        this.loader.run(id || [target.running.length > 0, mode], async (signal) => {
            this.showProgress(null);
            if (id) return this.follow(id, signal);
            this.showState(!target.running.length ? notRunning() : emptyState(MODES[mode].purpose,
                `${MODES[mode].about} Start recording, then make the image do the slow thing.`));
        }, (error) => {
            this.showProgress(null);
            this.showState(hasStatus(error, 404)
                ? emptyState("This recording is gone", "A recording is kept only while a page shows it. Record again, or find that time in the history.")
                : errorState("The recording could not be read", error, retry));
        });
        this.showProfile();
    }

    /** A recording goes on, and is followed, while another tab shows. */
    hide() {
        this.panel.hide();
    }
}
