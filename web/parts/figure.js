import { h } from "../core/dom.js";

/** A number under its name. @param {string} title @param {string} value @param {string} [hint] */
export const figure = (title, value, hint) =>
    h("div", { class: "figure", title: hint }, h("small", {}, title), h("strong", {}, value));
