// The frame of the page: it hands the view, and what is known of the daemon, to the tab that shows it.
import { hasStatus } from "./core/api.js";
import { daemon, poll, watchDaemon } from "./core/daemon.js";
import { button, fill, h } from "./core/dom.js";
import { copy, emptyState, errorState, loadingState, sentence } from "./core/notices.js";
import { isTokenUntried, signOut } from "./core/session.js";
import { findTarget, NO_TARGET } from "./core/target.js";
import { followTheme, toggleTheme } from "./core/theme.js";
import { moment } from "./core/time.js";
import { followUrl, go, linkTo, onViewChange, view } from "./core/view.js";
import { Banner } from "./parts/banner.js";
import { heading } from "./parts/heading.js";
import { Sidebar } from "./parts/sidebar.js";
import { signIn } from "./parts/sign-in.js";
import { HeapTab } from "./tabs/heap.js";
import { HistoryTab } from "./tabs/history.js";
import { LiveTab } from "./tabs/live.js";
import { ProcessesTab } from "./tabs/processes.js";
import { RecordTab } from "./tabs/record.js";

followTheme();

const historyTab = new HistoryTab();
/** @type {{key: string, title: string, tab: import("./core/target.js").Tab, link: HTMLElement}[]} */
const tabs = [
    { key: "", title: "History", tab: historyTab },
    { key: "live", title: "Live", tab: new LiveTab() },
    { key: "processes", title: "Processes", tab: new ProcessesTab() },
    { key: "heap", title: "Heap", tab: new HeapTab() },
    { key: "record", title: "Record", tab: new RecordTab() },
].map((each) => ({ ...each, link: h("a", {}, each.title) }));

const sidebar = new Sidebar();
const host = h("span", { class: "host" });
const reach = h("span", { class: "muted reach" });
const copyLink = button("Copy link", () => {
    const fragment = historyTab.element.isConnected ? historyTab.permanentLink() : linkTo({});
    copy(new URL(fragment, location.href).href, "Copied a link to this view. It holds no token.");
});
const leave = button("Sign out", signOut);
const banner = new Banner();
const title = h("div");
const content = h("div");
const main = h("main", { tabindex: -1 }, banner.troubles, title,
    h("nav", { class: "tabs", "aria-label": "Views" }, ...tabs.map(({ link }) => link)), content);
const workspace = h("div", { class: "workspace" }, banner.silence, sidebar.element, main);
const screen = h("div");

/** @type {import("./core/target.js").Tab | null} */
let shownTab = null;
let shownHeading = "";
let shownNotice = "";

/** @param {import("./core/target.js").Tab | null} tab */
function switchTo(tab) {
    if (tab === shownTab) return;
    shownTab?.hide();
    shownTab = tab;
    fill(content, tab?.element);
}

/** @param {HTMLElement} element */
function showScreen(element) {
    copyLink.hidden = leave.hidden = host.hidden = reach.hidden = element !== workspace;
    if (element === workspace) shownNotice = "";
    else switchTo(null);
    if (!element.isConnected) fill(screen, element);
}

/** Takes the place of everything that is a user's. @param {string} key the same one leaves it, and what was typed in it @param {HTMLElement} notice */
function showNotice(key, notice) {
    if (key === shownNotice) return;
    shownNotice = key;
    document.title = "st-spy";
    showScreen(notice);
    notice.querySelector("input")?.focus();
}

/** @param {boolean} hasAny */
function noVms(hasAny) {
    return h("div", { class: "card" }, hasAny
        ? emptyState("No such VM", "It may belong to another user, or have left the history. Choose one from the list.",
            button("Show all VMs", () => go(NO_TARGET), { class: "primary" }))
        : emptyState("No VMs yet", "Start a Pharo, Cuis or Squeak image on this host, and it appears here by itself. " +
            "You see the VMs of the user who ran st-spyctl open; root sees all."));
}

/** @param {import("./core/daemon.js").Answer} answer */
function showWorkspace({ status, vms }) {
    const target = findTarget(vms);
    const current = tabs.find(({ key }) => key === view.tab) ?? tabs[0];
    showScreen(workspace);
    workspace.classList.toggle("stale", !!daemon.failure);
    banner.show(status, daemon.failure);
    document.title = `${daemon.failure ? "No answer · " : ""}${target.title} · ${current.title} · st-spy`;
    host.textContent = `${status.uid ? vms[0]?.user ?? `uid ${status.uid}` : "root"}@${status.host}`;
    fill(reach, status.history.oldest !== null && `History since ${moment(status.history.oldest)}`);
    sidebar.show(vms);
    for (const { key, link } of tabs) {
        link.setAttribute("href", linkTo({ tab: key, search: "", zoom: "", at: "", sort: "", callers: "", source: "", side: "" }));
        link.setAttribute("aria-current", `${key === current.key}`);
    }
    const headingKey = linkTo({}) +
        target.vms.map((vm) => [vm.id, vm.image, vm.vm_version, vm.dialect, vm.status, vm.ended]);
    if (headingKey !== shownHeading) fill(title, ...heading(target));
    const changed = headingKey !== shownHeading;
    shownHeading = headingKey;

    switchTo(target.vms.length ? current.tab : null);
    if (shownTab) shownTab.show({ status, target });
    else if (changed || !content.firstChild) fill(content, noVms(Object.keys(target.query)[0] !== "all"));
}

function render() {
    const { answer, failure } = daemon;
    if (hasStatus(failure, 401) && !isTokenUntried()) {
        const refusal = failure?.message ? `The daemon refused the token. ${sentence(failure)}` : "";
        showNotice(`sign in ${refusal}`, signIn(refusal, refresh));
    } else if (answer && !isTokenUntried()) {
        showWorkspace(answer);
    } else if (failure && !hasStatus(failure, 401)) {
        showNotice(failure.message, errorState("No connection to the daemon", `${sentence(failure)} The page keeps trying`, poll));
    } else {
        showNotice("connecting", loadingState("Connecting to the daemon…"));
    }
}

function refresh() {
    render();
    if (isTokenUntried()) poll();
}

addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    /** @type {HTMLInputElement | null} */ (content.querySelector("input[type=search]"))?.select();
});

document.body.append(
    button("Skip the list of VMs", () => main.focus(), { class: "skip" }),
    h("header", { class: "row" }, h("img", { src: "icon.svg", alt: "" }), h("strong", {}, "st-spy"), host,
        h("span", { class: "spacer" }), reach, copyLink,
        button("", toggleTheme, { class: "theme", "aria-label": "Switch between light and dark", title: "Light or dark" }), leave),
    screen);
followUrl();
onViewChange(refresh);
// Another tab has signed in or out.
addEventListener("storage", refresh);
watchDaemon(render);
render();
