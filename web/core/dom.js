// Elements are built only here, from text nodes and attributes, so a name from an image can never become markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} attributes
 *     A function listens for the event of that name.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
    const element = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) {
        if (typeof value === "function") element.addEventListener(name, value);
        else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : `${value}`);
    }
    fill(element, ...children);
    return element;
}

/**
 * Replaces the children. Focus returns to the new element with the same `data-key`.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
    const focused = element.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
    element.replaceChildren(...children.filter((child) => typeof child === "string" || child instanceof Node));
    const heir = focused && element.querySelector(`[data-key="${CSS.escape(focused)}"]`);
    if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/** Leaves children that read the same, and so the focus, the selection and a click under way. @type {typeof fill} */
export function refill(element, ...children) {
    const fresh = h("div", {}, ...children);
    if (fresh.textContent !== element.textContent) fill(element, ...fresh.childNodes);
}

/**
 * @param {string} label
 * @param {() => unknown} click
 * @param {Record<string, string | boolean>} attributes
 */
export function button(label, click, attributes = {}) {
    return h("button", { type: "button", click, ...attributes }, label);
}

/** @param {Element} element @param {boolean} pressed */
export function press(element, pressed) {
    element.setAttribute("aria-pressed", `${pressed}`);
}

/**
 * A row of buttons of which at most one is pressed.
 * @param {string} label
 * @param {[value: string, text: string][]} choices
 * @param {(value: string) => void} choose
 */
export function segmented(label, choices, choose) {
    const buttons = choices.map(([value, text]) => button(text, () => choose(value)));
    return {
        element: h("div", { class: "segmented", role: "group", "aria-label": label }, ...buttons),
        /** @param {string} chosen */
        set: (chosen) => buttons.forEach((each, index) => press(each, choices[index][0] === chosen)),
    };
}

/** @param {string} label @param {(text: string) => void} change */
export function searchBox(label, change) {
    const input = h("input", { type: "search", placeholder: label, "aria-label": label, spellcheck: "false" });
    input.addEventListener("input", () => change(input.value));
    return input;
}

/** @param {HTMLInputElement | HTMLSelectElement} input @param {string} value */
export function setValue(input, value) {
    if (input.value !== value) input.value = value;
}

/** @param {Element} element @param {() => void} resized called when its width changes, unless it is hidden */
export function onWidthChange(element, resized) {
    let width = 0;
    new ResizeObserver(() => {
        if (element.clientWidth && element.clientWidth !== width) requestAnimationFrame(resized);
        width = element.clientWidth;
    }).observe(element);
}
