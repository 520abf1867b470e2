// The SVG's script: it replaces the fixed picture with one drawn from #data, and adds the controls.
// The build joins it with the files that it imports.
import { changeColour, frameColour, KINDS } from "../../web/flamegraph/colours.js";
import { add, Drawer, HTML, SVG } from "../../web/flamegraph/drawer.js";
import { outermostMatches, sharedCallers, widestFirst } from "../../web/flamegraph/layout.js";
import { searchAmong } from "../../web/flamegraph/search.js";

/**
 * @typedef {object} Data
 * @property {string} unit
 * @property {number} rate
 * @property {number} one the weight of one unit, which is more than 1 where samples have fractions
 * @property {number} threshold frames of less weight are left out
 * @property {number} top
 * @property {number} margin
 * @property {number[][]} nodes [symbol, depth, total, own, interpreted], depth first; in a comparison also
 *     [before, after], whose sum is the total
 * @property {string[][]} symbols [name, kind, place]
 */

const FOOTER_HEIGHT = 48;

class Frame {
    /** @type {Frame[]} */
    callees = [];

    /** @param {string[]} symbol @param {number[]} node @param {Frame | null} parent */
    constructor([name, kind, place], [, depth, total, own, interpreted, before, after], parent) {
        this.name = name;
        this.kind = kind;
        this.place = place;
        this.parent = parent;
        this.depth = depth;
        this.width = total;
        this.own = own;
        this.interpreted = interpreted;
        this.before = before;
        this.after = after;
        parent?.callees.push(this);
    }

    children() {
        return this.callees;
    }
}

/** @param {number} part @param {number} whole */
const percent = (part, whole) => `${((100 * part) / whole).toFixed(2)}%`;

/** @param {string} id */
const byId = (id) => /** @type {Element} */ (document.getElementById(id));

/** @type {Data} */
const data = JSON.parse(byId("data").textContent ?? "");
/** @type {Frame[]} */
const lastAtDepth = [];
const everyFrame = data.nodes.map((node) =>
    (lastAtDepth[node[1]] = new Frame(data.symbols[node[0]], node, lastAtDepth[node[1] - 1] ?? null)));
for (const frame of everyFrame) frame.callees.sort(widestFirst);
const all = everyFrame[0];
const isComparison = all.before !== undefined;
const names = data.symbols.slice(1).map(([name]) => name);

const root = document.documentElement;
const header = byId("header");
const tools = add(add(header, SVG, "foreignObject", { width: "100%", height: 40 }), HTML, "div", { id: "tools" });
const matched = add(tools, HTML, "span", { id: "matched", role: "status" });
const skip = add(tools, HTML, "button", { id: "skip" });
const reset = add(tools, HTML, "button", { id: "reset" }, "Reset zoom");
const search = /** @type {HTMLInputElement} */ (/** @type {HTMLElement} */ (
    add(tools, HTML, "input", { id: "search", type: "search", placeholder: "Search  ( / )", "aria-label": "Search" })
));
const smallest = isComparison ? percent(data.threshold, all.width) : `${data.threshold} ${data.unit}`;
const omitted = data.threshold > 1 ? ` · Frames of under ${smallest} are left out` : "";
const hint = add(root, SVG, "text", { id: "hint", x: data.margin },
    `Click a frame to zoom, or use the arrow keys and Enter · Esc goes back · Search takes text, a regular expression or a "whole name"${omitted}`);
const overlay = add(root, SVG, "foreignObject", { width: "100%", height: "100%" });
const tooltip = add(overlay, HTML, "div", { id: "tooltip", class: "tooltip", role: "tooltip", hidden: "" });

/** @type {import("../../web/flamegraph/drawer.js").Scene<Frame>} */
const scene = {
    zoomed: all,
    colour: (frame) => (isComparison ? changeColour(frame.before, frame.after) : frameColour(frame)),
    describe,
    matches: null,
};
const drawer = new Drawer(byId("frames"), tooltip, zoom, (frame) => {
    const { top, bottom } = frame.getBoundingClientRect();
    scrollBy(0, Math.min(top - data.top, 0) + Math.max(bottom + FOOTER_HEIGHT - innerHeight, 0));
});
/** The kind that a click in the legend has marked. */
let markedKind = "";

