// The flamegraph's colours, for the tables and legends beside it.
import { h } from "../core/dom.js";

export { changeColour, frameColour, kindColour, KINDS } from "../flamegraph/colours.js";

/** @param {string} colour */
export function swatch(colour) {
    const element = h("i", { class: "swatch" });
    element.style.background = colour;
    return element;
}
