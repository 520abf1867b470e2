// What a text in a search box means: in a flamegraph, and in every table of the page.
import { isNamed, withDetails } from "./names.js";

/**
 * @typedef {object} Search
 * @property {(name: string) => boolean} matches
 * @property {boolean} isPattern whether the text was read as a regular expression
 */

/**
 * A text in double quotes is a whole name. Any other is a part of a name, in either case. Names are full of `[]`, `+`
 * and `*`, so the text is a regular expression only where no name contains it as typed. What finds a plain name
 * finds it with details too.
 * @param {string} text
 * @param {string[]} names all that are searched
 * @returns {Search}
 */
export function searchAmong(text, names) {
    if (/^".+"$/.test(text)) return { matches: isNamed(text.slice(1, -1)), isPattern: false };
    const part = text.toLowerCase();
    /** @param {(name: string) => boolean} test */
    const eitherWay = (test) => (/** @type {string} */ name) => test(name) || test(withDetails(name, []));
    const asTyped = { matches: eitherWay((name) => name.toLowerCase().includes(part)), isPattern: false };
    // "[scavenge]" is a name. As a character class it would match nearly everything.
    if (text.startsWith("[") || names.some(asTyped.matches)) return asTyped;
    try {
        const pattern = new RegExp(text, "i");
        return { matches: eitherWay((name) => pattern.test(name)), isPattern: true };
    } catch {
        return asTyped;
    }
}
