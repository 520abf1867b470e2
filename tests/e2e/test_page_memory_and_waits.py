"""The page's counters, heap, dumps from history and modes of recording, against a real daemon and VM."""

import re
import subprocess
import time

import pytest

from support.folded import Folded
from support.page import SPEEDSCOPE_PROBES, drive, serving_the_page
from support.processes import wait_until

UNITS = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "µs": 1e-6, "ms": 1e-3, "s": 1,
         "/s": 1, "k/s": 1000, "/min": 1 / 60, "/h": 1 / 3600}
COUNTERS = {"resident": "Resident", "heap_size": "Heap size", "heap_used": "Heap used", "allocated": "Allocation",
            "scavenges": "Scavenges", "full_collections": "Full collections", "code_compactions": "Code compactions",
            "process_switches": "Process switches"}

LEAK = """Object subclass: Leaked [ | next a b | next: other [ next := other ] ]
Object subclass: Bystander [ | a | ]
Object subclass: Main [ | leaked kept |
    main [
        kept := Array new: 100000.
        1 to: kept size do: [:i | kept at: i put: Bystander new].
        System printLine: 'ready'.
        [true] whileTrue: [
            1 to: 500 do: [:i | leaked := Leaked new next: leaked].
            System garbageCollect.
            Processor relinquishProcessorForMicroseconds: 20000] ]
]"""

CHURN = """Object compileSilently: 'churn 1 to: 200000 do: [:i | Array new: 10]' classified: 'x'.
[[(Delay forMilliseconds: 20) wait] repeat] forkAt: 50.
say value: 'ready'.
[true] whileTrue: [nil churn]"""

LINGER = """Object compileSilently: 'linger Semaphore new wait' classified: 'x'.
[nil linger] newProcess name: 'lingerer'; priority: 50; resume.
say value: 'ready'.
Semaphore new wait"""

STUCK_LATER = """say value: 'ready'.
[StdIOReadStream stdin next isNil] whileTrue.
[Semaphore new wait] newProcess name: '<b>stuck'; priority: 50; resume.
say value: 'stuck'.
Semaphore new wait"""


@pytest.fixture
def daemon(start_daemon, public):
    return serving_the_page(start_daemon, public, "--dump-interval", "1s")


@pytest.fixture
def churning(daemon, any_real_vm, cuis_command, spawn):
    """History knows all its counters from now on. A first reading within a scavenge lacks those of the heap."""
    vm = daemon.wait_for_vm(spawn(cuis_command(any_real_vm, CHURN)).wait_for("ready").pid)
    wait_until(lambda: daemon.http.get("/api/v1/timeline", vm=vm["id"], last="1m").json().get("counters", {}).keys()
               >= COUNTERS.keys(), "the counters")
    return vm


def quantity(text):
    """In bytes, seconds or times a second."""
    number, unit = re.fullmatch(r"\+?([\d,.]+) ?(.+)", text).groups()
    return float(number.replace(",", "")) * UNITS[unit.replace("B/s", "B")]


