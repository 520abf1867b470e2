// The call tree of one profile, or of two that are compared. Nothing here recurses: a stack may be thousands deep.
import { hash } from "../core/format.js";

/**
 * Weights are shares of all samples, which is what scales two profiles to equal totals.
 * @typedef {{own: number, total: number, ownBefore: number, totalBefore: number}} Weights
 * @typedef {{name: string, kind: string}} Frame
 * @typedef {Frame & Weights} Row
 * @typedef {import("../core/api.js").CallTree} CallTree
 */

export class TreeNode {
    own = 0;
    total = 0;
    ownBefore = 0;
    totalBefore = 0;
    /** @type {Map<string, TreeNode> | null} */
    byName = null;
    /**
     * In an inverted tree, the stacks that pass through here and have yet to be shared out among the children. A whole
     * inverted tree would be many times larger than the upright one, so only what is looked at gets built.
     * @type {{leaf: TreeNode, at: TreeNode}[] | null}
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
        let child = this.byName.get(frame.name);
        if (!child) this.byName.set(frame.name, (child = new TreeNode(frame, this)));
        return child;
    }

    /** The widest first. @returns {TreeNode[]} */
    children() {
        for (const { leaf, at } of this.pending ?? []) {
            if (!at.parent) continue;
            const child = this.child(at);
            child.total += leaf.own;
            child.totalBefore += leaf.ownBefore;
            (child.pending ??= []).push({ leaf, at: at.parent });
        }
        this.pending = null;
        return [...(this.byName?.values() ?? [])].sort((a, b) => b.width - a.width || (a.name < b.name ? -1 : 1));
    }

    /** From the root to here. */
    path() {
        const path = [];
        for (let /** @type {TreeNode | null} */ node = this; node; node = node.parent) path.push(node);
        return path.reverse();
    }
}

const TRUNK_SHARE = 0.8;
const ROOT = { name: "all", kind: "group" };

/** Markers such as [scavenge] count as Smalltalk: they say what the image made the VM do. @param {Frame} frame */
const isNative = ({ name, kind }) => kind !== "smalltalk" && kind !== "group" && !name.startsWith("[");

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
            for (const node of top.node.children().reverse()) stack.push({ node, entered: false });
        }
    }
}

/** @param {CallTree} profile */
export const totalWeight = (profile) => profile.nodes.reduce((sum, node) => sum + node[2], 0);

/**
 * @param {CallTree} profile
 * @param {CallTree | null} baseline
 * @param {boolean} smalltalkOnly gives the time of native frames to the method that called them
 */
export function buildTree(profile, baseline, smalltalkOnly) {
    const root = new TreeNode(ROOT, null);
    /** @type {(source: CallTree, own: "own" | "ownBefore") => void} */
    const add = (source, own) => {
        const total = totalWeight(source);
        /** @type {TreeNode[]} */
        const nodes = [];
        for (const [parent, frameIndex, weight] of source.nodes) {
            const caller = nodes[parent] ?? root;
            const frame = source.frames[frameIndex];
            const node = smalltalkOnly && isNative(frame) ? caller : caller.child(frame);
            (node === root && weight ? root.child({ name: "[native code]", kind: "vm" }) : node)[own] += weight / total;
            nodes.push(node);
        }
    };
    add(profile, "own");
    if (baseline) add(baseline, "ownBefore");
    walk(root, () => {}, (node) => {
        node.total += node.own;
        node.totalBefore += node.ownBefore;
        if (!node.parent) return;
        node.parent.total += node.total;
        node.parent.totalBefore += node.totalBefore;
    });
    return root;
}

/** The tree whose roots are the innermost frames, and whose children are callers. @param {TreeNode} root */
export function invert(root) {
    const inverted = Object.assign(new TreeNode(ROOT, null), { total: root.total, totalBefore: root.totalBefore });
    /** @type {NonNullable<TreeNode["pending"]>} */
    const pending = (inverted.pending = []);
    walk(root, (node) => void (node.own + node.ownBefore > 0 && pending.push({ leaf: node, at: node })));
    return inverted;
}

/** One row a name. A recursive method's total counts each sample once. @param {TreeNode} root */
export function flatten(root) {
    /** @type {Map<string, Row & {open: number}>} */
    const rows = new Map();
    /** @param {TreeNode} node */
    const rowOf = ({ name, kind }) => {
        const row = rows.get(name) ?? { name, kind, own: 0, total: 0, ownBefore: 0, totalBefore: 0, open: 0 };
        rows.set(name, row);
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

/** The shares of the samples that have a matching frame. @param {TreeNode} root @param {(name: string) => boolean} matches */
export function matchedShare(root, matches) {
    const share = { total: 0, totalBefore: 0 };
    walk(root, (node) => {
        if (node === root || !matches(node.name)) return true;
        share.total += node.total;
        share.totalBefore += node.totalBefore;
        return false;
    });
    return share;
}

/**
 * The last frame of the chain that nearly all samples below `node` share. An image's start-up and event loop can fill
 * a screen before anything branches.
 * @param {TreeNode} node
 */
export function endOfTrunk(node) {
    const least = node.width * TRUNK_SHARE;
    for (let next; (next = node.children()[0]) && next.width >= least; ) node = next;
    return node;
}

/** A short name for a node's path, which finds it again in any profile that has that stack. @param {TreeNode} node */
export function addressOf(node) {
    const digest = node.path().reduce((sum, each) => hash(`${each.name}\n`, sum), 0);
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
