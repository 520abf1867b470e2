"""The VM's own counters: in /metrics, top, the timeline and profiles, against what the image says of itself."""

import itertools
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support.firefox import firefox_profiler
from support.openapi import Description
from support.processes import wait_until

# After each report it waits for a byte, and on `a` reports again. At the highest priority, nothing else runs meanwhile.
SCRIPT = """| report kept input |
input := StdIOReadStream stdin.
report := [:name | | values |
    Processor activeProcess priority: Processor highestPriority.
    [Smalltalk garbageCollectMost.
    values := Smalltalk getVMParameters.
    say value: name, ' ', (#(1 54 34 9 10 7 8 62 63 56) collect: [:each | (values at: each) ifNil: [0]]) printString.
    input next = $a] whileTrue.
    Processor activeProcess priority: Processor userSchedulingPriority].
report value: 'before'.
kept := OrderedCollection new.
1 to: 3 do: [:round |
    Collection selectors do: [:each | Object compileSilently: 'churn ^#', each, ' size' classified: 'x'].
    1 to: 300000 do: [:i | Array new: 100].
    kept add: (ByteArray new: 20000000).
    (Delay forMilliseconds: 100) wait.
    Smalltalk garbageCollect].
report value: 'after'"""

PARAMETERS = ("heap_size", "free", "allocated", "scavenges", "scavenge_ms", "full_collections", "full_collection_ms",
              "code_compactions", "code_compaction_ms", "process_switches")
COUNTS = ("scavenges", "full_collections", "code_compactions", "process_switches")
MARKERS = {"[scavenge]": "scavenge", "[full GC]": "full_collection", "[code compaction]": "code_compaction"}
PRINTING = 64 << 10  # more than the bytes that a report allocates after it has read the parameters


def had_by(vm, names):
    return [name for name in names if vm.has_jit or "compaction" not in name]


def reported(process, name):
    """Reporting compiles code at first, and so causes compactions. Those end once a report brings none."""
    def reports():
        return [dict(zip(PARAMETERS, map(int, numbers.split()), strict=True))
                for numbers in re.findall(name + r" #\(([\d ]+)\)", process.output())]

    for count in range(1, 50):
        wait_until(lambda: len(reports()) == count, f"the report {name!r}")
        if count >= 6 and len({report["code_compactions"] for report in reports()[-4:]}) == 1:
            return reports()[-1]
        os.write(process.stdin.fileno(), b"a")
    pytest.fail("the code zone never settled")


def metrics_of(http, pid):
    lines = re.findall(rf'^stspy_vm_(\w+){{.*pid="{pid}".*}} (\S+)$', http.get("/metrics").ok().text, re.MULTILINE)
    return {name: float(value) for name, value in lines}


def check_metrics(daemon, vm, pid, own):
    metrics = wait_until(lambda: (found := metrics_of(daemon.http, pid)).get("heap_size_bytes") and found, "counters")
    assert {name: metrics[name + "_total"] for name in COUNTS if name + "_total" in metrics} == \
        {name: own[name] for name in had_by(vm, COUNTS)}
    assert metrics["heap_size_bytes"] == own["heap_size"]
    assert metrics["heap_used_bytes"] == own["heap_size"] - own["free"]
    assert 0 <= metrics["allocated_bytes_total"] - own["allocated"] < PRINTING
    for kind in had_by(vm, MARKERS.values()):
        assert metrics[kind + "_seconds_total"] * 1000 == pytest.approx(own[kind + "_ms"], abs=0.501)
    resident = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    assert metrics["resident_bytes"] == pytest.approx(resident, rel=0.05)


def levels_in(trace):
    """{name: its values, in the order of time}"""
    levels = {}
    for event in trace["traceEvents"]:
        if event["ph"] == "C":
            levels.setdefault(event["name"], []).extend(event["args"].values())
    return levels


def check_levels(vm, trace, before, after):
    levels = levels_in(trace)
    for name in ("heap_size", *had_by(vm, COUNTS)):
        values = levels[name.replace("_", " ").capitalize()]
        assert (values[0], values[-1]) == (before[name], after[name]), name
    assert max(levels["Allocated a second"]) > 1e6
    assert levels["Resident memory"][-1] > levels["Resident memory"][0]


def check_markers(vm, trace, before, after):
    for name in had_by(vm, MARKERS):
        kind = MARKERS[name]
        begins, ends = ([event for event in trace["traceEvents"] if event["name"] == name and event["ph"] == phase]
                        for phase in "be")
        assert sum(event["args"]["count"] for event in begins) == after[kind + "s"] - before[kind + "s"] > 0
        length_ms = sum(end["ts"] - begin["ts"] for begin, end in zip(begins, ends, strict=True)) / 1000
        assert length_ms == pytest.approx(after[kind + "_ms"] - before[kind + "_ms"], abs=1.01)
        assert any(event["args"]["exact"] for event in begins) == (kind != "code_compaction")


def timeline_of(http, pid):
    return http.get("/api/v1/timeline", pid=pid, last="2m").ok()


