// What the daemon last said of itself and its VMs, and whether it still answers.
import { giveUpSilentRequests, hasStatus, Loader, requestJson } from "./api.js";
import { isTokenUntried, readStatus } from "./session.js";
import { setDaemonTime } from "./time.js";

/**
 * @typedef {import("./api.js").Vm} Vm
 * @typedef {{status: import("./api.js").Status, vms: Vm[]}} Answer
 */

const POLL_MS = 4000;
const POLL_AFTER_FAILURE_MS = 1000;
const SILENCE_SECONDS = 5;
const MOST_REMEMBERED = 500;

/** The answer stays when a later poll fails. @type {{answer: Answer | null, failure: Error | null}} */
export const daemon = { answer: null, failure: null };

let changed = () => {};
let timer = 0;
let isPolling = false;

/** The ids of the VMs that the page has seen run. @type {Set<string>} */
let seenRunning = new Set();

/**
 * Adds the VMs that the page saw earlier, so that what it read of them stays also where history lacks them.
 * @param {Vm[]} listed
 * @param {boolean} hasPast whether the list has those that history knows
 * @param {import("./api.js").Status} status
 */
function withRemembered(listed, hasPast, status) {
    const last = daemon.answer;
    const ids = new Set(listed.map(({ id }) => id));
    // A daemon that has just started may not have got to a VM yet.
    const unexamined = new Set(status.unexamined.processes.map(({ pid }) => pid));
    const missing = !last ? [] : last.vms.filter(({ id }) => !ids.has(id) && (!hasPast || seenRunning.has(id))).slice(-MOST_REMEMBERED)
        .map((vm) => (vm.ended !== null || unexamined.has(vm.pid) ? vm : { ...vm, ended: last.status.time, is_end_unknown: true }));
    const vms = [...missing, ...listed].sort((a, b) => a.started - b.started);
    seenRunning = new Set(vms.filter((vm) => vm.ended === null || seenRunning.has(vm.id)).map(({ id }) => id));
    return vms;
}

/** @param {import("./api.js").Status} status */
async function readVms(status) {
    // The daemon may wait for a slow VM twice, 3 s each time.
    const options = { silence: 2 * SILENCE_SECONDS };
    // The running VMs are worth showing also when history cannot be read.
    const all = status.history.state !== "off" && await requestJson("vms", { past: 1 }, options).catch(() => null);
    return withRemembered(all || await requestJson("vms", {}, options), !!all, status);
}

export async function poll() {
    if (isPolling || (hasStatus(daemon.failure, 401) && !isTokenUntried())) return;
    isPolling = true;
    clearTimeout(timer);
    try {
        const status = await readStatus(SILENCE_SECONDS);
        setDaemonTime(status.time);
        daemon.answer = { status, vms: await readVms(status) };
        daemon.failure = null;
        Loader.answers++;
    } catch (error) {
        daemon.failure = /** @type {Error} */ (error);
        if (hasStatus(error, 0)) giveUpSilentRequests(SILENCE_SECONDS);
    }
    isPolling = false;
    const delay = hasStatus(daemon.failure, 0) ? POLL_AFTER_FAILURE_MS : isTokenUntried() && !daemon.failure ? 0 : POLL_MS;
    timer = setTimeout(() => document.hidden || poll(), delay);
    changed();
}

/** @param {() => void} listener called after every poll */
export function watchDaemon(listener) {
    changed = listener;
    document.addEventListener("visibilitychange", () => document.hidden || poll());
    addEventListener("online", poll);
    poll();
}
