"""The BPF programs pass other kernels' verifiers and profile there."""

import re

import pytest

import programs
from rig.vms import TARGETS
from support import cuis, subjects

CUIS_VMS = [name for name, vm in programs.VMS.items() if vm.is_opensmalltalk and programs.CUIS.exists()]
OFFLINE, ONLINE = (f"echo {state} >/sys/devices/system/cpu/cpu1/online" for state in (0, 1))


def check_stand_in(profile):
    assert profile.total >= 100
    subjects.check_stand_in(profile)


def test_the_stand_in_is_profiled_while_cpus_come_and_go(guest, service, start):
    guest.run(OFFLINE)
    service.restart()
    pid = start(programs.STAND_IN)
    check_stand_in(service.record(pid))

    move_there = f"{ONLINE}; taskset --pid 2 {pid}"
    guest.run(f"{move_there}; sleep 2")
    check_stand_in(service.record(pid))

    guest.run(f"{{ sleep 1; {OFFLINE}; sleep 1; {move_there}; touch /run/is-back; }} >/dev/null &")
    check_stand_in(service.record(pid, 4))
    guest.wait_for("test -e /run/is-back")
    check_stand_in(service.record(pid))
    assert "StandIn>>spin" in service.ask("record --all --last 1h --by vm --format raw --output -").stdout

    # The programs of these modes are loaded on request, and before the VM is looked at.
    assert service.record(pid, options="--mode wall").total > 0
    assert "has no symbol" in service.ask(f"record --pid {pid} --mode retained --output -", check=False).stderr


@pytest.mark.parametrize("name", CUIS_VMS or [None])
def test_a_real_image_is_profiled_in_each_mode(service, start, name):
    if not name:
        pytest.skip(f"NO REAL VM with Cuis under {TARGETS} (see docs/testing.md)")
    pid = start(programs.command_of(programs.VMS[name], "Cuis", "-s", "/opt/decompile.st", "seconds", 600), "root")
    profile = service.record(pid, 4).where(programs.is_not_heartbeat)
    assert profile.total >= 200
    assert profile.where(cuis.reaches_first_context).total >= 0.95 * profile.total, profile
    wall, alloc = (service.record(pid, options=f"--mode {mode}") for mode in ("wall", "alloc"))
    assert wall.count("beatStateMachine") == pytest.approx(2e6, rel=0.2), wall
    assert "Decompiler>>decompile:in:method:" in profile.methods & wall.methods & alloc.methods
    if programs.VMS[name].has_jit:
        said = service.ask(f"record --pid {pid} --mode retained --detail class --duration 10 --output /tmp/kept.svg")
        assert re.search(r"and [1-9][\d,]* have died", said.stderr), said.stderr


def test_a_stopped_program_is_dumped(guest, service, start):
    """A thread that is off the CPU is read by a program of its own."""
    pid = start(programs.STAND_IN)
    guest.run(f"kill -STOP {pid}")
    running, *others = service.json(f"dump --pid {pid}")["processes"]
    assert running["state"] == "running" and running["native_frames"] and len(others) == 3


def test_the_daemon_needs_no_tracefs_and_ends_cleanly(guest, service):
    assert not re.search("tracefs|debugfs", guest.run("cat /proc/mounts").stdout)
    guest.run("systemctl stop st-spyd")
    assert service.property("ExecMainStatus") == "0"
    assert not re.search(r"BUG:|WARNING: CPU|Oops", guest.run("dmesg").stdout)
