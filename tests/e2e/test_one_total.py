"""A filtered range of history across a VM's restart has one total and one hottest method, wherever it is shown."""

import re
import time
from collections import Counter
from xml.etree import ElementTree

import pytest

from support import vms
from support.firefox import firefox_profiler, functions_of
from support.folded import Folded, method_of
from support.page import SPEEDSCOPE_PROBES, drive, serving_the_page
from support.paths import EXAMPLES
from support.pprof import pprof_top
from support.processes import wait_until
from test_exports import milliseconds, own_counts
from test_reports import section

RATE = 1000  # so that a sample is a millisecond
SPEEDSCOPE_FORMATS = ["speedscope", "chrometrace", "cpuprofile"]

READ_THE_PAGE = """
    const rowsOf = (view) => view.locator("tr").evaluateAll((rows) =>
        rows.map((row) => [...row.cells].map((cell) => cell.textContent)));
    const tooltipOf = async (box) => {
        await box.hover();
        return page.locator(".tooltip:visible").textContent();
    };
    const download = async (format) => {
        await page.getByText("Download", { exact: true }).click();
        const file = page.waitForEvent("download");
        await page.getByRole("button", { name: new RegExp(`^${format} `) }).click();
        await (await file).saveAs(`${args.folder}/${format}`);
    };
    // Its table has only the rows that fit the window, so it is read in the order of own time, and then of total time.
    const readSpeedscope = async (view) => {
        await view.getByText("Sandwich").click();
        await view.locator("td", { hasText: "%" }).first().waitFor();
        const byOwn = await rowsOf(view);
        await view.getByText("Total", { exact: true }).click();
        await view.locator("tr", { hasText: "(100%)" }).first().waitFor();
        return { byOwn, byTotal: await rowsOf(view) };
    };

    await settled();
    await button("Smalltalk only").click();
    await settled();
    // The method has little own time, and so may be far down.
    const more = page.getByRole("button", { name: /^Show more/ });
    while (await more.isVisible()) await more.click();
    await button(`Only the samples with ${args.focus}`).click();
    await settled();
    const seen = { facts: await page.locator(".profile .facts").textContent(), viewers: {} };
    seen.table = await rowsOf(page.locator(".profile tbody"));
    for (const format of args.formats.filter((name) => name !== "flamegraph")) await download(format);
    await button("Open in speedscope").click();
    seen.viewers["the bundled viewer"] = await readSpeedscope(page.frameLocator("iframe"));
    await button("← Back to st-spy").click();

    // The first row of an inverted flamegraph shows own time.
    await button("Flamegraph").click();
    seen.all = await tooltipOf(frame("all"));
    await button("Inverted").click();
    await download("flamegraph");
    const widest = page.locator('g.frame[name*=">>"][transform$=",19)"]').first();
    seen.widest = [await widest.getAttribute("name"), await tooltipOf(widest)];

    for (const format of args.speedscopeFormats) {
        await page.goto(`${origin}/speedscope/index.html`);
        await page.locator("input[type=file]").setInputFiles(`${args.folder}/${format}`);
        seen.viewers[format] = await readSpeedscope(page);
    }
    return seen;
"""


def samples_in(text):
    return int(re.search(r"([\d,]+) samples", text)[1].replace(",", ""))


def shown_time(text):
    """Matches the samples that round to what is shown: 312.00ms, 312 ms or 1.25s."""
    digits, unit = re.match(r"([\d.]+) ?(m?s)", text).groups()
    step = milliseconds(f"1{unit}") / 10 ** len(digits.partition(".")[2])
    return pytest.approx(milliseconds(digits + unit), abs=step * 0.501)


def first_method(rows):
    """Of (name, own) pairs, the hottest first."""
    return next(row for row in rows if method_of(row[0]))


def of_counts(own):
    return sum(own.values()), *first_method(Counter(own).most_common())


def of_report(text):
    name, own = first_method((row.split(None, 4)[4], row.split()[1]) for row in section(text, "By own"))
    return samples_in(text), name, int(own.replace(",", ""))


def of_speedscope(tables):
    by_own, by_total = ([row for row in tables[key] if len(row) == 3 and "%" in row[0]] for key in ("byOwn", "byTotal"))
    assert by_total[0][0].endswith("(100%)")
    name, own = first_method((name, own) for _, own, name in by_own)
    return shown_time(by_total[0][0]), name, shown_time(own)


def of_inverted_svg(path):
    boxes = [(float(box.find("{*}rect").get("y")), box.find("{*}title").text)
             for box in ElementTree.parse(path).iterfind(".//{*}g[@id='frames']/{*}g")]
    top, first_row = sorted({y for y, _ in boxes})[:2]
    own = Counter({title.rpartition(" (")[0]: samples_in(title) for y, title in boxes if y == first_row})
    return samples_in(dict(boxes)[top]), *first_method(own.most_common())