def test_counters_are_plotted_under_the_cpu_and_head_the_live_table(daemon, churning):
    start = int(time.time()) + 1
    seen = drive(daemon, f"vm={churning['id']}&tab=live", """
        const live = {};
        for (const title of args.titles) live[title] = await figure(title);
        await page.waitForTimeout(Math.max(0, (args.start + 4) * 1000 - Date.now()));

        const reading = (field) => page.locator(`[data-field=${field}] strong`);
        await page.goto(`${origin}/#vm=${args.vm}&window=${args.start - 18}-${args.start + 2}`);
        await reading("allocated").getByText("/s").waitFor();
        const areas = await page.locator(".u-over, .bands").all();
        const boxes = await Promise.all(areas.map((each) => each.boundingBox()));
        assert.equal(boxes.length, 8);
        assert.equal(new Set(boxes.map(({ x, width }) => `${x} ${width}`)).size, 1);
        const isInked = (canvas, share) => {
            const x = Math.round(68 + share * (canvas.width - 68 - 16));
            const { data } = canvas.getContext("2d").getImageData(x, 0, 1, canvas.height);
            return data.some((red, at) => at % 4 === 0 && Math.abs(red - data[at + 1]) > 40);
        };
        const allocation = page.locator(".track", { hasText: "Allocation" }).locator("canvas");
        assert.ok(await allocation.evaluate(isInked, 0.97) && !await allocation.evaluate(isInked, 0.02));

        const { x, y, width } = boxes[3];
        await page.mouse.move(x + width * 0.02, y + 5);
        await reading("heap_size").getByText("–").waitFor();
        await page.mouse.move(x + width * 0.9, y + 5);
        await page.mouse.down();
        await page.mouse.move(x + width + 5, y + 5, { steps: 3 });
        await page.mouse.up();
        await page.mouse.move(0, 0);
        await page.getByText("Means of the range").waitFor();
        const means = {};
        for (const field of args.fields) means[field] = await reading(field).textContent();
        const range = inUrl("range");

        await button("Counters").click();
        await page.reload();
        await reading("cpu").waitFor();
        assert.equal(await reading("allocated").isVisible(), false);
        await page.goto(`${origin}/#vm=${args.vm}&window=1000000000-1000000060`);
        await page.getByText("History has no counters for this time").waitFor();
        return { live, means, range };
    """, expected=["404"], vm=churning["id"], start=start, fields=list(COUNTERS), titles=list(COUNTERS.values()))

    assert seen["range"] == f"{start}-{start + 2}"
    counters = daemon.http.get("/api/v1/timeline", vm=churning["id"], from_=start, to=start + 2).ok().json()["counters"]
    assert {field: quantity(text) for field, text in seen["means"].items()} == \
        pytest.approx({field: sum(counters[field]) / 2 for field in COUNTERS}, rel=0.01)
    # The heap may change its size meanwhile, and the live figure is from an unknown second.
    whole = daemon.http.get("/api/v1/timeline", vm=churning["id"], from_=start - 1, to=int(time.time())).ok().json()
    assert pytest.approx(quantity(seen["live"]["Heap size"]), rel=0.01) in whole["counters"]["heap_size"]
    assert quantity(seen["live"]["Allocation"]) > 1e6 and quantity(seen["live"]["Process switches"]) > 1


def test_the_heap_is_counted_and_a_leak_comes_first(daemon, any_real_vm, make_image, spawn):
    process = spawn(any_real_vm.command(make_image(LEAK))).wait_for("ready")
    vm_id = daemon.wait_for_vm(process.pid)["id"]

    def growth(name):
        watch = daemon.http.get(f"/api/v1/vms/{vm_id}/heap/watch", name=name).json()
        return watch.get("state") == "ended" and watch["growth"]

    seen = drive(daemon, f"pid={process.pid}&tab=heap", """
        await page.getByText("Garbage that has not been collected yet is counted too.").waitFor();
        await page.keyboard.press("/");
        await page.keyboard.type("bystander");
        const census = await cells("Bystander").allTextContents();
        assert.equal(await cells("Leaked").count(), 0);
        await page.keyboard.type("s");
        await page.getByText("No class matches").waitFor();
        await page.getByLabel("Filter classes").fill("");

        await button("Growth").press("Enter");
        await page.getByText(/\\d+ s left/).waitFor();
        await button("Stop").press("Enter");
        await page.getByText("The watch was cut short: it was stopped.").waitFor();
        await button("Census").press("Enter");
        await cells("Bystander").first().waitFor();
        await button("Growth").press("Enter");
        await page.getByLabel("Watch for").fill("1");
        await page.keyboard.press("Enter");
        assert.equal(inUrl("growth"), "1");
        await tab("History");
        await tab("Heap");
        const { notes } = await args.growth(inUrl("watch"));
        await button("Stop").waitFor({ state: "hidden" });
        await page.getByText(`${notes.join(" ")} Garbage that has not been collected is counted`).waitFor();
        const growth = await page.locator("tbody tr").first().locator("td").allTextContents();

        await page.goto(`${origin}/#pid=${args.pid}&tab=heap&growth=soon`);
        await page.locator(".state.error", { hasText: "soon" }).waitFor();
        return { census, growth };
    """, expected=["400", "404"], pid=process.pid, growth=lambda name: wait_until(lambda: growth(name), "its end"))

    assert [seen["census"][0], *seen["census"][2:]] == ["1.53 MiB", "100,000", "Bystander"]
    gained, instances, *_, name = seen["growth"]
    assert name == "Leaked" and instances.startswith("+")
    assert quantity(gained) == pytest.approx(32 * int(instances.replace(",", "")), rel=0.01)


