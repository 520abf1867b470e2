// One profile, or two compared, as a flamegraph or a table.
import { Loader } from "../core/api.js";
import { button, fill, h, press, searchBox, segmented, setValue } from "../core/dom.js";
import { emptyState, errorState, loadingState, sentence, warning } from "../core/notices.js";
import { span } from "../core/time.js";
import { adjust, go, view } from "../core/view.js";
import { outermostMatches, sharedCallers } from "../flamegraph/layout.js";
import { methodOf } from "../flamegraph/names.js";
import { searchAmong } from "../flamegraph/search.js";
import { CLASS_HINT, DetailSwitches } from "../parts/details.js";
import { Table } from "../parts/table.js";
import { hasSource, showSource, SourcePane } from "../source/pane.js";
import { CallersHeading, noSuchMethod, showCallers } from "./callers.js";
import { changeColour, frameColour } from "./colours.js";
import { columnsOf } from "./columns.js";
import { downloadOf, Exporter } from "./export.js";
import { Flamegraph } from "./flamegraph.js";
import { classInFocus, FocusBar, focusOn, nothingInFocus, patternOfName, patternOfSearch } from "./focus.js";
import { SHARE, TIME } from "./measure.js";
import { buildModel, modelKey } from "./model.js";
import { canShowClasses, filters, read } from "./reading.js";
import { describeFrame, describeWeight, legend, summary } from "./summary.js";
import { addressOf, findAddress } from "./tree.js";

/**
 * @typedef {import("./model.js").Model} Model
 * @typedef {import("./reading.js").Source} Source
 * @typedef {import("./tree.js").TreeNode} TreeNode
 */

const GROUPS = [["", "No grouping"], ["process", "By Process"], ["vm", "By VM"], ["thread", "By thread"], ["cpu", "By CPU"]];

/** What the controls ask for. It stays the same where a window that follows the clock has only moved on. @param {Source} source */
function questionOf({ prefix, query, baseline }) {
    const asked = view.range || view.window ? query : { ...query, from: view.last, to: "" };
    return JSON.stringify([prefix, asked, baseline, filters()]);
}

export class ProfilePanel {
    loader = new Loader();
    /** The one that the profile, or the state in its place, answers. */
    question = "";
    /** @type {import("./reading.js").Reading | null} */
    reading = null;
    /** @type {{question: string, reading: import("./reading.js").Reading} | null} */
    lastRead = null;
    /** @type {{key: string, model: Model} | null} */
    built = null;
    isEmpty = false;
    drawn = "";