def wait_for_history(daemon, vm, pid, own):
    def has_them():
        reply = daemon.http.get("/api/v1/profile", pid=pid, last="2m", format="chrometrace").ok()
        levels = levels_in(reply.json())
        return all(levels.get(name.capitalize().replace("_", " "), [0])[-1] == own[name]
                   for name in had_by(vm, COUNTS))

    wait_until(has_them, "the counters to reach history")


def test_the_counters_equal_the_images_own_vm_parameters(daemon, spawn, real_vm, script_command):
    process = spawn(script_command(real_vm, SCRIPT, options=("-codesize", "128k")), stdin=subprocess.PIPE)
    before = reported(process, "before")
    daemon.wait_for_vm(process.pid)
    check_metrics(daemon, real_vm, process.pid, before)
    wait_for_history(daemon, real_vm, process.pid, before)
    recording = "/api/v1/recordings/" + daemon.http.post("/api/v1/recordings", pid=process.pid).ok().json()["id"]

    os.write(process.stdin.fileno(), b"x")
    after = reported(process, "after")
    check_metrics(daemon, real_vm, process.pid, after)
    daemon.http.post(recording + "/stop").ok()
    trace = daemon.http.get(recording + "/profile", format="chrometrace").ok().json()
    check_levels(real_vm, trace, before, after)
    check_markers(real_vm, trace, before, after)

    wait_for_history(daemon, real_vm, process.pid, after)
    os.kill(process.pid, signal.SIGKILL)
    levels = levels_in(daemon.http.get("/api/v1/profile", pid=process.pid, format="chrometrace", last="2m").ok().json())
    reply = timeline_of(daemon.http, process.pid)
    Description(daemon.http).check("GET", "/api/v1/timeline", reply)
    timeline = reply.json()
    assert timeline["counters"] == timeline["vms"][0]["counters"]
    for name in had_by(real_vm, COUNTS):
        values = levels[name.replace("_", " ").capitalize()]
        total = sum(rate or 0 for rate in timeline["counters"][name]) * timeline["step"]
        assert total == pytest.approx(after[name] - values[0], rel=0.002)
    assert max(size or 0 for size in timeline["counters"]["heap_size"]) > before["heap_size"]
    assert timeline["counters"]["heap_size"][0] is None


BUSY = """| done |
done := Semaphore new.
[[1 to: 1000 do: [:i | Array new: 100]. Processor yield] repeat] newProcess name: 'left'; priority: 30; resume.
[[1 to: 1000 do: [:i | Array new: 100]. Processor yield] repeat] newProcess name: 'right'; priority: 30; resume.
say value: 'ready'.
done wait"""


def test_top_and_firefox_show_them_and_only_to_the_owner(daemon, spawn, any_real_vm, cuis_command, user, other_user,
                                                         tmp_path):
    process = spawn(cuis_command(any_real_vm, BUSY, user=user), user=user).wait_for("ready")
    daemon.wait_for_vm(process.pid)
    heading = daemon.ctl("top", "-p", process.pid, "-n", 1, user=user).stdout
    assert re.search(r"^Resident [\d.]+ MiB  Heap [\d.]+ MiB  Used [\d.]+ MiB  Allocating [\d.]+ [MG]iB/s$", heading,
                     re.MULTILINE)
    assert re.search(r"^Scavenges [1-9][\d.]*/s  Full GCs \S+  Code compactions \S+  Switches [1-9]", heading,
                     re.MULTILINE)

    owner, other = daemon.http_as(user), daemon.http_as(other_user)
    wait_until(lambda: timeline_of(owner, process.pid).json()["counters"].get("scavenges"), "counters in history")
    assert metrics_of(owner, process.pid)["scavenges_total"] > 0
    assert metrics_of(other, process.pid) == {}
    hidden = other.get("/api/v1/timeline", all=1, last="2m").ok().json()
    assert (hidden["counters"], hidden["vms"]) == ({}, [])

    path = tmp_path / "profile.json"
    daemon.ctl("record", "-p", process.pid, "-d", 1, "-f", "firefox", "--by", "process", "-o", path)
    counters = {each["name"]: each["samples"]["count"] for each in json.loads(path.read_text())["counters"]}
    scavenges = list(itertools.accumulate(counters["Scavenges"]))
    threads = json.loads(path.read_text())["threads"]
    assert sum(data.get("count", 1) for thread in threads for data in thread["markers"]["data"]
               if data["source"].startswith("measured")) == pytest.approx(scavenges[-1] - scavenges[0], abs=2)
    with firefox_profiler(path) as ask:
        assert {"Heap size", "Resident memory", "Allocated a second", "Scavenges", "Full collections",
                "Code compactions", "Process switches"} <= {each["name"] for each in ask("counter", "list")["counters"]}
        names = [thread["name"] for thread in ask("thread", "list", "--limit", 0)["threads"]]
        assert [sum(process_name in name for name in names) for process_name in ("left", "right")] == [1, 1]
        assert "[scavenge]" in [kind["markerName"] for kind in ask("thread", "markers", "--thread", "t-0")["byType"]]
