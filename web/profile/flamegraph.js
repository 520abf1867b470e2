// The flamegraph's place on the page.
import { h, onWidthChange } from "../core/dom.js";
import { add, Drawer, SVG } from "../flamegraph/drawer.js";

/**
 * @typedef {import("./tree.js").TreeNode} TreeNode
 * @typedef {import("../flamegraph/drawer.js").Scene<TreeNode>} Scene
 */

export class Flamegraph {
    /** @type {Scene | null} */
    scene = null;
    tooltip = h("div", { class: "tooltip", role: "status", hidden: true });
    canvas = h("div", {
        class: "flamegraph", tabindex: 0, role: "application", "aria-label": "Flamegraph", "aria-describedby": "flamegraph-keys",
        keydown: (event) => this.drawer.onKey(event),
        blur: () => this.drawer.moveCursor(null),
    });
    picture = add(this.canvas, SVG, "svg", { width: "100%" });
    element = h("div", {}, this.canvas, this.tooltip);

    /** @param {(node: TreeNode, choice?: MouseEvent | KeyboardEvent) => void} choose */
    constructor(choose) {
        this.drawer = new Drawer(add(this.picture, SVG, "g", { class: "flames" }), this.tooltip, choose,
            (frame) => frame.scrollIntoView({ block: "nearest" }));
        onWidthChange(this.canvas, () => this.draw());
    }

    /** @param {Scene} scene */
    show(scene) {
        this.scene = scene;
        if (scene.zoomed === this.drawer.scene?.zoomed) this.drawer.mark(scene);
        else this.draw();
    }

    draw() {
        const width = this.canvas.clientWidth;
        if (this.scene && width) this.picture.setAttribute("height", `${this.drawer.draw(this.scene, 0, width)}`);
    }
}
