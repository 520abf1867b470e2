// A method's text as lines to read, with its comments and literals set off.
import { button, fill, h } from "../core/dom.js";
import { count } from "../core/format.js";

/** @typedef {{text: string, kind: string}} Piece */

const LONGEST_LINE = 1000;
const DEEPEST_HANG = 5;
/** A character is among them so that `$"` opens no comment. */
const COMMENT_OR_LITERAL = /("[^"]*"|'[^']*'|\$.|#[A-Za-z][\w:]*)/u;
/** The daemon spells these out too. Here they would hide or reorder code. */
const UNSEEN = /(?![\t\n])[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** @param {string} source @returns {Piece[][]} */
export function linesOf(source) {
    /** @type {Piece[][]} */
    const lines = [[]];
    const visible = source.replace(UNSEEN, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
    visible.split(COMMENT_OR_LITERAL).forEach((part, index) => {
        const kind = index % 2 === 0 ? "" : part.startsWith('"') ? "comment" : "literal";
        part.split("\n").forEach((text, isOnNextLine) => {
            if (isOnNextLine) lines.push([]);
            if (text) lines[lines.length - 1].push({ text, kind });
        });
    });
    return lines;
}

/** @param {Piece[]} pieces */
export function drawLine(pieces) {
    const whole = pieces.map(({ text }) => text).join("");
    const element = whole.length > LONGEST_LINE ? cutLine(whole)
        : h("code", {}, ...pieces.map(({ text, kind }) => (kind ? h("span", { class: kind }, text) : text)));
    // What wraps goes on one tab stop further in, or it would read as a statement further out.
    const depth = /^(?: {0,3}\t| {4})*/.exec(whole)?.[0].match(/ {0,3}\t| {4}/g)?.length ?? 0;
    element.style.setProperty("--hang", `${Math.min(depth + 1, DEEPEST_HANG)}`);
    return element;
}

/** @param {string} whole */
function cutLine(whole) {
    const showAll = () => {
        fill(element, whole);
        element.focus({ preventScroll: true });
    };
    const element = h("code", { tabindex: -1 }, [...whole].slice(0, LONGEST_LINE).join(""), "… ",
        button(`Show all ${count(whole.length)} characters`, showAll, { class: "link" }));
    return element;
}
