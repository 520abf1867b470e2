"""--skip-shared-callers, on saved files and on real images."""

import re
from xml.etree import ElementTree

import pytest

from support.folded import Folded
from support.processes import run, wait_until
from support.scenes import needs_jit
from test_exports import own_counts, path_of
from test_reports import section

SKIPPED = "[9 shared callers]"


def chain(length):
    return ";".join(f"Boot>>step{index}" for index in range(length))


STACKS = f"""\
{chain(10)};M>>left 50
{chain(10)};M>>right;Boot>>step1 30
{chain(4)};M>>aside 9
{chain(6)} 6
Timer>>tick 5
"""


@pytest.fixture
def ctl(st_spyctl, tmp_path):
    (tmp_path / "stacks").write_text(STACKS)
    return lambda *words, **options: run([st_spyctl, *words], cwd=tmp_path, **options)


def skipped(ctl, text, *words):
    return ctl("convert", "-", "--skip-shared-callers", *words, "-f", "raw", "-o", "-", input=text).stdout


def test_report_names_the_option_and_loses_nothing_with_it(ctl):
    plain, short = ctl("report", "stacks"), ctl("report", "stacks", "--skip-shared-callers")
    assert section(plain.stdout, "Tree")[0].endswith("Boot>>step0")
    assert "share their first 9 callers; --skip-shared-callers" in plain.stderr and not short.stderr
    assert section(short.stdout, "Tree") == [
        f"95.0% 95 0.0% 0  ├ {SKIPPED}",
        "80.0% 80 0.0% 0  │ ├ Boot>>step9",
        "50.0% 50 50.0% 50  │ │ ├ M>>left",
        "30.0% 30 0.0% 0  │ │ └ M>>right",
        "30.0% 30 30.0% 30  │ │   Boot>>step1",
        "9.0% 9 9.0% 9  │ ├ M>>aside",
        "6.0% 6 6.0% 6  │ └ Boot>>step5",
        "5.0% 5 5.0% 5  └ Timer>>tick",
    ]


def test_the_flamegraph_skips_them_without_its_script(ctl):
    picture = ElementTree.fromstring(ctl("convert", "stacks", "--skip-shared-callers", "-o", "-").stdout)
    titles = {title.text for title in picture.iterfind(".//{*}title")}
    assert f"{SKIPPED} (95 samples, 95.00%)" in titles
    assert not any(title.startswith("Boot>>step0") for title in titles)


def test_the_chain_has_8_frames_and_80_percent_and_keeps_what_is_missing(ctl):
    assert skipped(ctl, f"{chain(8)} 80\nz 20\n") == "[7 shared callers];Boot>>step7 80\nz 20\n"
    for unchanged in (f"{chain(7)} 80\nz 20\n", f"{chain(8)} 79\nz 21\n"):
        assert skipped(ctl, unchanged) == unchanged
    once = skipped(ctl, f"[truncated];{chain(10)} 1\n")
    assert once == skipped(ctl, once, "--hide-native") == f"[truncated];{SKIPPED};Boot>>step9 1\n"
    assert skipped(ctl, f"{chain(10)} 1\n", "--invert") == f"Boot>>step9;{SKIPPED} 1\n"


def test_diff_skips_the_same_chain_on_both_sides_and_says_that_it_ranks_by_share(ctl, tmp_path):
    (tmp_path / "before").write_text(f"{chain(12)};M>>same 50\n{chain(12)};M>>tuned 50\n")
    (tmp_path / "after").write_text(f"{chain(12)};M>>same 50\n")
    text = ctl("diff", "before", "after", "--skip-shared-callers").stdout
    assert [row.split()[-1] for row in section(text, "By the change in total")] == ["M>>same", "M>>tuned"]
    assert "[11 shared callers]" in text
    assert "ranked by share, not by time" in text


@needs_jit
def test_a_real_images_report_starts_where_the_work_branches(real_vm, script_command, daemon, spawn, tmp_path):
    script = """[true] whileTrue: [
        (1 to: 2000) inject: 0 into: [:a :b | a + b].
        (1 to: 300) collect: [:a | a printString]]"""
    vm = spawn(script_command(real_vm, script), cwd=tmp_path)
    wait_until(lambda: any("inject:into:" in name and whole.share(name) > 0.05
                           for whole in [daemon.sample(vm.pid)] for name in whole.frames), "the script to run")
    recording = daemon.start_recording(pid=vm.pid).wait_for_samples(500)
    whole = recording.stop(hide_native=1)
    vm.close()

    def download(format_name, **query):
        return daemon.http.get(f"{path_of(recording)}/profile", format=format_name, hide_native=1, **query).ok().text

    def first_row_of_the_work(report):
        return next(index for index, row in enumerate(section(report, "Tree")) if re.search(r">>(inject|collect)", row))

    assert first_row_of_the_work(download("text")) >= 8
    assert first_row_of_the_work(download("text", skip_shared_callers=1)) <= 3
    assert own_counts(Folded(download("raw", skip_shared_callers=1))) == own_counts(whole)
