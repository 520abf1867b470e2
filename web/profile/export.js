// Takes a profile elsewhere: into a file, or into the bundled speedscope.
import { Loader, request } from "../core/api.js";
import { button, fill, h } from "../core/dom.js";
import { errorState, loadingState, sentence, toast } from "../core/notices.js";
import { go, view } from "../core/view.js";

/** @typedef {{path: string, query: import("../core/api.js").Query, title: string}} Download */

/** The daemon says which formats there are. One that is not described here is still offered. @type {Record<string, string>} */
const DESCRIPTIONS = {
    flamegraph: "an SVG with zoom and search",
    speedscope: "JSON for speedscope",
    raw: "folded stacks",
    chrometrace: "for Perfetto",
    firefox: "for the Firefox Profiler",
    cpuprofile: "for Chrome DevTools and VS Code",
    pprof: "for go tool pprof",
    text: "a report to read",
};

/** A link cannot carry the token, so the file passes through memory. @param {Download} download @param {string} format */
async function save({ path, query }, format) {
    toast(`Preparing the ${format} file…`, 120);
    try {
        const reply = await request(path, { ...query, format });
        const name = /filename="([^"]+)"/.exec(reply.headers.get("Content-Disposition") ?? "")?.[1] ?? `profile.${format}`;
        const href = URL.createObjectURL(new Blob([await reply.blob()], { type: "application/octet-stream" }));
        h("a", { href, download: name }).click();
        setTimeout(() => URL.revokeObjectURL(href), 60_000);
        toast(`Downloaded ${name}`);
    } catch (error) {
        toast(`The download failed. ${sentence(error)}`, 10);
    }
}

export class Exporter {
    /** @type {Download | null} */
    download = null;
    loader = new Loader();
    blobUrl = "";
    formats = h("div", { class: "options" });
    summary = h("summary", { class: "button" }, "Download");
    menu = h("details", { class: "menu" }, this.summary, this.formats);
    title = h("strong");
    stage = h("div", { class: "stage" });
    dialog = h("dialog", { class: "viewer", "aria-label": "speedscope", close: () => view.viewer && go({ viewer: "" }) },
        h("div", { class: "row" }, button("← Back to st-spy", () => go({ viewer: "" })), this.title), this.stage);
    element = h("div", { class: "row" }, this.menu, button("Open in speedscope", () => go({ viewer: "1" })), this.dialog);

    constructor() {
        addEventListener("click", (event) => {
            if (!event.composedPath().includes(this.menu)) this.menu.open = false;
        });
        this.menu.addEventListener("keydown", (event) => event.key === "Escape" && this.closeMenu());
    }

    closeMenu() {
        this.menu.open = false;
        this.summary.focus();
    }

    /** @param {Download | null} download null while there is no profile @param {string[]} formats */
    show(download, formats) {
        this.download = download;
        this.element.inert = !download;
        if (this.formats.childElementCount !== formats.length) {
            fill(this.formats, ...formats.map((format) => {
                const click = () => {
                    this.closeMenu();
                    if (this.download) save(this.download, format);
                };
                return h("button", { type: "button", click }, h("strong", {}, format), " ", h("small", {}, DESCRIPTIONS[format]));
            }));
        }
        if (view.viewer && download) this.openViewer(download);
        else if (!view.viewer) this.closeViewer();
    }

    /** @param {Download} download */
    openViewer(download) {
        if (!this.dialog.open) this.dialog.showModal();
        this.title.textContent = download.title;
        const retry = () => {
            this.loader.cancel();
            this.openViewer(download);
        };
        this.loader.run(download, async (signal) => {
            fill(this.stage, loadingState("Preparing the profile for speedscope…"));
            const reply = await request(download.path, { ...download.query, format: "speedscope" }, { signal });
            URL.revokeObjectURL(this.blobUrl);
            this.blobUrl = URL.createObjectURL(await reply.blob());
            const src = `speedscope/index.html#profileURL=${encodeURIComponent(this.blobUrl)}`;
            const frame = h("iframe", { src, title: "speedscope", load: (event) => event.target.focus() });
            fill(this.stage, frame);
        }, (error) => fill(this.stage, errorState("The profile could not be opened", error, retry)));
    }

    closeViewer() {
        this.loader.cancel();
        this.dialog.close();
        URL.revokeObjectURL(this.blobUrl);
        fill(this.stage);
    }
}