def run_twice(daemon, spawn, command, focus, folder):
    """Returns the image, and each run's whole profile."""
    def history(vm_id):
        return Folded(daemon.http.get("/api/v1/profile", format="raw", vm=vm_id, last="1h").ok().text)

    runs = []
    for _ in range(2):
        process = spawn(command, cwd=folder)
        vm_id = daemon.wait_for_vm(process.pid)["id"]
        wait_until(lambda: history(vm_id).count(focus) >= 150, f"samples in {focus}")
        image = daemon.wait_for_vm(process.pid)["image"]
        process.close()
        wait_until(lambda: all(vm["id"] != vm_id for vm in daemon.vms()), "the daemon to see the VM end")
        runs.append(history(vm_id))
    return image, runs


def check_every_view(daemon, spawn, command, focus, folder):
    start = int(time.time())
    image, runs = run_twice(daemon, spawn, command, focus, folder)
    end = int(time.time()) + 1

    # The filters once more, on the unfiltered profiles. In this daemon's names, brackets mark only what is no code.
    own = Counter()
    for run in runs:
        for stack, count in run.where(lambda stack: focus in stack).stacks.items():
            own[next(name for name in reversed(stack) if method_of(name) or name.startswith("["))] += count
    total, _, most = of_counts(own)
    assert max(run.count(focus) for run in runs) < total < sum(run.total for run in runs)

    formats = daemon.http.get("/api/v1/status").json()["formats"]
    seen = drive(daemon, f"image={image}&range={start}-{end}&show=table", READ_THE_PAGE, expected=SPEEDSCOPE_PROBES,
                 focus=focus, folder=folder, formats=formats, speedscopeFormats=SPEEDSCOPE_FORMATS)
    (whole,) = [row for row in seen["table"] if row[-1] == focus]
    name, own_time = first_method((row[-1], row[1]) for row in seen["table"])
    pprof_total, pprof_rows = pprof_top(folder / "pprof")
    with firefox_profiler(folder / "firefox") as ask:
        assert len(ask("thread", "list")["threads"]) == 1
        firefox_rows = functions_of(ask)
    record = ["record", "--image", image, "--from", start, "--to", end, "-o", "-"]
    filters = ["--focus", f"^{focus}$", "--hide-native"]
    unfiltered = daemon.ctl(*record, "-f", "pprof", text=False).stdout
    answers = {
        "the page's flamegraph": (samples_in(seen["all"]), seen["widest"][0], samples_in(seen["widest"][1])),
        "the page's table": (shown_time(whole[3]), name, shown_time(own_time)),
        **{viewer: of_speedscope(tables) for viewer, tables in seen["viewers"].items()},
        "flamegraph": of_inverted_svg(folder / "flamegraph"),
        "raw": of_counts(own_counts(Folded((folder / "raw").read_text()))),
        "text": of_report((folder / "text").read_text()),
        "pprof": (pprof_total, *first_method((name, row[0]) for name, row in pprof_rows.items())),
        "firefox": of_counts({name: row[0] for name, row in firefox_rows.items()}),
        "record": of_report(daemon.ctl(*record, *filters, "-f", "text").stdout),
        "report": of_report(daemon.ctl("report", "-", *filters, input=unfiltered, text=False).stdout.decode()),
        "report of a download": of_report(daemon.ctl("report", folder / "speedscope").stdout),
    }
    print(answers)
    assert answers.keys() >= {*formats, "the bundled viewer"}
    assert samples_in(seen["facts"]) == total
    # Of methods with equal time, any may come first.
    assert {view: (shown_total, own[name], shown_own) for view, (shown_total, name, shown_own) in answers.items()} == \
        dict.fromkeys(answers, (total, most, most))


@pytest.fixture
def daemon(start_daemon, public):
    return serving_the_page(start_daemon, public, "--rate", str(RATE))


def test_every_view_of_a_restarted_stand_in_agrees(daemon, spawn, stand_in, tmp_path):
    check_every_view(daemon, spawn, [stand_in, "--image", tmp_path / "Shop.image"], "StandIn>>work", tmp_path)


def test_every_view_of_a_restarted_image_agrees(daemon, spawn, any_real_vm, tmp_path):
    command = vms.file_command(any_real_vm, tmp_path, EXAMPLES / "mixed.st", 120)
    check_every_view(daemon, spawn, command, "MixedWorkload>>sortNumbers", tmp_path)
