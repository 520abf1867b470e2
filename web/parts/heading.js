// The name of the chosen VMs, and what is known about them.
import { daemon } from "../core/daemon.js";
import { h } from "../core/dom.js";
import { duration, fileName, plural } from "../core/format.js";
import { sentence, warning } from "../core/notices.js";
import { NO_TARGET, withLabel } from "../core/target.js";
import { moment, span } from "../core/time.js";
import { linkTo, view } from "../core/view.js";
import { timesFor } from "./selection.js";

/** @param {import("../core/api.js").Vm} vm */
function factsOf(vm) {
    const life = vm.ended === null ? `running since ${moment(vm.started)}`
        : vm.is_end_unknown ? `started ${moment(vm.started)}, last seen ${moment(vm.ended)}, and has ended`
        : `ran ${span({ from: vm.started, to: vm.ended })} (${duration(vm.ended - vm.started)})`;
    const kind = [vm.dialect && `${vm.dialect} image`, vm.vm_family && !vm.stand_in && `${vm.vm_family} VM`];
    return [`pid ${vm.pid}`, vm.user, life, ...kind, vm.stand_in && "stand-in, not a real VM",
        vm.container && `container ${vm.container.slice(0, 12)}`];
}

/** @param {import("../core/target.js").Target} target */
export function heading({ title, vms, running }) {
    const only = (view.vm || view.pid) && vms.length === 1 ? vms[0] : null;
    const facts = only ? factsOf(only) : [`${running.length} running`, `${plural(vms.length - running.length, "run")} ended`];
    const labels = Object.entries(only?.labels ?? {}).map((pair) => pair.join("="));
    const limited = (only ? [only] : running).filter((vm) => vm.status !== "sampled").slice(0, 3);
    return [
        h("div", { class: "row title" },
            h("h1", { title: only ? `${only.image}\n${only.command_line}` : view.image }, title),
            h("span", { class: "muted" }, facts.filter(Boolean).join(" · "),
                only && !only.stand_in && only.vm_version && h("span", { class: "version" }, ` · ${only.vm_version}`)),
            ...labels.map((label) => h("a", {
                class: "chip", href: linkTo({ ...NO_TARGET, ...timesFor(withLabel(daemon.answer?.vms ?? [], label)), label }),
                title: "Every VM with this label", "data-key": label,
            }, label))),
        ...limited.map((vm) => warning(`${fileName(vm.image) || "The VM"} (pid ${vm.pid}) ` +
            `${vm.status === "unsupported" ? "is not sampled" : "shows no Smalltalk frames"}. ${sentence(vm.reason)}`)),
    ];
}
