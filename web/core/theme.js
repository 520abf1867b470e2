// Light or dark: the system's choice, until the user makes another.
import { load, store } from "./storage.js";

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (systemIsDark.matches ? "dark" : "light");

function apply() {
    document.documentElement.dataset.theme = load("theme") || systemTheme();
    dispatchEvent(new Event("themechange"));
}

export function followTheme() {
    systemIsDark.addEventListener("change", apply);
    apply();
}

export function toggleTheme() {
    const theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
    store("theme", theme === systemTheme() ? "" : theme);
    apply();
}

/** For canvases, which cannot use the style sheet's variables. @param {string} name */
export const themeColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
