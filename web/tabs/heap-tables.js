// How a census and a growth read: as figures over a table, and as text.
import { h } from "../core/dom.js";
import { bytes, count, duration, percent, signed } from "../core/format.js";
import { emptyState } from "../core/notices.js";
import { moment, span, stamp, zoneName } from "../core/time.js";
import { go } from "../core/view.js";
import { figure } from "../parts/figure.js";
import { action, meter } from "../parts/table.js";
import { recordingOfClass } from "../profile/focus.js";

/**
 * @typedef {{name: string, instances: number, bytes: number, instances_grown: number, bytes_grown: number}} Row
 * @typedef {{pid: number, image: string, time: number, notes: string[], instances: number, bytes: number, classes: Row[],
 *     from: number, to: number, full_collections: number, cut_short?: string}} Heap only a growth has `from` and what follows it
 * @typedef {import("../parts/table.js").Column<Row>} Column
 * @typedef {{noun: string, columns(heap: Heap): Column[], figures(heap: Heap): HTMLElement[], advice: string,
 *     whenEmpty(): HTMLElement}} Kind
 */

/** @type {(title: string, key: Exclude<keyof Row, "name">, format: (value: number) => string) => Column} */
const number = (title, key, format) => ({ title, value: (row) => row[key], cell: (row) => format(row[key]) });
/** @type {Column} */
const NAME = { title: "Class", isText: true, value: (row) => row.name, cell: ({ name }) =>
    h("span", { class: "name" }, h("span", { class: "plain" }, name),
        action("Holders", `What holds ${name}`, () => go({ holders: name })),
        action("Allocators", `What allocates the ${name} that stay`, () => go(recordingOfClass(name, "retained")))) };

/** @type {Kind} */
export const CENSUS = {
    noun: "census",
    columns: (heap) => [
        number("Bytes", "bytes", bytes),
        { title: "Share", hint: "Of all objects’ bytes", value: (row) => row.bytes,
            cell: (row) => meter(percent(row.bytes / heap.bytes), row.bytes / heap.bytes) },
        number("Instances", "instances", count), NAME,
    ],
    figures: (heap) => [
        figure("Bytes", bytes(heap.bytes), "Each object’s own, without what it refers to"), figure("Objects", count(heap.instances)),
        figure("Classes", count(heap.classes.length)), figure("Counted at", moment(heap.time)),
    ],
    advice: "To count only live objects, run Smalltalk garbageCollect in the image, then count again.",
    whenEmpty: () => emptyState("No objects were found", "Count again once the image has started."),
};

/** @type {Kind} */
export const GROWTH = {
    noun: "growth",
    columns(heap) {
        const largest = heap.classes.reduce((most, row) => Math.max(most, Math.abs(row.bytes_grown)), 1);
        return [
            { title: "Bytes gained", value: (row) => row.bytes_grown, cell: ({ bytes_grown: grown }) =>
                meter(signed(grown, bytes), Math.abs(grown) / largest, grown > 0 ? "more" : "less") },
            number("Instances gained", "instances_grown", (grown) => signed(grown, count)),
            number("Bytes", "bytes", bytes), number("Instances", "instances", count), NAME,
        ];
    },
    figures: (heap) => [
        figure("Bytes gained", signed(heap.classes.reduce((sum, row) => sum + row.bytes_grown, 0), bytes)),
        figure("Full collections", count(heap.full_collections), "Between the two counts"),
        figure(`Compared, ${duration(heap.to - heap.from)} apart`, span(heap)),
    ],
    advice: "Garbage that has not been collected is counted, so a full collection near the start and the end gives the clearest answer.",
    whenEmpty: () => emptyState("No class changed", "Watch for longer, while the image does the work that you suspect."),
};

/** Every class, with exact numbers between tabs. @param {Heap} heap @param {Kind} kind @param {string[]} notes */
export function asText(heap, kind, notes) {
    const columns = kind.columns(heap).filter(({ title }) => title !== "Share");
    const when = `${kind === GROWTH ? `from ${stamp(heap.from)} to` : "at"} ${stamp(heap.time)} ${zoneName()}`;
    return [
        `${heap.image} (pid ${heap.pid}): ${kind.noun} ${when}`, ...notes.map((note) => `Note: ${note}`), "",
        columns.map(({ title }) => title).join("\t"),
        ...heap.classes.map((row) => columns.map((column) => column.value(row)).join("\t")),
    ].join("\n");
}
