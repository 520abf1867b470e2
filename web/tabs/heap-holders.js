// What holds the instances of the view's class. A search takes the daemon seconds and much memory, so only the user repeats one.
import { requestJson } from "../core/api.js";
import { button, fill, h } from "../core/dom.js";
import { bytes, count, plural } from "../core/format.js";
import { emptyState, errorState, loadingState, warning } from "../core/notices.js";
import { moment } from "../core/time.js";
import { go, linkTo, view } from "../core/view.js";
import { meter } from "../parts/table.js";
import { save } from "../profile/export.js";
import { recordingOfClass } from "../profile/focus.js";

/**
 * @typedef {import("../core/api.js").Vm} Vm
 * @typedef {{steps: string[], instances: number, bytes: number}} Path
 * @typedef {{pid: number, time: number, notes: string[], instances: number, bytes: number, unreachable_instances: number,
 *     unreachable_bytes: number, paths: Path[]}} Paths
 */

const FIRST_PATHS = 8;
/** The daemon may wait for its turn, and then takes up to a minute. */
const PATIENCE = { silence: 100 };

/** @param {Vm} vm */
const heapOf = (vm) => `vms/${encodeURIComponent(vm.id)}/heap`;

/** @param {Vm} vm */
export const saveRetained = (vm) => save({ path: heapOf(vm), query: { retained: 1 } }, "flamegraph", PATIENCE);

/** @param {Path} path @param {number} total */
const pathRow = (path, total) => h("li", {}, h("span", {}, meter(bytes(path.bytes), path.bytes / total)),
    h("span", { class: "muted" }, plural(path.instances, "instance")),
    h("code", {}, h("strong", {}, path.steps[0]), path.steps.slice(1).map((step) => ` › ${step}`).join("")));

export class HoldersPane {
    question = "";
    className = "";
    /** The VM that was asked. What it answered stays after it has ended. @type {Vm | undefined} */
    vm;
    /** The one that a new search would ask. @type {Vm | undefined} */
    source;
    asking = new AbortController();

    title = h("h3");
    allocators = h("a", {}, "Record what allocates them");
    again = button("Search again", () => this.ask());
    body = h("div", { role: "status" });
    element = h("section", { class: "holders", "aria-label": "Holders", hidden: true },
        h("div", { class: "row" }, this.title, h("span", { class: "spacer" }), this.allocators, this.again,
            button("Close", () => go({ holders: "" }))),
        this.body);

    /** @param {Vm | undefined} source */
    show(source) {
        const question = JSON.stringify([view.vm, view.pid, view.image, view.label, view.holders]);
        const isNew = question !== this.question || (!this.vm && !!source);
        this.question = question;
        this.source = source;
        this.className = view.holders;
        this.element.hidden = !view.holders;
        this.again.hidden = this.allocators.hidden = !source;
        this.allocators.href = linkTo(recordingOfClass(view.holders, "retained"));
        if (isNew) this.ask();
    }

    async ask() {
        this.asking.abort();
        const { signal } = (this.asking = new AbortController());
        this.vm = this.source;
        if (!this.className) return;
        fill(this.title, "What holds ", h("code", {}, this.className));
        this.element.scrollIntoView({ block: "center" });
        if (!this.vm) return fill(this.body, emptyState("Holders are found in one running VM", "Choose one in the list."));
        fill(this.body, loadingState("Following the references. The VM keeps running."));
        try {
            const reply = await requestJson(heapOf(this.vm), { paths: this.className }, { ...PATIENCE, signal });
            if (!signal.aborted) this.draw(reply, FIRST_PATHS);
        } catch (error) {
            if (!signal.aborted) fill(this.body, errorState("The holders could not be found", error, () => this.ask()));
        }
    }

    /** @param {Paths} reply @param {number} limit */
    draw(reply, limit) {
        fill(this.body,
            h("p", { class: "muted" }, `In pid ${reply.pid} at ${moment(reply.time)}: ${count(reply.instances)} alive, in ${bytes(reply.bytes)}. ` +
                `Unreachable, or held only weakly: ${count(reply.unreachable_instances)}, in ${bytes(reply.unreachable_bytes)}.`),
            h("ol", {}, ...reply.paths.slice(0, limit).map((path) => pathRow(path, reply.bytes))),
            reply.paths.length > limit &&
                button(`Show more of the ${count(reply.paths.length)} paths`, () => this.draw(reply, limit * 5), { class: "link" }),
            reply.notes.length > 0 && warning(reply.notes.join(" ")));
    }
}
