// Settings that outlive the tab. Where the browser forbids storage, they last as long as the page.

/** @type {Map<string, string>} */
const fallback = new Map();

/** @param {string} key */
export function load(key) {
    try {
        return fallback.get(key) ?? localStorage.getItem(`st-spy.${key}`) ?? "";
    } catch {
        return "";
    }
}

/** @param {string} key @param {string} value "" removes it */
export function store(key, value) {
    try {
        if (value) localStorage.setItem(`st-spy.${key}`, value);
        else localStorage.removeItem(`st-spy.${key}`);
    } catch {
        fallback.set(key, value);
    }
}
