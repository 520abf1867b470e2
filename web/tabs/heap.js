// One VM's objects by class, and the classes that grow.
import { requestJson } from "../core/api.js";
import { button, fill, h, refill, searchBox, segmented, setValue } from "../core/dom.js";
import { duration } from "../core/format.js";
import { emptyState, errorState, loadingState, sentence, warning } from "../core/notices.js";
import { vmName } from "../core/target.js";
import { adjust, go, view } from "../core/view.js";
import { searchAmong } from "../flamegraph/search.js";
import { keepButtons } from "../parts/keep-buttons.js";
import { Table } from "../parts/table.js";
import { errorAbove, Evidence } from "./evidence.js";
import { HoldersPane, saveRetained } from "./heap-holders.js";
import { asText, CENSUS, GROWTH } from "./heap-tables.js";
import { HeapWatch } from "./heap-watch.js";
import { chooseOne, notRunning } from "./which-vm.js";

/**
 * @typedef {import("./heap-tables.js").Heap} Heap
 * @typedef {import("../core/target.js").Context} Context
 */

const USUAL_SECONDS = "30";

const newName = () => Math.random().toString(36).slice(2, 10);
const chosenKind = () => (view.growth ? GROWTH : CENSUS);

export class HeapTab {
    /** Null while another tab shows. @type {Context | null} */
    context = null;
    redraw = () => void (this.context && this.show(this.context));
    /** @type {Evidence<Heap>} */
    census = new Evidence(this.redraw);
    /** @type {Evidence<HeapWatch>} */
    growth = new Evidence(this.redraw);
    /** @type {Heap | null | undefined} */
    heap = null;
    drawn = "";
    shownSeconds = "";

    kind = segmented("Show", [["", "Census"], ["growth", "Growth"]], (growth) => {
        const watch = growth ? this.growth.reading : undefined;
        go({ growth: growth && `${watch?.state.seconds ?? USUAL_SECONDS}`, watch: watch?.name ?? "" });
    });
    search = searchBox("Filter classes", (search) => adjust({ search }));
    keep = keepButtons(() => this.keepsake());
    retained = button("Save retained sizes", () => this.evidence.source && saveRetained(this.evidence.source),
        { title: "A flamegraph of what each holder alone keeps alive" });
    holders = new HoldersPane();
    again = button("", () => this.census.refresh(), { class: "primary" });
    seconds = h("input", { type: "number", min: 1, required: true });
    start = h("button", { class: "primary" });
    form = h("form", { class: "row record", submit: (event) => this.submit(event) },
        h("label", {}, "Watch for", this.seconds, "seconds"), this.start);
    toolbar = h("div", { class: "row toolbar sticky" }, this.kind.element, h("div", { class: "search" }, this.search),
        h("span", { class: "spacer" }), this.keep, this.retained, this.again, this.form);
    bar = h("progress", { "aria-label": "Watching" });
    left = h("span", { class: "muted" });
    progress = h("div", { class: "row watching" }, this.bar, this.left, button("Stop", () => this.stop()));
    notices = h("div", { class: "notices" });
    figures = h("div", { class: "figures" });
    notes = h("div");
    /** @type {Table<import("./heap-tables.js").Row>} */
    table = new Table();
    rows = h("div");
    state = h("div");
    element = h("section", { class: "card heap", "aria-label": "Heap" }, this.toolbar, this.holders.element, this.progress,
        this.notices, this.figures, h("div", { class: "body" }, this.notes, this.rows, this.state));

    get evidence() {
        return view.growth ? this.growth : this.census;
    }

    /** @param {Event} event */
    submit(event) {
        event.preventDefault();
        // Back must not lead to the watch before, which would stop this one.
        adjust({ growth: this.seconds.value, watch: newName() });
    }

    stop() {
        if (this.growth.reading) this.growth.reading.isStopping = true;
        this.start.focus();
        this.redraw();
    }

    keepsake() {
        const { heap } = this;
        const kind = chosenKind();
        const trouble = view.growth && this.growth.reading?.trouble;
        return heap && { kind: kind.noun, pid: heap.pid, time: heap.time, text: asText(heap, kind, [...heap.notes, ...trouble ? [trouble] : []]) };
    }

    /** Starts or joins the watch that the view names. The one before goes on until that has worked. @param {Context} context */
    startWatch({ target }) {
        const { growth } = this;
        const earlier = growth.reading;
        // After a reload, the daemon may still have the watch of a VM that has ended.
        const vm = growth.source ?? (earlier || target.running.length ? undefined : target.vms.at(-1));
        if (!vm || earlier?.name === view.watch) {
            growth.loader.cancel();
            growth.failure = null;
            return;
        }
        growth.read(vm, [view.watch, view.growth], async (path, signal) => {
            const watch = await HeapWatch.start(path, view.watch, view.growth, signal);
            if (earlier) earlier.isStopping = true;
            watch.follow(this.redraw);
            return watch;
        });
    }

