"""Reading saved profiles: ours, other tools', untidy ones and damaged ones."""

import gzip
import json
import shutil

import pytest

from support.folded import Folded
from support.paths import SANITIZED_BUILD, built
from support.pprof import go_pprof, pprof_file, pprof_top
from support.processes import run
from test_viewers import DEEP_STACKS, STACKS, write

RAW = "main;work;leaf 30\nmain;é 12\n"
SAMPLED = {"type": "sampled", "name": "t", "unit": "seconds", "samples": [[0, 1], [0, 1], [0]], "weights": [0.01] * 3}
EVENTED = {"type": "evented", "name": "t", "unit": "milliseconds", "events": [
    {"type": kind, "frame": frame, "at": at}
    for kind, frame, at in [("O", 0, 0), ("O", 1, 2), ("C", 1, 6.5), ("C", 0, 9)]]}
GO_PROGRAM = """package main
import ("os"; "runtime/pprof"; "time")
var sum int
func step(i int) int { return i * i % 7 }
func main() {
    pprof.StartCPUProfile(os.Stdout)
    for start := time.Now(); time.Since(start) < 500 * time.Millisecond; {
        for i := 0; i < 100000; i++ { sum += step(i) }
    }
    pprof.StopCPUProfile()
}
"""


def speedscope_file(*profiles):
    return json.dumps({"profiles": profiles, "shared": {"frames": [{"name": "main"}, {"name": "😀"}]}}, indent=1)


@pytest.fixture
def convert(st_spyctl, tmp_path):
    """convert(contents..., to=FORMAT): each content goes in a file whose name tells nothing."""
    def call(*contents, to="raw", flags=(), check=True):
        paths = [tmp_path / f"input{index}" for index in range(len(contents))]
        for path, content in zip(paths, contents):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        result = run([st_spyctl, "convert", *paths, "-f", to, "-o", "-", *flags], check=check)
        return result.stdout if check else result
    return call


@pytest.mark.parametrize("stacks", [STACKS, DEEP_STACKS, ""], ids=["odd", "deep", "empty"])
@pytest.mark.parametrize("format_name", ["raw", "speedscope", "pprof"])
def test_our_files_read_back_unchanged(tmp_path, convert, format_name, stacks):
    data = write(tmp_path, format_name, stacks, rate=997).read_bytes()
    assert convert(data) == convert(gzip.compress(data)) == write(tmp_path, "raw", stacks).read_text()


@pytest.mark.parametrize("format_name", ["speedscope", "pprof"])
def test_the_facts_and_kinds_read_back(tmp_path, convert, format_name):
    written = write(tmp_path, format_name, STACKS.replace("\n1\n", "\n")).read_bytes()
    again = json.loads(convert(written, to="speedscope"))
    first = json.loads(write(tmp_path, "speedscope", STACKS.replace("\n1\n", "\n")).read_text())
    assert again["metadata"] == first["metadata"]
    kinds = {frame["name"]: frame["kind"] for frame in again["shared"]["frames"]}
    assert [kinds[name] for name in ("Main>>fib:", "[scavenge]", "primitiveFileWrite", "write", "vfs_write")] == \
        ["smalltalk", "gc", "vm", "library", "kernel"]


def test_lost_samples_stay_counted(convert):
    metadata = json.loads(convert("[lost] 3\n[incomplete: x];a 2\nb 5\n", to="speedscope"))["metadata"]
    assert (metadata["total"], metadata["lost"], metadata["incomplete"]) == (10, 3, 2)


@pytest.mark.parametrize("text", [RAW, speedscope_file(SAMPLED)], ids=["raw", "speedscope"])
def test_the_way_a_text_is_saved_changes_nothing(convert, text):
    expected = convert(text)
    assert Folded(expected).total
    for variant in ["\ufeff" + text, text.replace("\n", "\r\n"), text.replace("\n", "\r"), text.rstrip(),
                    "\n\n" + text.replace("\n", " \n\t\n"), text.encode("utf-16"), text.encode("latin-1"),
                    gzip.compress(text.encode()) + bytes(512),
                    gzip.compress(text[:9].encode()) + gzip.compress(text[9:].encode())]:
        assert convert(variant) == expected, variant


def test_other_tools_folded_stacks(convert):
    assert convert("# comment\n{main};f (a.py:12)\t7\n{main};f (a.py:12) 1\n") == "{main};f (a.py:12) 8\n"
    assert convert("a 0.25\nb 2\n") == "a 0.25\nb 2\n"


def test_other_tools_speedscope_files(convert):
    assert convert(speedscope_file(SAMPLED, SAMPLED)) == "main 2\nmain;😀 4\n"
    assert "at 100 Hz" in convert(speedscope_file(SAMPLED), to="text")
    assert convert(speedscope_file(EVENTED)) == "main 4500\nmain;😀 4500\n"


