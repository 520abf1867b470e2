"""--merge-lanes, --hide-native and the filters' view of --by, on saved files and in the daemon."""

import json
import signal

import pytest

from support.firefox import firefox_profiler, functions_of
from support.folded import Folded, method_of
from support.paths import built
from support.processes import run, wait_until
from test_exports import path_of
from test_reports import section, start_viewer
from test_viewers import sandwich_rows, speedscope  # noqa: F401 (a fixture)

WORKER, UI = "Process worker (priority 40)", "Process ui (priority 30)"
# The pid, the Process, its priority, the innermost method and its samples at 100 Hz.
LANES = [(11, "worker", 40, "M>>hot", 120), (11, "ui", 30, "M>>draw", 200), (12, "worker", 40, "M>>hot", 110)]
NATIVE = """\
M>>main;M>>new;primitiveNew;[scavenge];copy 20
M>>main;[] in M>>main;[libfoo.so];[vdso];[unknown];vfs_write_[k] 7
M>>main;M>>wait;[waiting] 5
[truncated];M>>deep;Cog ceSend0Args;JIT frame 3
start_thread;beat;[unknown] 2
Thread beat (tid 3);start_thread;beat 1
"""


@pytest.fixture
def ctl(st_spyctl, tmp_path):
    names = ["M>>main", "M>>hot", "M>>draw"]
    (tmp_path / "lanes").write_text(json.dumps({
        "$schema": "https://www.speedscope.app/file-format-schema.json", "exporter": "st-spy@0",
        "metadata": {"mode": "cpu", "rate": 100}, "shared": {"frames": [{"name": name} for name in names]},
        "profiles": [{"type": "sampled", "unit": "nanoseconds", "samples": [[0, names.index(leaf)]],
                      "weights": [samples * 10**7],
                      "track": {"vm": f"vm{pid}", "image": "Shop.image", "pid": pid, "thread": "vm", "tid": pid,
                                "process": process, "priority": priority}}
                     for pid, process, priority, leaf, samples in LANES]}))
    (tmp_path / "native").write_text(NATIVE)
    return lambda *words, **options: run([st_spyctl, *words], cwd=tmp_path, **options)


def as_raw(ctl, *words):
    return Folded(ctl("convert", *words, "-f", "raw", "-o", "-").stdout)


@pytest.mark.parametrize("format_name", ["speedscope", "chrometrace", "cpuprofile"])
def test_speedscope_shows_all_of_merged_lanes_under_their_roots(ctl, speedscope, format_name):  # noqa: F811
    ctl("convert", "lanes", "--merge-lanes", "--by", "process", "-f", format_name, "-o", "profile.json")
    assert {name: row[0] for name, row in sandwich_rows(speedscope).items()} == {
        "M>>main": "4.30s", "M>>hot": "2.30s", "M>>draw": "2.00s", WORKER: "2.30s", UI: "2.00s"}


def test_firefox_has_one_thread_of_merged_lanes(ctl, tmp_path):
    ctl("convert", "lanes", "--merge-lanes", "--by", "vm", "-o", "all.firefox.json")
    with firefox_profiler(tmp_path / "all.firefox.json") as ask:
        assert len(ask("thread", "list")["threads"]) == 1
        assert functions_of(ask) == {"M>>main": (0, 430), "M>>hot": (230, 230), "M>>draw": (200, 200),
                                     "VM Shop.image (pid 11)": (0, 320), "VM Shop.image (pid 12)": (0, 110)}


def test_view_merges_lanes(ctl, spawn, tmp_path):
    command = [built("st-spyctl"), "view", tmp_path / "lanes"]
    assert "one of the 2 VMs at a time; --merge-lanes" in start_viewer(spawn, command)[0].output()
    viewer, link = start_viewer(spawn, [*command, "--merge-lanes"])
    assert sandwich_rows(link)["M>>main"][0] == "4.30s"
    viewer.send_signal(signal.SIGINT)
    assert viewer.wait(10) == 0


