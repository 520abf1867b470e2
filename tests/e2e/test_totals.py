"""Samples add up to the CPU time that the kernel charged to the VM. What is lost is counted."""

import signal

import pytest

from support.processes import pause, run_for
from support.subjects import check_stand_in

pytestmark = pytest.mark.shares_daemon


def paused(process, daemon):
    """A stopped VM uses no CPU, so both accounts can be opened and closed at the same point of its run."""
    daemon.wait_for_vm(process.wait_for("ready").pid)
    pause(process.pid)
    return process


@pytest.fixture
def vm(subject, spawn, daemon):
    return paused(spawn([subject.executable, *subject.arguments]), daemon)


@pytest.mark.parametrize("rate, seconds", [(97, 1.5), (1999, 0.5)])
def test_the_total_is_the_cpu_time(daemon, vm, rate, seconds):
    recording = daemon.start_recording(pid=vm.pid, rate=rate)
    used = run_for(vm, seconds)
    assert recording.stop().total / rate == pytest.approx(used, rel=0.05)


def test_overlapping_recordings_each_get_their_own_total(daemon, vm):
    slow = daemon.start_recording(pid=vm.pid, rate=97)
    slow_alone = run_for(vm, 0.5)
    fast = daemon.start_recording(pid=vm.pid, rate=1999)
    slow_and_fast = run_for(vm, 0.5)
    middle = daemon.start_recording(pid=vm.pid, rate=499)
    all_three = run_for(vm, 0.4)
    assert fast.stop().total / 1999 == pytest.approx(slow_and_fast + all_three, rel=0.05)
    without_fast = run_for(vm, 0.4)
    assert middle.stop().total / 499 == pytest.approx(all_three + without_fast, rel=0.05)
    assert slow.stop().total / 97 == pytest.approx(slow_alone + slow_and_fast + all_three + without_fast, rel=0.05)


@pytest.mark.own_daemon
def test_what_a_stopped_daemon_misses_is_counted_as_lost(daemon, start_stand_in):
    rate = 9973
    vm = paused(start_stand_in(), daemon)
    recording = daemon.start_recording(pid=vm.pid, rate=rate)
    pause(daemon.pid)
    used = run_for(vm, 4)  # enough to fill the ring buffer
    daemon.process.send_signal(signal.SIGCONT)
    used += run_for(vm, 0.3)
    profile, counts = recording.stop(), recording.progress()["samples"]

    assert counts["lost"] > 0
    assert (counts["taken"] + counts["lost"]) / rate == pytest.approx(used, rel=0.05)
    assert profile.count("[lost]") == counts["lost"]
    assert sum(daemon.http.get("/api/v1/status").json()["lost_reasons"].values()) > 0
    check_stand_in(profile.where(lambda stack: "[lost]" not in stack))


@pytest.mark.own_daemon
def test_ticks_that_a_slow_walk_makes_the_kernel_skip_are_counted_as_lost(daemon, real_vm, make_image, spawn):
    # With so few pages, most of the frames are contexts in the heap, which are the slowest to read.
    image = make_image("""Object subclass: Main [
        main [ self down: 5000 ]
        down: count [ ^count = 1 ifTrue: [self spin] ifFalse: [self down: count - 1] ]
        spin [ System printLine: 'ready'. [true] whileTrue: [] ]
    ]""", flags=("--stack-pages", "4"))
    vm = paused(spawn(real_vm.command(image)), daemon)
    recording = daemon.start_recording(pid=vm.pid, rate=10000)
    used = run_for(vm, 1)
    profile, counts = recording.stop(), recording.progress()["samples"]
    print(f"{counts} in {used:.3f} s")

    assert profile.total / 10000 == pytest.approx(used, rel=0.1)
    assert profile.count("[lost]") == counts["lost"]
    assert sum(daemon.http.get("/api/v1/status").json()["lost_reasons"].values()) >= counts["lost"]
