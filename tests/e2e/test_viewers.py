"""The files of each format, opened in the programs that people open them in."""

import functools
import http.server
import json
import threading
from xml.etree import ElementTree

import jsonschema
import pytest

from support.browser import browse
from support.folded import Folded
from support.paths import ROOT, built
from support.processes import run

SPEEDSCOPE = ROOT / "node_modules/speedscope/dist/release"
ODD_NAMES = ["A>><", "A>>&", "A>>\"q\"'", "A>>]]>", "</script><script>throw 1</script>", "A>>日本語😀", "A>>\\", "a;b 12"]
STACKS = "\n".join([
    "300 Main>>main|Main>>fib:|Main>>fib:|Main>>fib:",
    "100 Main>>main|[] in Main>>sort|g:[scavenge]|g:scavengeLoop",
    "50 Main>>main|Main>>write|v:primitiveFileWrite|l:write|k:vfs_write",
    "41 Main>>main|Main>>fib:",
    "1",
    *(f"1 Main>>main|{name}" for name in ODD_NAMES),
]) + "\n"
# Enough frames that speedscope's file holds events.
DEEP_STACKS = "".join(f"1 {'|'.join(['A>>down'] * 1099)}|A>>leaf{index % 2}\n" for index in range(4000))


def write(folder, format_name, stacks=STACKS, rate=100):
    path = folder / {"flamegraph": "graph.svg", "raw": "stacks.folded"}.get(format_name, "profile.json")
    data = stacks if isinstance(stacks, bytes) else stacks.encode()
    path.write_bytes(run([built("write-profile"), format_name, rate], input=data, text=False).stdout)
    return path


@pytest.fixture
def speedscope(tmp_path):
    """The address at which speedscope shows tmp_path/profile.json."""
    if not SPEEDSCOPE.exists():
        pytest.skip("NO SPEEDSCOPE: run scripts/setup test")
    (tmp_path / "viewer").symlink_to(SPEEDSCOPE)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"http://127.0.0.1:{server.server_port}/viewer/index.html#profileURL=/profile.json"
        server.shutdown()


def sandwich_rows(url):
    """{name: (total, own)} as speedscope's table shows them."""
    rows = browse(url, """
        const warnings = [];
        page.on("console", (message) => /Tried to|Frame .* was/.test(message.text()) && warnings.push(message.text()));
        await page.getByText("Sandwich").click();
        await page.getByText("Symbol Name").waitFor();
        await page.waitForTimeout(200);
        assert.deepEqual(warnings, []);
        return page.$$eval("tr", (rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));
    """)
    # The menu of a file's lanes is a table too, but has no shares.
    return {row[2]: (row[0].split()[0], row[1].split()[0]) for row in rows[1:] if len(row) == 3 and "%" in row[0]}


@pytest.mark.parametrize("stacks, kind", [(STACKS, "sampled"), ("", "sampled"), (DEEP_STACKS, "evented")],
                         ids=["odd", "empty", "deep"])
def test_speedscope_file_passes_the_schema(tmp_path, speedscope, stacks, kind):
    file = json.loads(write(tmp_path, "speedscope", stacks).read_text())
    jsonschema.validate(file, json.loads((SPEEDSCOPE / "file-format-schema.json").read_text()))
    assert [profile["type"] for profile in file["profiles"]] == [kind]


@pytest.mark.parametrize("format_name", ["speedscope", "chrometrace", "cpuprofile"])
def test_speedscope_shows_the_names_and_times(tmp_path, speedscope, format_name):
    write(tmp_path, format_name)
    rows = sandwich_rows(speedscope)
    assert rows["Main>>main"][0] == "4.99s"
    assert rows["Main>>fib:"] == ("3.41s", "3.41s")
    assert rows["vfs_write"] == ("500.00ms", "500.00ms")
    assert {*ODD_NAMES, "[incomplete: no frames]"} <= rows.keys()


