// Takes a profile elsewhere: into a file, or into the bundled speedscope.
import { Loader, request } from "../core/api.js";
import { button, fill, h } from "../core/dom.js";
import { listed } from "../core/format.js";
import { emptyState, errorState, loadingState, saveFile, sentence, toast } from "../core/notices.js";
import { span } from "../core/time.js";
import { go, view } from "../core/view.js";
import { nounOfDetail } from "../parts/details.js";

/** @typedef {{path: string, query: import("../core/api.js").Query, title: string, contents: string[]}} Download */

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

/**
 * A download holds the samples and the stacks that the page shows. `contents` says so, and names what no file can hold.
 * @param {string} prefix
 * @param {import("./reading.js").Reading} reading
 * @param {string} targetTitle
 * @returns {Download}
 */
export function downloadOf(prefix, { profile, baseline, query }, targetTitle) {
    const isGraph = view.show !== "table";
    const isInverted = isGraph && !!view.inverted && !view.callers;
    const details = query.detail === "none" ? [] : `${query.detail}`.split(",").map(nounOfDetail);
    const applied = listed([!!query.focus && "the focus", !!query.hide_native && "Smalltalk only", !!query.by && "the grouping", ...details]);
    const leftOut = listed([
        !!baseline && "the baseline", !!view.callers && "the view of callers", !!view.search && "the search", isGraph && !!view.zoom && "the zoom",
    ]);
    const contents = [
        `The file holds all of ${span(profile)}${applied && `, with ${applied}`}.`,
        isInverted ? "Its stacks are inverted, so a viewer’s “self” time is that of the outermost frames." : "",
        `${query.detail}`.includes("line") ? "As speedscope, firefox or pprof, it also holds the methods’ source." : "",
        leftOut && `It leaves out ${leftOut}.`,
    ].filter(Boolean);
    // A viewer shows one lane at a time, and so would show one run of a VM that restarted.
    return { path: `${prefix}profile`, query: { ...query, invert: isInverted ? 1 : "", merge_lanes: 1 }, title: targetTitle, contents };
}

/**
 * A link cannot carry the token, so the file passes through memory.
 * @param {Pick<Download, "path" | "query">} download
 * @param {string} format
 * @param {{silence?: number}} options
 */
export async function save({ path, query }, format, options = {}) {
    toast(`Preparing the ${format} file…`, 120);
    try {
        const reply = await request(path, { ...query, format }, options);
        const name = /filename="([^"]+)"/.exec(reply.headers.get("Content-Disposition") ?? "")?.[1] ?? `profile.${format}`;
        saveFile(await reply.blob(), name);
    } catch (error) {
        toast(`The download failed. ${sentence(error)}`, 10);
    }
}

export class Exporter {
    /** @type {Download | null} */
    download = null;
    loader = new Loader();
    blobUrl = "";
    formats = h("div", { class: "formats" });
    contents = h("p", { class: "contents" });
    summary = h("summary", { class: "button" }, "Download");
    menu = h("details", { class: "menu" }, this.summary, h("div", { class: "options" }, this.contents, this.formats));
    title = h("strong");
    viewed = h("span", { class: "muted" });
    stage = h("div", { class: "stage" });
    dialog = h("dialog", { class: "viewer", "aria-label": "speedscope", close: () => view.viewer && this.download && go({ viewer: "" }) },
        h("div", { class: "row" }, button("← Back to st-spy", () => go({ viewer: "" })), this.title, this.viewed), this.stage);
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
        this.contents.textContent = this.viewed.textContent = download?.contents.join(" ") ?? "";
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
        else this.closeViewer();
    }

    /** @param {Download} download */
    openViewer(download) {
        if (!this.dialog.open) this.dialog.showModal();
        this.title.textContent = download.title;
        const retry = () => {
            this.loader.cancel();
            this.openViewer(download);
        };
        this.loader.run([download.path, download.query], async (signal) => {
            if (!h("canvas").getContext("webgl")) {
                return fill(this.stage, emptyState("speedscope needs WebGL",
                    "This browser has none, or has it switched off. The flamegraph, the table and the downloads work without it."));
            }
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
