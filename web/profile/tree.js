// The call tree of one profile, or of two that are compared. Nothing here recurses: a stack may be thousands deep.
import { hash } from "../flamegraph/colours.js";
import { pathTo, widestFirst } from "../flamegraph/layout.js";
import { isNamed } from "../flamegraph/names.js";

/**
 * Weights are in the measure of measure.js.
 * @typedef {{own: number, total: number, ownBefore: number, totalBefore: number}} Weights
 * @typedef {{name: string, kind: string}} Frame
 * @typedef {Frame & Weights} Row
 * @typedef {import("../core/api.js").CallTree} CallTree
 */

/** As in the daemon's trees, a kernel function and its namesake in user space are distinct. @param {Frame} frame */
const keyOf = ({ name, kind }) => (kind === "kernel" ? `${name}\n` : name);

export class TreeNode {
    own = 0;
    total = 0;
    ownBefore = 0;
    totalBefore = 0;
    /** @type {Map<string, TreeNode> | null} */
    byName = null;
    /** @type {TreeNode[] | null} */
    sorted = null;
    /**
     * In a tree whose children are callers, the stacks that pass through here and have yet to be shared out among the
     * children: each has the own weights of `leaf`, goes on with the upright node `at`, and ends below `top`. The whole
     * tree would be many times larger than the upright one, so only what is looked at gets built.
     * @type {{leaf: TreeNode, at: TreeNode, top: TreeNode}[] | null}
     */
    pending = null;

    /** @param {Frame} frame @param {TreeNode | null} parent */
    constructor({ name, kind }, parent) {
        this.name = name;
        this.kind = kind;
        this.parent = parent;
        /** @type {number} */
        this.depth = parent ? parent.depth + 1 : 0;
    }

    /** In a comparison both profiles count, so that what has vanished still shows. */
    get width() {
        return this.total + this.totalBefore;
    }

    /** @param {Frame} frame */
    child(frame) {
        this.byName ??= new Map();
        let child = this.byName.get(keyOf(frame));
        if (!child) this.byName.set(keyOf(frame), (child = new TreeNode(frame, this)));
        return child;
    }

    /** @param {TreeNode} leaf @param {TreeNode} at @param {TreeNode} top */
    addStack(leaf, at, top) {
        this.total += leaf.own;
        this.totalBefore += leaf.ownBefore;
        if (at !== top) (this.pending ??= []).push({ leaf, at, top });
    }

    /** The order is kept, so this is for when the tree is complete. @returns {TreeNode[]} */
    children() {
        for (const { leaf, at, top } of this.pending ?? []) this.child(at).addStack(leaf, at.parent ?? top, top);
        this.pending = null;
        return (this.sorted ??= [...(this.byName?.values() ?? [])].sort(widestFirst));
    }
}

const ROOT = { name: "all", kind: "group" };

/**
 * Calls `enter` for each node, callers first, and `leave` after its callees. False from `enter` skips both.
 * @param {TreeNode} root
 * @param {(node: TreeNode) => boolean | void} enter
 * @param {(node: TreeNode) => void} leave
 */
function walk(root, enter, leave = () => {}) {
    const stack = [{ node: root, entered: false }];
    for (let top; (top = stack.pop()); ) {
        if (top.entered) {
            leave(top.node);
        } else if (enter(top.node) !== false) {
            stack.push({ node: top.node, entered: true });
            for (const node of [...top.node.children()].reverse()) stack.push({ node, entered: false });
        }
    }
}

/** @param {CallTree} profile */
export const totalWeight = (profile) => profile.nodes.reduce((sum, node) => sum + node[2], 0);

/**
 * @param {CallTree} profile
 * @param {CallTree | null} baseline
 * @param {(profile: CallTree) => number} divisor by which a profile's weights become the measure's
 */
