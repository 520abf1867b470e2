// What shows until the page has a token that the daemon accepts.
import { h } from "../core/dom.js";
import { warning } from "../core/notices.js";
import { offerToken } from "../core/session.js";

/** @param {string} refusal why the last token would not do, or "" @param {() => void} done */
export function signIn(refusal, done) {
    const input = h("input", { type: "password", "aria-label": "Link or token", placeholder: "Link or token",
        autocomplete: "off", required: true });
    /** @param {Event} event */
    const submit = (event) => {
        event.preventDefault();
        const text = input.value.trim();
        offerToken(new URLSearchParams(text.split("#")[1]).get("token") ?? text, false);
        done();
    };
    return h("main", { class: "card sign-in" },
        h("h1", {}, "Sign in"),
        refusal && warning(refusal),
        h("p", {}, "On the daemon’s host, run this as the user whose VMs you want to see:"),
        h("pre", {}, "st-spyctl open"),
        h("p", {}, "Follow the link that it gives, or paste it here to keep the view that you came for."),
        h("form", { class: "row", submit }, input, h("button", { class: "primary" }, "Sign in")));
}
