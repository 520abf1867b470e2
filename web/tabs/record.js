// A recording from now on, of CPU time at a higher rate than history has, of wall time, of allocations, or of those that stay alive.
import { hasStatus, isPassing, Loader, patiently, pause, request, requestJson } from "../core/api.js";
import { button, fill, h, refill, segmented } from "../core/dom.js";
import { duration, plural } from "../core/format.js";
import { emptyState, errorState, sentence, warning } from "../core/notices.js";
import { adjust, encodeRange, go, onViewChange, view } from "../core/view.js";
import { methodOf } from "../flamegraph/names.js";
import { classInFocus } from "../profile/focus.js";
import { ProfilePanel } from "../profile/panel.js";
import { countsBytes } from "../profile/units.js";
import { notRunning } from "./which-vm.js";

/** @typedef {{id: string, state: string, stop_reason: string, mode: string, every_process: boolean, rate: number,
 *     started: number, elapsed: number, seconds: number | null, notes: string[], samples: import("../core/api.js").Counts}} Recording */

const POLL_MS = 300;
/** The daemon discards a recording that nobody has asked about for a while. */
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
    retained: {
        title: "Retained", purpose: "See what leaks",
        about: "The bytes of the new objects that are still alive at the end go to the stacks that made them. " +
            "Record for long enough that the VM collects its garbage several times.",
        whenEmpty: "The VM allocated too little meanwhile.",
    },
};

const chosenMode = () => (Object.hasOwn(MODES, view.mode) ? view.mode : "cpu");

/** @param {string} id */
const pathOf = (id) => `recordings/${encodeURIComponent(id)}`;

/** In wall mode, By Process changes what is sampled. In the others it only groups. @param {string} mode @param {boolean} byProcess */
const kindOf = (mode, byProcess) => (mode === "wall" && byProcess ? "every Process" : mode);

const targetKey = () => JSON.stringify([view.vm, view.pid, view.image, view.label]);

export class RecordTab {
    /** @type {import("../core/target.js").Context | null} */
    context = null;
    loader = new Loader();
    /** The view's recording, as the daemon last described it. @type {Recording | null} */
    recording = null;
    /** The id of the target's last finished recording of each kind. The controls lead back to it. @type {Map<string, string>} */
    kept = new Map();
    target = "";
    /** The ids of those that this page started, and so may discard. @type {Set<string>} */
    own = new Set();
    wantsStop = false;
    causeOfLoss = "";
    /** The count of answered polls at which `problem` is out of date. */
    problemEndsAt = Infinity;

    panel = new ProfilePanel();
    mode = segmented("Mode", Object.entries(MODES).map(([mode, { title }]) => [mode, title]), (mode) => this.choose(mode));
    byProcess = h("input", { type: "checkbox", change: () => this.choose(chosenMode()) });
    seconds = h("input", { type: "number", value: 10, min: 1, required: true });
    rate = h("input", { type: "number", value: 997, min: 1, required: true });
    start = h("button", { class: "primary" }, "Start recording");
    stop = button("Stop now", () => (this.wantsStop = true), { hidden: true });
    bar = h("progress", { class: "live", hidden: true, "aria-label": "Recording" });
    progress = h("span", { class: "muted live" });
    rateLabel = h("label", {}, "at", this.rate, "Hz");
    settings = h("fieldset", { class: "row" }, this.mode.element, h("label", {}, this.byProcess, "By Process"),
        h("label", {}, "Record for", this.seconds, "seconds"), this.rateLabel);
    form = h("form", { class: "card row toolbar record", submit: (event) => this.begin(event) },
        this.settings, this.start, this.stop, this.bar, this.progress);
    problem = h("div", { role: "alert" });
    remarks = h("div");
    result = h("div", { class: "stack" });
    element = h("div", { class: "stack" }, this.form, this.problem, this.remarks, this.result);

    constructor() {
        setInterval(() => this.keepAlive(), KEEP_ALIVE_MS);
        onViewChange(() => {
            if (this.target !== targetKey()) {
                this.kept.clear();
                fill(this.problem);
            }
            this.target = targetKey();
            if (!view.recording && this.loader.busy) this.loader.cancel();
        });
    }

    keepAlive() {
        for (const id of this.kept.values()) {
            request(pathOf(id)).catch((error) => {
                if (!hasStatus(error, 404)) return;
                for (const [kind, each] of this.kept) if (each === id) this.kept.delete(kind);
                if (id !== view.recording) return;
                this.showLoss();
                this.showProfile();
            });
        }
    }

    /** The profile under the controls is always of the kind that they show. @param {string} mode */
    choose(mode) {
        const { checked } = this.byProcess;
        const by = checked ? "process" : view.by === "process" ? "" : view.by;
        fill(this.problem);
        const focus = classInFocus() && !countsBytes(mode) ? "" : view.focus;
        go({ mode, by, focus, zoom: "", recording: this.kept.get(kindOf(mode, checked)) ?? "" });
    }

    /** @param {Recording} recording */
    keep({ id, mode, every_process: everyProcess }) {
        const kind = kindOf(mode, everyProcess);
        const replaced = this.kept.get(kind) ?? "";
        // It expires by itself if this fails.
        if (replaced !== id && this.own.delete(replaced)) request(pathOf(replaced), {}, { method: "DELETE" }).catch(() => {});
        this.kept.set(kind, id);
    }

