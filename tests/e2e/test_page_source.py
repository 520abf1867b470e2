"""The page's source pane, and the details in frames' names."""

import pytest

from support.calltrees import ANSWERS, calltree
from support.page import drive, serving_the_page
from support.processes import wait_until

START = 1_700_000_000
RANGE = f"{START}-{START + 10}"
RUN = """run
\t"Sums twice. It's <b>slow</b>."
\t| a list |
\t1 to: 100 do: [:i | a := a + i].
\t1 to: 9000000 do: [:i | a := a bitXor: i].
\tlist do: [:e | a := $" printString, 'x'].
\tlist do: [:e | e area]"""
PLAIN = {"Main>>main;Report>>run": 410, "Main>>main;Report>>run;Array>>do:;[] in Report>>run;Shape>>area": 490,
         "Main>>main;memcpy": 100}
DETAILED = {
    "Main>>main;Weekly(Report)>>run (line 4)": 10,
    "Main>>main;Weekly(Report)>>run (line 5)": 400,
    "Main>>main;Report>>run;[2] in Report>>run;Big(Shape)>>area (line 2)": 450,
    "Main>>main;Report>>run;[?] in Report>>run;?(Shape)>>area (pc 87)": 30,
    "Main>>main;Shape>>area (line ?)": 10,
    "Main>>main;Shape>>areaOf:": 100,
}

# The even lines of `run` are hot, and Big takes the time of `area`.
REPORT = """| make shape report |
Utilities classPool at: #AuthorName put: 'st-spy'; at: #AuthorInitials put: 'st'.
make := [:parent :name |
    parent subclass: name instanceVariableNames: '' classVariableNames: '' poolDictionaries: '' category: 'X'].
shape := make value: Object value: #Shape. report := make value: Object value: #Report.
#(Big Small) do: [:each | make value: shape value: each].
shape compile: 'area: size | sum | sum := 0. 1 to: size do: [:i | sum := sum + i]. ^sum' classified: 'x'.
report compile: 'run | sum | sum := 0.
    1 to: 900000 do: [:i | sum := sum bitXor: i].
    #(1) do: [:each | 1 to: 900 do: [:i | sum := sum + i]].
    #(1) do: [:each | Big new area: 2000000].
    Small new area: 2000' classified: 'x'.
say value: 'ready'.
[true] whileTrue: [report new run]"""

# `asked` has the parameters of the last request to each route.
PANE = ANSWERS + """
    const pane = page.getByRole("region", { name: "Source" });
    const read = () => pane.and(page.locator("[aria-busy=false]")).waitFor();
    const rowsOf = (name) => pane.getByRole("table", { name }).first().locator("tbody tr, tfoot tr")
        .evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));
    const hot = () => pane.getByRole("table", { name: "Lines" }).first()
        .locator("tr", { has: page.getByRole("img", { name: "hot" }) }).locator("th").allTextContents();
    const focused = () => page.evaluate(() => document.activeElement.getAttribute("aria-label"));
    const asked = {};
    const parametersOf = (request) => Object.fromEntries(new URL(request.url()).searchParams);
    page.on("request", (request) => (asked[new URL(request.url()).pathname.split("/").pop()] = parametersOf(request)));
"""
MOCKS = PANE + """
    await page.route("**/calltree?*", (route) =>
        route.fulfill({ json: parametersOf(route.request()).detail === "none" ? args.plain : args.detailed }));
    let failure = null;
    await page.route("**/annotate?*", (route) => {
        const json = args.annotations[parametersOf(route.request()).method];
        route.fulfill(failure ?? (json ? { json } : { status: 404, json: { error: "no sample is in that method" } }));
    });
"""


def version(source, times, reason=None, pcs=()):
    """`times` has a line's own and total samples."""
    lines = [{"line": line, "own": times.get(line, (0, 0))[0], "total": times.get(line, (0, 0))[1]}
             for line in range(1, source.count("\n") + 2 if source else 0)]
    return {"source": source, "reason": reason, "lines": lines, "pcs": list(pcs),
            **{key: sum(each[key] for each in lines + list(pcs)) for key in ("own", "total")}}


def annotation(method, first, **fields):
    return {"method": method, **first, "unit": "samples", "rate": 100, "profile_total": 1000, "blocks": [],
            "receivers": [], "unplaced": {"own": 0, "total": 0}, "has_only_innermost_lines": False,
            "other_versions": [], "notes": [], **fields}


