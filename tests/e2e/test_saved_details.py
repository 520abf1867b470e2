"""Saved profiles with receivers, blocks and lines: the offline commands, and other people's readers."""

import json
import re
import shutil

import jsonschema
import pytest

from support.firefox import firefox_profiler
from support.folded import Folded
from support.paths import ROOT
from support.pprof import check_parca_rules, go_pprof, pprof_top
from support.processes import run
from test_reports import section
from test_viewers import SPEEDSCOPE

RUN_SOURCE = 'run\n\t"</script>\\x1B[2J é"\n\tlist do: [:e | e area].\n\t^self'


@pytest.fixture
def ctl(st_spyctl, tmp_path):
    shutil.copy(ROOT / "tests/fuzz/seeds/details.speedscope.json", tmp_path / "all.json")
    (tmp_path / "plain.folded").write_text("Report>>run;Shape>>area 100\n")
    return lambda *words, **options: run([st_spyctl, *words], cwd=tmp_path, **options)


def folded(ctl, *words):
    return Folded(ctl("convert", *words, "-f", "raw", "-o", "-").stdout)


@pytest.mark.parametrize("name", ["copy.pprof", "copy.json.gz", "copy.folded"])
def test_a_file_gives_any_subset_of_its_details(ctl, name):
    ctl("convert", "all.json", "--detail", "receiver", "--detail", "block,line", "-o", name)
    plain = {"Report>>run", "[] in Report>>run", "Shape>>area", "Number>>/"}
    assert folded(ctl, name, "--detail", "none").frames == plain
    assert folded(ctl, name, "--detail", "receiver").count("[] in Report>>run", "Big(Shape)>>area") == 60
    assert folded(ctl, name, "--detail", "block").count("Report>>run", "[1] in Report>>run") == 80
    assert folded(ctl, name, "--detail", "line").count("Report>>run (line 3)") == 87
    assert folded(ctl, name, "--detail", "all").count("[1] in Report>>run (line 3)", "Big(Shape)>>area (pc 87)") == 60
    if name != "copy.folded":
        assert folded(ctl, name).frames == plain
        assert "more to show with --detail receiver,block,line" in ctl("report", name).stderr


def test_folded_names_stay_as_they_are_until_details_are_asked_for(ctl, tmp_path):
    text = "A>>b (line 3);[2] in A>>b;Big(Shape)>>area 7\nf (line 3) 3\n"
    (tmp_path / "theirs.folded").write_text(text)
    assert ctl("convert", "theirs.folded", "-f", "raw", "-o", "-").stdout == text
    report = ctl("report", "theirs.folded")
    assert "Big(Shape)>>area" in report.stdout and report.stderr == ""
    assert "[2] in A>>b" in ctl("diff", "theirs.folded", "plain.folded").stdout
    assert folded(ctl, "theirs.folded", "--detail", "block").count("A>>b", "[2] in A>>b", "Shape>>area") == 7
    assert ctl("annotate", "theirs.folded", "Shape>>area").stdout.endswith(" Big\n")


def test_reports_rank_and_compare_detailed_names(ctl):
    report = ctl("report", "all.json", "--detail", "receiver,line", "--hide", "^[] in", "--fold-recursion")
    assert section(report.stdout, "By own share")[:2] == ["60.0% 60 60.0% 60  Big(Shape)>>area (pc 87)",
                                                          "27.0% 27 87.0% 87  Report>>run (line 3)"]
    ctl("convert", "all.json", "--detail", "all", "--ignore", "line 4", "-o", "less.pprof")
    diff = ctl("diff", "all.json", "less.pprof", "--detail", "line", "--skip-shared-callers")
    assert "10.0% 0.0% -10.0  Report>>run (line 4)" in section(diff.stdout, "By the change in own")


def test_a_frame_keeps_the_colour_of_its_defining_class(ctl):
    def colours(*words):
        svg = ctl("convert", "all.json", *words, "-o", "-").stdout.replace("&gt;", ">")
        return dict(re.findall(r'<title>(.*) \(\d+ samples.*? fill="(.*?)"', svg))

    plain, detailed = colours(), colours("--detail", "all")
    assert detailed["Big(Shape)>>area (pc 87)"] == plain["Shape>>area"] != plain["Report>>run"]
    assert detailed["[1] in Report>>run (line 3)"] == plain["Report>>run"]


def test_a_detail_that_one_file_lacks_is_left_out_with_a_warning(ctl):
    for command in ("report", "diff"):
        result = ctl(command, "all.json", "plain.folded", "--detail", "line")
        assert "plain.folded lacks the detail line" in result.stderr and "all.json" not in result.stderr
        assert "Report>>run" in result.stdout and "(line" not in result.stdout


def test_a_note_on_a_detail_comes_only_with_that_detail(ctl, tmp_path):
    lacks = {"receiver": "an unknown receiver", "block": "an unknown block", "line": "no line, because it is so"}
    file = json.loads((tmp_path / "all.json").read_text())
    file["metadata"]["labels"] = [{"key": "note", "value": f"1.0% of the Smalltalk frames have {lack}."}
                                  for lack in lacks.values()]
    (tmp_path / "noted.json").write_text(json.dumps(file))
    for key in ("none", *lacks):
        result = ctl("convert", "noted.json", "--detail", key, "-f", "speedscope", "-o", "-")
        for text in (result.stdout, result.stderr):
            assert re.findall(r"frames have (.*?)\.", text) == ([lacks[key]] if key in lacks else [])