/** @param {number} weight */
function amount(weight) {
    const units = weight / data.one;
    const number = units.toLocaleString("en-US", units < 1 ? { maximumSignificantDigits: 3 } : {});
    const count = `${number} ${units === 1 ? data.unit.slice(0, -1) : data.unit}`;
    if (data.unit === "bytes" || (data.unit === "samples" && !data.rate)) return count;
    const seconds = units / (data.unit === "samples" ? data.rate : 1e6);
    const time = seconds < 1 ? `${(seconds * 1000).toFixed(1)} ms` : `${seconds.toFixed(2)} s`;
    return data.unit === "samples" ? `${time} · ${count}` : time;
}

/** @param {Frame} frame */
function describe({ kind, place, width, own, interpreted, before, after }) {
    const about = [KINDS[kind].title, place].filter(Boolean).join(" · ");
    if (isComparison) {
        const points = `${after < before ? "−" : "+"}${((100 * Math.abs(after - before)) / all.after).toFixed(2)} points`;
        return [about, `Before ${percent(before, all.before)} · After ${percent(after, all.after)} · ${points}`];
    }
    return [
        about,
        `Total ${percent(width, all.width)} · ${amount(width)}`,
        own ? `Own ${percent(own, all.width)} · ${amount(own)}` : "",
        interpreted ? `Interpreted, not jitted: ${amount(interpreted)}` : "",
    ].filter(Boolean);
}

function draw() {
    root.removeAttribute("viewBox");
    root.setAttribute("width", "100%");
    const width = Math.max(root.getBoundingClientRect().width - 2 * data.margin, 100);
    const bottom = data.top + drawer.draw(scene, data.margin, width);
    root.setAttribute("height", String(Math.max(bottom + FOOTER_HEIGHT, innerHeight)));
    hint.setAttribute("y", String(bottom + FOOTER_HEIGHT / 2));
    reset.hidden = scene.zoomed === all;
    skip.textContent = sharedCallers(scene.zoomed)?.offer ?? "";
    skip.hidden = !skip.textContent;
}

/** @param {Frame} frame */
function zoom(frame) {
    scene.zoomed = frame;
    drawer.cursor = null;
    scrollTo(0, 0);
    draw();
}

/** @param {((frame: Frame) => boolean) | null} test */
function highlight(test, isPattern = false) {
    markedKind = "";
    scene.matches = test && ((frame) => frame !== all && test(frame));
    drawer.mark(scene);
    const found = test ? outermostMatches(all, test) : [];
    /** @param {"width" | "before" | "after"} key */
    const share = (key) => percent(found.reduce((sum, frame) => sum + frame[key], 0), all[key]);
    matched.classList.toggle("as-pattern", isPattern && found.length > 0);
    matched.textContent = !test ? "" : found.length === 0 ? "No match"
        : `${isComparison ? `${share("before")} → ${share("after")}` : share("width")} matched`;
}

search.addEventListener("input", () => {
    const { matches, isPattern } = searchAmong(search.value, names);
    highlight(search.value ? (frame) => matches(frame.name) : null, isPattern);
});
skip.addEventListener("click", () => zoom(sharedCallers(scene.zoomed)?.last ?? scene.zoomed));
reset.addEventListener("click", () => zoom(all));
let legendX = data.margin;
for (const legend of header.querySelectorAll(".legend")) {
    // The file could only guess the width of the text.
    legend.setAttribute("transform", legend.getAttribute("transform")?.replace(/\d+/, String(legendX)) ?? "");
    legendX += Math.round(legend.getBoundingClientRect().width) + 24;
    legend.addEventListener("click", () => {
        const kind = legend.getAttribute("data-kind") ?? "";
        const wasMarked = kind === markedKind;
        search.value = "";
        highlight(wasMarked ? null : (frame) => frame.kind === kind);
        markedKind = wasMarked ? "" : kind;
    });
}
addEventListener("keydown", (event) => {
    const isTyping = event.target === search;
    const pressesButton = event.target instanceof HTMLButtonElement && ["Enter", " "].includes(event.key);
    if (event.key === "Escape" && (scene.matches || isTyping)) {
        search.value = "";
        search.blur();
        highlight(null);
    } else if ((event.key === "/" && !isTyping) || (event.key === "f" && (event.ctrlKey || event.metaKey))) search.focus();
    else if (event.key === "Enter" && isTyping) search.blur();
    else return isTyping || pressesButton || drawer.onKey(event);
    event.preventDefault();
});
addEventListener("scroll", () => header.setAttribute("transform", `translate(0 ${scrollY})`));
addEventListener("resize", draw);
draw();