ANNOTATIONS = {each["method"]: each for each in [
    annotation("Report>>run", version(RUN, {4: (10, 10), 5: (400, 400), 7: (0, 480)}), total=900,
               other_versions=[version("run\n\t^self old", {2: (0, 10)})],
               blocks=[{"block": 0, "own": 410, "total": 900}, {"block": 2, "own": 0, "total": 490}],
               receivers=[{"class": "Report", "own": 0, "total": 200}, {"class": "Weekly", "own": 410, "total": 700}]),
    annotation("Shape>>area", version(None, {}, "the image has no .changes file", [
        {"block": 0, "pc": 87, "own": 450, "total": 450}, {"block": 1, "pc": 95, "own": 10, "total": 10}]),
        total=490, unplaced={"own": 0, "total": 30}, has_only_innermost_lines=True),
    annotation("Lost>>text", {**version(None, {}, "its text was not kept"), "own": 5, "total": 5,
                              "lines": [{"line": 3, "own": 5, "total": 5}]}),
    annotation("Long>>text", version("\n".join(["text \u202e<img src=x>", "x" * 50_000] + ["y"] * 19_998),
                                     {15_000: (5, 5)})),
]}


@pytest.fixture
def daemon(start_daemon, public):
    return serving_the_page(start_daemon, public)


def drive_with_mocks(daemon, start_stand_in, script, **args):
    vm = daemon.wait_for_vm(start_stand_in("--nap", 10).pid)
    return drive(daemon, "tab=record", MOCKS + script, vm=vm["id"], range=RANGE, annotations=ANNOTATIONS,
                 plain=calltree(PLAIN, START, 10), detailed=calltree(DETAILED, START, 10), **args)


def test_a_frame_opens_its_source(daemon, start_stand_in):
    drive_with_mocks(daemon, start_stand_in, r"""
        const where = { vm: args.vm, range: args.range };
        await visit({ ...where, smalltalk: 1, focus: "Main" });
        await frame("memcpy").click({ modifiers: ["Shift"] });
        assert.equal(inUrl("source"), null, "native code has no source");
        await button("Reset zoom").click();
        await frame("[] in Report>>run").click();
        assert.equal(inUrl("source"), null, "the first click only zooms");
        await frame("[] in Report>>run").click();
        await read();
        assert.deepEqual(asked.annotate, { ...asked.calltree, method: "Report>>run" });
        assert.equal(asked.annotate.focus + asked.annotate.hide_native, "Main1");
        const rows = await rowsOf("Lines");
        assert.deepEqual(rows.map((row) => row[3]), args.annotations["Report>>run"].source.split("\n"));
        assert.deepEqual(rows.slice(2).map((row) => row.slice(0, 3)), [["", "", "3"],
            ["100 ms 1.0%", "100 ms 1.0%", "4"], ["4 s 40.0%", "4 s 40.0%", "5"], ["", "", "6"],
            ["", "4.8 s 48.0%", "7"]]);
        assert.deepEqual(await hot(), ["5", "7"]);
        assert.deepEqual(await pane.locator(".comment, .literal").allTextContents(),
            [`"Sums twice. It's <b>slow</b>."`, `$"`, "'x'"]);
        assert.deepEqual(await rowsOf("By receiver"),
            [["4.1 s 41.0%", "7 s 70.0%", "Weekly"], ["", "2 s 20.0%", "Report"]]);
        assert.deepEqual((await rowsOf("By block")).map((row) => row[2]), ["Method body", "Block [2]"]);
        assert.match(await pane.locator(".head").textContent(), /Total 90.0% · 9 s with its blocks/);
        assert.ok(await button("Record for totals").isHidden());
        await pane.getByText("Another version").click();
        await pane.getByText("^self old").waitFor();

        await frame("Shape>>area").click();
        await pane.getByText("There are no lines because the image has no .changes file.").waitFor();
        assert.deepEqual((await rowsOf("Lines")).map((row) => [row[1], row[3]]), [["4.5 s 45.0%", "pc 87"],
            ["100 ms 1.0%", "pc 95 in block [1]"], ["300 ms 3.0%", "In its calls, or at no known line"]]);
        await button("Record for totals").click();
        await page.getByText("Start recording to see the source of Shape>>area").waitFor();

        await visit(where);
        await page.getByRole("application", { name: "Flamegraph" }).focus();
        for (const key of ["ArrowDown", "ArrowDown", "Shift+Enter"]) await page.keyboard.press(key);
        await read();
        assert.deepEqual([inUrl("source"), inUrl("zoom"), await focused()], ["Report>>run", null, "Lines and splits"]);
        await page.keyboard.press("Escape");
        assert.deepEqual([inUrl("source"), await pane.isHidden(), await focused()], [null, true, "Flamegraph"]);
        await page.goBack();
        await read();

        await visit({ ...where, baseline: "1600000000-1600000010", source: "Report>>run" });
        await read();
        assert.equal(asked.annotate.from, args.range.split("-")[0]);
        await pane.getByRole("button", { name: "Baseline" }).click();
        await read();
        assert.equal(asked.annotate.from, "1600000000");

        await visit({ vm: args.vm, last: 60, show: "table" });
        await button("Source of Main>>main").click();
        await pane.getByText("This profile does not hold that method").waitFor();
        failure = { status: 404, json: { error: "there is no recording 'r-1'" } };
        await button("Source of Shape>>area").click();
        await pane.getByText("The source is gone").waitFor();
        failure = { status: 400, json: { error: "that is too much" } };
        await button("Source of Report>>run").press("Enter");
        assert.equal(await focused(), "Lines and splits", "also where the pane was open");
        await page.keyboard.press("Escape");
        assert.equal(await focused(), "Source of Report>>run");
        await page.keyboard.press("Enter");
        await pane.getByRole("alert").getByText("That is too much.").waitFor();
        failure = null;
        await button("Try again").click();
        await pane.getByText("Weekly").waitFor();
        failure = { status: 400, json: { error: "not now" } };
        await page.evaluate(() => (Date.now = ((now) => () => now() + 2000)(Date.now)));
        await button("Refresh").click();
        await pane.getByText("This is still the source as it was read before. Not now.").waitFor();
        assert.deepEqual(await hot(), ["5", "7"]);
        failure = null;

        await visit({ ...where, source: "Lost>>text" });
        await pane.getByText("There is no source because its text was not kept.").waitFor();
        assert.deepEqual(await rowsOf("Lines"), [["50 ms 0.5%", "50 ms 0.5%", "", "line 3"]]);

        await page.setViewportSize({ width: 390, height: 844 });
        await visit({ ...where, source: "Report>>run" });
        await read();
        const [start, wrapped] = await pane.locator(".comment").evaluate((each) =>
            [...each.getClientRects()].map(({ left }) => left));
        assert.ok(wrapped > start, "a line that wraps goes on further in");
        await visit({ ...where, source: "Long>>text" });
        await pane.getByText("text \\u202e<img src=x>").waitFor();
        assert.deepEqual(await hot(), ["15000"]);
        assert.equal((await rowsOf("Lines")).length, 13);
        const line = await pane.locator(".hot").boundingBox();
        assert.ok(line.y > 0 && line.y + line.height <= 844, "the hot line is in sight");
        await button("Show 500 of 14,992 lines with no samples").click();
        assert.equal((await rowsOf("Lines")).length, 513);
        await button("Show all 50,000 characters").click();
        assert.equal((await rowsOf("Lines"))[1][3].length, 50000);
        assert.ok(await pane.locator(".scroller").evaluate((each) => each.scrollWidth <= each.clientWidth));
        assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= 390));
    """, expected=["status of 40[04]"])


