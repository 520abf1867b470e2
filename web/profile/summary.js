// The words around a profile: its size, what it lacks, its hottest methods and its legend.
import { h } from "../core/dom.js";
import { count, percent } from "../core/format.js";
import { sentence, warning } from "../core/notices.js";
import { span } from "../core/time.js";
import { view } from "../core/view.js";
import { changeColour, frameColour, kindColour, KINDS, swatch } from "./colours.js";
import { findInGraph } from "./columns.js";
import { unitOf } from "./units.js";

/** @typedef {import("../core/api.js").CallTree} CallTree */
/** @typedef {import("./model.js").Model} Model */

const HOTTEST = 3;
const LEAST_GAIN = 0.0005;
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

/** @param {Model} model */
function hottest({ rows, baseline, measure, unit, whole }) {
    /** @param {import("./tree.js").Row} row */
    const gain = (row) => row.own - row.ownBefore;
    const first = rows.filter((row) => gain(row) >= LEAST_GAIN * whole).sort((a, b) => gain(b) - gain(a)).slice(0, HOTTEST);
    if (first.length === 0) return baseline && h("p", { class: "muted hottest" }, `No method’s own ${measure.noun} grew.`);
    return h("div", { class: "row hottest" },
        h("span", { class: "muted" }, baseline ? `Grew most in own ${measure.noun}` : `Most own ${unit.noun}`),
        ...first.map((row) => h("button", { class: "chip", title: row.name, click: () => findInGraph(row.name) },
            swatch(baseline ? changeColour(0, 1) : frameColour(row)), h("code", {}, row.name),
            h("strong", {}, baseline ? measure.changeWithUnit(gain(row)) : percent(row.own)))));
}

/** In a comparison, a note that holds for one side only names it. @param {CallTree} profile @param {CallTree | null} baseline */
function notesOf(profile, baseline) {
    const [after, before] = [profile, baseline].map((each) => (each?.notes ?? []).map(sentence));
    if (!baseline) return after;
    const notes = [
        ...after.map((note) => (before.includes(note) ? note : `Range: ${note}`)),
        ...before.filter((note) => !after.includes(note)).map((note) => `Baseline: ${note}`),
    ];
    if (Math.min(profile.samples.taken, baseline.samples.taken) < FEW_SAMPLES)
        notes.push("With so few samples, a difference may be chance. Choose longer ranges.");
    return notes;
}

/** @param {Model} model */
export function summary(model) {
    const { profile, baseline } = model;
    return [
        facts(profile, baseline ? "Range " : ""),
        baseline && facts(baseline, "Baseline "),
        ...[...new Set(notesOf(profile, baseline))].map(warning),
        !view.callers && hottest(model),
    ];
}

/** @param {Model} model */
export function legend({ rows, baseline, measure }) {
    const kinds = new Set(rows.map((row) => row.kind));
    const entries = baseline
        ? [[measure.legend[0], changeColour(1, 0)], ["Same", changeColour(1, 1)], [measure.legend[1], changeColour(0, 1)]]
        : Object.keys(KINDS).filter((kind) => kinds.has(kind)).map((kind) => [KINDS[kind].title, kindColour(kind)]);
    return entries.map(([title, colour]) => h("span", {}, swatch(colour), title));
}

/** @param {Model} model @param {number} value @param {number} before */
export function describeWeight({ baseline, measure, unit }, value, before) {
    return baseline
        ? `${measure.value(before)} → ${measure.value(value)} (${measure.changeWithUnit(value - before)})`
        : `${percent(value)} · ${unit.detail(value)}`;
}

/** The lines of a frame's tooltip. @param {Model} model @param {import("./tree.js").TreeNode} node */
export function describeFrame(model, node) {
    const kind = KINDS[node.kind]?.title ?? node.kind;
    const total = describeWeight(model, node.total, node.totalBefore);
    if (model.root === model.upright) return [kind, `Total ${total}`, `Own ${describeWeight(model, node.own, node.ownBefore)}`];
    if (!node.parent || node.kind === "group") return [kind, `Total ${total}`];
    return [kind, `${node.parent.kind === "group" ? "Own" : "By way of this caller"} ${total}`];
}
