// What the numbers of a tree are: shares of a profile, or in a comparison also time for each second of a range.
import { percent, points, signed } from "../core/format.js";
import { totalWeight } from "./tree.js";
import { observedSeconds } from "./units.js";

/**
 * @typedef {object} Measure
 * @property {string} noun
 * @property {(profile: import("../core/api.js").CallTree) => number} divisor by which weights become values
 * @property {(value: number) => string} value
 * @property {(change: number) => string} change in a column whose hint has the unit
 * @property {(change: number) => string} changeWithUnit
 * @property {string} about how two ranges are compared
 * @property {[less: string, more: string]} legend
 */

/** @type {Measure} */
export const SHARE = {
    noun: "share",
    divisor: totalWeight,
    value: percent,
    change: points,
    changeWithUnit: (change) => `${points(change)} points`,
    about: "Shares of each range, with changes in percentage points. A share also grows when other code gets faster.",
    legend: ["Smaller share than in the baseline", "Larger share"],
};

/** @param {number} seconds */
const perSecond = (seconds) => `${seconds > 0 && seconds < 0.00005 ? "<0.1" : (seconds * 1000).toFixed(1)} ms/s`;

/** @param {number} change */
const timeChange = (change) => signed(Math.abs(change) < 0.00005 ? 0 : change, perSecond);

/** Only history is compared, and its weights are samples of CPU time. @type {Measure} */
export const TIME = {
    noun: "time",
    divisor: (profile) => profile.rate * observedSeconds(profile),
    value: perSecond,
    change: timeChange,
    changeWithUnit: timeChange,
    about: "CPU time for each observed second of a range, so that ranges of unequal length compare. 1000 ms/s is one core.",
    legend: ["Less time than in the baseline", "More time"],
};
