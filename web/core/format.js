// Numbers and names as the page shows them.

/** @param {number} value */
export const count = (value) => Math.round(value).toLocaleString("en-US");

/** @param {number} value @param {string} noun */
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;

/** @param {number} share */
export const percent = (share) => (share > 0 && share < 0.0005 ? "<0.1%" : `${(share * 100).toFixed(1)}%`);

/** A difference of two shares, in percentage points. @param {number} change */
export function points(change) {
    const size = Math.abs(change * 100).toFixed(1);
    return size === "0.0" ? size : `${change > 0 ? "+" : "−"}${size}`;
}

/** @param {number} seconds */
export function duration(seconds) {
    if (seconds < 0.0009995) return seconds ? `${Math.round(seconds * 1e6)} µs` : "0 s";
    if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
    if (seconds < 59.95) return `${+seconds.toFixed(seconds < 10 ? 2 : 1)} s`;
    const whole = Math.round(seconds);
    /** @type {[number, string, number, string]} */
    const [large, largeName, small, smallName] =
        whole < 3600 ? [60, "min", 1, "s"] : whole < 172800 ? [3600, "h", 60, "min"] : [86400, "d", 3600, "h"];
    const rest = Math.floor((whole % large) / small);
    return `${Math.floor(whole / large)} ${largeName}${rest ? ` ${rest} ${smallName}` : ""}`;
}

/** To three digits, or as a whole number. @param {number} value */
const short = (value) => (value < 99.95 ? `${+value.toFixed(value < 9.995 ? 2 : 1)}` : count(value));

/** @param {number} value */
export function bytes(value) {
    const units = ["B", "KiB", "MiB", "GiB", "TiB"];
    let power = 0;
    while (value >= 999.5 * 1024 ** power && power < units.length - 1) power++;
    return `${power ? short(value / 1024 ** power) : count(value)} ${units[power]}`;
}

/** How often something happens, in a unit that suits how rare it is. @param {number} perSecond */
export function rate(perSecond) {
    if (perSecond >= 9999.5) return `${short(perSecond / 1000)}k/s`;
    if (perSecond >= 0.995 || perSecond === 0) return `${short(perSecond)}/s`;
    return perSecond * 60 >= 0.995 ? `${short(perSecond * 60)}/min` : `${short(perSecond * 3600)}/h`;
}

/** @param {number} change @param {(size: number) => string} format */
export const signed = (change, format) => `${change > 0 ? "+" : change < 0 ? "−" : ""}${format(Math.abs(change))}`;

/** @param {(string | false)[]} parts */
export const listed = (parts) => new Intl.ListFormat("en").format(parts.filter((part) => part !== false));

/** @param {string} path */
export const fileName = (path) => path.slice(path.lastIndexOf("/") + 1);
