"""Files as people have them: fractions, counts with no frames, several types of sample, and bombs."""

import gzip
import json

import pytest

from support.pprof import go_pprof, pprof_file
from support.processes import run
from test_reading import SAMPLED, speedscope_file
from test_reports import section

MIB = 1 << 20
HEAP = ["alloc_objects/count", "alloc_space/bytes", "inuse_objects/count", "inuse_space/bytes"]
FILES = {
    "fractions": "Main>>run;C>>c 200.5\nMain>>run;D>>d 49.5\n",
    "whole": "Main>>run;A>>a 600\nMain>>run;B>>b 400\n",
    "seconds": "a 0.000125\nb 0.000375\n",
    "fractions.json": speedscope_file({**SAMPLED, "unit": "none", "weights": [100.25, 100.25, 49.5]}),
    "last-is-zero": pprof_file(["cpu/nanoseconds", "contentions/count"], [2 * 10**9, 0]),
    "heap": pprof_file(HEAP, [7, 7000, 3, 3000]),
    "freed-heap": pprof_file(HEAP, [7, 7000, 0, 0]),
}


@pytest.fixture
def ctl(st_spyctl, tmp_path):
    for name, content in FILES.items():
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return lambda *words, **options: run([st_spyctl, *words], cwd=tmp_path, **options)


def facts(result):
    return result.stdout.splitlines()[1]


@pytest.mark.parametrize("name", ["fractions", "fractions.json"])
def test_fractions_count_as_they_are(ctl, name):
    assert facts(ctl("report", name)).startswith("250 samples")
    assert "2.50 s of CPU" in facts(ctl("report", name, "--rate", "100"))
    assert "from 250 samples" in ctl("report", name, "--focus", "nothing").stdout
    assert f"After: {name} · 250 samples" in ctl("diff", "whole", name).stdout


def test_fractions_merge_in_proportion(ctl):
    for files in (["fractions", "whole"], ["whole", "fractions"]):
        report = ctl("report", *files)
        assert facts(report).startswith("1,250 samples")
        rows = section(report.stdout, "By own share")
        assert rows[2:] == ["16.0% 200.5 16.0% 200.5  C>>c", "4.0% 49.5 4.0% 49.5  D>>d"]
    assert facts(ctl("report", "seconds", "fractions")).startswith("250.001 samples")
    ctl("convert", "whole", "--rate", "1000", "-o", "fast.pprof")
    assert "3.50 s of CPU" in facts(ctl("report", "fast.pprof", "fractions", "--rate", "100"))


def test_every_format_gets_the_total_of_fractions(ctl, tmp_path):
    def convert(name, to):
        return ctl("convert", name, "-f", to, "-o", "-").stdout

    assert convert("fractions", "raw") == "Main>>run;C>>c 201\nMain>>run;D>>d 49\n"
    assert convert("seconds", "raw") == FILES["seconds"]
    assert "C&gt;&gt;c (200.5 samples, 80.20%)" in convert("fractions", "flamegraph")
    assert json.loads(convert("seconds", "speedscope"))["profiles"][0]["weights"] == [0.000125, 0.000375]
    assert sum(node["hitCount"] for node in json.loads(convert("fractions", "cpuprofile"))["nodes"]) == 250
    assert sum(json.loads(convert("fractions", "firefox"))["threads"][0]["samples"]["weight"]) == 250
    assert json.loads(convert("fractions", "chrometrace"))["otherData"]["total"] == 250
    assert "fractions are rounded" in ctl("convert", "fractions", "-o", "out.pprof").stderr
    assert facts(ctl("report", "out.pprof")).startswith("250 samples")


@pytest.mark.parametrize("text", [
    "Main>>run;A>>a 90\n 10\n", " 10\nMain>>run;A>>a 90\n", "10\nMain>>run;A>>a 90\n", "Main>>run;A>>a 90\n; 10\n",
    speedscope_file({**SAMPLED, "unit": "none", "samples": [[0], []], "weights": [90, 10]})])
def test_a_count_without_frames_is_counted_as_incomplete(ctl, text):
    report = ctl("report", "-", input=text)
    assert facts(report) == "100 samples · 0 lost, 10 incomplete"
    assert section(report.stdout, "By own share")[1] == "10.0% 10 10.0% 10  [incomplete: no frames]"


def test_mere_numbers_and_differences_are_still_refused(ctl):
    assert facts(ctl("report", "-", input=" 10\n")) == "10 samples · 0 lost, 10 incomplete"
    assert "only numbers" in ctl("report", "-", input="4242\n", check=False).stderr
    assert "two weights" in ctl("report", "-", input=" 1 2\na 3 4\nb 5 6\n", check=False).stderr


def test_a_type_with_values_is_shown_and_the_others_are_named(ctl):
    report = ctl("report", "last-is-zero")
    assert facts(report).startswith("2.00 s of CPU") and not report.stderr
    assert section(report.stdout, "By own share") == ["100.0% 2.00 s   100.0% 2.00 s  Main>>run"]
    assert "For --sample-type, it also has 'contentions' (all 0)." in report.stdout
    assert "'contentions' (all 0)" in ctl("convert", "last-is-zero", "-f", "raw", "-o", "-").stderr
    assert facts(ctl("report", "heap")).startswith("3,000 bytes")
    assert facts(ctl("report", "freed-heap")).startswith("7,000 bytes")


