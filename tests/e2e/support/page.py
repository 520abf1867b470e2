"""The daemon's page in a browser."""

import pytest

from support.browser import browse
from support.paths import built

# Put before each script. Whatever the browser complains of, or asks of another origin, fails the test.
PRELUDE = """
    const complaints = [];
    const origin = new URL(args.link).origin;
    page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
    page.removeAllListeners("pageerror").on("pageerror", (error) => complaints.push(error.stack || `${error}`));
    page.on("request", (request) => new URL(request.url()).origin === origin || request.url().startsWith("data:") ||
        complaints.push(request.url()));
    await page.addInitScript(() => addEventListener("securitypolicyviolation",
        (event) => console.error(`CSP: ${location.pathname} ${event.blockedURI}`)));
    const button = (name) => page.getByRole("button", { name, exact: true });
    const tab = (name) => page.getByRole("link", { name, exact: true }).click();
    const frame = (name) => page.locator(`g.frame[name=${JSON.stringify(name)}]`).first();
    const inUrl = (key) => new URLSearchParams(new URL(page.url()).hash.slice(1)).get(key);
    const settled = () => page.locator(".profile[aria-busy=false]").waitFor();
    const cells = (name) => page.locator("tbody tr", { has: page.getByText(name, { exact: true }) }).locator("td");
    const figure = (title) => page.locator(".figure", { hasText: title }).locator("strong").textContent();
    // The page asks the daemon at once when the network comes back.
    const poll = () => page.evaluate(() => dispatchEvent(new Event("online")));
    await page.goto(args.link);
"""

# speedscope's protobuf library looks for Node's require() with an eval, and does without.
SPEEDSCOPE_PROBES = [r"^CSP: /speedscope/index.html eval$", r"blocked a JavaScript eval .*'wasm-unsafe-eval'"]


def serving_the_page(start_daemon, public, *flags):
    folder = built("st-spyd").parent.parent / "web/site"
    if not (folder / "index.html").exists():
        pytest.skip("NO PAGE: run scripts/setup test, and build again")
    return start_daemon("--web-dir", public.copy(folder), *flags, listen=True)


def drive(daemon, view, script, expected=(), **args):
    """`expected` are patterns for the complaints that the script provokes, such as the status of a refusal."""
    link = daemon.http.post("/api/v1/tokens").ok().json()["url"] + "&" + view
    return browse("about:blank", PRELUDE + "const result = await (async () => {" + script + """})();
        assert.deepEqual(complaints.filter((text) => !args.expected.some((pattern) => text.match(pattern))), []);
        return result;
    """, link=link, expected=expected, **args)