    /** @param {Event} event */
    async begin(event) {
        event.preventDefault();
        if (!this.context) return;
        const target = targetKey();
        const query = {
            ...this.context.target.query, mode: chosenMode(), seconds: this.seconds.value,
            rate: this.rate.disabled ? "" : this.rate.value, by: this.byProcess.checked ? "process" : "",
            // Nobody knows beforehand which method's source they will want.
            detail: "all",
        };
        this.start.disabled = true;
        fill(this.problem);
        try {
            const { id } = await requestJson("recordings", query, { method: "POST" });
            this.own.add(id);
            if (target === targetKey()) go({ recording: id, zoom: "", search: "" });
        } catch (error) {
            fill(this.problem, warning(`The recording did not start. ${sentence(error)}`));
            this.problemEndsAt = hasStatus(error, 0) ? Loader.answers + 1 : isPassing(error) ? Loader.answers + 5 : Infinity;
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

    /** A link, a reload or Back can bring up a recording that the controls did not make. @param {Recording} recording */
    setControlsTo(recording) {
        if (recording.seconds) this.seconds.value = `${Math.ceil(recording.seconds)}`;
        if (!countsBytes(recording.mode)) this.rate.value = `${recording.rate}`;
    }

    /** @param {string} id @param {AbortSignal} signal */
    async follow(id, signal) {
        for (;;) {
            /** @type {Recording} */
            const recording = await patiently(() => this.wantsStop
                ? requestJson(`${pathOf(id)}/stop`, {}, { method: "POST", signal }) : requestJson(pathOf(id), {}, { signal }), signal);
            if (!this.recording) this.setControlsTo(recording);
            this.recording = recording;
            this.showProgress(recording.state === "recording" ? recording : null);
            this.showMode();
            if (recording.state !== "recording") break;
            refill(this.remarks, ...recording.notes.map((note) => warning(sentence(note))));
            await pause(POLL_MS, signal);
        }
        this.keep(this.recording);
        fill(this.remarks, this.recording.stop_reason in EARLY_ENDS && warning(EARLY_ENDS[this.recording.stop_reason]));
        fill(this.result, this.panel.element);
        this.showProfile();
    }

    showMode() {
        const { recording } = this;
        if (this.element.isConnected && recording?.id === view.recording && recording.mode !== chosenMode()) adjust({ mode: recording.mode });
        const mode = chosenMode();
        this.mode.set(mode);
        this.byProcess.checked = recording?.mode === "wall" ? recording.every_process : view.by === "process";
        this.rateLabel.hidden = this.rate.disabled = countsBytes(mode);
    }

    showProfile() {
        const { context, recording } = this;
        if (!context || !recording || recording.state === "recording" || !this.element.isConnected) return;
        /** @param {string} _which @param {string[]} notes */
        const whenEmpty = (_which, notes = []) => emptyState("No samples",
            notes.length ? notes.map(sentence).join(" ") : `${MODES[recording.mode].whenEmpty} Record again while it works.`);
        this.panel.show({ prefix: `${pathOf(recording.id)}/`, query: {}, baseline: null, isGone: !!this.causeOfLoss, whenEmpty }, context);
    }

    /** The daemon has no recording with the view's id. Its next status may tell why. */
    showLoss() {
        const { recording, context } = this;
        const hasRestarted = (context?.status.started ?? 0) > (recording?.started ?? Infinity);
        const cause = hasRestarted ? "The daemon was restarted, and no recording outlives it." : "The daemon no longer has this recording.";
        if (cause === this.causeOfLoss) return;
        this.causeOfLoss = cause;
        if (this.panel.element.parentNode)
            return fill(this.remarks, warning(`${cause} Its profile stays here, but can no longer be filtered, grouped or downloaded.`));
        const hasHistory = context?.status.history.state !== "off";
        const range = recording ? encodeRange({ from: recording.started, to: recording.started + recording.elapsed + 1 }) : "";
        this.showState(emptyState("This recording is gone",
            `${cause} ${hasHistory ? "History has CPU time, at a lower rate." : "Record again."}`,
            hasHistory && button("Show the history", () => go({ tab: "", recording: "", range, baseline: "" }), { class: "primary" })));
    }

    /** @param {import("../core/target.js").Context} context */
    show(context) {
        if (this.context && this.context.status.started !== context.status.started) this.keepAlive();
        this.context = context;
        this.target = targetKey();
        const { status, target } = context;
        const id = view.recording;
        if (id !== this.recording?.id) this.recording = null;
        if (Loader.answers >= this.problemEndsAt) fill(this.problem);
        this.form.hidden = !id && !target.running.length;
        this.seconds.max = `${status.limits.seconds}`;
        this.rate.max = `${status.limits.rate}`;
        this.showMode();
        const mode = chosenMode();
        const retry = () => {
            this.loader.cancel();
            this.show(context);
        };
        this.loader.run(id || [target.running.length > 0, mode, view.callers, view.source, classInFocus()], async (signal) => {
            this.wantsStop = false;
            this.causeOfLoss = "";
            this.showProgress(null);
            fill(this.remarks);
            fill(this.result);
            if (id) return this.follow(id, signal);
            const step = view.source ? `Start recording to see the source of ${methodOf(view.source)}, with each line’s share.`
                : view.callers ? `Start recording to see what calls ${view.callers}.`
                : countsBytes(mode) && classInFocus() ? `Start recording to see what allocates ${classInFocus()}.`
                : "Start recording, then make the image do the slow thing.";
            this.showState(!target.running.length ? notRunning() : emptyState(MODES[mode].purpose, `${MODES[mode].about} ${step}`));
        }, (error) => {
            this.showProgress(null);
            if (hasStatus(error, 404)) this.showLoss();
            else this.showState(errorState("The recording could not be read", error, retry));
        });
        if (this.causeOfLoss) this.showLoss();
        this.showProfile();
    }

    /** A recording goes on, and is followed, while another tab shows. */
    hide() {
        this.panel.hide();
    }
}
