// The flamegraph. d3-flame-graph is given only the frames that are wide enough to see at the present zoom, so the size
// of a profile does not slow it down.
/* global d3, flamegraph */
import { fill, h, onWidthChange } from "../core/dom.js";
import { percent } from "../core/format.js";

/**
 * @typedef {import("./tree.js").TreeNode} TreeNode
 * @typedef {{name: string, value: number, node: TreeNode, children: Datum[]}} Datum
 * @typedef {object} Scene
 * @property {TreeNode} focus the frame that fills the width
 * @property {(node: TreeNode) => string} colour
 * @property {(node: TreeNode) => string[]} describe the lines of its tooltip
 */

const ROW_HEIGHT = 19;
const LEAST_PIXELS = 1.5;
const MOST_FRAMES = 6000;
const CALLERS_SHOWN = 3;

/** @param {TreeNode} focus @param {number} pixels @returns {Datum} */
function visiblePart(focus, pixels) {
    /** @type {(node: TreeNode, children?: Datum[]) => Datum} */
    const datum = (node, children = []) => ({ name: node.name, value: Math.min(node.width, focus.width), node, children });
    for (let least = (focus.width * LEAST_PIXELS) / pixels; ; least *= 2) {
        const all = [datum(focus)];
        for (const each of all) {
            each.children = each.node.children().filter((node) => node.width >= least).map((node) => datum(node));
            all.push(...each.children);
        }
        if (all.length > MOST_FRAMES && least < focus.width / 2) continue;
        // The root and the nearest callers lead back out, and a deep frame still comes to the top of the graph.
        const callers = focus.path().slice(0, -1);
        const skipped = callers.splice(1, Math.max(0, callers.length - 1 - CALLERS_SHOWN));
        const last = skipped.at(-1);
        if (last) callers.splice(1, 0, last);
        return callers.reduceRight((inner, node) => {
            const outer = datum(node, [inner]);
            return node === last && skipped.length > 1 ? { ...outer, name: `… ${skipped.length} callers` } : outer;
        }, all[0]);
    }
}

export class Flamegraph {
    /** @type {Scene | null} */
    scene = null;
    /** @type {((name: string) => boolean) | null} */
    matches = null;
    /** @type {Map<TreeNode, Element>} */
    drawn = new Map();
    /** Where the keyboard is. @type {TreeNode | null} */
    cursor = null;
    tooltip = h("div", { class: "tooltip", role: "status", hidden: true });
    canvas = h("div", {
        class: "flamegraph", tabindex: 0, role: "application", "aria-label": "Flamegraph", "aria-describedby": "flamegraph-keys",
        keydown: (event) => this.onKey(event),
        pointermove: (event) => this.explain(this.nodeAt(event), event.clientX, event.clientY),
        pointerleave: () => (this.tooltip.hidden = true),
        blur: () => this.moveCursor(null),
    });
    element = h("div", {}, this.canvas, this.tooltip);

    /** @param {(node: TreeNode) => void} zoom */
    constructor(zoom) {
        this.zoom = zoom;
        // Captured, to come before the library's own zoom, which knows only the frames that it was given.
        this.canvas.addEventListener("click", (event) => {
            event.stopPropagation();
            const node = this.nodeAt(event);
            if (node) zoom(node);
        }, true);
        onWidthChange(this.canvas, () => this.draw());
    }

    /** @param {Scene} scene @param {Flamegraph["matches"]} matches */
    show(scene, matches) {
        const moved = scene.focus !== this.scene?.focus;
        this.scene = scene;
        this.matches = matches;
        if (moved) this.draw();
        else this.mark();
    }

    draw() {
        const { scene, canvas } = this;
        const width = canvas.clientWidth;
        if (!scene || !width) return;
        const chart = flamegraph.default().width(width).cellHeight(ROW_HEIGHT).inverted(true).transitionDuration(0)
            .setColorMapper((/** @type {{data: Datum}} */ { data }) => scene.colour(data.node));
        canvas.replaceChildren();
        d3.select(canvas).datum(visiblePart(scene.focus, width)).call(chart);
        // Labels come by transitions, and would be missing from the first paint.
        d3.timerFlush();
        this.drawn.clear();
        for (const frame of canvas.querySelectorAll("g.frame")) {
            const { node } = d3.select(frame).datum().data;
            frame.querySelector("title")?.remove();
            // The library grows each box from nothing, whatever duration it is given.
            d3.select(frame).select("rect").interrupt().attr("width", frame.querySelector("foreignObject")?.getAttribute("width"));
            frame.classList.toggle("caller", node.depth < scene.focus.depth);
            this.drawn.set(node, frame);
        }
        this.mark();
        this.moveCursor(this.cursor && this.drawn.has(this.cursor) ? this.cursor : null);
    }

    mark() {
        this.canvas.classList.toggle("searching", this.matches !== null);
        for (const [node, frame] of this.drawn) frame.classList.toggle("match", !!node.parent && !!this.matches?.(node.name));
    }

    /** @param {Event} event @returns {TreeNode | null} */
    nodeAt(event) {
        const frame = event.target instanceof Element && event.target.closest("g.frame");
        return frame ? d3.select(frame).datum().data.node : null;
    }

    /** @param {TreeNode | null} node @param {number} x @param {number} y */
    explain(node, x, y) {
        const { tooltip, scene } = this;
        tooltip.hidden = !node;
        if (!node || !scene) return;
        const zoomed = scene.focus.parent && node.depth > scene.focus.depth;
        fill(tooltip, h("strong", {}, node.name), ...scene.describe(node).map((line) => h("div", {}, line)),
            zoomed && h("div", {}, `${percent(node.width / scene.focus.width)} of the zoomed frame`));
        const { offsetWidth: width, offsetHeight: height } = tooltip;
        tooltip.style.left = `${Math.max(8, Math.min(x + 14, innerWidth - width - 24))}px`;
        tooltip.style.top = `${y + height + 28 > innerHeight ? y - height - 22 : y + 18}px`;
    }

    /** @param {TreeNode | null} node */
    moveCursor(node) {
        this.canvas.querySelector(".cursor")?.classList.remove("cursor");
        this.cursor = node;
        const frame = node && this.drawn.get(node);
        frame?.classList.add("cursor");
        frame?.scrollIntoView({ block: "nearest" });
        const box = frame?.getBoundingClientRect();
        this.explain(node, box?.left ?? 0, (box?.top ?? 0) + 6);
    }

    /** @param {KeyboardEvent} event */
    onKey(event) {
        if (!this.scene || event.altKey || event.ctrlKey || event.metaKey) return;
        const from = this.cursor ?? this.scene.focus;
        const nodes = [...this.drawn.keys()];
        const row = nodes.filter((node) => node.depth === from.depth);
        const moves = {
            ArrowUp: () => from.path().reverse().find((node) => node !== from && this.drawn.has(node)),
            ArrowDown: () => nodes.find((node) => node.depth > from.depth && node.path()[from.depth] === from),
            ArrowLeft: () => row[row.indexOf(from) - 1],
            ArrowRight: () => row[row.indexOf(from) + 1],
        };
        if (event.key in moves) this.moveCursor(moves[/** @type {keyof moves} */ (event.key)]() ?? from);
        else if (event.key === "Enter" || event.key === " ") this.zoom(from);
        else if (event.key === "Escape") this.zoom(from.path()[0]);
        else return;
        event.preventDefault();
    }
}
