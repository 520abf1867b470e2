// The colours of frames. profile/formats/flamegraph_header.c repeats them for the picture that needs no script.
import { methodOf } from "./names.js";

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
const [SAME, MORE, LESS] = [0xe3e3e3, 0xf4655c, 0x5a9cf2];
const UTF8 = new TextEncoder();

/** FNV-1a of the UTF-8 bytes. @param {string} text */
export function hash(text, seed = 2166136261) {
    return UTF8.encode(text).reduce((sum, byte) => Math.imul(sum ^ byte, 16777619) >>> 0, seed);
}

/** @param {number} from @param {number} to @param {number} shade from 0 to SHADES */
function blend(from, to, shade) {
    const channels = [16, 8, 0].map((shift) => (((from >> shift) & 255) * (SHADES - shade) + ((to >> shift) & 255) * shade) / SHADES);
    return `#${channels.map((value) => Math.floor(value).toString(16).padStart(2, "0")).join("")}`;
}

/** @param {string} kind */
export function kindColour(kind, shade = SHADES / 2) {
    const { from, to } = KINDS[kind] ?? KINDS.missing;
    return blend(from, to, shade);
}

/** The methods of one class share a shade, whatever their receivers. @param {{name: string, kind: string}} frame */
export function frameColour({ name, kind }) {
    return kindColour(kind, (hash(kind === "smalltalk" ? methodOf(name).split(/[> ]/)[0] : name) >>> 8) % (SHADES + 1));
}

/** Red for growth and blue for shrinkage, the stronger the greater the ratio. @param {number} before @param {number} after */
export function changeColour(before, after) {
    const shade = Math.round(SHADES * (1 - Math.min(before, after) / Math.max(before, after))) || 0;
    return blend(SAME, after > before ? MORE : LESS, shade);
}