def test_dumps_from_history_outlive_the_vm(daemon, any_real_vm, cuis_command, spawn):
    process = spawn(cuis_command(any_real_vm, STUCK_LATER), stdin=subprocess.PIPE).wait_for("ready")
    vm = daemon.wait_for_vm(process.pid)["id"]

    def latest():
        return daemon.http.get(f"/api/v1/vms/{vm}/dump", at="now").json()

    wait_until(lambda: "time" in latest(), "a first dump")
    process.stdin.write(b"x")
    process.stdin.flush()
    wait_until(lambda: "<b>stuck" in [each["name"] for each in latest()["processes"]], "a later dump")
    process.close()
    wait_until(lambda: vm not in [each["id"] for each in daemon.vms()], "the VM to end")

    drive(daemon, f"vm={vm}&tab=processes", """
        const stuck = page.locator(".process", { hasText: "<b>stuck" });
        await page.getByText("This is the last dump of this VM").waitFor();
        await stuck.locator("summary", { hasText: "waiting" }).press("Enter");
        await stuck.locator(".frames", { hasText: "BlockClosure>>newProcess" }).waitFor();
        assert.ok(await button("Now").isDisabled());

        await button("‹ Earlier").press("Enter");
        await page.getByText("This is the last dump").waitFor({ state: "detached" });
        assert.equal(Number(inUrl("at")), args.last.previous);
        await page.keyboard.press("Tab");
        await page.keyboard.press("Enter");
        await stuck.locator(".frames", { hasText: "BlockClosure>>newProcess" }).waitFor();
        assert.equal(Number(inUrl("at")), args.last.time);

        for (const [text, outcome] of [["teatime", "is not a time"], ["2001-01-01 03:00", "This is its first"]]) {
            await page.getByLabel("Time", { exact: true }).fill(text);
            await page.keyboard.press("Enter");
            await page.getByText(outcome).waitFor();
        }
        await page.reload();
        await page.getByText("This is its first").waitFor();
        assert.equal(await stuck.count(), 0);

        const end = Math.ceil(args.last.time);
        await page.goto(`${origin}/#vm=${args.vm}&range=${end - 5}-${end}`);
        await button("Processes then").click();
        await stuck.waitFor();
        await tab("Heap");
        await page.getByText("Nothing is running here").waitFor();
    """, expected=["404"], vm=vm, last=latest())


def test_without_dumps_in_history_the_page_offers_the_present(start_daemon, public, start_stand_in):
    daemon = serving_the_page(start_daemon, public, "--dump-interval", "off")
    vm = daemon.wait_for_vm(start_stand_in("--nap", 10).pid)
    drive(daemon, f"vm={vm['id']}&tab=processes&at={int(time.time())}", """
        await page.getByText("--dump-interval").waitFor();
        await button("Show the Processes now").click();
        await page.locator(".process").first().waitFor();
        assert.equal(inUrl("at"), null);
    """, expected=["404"], vm=vm["id"])


