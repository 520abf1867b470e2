// The VMs, present and past. The runs of one image stand together, and the image itself can be chosen.
import { button, fill, h, searchBox } from "../core/dom.js";
import { fileName, plural } from "../core/format.js";
import { NO_TARGET, vmName } from "../core/target.js";
import { moment, span } from "../core/time.js";
import { linkTo, view } from "../core/view.js";
import { timesFor } from "./selection.js";

/** @typedef {import("../core/api.js").Vm} Vm */

const FEW_RUNS = 4;
const MOST_IMAGES = 100;

/**
 * @param {Partial<import("../core/view.js").View>} target
 * @param {Vm[]} vms that it stands for
 * @param {string} kind
 * @param {import("../core/dom.js").Child[]} children
 */
function entry(target, vms, kind, ...children) {
    const chosen = { ...NO_TARGET, ...target };
    const current = /** @type {const} */ (["vm", "pid", "image", "label"]).every((key) => chosen[key] === view[key]);
    const attributes = { href: linkTo(current ? chosen : { ...chosen, ...timesFor(vms) }), "aria-current": current && "true",
        "data-key": JSON.stringify(target) };
    return h("a", { class: `entry ${kind}`, ...attributes }, ...children);
}

/** @param {Vm} vm */
function runEntry(vm) {
    const running = vm.ended === null;
    const state = !running ? "ended" : vm.status === "sampled" ? "running" : "limited";
    return entry({ vm: vm.id }, [vm], "run",
        h("span", { class: `dot ${state}`, title: running ? vm.status : "ended" }),
        h("span", {}, `pid ${vm.pid}`),
        h("small", { title: span({ from: vm.started, to: vm.ended ?? vm.started }) },
            vm.ended === null ? `since ${moment(vm.started).replace(/:\d\d$/, "")}`
                : `${vm.is_end_unknown ? "last seen" : "until"} ${moment(vm.ended).replace(/:\d\d$/, "")}`));
}

export class Sidebar {
    /** @type {Vm[]} */
    vms = [];
    /** @type {Set<string>} */
    unfolded = new Set();
    drawn = "";
    filter = searchBox("Filter VMs", () => this.draw());
    list = h("div", { class: "entries", click: (event) => event.target.closest("a") && this.setOpen(false) });
    /** It shows only on a narrow screen. @type {HTMLButtonElement} */
    opener = button("", () => this.setOpen(this.opener.getAttribute("aria-expanded") !== "true"),
        { class: "pick-vm", "aria-expanded": "false" });
    element = h("nav", { class: "sidebar", "aria-label": "VMs" }, this.opener, this.filter, this.list);

    /** @param {boolean} isOpen */
    setOpen(isOpen) {
        this.opener.setAttribute("aria-expanded", `${isOpen}`);
    }

    /** @param {Vm[]} vms */
    show(vms) {
        this.vms = vms;
        // Replacing an entry between the press and the release of the mouse would swallow the click.
        const key = linkTo({}) + vms.map((vm) => [vm.id, vm.image, vm.status, vm.ended]).join();
        if (key !== this.drawn) this.draw();
        this.drawn = key;
    }

    /** Running ones first, then the latest. */
    groups() {
        const wanted = this.filter.value.toLowerCase();
        /** @type {Map<string, Vm[]>} */
        const groups = new Map();
        const latestFirst = [...this.vms].sort((a, b) => (b.ended ?? 1e10) - (a.ended ?? 1e10) || b.started - a.started);
        for (const vm of latestFirst) {
            const labels = Object.entries(vm.labels).map((pair) => pair.join("="));
            if (![vm.image, vm.pid, vm.user, vm.container, ...labels].join(" ").toLowerCase().includes(wanted)) continue;
            if (!groups.get(vm.image)?.push(vm)) groups.set(vm.image, [vm]);
        }
        return [...groups.values()];
    }

    /** @param {Vm[]} runs */
    drawGroup(runs) {
        const { image } = runs[0];
        const hasNamesake = this.vms.some((vm) => vm.image !== image && fileName(vm.image) === fileName(image));
        const shown = runs.filter((vm, index) => this.unfolded.has(image) || index < FEW_RUNS || vm.id === view.vm);
        const name = h("strong", { title: image }, vmName(runs[0]));
        const unfold = () => {
            this.unfolded.add(image);
            this.draw();
        };
        return h("div", { class: "group" },
            image ? entry({ image }, this.vms.filter((vm) => vm.image === image), "image", name, h("small", {}, plural(runs.length, "run")))
                : h("div", { class: "entry" }, name),
            hasNamesake && h("small", { class: "folder", title: image }, `in ${image.split("/").slice(-3, -1).join("/") || "/"}`),
            ...shown.map(runEntry),
            shown.length < runs.length && button(`${runs.length - shown.length} more`, unfold, { class: "link" }));
    }

    draw() {
        const groups = this.groups();
        const running = this.vms.filter((vm) => vm.ended === null).length;
        /** @type {(title: string, members: Vm[][]) => import("../core/dom.js").Child[]} */
        const section = (title, members) => [
            members.length > 0 && h("h2", {}, title),
            ...members.slice(0, MOST_IMAGES).map((runs) => this.drawGroup(runs)),
            members.length > MOST_IMAGES && h("p", {}, `${members.length - MOST_IMAGES} more images. Filter to find one.`),
        ];
        this.opener.textContent = `Choose a VM (${running} running)`;
        fill(this.list,
            entry({}, this.vms, "image", h("strong", {}, "All VMs"), h("small", {}, `${running} running`)),
            ...section("Running", groups.filter((runs) => runs[0].ended === null)),
            ...section("Ended", groups.filter((runs) => runs[0].ended !== null)),
            groups.length === 0 && h("p", {}, this.vms.length ? "No image, pid, user or label matches." : "No VMs yet."));
    }
}