    graph = new Flamegraph((node, choice) => {
        const isMethodChosen = choice && hasSource(node);
        if (isMethodChosen && (choice.shiftKey || node === this.graph.scene?.zoomed)) return showSource(node.name);
        go({ zoom: addressOf(node), source: view.source && isMethodChosen ? node.name : view.source });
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
    details = new DetailSwitches();
    classes = button("Class", () => go({ classes: view.classes ? "" : "1", zoom: "", focus: view.classes && classInFocus() ? "" : view.focus }),
        { title: CLASS_HINT });
    search = searchBox("Search methods", (search) => adjust({ search }));
    matched = h("span", { class: "matched", role: "status" });
    focusBar = new FocusBar();
    measure = segmented("Compare by", [["", "Share"], ["time", "Time"]], (measure) => go({ measure }));
    aboutMeasure = h("span", { class: "muted" });
    measureBar = h("div", { class: "row setting" }, h("strong", {}, "Compare by"), this.measure.element, this.aboutMeasure);
    notUpdated = h("div", { class: "not-updated", role: "status" });
    summary = h("div", { class: "summary" });
    callers = new CallersHeading();
    legend = h("div", { class: "row legend" });
    offers = h("div", { class: "row offers" });
    pointerHint = h("span", { class: "hint pointer" }, "Click a frame to zoom, and again for its source");
    graphView = h("div", {},
        h("div", { class: "row caption" }, this.legend, h("span", { class: "spacer" }), this.offers,
            this.pointerHint,
            h("span", { class: "hint keys", id: "flamegraph-keys" }, "Arrows move · Enter zooms · Shift+Enter shows the source · Esc resets")),
        this.graph.element);
    body = h("div", { class: "body", tabindex: -1 });
    sourcePane = new SourcePane(this.body);
    element = h("section", { class: "card profile", "aria-label": "Profile" },
        h("div", { class: "row toolbar sticky" }, this.display.element, this.inverted, this.smalltalk, this.by,
            h("div", { class: "search" }, this.search, this.matched), this.exporter.element),
        this.focusBar.element, this.measureBar, this.notUpdated,
        h("div", { class: "overview" }, this.details.element, this.summary), this.callers.element,
        h("div", {}, this.body, this.sourcePane.element));

    /** @param {Source} source @param {import("../core/target.js").Context} context */
    show(source, context) {
        this.showControls(source.baseline !== null);
        const isLastCopy = !!source.isGone && !!this.reading;
        this.smalltalk.disabled = this.by.disabled = this.exporter.menu.inert = isLastCopy;
        this.details.show(isLastCopy);
        this.classes.disabled = isLastCopy;
        const question = questionOf(source);
        const redraw = () => {
            const { reading } = this;
            this.element.setAttribute("aria-busy", `${this.loader.busy}`);
            this.exporter.show(reading && downloadOf(source.prefix, reading, context.target.title), context.status.formats);
            if (reading) this.draw(reading);
            this.sourcePane.show(reading || this.loader.busy
                ? { prefix: source.prefix, question, reading, canRecord: context.target.running.length > 0 } : null);
            if (!this.loader.busy) this.element.style.minHeight = "";
        };
        const retry = () => {
            this.question = "";
            this.loader.cancel();
            this.show(source, context);
        };
        this.loader.run([source.prefix, source.query, source.baseline, filters()], async (signal) => {
            if (question !== this.question) {
                // The page would jump if it shrank meanwhile.
                this.element.style.minHeight = this.element.offsetHeight ? `${Math.min(this.element.offsetHeight, innerHeight)}px` : "";
                this.showState(loadingState("Reading the samples…"));
            }
            this.question = question;
            const result = await read(source, signal);
            this.isEmpty = "empty" in result;
            if ("empty" in result)
                return this.showState(result.isFilteredOut ? nothingInFocus(result) : source.whenEmpty(result.empty, result.notes));
            this.reading = result;
            this.lastRead = { question, reading: result };
            this.built = null;
            fill(this.notUpdated);
        }, (error) => {
            // It may be the only copy, as of a recording that the daemon has lost.
            if (this.lastRead?.question === question && !this.isEmpty) this.reading = this.lastRead.reading;
            if (!this.reading) return this.showState(errorState("The profile could not be read", error, retry));
            fill(this.notUpdated, warning(`This is still the profile of ${span(this.reading.profile)}, as it was read before. ${sentence(error)}`));
        }).then(redraw);
        if (this.loader.busy) redraw();
    }

    hide() {
        if (this.loader.busy) this.loader.cancel();
        this.exporter.closeViewer();
        this.sourcePane.hide();
    }

    /** @param {boolean} comparing */
    showControls(comparing) {
        this.display.set(view.show === "table" ? "table" : "");
        this.inverted.disabled = view.show === "table" || !!view.callers;
        press(this.inverted, !!view.inverted && !this.inverted.disabled);
        press(this.smalltalk, !!view.smalltalk);
        press(this.classes, !!view.classes);
        if (!canShowClasses()) this.classes.remove();
        else if (!this.classes.parentNode) this.details.element.append(this.classes);
        setValue(this.by, view.by);
        setValue(this.search, view.search);
        this.focusBar.show();
        this.measureBar.hidden = !comparing;
        this.measure.set(view.measure === "time" ? "time" : "");
        this.aboutMeasure.textContent = (view.measure === "time" ? TIME : SHARE).about;
        if (!this.reading) this.callers.show("");
    }

    /** @param {HTMLElement} state */
    showState(state) {
        this.reading = this.built = null;
        for (const element of [this.notUpdated, this.summary, this.matched]) fill(element);
        this.callers.show("");
        fill(this.body, state);
    }

    /** @param {import("./reading.js").Reading} reading */
    modelOf(reading) {
        if (this.built?.key === modelKey()) return this.built.model;
        const model = buildModel(reading);
        this.built = { key: modelKey(), model };
        fill(this.summary, ...summary(model));
        fill(this.legend, ...legend(model));
        const method = view.callers && model.root;
        this.callers.show(method ? `Total ${describeWeight(model, method.total, method.totalBefore)}` : "");
        this.drawn = "";
        return model;
    }

    /** @param {import("./reading.js").Reading} reading */
    draw(reading) {
        const model = this.modelOf(reading);
        const key = JSON.stringify([view.show, view.search, view.zoom]);
        if (key === this.drawn) return;
        this.drawn = key;

        const names = model.rows.map((row) => row.name);
        const search = searchAmong(view.search, names);
        const found = new Set(view.search ? names.filter(search.matches) : names);
        this.showMatched(model, found, search.isPattern);
        if (!model.root) fill(this.body, noSuchMethod());
        else if (view.show === "table") this.drawTable(model, view.callers ? model.root.children() : model.rows, found);
        else this.drawGraph(model, model.root, found);
    }

    /** @param {Model} model @param {Set<string>} found @param {boolean} isPattern */
    showMatched({ upright, baseline, measure, unit }, found, isPattern) {
        const nodes = view.search ? outermostMatches(upright, (node) => found.has(node.name)) : [];
        /** @param {"total" | "totalBefore"} key */
        const sum = (key) => measure.value(nodes.reduce((weight, node) => weight + node[key], 0));
        fill(this.matched, !!view.search && (nodes.length === 0 ? "No match" : `${baseline ? `${sum("totalBefore")} → ` : ""}${sum("total")}`));
        this.matched.classList.toggle("as-pattern", isPattern && nodes.length > 0);
        this.matched.title = `The profile’s ${unit.noun} under a matching frame.` +
            (isPattern ? " No name contains the text, so it is read as a regular expression." : "");
    }

    /** @param {Model} model @param {import("./tree.js").Row[]} all @param {Set<string>} found */
    drawTable(model, all, found) {
        const rows = all.filter((row) => found.has(row.name));
        this.table.show(columnsOf(model), rows);
        fill(this.body, rows.length ? this.table.element
            : all.length ? emptyState("No method matches", "Search for a part of a name, or a regular expression.",
                button("Clear the search", () => go({ search: "" })))
            : emptyState("No callers", "It is the outermost frame of every sample that holds it."));
    }

    /** @param {Model} model @param {TreeNode} root @param {Set<string>} found */
    drawGraph(model, root, found) {
        if (this.graphView.parentNode !== this.body) fill(this.body, this.graphView);
        const zoomed = findAddress(root, view.zoom);
        this.showOffers(zoomed, view.search ? model.rows.filter((row) => found.has(row.name)) : []);
        this.graph.show({
            zoomed,
            colour: model.baseline ? (node) => changeColour(node.totalBefore, node.total) : frameColour,
            describe: (node) => describeFrame(model, node),
            matches: view.search ? (node) => found.has(node.name) && (node !== root || !!view.callers) : null,
        });
    }

    /** The next steps from what is zoomed or searched. @param {TreeNode} zoomed @param {import("./tree.js").Row[]} matches */
    showOffers(zoomed, matches) {
        const patternOfMatches = patternOfSearch(view.search, matches.map(({ name }) => name));
        const isOneMethod = matches.length > 0 && matches.every((row) => hasSource(row) && methodOf(row.name) === methodOf(matches[0].name));
        /** @type {(label: string, step: () => void) => HTMLElement} */
        const offer = (label, step) => button(label, () => {
            this.graph.canvas.focus({ preventScroll: true });
            step();
        }, { class: "link", "data-key": label });
        const shared = sharedCallers(zoomed);
        const isZoomed = zoomed.parent !== null;
        // The offers then take its room, and one of them is the source.
        this.pointerHint.hidden = isZoomed;
        fill(this.offers,
            shared && offer(shared.offer, () => go({ zoom: addressOf(shared.last) })),
            isOneMethod ? offer("Source of the match", () => showSource(matches.length > 1 ? methodOf(matches[0].name) : matches[0].name))
                : hasSource(zoomed) && offer("Source of this frame", () => showSource(zoomed.name)),
            isZoomed && zoomed.kind !== "group" && offer("Callers of this frame", () => showCallers(zoomed.name)),
            patternOfMatches ? offer("Focus on the matches", () => focusOn(patternOfMatches))
                : isZoomed && offer("Focus on this frame", () => focusOn(patternOfName(zoomed.name))),
            isZoomed && offer("Reset zoom", () => go({ zoom: "" })));
    }
}