def test_a_go_programs_pprof_gives_what_pprof_gives(tmp_path, convert):
    if not shutil.which("go"):
        pytest.skip("NO GO: run scripts/setup test")
    (tmp_path / "main.go").write_text(GO_PROGRAM)
    path = tmp_path / "go.pprof"
    path.write_bytes(run(["go", "run", "main.go"], cwd=tmp_path, env={"GOPROXY": "off"}, text=False).stdout)
    total, rows = pprof_top(path)
    ours = Folded(convert(path.read_bytes()))
    assert ours.total == total > 0
    for name, (own, cumulative) in rows.items():
        name = name.replace(" (inline)", "").replace(" (partial-inline)", "")
        assert (ours.where(lambda stack: stack[-1] == name).total, ours.count(name)) == (own, cumulative)


def test_our_pprof_still_reads_after_pprof_rewrote_it(tmp_path, convert):
    go_pprof("-proto", "-output", tmp_path / "rewritten", write(tmp_path, "pprof"), write(tmp_path, "pprof"))
    assert Folded(convert((tmp_path / "rewritten").read_bytes())).count("Main>>fib:") == 2 * 341


def test_files_merge_at_the_higher_rate(tmp_path, convert):
    slow, fast = (write(tmp_path, "pprof", "10 aa|bb\n", rate=rate).read_bytes() for rate in (100, 1000))
    assert convert(slow, fast, "aa;bb 5\ncc 1\n") == "aa;bb 115\ncc 1\n"
    assert "Samples taken at 100 Hz are scaled to 1000 Hz" in convert(fast, slow, to="text")
    assert "it counts microseconds" in convert(slow, speedscope_file(EVENTED), check=False).stderr


REFUSALS = {
    "no weight": ("a;b 1\r\n\r\na;c\r\n", "line 3: expected a folded stack"),
    "negative": ("a 1\nb -2\n", "line 2: a weight is negative"),
    "two weights": ("a;b 1 2\na;c 3 4\n", "every line has two weights"),
    "huge weight": ("a 1e30\n", "line 1: a weight is too large"),
    "too deep": ("a;" * 100001 + "b 1\n", "line 1: a stack is more than 100000 frames deep"),
    "long name": ("a" * 70000 + " 1\n", "a name has more than 65536 bytes"),
    "cut JSON": ('{\n"shared": {\n"frames": [', "line 3, column 12: the JSON ends too early"),
    "wrong frame": (speedscope_file({**SAMPLED, "samples": [[2]] * 3}), "there is no frame with this index"),
    "few weights": (speedscope_file({**SAMPLED, "weights": [1]}), "not as many weights as samples"),
    "open frame": (speedscope_file({**EVENTED, "events": EVENTED["events"][:3]}), "a frame is still open"),
    "nested": ('{"a":' + "[" * 100000, "nested more than 64 deep"),
    "fenced JSON": (f"```json\n{speedscope_file(SAMPLED)}\n```\n", "line 2: JSON begins here, after other text"),
    "other JSON": ('{"traceEvents": []}', "it is JSON, but not speedscope's"),
    "picture": ('<?xml version="1.0"?>', "it is XML"),
    "binary": (b"\x7fELF\x02\x01\x01\x00", "it is binary, but not pprof"),
    "cut gzip": (gzip.compress(RAW.encode())[:20], "byte 20: the gzip data ends too early"),
}


@pytest.mark.parametrize("content, message", REFUSALS.values(), ids=REFUSALS)
def test_a_damaged_file_gets_a_message_with_the_place(convert, content, message):
    result = convert(content, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "input0: " in result.stderr and message in result.stderr


def test_a_cut_pprof_is_refused(tmp_path, convert):
    data = gzip.decompress(write(tmp_path, "pprof").read_bytes())
    for size in range(40, len(data), 37):
        assert "of the uncompressed pprof" in convert(data[:size], check=False).stderr


def test_a_file_past_the_limit_is_refused(st_spyctl, tmp_path, convert):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(2 ** 30 + 1)
    assert "more than 1 GiB" in run([st_spyctl, "report", tmp_path / "huge"], check=False).stderr
    assert "more than 1 GiB" in convert(gzip.compress(b"main;work;sum 1\n" * 2 ** 16) * 1025, check=False).stderr


@pytest.mark.parametrize("format_name", ["raw", "speedscope", "pprof"])
def test_fuzzing_a_reader_finds_nothing(tmp_path, format_name):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    data = write(tmp_path, format_name).read_bytes()
    seeds = {"raw": [data, RAW.encode("utf-16"), gzip.compress(data), b"a;b 200.5\na 0.25\n 10\n"],
             "speedscope": [data, speedscope_file(EVENTED).encode(), speedscope_file(SAMPLED).encode()],
             "pprof": [gzip.decompress(data) if format_name == "pprof" else b"",
                       pprof_file(["cpu/nanoseconds", "contentions/count"], [2000, 0], inlined=2)]}[format_name]
    for index, seed in enumerate(seeds):
        (corpus / str(index)).write_bytes(seed)
    run([built("fuzz-readers", SANITIZED_BUILD), "-seed=1", "-runs=1500", "-max_len=4096", corpus], cwd=tmp_path,
        env={"UBSAN_OPTIONS": "halt_on_error=1"}, errors="replace", timeout=180)
