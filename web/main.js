// The frame of the page: it keeps the list of VMs fresh, and hands the view to the tab that shows it.
import { getToken, hasStatus, requestJson, setToken } from "./core/api.js";
import { button, fill, h } from "./core/dom.js";
import { copy, emptyState, errorState, loadingState, sentence, warning } from "./core/notices.js";
import { findTarget, NO_TARGET } from "./core/target.js";
import { followTheme, toggleTheme } from "./core/theme.js";
import { moment, setDaemonTime } from "./core/time.js";
import { go, linkTo, view, watchView } from "./core/view.js";
import { heading } from "./parts/heading.js";
import { Sidebar } from "./parts/sidebar.js";
import { signIn } from "./parts/sign-in.js";
import { HeapTab } from "./tabs/heap.js";
import { HistoryTab } from "./tabs/history.js";
import { LiveTab } from "./tabs/live.js";
import { ProcessesTab } from "./tabs/processes.js";
import { RecordTab } from "./tabs/record.js";

const POLL_MS = 4000;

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
const signOut = button("Sign out", () => {
    setToken("");
    location.reload();
});
const banner = h("div", { role: "status" });
const title = h("div");
const content = h("div");
const main = h("main", { tabindex: -1 }, banner, title,
    h("nav", { class: "tabs", "aria-label": "Views" }, ...tabs.map(({ link }) => link)), content);
const workspace = h("div", { class: "workspace" }, sidebar.element, main);
const screen = h("div");

/** @type {{status: import("./core/api.js").Status, vms: import("./core/api.js").Vm[], token: string} | null} */
let daemon = null;
/** @type {import("./core/target.js").Tab | null} */
let shownTab = null;
let shownHeading = "";
let pollTimer = 0;

/** @param {import("./core/target.js").Tab | null} tab */
function switchTo(tab) {
    if (tab === shownTab) return;
    shownTab?.hide();
    shownTab = tab;
    fill(content, tab?.element);
}

/** @param {HTMLElement} element */
function showScreen(element) {
    copyLink.hidden = signOut.hidden = element !== workspace;
    if (element !== workspace) switchTo(null);
    if (!element.isConnected) fill(screen, element);
}

/** @param {boolean} hasAny */
function noVms(hasAny) {
    return h("div", { class: "card" }, hasAny
        ? emptyState("No such VM", "It may belong to another user, or have left the history. Choose one from the list.",
            button("Show all VMs", () => go(NO_TARGET), { class: "primary" }))
        : emptyState("No VMs yet", "Start a Pharo, Cuis or Squeak image on this host, and it appears here by itself. " +
            "You see the VMs of the user who ran st-spyctl open; root sees all."));
}

function render() {
    if (!daemon || daemon.token !== getToken()) return void poll();
    const { status, vms } = daemon;
    const target = findTarget(vms);
    const current = tabs.find(({ key }) => key === view.tab) ?? tabs[0];
    showScreen(workspace);
    document.title = `${target.title} · ${current.title} · st-spy`;
    host.textContent = status.host;
    fill(reach, status.history.oldest !== null && `History since ${moment(status.history.oldest)}`);
    sidebar.show(vms);
    for (const { key, link } of tabs) {
        link.setAttribute("href", linkTo({ tab: key, search: "", zoom: "", at: "" }));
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

/** @param {string} refusal */
function askForToken(refusal) {
    daemon = null;
    showScreen(signIn(refusal, poll));
    screen.querySelector("input")?.focus();
}

/** @param {import("./core/api.js").Status} status */
function troublesOf({ history, health, unexamined }) {
    const troubles = health.problems.filter(({ part }) => part !== "history").map(({ message }) => sentence(message));
    if (history.message && history.state !== "off") troubles.push(`History: ${sentence(history.message)}`);
    const [first] = unexamined.processes;
    const others = unexamined.count > 1 ? ` and ${unexamined.count - 1} more` : "";
    if (first) troubles.push(sentence(`VMs may be missing: pid ${first.pid}${others} could not be examined yet: ${first.reason}`));
    return troubles;
}

async function poll() {
    clearTimeout(pollTimer);
    const token = getToken();
    if (!token) return askForToken("");
    try {
        const status = await requestJson("status");
        setDaemonTime(status.time);
        // The running VMs are worth showing also when history cannot be read.
        const vms = await requestJson("vms", { past: status.history.state === "off" ? "" : 1 }).catch(() => requestJson("vms"));
        if (token !== getToken()) return;
        daemon = { status, vms, token };
        fill(banner, ...troublesOf(status).map(warning));
    } catch (error) {
        if (hasStatus(error, 401)) return askForToken(`The daemon refused the token. ${sentence(error)}`);
        if (daemon) fill(banner, warning(`${sentence(error)} The page keeps trying.`));
        else showScreen(errorState("No connection to the daemon", error, poll));
        return;
    } finally {
        clearTimeout(pollTimer);
        if (!screen.querySelector(".sign-in") || daemon) pollTimer = setTimeout(() => document.hidden || poll(), POLL_MS);
    }
    render();
}

addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    /** @type {HTMLInputElement | null} */ (content.querySelector("input[type=search]"))?.select();
});
document.addEventListener("visibilitychange", () => !document.hidden && daemon && poll());

document.body.append(
    button("Skip the list of VMs", () => main.focus(), { class: "skip" }),
    h("header", { class: "row" }, h("img", { src: "icon.svg", alt: "" }), h("strong", {}, "st-spy"), host,
        h("span", { class: "spacer" }), reach, copyLink,
        button("", toggleTheme, { class: "theme", "aria-label": "Switch between light and dark", title: "Light or dark" }), signOut),
    screen);
showScreen(loadingState("Connecting to the daemon…"));
watchView(render);
poll();