def test_speedscope_follows_a_trace_in_which_a_method_ends_and_begins_at_once(tmp_path, speedscope):
    write(tmp_path, "chrometrace", "100 A>>main|A>>first|A>>leaf\n200 A>>main|A>>leaf\n")
    rows = sandwich_rows(speedscope)
    assert (rows["A>>first"][0], rows["A>>leaf"][1]) == ("1.00s", "3.00s")


def test_speedscope_opens_deep_and_empty_profiles(tmp_path, speedscope):
    write(tmp_path, "speedscope", DEEP_STACKS, rate=1000)
    assert sandwich_rows(speedscope)["A>>leaf1"] == ("2.00s", "2.00s")
    write(tmp_path, "speedscope", "")
    assert sandwich_rows(speedscope) == {}


@pytest.mark.parametrize("stacks", [b"", b"1 a\x01\x1b[2J\r|\xff\xfe|\xef\xbf\xbf|\xed\xa0\x80|" + "é".encode() * 400])
def test_every_file_is_well_formed_whatever_the_names(tmp_path, stacks):
    ElementTree.parse(write(tmp_path, "flamegraph", stacks))
    assert Folded(write(tmp_path, "raw", stacks).read_text()).total == (1 if stacks else 0)
    for format_name in ("speedscope", "chrometrace", "cpuprofile", "firefox"):
        assert json.loads(write(tmp_path, format_name, stacks).read_text())


def test_flamegraph_is_a_whole_picture_without_its_script(tmp_path):
    titles = [title.text for title in ElementTree.parse(write(tmp_path, "flamegraph")).iterfind(".//{*}title")]
    assert {"R&D.image (pid 7)", "all (500 samples, 100.00%)", "Main>>fib: (341 samples, 68.20%)"} <= set(titles)
    assert {f"{name} (1 samples, 0.20%)" for name in ODD_NAMES} <= set(titles)


def test_flamegraph_zooms_searches_and_explains(tmp_path):
    browse(write(tmp_path, "flamegraph"), """
        const frame = (name) => page.getByLabel(name, { exact: true }).first();
        const width = async (name) => (await frame(name).boundingBox()).width;
        const matched = async (text) => {
            await page.keyboard.press("Escape");
            await page.keyboard.press("/");
            await page.keyboard.type(text);
            return page.locator("#matched").textContent();
        };
        const full = await width("all");
        assert.ok(Math.abs((await width("Main>>write")) / full - 0.1) < 0.005);

        await frame("vfs_write").hover();
        assert.match(await page.locator("#tooltip").textContent(), /vfs_writeKernelTotal 10.00% · 500.0 ms/);
        await frame("Main>>write").click();
        assert.equal(await width("vfs_write"), full);
        assert.equal(await frame("Main>>fib:").count(), 0);
        await page.locator("#reset").click();
        assert.ok((await width("vfs_write")) < full / 9);

        for (const key of ["ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
        assert.equal(await width("Main>>fib:"), full);

        assert.equal(await matched("fib"), "68.20% matched", "recursion counts once");
        assert.equal(await page.locator(".match").count(), 3);
        assert.equal(await matched("[scavenge]"), "20.00% matched");
        assert.equal(await matched("^vfs|Loop$"), "30.00% matched");
        assert.equal(await matched("(("), "No match");
        assert.equal(await matched("</script>"), "0.20% matched");
        await page.locator(".legend[data-kind=gc] rect").click();
        assert.equal(await page.locator("#matched").textContent(), "20.00% matched");

        const fills = await page.$$eval(".legend rect", (rects) => rects.map((rect) => rect.getAttribute("fill")));
        assert.equal(new Set(fills).size, 6);
    """)


def test_flamegraph_zoom_finds_frames_too_narrow_to_draw(tmp_path):
    browse(write(tmp_path, "flamegraph", "100000 a|wide\n2000 a|narrow\n2 a|narrow|tiny\n"), """
        assert.equal(await page.getByLabel("tiny").count(), 0);
        await page.getByLabel("narrow").click();
        assert.equal(await page.getByLabel("tiny").count(), 1);
    """)