def test_cpu_time_with_no_rate_stays_cpu_time(ctl, tmp_path):
    for path in ("out.pprof", "out.speedscope.json"):
        ctl("convert", "last-is-zero", "-o", path)
        assert facts(ctl("report", path)).startswith("2.00 s of CPU")
    assert "Type: cpu" in go_pprof("-top", tmp_path / "out.pprof")
    for files in (["whole", "last-is-zero"], ["last-is-zero", "whole"]):
        assert facts(ctl("report", *files, "--rate", "1000")).startswith("3.00 s of CPU")


def test_sample_type_chooses_in_every_command_that_reads_files(ctl):
    chosen = ["--sample-type", "alloc_objects"]
    assert facts(ctl("report", "heap", *chosen)).startswith("7 samples")
    assert ctl("convert", "heap", *chosen, "-f", "raw", "-o", "-").stdout == "Main>>run 7\n"
    assert "Before: heap · 7 samples" in ctl("diff", "heap", "freed-heap", *chosen).stdout
    assert "holds no samples" in ctl("report", "last-is-zero", "--sample-type", "contentions").stderr
    assert "whole is not pprof" in ctl("report", "whole", *chosen).stderr
    for command in ("report", "view"):
        viewer = ["--viewer", "firefox"] if command == "view" else []
        result = ctl(command, "last-is-zero", *chosen, *viewer, check=False)
        assert result.returncode == 1
        assert "no sample type 'alloc_objects', but 'cpu', 'contentions' (all 0)" in result.stderr


def test_different_types_are_not_added_up_or_compared_unawares(ctl):
    for command in ("report", "diff"):
        result = ctl(command, "heap", "freed-heap", check=False)
        assert result.returncode == 1
        assert all(word in result.stderr for word in ("'inuse_space'", "'alloc_space'", "--sample-type"))
    assert facts(ctl("report", "heap", "freed-heap", "--sample-type", "alloc_space")).startswith("14,000 bytes")


def repeated(unit, mebibytes):
    """A gzip file, in members of 1 MiB."""
    return gzip.compress(unit * (MIB // len(unit))) * mebibytes


def run_capped(st_spyctl, *words, **options):
    return run(["prlimit", f"--as={200 * MIB}", "--core=0", st_spyctl, *words], check=False, **options)


BOMBS = {
    "zeros": (lambda: repeated(b"\0", 14000), "it is binary, but not pprof"),
    "zeros within the limit": (lambda: repeated(b"\0", 900), "it is binary, but not pprof"),
    "packed twice": (lambda: gzip.compress(repeated(b"\0", 900)), "it is binary, but not pprof"),
    "one word": (lambda: repeated(b"a", 900), "a name has more than 65536 bytes"),
    "a log": (lambda: repeated(b"no\n", 900), "line 1: expected a folded stack"),
    "stacks past the limit": (lambda: repeated(b"main;work;leaf 1\n", 14000), "it holds more than 1 GiB"),
    "stacks past the memory": (lambda: repeated(b"main;work;sum 1\n", 250), "not enough memory for 250 MiB"),
    "inlined calls": (lambda: pprof_file(["samples/count"], *[[1]] * 200, depth=100, inlined=1000), "inlined calls"),
}


@pytest.mark.parametrize("make, complaint", BOMBS.values(), ids=BOMBS)
def test_a_bomb_is_refused_in_little_memory(st_spyctl, tmp_path, make, complaint):
    (tmp_path / "bomb").write_bytes(make())
    result = run_capped(st_spyctl, "report", tmp_path / "bomb")
    assert result.returncode == 1 and complaint in result.stderr


def test_an_endless_file_is_refused_in_little_memory(st_spyctl):
    result = run_capped(st_spyctl, "report", "/dev/zero")
    assert result.returncode == 1 and "it is binary, but not pprof" in result.stderr


def test_a_large_file_opens_in_little_more_than_its_size(st_spyctl, tmp_path):
    line = b"main;" + b"f" * 1016 + b" 1\n"
    (tmp_path / "packed").write_bytes(repeated(line, 140))
    (tmp_path / "plain").write_bytes(line * 1024 * 140)
    for name in ("packed", "plain"):
        assert facts(run_capped(st_spyctl, "report", tmp_path / name)).startswith("143,360 samples")
    (tmp_path / "plain").unlink()
    assert facts(run_capped(st_spyctl, "report", "-", input=(line * 5000).decode())).startswith("5,000 samples")
    (tmp_path / "large.pprof").write_bytes(gzip.compress(pprof_file(["samples/count"], *[[1]] * 3000, depth=900)))
    assert facts(run_capped(st_spyctl, "report", tmp_path / "large.pprof")).startswith("3,000 samples")


def test_lines_that_repeat_take_no_more_memory(st_spyctl, tmp_path):
    (tmp_path / "many").write_bytes(repeated(b"a 1\nb 3\n", 20))
    result = run_capped(st_spyctl, "convert", tmp_path / "many", "-f", "raw", "-o", "-")
    assert result.stdout == f"a {20 * MIB // 8}\nb {60 * MIB // 8}\n"


def test_running_out_of_memory_is_a_plain_failure(st_spyctl):
    text = "".join(f"root{number};" + "a;" * 99000 + "b 1\n" for number in range(60))
    result = run_capped(st_spyctl, "report", "-", input=text)
    assert result.returncode == 1 and "out of memory" in result.stderr
