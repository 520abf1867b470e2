// The window of time that the timeline shows.
import { daemon } from "../core/daemon.js";
import { now } from "../core/time.js";
import { decodeRange, view } from "../core/view.js";

/** @typedef {import("../core/time.js").Range} Range */

/** @type {[seconds: number, title: string][]} */
export const PRESETS = [[60, "1 min"], [300, "5 min"], [900, "15 min"], [3600, "1 h"], [21600, "6 h"], [86400, "24 h"], [604800, "7 d"]];

const LONGEST_DEFAULT = 3600;
const SHORTEST = 10;
const LONGEST = 366 * 86400;

/** @param {Range} outer @param {Range} inner */
export const contains = (outer, inner) => inner.from >= outer.from && inner.to <= outer.to;

/** While the daemon does not answer, a window stops following the clock, and so keeps what it shows. */
const present = () => (daemon.failure && daemon.answer ? daemon.answer.status.time : now());

/** @param {number} seconds @returns {Range} */
export const lastSeconds = (seconds) => ({ from: Math.ceil(present()) - seconds, to: Math.ceil(present()) });

/** Scales a range about its middle and moves it by a share of its length, never past now. @param {Range} range */
export function reframe({ from, to }, scale = 1, shift = 0) {
    const length = Math.round(Math.min(LONGEST, Math.max(SHORTEST, (to - from) * scale)));
    const end = Math.ceil(Math.min(now(), (from + to + length) / 2 + shift * length));
    return { from: end - length, to: end };
}

/**
 * The view's window. Where it names none: the target's life, but at most its last hour.
 * @param {import("../core/target.js").Context} context
 * @returns {Range & {last?: number}} with `last` if it moves on with the clock
 */
export function findWindow({ target, status }) {
    const fixed = decodeRange(view.window);
    if (fixed) return fixed;
    const range = decodeRange(view.range);
    let last = Math.min(LONGEST, Math.round(Number(view.last)));
    if (!(last > 0)) {
        const start = Math.max(status.history.oldest ?? 0, Math.min(now(), ...target.vms.map((vm) => vm.started)));
        const end = Math.max(...target.vms.map((vm) => vm.ended ?? Infinity));
        if (Number.isFinite(end)) {
            const life = { from: Math.floor(Math.min(end - 1, Math.max(start, end - LONGEST_DEFAULT))), to: Math.ceil(end) };
            return range && !contains(life, range) ? reframe(range, 3) : life;
        }
        last = PRESETS.find(([seconds]) => seconds >= Math.min(present() - start, LONGEST_DEFAULT))?.[0] ?? LONGEST_DEFAULT;
    }
    return range && range.to <= present() - last ? reframe(range, 3) : { ...lastSeconds(last), last };
}
