// What follows from the daemon's trees under the view's settings.
import { view } from "../core/view.js";
import { SHARE, TIME } from "./measure.js";
import { buildTree, callersOf, flatten, invert } from "./tree.js";
import { unitOf } from "./units.js";

/** @typedef {ReturnType<typeof buildModel>} Model */

/** It differs where the model would. */
export const modelKey = () => JSON.stringify([view.measure, view.callers, view.inverted]);

/** @param {import("./reading.js").Reading} reading */
export function buildModel({ profile, baseline }) {
    const measure = baseline && view.measure === "time" ? TIME : SHARE;
    const upright = buildTree(profile, baseline, measure.divisor);
    return {
        profile, baseline, measure, upright,
        unit: unitOf(profile),
        rows: flatten(upright),
        /** What fills a bar in the table. */
        whole: Math.max(upright.total, upright.totalBefore),
        /** Of the flamegraph. It is null for the callers of a method that the profile lacks. */
        root: view.callers ? callersOf(upright, view.callers) : view.inverted ? invert(upright) : upright,
    };
}