def test_annotate_makes_up_no_receiver_for_a_file_that_has_none(ctl):
    ctl("convert", "all.json", "--detail", "line", "-o", "lines.pprof")
    for files in (["all.json", "lines.pprof"], ["lines.pprof", "all.json"]):
        result = ctl("annotate", *files, "Shape>>area", "--json")
        assert "not every file has the detail receiver,block" in result.stderr
        annotation = json.loads(result.stdout)
        assert (annotation["receivers"], annotation["blocks"], annotation["total"]) == ([], [], 120)


def test_annotate_prints_the_source_with_its_times(ctl):
    ctl("convert", "all.json", "--detail", "all", "-o", "all.pprof")
    text = ctl("annotate", "all.pprof", "[1] in Report>>run (line 3)").stdout
    assert text == ctl("annotate", "all.json", "Report>>run").stdout
    rows = [" ".join(line.split()) for line in text.splitlines() if line]
    assert rows[:9] == [
        "Report>>run: 37.0% own, 100.0% total of 1.00 s (100 samples at 100 Hz)", "own time total time line", "1 run",
        '2 "</script>\\x1B[2J é"', "20.0% 200.0 ms 80.0% 800.0 ms 3 list do: [:e | e area].",
        "10.0% 100.0 ms 13.0% 130.0 ms 4 ^self", "own time total time block",
        "17.0% 170.0 ms 100.0% 1.00 s the method itself", "20.0% 200.0 ms 80.0% 800.0 ms [1]"]
    assert rows[-1] == "7.0% 70.0 ms 7.0% 70.0 ms 3 ^old"

    area = ctl("annotate", "all.pprof", "Shape>>area").stdout
    assert "no lines, because it has no source" in area and "pc 87" in area and area.endswith(" Big\n")
    twice = json.loads(ctl("annotate", "--json", "--", "all.json", "all.pprof", "Report>>run").stdout)
    assert twice["source"] == RUN_SOURCE and twice["lines"][2] == {"line": 3, "own": 40, "total": 160}


@pytest.mark.parametrize("line, status, complaint", [
    ("annotate", 2, "say which method"),
    ("annotate A>>b", 2, "give a file or a target"),
    ("annotate -p 1 all.json A>>b", 2, "only the method"),
    ("annotate -p 1 A>>b -- true", 2, "there is a target already"),
    ("annotate --last 1m A>>b -- true", 2, "has no history"),
    ("annotate all.json A>>b --last 1m", 2, "--last needs a target"),
    ("annotate all.json Reprot>>run", 1, "try 'Report>>run'"),
    ("annotate all.json Shape>>area --ignore Big", 1, "no sample that passes the filters"),
    ("annotate plain.folded Report>>run", 1, "plain.folded has no lines; record with --detail"),
    ("annotate all.json plain.folded Report>>run", 1, "one of the files has no lines"),
    ("report all.json --detail lines", 2, "no detail 'lines'"),
    ("record -p 1 --detail=", 2, "no detail is named"),
])
def test_mistakes_are_explained(ctl, line, status, complaint):
    result = ctl(*line.split(), check=False)
    assert (result.returncode, result.stdout) == (status, "") and complaint in result.stderr


def test_pprof_has_the_lines_and_shows_no_source(ctl, tmp_path):
    ctl("convert", "all.json", "--detail", "all", "-o", "all.pprof")
    check_parca_rules((tmp_path / "all.pprof").read_bytes())
    _, rows = pprof_top(tmp_path / "all.pprof", "-lines")
    assert rows["Report>>run (line 4) Report>>run.st:4"] == (10, 13)
    assert rows["Report>>run (line 3) Report>>run (2).st:3"] == (7, 7)
    assert rows["Number>>/ (line 2) Number>>%2F.st:2"] == (3, 3)
    assert "list do:" not in go_pprof("-raw", tmp_path / "all.pprof")


def test_speedscope_and_cpuprofile_count_lines_in_their_own_ways(ctl):
    def converted(format_name):
        return json.loads(ctl("convert", "all.json", "--detail", "line", "-f", format_name, "-o", "-").stdout)

    nodes = {node["callFrame"]["functionName"]: node for node in converted("cpuprofile")["nodes"]}
    line, pc = nodes["Report>>run (line 4)"], nodes["Shape>>area (pc 87)"]
    assert (line["callFrame"]["url"], line["callFrame"]["lineNumber"]) == ("Report>>run.st", 3)
    assert line["positionTicks"] == [{"line": 4, "ticks": 10}]
    assert pc["callFrame"]["lineNumber"] == -1 and "positionTicks" not in pc

    file = converted("speedscope")
    frames = {frame["name"]: frame for frame in file["shared"]["frames"]}
    assert (frames["Report>>run (line 4)"]["file"], frames["Report>>run (line 4)"]["line"]) == ("Report>>run.st", 4)
    if not SPEEDSCOPE.exists():
        pytest.skip("NO SPEEDSCOPE: run scripts/setup test")
    jsonschema.validate(file, json.loads((SPEEDSCOPE / "file-format-schema.json").read_text()))


def test_the_firefox_profiler_shows_the_source_with_its_times(ctl, tmp_path):
    ctl("convert", "all.json", "--detail", "line", "-o", "lines.firefox.json")
    with firefox_profiler(tmp_path / "lines.firefox.json") as ask:
        handles = {row["name"]: row["functionHandle"] for row in ask("thread", "functions")["functions"]}
        lines = ask("function", "annotate", handles["Report>>run (line 4)"])["srcAnnotation"]["lines"]
    assert [(line["sourceText"], line["selfSamples"], line["totalSamples"]) for line in lines[:4]] == list(
        zip(RUN_SOURCE.split("\n"), [0, 0, 20, 10], [0, 0, 80, 13]))