    /** @param {Context} context */
    show(context) {
        this.context = context;
        this.census.follow(context.target);
        this.growth.follow(context.target);
        if (view.growth && !view.watch && this.growth.source) return adjust({ watch: newName() });
        if (!view.growth) this.census.readIfWanted((path, signal) => requestJson(`${path}/heap`, {}, { signal }));
        else if (view.watch) this.startWatch(context);

        const watch = view.growth ? this.growth.reading : undefined;
        this.heap = view.growth ? watch?.state.growth : this.census.reading;
        this.drawControls(context, watch);
        this.drawNotices(context, watch);
        this.drawHeap();
        this.holders.show(this.evidence.source);
        refill(this.state, !this.heap && this.emptiness(context, watch));
    }

    /** @param {Context} context @param {HeapWatch | undefined} watch */
    drawControls({ status }, watch) {
        const { census, growth } = this;
        this.toolbar.hidden = !(census.vm || growth.vm || census.source);
        this.kind.set(view.growth && "growth");
        setValue(this.search, view.search);
        this.keep.hidden = !this.heap;
        this.retained.hidden = !this.evidence.source;
        this.again.hidden = !!view.growth || !census.source;
        this.again.textContent = census.wantedId && !census.failure ? "Counting…"
            : census.successor ? `Count pid ${census.successor.pid}` : "Count again";
        this.form.hidden = !view.growth || !growth.source;
        this.start.textContent = growth.successor ? `Watch pid ${growth.successor.pid}` : "Start over";
        this.seconds.max = `${status.limits.seconds}`;
        if (view.growth && view.growth !== this.shownSeconds) this.seconds.value = this.shownSeconds = view.growth;
        this.progress.hidden = !watch?.isUnderWay;
        if (!watch) return;
        const rest = watch.state.seconds - watch.state.elapsed;
        this.bar.value = watch.state.elapsed / watch.state.seconds;
        this.left.textContent = watch.failure ? "no answer" : watch.isStopping || rest <= 0 ? "last count…" : `${duration(Math.ceil(rest))} left`;
    }

    /** @param {Context} context @param {HeapWatch | undefined} watch */
    drawNotices({ status, target }, watch) {
        const { heap, evidence } = this;
        const kind = chosenKind();
        const { vm, failure } = evidence;
        const owner = vm && target.vms.length > 1 ? `Of ${vmName(vm)} (${vm.pid}). ` : "";
        const loss = status.history.state === "off" ? "This daemon runs with --no-history, and keeps no" : "History keeps no";
        refill(this.notices,
            !!(vm && failure) && errorAbove(`This is the earlier ${kind.noun}: a new one failed`, failure, () => evidence.refresh()),
            heap && evidence.ageNotice(kind.noun, heap.time),
            !!heap?.cut_short && warning(heap.notes.at(-1) ?? ""),
            !!watch?.trouble && warning(watch.trouble),
            heap && h("p", { class: "muted" }, `${owner}${loss} counts by class. To keep this one, copy or save it.`));
    }

    drawHeap() {
        const { heap } = this;
        const kind = chosenKind();
        const drawn = heap ? JSON.stringify([heap.pid, heap.from, heap.time, view.search]) : "";
        if (drawn === this.drawn) return;
        this.drawn = drawn;
        if (!heap) return [this.figures, this.notes, this.rows].forEach((element) => fill(element));
        const { matches } = searchAmong(view.search, heap.classes.map((row) => row.name));
        const rows = heap.classes.filter((row) => matches(row.name));
        fill(this.figures, ...kind.figures(heap));
        fill(this.notes, warning([...(heap.cut_short ? heap.notes.slice(0, -1) : heap.notes).map(sentence), kind.advice].join(" ")));
        this.table.show(kind.columns(heap), rows);
        const content = rows.length ? this.table.element
            : heap.classes.length ? emptyState("No class matches", "Change the filter, or clear it.") : kind.whenEmpty();
        if (!content.parentNode) fill(this.rows, content);
    }

    /** What stands in place of the table. @param {Context} context @param {HeapWatch | undefined} watch */
    emptiness({ target }, watch) {
        const { evidence } = this;
        if (watch?.isUnderWay)
            return emptyState("Watching for classes that grow",
                "Make the image do the work that you suspect. The VM keeps running, and you may look at other tabs meanwhile.");
        if (watch) return emptyState("The watch ended before its second count", watch.state.error && sentence(watch.state.error));
        if (!evidence.source) return target.running.length ? chooseOne("A heap is counted for one VM at a time.", target.running) : notRunning();
        if (evidence.failure) return errorState("The heap could not be read", evidence.failure, () => evidence.refresh());
        return loadingState("Counting the objects. The VM keeps running.");
    }

    /** A count and a watch go on while another tab shows. */
    hide() {
        this.context = null;
    }
}
