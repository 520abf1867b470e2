// What is wrong with the daemon, or with the way to it.
import { hasStatus, lastAnswered } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { sentence, warning } from "../core/notices.js";
import { moment } from "../core/time.js";

/** @typedef {import("../core/api.js").Status} Status */

/** @param {Status} status */
function troublesOf({ history, health, unexamined }) {
    const troubles = health.problems.filter(({ part }) => part !== "history").map(({ message }) => sentence(message));
    if (history.message && history.state !== "off") troubles.push(`History: ${sentence(history.message)}`);
    const [first] = unexamined.processes;
    const others = unexamined.count > 1 ? ` and ${unexamined.count - 1} more` : "";
    if (first) troubles.push(sentence(`VMs may be missing: pid ${first.pid}${others} could not be examined yet: ${first.reason}`));
    return troubles;
}

/** @param {Error} failure */
function describeFailure(failure) {
    const [headline, advice] = hasStatus(failure, 0)
        ? [`No answer from the daemon since ${moment(lastAnswered)}.`, "Check that st-spyd runs, and any tunnel that leads to it."]
        : ["The daemon’s status cannot be read.", sentence(failure)];
    return [headline, ` What you see may be out of date. ${advice} The page keeps trying.`];
}

export class Banner {
    silence = h("div", { class: "silence", role: "alert" });
    troubles = h("div", { role: "status" });
    shown = "";

    /** @param {Status} status @param {Error | null} failure of the last poll */
    show(status, failure) {
        const [headline, rest] = failure ? describeFailure(failure) : [];
        const troubles = troublesOf(status);
        // A screen reader says it again at every change.
        const key = JSON.stringify([headline, rest, troubles]);
        if (key === this.shown) return;
        this.shown = key;
        fill(this.silence, headline && h("strong", {}, headline), rest);
        fill(this.troubles, ...troubles.map(warning));
    }
}
