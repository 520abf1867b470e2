// One profile, or two compared, as a flamegraph or a table.
import { hasStatus, Loader, requestJson } from "../core/api.js";
import { button, fill, h, press, searchBox, segmented, setValue } from "../core/dom.js";
import { matcher, percent } from "../core/format.js";
import { emptyState, errorState, loadingState } from "../core/notices.js";
import { span } from "../core/time.js";
import { adjust, go, view } from "../core/view.js";
import { Table } from "../parts/table.js";
import { changeColour, frameColour } from "./colours.js";
import { comparisonColumns, profileColumns } from "./columns.js";
import { Exporter } from "./export.js";
import { Flamegraph } from "./flamegraph.js";
import { describeFrame, legend, summary } from "./summary.js";
import { addressOf, buildTree, endOfTrunk, findAddress, flatten, invert, matchedShare, totalWeight } from "./tree.js";
import { unitOf } from "./units.js";

/**
 * @typedef {import("../core/api.js").CallTree} CallTree
 * @typedef {import("../core/api.js").Query} Query
 * @typedef {import("./tree.js").TreeNode} TreeNode
 * @typedef {object} Source
 * @property {string} prefix what comes before "calltree" and "profile" in the routes
 * @property {Query} query
 * @property {Query | null} baseline
 * @property {(which: "range" | "baseline", notes: string[]) => HTMLElement} whenEmpty
 *     `notes` are the daemon's words on the empty profile, or its reason for having none. The caller shows them.
 */

const LONG_TRUNK = 8;
const GROUPS = [["", "No grouping"], ["process", "By Process"], ["vm", "By VM"], ["thread", "By thread"], ["cpu", "By CPU"]];

/**
 * @param {string} path @param {Query} query @param {AbortSignal} signal
 * @returns {Promise<{tree: CallTree | null, notes: string[]}>} no tree if it is empty
 */
async function fetchTree(path, query, signal) {
    try {
        const tree = await requestJson(path, query, { signal });
        return { tree: totalWeight(tree) ? tree : null, notes: tree.notes ?? [] };
    } catch (error) {
        if (hasStatus(error, 404) && "from" in query) return { tree: null, notes: [/** @type {Error} */ (error).message] };
        throw error;
    }
}

export class ProfilePanel {
    loader = new Loader();
    /** @type {{profile: CallTree, baseline: CallTree | null} | null} */
    data = null;
    /** What follows from the data. @type {{key: string, upright: TreeNode, root: TreeNode, rows: import("./tree.js").Row[]} | null} */
    model = null;
    isEmpty = false;
    drawn = "";

    graph = new Flamegraph((node) => {
        go({ zoom: addressOf(node) });
        if (this.body.getBoundingClientRect().top < 0) this.element.scrollIntoView();
    });
    /** @type {Table<import("./tree.js").Row>} */
    table = new Table();
    exporter = new Exporter();
    display = segmented("Show as", [["", "Flamegraph"], ["table", "Table"]], (show) => go({ show }));
    inverted = button("Inverted", () => go({ inverted: view.inverted ? "" : "1", zoom: "" }),
        { title: "Start from the innermost frames, and show their callers below" });
    smalltalk = button("Smalltalk only", () => go({ smalltalk: view.smalltalk ? "" : "1", zoom: "" }),
        { title: "Count native frames towards the method that called them" });
    by = h("select", { "aria-label": "Grouping", change: (event) => go({ by: event.target.value, zoom: "" }) },
        ...GROUPS.map(([value, text]) => h("option", { value }, text)));
    search = searchBox("Search methods", (search) => adjust({ search }));
    matched = h("span", { class: "matched", role: "status" });
    resetZoom = button("Reset zoom", () => go({ zoom: "" }), { class: "link" });
    skipTrunk = h("span");
    summary = h("div", { class: "summary" });
    legend = h("div", { class: "row legend" });
    graphView = h("div", {},
        h("div", { class: "row caption" }, this.legend, h("span", { class: "spacer" }), this.skipTrunk, this.resetZoom,
            h("span", { class: "hint pointer" }, "Click a frame to zoom"),
            h("span", { class: "hint keys", id: "flamegraph-keys" }, "Arrows move · Enter zooms · Esc resets")),
        this.graph.element);
    body = h("div", { class: "body" });
    element = h("section", { class: "card profile", "aria-label": "Profile" },
        h("div", { class: "row toolbar sticky" }, this.display.element, this.inverted, this.smalltalk, this.by,
            h("div", { class: "search" }, this.search, this.matched), this.exporter.element),
        this.summary, this.body);

