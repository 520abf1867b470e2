// The live table: where the time goes right now.
import { events, Loader } from "../core/api.js";
import { COUNTER_GROUPS } from "../core/counters.js";
import { button, fill, h, press, searchBox, segmented, setValue } from "../core/dom.js";
import { count, duration, fileName, matcher, percent } from "../core/format.js";
import { emptyState, errorState, loadingState } from "../core/notices.js";
import { adjust, go, linkTo, view } from "../core/view.js";
import { figure } from "../parts/figure.js";
import { meter, Table } from "../parts/table.js";
import { frameColour, swatch } from "../profile/colours.js";
import { notRunning } from "./which-vm.js";

/**
 * @typedef {{name: string, own: number, total: number, kind?: string, gc?: number, pid?: number, priority?: number}} Row
 * @typedef {"methods" | "classes" | "processes" | "vms"} RowKind
 * @typedef {Record<RowKind, Row[]> & {seconds: number, rate: number, cpu: number, gc_share: number, target_ended: boolean,
 *     stop_reason: string, samples: import("../core/api.js").Counts, counters?: Record<string, number>,
 *     rows_left_out?: Record<RowKind, number>}} Top
 */

/** @type {Record<RowKind, string>} */
const TITLES = { methods: "Method", classes: "Class", processes: "Process", vms: "VM" };

/** @param {RowKind} kind @param {number} seconds */
function columnsOf(kind, seconds) {
    /** @typedef {import("../parts/table.js").Column<Row>} Column */
    /** @type {(title: string, key: "own" | "total" | "gc") => Column} */
    const share = (title, key) => ({
        title, hint: "As a share of one core", value: (row) => row[key] ?? 0,
        cell: (row) => meter(percent((row[key] ?? 0) / seconds), (row[key] ?? 0) / seconds),
    });
    /** @type {(title: string, key: "pid" | "priority") => Column} */
    const number = (title, key) => ({ title, value: (row) => row[key] ?? 0, cell: (row) => `${row[key] || "–"}` });
    /** @type {Column} */
    const name = {
        title: TITLES[kind], isText: true, value: (row) => row.name,
        cell: (row) => h("span", { class: "name", title: row.name },
            row.kind && swatch(frameColour({ name: row.name, kind: row.kind })), kind === "vms" ? fileName(row.name) : row.name),
    };
    const extra = kind === "processes" || kind === "vms" ? [share("Collector", "gc"), number("pid", "pid")] : [];
    if (kind === "processes") extra.push(number("Priority", "priority"));
    return [share("Own", "own"), share("Total", "total"), ...extra, name];
}

export class LiveTab {
    loader = new Loader();
    /** @type {Top | null} */
    top = null;
    paused = false;
    /** @type {Table<Row>} */
    table = new Table();
    rows = segmented("Rows", [["", "Methods"], ["classes", "Classes"], ["processes", "Processes"], ["vms", "VMs"]], (rows) => go({ rows }));
    search = searchBox("Filter rows", (search) => adjust({ search }));
    pause = button("Pause", () => this.setPaused(!this.paused));
    figures = h("div", { class: "figures" });
    counters = h("div", { class: "figures minor" });
    body = h("div", { class: "body" });
    element = h("section", { class: "card", "aria-label": "Live" },
        h("div", { class: "row toolbar sticky" }, this.rows.element, h("div", { class: "search" }, this.search),
            h("span", { class: "spacer" }), this.pause),
        this.figures, this.counters, this.body);

    /** @param {boolean} paused */
    setPaused(paused) {
        this.paused = paused;
        press(this.pause, paused);
    }

    /** @param {import("../core/target.js").Context} context */
    show(context) {
        const { query, running } = context.target;
        this.rows.set(view.rows);
        setValue(this.search, view.search);
        const retry = () => {
            this.loader.cancel();
            this.show(context);
        };
        this.loader.run([query, running.length > 0], async (signal) => {
            this.setPaused(false);
            this.showState(running.length ? loadingState("Sampling…") : notRunning());
            if (!running.length) return;
            for await (const top of events("top", { ...query, stream: 1 }, signal)) {
                if (top.target_ended) return this.showState(notRunning());
                if (top.stop_reason === "limit") throw new Error("recordings hold too much memory; run fewer at once");
                if (this.paused) continue;
                this.top = top;
                this.draw();
            }
            throw new Error("the daemon ended the stream; it may have been restarted");
        }, (error) => this.showState(errorState("The live table stopped", error, retry)));
        this.draw();
    }

    hide() {
        this.loader.cancel();
    }

    /** @param {HTMLElement} state */
    showState(state) {
        this.top = null;
        fill(this.figures);
        fill(this.counters);
        fill(this.body, state);
    }

    draw() {
        const { top } = this;
        if (!top) return;
        const kind = /** @type {RowKind} */ (Object.hasOwn(TITLES, view.rows) ? view.rows : "methods");
        const matches = matcher(view.search);
        const rows = top[kind].filter((row) => matches(row.name));
        fill(this.figures,
            figure("CPU, of one core", percent(top.cpu)), figure("Collector’s share", percent(top.gc_share)),
            figure(`Samples in the last ${duration(Math.round(top.seconds))}`, count(top.samples.taken)),
            figure("Lost / incomplete", `${count(top.samples.lost)} / ${count(top.samples.incomplete)}`),
            !!top.rows_left_out?.[kind] && figure("Smaller rows left out", count(top.rows_left_out[kind])));
        fill(this.counters, ...COUNTER_GROUPS.flatMap(({ series, format }) => series.map(({ field, title, hint }) =>
            top.counters?.[field] !== undefined && figure(title, format(top.counters[field]), hint))));
        if (rows.length) {
            this.table.show(columnsOf(kind, top.seconds), rows);
            if (!this.table.element.parentNode) fill(this.body, this.table.element);
        } else if (top[kind].length) {
            fill(this.body, emptyState("No row matches", "Change the filter, or clear it."));
        } else {
            fill(this.body, emptyState("Idle", "No CPU time is being used. If the image hangs, its Processes show what it waits for.",
                h("a", { href: linkTo({ tab: "processes" }), "data-key": "idle" }, "Show the Processes")));
        }
    }
}
