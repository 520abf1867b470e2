import { button } from "../core/dom.js";
import { emptyState } from "../core/notices.js";
import { go } from "../core/view.js";

/** For the tabs that need a VM that runs. */
export function notRunning() {
    return emptyState("Nothing is running here", "This needs a running VM. Choose one from the list, or look at what this one did.",
        button("Show the history", () => go({ tab: "" }), { class: "primary" }));
}
