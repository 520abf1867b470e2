// The switches for what a frame's name tells beyond its method.
import { button, h, press } from "../core/dom.js";
import { go, view } from "../core/view.js";
import { DETAILS, withDetails } from "../flamegraph/names.js";
import { patternWithDetails } from "../profile/focus.js";

/** @type {Record<string, {title: string, noun: string, hint: string}>} */
const WORDS = {
    receiver: { title: "Receiver", noun: "receivers", hint: "Name the receiver’s class where the method is inherited: Big(Shape)>>area" },
    block: { title: "Block", noun: "block numbers", hint: "Tell a method’s blocks apart: [2] in Report>>run" },
    line: { title: "Line", noun: "lines", hint: "Name the line: Report>>run (line 5)" },
    class: { title: "Class", noun: "classes", hint: "End each stack in what it allocated: [new Array]" },
};

export const CLASS_HINT = WORDS.class.hint;

export const chosenDetails = () => view.detail.split(",").filter(Boolean);

/** @param {string} detail */
export const nounOfDetail = (detail) => WORDS[detail].noun;

/** @param {string} detail */
function toggle(detail) {
    const details = DETAILS.filter((each) => chosenDetails().includes(each) !== (each === detail));
    go({
        detail: details.join(), zoom: "", callers: withDetails(view.callers, details), focus: patternWithDetails(view.focus, details),
        // A whole name, or the class that a row of Live leads to. Anything else may be a regular expression.
        search: view.search.replace(/(?<=^").+(?="$)|^[\w ()]+>>$/, (name) => withDetails(name, details)),
    });
}

export class DetailSwitches {
    /** @param {(detail: string) => void} switchedOn */
    constructor(switchedOn = () => {}) {
        this.buttons = DETAILS.map((detail) => button(WORDS[detail].title, () => {
            toggle(detail);
            if (chosenDetails().includes(detail)) switchedOn(detail);
        }, { title: WORDS[detail].hint }));
        this.element = h("div", { class: "segmented", role: "group", "aria-label": "Detail" }, ...this.buttons);
    }

    show(isDisabled = false) {
        this.buttons.forEach((each, index) => {
            press(each, chosenDetails().includes(DETAILS[index]));
            each.disabled = isDisabled;
        });
    }
}
