// The rules of a flamegraph: which frames show, where, and under what label. profile/formats/flamegraph.c repeats the
// sizes, the order, the least width and the labels for the picture that needs no script; a test holds the two equal.
// Nothing here recurses: a stack may be thousands deep.

/**
 * What the rules need of a tree's node. Its parent and children are of its own type.
 * @typedef {object} Branch
 * @property {string} name
 * @property {string} kind
 * @property {any} parent null at the root
 * @property {number} depth
 * @property {number} width its weight, in any unit
 * @property {() => any[]} children in the order of `widestFirst`
 */
/**
 * A frame's place. `left` and `size` are shares of the graph's width.
 * @template N
 * @typedef {{node: N, label: string, above: Box<N> | null, row: number, left: number, size: number}} Box
 */

export const ROW_HEIGHT = 19;
const LEAST_PIXELS = 0.5;
const MOST_FRAMES = 15000;
const CALLERS_SHOWN = 3;
const SHARED_BY = 0.8;
const FEWEST_SKIPPED = 7;
const FEWEST_OF_CLASS = 3;
const WIDE_CHARACTER = /[\u1100-\u115f\u2e80-\ud7a3\uff00-\uff60\u{10000}-\u{10ffff}]/u;

/** @param {{name: string, width: number}} a @param {{name: string, width: number}} b */
export const widestFirst = (a, b) => b.width - a.width || (a.name < b.name ? -1 : 1);

/** From the root to `node`. @template {Branch} N @param {N} node */
export function pathTo(node) {
    const path = [];
    for (let /** @type {N | null} */ each = node; each; each = each.parent) path.push(each);
    return path.reverse();
}

/**
 * The root and the nearest callers lead back out, and one row stands for the rest, so that a deep frame still comes to
 * the top of the graph.
 * @template {Branch} N
 * @param {N} zoomed
 * @returns {Box<N>[]} ending with that of `zoomed`
 */
function boxesDownTo(zoomed) {
    const path = pathTo(zoomed);
    const folded = path.splice(1, Math.max(0, zoomed.depth - 2 - CALLERS_SHOWN)).length;
    /** @type {Box<N> | null} */
    let above = null;
    return path.map((node, row) => {
        const label = folded && row === 1 ? `… ${folded + 1} callers` : node.name;
        return (above = { node, label, above, row, left: 0, size: 1 });
    });
}

/**
 * The frames that are wide enough to see, row by row. Only they are visited, so a profile's size does not slow this down.
 * @template {Branch} N
 * @param {N} zoomed the frame that fills the width
 * @param {number} pixels
 */
export function layOut(zoomed, pixels) {
    for (let least = (zoomed.width * LEAST_PIXELS) / pixels; ; least *= 2) {
        const most = least > zoomed.width / 2 ? Infinity : MOST_FRAMES;
        const boxes = boxesDownTo(zoomed);
        for (let index = boxes.length - 1; index < boxes.length && boxes.length <= most; index++) {
            const above = boxes[index];
            let { left } = above;
            for (const node of above.node.children()) {
                if (node.width < least) break;
                const size = node.width / zoomed.width;
                boxes.push({ node, label: node.name, above, row: above.row + 1, left, size });
                left += size;
            }
        }
        if (boxes.length <= most) return boxes;
    }
}

/** The longest start of `text` that fits. @param {string} text @param {number} room in columns */
function startOf(text, room) {
    let start = "";
    for (const character of text) {
        room -= WIDE_CHARACTER.test(character) ? 2 : 1;
        if (room < 0) break;
        start += character;
    }
    return { start, spare: room };
}

/** Where a method's name does not fit, its selector says more than its class. @param {string} name @param {number} room in columns */
export function shorten(name, room) {
    if (startOf(name, room).spare >= 0) return name;
    const selector = name.slice(Math.max(0, name.indexOf(">>")));
    const { spare } = startOf(selector, room - 1);
    return spare >= FEWEST_OF_CLASS ? `${startOf(name, spare).start}…${selector}` : `${startOf(name, room - 1).start}…`;
}

/**
 * The matching frames that no matching frame calls. Their weights add up to the share that matches, with each sample
 * counted once. The root stands for the whole profile, and is no frame.
 * @template {Branch} N
 * @param {N} root
 * @param {(node: N) => boolean} matches
 */
export function outermostMatches(root, matches) {
    /** @type {N[]} */
    const found = [];
    const open = [root];
    for (const caller of open) for (const node of caller.children()) (matches(node) ? found : open).push(node);
    return found;
}

/**
 * An image's start-up and event loop can fill a screen before anything branches. This is the end of the chain that
 * nearly all samples below `top` share, if it is long enough to be in the way. The count is that of
 * profile/shared_callers.c: the last frame stays, and neither a group nor a mark for what is missing is a caller.
 * @template {Branch} N
 * @param {N} top
 */
export function sharedCallers(top) {
    let last = top;
    for (let next; (next = last.children()[0]) && next.width >= top.width * SHARED_BY; ) last = next;
    const count = pathTo(last).slice(top.depth + 1, -1).filter(({ kind }) => kind !== "group" && kind !== "missing").length;
    return count >= FEWEST_SKIPPED ? { last, offer: `Skip ${count} shared callers` } : null;
}