    /** @param {Source} source @param {import("../core/target.js").Context} context */
    show(source, context) {
        this.display.set(view.show === "table" ? "table" : "");
        this.inverted.disabled = view.show === "table";
        press(this.inverted, !!view.inverted);
        press(this.smalltalk, !!view.smalltalk);
        setValue(this.by, view.by);
        setValue(this.search, view.search);

        const { prefix, query, baseline } = source;
        const { by } = view;
        const redraw = () => {
            const profile = !this.loader.busy && this.data?.profile;
            const title = profile ? `${context.target.title} · ${span(profile)}` : "";
            this.element.setAttribute("aria-busy", `${this.loader.busy}`);
            this.exporter.show(profile ? { path: `${prefix}profile`, query: { ...query, by }, title } : null, context.status.formats);
            if (profile) this.draw();
        };
        const retry = () => {
            this.loader.cancel();
            this.show(source, context);
        };
        this.loader.run([prefix, query, baseline, by], async (signal) => {
            if (!this.data && !this.isEmpty) this.showState(loadingState("Reading the samples…"));
            const [after, before] = await Promise.all(
                [query, baseline].map((each) => each && fetchTree(`${prefix}calltree`, { ...each, by }, signal)));
            this.isEmpty = !after?.tree || (!!before && !before.tree);
            this.model = null;
            if (!after?.tree) this.showState(source.whenEmpty("range", after?.notes ?? []));
            else if (before && !before.tree) this.showState(source.whenEmpty("baseline", before.notes));
            else this.data = { profile: after.tree, baseline: before && before.tree };
        }, (error) => this.showState(errorState("The profile could not be read", error, retry))).then(redraw);
        if (this.loader.busy) redraw();
    }

    hide() {
        if (this.loader.busy) this.loader.cancel();
        this.exporter.closeViewer();
    }

    /** @param {HTMLElement} state */
    showState(state) {
        this.data = null;
        fill(this.summary);
        fill(this.matched);
        fill(this.body, state);
    }

    /** @param {NonNullable<ProfilePanel["data"]>} data */
    buildModel({ profile, baseline }) {
        const key = `${view.smalltalk}/${view.inverted}`;
        if (this.model?.key === key) return this.model;
        const upright = buildTree(profile, baseline, !!view.smalltalk);
        const rows = flatten(upright);
        fill(this.summary, ...summary(profile, baseline, rows));
        fill(this.legend, ...legend(rows, baseline !== null));
        this.drawn = "";
        return (this.model = { key, upright, root: view.inverted ? invert(upright) : upright, rows });
    }

    draw() {
        if (!this.data) return;
        const { profile, baseline } = this.data;
        const { upright, root, rows } = this.buildModel(this.data);
        const key = JSON.stringify([view.show, view.search, view.zoom]);
        if (key === this.drawn) return;
        this.drawn = key;

        const unit = unitOf(profile);
        const test = matcher(view.search);
        const found = view.search ? rows.filter((row) => test(row.name)) : rows;
        const names = new Set(found.map((row) => row.name));
        const matches = view.search ? (/** @type {string} */ name) => names.has(name) : null;
        const share = matches && matchedShare(upright, matches);
        fill(this.matched, share && (found.length === 0 ? "No match"
            : `${baseline ? `${percent(share.totalBefore)} → ` : ""}${percent(share.total)}`));
        this.matched.title = `The share of the ${unit.noun} under a matching frame`;

        if (view.show === "table") {
            this.table.show(baseline ? comparisonColumns() : profileColumns(unit), found);
            fill(this.body, found.length ? this.table.element : emptyState("No method matches",
                "Search for a part of a name, or a regular expression.", button("Clear the search", () => go({ search: "" }))));
            return;
        }
        if (this.graphView.parentNode !== this.body) fill(this.body, this.graphView);
        const focus = findAddress(root, view.zoom);
        this.resetZoom.hidden = focus === root;
        const fork = endOfTrunk(focus);
        const skip = () => {
            go({ zoom: addressOf(fork) });
            this.graph.canvas.focus({ preventScroll: true });
        };
        fill(this.skipTrunk, fork.depth - focus.depth >= LONG_TRUNK &&
            button(`Skip ${fork.depth - focus.depth} shared callers`, skip, { class: "link" }));
        this.graph.show({
            focus,
            colour: baseline ? changeColour : frameColour,
            describe: (node) => describeFrame(node, unit, baseline !== null, root !== upright),
        }, matches);
    }
}
