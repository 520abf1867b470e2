"""The daemon's clocks are set, or differ from the host's. tests/unit/store/test_clock_*.c have more cases."""

import contextlib
import json
import time
import uuid
from pathlib import Path

import pytest

from rig.clocks import DAY, ShiftedClock
from support.folded import Folded
from support.paths import built
from support.processes import cpu_seconds, let_run, pause, wait_until
from support.receiver import Receiver

RATE = 99


@pytest.fixture
def clock(public):
    return ShiftedClock(public.copy(built("shifted-clock")), public.new_folder())


def get(daemon, path, **query):
    return daemon.http.get(f"/api/v1/{path}", **query).ok().json()


def history(daemon, vm, **query):
    return Folded(daemon.http.get("/api/v1/profile", format="raw", pid=vm.pid, **query).ok().text)


def test_history_is_whole_through_steps_and_restarts(start_daemon, start_stand_in, clock):
    daemon = start_daemon("--dump-interval", "1s", env=clock.env)
    before = time.time()
    vm = start_stand_in()
    started = daemon.wait_for_vm(vm.pid)["started"]
    unsampled = cpu_seconds(vm.pid)
    let_run(vm.pid, 0.2)
    total = history(daemon, vm, last="1h").total
    for shift in (8 * DAY, 0, -8 * DAY, 30, -30, 0):
        clock.set(shift)
        assert get(daemon, "status")["time"] == pytest.approx(clock.now(), abs=10)
        stepped = clock.now()
        let_run(vm.pid, 0.2)
        since = history(daemon, vm, from_=f"{stepped:.3f}").total
        previous, total = total, history(daemon, vm, last="1h").total
        assert 0.1 * RATE < since <= total - previous + 1
        assert get(daemon, "timeline", pid=vm.pid, from_=f"{stepped - 5:.3f}")["vms"]
        wait_until(lambda: daemon.http.get(f"/api/v1/vms/{vm.pid}/dump", at="now").status == 200, "a dump")
        dumped = get(daemon, f"vms/{vm.pid}/dump", at="now")["time"]
        assert get(daemon, f"vms/{vm.pid}/dump", at=dumped)["time"] == dumped <= clock.now()
    pause(vm.pid)
    total = history(daemon, vm, last="1h").total
    assert total >= 0.9 * RATE * (cpu_seconds(vm.pid) - unsampled)
    assert history(daemon, vm, from_=f"{before:.3f}", to=f"{time.time():.3f}").total == total
    assert daemon.wait_for_vm(vm.pid)["started"] == pytest.approx(started, abs=0.01)

    assert daemon.stop() == 0
    clock.set(8 * DAY)
    second = start_daemon(state_dir=daemon.state_dir, env=clock.env)
    assert history(second, vm, last="1h").total == total
    assert second.wait_for_vm(vm.pid)["started"] == pytest.approx(started, abs=0.05)


def test_recordings_go_on_through_steps_and_a_suspend(start_daemon, start_stand_in, clock):
    daemon = start_daemon(env=clock.env)
    vm = start_stand_in()
    daemon.wait_for_vm(vm.pid)
    recordings = [daemon.start_recording(pid=vm.pid, mode=mode, seconds=25) for mode in ("cpu", "wall")]
    spent = cpu_seconds(vm.pid)
    for shift in (30, -30, 8 * DAY, -8 * DAY):
        clock.set(shift)
        let_run(vm.pid, 0.25)
    clock.set(0)
    clock.suspend(DAY)
    let_run(vm.pid, 0.25)
    pause(vm.pid)
    spent = cpu_seconds(vm.pid) - spent
    cpu, wall = (recording.stop() for recording in recordings)
    assert cpu.total >= 0.9 * spent * recordings[0].progress()["rate"]
    assert wall.total / 1e6 >= 0.9 * spent