def test_search_callers_colours_and_downloads_follow_the_details(daemon, start_stand_in):
    drive_with_mocks(daemon, start_stand_in, r"""
        await visit({ vm: args.vm, range: args.range, callers: "Shape>>area" });
        const colour = (name) => frame(name).locator("rect").getAttribute("fill");
        const [ofShape, ofReport] = [await colour("Shape>>area"), await colour("Report>>run")];
        for (const name of ["Line", "Receiver", "Block"]) await button(name).click();
        await settled();
        assert.deepEqual([inUrl("detail"), asked.calltree.detail], ["receiver,block,line", "receiver,block,line"]);
        assert.match(await page.locator(".callers").textContent(), /Total 49.0%/);
        await page.getByRole("application", { name: "Flamegraph" }).press("Escape");
        assert.equal(inUrl("source"), null, "a reset is no click on the method at the root");
        await button("Show the whole profile").click();
        assert.notEqual(ofShape, ofReport);
        assert.deepEqual([await colour("Big(Shape)>>area (line 2)"), await colour("[2] in Report>>run")],
            [ofShape, ofReport]);

        for (const [text, share] of [["shape>>area", "59.0%"], ['"Shape>>area"', "49.0%"], ["(line 5)", "40.0%"],
            ["[] in Report", "48.0%"], ["[2] in", "45.0%"], ["area$", "49.0%"], ['"Big(Shape)>>area"', "45.0%"]]) {
            await page.getByLabel("Search methods").fill(text);
            assert.equal(await page.locator(".matched").textContent(), share, text);
        }
        await page.getByLabel("Search methods").fill("(line 5)");
        await button("Source of the match").click();
        await read();
        assert.equal(asked.annotate.method, "Report>>run");
        assert.equal(await pane.locator("[aria-current=true] th").textContent(), "5");

        await button("Table").click();
        await button("Callers of Weekly(Report)>>run (line 5)").click();
        await button("Line").click();
        await settled();
        assert.equal(inUrl("callers"), "Weekly(Report)>>run");
        await page.route("**/profile?*", (route) => route.fulfill({ body: "" }));
        await page.getByText("Download", { exact: true }).click();
        const contents = () => page.locator(".options .contents").textContent();
        assert.match(await contents(), /with receivers and block numbers\./);
        assert.doesNotMatch(await contents(), /source/);
        await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name: /^raw/ }).click()]);
        assert.equal(asked.profile.detail, "receiver,block");
        await button("Line").click();
        await settled();
        assert.match(await contents(), /also holds the methods’ source/);

        await visit({ vm: args.vm, range: args.range, detail: "all", search: '"[2] in Big(Shape)>>area (line 2)"',
            focus: "^Big(Shape)>>\\| (pc 9)$|f (line 3)|^[1] in A>>b (line 4)$" });
        for (const name of ["Line", "Receiver"]) await button(name).click();
        assert.deepEqual([inUrl("search"), inUrl("focus")],
            ['"[2] in Shape>>area"', "^Shape>>\\|$|f (line 3)|^[1] in A>>b$"]);
        for (const [search, rest] of [["Big class(Shape class)>>", "Shape class>>"], ["S(a|b)>>", "S(a|b)>>"]]) {
            await visit({ vm: args.vm, range: args.range, detail: "receiver", search });
            await button("Receiver").click();
            assert.equal(inUrl("search"), rest);
        }
    """)


