// Zoom, search and tooltips of a flamegraph. It replaces the fixed picture with one drawn from #data.
// Names come from other people's images: they go into the document through textContent only.
"use strict";
(() => {
    /** @typedef {{name: string, kind: string, colour: string, place: string}} FrameSymbol */
    /**
     * @typedef {object} Frame
     * @property {number} index in depth-first order, with 0 for the top
     * @property {FrameSymbol} symbol
     * @property {Frame | undefined} parent
     * @property {number} depth
     * @property {number} start the weight to its left
     * @property {number} total
     * @property {number} own
     * @property {number} interpreted
     * @property {{before: number, after: number, colour: string} | undefined} change in a comparison, in percent
     */
    /**
     * @typedef {object} Data
     * @property {string} unit
     * @property {number} rate
     * @property {number} one the weight of one unit, which is more than 1 where samples have fractions
     * @property {number} threshold frames of less weight are left out
     * @property {number} top
     * @property {number} margin
     * @property {number} row
     * @property {number[][]} nodes [symbol, depth, start, total, own, interpreted], depth first; in a comparison
     *     also [before, after, colour]
     * @property {string[][]} symbols [name, kind, colour, place]
     */

    const SVG = "http://www.w3.org/2000/svg";
    const HTML = "http://www.w3.org/1999/xhtml";
    const TEXT_INSET = 4;
    const NARROWEST_PIXELS = 0.4;
    const MOST_DRAWN = 15000;
    const FOOTER_HEIGHT = 48;

    /** @param {number} part @param {number} whole */
    const percent = (part, whole) => `${((100 * part) / whole).toFixed(2)}%`;

    /** @param {string} id */
    const byId = (id) => /** @type {Element} */ (document.getElementById(id));

    /**
     * @param {Node} parent
     * @param {string} namespace
     * @param {string} tag
     * @param {Record<string, string | number>} attributes
     * @param {string} [text]
     */
    function add(parent, namespace, tag, attributes, text) {
        const element = document.createElementNS(namespace, tag);
        for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
        if (text) element.textContent = text;
        return /** @type {HTMLElement & SVGTextElement} */ (parent.appendChild(element));
    }

    /** @type {Data} */
    const data = JSON.parse(byId("data").textContent ?? "");
    const symbols = data.symbols.map(([name, kind, colour, place]) => ({ name, kind, colour, place }));
    /** @type {Frame[]} */
    const lastAtDepth = [];
    const frames = data.nodes.map(([symbol, depth, start, total, own, interpreted, before, after, rgb], index) => {
        const change = rgb === undefined ? undefined : { before, after, colour: `#${rgb.toString(16).padStart(6, "0")}` };
        const parent = lastAtDepth[depth - 1];
        lastAtDepth[depth] = { index, symbol: symbols[symbol], parent, depth, start, total, own, interpreted, change };
        return lastAtDepth[depth];
    });
    const all = frames[0];

    const root = document.documentElement;
    const graph = byId("frames");
    const header = byId("header");
    const tools = add(add(header, SVG, "foreignObject", { width: "100%", height: 40 }), HTML, "div", { id: "tools" });
    const matched = add(tools, HTML, "span", { id: "matched", role: "status" });
    const reset = add(tools, HTML, "button", { id: "reset" }, "Reset zoom");
    const search = /** @type {HTMLInputElement} */ (/** @type {HTMLElement} */ (
        add(tools, HTML, "input", { id: "search", type: "search", placeholder: "Search  ( / )", "aria-label": "Search" })
    ));
    const smallest = all.change ? percent(data.threshold, all.total) : `${data.threshold} ${data.unit}`;
    const omitted = data.threshold > 1 ? ` · Frames of under ${smallest} are left out` : "";
    const hint = add(root, SVG, "text", { id: "hint", x: data.margin },
        `Click a frame to zoom, or use the arrow keys and Enter · Esc goes back · Search takes text or a regular expression${omitted}`);
    const overlay = add(root, SVG, "foreignObject", { width: "100%", height: "100%" });
    const tooltip = add(overlay, HTML, "div", { id: "tooltip", role: "tooltip", hidden: "" });
    const legends = [...header.querySelectorAll(".legend")];

    let focus = all;
    let cursor = all;
    /** @type {Set<FrameSymbol> | undefined} */
    let matches;
    /** @type {Map<Frame, Element>} */
    const drawn = new Map();

    const ruler = add(graph, SVG, "text", {}, "m".repeat(100));
    const characterWidth = ruler.getComputedTextLength() / 100 || 6.65;

    /** @param {number} weight */
    function amount(weight) {
        const units = weight / data.one;
        const number = units.toLocaleString("en-US", units < 1 ? { maximumSignificantDigits: 3 } : {});
        const count = `${number} ${units === 1 ? data.unit.slice(0, -1) : data.unit}`;
        if (data.unit === "bytes" || (data.unit === "samples" && !data.rate)) return count;
        const seconds = units / (data.unit === "samples" ? data.rate : 1e6);
        const time = seconds < 1 ? `${(seconds * 1000).toFixed(1)} ms` : `${seconds.toFixed(2)} s`;
        return data.unit === "samples" ? `${time} · ${count}` : time;
    }

    /**
     * Where a method's name does not fit, its selector says more than its class.
     * @param {string} name
     * @param {number} room in characters
     */
    function shorten(name, room) {
        /** @param {string} text */
        const columns = (text) => text.length + (text.match(/[\u1100-\u115f\u2e80-\ud7a3\uff00-\uff60]/g)?.length ?? 0);
        if (columns(name) <= room) return name;
        const split = name.indexOf(">>");
        const spare = room - 1 - (name.length - split);
        if (split > 0 && spare >= 3 && columns(name) === name.length) return `${name.slice(0, spare)}…${name.slice(split)}`;
        const characters = [...name].slice(0, room - 1);
        while (columns(characters.join("")) >= room) characters.pop();
        return `${characters.join("")}…`;
    }

    /** @param {Frame} frame @param {number} x @param {number} width */
    function drawFrame(frame, x, width) {
        const y = frame.depth * data.row;
        const classes = [frame.depth < focus.depth && "caller", matches?.has(frame.symbol) && "match"];
        const group = add(graph, SVG, "g", {
            class: classes.filter(Boolean).join(" "), "data-index": frame.index, "aria-label": frame.symbol.name,
        });
        add(group, SVG, "rect", {
            x, y, width: width > 2 ? width - 1 : width, height: data.row - 1, rx: 2, fill: (frame.change ?? frame.symbol).colour,
        });
        const room = Math.floor((width - 2 * TEXT_INSET) / characterWidth);
        if (room >= 3) add(group, SVG, "text", { x: x + TEXT_INSET, y: y + data.row - 5.5 }, shorten(frame.symbol.name, room));
        drawn.set(frame, group);
    }

    function draw() {
        root.removeAttribute("viewBox");
        root.setAttribute("width", "100%");
        const width = Math.max(root.getBoundingClientRect().width - 2 * data.margin, 100);
        const scale = width / focus.total;
        let end = focus.index + 1;
        while (end < frames.length && frames[end].depth > focus.depth) end++;
        let shown = frames.slice(focus.index, end);
        for (let least = NARROWEST_PIXELS; least < width; least *= 2) {
            shown = shown.filter((frame) => frame.total * scale >= least);
            if (shown.length <= MOST_DRAWN) break;
        }

        graph.replaceChildren();
        drawn.clear();
        graph.classList.toggle("searching", matches !== undefined);
        for (let caller = focus.parent; caller; caller = caller.parent) drawFrame(caller, data.margin, width);
        for (const frame of shown) drawFrame(frame, data.margin + (frame.start - focus.start) * scale, frame.total * scale);

        const rows = 1 + shown.reduce((deepest, frame) => Math.max(deepest, frame.depth), 0);
        const bottom = data.top + rows * data.row;
        // Never shrink under the reader: the page would jump.
        root.setAttribute("height", String(Math.max(bottom + FOOTER_HEIGHT, scrollY + innerHeight)));
        hint.setAttribute("y", String(bottom + FOOTER_HEIGHT / 2));
        reset.hidden = focus === all;
        tooltip.hidden = true;
    }

    /** @param {Frame} frame */
    function zoom(frame) {
        focus = cursor = frame;
        if (frame === all) scrollTo(0, 0);
        draw();
    }

    /** @param {((symbol: FrameSymbol) => boolean) | undefined} test */
    function highlight(test) {
        matches = test && new Set(symbols.filter((symbol) => symbol !== all.symbol && test(symbol)));
        // A match below another is already counted.
        let weight = 0;
        let covered = 0;
        for (const frame of frames) {
            if (frame.start >= covered && matches?.has(frame.symbol)) {
                weight += frame.total;
                covered = frame.start + frame.total;
            }
        }
        matched.textContent = !matches ? "" : weight ? `${percent(weight, all.total)} matched` : "No match";
        draw();
    }

    /** Names are full of [], + and *, so the text as typed comes before its reading as a pattern. */
    function runSearch() {
        const text = search.value;
        if (!text) return highlight(undefined);
        const ignoresCase = text === text.toLowerCase();
        /** @param {FrameSymbol} symbol */
        const contains = ({ name }) => (ignoresCase ? name.toLowerCase() : name).includes(text);
        if (symbols.some(contains)) return highlight(contains);
        try {
            const pattern = new RegExp(text, ignoresCase ? "i" : "");
            highlight(({ name }) => pattern.test(name));
        } catch {
            highlight(contains);
        }
    }

    /** @param {{before: number, after: number}} change */
    function describeChange({ before, after }) {
        const points = `${after < before ? "−" : "+"}${Math.abs(after - before).toFixed(2)} points`;
        return `Before ${before.toFixed(2)}% · After ${after.toFixed(2)}% · ${points}`;
    }

    /** @param {Frame} frame @param {number} x @param {number} y in the window */
    function showTooltip(frame, x, y) {
        const { change, symbol: { name, kind, place } } = frame;
        const kindTitle = legends.find((legend) => legend.getAttribute("data-kind") === kind)?.querySelector("tspan");
        const ofZoom = focus !== all && frame.depth > focus.depth ? ` · ${percent(frame.total, focus.total)} of the zoom` : "";
        const lines = [
            ["name", name],
            ["about", [kindTitle?.textContent, place].filter(Boolean).join(" · ")],
            ["", change ? describeChange(change) : `Total ${percent(frame.total, all.total)} · ${amount(frame.total)}${ofZoom}`],
            ["", frame.own && !change ? `Own ${percent(frame.own, all.total)} · ${amount(frame.own)}` : ""],
            ["about", frame.interpreted ? `Interpreted, not jitted: ${amount(frame.interpreted)}` : ""],
        ];
        tooltip.replaceChildren();
        for (const [style, text] of lines) if (text) add(tooltip, HTML, "div", { class: style }, text);
        tooltip.hidden = false;
        const box = tooltip.getBoundingClientRect();
        const left = Math.max(0, Math.min(x + 12, root.getBoundingClientRect().width - box.width - 8));
        const top = y + 18 + box.height < innerHeight ? y + 18 : y - 10 - box.height;
        tooltip.style.left = `${left + scrollX}px`;
        tooltip.style.top = `${top + scrollY}px`;
    }

    /** @param {string} key */
    function moveCursor(key) {
        const row = [...drawn.keys()].filter((frame) => frame.depth === cursor.depth);
        const callees = [...drawn.keys()].filter((frame) => frame.parent === cursor);
        /** @type {Record<string, Frame | undefined>} */
        const targets = {
            ArrowUp: cursor.parent,
            ArrowDown: callees.sort((a, b) => b.total - a.total)[0],
            ArrowLeft: row[row.indexOf(cursor) - 1],
            ArrowRight: row[row.indexOf(cursor) + 1],
        };
        drawn.get(cursor)?.classList.remove("cursor");
        cursor = targets[key] ?? cursor;
        const element = drawn.get(cursor);
        if (!element) return;
        element.classList.add("cursor");
        const { top, bottom } = element.getBoundingClientRect();
        scrollBy(0, Math.min(top - data.top, 0) + Math.max(bottom + FOOTER_HEIGHT - innerHeight, 0));
        const box = element.getBoundingClientRect();
        showTooltip(cursor, box.left, box.top);
    }

    /** @param {Event} event */
    function frameAt(event) {
        const index = /** @type {Element} */ (event.target).closest("[data-index]")?.getAttribute("data-index");
        return index ? frames[Number(index)] : undefined;
    }

    root.addEventListener("click", (event) => {
        const frame = frameAt(event);
        if (frame) zoom(frame);
    });
    root.addEventListener("mousemove", (event) => {
        const frame = frameAt(event);
        if (frame) showTooltip(frame, event.clientX, event.clientY);
        else tooltip.hidden = true;
    });
    root.addEventListener("mouseleave", () => (tooltip.hidden = true));
    reset.addEventListener("click", () => zoom(all));
    search.addEventListener("input", runSearch);
    let legendX = data.margin;
    for (const legend of legends) {
        // The file could only guess the width of the text.
        legend.setAttribute("transform", legend.getAttribute("transform")?.replace(/\d+/, String(legendX)) ?? "");
        legendX += Math.round(legend.getBoundingClientRect().width) + 24;
        legend.addEventListener("click", () => {
            search.value = "";
            const kind = legend.getAttribute("data-kind");
            const isShown = matches?.size && symbols.every((symbol) => matches?.has(symbol) === (symbol.kind === kind));
            highlight(isShown ? undefined : (symbol) => symbol.kind === kind);
        });
    }
    addEventListener("keydown", (event) => {
        const isTyping = event.target === search;
        if (event.key === "Escape" && (matches || isTyping)) {
            search.value = "";
            search.blur();
            highlight(undefined);
        } else if (event.key === "Escape") zoom(all);
        else if ((event.key === "/" && !isTyping) || (event.key === "f" && (event.ctrlKey || event.metaKey))) search.focus();
        else if (event.key === "Enter" && isTyping) search.blur();
        else if (event.key === "Enter" && event.target !== reset) zoom(cursor);
        else if (event.key.startsWith("Arrow") && !isTyping && !event.altKey) moveCursor(event.key);
        else return;
        event.preventDefault();
    });
    addEventListener("scroll", () => header.setAttribute("transform", `translate(0 ${scrollY})`));
    addEventListener("resize", draw);
    draw();
})();
