"""Wall mode: a thread's time off the CPU goes to the stack with which it left."""

import os
import re
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from support.processes import pause, wait_until
from support.subjects import check_stand_in

pytestmark = pytest.mark.shares_daemon

# The image times each phase. A write blocks, since the test reads the pipe slowly, and only once it records.
PHASES = """| out timed computed slept blocked |
out := StdIOWriteStream stdout.
Object compileSilently: 'wallCompute 1 to: 30000000 do: [:i | i + 1]' classified: 'x'.
Object compileSilently: 'wallSleep (Delay forMilliseconds: 150) wait' classified: 'x'.
Object compileSilently: 'wallWrite: out
    out primWrite: (out instVarNamed: #fileID) from: (String new: 300000) startingAt: 1 count: 300000' classified: 'x'.
timed := [:block | | start | start := Time primUtcMicrosecondClock. block value. Time primUtcMicrosecondClock - start].
computed := slept := blocked := 0.
out primWrite: (out instVarNamed: #fileID) from: (String new: 100000) startingAt: 1 count: 100000.
6 timesRepeat: [
    computed := computed + (timed value: [nil wallCompute]).
    slept := slept + (timed value: [nil wallSleep]).
    blocked := blocked + (timed value: [nil wallWrite: out])].
say value: ' took ', {computed. slept. blocked} printString"""


def main_thread(profile, pid):
    return profile.where(lambda stack: re.search(rf"\b{pid}\b", stack[0]))


def stolen_ticks():
    return int(Path("/proc/stat").read_text().split()[8])


def undisturbed(measure):
    """Time that a hypervisor takes is in no sample. So this measures again, up to 5 times, if it took over a tick."""
    runs = []
    while len(runs) < 5 and all(stolen > 1 for stolen, _ in runs):
        before, result = stolen_ticks(), measure()
        runs.append((stolen_ticks() - before, result))
    return min(runs, key=lambda run: run[0])[1]


def read_slowly(pipe, chunks):
    while chunk := os.read(pipe.fileno(), 65536):
        chunks.append(chunk)
        time.sleep(0.03)


def test_computing_sleeping_and_blocking_are_split_by_their_times(daemon, real_vm, script_command, spawn):
    vm = spawn(script_command(real_vm, PHASES), stdout=subprocess.PIPE)
    chunks = []
    reader = threading.Thread(target=read_slowly, args=(vm.stdout, chunks), daemon=True)
    daemon.wait_for_vm(vm.pid)
    recording = daemon.start_recording(pid=vm.pid, mode="wall")
    reader.start()
    reader.join(60)
    truth = [int(number) for number in re.findall(rb"\d+", b"".join(chunks).rpartition(b" took ")[2])]
    profile = main_thread(recording.stop(by="thread"), vm.pid)
    blocked = profile.where(lambda stack: "Object>>wallWrite:" in stack)
    measured = [profile.count("Object>>wallCompute"), profile.count("[idle]"), blocked.total]

    shares = [part / sum(measured) for part in measured]
    print("wall shares:", shares, "truth:", [part / sum(truth) for part in truth])
    assert shares == pytest.approx([part / sum(truth) for part in truth], abs=0.02)
    in_pipe = blocked.where(lambda stack: "primitiveFileWrite" in stack and any("pipe_write" in f for f in stack))
    assert in_pipe.total > 0.9 * blocked.total, blocked
    # A timer can catch the thread in our uprobe, but the program that saw the wait is no part of it.
    assert not [frame for frame in profile.frames if "on_switch" in frame]
    assert not [frame for frame in in_pipe.frames if "bpf" in frame]


def test_a_threads_total_is_the_elapsed_time(daemon, subject, spawn):
    vm = spawn([subject.executable, *subject.arguments]).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    profile = undisturbed(lambda: daemon.profile(vm.pid, seconds=1.5, mode="wall", by="thread"))
    assert main_thread(profile, vm.pid).total == pytest.approx(1.5e6, rel=0.02)


def test_an_idle_image_is_idle(daemon, real_vm, script_command, spawn):
    vm = spawn(script_command(real_vm, "say value: 'ready'. Semaphore new wait")).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    profile = main_thread(daemon.profile(vm.pid, seconds=2, mode="wall", by="thread"), vm.pid)
    assert profile.total == pytest.approx(2e6, rel=0.02)
    assert profile.share("[idle]") > 0.9, profile


def test_a_wait_that_spans_the_whole_recording_has_its_stack(daemon, start_stand_in):
    vm = start_stand_in()
    daemon.wait_for_vm(vm.pid)
    pause(vm.pid)
    profile = main_thread(daemon.profile(vm.pid, seconds=0.7, mode="wall", by="thread"), vm.pid)
    (stack,) = profile.stacks
    assert profile.total == pytest.approx(0.7e6, rel=0.001)
    assert "get_signal_[k]" in stack and any("StandIn" in frame for frame in stack)


def test_waiting_for_a_cpu_is_marked(daemon, start_stand_in):
    rivals = [start_stand_in(), start_stand_in()]
    for vm in rivals:
        os.sched_setaffinity(vm.pid, {min(os.sched_getaffinity(0))})
    daemon.wait_for_vm(rivals[0].pid)
    profile = main_thread(daemon.profile(rivals[0].pid, seconds=1, mode="wall", by="thread"), rivals[0].pid)
    assert profile.share("[waiting for CPU]") > 0.4, profile


def test_a_cpu_recording_beside_it_gets_no_waits(daemon, start_stand_in):
    vm = start_stand_in("--nap", 5)
    daemon.wait_for_vm(vm.pid)
    wall = daemon.start_recording(pid=vm.pid, mode="wall")
    cpu = daemon.sample(vm.pid, 100)
    asleep = wall.stop().where(lambda stack: stack[-1] == "__schedule_[k]" and "do_nanosleep_[k]" in stack)
    assert asleep.total > 0 and all(any("StandIn" in frame for frame in stack) for stack in asleep.stacks)
    assert cpu.share("do_nanosleep_[k]") < 0.2
    check_stand_in(cpu.where(lambda stack: not any("nanosleep" in frame for frame in stack)))


@pytest.mark.own_daemon
def test_waits_that_a_stopped_daemon_misses_are_lost_and_not_made_up(daemon, start_stand_in):
    vm = start_stand_in("--nap", 1)
    daemon.wait_for_vm(vm.pid)
    recording = daemon.start_recording(pid=vm.pid, mode="wall", rate=9973)
    pause(daemon.pid)
    time.sleep(5)  # enough to fill the ring buffer
    daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: recording.progress()["samples"]["lost"], "losses")
    profile = recording.stop(by="thread")
    assert profile.count("[lost]") > 0
    assert main_thread(profile, vm.pid).total == pytest.approx(recording.progress()["elapsed"] * 1e6, rel=0.05)
