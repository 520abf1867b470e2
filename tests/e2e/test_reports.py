"""report, diff and view on saved files."""

import re
import signal
import urllib.error
import urllib.parse
import urllib.request

import pytest

from support.browser import browse
from support.firefox import firefox_profiler, functions_of
from support.paths import BUILD, built
from support.processes import run
from test_viewers import sandwich_rows

BEFORE = """\
M>>main;T>>walk;T>>walk;T>>walk;T>>leaf 50
M>>main;T>>walk;T>>leaf 10
M>>main;T>>walk 5
M>>main;M>>old;T>>leaf 15
M>>main;M>>same;[scavenge];copy 20
"""
AFTER = """\
M>>main;T>>walk;T>>leaf 300
M>>main;M>>new 500
M>>main;M>>same;[scavenge];copy 200
"""


@pytest.fixture
def ctl(st_spyctl, tmp_path):
    (tmp_path / "before").write_text(BEFORE)
    (tmp_path / "after").write_text(AFTER)
    return lambda *words, **options: run([st_spyctl, *words], cwd=tmp_path, **options)


def section(text, title):
    """The rows below a title, each with single spaces between its numbers."""
    (block,) = [block for block in text.split("\n\n") if block.startswith(title)]
    return [re.sub(r"^ +|(?<=%) +|(?<=\d) +(?=\d)", " ", row).strip() for row in block.splitlines()[2:]]


def test_report_counts_recursion_once(ctl):
    text = ctl("report", "before", "--rows", 3).stdout
    assert section(text, "By own")[0] == "75.0% 75 75.0% 75  T>>leaf"
    assert section(text, "By total")[2:] == ["65.0% 65 5.0% 5  T>>walk", "(and 4 more)"]


def test_report_has_a_tree_either_way_up(ctl):
    report = ctl("report", "before", "--threshold", "12%", "--smalltalk-only", "--fold-recursion").stdout
    assert section(report, "Tree") == [
        "100.0% 100 0.0% 0  M>>main",
        "65.0% 65 5.0% 5  ├ T>>walk",
        "60.0% 60 60.0% 60  │ T>>leaf",
        "20.0% 20 20.0% 20  ├ M>>same",
        "15.0% 15 0.0% 0  └ M>>old",
        "15.0% 15 15.0% 15    T>>leaf",
    ]
    inverted = ctl("report", "before", "--invert", "--threshold", 60).stdout
    assert section(inverted, "Tree") == ["75.0% 75 0.0% 0  T>>leaf", "60.0% 60 0.0% 0  T>>walk"]
    assert section(inverted, "By own")[0].endswith("T>>leaf")


def test_report_gives_callers_and_callees(ctl):
    text = ctl("report", "before", "--method", "walk").stdout
    assert section(text, "Callers") == ["65.0% 65 100.0% 100  M>>main", "50.0% 50 65.0% 65  T>>walk"]
    assert section(text, "Callees") == ["60.0% 60 75.0% 75  T>>leaf", "50.0% 50 65.0% 65  T>>walk"]
    assert "2 frames match 'T>>'; give one" in ctl("report", "before", "-m", "T>>", check=False).stderr
    assert "no frame matches" in ctl("report", "before", "-m", "nothing", check=False).stderr


def test_convert_goes_by_the_ending_and_may_replace_its_input(ctl, tmp_path):
    ctl("convert", "-", "-o", "a.speedscope.json.gz", "--rate", 50, input=BEFORE)
    assert (tmp_path / "a.speedscope.json.gz").read_bytes()[:2] == b"\x1f\x8b"
    ctl("convert", "a.speedscope.json.gz", "after", "-o", "a.speedscope.json.gz")
    assert "1,100 samples at 50 Hz" in ctl("report", "a.speedscope.json.gz").stdout


@pytest.mark.parametrize("words", [
    ["report"], ["report", "before", "--threshold", "x"], ["convert", "before", "--hide", ""], ["diff", "before"],
    ["diff", "before", "after", "-o", "x.pprof"], ["diff", "--all", "--after", "03:00"], ["diff", "--all"],
    ["view", "before", "--viewer", "x"], ["report", "before", "-o", "x.svg"],
], ids=" ".join)
def test_wrong_usage(ctl, words):
    assert ctl(*words, check=False).returncode == 2


def test_diff_scales_to_equal_totals(ctl):
    assert section(ctl("diff", "before", "after").stdout, "By the change in own") == [
        "0.0% 50.0% +50.0  M>>new", "75.0% 30.0% -45.0  T>>leaf", "5.0% 0.0% -5.0  T>>walk"]
    assert ctl("diff", "before", "after", "--invert").stdout == ctl("diff", "before", "after").stdout
    assert section(ctl("diff", "before", "before").stdout, "By the change in total") == ["(no change)"]
    assert "before has no samples that pass" in ctl("diff", "before", "after", "--focus", "new", check=False).stderr


def test_diff_draws_growth_red_and_what_has_gone_blue(ctl, tmp_path):
    ctl("diff", "before", "after", "-o", "change.svg")
    browse(tmp_path / "change.svg", """
        const frame = (name) => page.getByLabel(name, { exact: true }).first();
        const redness = async (name) => {
            const rgb = parseInt((await frame(name).locator("rect").getAttribute("fill")).slice(1), 16);
            return Math.sign((rgb >> 16) - (rgb & 255));
        };
        assert.deepEqual(await Promise.all(["M>>new", "M>>same", "M>>old"].map(redness)), [1, 0, -1]);
        await frame("T>>walk").hover();
        assert.match(await page.locator("#tooltip").textContent(), /Before 65.00% · After 30.00% · −35.00 points/);
    """)


def start_viewer(spawn, command):
    if "firefox" not in command and not (BUILD / "web/site/speedscope").exists():
        pytest.skip("NO SPEEDSCOPE in the build: run scripts/setup test, and build again")
    viewer = spawn(command, env={"BROWSER": "", "DISPLAY": "", "WAYLAND_DISPLAY": ""}).wait_for("Ctrl-C stops serving")
    return viewer, re.search(r"^http\S+", viewer.output(), re.MULTILINE)[0]


def status_of(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            return reply.status, reply.headers["Access-Control-Allow-Origin"]
    except urllib.error.HTTPError as error:
        return error.code, None


def test_view_serves_speedscope_under_a_secret(ctl, spawn, tmp_path):
    viewer, link = start_viewer(spawn, [built("st-spyctl"), "view", tmp_path / "before",
                                        "--rate", 10, "--hide", "leaf"])
    assert sandwich_rows(link)["T>>walk"] == ("6.50s", "6.50s")
    origin, secret = re.match(r"(http://127\.0\.0\.1:\d+)/([0-9a-f]{32})/", link).groups()
    assert status_of(f"{origin}/{secret}/profile.json") == (200, None)
    for path in ["", "profile.json", f"{'0' * 32}/profile.json", f"{secret}/%2e%2e/index.html"]:
        assert status_of(f"{origin}/{path}")[0] == 404
    viewer.send_signal(signal.SIGINT)
    assert viewer.wait(10) == 0


def test_view_serves_the_firefox_profiler_alone(ctl, st_spyctl, spawn, tmp_path):
    _, link = start_viewer(spawn, [st_spyctl, "view", tmp_path / "before", "--viewer", "firefox"])
    page, _, served = link.partition("/from-url/")
    served = urllib.parse.unquote(served)
    assert served.startswith("http://127.0.0.1:")
    assert status_of(served) == (200, page)
    with firefox_profiler(served) as ask:
        assert functions_of(ask)["T>>walk"] == (5, 65)
