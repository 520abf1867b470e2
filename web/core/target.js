// Which VMs the view is about.
import { fileName } from "./format.js";
import { view } from "./view.js";

/**
 * @typedef {import("./api.js").Vm} Vm
 * @typedef {{query: import("./api.js").Query, title: string, vms: Vm[], running: Vm[]}} Target
 * @typedef {{status: import("./api.js").Status, target: Target}} Context what a tab is shown with
 * @typedef {{element: HTMLElement, show(context: Context): void, hide(): void}} Tab
 */

/** The part of the view to clear when another target is chosen. */
export const NO_TARGET = { vm: "", pid: "", image: "", label: "", zoom: "", recording: "", growth: "", watch: "", holders: "", callers: "", source: "" };

/** @param {Vm} vm */
export const vmName = (vm) => fileName(vm.image || vm.executable) || "Unknown image";

/** @param {Vm[]} vms @param {string} label KEY=VALUE */
export const withLabel = (vms, label) => vms.filter((vm) => Object.entries(vm.labels).some((pair) => pair.join("=") === label));

/** @param {Vm[]} all @returns {Target} */
export function findTarget(all) {
    /** @type {(query: Target["query"], title: string, vms: Vm[]) => Target} */
    const target = (query, title, vms) => ({ query, title, vms, running: vms.filter((vm) => vm.ended === null) });
    if (view.vm || view.pid) {
        const vms = all.filter((vm) => (view.vm ? vm.id === view.vm : `${vm.pid}` === view.pid));
        const title = vms.length ? vmName(vms[vms.length - 1]) : "Unknown VM";
        return target(view.vm ? { vm: view.vm } : { pid: view.pid }, title, vms);
    }
    if (view.image) {
        const vms = all.filter((vm) => vm.image === view.image || fileName(vm.image) === view.image);
        // The daemon takes a glob.
        return target({ image: view.image.replace(/[\\*?[]/g, "\\$&") }, fileName(view.image), vms);
    }
    if (view.label) return target({ label: view.label }, view.label, withLabel(all, view.label));
    return target({ all: 1 }, "All VMs", all);
}
