"""The page's profile panel: its filters and downloads, callers, comparisons, and reads that fail."""

import json
import time

import pytest

from support.calltrees import ANSWERS, calltree
from support.folded import Folded
from support.page import SPEEDSCOPE_PROBES, drive, serving_the_page
from support.processes import wait_until

START = 1_700_000_000
TABLE = """
    const table = () => page.$$eval("tbody tr", (rows) =>
        rows.map((row) => [...row.cells].map((cell) => cell.textContent)));
    const names = () => page.$$eval("g.frame", (all) => all.map((each) => each.getAttribute("name")));
"""


@pytest.fixture
def daemon(start_daemon, public):
    return serving_the_page(start_daemon, public)


@pytest.fixture
def idle_vm(daemon, start_stand_in):
    """The page shows no profile until it knows of a VM."""
    return daemon.wait_for_vm(start_stand_in("--nap", 10).pid)


def test_downloads_and_the_viewer_hold_what_the_page_shows(daemon, start_stand_in, tmp_path):
    image, start = f"/srv/{daemon.port}.image", int(time.time()) + 1
    # A range that began before the daemon would have a warning.
    time.sleep(max(0, start + 0.1 - time.time()))
    for _ in range(2):
        process = start_stand_in("--image", image)
        wait_until(lambda: daemon.wait_for_vm(process.pid)["samples"]["taken"] >= 60, "60 samples")
        process.close()
    seen = drive(daemon, f"image={image}&range={start}-{start + 3600}&smalltalk=1&show=table", TABLE + """
        const download = async (format) => {
            await page.getByText("Download", { exact: true }).click();
            const contents = await page.locator(".options .contents").textContent();
            const file = page.waitForEvent("download");
            await page.getByRole("button", { name: new RegExp(`^${format} `) }).click();
            return { contents, text: (await (await (await file).createReadStream()).toArray()).join("") };
        };
        await settled();
        const unfocused = await download("raw");
        await button("Only the samples with StandIn>>checksum").click();
        await settled();
        assert.equal(await page.getByLabel("Focus", { exact: true }).inputValue(), "^StandIn>>checksum$");
        assert.deepEqual(await page.locator(".profile .warning").allTextContents(), []);
        const seen = { unfocused, rows: await table(), facts: await page.locator(".facts").textContent() };
        seen.raw = await download("raw");
        seen.speedscope = await download("speedscope");
        await button("Open in speedscope").click();
        const viewer = page.frameLocator("iframe");
        await viewer.getByText("Sandwich").click();
        seen.viewed = await viewer.locator("tr", { hasText: "StandIn>>checksum" }).locator("td").first().textContent();
        await button("← Back to st-spy").click();

        await button("Flamegraph").click();
        await button("Inverted").click();
        await page.getByLabel("Grouping").selectOption("vm");
        await settled();
        seen.top = await page.$$eval("g.frame", (all) => [19, 38].map((y) => all
            .filter((each) => each.getAttribute("transform").endsWith(`,${y})`))
            .map((each) => each.getAttribute("name"))));
        await page.getByLabel("Search methods").fill("work");
        seen.inverted = await download("raw");

        await page.getByLabel("Focus", { exact: true }).fill("Nothing>>here");
        await page.keyboard.press("Enter");
        await page.getByText("No sample passes the focus").waitFor();
        await button("Remove focus").click();
        await page.getByLabel("Search methods").fill("CHECK");
        await button("Focus on the matches").click();
        assert.equal(inUrl("focus"), "^StandIn>>checksum$");
        return seen;
    """, expected=SPEEDSCOPE_PROBES)

    def history(**filters):
        return Folded(daemon.http.get("/api/v1/profile", format="raw", image=image, last=3600, **filters).ok().text)

    assert Folded(seen["unfocused"]["text"]).stacks == history(hide_native=1).stacks != history().stacks
    truth = history(hide_native=1, focus="^StandIn>>checksum$")
    assert 0 < truth.total < history().total
    assert Folded(seen["raw"]["text"]).stacks == truth.stacks
    assert {row[-1] for row in seen["rows"]} == truth.frames and f" {truth.total} samples at" in seen["facts"]
    assert seen["raw"]["contents"].endswith(", with the focus and Smalltalk only.")

    seconds = truth.total / daemon.http.get("/api/v1/status").json()["rate"]
    [lane] = json.loads(seen["speedscope"]["text"])["profiles"]
    assert sum(lane["weights"]) == pytest.approx(seconds * 1e9, rel=0.001)
    amount = seen["viewed"].split()[0]
    assert float(amount.rstrip("ms")) / (1000 if amount.endswith("ms") else 1) == pytest.approx(seconds, abs=0.006)

    inverted = Folded(seen["inverted"]["text"])
    assert {stack[:0:-1] for stack in inverted.stacks} == set(truth.stacks)
    assert [set(row) for row in seen["top"]] == [{stack[depth] for stack in inverted.stacks} for depth in (0, 1)]
    assert "stacks are inverted" in seen["inverted"]["contents"]
    assert "leaves out the search" in seen["inverted"]["contents"]


