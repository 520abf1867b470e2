// What stands in place of content that is absent, on its way or refused.
import { button, h } from "./dom.js";

/** @param {string} title @param {import("./dom.js").Child} advice @param {import("./dom.js").Child[]} actions */
export function emptyState(title, advice, ...actions) {
    return h("div", { class: "state" }, h("h3", {}, title), h("p", {}, advice), h("div", { class: "row" }, ...actions));
}

/** @param {string} what */
export function loadingState(what) {
    return h("div", { class: "state loading", role: "status" }, h("div", { class: "spinner" }), h("p", {}, what));
}

/** The daemon's errors name the cause and the cure, in lower case. @param {unknown} error */
export function sentence(error) {
    const text = error instanceof Error ? error.message : `${error}`;
    return text.replace(/^(?!st-spy)./, (first) => first.toUpperCase()).replace(/[^.]$/, "$&.");
}

/** @param {string} title @param {unknown} error @param {() => unknown} retry */
export function errorState(title, error, retry) {
    const element = emptyState(title, sentence(error), button("Try again", retry));
    element.classList.add("error");
    element.setAttribute("role", "alert");
    return element;
}

/** @param {string} text */
export function warning(text) {
    return h("p", { class: "warning" }, text);
}

/** A message that leaves by itself. @param {string} text */
export function toast(text, seconds = 3) {
    const element = h("div", { class: "toast", role: "status" }, text);
    document.querySelector(".toast")?.remove();
    document.body.append(element);
    setTimeout(() => element.remove(), seconds * 1000);
}

/** The type keeps a browser from showing the file under this page's origin. @param {BlobPart} content @param {string} name */
export function saveFile(content, name) {
    const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
    h("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    toast(`Downloaded ${name}`);
}

/** @param {string} text @param {string} done */
export async function copy(text, done) {
    try {
        await navigator.clipboard.writeText(text);
        toast(done);
    } catch {
        // Browsers keep the clipboard from pages that are neither on loopback nor behind TLS.
        prompt("Copy this:", text);
    }
}
