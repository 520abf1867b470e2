// Takes what a tab shows out of the page, as text.
import { button, h } from "../core/dom.js";
import { copy, saveFile } from "../core/notices.js";
import { stamp } from "../core/time.js";

/** @typedef {{kind: string, pid: number, time: number, text: string}} Keepsake */

/** @param {Keepsake} keepsake */
function save({ kind, pid, time, text }) {
    saveFile(`${text}\n`, `st-spy-${kind}-${pid}-${stamp(time).replace(" ", "T").replaceAll(":", "")}.txt`);
}

/** @param {() => Keepsake | null | undefined} make */
export function keepButtons(make) {
    /** @param {(keepsake: Keepsake) => unknown} use */
    const click = (use) => () => {
        const keepsake = make();
        if (keepsake) use(keepsake);
    };
    return h("div", { class: "row" }, button("Copy as text", click(({ kind, text }) => copy(text, `Copied the ${kind}`))),
        button("Save as file", click(save)));
}
