// What the History tab says where it has nothing to show.
import { button, h } from "../core/dom.js";
import { emptyState, errorState, sentence, warning } from "../core/notices.js";
import { moment } from "../core/time.js";
import { go } from "../core/view.js";
import { ranIn } from "../parts/selection.js";

/**
 * @typedef {import("../core/target.js").Context} Context
 * @typedef {import("../core/time.js").Range} Range
 */

const WITHOUT_HISTORY = [
    ["live", "Live", "What uses the CPU now"],
    ["processes", "Processes", "Every Process and its stack, now"],
    ["heap", "Heap", "Objects by class, and the classes that grow"],
    ["record", "Record", "A profile of the next seconds"],
];

const whatWorks = () => WITHOUT_HISTORY.map(([tab, name, title]) => button(name, () => go({ tab }), { title }));

export function noHistory() {
    return h("div", { class: "card" }, emptyState("This daemon keeps no history",
        "It runs with --no-history, so it keeps no past profiles, no timeline, no dumps and no VMs that have ended. " +
        "Start st-spyd without that flag to look back in time. These work without history:", ...whatWorks()));
}

/** For the states in which old samples may be there, but no new ones come. */
export function notKeeping() {
    return h("div", { class: "row not-keeping" },
        warning("History is not keeping new profiles, timeline, dumps or VMs now. These work without it:"), ...whatWorks());
}

/** @param {unknown} error @param {boolean} isHistoryAtFault @param {() => void} retry */
export function unreadable(error, isHistoryAtFault, retry) {
    const state = errorState("The timeline could not be read", error, retry);
    if (isHistoryAtFault) {
        state.append(h("p", {}, "Past profiles, dumps and VMs that have ended may be out of reach too. These work without history:"),
            h("div", { class: "row" }, ...whatWorks()));
    }
    return state;
}

/**
 * Calls a VM idle only for a time in which it ran and was observed.
 * @param {"range" | "baseline"} which
 * @param {Range} range
 * @param {string[]} notes the daemon's, which tell of any gap
 * @param {Context} context
 * @param {import("../core/dom.js").Child[]} actions
 */
export function noSamples(which, range, notes, { target, status }, ...actions) {
    // The daemon's reason for having no such VM is written for the command line.
    const told = notes.map((note) => note.replace(/^history has no .*? reaches(\. |$)/, "")).filter(Boolean);
    const cause = told.length ? ""
        : ranIn(target.vms, range) ? `${target.vms.length > 1 ? "The VMs were" : "The VM was"} idle. `
        : `${target.vms.length > 1 ? "None of these VMs ran" : "This VM did not run"} then. `;
    const { oldest } = status.history;
    const reach = oldest && oldest > range.from ? ` The oldest sample in history is from ${moment(oldest)}.` : "";
    const state = emptyState(which === "baseline" ? "No samples in the baseline" : "No samples in this range",
        `${cause}Drag over a part of the timeline that shows CPU use.${reach}`, ...actions);
    state.firstElementChild?.after(...told.map((note) => warning(sentence(note))));
    return state;
}