def test_a_dump_that_lacks_processes_says_how_many(daemon, start_stand_in):
    vm = daemon.wait_for_vm(start_stand_in("--nap", 10).pid)
    drive(daemon, f"vm={vm['id']}&tab=processes", """
        await page.getByText(/^4 Processes at/).waitFor();
        await page.route("**/dump*", async (route) => route.fulfill({ json: { ...await (await route.fetch()).json(),
            left_out: { processes: 19987, maybe_terminated: 0, may_be_more: true } } }));
        await button("Refresh").click();
        await page.getByText("4 of at least 19,991 Processes at").waitFor();
    """)


def test_each_mode_has_its_unit_and_opens_in_speedscope(daemon, churning):
    seen = drive(daemon, f"vm={churning['id']}&tab=record", """
        const seen = {};
        await page.getByLabel("Record for").fill("1");
        for (const [title, fact] of [["Allocations", "allocated"], ["Wall time", "of wall time"]]) {
            await button(title).click();
            await button("Start recording").click();
            await page.locator(".facts", { hasText: fact }).waitFor();
            await button("Flamegraph").click();
            await frame("Object>>churn").hover();
            const tooltip = await page.locator(".tooltip div", { hasText: "Total" }).textContent();
            await button("Table").click();
            await page.getByLabel("Search methods").fill("Object>>churn");
            const heading = await page.locator("th").nth(3).textContent();
            const total = await cells("Object>>churn").nth(3).textContent();
            assert.ok(tooltip.endsWith(` · ${total}`), tooltip);

            await button("Open in speedscope").click();
            const viewer = page.frameLocator("iframe");
            await viewer.getByText("Sandwich").click();
            const row = await viewer.locator("tr", { hasText: "Object>>churn" }).textContent();
            await button("← Back to st-spy").click();
            seen[inUrl("mode")] = { heading, total, row, raw: await page.evaluate(async (id) => {
                const { request } = await import("./core/api.js");
                return (await request(`recordings/${id}/profile`, { format: "raw", detail: "none" })).text();
            }, inUrl("recording")) };
        }
        return seen;
    """, expected=SPEEDSCOPE_PROBES)

    for mode, heading, scale, in_viewer in (("alloc", "Total bytes", 1, "[MG]B"), ("wall", "Total time", 1e-6, "m?s")):
        assert seen[mode]["heading"] == heading
        truth = Folded(seen[mode]["raw"]).count("Object>>churn") * scale
        assert quantity(seen[mode]["total"]) == pytest.approx(truth, rel=0.02)
        assert re.match(rf"[\d.]+ ?{in_viewer}", seen[mode]["row"]), seen[mode]["row"]


def test_wall_time_by_process_shows_the_processes_that_wait(daemon, any_real_vm, cuis_command, spawn):
    vm = daemon.wait_for_vm(spawn(cuis_command(any_real_vm, LINGER)).wait_for("ready").pid)
    lingered = drive(daemon, f"vm={vm['id']}&tab=record&mode=wall&show=table", """
        await page.getByRole("checkbox", { name: "By Process" }).press("Space");
        assert.equal(inUrl("by"), "process");
        await page.getByLabel("Record for").fill("2");
        await page.keyboard.press("Enter");
        await page.getByLabel("Search methods").fill("linger");
        const lingered = await cells("Object>>linger").nth(3).textContent();
        await button("Flamegraph").click();
        await page.locator("g.frame[name*=lingerer]").click();
        await frame("[waiting]").waitFor();
        assert.equal(await frame("[running]").count(), 0);
        return lingered;
    """)
    assert quantity(lingered) == pytest.approx(2, rel=0.25)


def test_only_the_viewer_may_compile_webassembly(daemon):
    for path, sources in (("/", "'self'"), ("/speedscope/index.html", "'self' 'wasm-unsafe-eval'")):
        policy = daemon.tcp.get(path).ok().headers["Content-Security-Policy"]
        assert re.search("script-src ([^;]*)", policy)[1] == sources
