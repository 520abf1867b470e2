// The colours of frames. Those by kind are the SVG flamegraph's (profile/formats/flamegraph_header.c).
import { h } from "../core/dom.js";
import { hash } from "../core/format.js";

/** @type {Record<string, {title: string, from: number, to: number}>} */
export const KINDS = {
    smalltalk: { title: "Smalltalk", from: 0xfb9a62, to: 0xfcd97c },
    vm: { title: "VM", from: 0x82b8f0, to: 0xaad4f8 },
    gc: { title: "Garbage collector", from: 0xbfa0f0, to: 0xd6c0f8 },
    library: { title: "Plugin or library", from: 0x7ccfa0, to: 0xb0e3ac },
    kernel: { title: "Kernel", from: 0xf08ea6, to: 0xf8b4c4 },
    missing: { title: "Missing", from: 0xb0b0b0, to: 0xb0b0b0 },
    group: { title: "Group", from: 0xd9dee6, to: 0xd9dee6 },
};

const SHADES = 16;
const [SAME, MORE, LESS] = [0xe3e3e6, 0xf4655c, 0x5a9cf2];

/** @param {number} from @param {number} to @param {number} share */
function blend(from, to, share) {
    const channels = [16, 8, 0].map((shift) => ((from >> shift) & 255) * (1 - share) + ((to >> shift) & 255) * share);
    return `#${channels.map((value) => Math.floor(value).toString(16).padStart(2, "0")).join("")}`;
}

/** @param {string} kind */
export function kindColour(kind, shade = SHADES / 2) {
    const { from, to } = KINDS[kind] ?? KINDS.missing;
    return blend(from, to, shade / SHADES);
}

/** The methods of one class share a shade. @param {import("./tree.js").Frame} frame */
export function frameColour({ name, kind }) {
    const home = name.replace(/^\[\] in /, "");
    return kindColour(kind, (hash(kind === "smalltalk" ? home.split(/[> ]/)[0] : home) >>> 8) % (SHADES + 1));
}

/** Red for a share that grew and blue for one that shrank. @param {{total: number, totalBefore: number}} weights */
export function changeColour({ total, totalBefore }) {
    const change = (total - totalBefore) / Math.max(total, totalBefore);
    return blend(SAME, change > 0 ? MORE : LESS, Math.abs(change));
}

/** @param {string} colour */
export function swatch(colour) {
    const element = h("i", { class: "swatch" });
    element.style.background = colour;
    return element;
}
