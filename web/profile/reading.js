// Asks the daemon for the trees of a profile and of its baseline. The filters are the daemon's, so downloads agree.
import { hasStatus, requestJson } from "../core/api.js";
import { now } from "../core/time.js";
import { view } from "../core/view.js";
import { totalWeight } from "./tree.js";
import { countsBytes } from "./units.js";

/**
 * @typedef {import("../core/api.js").CallTree} CallTree
 * @typedef {import("../core/api.js").Query} Query
 * @typedef {object} Source
 * @property {string} prefix what comes before "calltree" and "profile" in the routes
 * @property {Query} query
 * @property {Query | null} baseline
 * @property {boolean} [isGone] the daemon has lost it, and so can filter and send it no more
 * @property {(which: "range" | "baseline", notes: string[]) => HTMLElement} whenEmpty
 *     `notes` are the daemon's words on the empty profile, or its reason for having none. The caller shows them.
 * @typedef {object} Reading
 * @property {CallTree} profile
 * @property {CallTree | null} baseline
 * @property {Query} query gives the same samples again
 * @property {Query | null} baselineQuery
 * @typedef {{empty: "range" | "baseline", notes: string[], isFilteredOut: boolean}} Absence
 */

/** Whether the profile that the view shows is one of objects, which have classes. */
export const canShowClasses = () => view.tab === "record" && countsBytes(view.mode);

const shownDetails = () => [view.detail, view.classes && canShowClasses() && "class"].filter(Boolean).join();

/** A recording would give all of its details unless told otherwise. @returns {Query} */
export const filters = () => ({ by: view.by, focus: view.focus, hide_native: view.smalltalk, detail: shownDetails() || "none" });

/** The page's controls say this already. @param {string} note */
export const isAboutFilters = (note) => note.startsWith("Filtered with ");

/**
 * A range that has not ended yet would gain samples before a download, and its future would count as idle time.
 * @param {Query} query
 */
function untilNow(query) {
    const end = now();
    return Number(query.from) + 1 < end && end < Number(query.to) ? { ...query, to: end.toFixed(3) } : query;
}

/**
 * @param {string} prefix @param {Query} query @param {Absence["empty"]} which @param {AbortSignal} signal
 * @returns {Promise<CallTree | Absence>}
 */
async function readTree(prefix, query, which, signal) {
    try {
        /** @type {CallTree} */
        const tree = await requestJson(`${prefix}calltree`, query, { signal });
        const notes = (tree.notes ?? []).filter((note) => !isAboutFilters(note));
        return totalWeight(tree) ? { ...tree, notes } : { empty: which, notes, isFilteredOut: !!query.focus };
    } catch (error) {
        if (!hasStatus(error, 404) || !("from" in query)) throw error;
        return { empty: which, notes: [/** @type {Error} */ (error).message], isFilteredOut: false };
    }
}

/** @param {Source} source @param {AbortSignal} signal @returns {Promise<Reading | Absence>} */
export async function read({ prefix, ...source }, signal) {
    const query = { ...untilNow(source.query), ...filters() };
    const baselineQuery = source.baseline && { ...untilNow(source.baseline), ...filters() };
    const [profile, baseline] = await Promise.all([
        readTree(prefix, query, "range", signal),
        baselineQuery && readTree(prefix, baselineQuery, "baseline", signal),
    ]);
    signal.throwIfAborted();
    if ("empty" in profile) return profile;
    return baseline && "empty" in baseline ? baseline : { profile, baseline, query, baselineQuery };
}