def test_the_total_counts_lost_samples_as_every_download_does(daemon, idle_vm):
    tree = calltree({"Main>>run": 90, "[lost]": 10}, START, 10)
    tree["samples"].update(taken=90, lost=10)
    facts = drive(daemon, "tab=processes", ANSWERS + """
        await answer({ [args.tree.from]: args.tree });
        await visit({ range: `${args.tree.from}-${args.tree.to}` });
        return page.locator(".profile .facts").textContent();
    """, tree=tree)
    assert "100 samples at 100 Hz · 10 lost" in facts


def test_callers_of_a_method_hold_all_of_its_samples_once(daemon, idle_vm):
    tree = calltree({
        "Main>>run;Cart>>add:;Set>>find:": 100,
        "Main>>run;Cart>>add:;Set>>find:;String>>hash": 300,
        "Main>>run;Shop>>sell;Set>>find:;Set>>find:;Set>>find:": 150,
        "Main>>run;Shop>>sell;Set>>find:;Key>>equals:;Set>>find:": 50,
        "Main>>run;Log>>note:;write": 100,
        "Main>>run;Log>>note:;write;write_[k]": 300,
    }, START, 10)
    drive(daemon, "tab=processes", ANSWERS + TABLE + """
        const range = `${args.tree.from}-${args.tree.to}`;
        await answer({ [args.tree.from]: args.tree });
        await visit({ range, show: "table", search: "write" });
        assert.deepEqual((await table()).map((row) => row[0]), ["30.0%", "10.0%"], "the kernel's has its own row");

        await page.getByLabel("Search methods").fill("find");
        await button("Callers of Set>>find:").click();
        await page.getByRole("heading", { name: "Callers of Set>>find:" }).waitFor();
        assert.match(await page.locator(".callers").textContent(), /Total 60.0% · 6 s/);
        assert.deepEqual(await table(),
            [["40.0%", "4 s", "Cart>>add:"], ["15.0%", "1.5 s", "Shop>>sell"], ["5.0%", "500 ms", "Key>>equals:"]]);
        await button("Flamegraph").click();
        assert.deepEqual((await names()).slice(0, 7),
            ["Set>>find:", "Cart>>add:", "Shop>>sell", "Key>>equals:", "Main>>run", "Main>>run", "Set>>find:"]);
        await frame("Cart>>add:").hover();
        assert.match(await page.locator(".tooltip").textContent(), /By way of this caller 40.0%/);
        assert.match(await page.locator(".options .contents").textContent(), /leaves out the view of callers/);
        await button("Show the whole profile").click();
        await frame("Log>>note:").click();
        await button("Callers of this frame").click();
        assert.deepEqual(await names(), ["Log>>note:", "Main>>run"]);

        await visit({ range, search: "SET>>F" });
        await button("Focus on the matches").click();
        assert.equal(inUrl("focus"), "Set>>f");

        await visit({ range, callers: "Set>>find" });
        await page.getByText("No sample has a frame named Set>>find.").waitFor();
        await button("Show the whole profile").click();
        await frame("all").waitFor();
    """, tree=tree)


