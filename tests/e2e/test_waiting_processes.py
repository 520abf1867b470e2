"""`--mode wall --by process`: every Smalltalk Process is sampled, whether it runs or not."""

import json
import os
import re
import signal
import subprocess
import time

import pytest

from support.folded import Folded
from support.processes import pause, threads_named, wait_until

pytestmark = pytest.mark.shares_daemon

STATES = {"[running]", "[runnable]", "[waiting]", "[suspended]"}

# The worker computes and makes garbage, then waits for the Semaphore; the image times both. The hog never lets
# 'starved' run. A full collection halfway moves them all. The first pause is for the first walk of the heap.
REQUESTS = """| timed gate done worked waited |
Object compileSilently: 'serveWork | end | end := Time localMillisecondClock + 170.
    [Time localMillisecondClock < end] whileTrue: [1 to: 5000 do: [:i | i + 1]. Array new: 200]' classified: 'x'.
Object compileSilently: 'serveAwait: gate gate wait' classified: 'x'.
timed := [:block | | start | start := Time primUtcMicrosecondClock. block value. Time primUtcMicrosecondClock - start].
gate := Semaphore new. done := Semaphore new. worked := waited := 0.
Processor activeProcess priority: 60.
(Delay forMilliseconds: 700) wait.
[[] repeat] newProcess name: 'hog'; priority: 30; resume.
[[] repeat] newProcess name: 'starved'; priority: 20; resume.
Smalltalk at: #Kept put: ([Processor activeProcess suspend. 1] newProcess name: 'parked'; priority: 50; resume).
[1 to: 8 do: [:round |
    round = 4 ifTrue: [worked := worked + (timed value: [Smalltalk garbageCollect])].
    worked := worked + (timed value: [nil serveWork]).
    [(Delay forMilliseconds: 330) wait. gate signal] forkAt: 50.
    waited := waited + (timed value: [nil serveAwait: gate])].
 done signal] newProcess name: 'worker'; priority: 40; resume.
done wait.
say value: 'took ', {worked. waited} printString"""

CROWD = """| gate |
gate := Semaphore new.
Smalltalk at: #Kept put: gate.
Object compileSilently: 'nest: depth on: gate depth = 0 ifTrue: [^ gate wait]. ^ self nest: depth - 1 on: gate'
    classified: 'x'.
COUNT timesRepeat: [[nil nest: DEPTH on: gate] newProcess name: 'twin'; priority: 45; resume].
say value: 'ready'.
Semaphore new wait"""

# Each round moves the sleepers, by letting go of what was allocated before them, and then adds one.
MOVING = """| gate ballast |
gate := Semaphore new.
Smalltalk at: #Kept put: gate.
say value: 'ready'.
[StdIOReadStream stdin next isNil] whileTrue.
1 to: 8 do: [:round |
    ballast := (1 to: 20000) collect: [:i | (Array new: 20) identityHash; yourself].
    Smalltalk garbageCollect.
    [gate wait] newProcess name: 'sleeper ', round printString; priority: 45; resume.
    Smalltalk garbageCollect.
    (Delay forMilliseconds: 80) wait].
ballast := nil.
Smalltalk garbageCollect.
say value: 'moved'.
Semaphore new wait"""


def of_process(profile, name):
    return profile.where(lambda stack: stack[0].startswith(f"Process {name} (priority "))


def crowd(spawn, daemon, command_of, vm, count, depth):
    process = spawn(command_of(vm, CROWD.replace("COUNT", str(count)).replace("DEPTH", str(depth)))).wait_for("ready")
    daemon.wait_for_vm(process.pid)
    return process


def sampler_threads(daemon):
    return threads_named(daemon.pid, "st-spy-procs")


@pytest.mark.own_daemon
def test_a_wait_on_a_semaphore_shows_with_its_share(daemon, real_vm, script_command, tmp_path):
    path = tmp_path / "profile.txt"
    result = daemon.ctl("record", "--mode", "wall", "--by", "process", "-f", "raw", "-o", path, "--",
                        *script_command(real_vm, REQUESTS))
    worked, waited = map(int, re.search(r"took #\((\d+) (\d+)\)", result.stdout).groups())
    profile = Folded(path.read_text())
    worker = of_process(profile, "worker")
    share = worker.share("Object>>serveAwait:", "[waiting]")
    print(f"waited {share:.3f}, truth {waited / (worked + waited):.3f}; total {worker.total} of {worked + waited};",
          "lost", worker.count("[lost]"), result.stderr)
    assert share == pytest.approx(waited / (worked + waited), abs=0.05)
    assert worker.total == pytest.approx(worked + waited, rel=0.1)
    working = worker.where(lambda stack: "Object>>serveWork" in stack)
    assert working.share("[running]") > 0.95 and not working.count("[waiting]")

    for name, state in ("starved", "[runnable]"), ("parked", "[suspended]"):
        process = of_process(profile, name)
        assert process.total == pytest.approx(worked + waited, rel=0.1), name
        assert process.count(state) == process.total - process.count("[lost]") > process.total / 2, name
    hog = of_process(profile, "hog")
    assert hog.count("[runnable]") > worked / 3 and hog.count("[running]") == pytest.approx(waited, rel=0.05)
    assert {stack[-1] for stack in profile.stacks if stack[0].startswith("Process ")} <= STATES | {"[lost]"}
    assert re.search(r"note: Processes that did not run were sampled at [\d.]+ Hz", result.stderr)


