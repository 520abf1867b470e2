// Times are Unix seconds. They are shown and read in the browser's zone.

/** @typedef {{from: number, to: number}} Range */

let skew = 0;

/** The daemon's clock decides what "now" is, since the browser's may be off. @param {number} time */
export function setDaemonTime(time) {
    skew = time - Date.now() / 1000;
}

export const now = () => Date.now() / 1000 + skew;

/** @param {number} time */
const dateOf = (time) => new Date(time * 1000);

/** @param {number} value */
const pad = (value) => `${value}`.padStart(2, "0");

/** @param {number} time */
export const clock = (time) => dateOf(time).toTimeString().slice(0, 8);

/** @param {number} time */
export const day = (time) => dateOf(time).toLocaleDateString("en-US", { month: "short", day: "numeric" });

/** With the day, unless that is today. @param {number} time */
export const moment = (time) => (day(time) === day(now()) ? clock(time) : `${day(time)}, ${clock(time)}`);

/** @param {Range} range */
export const span = ({ from, to }) => `${moment(from)} – ${day(from) === day(to) ? clock(to) : `${day(to)}, ${clock(to)}`}`;

/** In a form that parseTime() reads. @param {number} time */
export function stamp(time) {
    const date = dateOf(time);
    return `${date.getFullYear()}-${pad(date.getMonth() + 1)}-${pad(date.getDate())} ${clock(time)}`;
}

export function zoneName() {
    const parts = new Intl.DateTimeFormat("en-US", { timeZoneName: "short" }).formatToParts();
    return parts.find((part) => part.type === "timeZoneName")?.value ?? "";
}

/**
 * A bare time of day is its first occurrence after `after`, or without that its latest one.
 * @param {string} text
 * @param {number} [after]
 * @returns {number} NaN if it is no time
 */
function parseTime(text, after) {
    if (text === "now") return Math.ceil(now());
    if (/^\d{9,10}(\.\d+)?$/.test(text)) return Number(text);
    const timeOfDay = /^([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?$/.exec(text);
    if (timeOfDay) {
        const [hours, minutes, seconds] = timeOfDay.slice(1).map((part) => Number(part ?? 0));
        const date = dateOf(after ?? now());
        const time = date.setHours(hours, minutes, seconds, 0) / 1000;
        if (after === undefined ? time > now() : time <= after) date.setDate(date.getDate() + (after ? 1 : -1));
        return date.setHours(hours, minutes, seconds, 0) / 1000;
    }
    const iso = /^(\d{4}-\d\d-(\d\d))(?:[T ]+(\d\d?:\d\d(?::\d\d(?:\.\d+)?)?) *(Z|[+-]\d\d:?\d\d)?)?$/.exec(text);
    // Browsers take February 30 for a day in March.
    if (!iso || new Date(iso[1]).getUTCDate() !== Number(iso[2])) return NaN;
    return Date.parse(`${iso[1]}T${(iso[3] ?? "00:00").replace(/^\d:/, "0$&")}${iso[4] ?? ""}`) / 1000;
}

/** @param {string} text */
const notATime = (text) =>
    new Error(`“${text}” is not a time. Write 03:00, ${stamp(now()).slice(0, 11)}03:00 or Unix seconds.`);

/** @param {string} text @throws {Error} with a message for whoever typed it */
export function parseMoment(text) {
    const time = parseTime(text.trim());
    if (!(time >= 0)) throw notATime(text);
    if (time > now() + 1) throw new Error("That time lies in the future. Choose an earlier one.");
    return time;
}

/**
 * @param {string} fromText
 * @param {string} toText empty for now
 * @returns {Range}
 * @throws {Error} with a message for whoever typed them
 */
export function parseRange(fromText, toText) {
    const from = parseTime(fromText.trim());
    const to = parseTime(toText.trim() || "now", from || undefined);
    if (Number.isNaN(from) || Number.isNaN(to)) throw notATime(Number.isNaN(from) ? fromText : toText);
    if (from > now()) throw new Error("The start lies in the future. Choose an earlier one.");
    if (to <= from) throw new Error("The end must come after the start.");
    if (from < 0) throw new Error("The start lies before 1970. Choose a later one.");
    return { from, to: Math.min(to, Math.ceil(now())) };
}