def test_top_allocations_and_counters_go_on_through_steps(start_daemon, any_real_vm, make_image, spawn, clock, cleanup):
    source = """Object subclass: Main [
        main [ System printLine: 'ready'. [true] whileTrue: [1 to: 300 do: [:i | i]. Array new: 10] ]
    ]"""
    daemon = start_daemon(env=clock.env)
    vm = spawn(any_real_vm.bare_command(make_image(source)), env=clock.env).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    allocations = daemon.start_recording(pid=vm.pid, mode="alloc", seconds=25)
    connection = cleanup.enter_context(contextlib.closing(daemon.http.connect()))
    connection.request("GET", f"/api/v1/top?pid={vm.pid}&delay=0.3&stream")
    tables = (json.loads(line[5:]) for line in connection.getresponse() if line.startswith(b"data:"))
    for shift in (30, 8 * DAY):
        clock.set(shift)
        next(table for table in tables if abs(table["time"] - clock.now()) < 10)
        table = next(tables)
        assert table["samples"]["taken"] > 0 and table["counters"]["allocated"] > 1e5
        allocations.wait_for_samples(3)

    # The VM, which shares the daemon's clock here, stamps its collections with it.
    reply = daemon.http.get("/api/v1/profile", pid=vm.pid, seconds=0.3, format="chrometrace").ok()
    assert float(reply.headers["St-Spy-From"]) == pytest.approx(clock.now(), abs=30)
    assert any(event["args"]["exact"] for event in reply.json()["traceEvents"] if event["ph"] == "b")


def test_a_push_holds_back_what_the_server_refuses_for_a_wrong_clock(start_daemon, start_stand_in, clock, cleanup):
    receiver = cleanup.enter_context(contextlib.closing(Receiver()))
    daemon = start_daemon("--push", receiver.url, "--push-interval", "1s", env=clock.env)
    mark = uuid.uuid4().hex
    vm = start_stand_in(env={"ST_SPY_LABELS": f"mark={mark}"})
    daemon.wait_for_vm(vm.pid)
    unsampled = cpu_seconds(vm.pid)
    for shift in (-30, 8 * DAY):
        clock.set(shift)
        let_run(vm.pid, 0.3)
    wait_until(lambda: "ingestion window" in get(daemon, "status")["push"]["message"], "the server's refusal", 20)
    clock.set(0)
    let_run(vm.pid, 0.3)
    pause(vm.pid)
    end = time.time()
    wait_until(lambda: get(daemon, "status")["push"]["sent_until"] > end, "the push to catch up")
    pushed = sum(sum(push.stacks.values()) for push in receiver.pushes if push.labels.get("mark") == mark)
    assert pushed == history(daemon, vm, last="1h").total >= 0.9 * RATE * (cpu_seconds(vm.pid) - unsampled)


@pytest.mark.parametrize("sign", [1, -1], ids=["ahead", "behind"])
def test_a_daemon_in_a_time_namespace(start_daemon, start_stand_in, sign):
    before = time.time()
    vm = start_stand_in()
    after = time.time()
    time.sleep(1.1 if sign < 0 else 0)
    # The namespace that is behind begins after the VM did.
    monotonic, boottime = (DAY, 3 * DAY) if sign > 0 else (-int(time.monotonic()), -int(uptime()))
    daemon = start_daemon(prefix=["unshare", "--time", "--fork", f"--monotonic={monotonic}", f"--boottime={boottime}"])
    inside = daemon.wait_for_vm(vm.pid)
    assert before - 0.05 < inside["started"] < after + 0.02

    spent, start = cpu_seconds(vm.pid), time.time()
    assert daemon.profile(vm.pid, seconds=0.5, mode="wall").total > 0.4e6
    recording = daemon.start_recording(pid=vm.pid).wait_for_samples(20)
    pause(vm.pid)
    spent = cpu_seconds(vm.pid) - spent
    assert recording.stop().total >= 20
    assert history(daemon, vm, from_=f"{start:.3f}").total == pytest.approx(spent * RATE, rel=0.2)
    # The id holds the host's tick of the start, which /proc rounds otherwise where it lies before the namespace's zero.
    start_tick = int(Path(f"/proc/{vm.pid}/stat").read_text().split()[21])
    assert int(inside["id"].split("-")[2][:-8], 16) == pytest.approx(start_tick, abs=sign < 0)


def uptime():
    return float(Path("/proc/uptime").read_text().split()[0])
