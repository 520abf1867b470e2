// What the daemon tells of a window of time: values by step, their means, and the gaps in what it saw.
import { COUNTER_GROUPS } from "../core/counters.js";

/**
 * @typedef {import("../core/time.js").Range} Range
 * @typedef {Range & {reason: string, partial: boolean}} Gap
 * @typedef {{cpu: number | null, gc: number | null, counters: Record<string, number>}} Means
 * @typedef {Range & {step: number, times: number[], now: number, cpu: number[], gc: number[], gaps: Gap[], means: Means,
 *     counters: Record<string, (number | null)[]>, vms: {pid: number, image: string, cpu: number[]}[]}} Activity
 *     `now` is when the page asked for it
 */

const LEVELS = COUNTER_GROUPS[0].series.map(({ field }) => field);

/** Less of a step than this holds too few samples for a value. */
const LEAST_OBSERVED_SECONDS = 0.5;
/** Where a step is still going on, its end is known only to about a second. */
const LEAST_UNFINISHED_SECONDS = 10;
/** The daemon reads the counters once a second, so the last moments lack their part of a rate. */
const COUNTERS_LAG_SECONDS = 1.2;

/** @type {Record<string, string>} */
const GAP_TITLES = {
    off: "Daemon not running",
    crash: "Daemon not running, or its samples lost",
    frozen: "Daemon frozen",
    unknown: "Unknown whether the daemon ran",
    unstored: "Samples may be unstored",
    dropped: "Samples may have been dropped",
    before: "Before history began",
    expired: "Past the retention",
    asleep: "Host asleep",
    clock: "Clock set forward",
    unsampled: "A VM was not sampled",
};

/** @param {Gap} gap */
export const gapTitle = ({ reason }) => GAP_TITLES[reason] ?? "Not observed";

/** @param {string} field */
const isCpu = (field) => field === "cpu" || field === "gc";

/** The seconds of each step that have happened, and lie in no whole gap. @param {Activity} activity */
function observedSeconds({ from, times, step, now, gaps }) {
    const seconds = times.map((time) => Math.min(step, now - time));
    for (const gap of gaps.filter(({ partial }) => !partial)) {
        for (let index = Math.floor((gap.from - from) / step); times[index] < gap.to; index++)
            seconds[index] -= Math.min(gap.to, times[index] + step) - Math.max(gap.from, times[index]);
    }
    return seconds;
}

/**
 * One a step, and null where it is not known. A step that was observed in part has the value of that part, since the
 * rest would look like a drop.
 * @param {Activity} activity @param {string} field
 */
export function valuesOf(activity, field) {
    const { times, step } = activity;
    const observed = observedSeconds(activity);
    const values = isCpu(field) ? activity[field] : activity.counters[field];
    return times.map((time, index) => {
        const value = values?.[index] ?? null;
        if (value === null || observed[index] < LEAST_OBSERVED_SECONDS) return null;
        if (LEVELS.includes(field)) return value;
        const isUnfinished = time + step > activity.now - (isCpu(field) ? 0 : COUNTERS_LAG_SECONDS);
        return isUnfinished && observed[index] < LEAST_UNFINISHED_SECONDS ? null : (value * step) / observed[index];
    });
}

/** @param {Means} means @param {string} field */
export const meanOf = (means, field) => (isCpu(field) ? means[field] : means.counters[field] ?? null);