export function buildTree(profile, baseline, divisor) {
    const root = new TreeNode(ROOT, null);
    /** @type {(source: CallTree, own: "own" | "ownBefore", total: "total" | "totalBefore") => void} */
    const add = (source, own, total) => {
        const unit = divisor(source);
        // Whole numbers are summed, so that equal weights stay equal.
        const totals = source.nodes.map(([, , weight]) => weight);
        for (let index = totals.length - 1; index >= 0; index--) if (source.nodes[index][0] >= 0) totals[source.nodes[index][0]] += totals[index];
        /** @type {TreeNode[]} */
        const nodes = [];
        source.nodes.forEach(([parent, frame, weight], index) => {
            const node = (nodes[index] = (nodes[parent] ?? root).child(source.frames[frame]));
            node[own] += weight / unit;
            node[total] += totals[index] / unit;
        });
        root[total] = totalWeight(source) / unit;
    };
    add(profile, "own", "total");
    if (baseline) add(baseline, "ownBefore", "totalBefore");
    return root;
}

/**
 * The tree that starts at the innermost frames, and whose children are callers. Groups stay on top, as in the daemon's.
 * @param {TreeNode} root
 */
export function invert(root) {
    /** The groups above the node that is visited, each with its copy. @type {[upright: TreeNode, copy: TreeNode][]} */
    const groups = [];
    const inverted = new TreeNode(ROOT, null);
    walk(root, (node) => {
        const [top, copy] = groups.at(-1) ?? [];
        if (!top || !copy || node.kind === "group")
            groups.push([node, Object.assign(copy?.child(node) ?? inverted, { total: node.total, totalBefore: node.totalBefore })]);
        else if (node.own + node.ownBefore > 0) (copy.pending ??= []).push({ leaf: node, at: node, top });
    }, (node) => void (node.kind === "group" && groups.pop()));
    return inverted;
}

/**
 * The tree of a method's callers, over all samples that hold it. A sample counts once, from the method's innermost
 * call outwards. Calls of the method by itself are passed over, since they would scatter the callers that are sought.
 * @param {TreeNode} root
 * @param {string} name also stands for the frames that add details to it
 * @returns {TreeNode | null} null if no frame has that name
 */
export function callersOf(root, name) {
    /** @type {TreeNode | null} */
    let method = null;
    /** The caller of each call of the method above the node that is visited. @type {TreeNode[]} */
    const callers = [];
    const hasName = isNamed(name);
    /** @param {TreeNode | null} node */
    const isMethod = (node) => !!node && node !== root && hasName(node.name);
    walk(root, (node) => {
        if (isMethod(node)) {
            method ??= new TreeNode({ name, kind: node.kind }, null);
            callers.push((isMethod(node.parent) ? callers.at(-1) : node.parent) ?? root);
        }
        const caller = callers.at(-1);
        if (caller && node.own + node.ownBefore > 0) method?.addStack(node, caller, root);
    }, (node) => void (isMethod(node) && callers.pop()));
    return method;
}

/** One row a name. A recursive method's total counts each sample once. @param {TreeNode} root */
export function flatten(root) {
    /** @type {Map<string, Row & {open: number}>} */
    const rows = new Map();
    /** @param {TreeNode} node */
    const rowOf = (node) => {
        const row = rows.get(keyOf(node)) ?? { name: node.name, kind: node.kind, own: 0, total: 0, ownBefore: 0, totalBefore: 0, open: 0 };
        rows.set(keyOf(node), row);
        return row;
    };
    walk(root, (node) => {
        if (node === root) return;
        const row = rowOf(node);
        row.own += node.own;
        row.ownBefore += node.ownBefore;
        if (row.open++ > 0) return;
        row.total += node.total;
        row.totalBefore += node.totalBefore;
    }, (node) => void (node !== root && rowOf(node).open--));
    return /** @type {Row[]} */ ([...rows.values()]);
}

/** A short name for a node's path, which finds it again in any profile that has that stack. @param {TreeNode} node */
export function addressOf(node) {
    const digest = pathTo(node).reduce((sum, each) => hash(`${each.name}\n`, sum), 0);
    return node.parent ? `${node.depth}.${digest.toString(36)}` : "";
}

/** @param {TreeNode} root @param {string} address @returns {TreeNode} the root if there is no such node */
export function findAddress(root, address) {
    const depth = Number(address.split(".")[0]);
    let found = root;
    /** @type {number[]} */
    const digests = [];
    walk(root, (node) => {
        if (found !== root) return false;
        digests[node.depth] = hash(`${node.name}\n`, digests[node.depth - 1] ?? 0);
        if (`${node.depth}.${digests[node.depth].toString(36)}` === address) found = node;
        return node.depth < depth;
    });
    return found;
}
