// Draws a flamegraph, and answers the pointer and the keys: on the page, and in the SVG, which embeds this folder.
// So these files import only each other, each import is one line, and no two share a top-level name.
// Names come from other people's images: they go into the document as text and attribute values only.
import { layOut, pathTo, ROW_HEIGHT, shorten } from "./layout.js";

/** @template N @typedef {import("./layout.js").Box<N>} Place */
/**
 * @template N
 * @typedef {object} Scene
 * @property {N} zoomed the frame that fills the width
 * @property {(node: N) => string} colour
 * @property {(node: N) => string[]} describe the lines of its tooltip, under its name
 * @property {((node: N) => boolean) | null} matches null without a search
 */

export const SVG = "http://www.w3.org/2000/svg";
export const HTML = "http://www.w3.org/1999/xhtml";
const TEXT_INSET = 4;
const FEWEST_CHARACTERS = 3;
const USUAL_CHARACTER_WIDTH = 6.65;

/**
 * @param {Element} parent
 * @param {string} namespace
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {string} [text]
 */
export function add(parent, namespace, tag, attributes, text) {
    const element = document.createElementNS(namespace, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
    if (text) element.textContent = text;
    return /** @type {HTMLElement & SVGTextElement} */ (parent.appendChild(element));
}

/** @template {import("./layout.js").Branch} N */
export class Drawer {
    /** @type {Scene<N> | null} */
    scene = null;
    /** Row by row. @type {Map<Element, Place<N>>} */
    drawn = new Map();
    /** Where the keyboard is. @type {N | null} */
    cursor = null;
    characterWidth = 0;

    /**
     * @param {Element} layer an SVG group of the class "flames", which this fills
     * @param {HTMLElement} tooltip
     * @param {(node: N, choice?: MouseEvent | KeyboardEvent) => void} zoom asks for a new scene; a reset has no `choice`
     * @param {(frame: Element) => void} reveal scrolls to a frame
     */
    constructor(layer, tooltip, zoom, reveal) {
        this.layer = layer;
        this.tooltip = tooltip;
        this.zoom = zoom;
        this.reveal = reveal;
        /** @param {Event} event */
        const nodeAt = ({ target }) => this.drawn.get(/** @type {Element} */ (/** @type {Element} */ (target).parentNode))?.node;
        layer.addEventListener("click", (event) => {
            const node = nodeAt(event);
            if (node) zoom(node, /** @type {MouseEvent} */ (event));
        });
        layer.addEventListener("pointermove", (event) => {
            const { clientX, clientY } = /** @type {PointerEvent} */ (event);
            this.explain(nodeAt(event), clientX, clientY);
        });
        layer.addEventListener("pointerleave", () => this.explain(undefined, 0, 0));
        // Scrolling brings another frame under the pointer without a move.
        layer.addEventListener("pointerout", () => this.cursor || this.explain(undefined, 0, 0));
    }

    /** @param {Scene<N>} scene @param {number} left @param {number} width @returns {number} the height */
    draw(scene, left, width) {
        const { layer } = this;
        this.characterWidth ||= add(layer, SVG, "text", {}, "m".repeat(100)).getComputedTextLength() / 100;
        layer.replaceChildren();
        this.drawn.clear();
        let height = 0;
        for (const box of layOut(scene.zoomed, width)) {
            const size = box.size * width;
            const frame = add(layer, SVG, "g", {
                class: box.node.depth < scene.zoomed.depth ? "frame caller" : "frame", name: box.label, "aria-label": box.label,
                transform: `translate(${left + box.left * width},${box.row * ROW_HEIGHT})`,
            });
            add(frame, SVG, "rect", { width: size > 2 ? size - 1 : size, height: ROW_HEIGHT - 1, rx: 2, fill: scene.colour(box.node) });
            const room = Math.floor((size - 2 * TEXT_INSET) / (this.characterWidth || USUAL_CHARACTER_WIDTH));
            if (room >= FEWEST_CHARACTERS) add(frame, SVG, "text", { x: TEXT_INSET, y: ROW_HEIGHT - 6 }, shorten(box.label, room));
            this.drawn.set(frame, box);
            height = (box.row + 1) * ROW_HEIGHT;
        }
        this.mark(scene);
        this.moveCursor(this.cursor);
        return height;
    }

    /** Takes a scene that differs from the drawn one only in its search. @param {Scene<N>} scene */
    mark(scene) {
        this.scene = scene;
        this.layer.classList.toggle("searching", scene.matches !== null);
        for (const [frame, { node }] of this.drawn) frame.classList.toggle("match", !!scene.matches?.(node));
    }

    /** @param {N | undefined} node @param {number} x @param {number} y in the window */
    explain(node, x, y) {
        const { tooltip, scene } = this;
        tooltip.hidden = !node;
        tooltip.replaceChildren();
        if (!node || !scene) return;
        const { zoomed } = scene;
        add(tooltip, HTML, "strong", {}, node.name);
        for (const line of scene.describe(node)) add(tooltip, HTML, "div", {}, line);
        if (zoomed.parent && node.depth > zoomed.depth)
            add(tooltip, HTML, "div", {}, `${((100 * node.width) / zoomed.width).toFixed(1)}% of the zoomed frame`);
        // Its position counts from the window on the page, and from the document in the SVG.
        tooltip.style.left = tooltip.style.top = "0";
        const { left, top, width, height } = tooltip.getBoundingClientRect();
        tooltip.style.left = `${Math.max(8, Math.min(x + 14, innerWidth - width - 24)) - left}px`;
        tooltip.style.top = `${(y + height + 28 > innerHeight ? y - height - 22 : y + 18) - top}px`;
    }

    /** @param {N | null} node */
    moveCursor(node) {
        this.layer.querySelector(".cursor")?.classList.remove("cursor");
        const [frame, box] = [...this.drawn].find(([, each]) => each.node === node) ?? [];
        this.cursor = box?.node ?? null;
        frame?.classList.add("cursor");
        if (frame) this.reveal(frame);
        const corner = frame?.getBoundingClientRect();
        this.explain(box?.node, corner?.left ?? 0, (corner?.top ?? 0) + 6);
    }

    /** @param {KeyboardEvent} event */
    onKey(event) {
        const boxes = [...this.drawn.values()];
        const from = boxes.find(({ node }) => node === (this.cursor ?? this.scene?.zoomed));
        if (!from || event.altKey || event.ctrlKey || event.metaKey) return;
        const row = boxes.filter((box) => box.row === from.row);
        /** @type {Record<string, Place<N> | null | undefined>} */
        const moves = {
            ArrowUp: from.above,
            ArrowDown: boxes.find((box) => box.above === from),
            ArrowLeft: row[row.indexOf(from) - 1],
            ArrowRight: row[row.indexOf(from) + 1],
        };
        if (event.key in moves) this.moveCursor((moves[event.key] ?? from).node);
        else if (event.key === "Enter" || event.key === " ") this.zoom(from.node, event);
        else if (event.key === "Escape") this.zoom(pathTo(from.node)[0]);
        else return;
        event.preventDefault();
    }
}
