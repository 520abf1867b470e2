// The words around a profile: its size, what it lacks, its hottest methods and its legend.
import { h } from "../core/dom.js";
import { count, percent, points } from "../core/format.js";
import { sentence, warning } from "../core/notices.js";
import { span } from "../core/time.js";
import { changeColour, frameColour, kindColour, KINDS, swatch } from "./colours.js";
import { findInGraph } from "./columns.js";
import { unitOf } from "./units.js";

/** @typedef {import("../core/api.js").CallTree} CallTree */
/** @typedef {import("./tree.js").Row} Row */

const HOTTEST = 3;
const FEW_SAMPLES = 100;

/** @param {CallTree} profile @param {string} name */
function facts(profile, name) {
    const { lost, incomplete, truncated } = profile.samples;
    const parts = [
        ...unitOf(profile).facts,
        `${count(lost)} lost, ${count(incomplete)} incomplete${truncated ? `, ${count(truncated)} truncated` : ""}`,
    ];
    return h("p", { class: "facts" }, h("strong", {}, name, span(profile)), ` · ${parts.join(" · ")}`);
}

/** @param {Row[]} rows @param {boolean} comparing @param {string} noun */
function hottest(rows, comparing, noun) {
    /** @param {Row} row */
    const gain = (row) => row.own - row.ownBefore;
    const first = rows.filter((row) => gain(row) >= 0.0005).sort((a, b) => gain(b) - gain(a)).slice(0, HOTTEST);
    return first.length > 0 && h("div", { class: "row hottest" },
        h("span", { class: "muted" }, comparing ? "Grew most" : `Most own ${noun}`),
        ...first.map((row) => h("button", { class: "chip", title: row.name, click: () => findInGraph(row.name) },
            swatch(comparing ? changeColour({ total: 1, totalBefore: 0 }) : frameColour(row)), h("code", {}, row.name),
            h("strong", {}, comparing ? `${points(gain(row))} points` : percent(row.own)))));
}

/** @param {CallTree} profile @param {CallTree | null} baseline @param {Row[]} rows */
export function summary(profile, baseline, rows) {
    const notes = new Set([...(profile.notes ?? []), ...(baseline?.notes ?? [])]);
    if (baseline && Math.min(profile.samples.taken, baseline.samples.taken) < FEW_SAMPLES)
        notes.add("With so few samples, a difference may be chance. Choose longer ranges.");
    return [
        facts(profile, baseline ? "Range " : ""),
        baseline && facts(baseline, "Baseline "),
        ...[...notes].map((note) => warning(sentence(note))),
        hottest(rows, baseline !== null, unitOf(profile).noun),
    ];
}

/** @param {Row[]} rows @param {boolean} comparing */
export function legend(rows, comparing) {
    const kinds = new Set(rows.map((row) => row.kind));
    const entries = comparing
        ? [["Smaller share than in the baseline", changeColour({ total: 0, totalBefore: 1 })],
            ["Same", changeColour({ total: 1, totalBefore: 1 })], ["Larger share", changeColour({ total: 1, totalBefore: 0 })]]
        : Object.keys(KINDS).filter((kind) => kinds.has(kind)).map((kind) => [KINDS[kind].title, kindColour(kind)]);
    return entries.map(([title, colour]) => h("span", {}, swatch(colour), title));
}

/**
 * The lines of a frame's tooltip.
 * @param {import("./tree.js").TreeNode} node
 * @param {import("./units.js").Unit} unit
 * @param {boolean} comparing
 * @param {boolean} inverted
 */
export function describeFrame(node, unit, comparing, inverted) {
    /** @type {(title: string, share: number, before: number) => string} */
    const line = (title, share, before) => comparing
        ? `${title} ${percent(before)} → ${percent(share)} (${points(share - before)} points)`
        : `${title} ${percent(share)} · ${unit.detail(share)}`;
    const kind = KINDS[node.kind]?.title ?? node.kind;
    if (inverted) return [kind, line(node.depth > 1 ? "By way of this caller" : "Own", node.total, node.totalBefore)];
    return [kind, line("Total", node.total, node.totalBefore), line("Own", node.own, node.ownBefore)];
}