def test_the_source_of_a_real_method_from_every_tab(daemon, any_real_vm, cuis_command, spawn):
    vm = daemon.wait_for_vm(spawn(cuis_command(any_real_vm, REPORT)).wait_for("ready").pid)

    def is_in_history():
        reply = daemon.http.get("/api/v1/annotate", vm=vm["id"], last=60, method_="Report>>run").json()
        return bool(reply.get("source")) and reply["own"] >= 10

    drive(daemon, f"vm={vm['id']}&tab=record", PANE + """
        await page.getByLabel("Record for").fill("1");
        await button("Start recording").click();
        await frame("[] in Report>>run").click({ modifiers: ["Shift"] });
        await read();
        assert.equal((await rowsOf("Lines"))[3][3].trim(), "#(1) do: [:each | Big new area: 2000000].");
        assert.deepEqual(await hot(), ["2", "4"]);
        assert.deepEqual((await rowsOf("By block")).slice(0, 2).map((row) => row[2]), ["Method body", "Block [2]"]);
        const lacks = page.getByText("of the Smalltalk frames have");
        assert.equal(await lacks.count(), 0, "no detail is shown, so none is missed");
        for (const name of ["Receiver", "Block", "Line"]) await button(name).click();
        await frame("[2] in Report>>run (line 4)").waitFor();
        await lacks.first().waitFor();
        await frame("Big(Shape)>>area: (line 1)").click();
        await pane.getByRole("table", { name: "By receiver" }).getByText("Big").waitFor();
        await button("Focus on this frame").click();
        await settled();
        await read();
        assert.deepEqual((await rowsOf("By receiver")).map((row) => row[2]), ["Big"]);
        await button("Remove focus").click();

        await args.waitForHistory();
        await page.goto(`${origin}/#vm=${args.vm}&tab=live&detail=line&token=${args.readOnlyToken}`);
        const caller = page.getByRole("link", { name: "Report>>run (line 4)", exact: true });
        assert.match(await caller.getAttribute("href"), /callers=Report%3E%3Erun&/, "history has no caller's line");
        await button("Source of Report>>run (line 2)").click();
        await read();
        assert.deepEqual([inUrl("last"), (await hot())[0]], ["60", "2"]);
        assert.equal(await pane.getByText("History keeps only").count(), 1);

        await tab("Processes");
        await page.getByLabel("Filter by name or method").fill("Report>>run");
        const running = page.locator(".process[open] .frames");
        await running.getByText(/^Report>>run \\(line .\\)$/).waitFor();
        const dumped = asked.dump;
        await button("Line").click();
        await running.getByText("Report>>run", { exact: true }).waitFor();
        assert.equal(asked.dump, dumped, "the dump stays");
        await button("Block").click();
        await page.getByText(/^\\[\\d+\\] in /).first().waitFor({ state: "attached" });
        await running.getByRole("link", { name: "Report>>run", exact: true }).click();
        await pane.getByText("Big new area:").waitFor();
    """, vm=vm["id"], waitForHistory=lambda: wait_until(is_in_history, "the method's text in history"),
          readOnlyToken=daemon.http.post("/api/v1/tokens", read_only=1).ok().json()["token"])
