// All that decides what the page shows lives in the URL's fragment, so a view can be reloaded, shared and gone back to.
import { DETAILS } from "../flamegraph/names.js";
import { offerToken } from "./session.js";

const KEYS = /** @type {const} */ ([
    "vm", "pid", "image", "label", "tab", "last", "window", "range", "baseline", "recording", "group",
    "show", "inverted", "smalltalk", "by", "search", "zoom", "viewer", "rows", "counters", "at", "growth", "mode",
    "sort", "callers", "focus", "measure", "watch", "holders", "reread", "detail", "source", "side", "classes",
]);

const SWITCHES = /** @type {const} */ (["inverted", "smalltalk", "viewer", "classes"]);
const SWITCHES_THAT_ARE_ON = /** @type {const} */ (["counters", "group"]);
const OFF = /^(0|false|no|off)$/i;

/** @typedef {Record<typeof KEYS[number], string>} View an absent key is "" */
/** @typedef {import("./time.js").Range} Range */

export const view = /** @type {View} */ ({});

/** @type {(() => void)[]} */
const listeners = [];
const changed = () => listeners.forEach((listener) => listener());

/** @param {() => void} listener */
export const onViewChange = (listener) => void listeners.push(listener);

/** @param {Partial<View>} changes */
export function linkTo(changes) {
    const next = { ...view, ...changes };
    return `#${new URLSearchParams(KEYS.filter((key) => next[key]).map((key) => [key, next[key]]))}`;
}

/** A token is taken out of the URL at once, so that it stays in neither the address bar nor the tab's history. */
function read() {
    const parameters = new URLSearchParams(location.hash.slice(1));
    for (const key of KEYS) view[key] = parameters.get(key) ?? "";
    for (const key of SWITCHES) view[key] = view[key] && !OFF.test(view[key]) ? "1" : "";
    for (const key of SWITCHES_THAT_ARE_ON) view[key] = OFF.test(view[key]) ? "0" : "";
    // Only some recordings have this detail, so it is kept apart from those that every tab asks for.
    if (view.detail.split(",").includes("class")) view.classes = "1";
    view.detail = DETAILS.filter((detail) => view.detail === "all" || view.detail.split(",").includes(detail)).join();
    if (parameters.has("token")) {
        offerToken(parameters.get("token") ?? "", true);
        history.replaceState(null, "", linkTo({}));
    }
}

export function followUrl() {
    read();
    addEventListener("hashchange", () => {
        read();
        changed();
    });
}

/** Makes a step that Back undoes. @param {Partial<View>} changes */
export function go(changes) {
    if (linkTo(changes) !== linkTo({})) history.pushState(null, "", linkTo(changes));
    Object.assign(view, changes);
    changed();
}

/** For changes that come a key at a time. @param {Partial<View>} changes */
export function adjust(changes) {
    Object.assign(view, changes);
    history.replaceState(null, "", linkTo({}));
    changed();
}

/** @param {string} text @returns {Range | null} */
export function decodeRange(text) {
    const [from, to] = text.split("-").map(Number);
    return from >= 0 && to > from && to < 1e10 ? { from, to } : null;
}

/** @param {Range} range */
export const encodeRange = ({ from, to }) => `${Math.max(0, Math.floor(from))}-${Math.ceil(to)}`;
