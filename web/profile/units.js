// What a profile's weights stand for: samples of CPU time, microseconds of wall time, or bytes.
import { bytes, duration, percent, plural } from "../core/format.js";
import { totalWeight } from "./tree.js";

/**
 * @typedef {object} Unit
 * @property {string} noun
 * @property {(share: number) => string} amount that share of the profile
 * @property {(share: number) => string} detail the same, with the samples where each weighs alike
 * @property {string[]} facts about the whole
 */

/**
 * A time in which the daemon was off is not known to be idle, so a mean leaves it out.
 * @param {{from: number, to: number, unobserved?: number}} profile
 */
export const observedSeconds = ({ from, to, unobserved = 0 }) => (unobserved < to - from ? to - from - unobserved : to - from);

/** @param {string} mode */
export const countsBytes = (mode) => mode === "alloc" || mode === "retained";

/** @param {import("../core/api.js").CallTree} profile @returns {Unit} */
export function unitOf(profile) {
    const total = totalWeight(profile);
    const elapsed = observedSeconds(profile);
    const samples = plural(profile.samples.taken, "sample");
    if (countsBytes(profile.mode)) {
        const amount = (/** @type {number} */ share) => bytes(share * total);
        const verb = profile.mode === "alloc" ? "allocated" : "retained";
        return { noun: "bytes", amount, detail: amount,
            facts: [`${amount(1)} ${verb}, ${bytes(total / elapsed)}/s`, `estimated from ${samples}`] };
    }
    const seconds = total / (profile.mode === "wall" ? 1e6 : profile.rate);
    const amount = (/** @type {number} */ share) => duration(share * seconds);
    if (profile.mode === "wall") {
        return { noun: "time", amount, detail: amount,
            facts: [`${amount(1)} of wall time, summed over threads or Processes`, `${samples} in ${duration(elapsed)}`] };
    }
    const observed = elapsed < profile.to - profile.from ? ` in the ${duration(elapsed)} observed` : "";
    return { noun: "time", amount, detail: (share) => `${amount(share)} · ${plural(Math.round(share * total), "sample")}`,
        facts: [`${amount(1)} of CPU, ${percent(seconds / elapsed)} of a core${observed}`, `${plural(total, "sample")} at ${profile.rate} Hz`] };
}
