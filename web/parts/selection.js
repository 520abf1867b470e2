// Which of the view's times still apply after the user has chosen other VMs or another window.
// A link is never judged by this: it shows the range that it names, or says why that is empty.
import { daemon } from "../core/daemon.js";
import { decodeRange, view } from "../core/view.js";

/**
 * @typedef {import("../core/time.js").Range} Range
 * @typedef {import("../core/api.js").Vm} Vm
 */

/** @param {Range} a @param {Range} b */
export const overlaps = (a, b) => a.from < b.to && b.from < a.to;

/** @param {Vm[]} vms @param {Range} range */
export const ranIn = (vms, range) => vms.some((vm) => overlaps({ from: vm.started, to: vm.ended ?? Infinity }, range));

/** Whether it ends before history's oldest sample. @param {Range} range */
export function isTooOld(range) {
    const history = daemon.answer?.status.history;
    return history?.state === "ok" && range.to <= (history.oldest ?? 0);
}

/**
 * The changes that clear a range or a baseline that does not apply. A baseline goes with its range.
 * @param {(range: Range) => boolean} applies
 */
export function withoutRangesUnless(applies) {
    const [range, baseline] = [view.range, view.baseline].map(decodeRange);
    if (!range || !applies(range)) return { range: "", baseline: "" };
    return baseline && applies(baseline) ? {} : { baseline: "" };
}

/** The changes that go with choosing these VMs. A time in which one of them ran stays. @param {Vm[]} vms */
export function timesFor(vms) {
    /** @param {Range} range */
    const applies = (range) => ranIn(vms, range) && !isTooOld(range);
    const window = decodeRange(view.window);
    const at = Number(view.at);
    const changes = withoutRangesUnless(applies);
    const losesRange = !!view.range && "range" in changes;
    const last = { from: (daemon.answer?.status.time ?? 0) - Number(view.last), to: Infinity };
    return {
        ...changes,
        // The window was chosen to show the range.
        ...(window && (losesRange || !applies(window)) ? { window: "" } : {}),
        ...(view.last && !ranIn(vms, last) ? { last: "" } : {}),
        ...(view.at && !ranIn(vms, { from: at - 1, to: at + 1 }) ? { at: "" } : {}),
    };
}
