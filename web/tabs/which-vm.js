// What a tab shows when the target is not the VM that it needs.
import { button } from "../core/dom.js";
import { emptyState } from "../core/notices.js";
import { NO_TARGET, vmName } from "../core/target.js";
import { go } from "../core/view.js";
import { timesFor } from "../parts/selection.js";

export function notRunning() {
    return emptyState("Nothing is running here", "This needs a running VM. Choose one from the list, or look at what this one did.",
        button("Show the history", () => go({ tab: "" }), { class: "primary" }));
}

/** @param {string} why @param {import("../core/api.js").Vm[]} vms */
export function chooseOne(why, vms) {
    return emptyState("Choose one VM", why,
        ...vms.map((vm) => button(`${vmName(vm)} (${vm.pid})`, () => go({ ...NO_TARGET, ...timesFor([vm]), vm: vm.id }))));
}
