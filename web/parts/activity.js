// What the daemon tells of a window of time: values by step, their means, and the gaps in what it saw.
import { COUNTER_GROUPS } from "../core/counters.js";

/**
 * @typedef {import("../core/time.js").Range} Range
 * @typedef {Range & {reason: string, partial: boolean}} Gap
 * @typedef {{observed: number, cpu: number | null, gc: number | null, counters: Record<string, number>}} Means
 * @typedef {Range & {step: number, times: number[], observed: number[], cpu: number[], gc: number[], gaps: Gap[], means: Means,
 *     counters: Record<string, (number | null)[]>, vms: {pid: number, image: string, cpu: number[]}[]}} Activity
 */

const LEVELS = COUNTER_GROUPS[0].series.map(({ field }) => field);

/** Less of a step than this holds too few samples for a value. */
const LEAST_OBSERVED_SECONDS = 0.5;
/** The daemon reads the counters once a second, so the last moments lack their part of a rate. */
const COUNTERS_LAG_SECONDS = 1.2;

/** @type {Record<string, string>} */
const GAP_TITLES = {
    off: "Daemon not running",
    crash: "Daemon not running, or its samples lost",
    frozen: "Daemon frozen",
    unknown: "Unknown whether the daemon ran",
    unstored: "Samples not stored",
    dropped: "Samples dropped for room",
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

/**
 * One a step, and null where it is not known. A step that was observed in part has the value of that part, since the
 * rest would look like a drop.
 * @param {Activity} activity @param {string} field
 */
export function valuesOf(activity, field) {
    const { times, step, observed } = activity;
    const values = isCpu(field) ? activity[field] : activity.counters[field];
    const last = observed.map((seconds) => seconds > 0).lastIndexOf(true);
    const newest = times[last] + observed[last];
    const isGrowing = newest < activity.to && !activity.gaps.some(({ from }) => from > newest - step);
    return times.map((time, index) => {
        const value = values?.[index] ?? null;
        if (value === null || observed[index] < LEAST_OBSERVED_SECONDS) return null;
        if (LEVELS.includes(field)) return value;
        const lags = !isCpu(field) && isGrowing && time + step > newest - COUNTERS_LAG_SECONDS;
        return lags && observed[index] < 10 * COUNTERS_LAG_SECONDS ? null : (value * step) / observed[index];
    });
}

/** @param {Means} means @param {string} field */
export const meanOf = (means, field) => (isCpu(field) ? means[field] : means.counters[field] ?? null);