def test_merging_lanes_changes_no_format_without_lanes_and_reads_back(ctl):
    for format_name in ("flamegraph", "raw", "pprof", "text"):
        words = ["convert", "lanes", "--by", "process", "-f", format_name, "-o", "-"]
        assert ctl(*words, "--merge-lanes", text=False).stdout == ctl(*words, text=False).stdout
    ctl("convert", "lanes", "--merge-lanes", "--by", "process,vm", "-o", "merged.json")
    assert as_raw(ctl, "merged.json").stacks == as_raw(ctl, "lanes", "--by", "process,vm").stacks


@pytest.mark.parametrize("saved", ["raw", "pprof", "speedscope"])
def test_hide_native_keeps_markers_and_states_but_no_bracketed_native_frame(ctl, saved):
    ctl("convert", "native", "-f", saved, "-o", "saved")
    expected = {
        ("M>>main", "M>>new", "[scavenge]"): 20, ("M>>main", "[] in M>>main"): 7,
        ("M>>main", "M>>wait", "[waiting]"): 5, ("[truncated]", "M>>deep"): 3,
        ("[native code]",): 2, ("Thread beat (tid 3)", "[native code]"): 1}
    ctl("convert", "saved", "--hide-native", "-f", saved, "-o", "once")
    assert as_raw(ctl, "once").stacks == as_raw(ctl, "once", "--hide-native").stacks == expected


def test_smalltalk_only_leaves_out_markers_and_states(ctl):
    assert as_raw(ctl, "native", "--smalltalk-only").stacks == {
        ("M>>main", "M>>new"): 20, ("M>>main", "[] in M>>main"): 7, ("M>>main", "M>>wait"): 5,
        ("[truncated]", "M>>deep"): 3, ("[hidden]",): 2, ("Thread beat (tid 3)",): 1}


def test_focus_and_ignore_see_the_roots_of_by(ctl):
    assert as_raw(ctl, "lanes", "--by", "process", "--focus", "worker").stacks == {(WORKER, "M>>main", "M>>hot"): 230}
    assert as_raw(ctl, "lanes", "--by", "vm,process", "--focus", "worker", "--ignore", "pid 12").total == 120
    assert as_raw(ctl, "lanes", "--by", "thread", "--focus", "tid 12|draw").total == 310
    assert as_raw(ctl, "lanes", "--focus", "worker").total == 0
    assert as_raw(ctl, "lanes", "--by", "vm,thread,process", "--ignore", "Process|Thread|pid").total == 430
    # The roots say whose samples these are, so the filters that choose frames leave them.
    kept = as_raw(ctl, "lanes", "--by", "process", "--hide", "Process", "--keep", "hot")
    assert kept.stacks == {(WORKER, "M>>hot"): 230, (UI, "[hidden]"): 200}

    words = ["--by", "process", "--focus", "worker"]
    assert section(ctl("report", "lanes", *words).stdout, "By own") == ["100.0% 230 100.0% 230  M>>hot"]
    assert ctl("diff", "lanes", "lanes", *words).stdout.count("· 230 samples at 100 Hz") == 2
    for format_name in ("pprof", "speedscope"):
        closing_line = ctl("convert", "lanes", *words, "-f", format_name, "-o", "saved").stderr
        assert "from 430 samples, of which the filters leave 230" in closing_line
        assert as_raw(ctl, "saved").stacks == {("M>>main", "M>>hot"): 230}


