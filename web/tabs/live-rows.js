// The columns of the live table, and where its rows lead.
import { daemon } from "../core/daemon.js";
import { h } from "../core/dom.js";
import { count, fileName, percent } from "../core/format.js";
import { NO_TARGET } from "../core/target.js";
import { go, linkTo } from "../core/view.js";
import { withDetails } from "../flamegraph/names.js";
import { timesFor } from "../parts/selection.js";
import { action, meter } from "../parts/table.js";
import { frameColour, swatch } from "../profile/colours.js";
import { hasSource } from "../source/pane.js";

/**
 * @typedef {{name: string, own: number, total: number, kind?: string, gc?: number, vm?: string, pid?: number,
 *     ended?: number | null, id?: number, priority?: number, label?: string, origin?: string, state?: string,
 *     states?: Record<string, number>, at_least?: number}} Row
 * @typedef {"methods" | "classes" | "processes" | "vms"} RowKind
 * @typedef {Record<RowKind, Row[]> & {time: number, seconds: number, mode: string, every_process: boolean, cpu: number,
 *     gc_share: number, samples: import("../core/api.js").Counts, notes: string[], counters: Record<string, number>,
 *     rows_left_out: Record<RowKind, number>}} Top
 * @typedef {import("../parts/table.js").Column<Row>} Column
 * @typedef {{changes: Partial<import("../core/view.js").View>, purpose: string}} Way
 */

/** @type {Record<RowKind, string>} */
export const TITLES = { methods: "Method", classes: "Class", processes: "Process", vms: "VM" };

/** The row of all the names that got none of their own. */
const OTHER = "[other]";
const WHOLE_PROFILE = { show: "", zoom: "", search: "", sort: "", callers: "", source: "" };

/** @param {Row} row */
export const nameOf = (row) => row.name || row.label || "";

/** Whether nothing but its stack tells it from other Processes. @param {Row} row */
export const isAnonymous = (row) => !!row.priority && !row.name && !row.id;

/** @param {"callers" | "source"} key @param {Row} row @param {Top} top @param {boolean} hasHistory @returns {Way} */
function wayToProfile(key, row, top, hasHistory) {
    const changes = { ...WHOLE_PROFILE, [key]: row.name };
    // History has CPU time only.
    if (!hasHistory || top.mode !== "cpu") return { purpose: `Record its ${key}`, changes: { ...changes, tab: "record", mode: top.mode, recording: "" } };
    // It also has no line for a frame that calls another.
    const callers = withDetails(changes.callers, ["receiver", "block"]);
    return { purpose: `Show its ${key} in the last minute`, changes: { ...changes, callers, tab: "", last: "60", window: "", range: "", baseline: "" } };
}

/** @param {RowKind} kind @param {Row} row @param {Top} top @param {boolean} hasHistory @returns {Way | null} */
function wayFrom(kind, row, top, hasHistory) {
    if (row.name === OTHER) return null;
    const ownVm = row.vm && { ...NO_TARGET, ...timesFor(daemon.answer?.vms.filter(({ id }) => id === row.vm) ?? []), vm: row.vm, sort: "" };
    if (kind === "classes") return { purpose: "Show its methods", changes: { rows: "", search: `${row.name}>>` } };
    if (kind === "vms") return { purpose: "Show this VM’s methods", changes: { ...ownVm, rows: "", search: "" } };
    if (kind === "processes") {
        const search = row.name || (row.id ? `#${row.id}` : row.origin);
        return row.priority ? { purpose: "Show its stack", changes: { ...ownVm, tab: "processes", at: "", reread: "1", search } } : null;
    }
    return wayToProfile("callers", row, top, hasHistory);
}

/** @param {RowKind} kind @param {Top} top @param {boolean} hasHistory @returns {Column[]} */
export function columnsOf(kind, top, hasHistory) {
    const hint = top.mode === "cpu" ? "As a share of one core" : "As a share of the elapsed time";
    /** @type {(title: string, seconds: (row: Row) => number | undefined) => Column} */
    const share = (title, seconds) => ({
        title, hint, value: (row) => seconds(row) ?? 0,
        cell: (row) => meter(percent((seconds(row) ?? 0) / top.seconds), (seconds(row) ?? 0) / top.seconds),
    });
    /** @type {(title: string, key: "pid" | "priority") => Column} */
    const number = (title, key) => ({ title, value: (row) => row[key] ?? 0, cell: (row) => `${row[key] || "–"}` });
    /** @param {Row} row */
    const nameCell = (row) => {
        const text = kind === "vms" ? fileName(row.name) : nameOf(row);
        const way = wayFrom(kind, row, top, hasHistory);
        const key = [nameOf(row), row.vm, row.id, row.priority].join();
        const remark = row.ended ? "ended" : (row.at_least ?? 0) > 1 && `${count(row.at_least ?? 0)} or more alike`;
        return h("span", { class: "name", title: nameOf(row) },
            row.kind && swatch(frameColour({ name: row.name, kind: row.kind })),
            way ? h("a", { href: linkTo(way.changes), title: kind === "vms" ? row.name : way.purpose, "data-key": key }, text) : text,
            remark && h("span", { class: "muted" }, remark),
            hasSource(row) && action("Source", `Source of ${row.name}`, () => go(wayToProfile("source", row, top, hasHistory).changes)));
    };
    const name = { title: TITLES[kind], isText: true, value: nameOf, cell: nameCell };
    const times = [share("Own", (row) => row.own), share("Total", (row) => row.total)];
    if (kind === "methods" || kind === "classes") return [...times, name];
    times.push(share("Collector", (row) => row.gc));
    if (kind === "vms") return [...times, number("pid", "pid"), name];
    const who = [number("pid", "pid"), number("Priority", "priority"), name];
    if (!top.every_process) return [...times, ...who];
    const inStates = ["Running", "Runnable", "Waiting"].map((title) => share(title, (row) => row.states?.[title.toLowerCase()]));
    /** @type {Column} */
    const state = {
        title: "State", hint: "The one with the most time", value: (row) => row.state ?? "",
        cell: (row) => (row.state ? h("span", { class: `badge ${row.state}` }, row.state) : "–"),
    };
    return [...inStates, times[1], state, ...who.slice(top.vms.length > 1 ? 0 : 1)];
}