def test_every_format_has_them_and_namesakes_get_a_track_each(daemon, spawn, any_real_vm, cuis_command, tmp_path):
    vm = crowd(spawn, daemon, cuis_command, any_real_vm, count=3, depth=2)
    assert not sampler_threads(daemon)
    plain = daemon.start_recording(pid=vm.pid, mode="wall")
    assert not sampler_threads(daemon)
    elapsed = 0.6
    started = daemon.http.post("/api/v1/recordings", pid=vm.pid, mode="wall", by="process", seconds=elapsed)
    recording = started.ok().headers["Location"]
    wait_until(lambda: daemon.http.get(recording).json()["state"] == "stopped", "the recording to end")
    wait_until(lambda: not sampler_threads(daemon), "the sampler to end")
    assert not plain.stop(by="process").frames & STATES

    def download(name):
        return daemon.http.get(recording + "/profile", format=name, by="process").ok()

    twins = of_process(Folded(download("raw").text), "twin")
    assert twins.total == pytest.approx(3e6 * elapsed, rel=0.001)
    assert {stack[-4:] for stack in twins.stacks} - {("Process twin (priority 45)", "[lost]")} == \
        {(*["Object>>nest:on:"] * 3, "[waiting]")}
    for name in "flamegraph", "text", "cpuprofile":
        assert "[waiting]" in download(name).text and "Process twin (priority 45)" in download(name).text, name
    hidden = daemon.http.get(recording + "/profile", format="raw", by="process", hide="[waiting]").ok()
    assert {stack[-1] for stack in of_process(Folded(hidden.text), "twin").stacks} - {"[lost]"} == {"Object>>nest:on:"}
    for name in "pprof", "speedscope":
        (tmp_path / name).write_bytes(download(name).body)
        again = daemon.ctl("convert", tmp_path / name, "--by", "process", "-f", "raw", "-o", "-").stdout
        assert of_process(Folded(again), "twin").stacks == twins.stacks, name

    lanes = [lane for lane in download("speedscope").json()["profiles"] if "twin" in lane["name"]]
    assert [lane["endValue"] - lane["startValue"] for lane in lanes] == pytest.approx([elapsed * 1e9] * 3, rel=0.05)
    threads = [thread for thread in download("firefox").json()["threads"] if "twin" in thread["name"]]
    assert [thread["markers"]["length"] for thread in threads] == [0] * 3
    events = download("chrometrace").json()["traceEvents"]
    assert len({event["tid"] for event in events if "twin" in json.dumps(event.get("args"))}) == 3
    assert max(event["ts"] for event in events if event["name"] == "[waiting]") < 1.1e6 * elapsed


def test_many_processes_lower_the_rate_and_keep_their_time(daemon, spawn, any_real_vm, cuis_command):
    vm = crowd(spawn, daemon, cuis_command, any_real_vm, count=2000, depth=50)
    reply = daemon.http.get("/api/v1/profile", pid=vm.pid, seconds=1.5, mode="wall", by="process", format="raw").ok()
    assert "lowered for the cost" in reply.headers["St-Spy-Note"]
    assert of_process(Folded(reply.text), "twin").total == pytest.approx(2000 * 1.5e6, rel=0.001)


def test_processes_are_followed_through_full_collections(daemon, spawn, real_vm, script_command):
    vm = spawn(script_command(real_vm, MOVING), stdin=subprocess.PIPE).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    daemon.start_recording(pid=vm.pid, mode="wall", by="process")  # the next recording shares what this one remembers
    os.write(vm.stdin.fileno(), b"x")
    vm.wait_for("moved")
    dumped = daemon.http.get(f"/api/v1/vms/{vm.pid}/dump").ok().json()["processes"]
    expected = {"Process {name} (priority {priority})".format(**each) for each in dumped if each["state"] == "waiting"}
    assert {f"Process sleeper {number} (priority 45)" for number in range(1, 9)} <= expected

    def sampled():
        profile = daemon.profile(vm.pid, seconds=0.2, mode="wall", by="process")
        return not profile.count("[lost]") and profile.where(lambda stack: stack[-1] == "[waiting]")

    profile = wait_until(sampled, "a recording without losses")
    assert {stack[0] for stack in profile.stacks} == expected
    assert of_process(profile, "sleeper 1").total == pytest.approx(0.2e6, rel=0.001)


@pytest.mark.own_daemon
def test_periods_that_a_stopped_daemon_misses_are_lost(daemon, spawn, any_real_vm, cuis_command):
    vm = crowd(spawn, daemon, cuis_command, any_real_vm, count=1, depth=1)
    recording = daemon.start_recording(pid=vm.pid, mode="wall", by="process", seconds=1.5)
    wait_until(lambda: recording.progress()["elapsed"] > 0.2, "some readings")
    pause(daemon.pid)
    time.sleep(0.8)
    daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: recording.progress()["state"] == "stopped", "the recording to end")
    twin = of_process(recording.stop(by="process"), "twin")
    assert twin.count("[lost]") > 0.4e6 and twin.count("[waiting]") > 0
    assert twin.total == pytest.approx(1.5e6, rel=0.001)


def test_a_recording_without_a_vm_has_no_note_on_processes(daemon):
    reply = daemon.http.get("/api/v1/profile", image="no such image", seconds=0.1, mode="wall", by="process").ok()
    assert "St-Spy-Note" not in reply.headers


@pytest.mark.parametrize("damage", ["cyclic", "random", "unmapped"])
def test_a_damaged_vm_harms_nothing(sanitized_daemon, start_stand_in, damage):
    vm = start_stand_in("--damage", damage)
    sanitized_daemon.wait_for_vm(vm.pid)
    recording = sanitized_daemon.start_recording(pid=vm.pid, mode="wall", by="process").wait_for_samples(200)
    os.kill(vm.pid, signal.SIGKILL)
    wait_until(lambda: recording.progress()["state"] == "stopped", "the recording to end with the VM")
    assert recording.stop(by="process").total > 0
    wait_until(lambda: not sampler_threads(sanitized_daemon), "the sampler to end")