def test_the_daemon_merges_lanes_that_overlap_in_time_and_filters(daemon, start_stand_in):
    label = f"service=lanes-{daemon.pid}"
    vms = [start_stand_in(env={"ST_SPY_LABELS": label}) for _ in range(2)]
    for vm in vms:
        daemon.wait_for_vm(vm.pid)
    recording = daemon.start_recording(label=label, rate=1000).wait_for_samples(600)
    whole = recording.stop(by="vm,process")
    path = path_of(recording)

    def download(format_name):
        return daemon.http.get(f"{path}/profile", format=format_name, merge_lanes=1).ok().json()

    assert [lane["endValue"] for lane in download("speedscope")["profiles"]] == [whole.total * 10**6]
    (thread,) = download("firefox")["threads"]
    assert sum(thread["samples"]["weight"]) == whole.total
    assert thread["samples"]["time"] == sorted(set(thread["samples"]["time"]))
    assert sum(download("cpuprofile")["timeDeltas"]) == whole.total * 1000
    events = [event for event in download("chrometrace")["traceEvents"] if event["ph"] in "BE"]
    assert len({(event["pid"], event["tid"]) for event in events}) == 1
    depth = busy_us = 0
    for event, following in zip(events, events[1:]):
        depth += 1 if event["ph"] == "B" else -1
        busy_us += following["ts"] - event["ts"] if depth else 0
    assert busy_us == pytest.approx(whole.total * 1000, abs=10)

    process = "Process stand-in worker (priority 40)"
    expected = whole.where(lambda stack: stack[1] == process and f"(pid {vms[0].pid})" in stack[0])
    assert 0 < expected.total < whole.count(process)
    tree = daemon.http.get(f"{path}/calltree", by="vm,process", focus=f"^{process}$", ignore=f"(pid {vms[1].pid})",
                           hide_native=1).ok().json()
    assert sum(node[2] for node in tree["nodes"]) == expected.total
    assert "stir" in expected.frames and "stir" not in [frame["name"] for frame in tree["frames"]]

    reply = daemon.http.get(f"{path}/profile", format="raw", by="vm", ignore=f"(pid {vms[1].pid})").ok()
    assert int(reply.headers["St-Spy-Filtered-Total"]) == Folded(reply.text).total < whole.total
    assert int(reply.headers["St-Spy-Total"]) == whole.total
    focused = daemon.ctl("record", "--label", label, "-d", 0.3, "--focus", "checksum", "-f", "raw", "-o", "-")
    assert f"The filters leave {Folded(focused.stdout).total:,} of " in focused.stderr

    words = ["record", "--label", label, "-d", 0.3, "--merge-lanes", "--hide-native", "-f", "speedscope", "-o", "-"]
    recorded = json.loads(daemon.ctl(*words).stdout)
    assert len(recorded["profiles"]) == 1
    assert all(method_of(frame["name"]) or frame["name"][0] == "[" for frame in recorded["shared"]["frames"])


def test_a_real_process_is_chosen_by_its_name_and_keeps_its_state(real_vm, script_command, daemon, spawn, tmp_path):
    vm = spawn(script_command(real_vm, """Smalltalk at: #Gate put: Semaphore new.
        [(Smalltalk at: #Gate) wait] newProcess name: 'gatekeeper'; priority: 45; resume.
        [[Array new: 1000] repeat] newProcess name: 'grinder'; priority: 30; resume.
        say value: 'ready'.
        Semaphore new wait"""), cwd=tmp_path).wait_for("ready")
    daemon.wait_for_vm(vm.pid)

    def record():
        """A collection can spoil the few readings of the waiting Processes, whose time is then lost."""
        recording = daemon.start_recording(pid=vm.pid, mode="wall", by="process").wait_for_samples(500)
        whole = recording.stop(by="process")
        if whole.where(lambda stack: "gatekeeper" in stack[0] and "[lost]" not in stack).total:
            return recording, whole
        return recording.delete()

    recording, whole = wait_until(record, "a reading of the waiting Processes")
    vm.close()
    for name, state in (("gatekeeper", "[waiting]"), ("grinder", "[running]")):
        shown = recording.stop(by="process", focus=name, hide_native=1)
        assert shown.total == whole.where(lambda stack: stack[0].startswith(f"Process {name} ")).total
        assert shown.count(state) > 0
        assert all(method_of(frame) or frame[0] == "[" for stack in shown.stacks for frame in stack[1:])