def test_a_comparison_says_whether_share_or_time_grew(daemon, idle_vm):
    def tree(index, seconds, a, b, **more):
        return calltree({"Main>>run;A>>a": a, "Main>>run;B>>b": b}, START + 100 * index, seconds, **more)

    trees = {"before": tree(0, 40, 600, 400, notes=["the daemon was not running for 2 s"]),
             "slower": tree(1, 40, 600, 1400), "twice": tree(2, 40, 1200, 800),
             "faster": tree(3, 40, 600, 100), "longer": tree(4, 80, 1200, 800),
             "half off": {**tree(5, 80, 600, 1400), "unobserved": 40}}
    drive(daemon, "tab=processes", ANSWERS + TABLE + """
        const span = ({ from, to }) => `${from}-${to}`;
        const compare = (name, measure) =>
            visit({ range: span(args.trees[name]), baseline: span(args.trees.before), measure });
        const grew = () => page.locator(".hottest").textContent();
        const fill = (name) => frame(name).locator("rect").getAttribute("fill");
        await answer(Object.fromEntries(Object.values(args.trees).map((tree) => [tree.from, tree])));

        await compare("faster", "");
        assert.equal(await grew(), "Grew most in own shareA>>a+25.7 points");
        await page.getByText("Baseline: The daemon was not running for 2 s.").waitFor();
        await button("Time").click();
        assert.equal(inUrl("measure"), "time");
        assert.equal(await grew(), "No method’s own time grew.");

        await compare("twice", "");
        assert.equal(await grew(), "No method’s own share grew.");
        await compare("twice", "time");
        assert.equal(await grew(), "Grew most in own timeA>>a+150.0 ms/sB>>b+100.0 ms/s");
        await compare("longer", "time");
        assert.equal(await grew(), "No method’s own time grew.");
        await page.getByText("for each observed second of a range").waitFor();
        await compare("half off", "time");
        assert.equal(await grew(), "Grew most in own timeB>>b+250.0 ms/s");
        await page.getByText("20 s of CPU, 50.0% of a core in the 40 s observed").waitFor();

        await compare("slower", "time");
        assert.equal(await grew(), "Grew most in own timeB>>b+250.0 ms/s");
        assert.deepEqual([await fill("A>>a"), await fill("B>>b")], ["#e3e3e3", "#ee8c86"]);
        assert.match(await page.locator(".profile .legend").textContent(), /^Less time/);
        await frame("B>>b").hover();
        assert.match(await page.locator(".tooltip").textContent(),
            /Own 100.0 ms\\/s → 350.0 ms\\/s \\(\\+250.0 ms\\/s\\)/);
        assert.match(await page.locator(".options .contents").textContent(), /leaves out the baseline/);
        await button("Table").click();
        assert.deepEqual((await cells("A>>a").allTextContents()).slice(0, 3), ["0.0 ms/s", "150.0 ms/s", "150.0 ms/s"]);
        await button("Share").click();
        assert.deepEqual((await cells("A>>a").allTextContents()).slice(0, 3), ["−30.0", "60.0%", "30.0%"]);
    """, trees=trees)


def test_a_profile_outlasts_a_failed_refresh_but_not_another_question(daemon, idle_vm):
    drive(daemon, "tab=processes", ANSWERS + """
        let reply = { json: args.tree };
        await page.route("**/calltree?*", async (route) => route.fulfill(await reply));
        await visit({ last: 60 });
        await frame("A>>a").waitFor();

        reply = { status: 503, json: { error: "history is busy" } };
        await button("Refresh").click();
        await settled();
        assert.equal(await frame("A>>a").count(), 1);
        await page.getByText(/^This is still the profile of .* History is busy/).waitFor();
        reply = { json: args.tree };
        await page.getByText("This is still the profile").waitFor({ state: "detached" });

        let release;
        reply = new Promise((resolve) => (release = resolve));
        await page.getByLabel("Grouping").selectOption("process");
        assert.equal(await page.locator("g.frame, .facts").count(), 0, "while the next one is read");
        release({ status: 503, json: { error: "history is busy" } });
        await page.locator(".state.error", { hasText: "History is busy" }).waitFor();
        assert.equal(await page.locator("g.frame, .facts").count(), 0);

        reply = { json: args.empty };
        await visit({ last: 60, focus: "A>>a" });
        await page.getByText("The daemon was not running.").waitFor();
        assert.equal(await page.getByText("Filtered with").count(), 0);
    """, expected=["503"], tree=calltree({"Main>>run;A>>a": 200}, START, 60),
          empty=calltree({}, START, 60, notes=["The daemon was not running.", "Filtered with --focus 'A>>a'."]))
