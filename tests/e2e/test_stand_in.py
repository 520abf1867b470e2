"""The whole path, from BPF to a file, on the stand-in: these run on a machine that has no Cog VM."""

import shutil
import signal
from pathlib import Path

import pytest

from support.call_tree import is_marked
from support.paths import built
from support.subjects import check_stand_in

pytestmark = pytest.mark.shares_daemon


def test_it_is_recorded_by_pid(daemon, start_stand_in):
    check_stand_in(daemon.record("--pid", start_stand_in("--seconds", 1).pid))


@pytest.mark.own_daemon
def test_it_is_recorded_by_launch(daemon, stand_in):
    check_stand_in(daemon.record("--", stand_in, "--seconds", 1))


def test_it_is_labelled_wherever_it_shows(daemon, stand_in, spawn, public):
    pid = spawn([shutil.copy(stand_in, public.new_folder() / "program")]).wait_for("ready").pid
    vm = daemon.wait_for_vm(pid)
    assert (vm["stand_in"], vm["status"], vm["image"]) == (True, "sampled", "/StandIn.image")
    assert "stand-in" in vm["vm_version"]
    (row,) = (line for line in daemon.ctl("list").stdout.splitlines() if str(pid) in line.split())
    assert "stand-in" in row


def test_each_process_gets_its_own_samples(daemon, start_stand_in):
    pid = daemon.wait_for_vm(start_stand_in().pid)["pid"]
    profile = daemon.start_recording(pid=pid).wait_for_samples(500).stop(by="process")
    for name, first in [("stand-in worker", "StandIn class>>start"), ("stand-in helper", "StandInHelper>>help")]:
        own = profile.where(lambda stack: first in stack)
        assert own.where(lambda stack: name in stack[0]).total >= 0.99 * own.total > 0, own


@pytest.mark.parametrize("variant", ["no-pie", "lld", "shared"])
def test_it_is_found_however_it_is_linked(daemon, spawn, variant):
    check_stand_in(daemon.sample(spawn([built(f"stand-in-{variant}")]).wait_for("ready").pid))


def test_a_vm_with_pharo_s_memory_map_is_read_perm_space_included(daemon, spawn):
    pid = spawn([built("stand-in-memory-map")]).wait_for("ready").pid
    check_stand_in(daemon.sample(pid))
    assert daemon.wait_for_vm(pid)["vm_family"] == "Pharo"
    heap = daemon.http.get(f"/api/v1/vms/{pid}/heap").ok().json()
    assert {"name": "StandInProcess", "instances": 5, "bytes": 5 * 48} in heap["classes"] and len(heap["notes"]) == 1
    dump = daemon.http.get(f"/api/v1/vms/{pid}/dump").ok().json()
    assert [each["state"] for each in dump["processes"] if each["name"] == "stand-in waiter"] == ["waiting"]


@pytest.mark.parametrize("name", ["stand-in", "stand-in-memory-map"])
def test_zones_in_an_unknown_order_give_no_smalltalk_frames_and_the_reason(daemon, spawn, name):
    pid = spawn([built(name), "--code-last"]).wait_for("ready").pid
    profile = daemon.sample(pid)
    assert profile.methods == set() and profile.share("[incomplete: zones out of order]") == 1, profile
    vm = daemon.wait_for_vm(pid)
    assert vm["status"] == "native-only" and "zones of memory are not in the order" in vm["reason"]
    assert vm["reason"] in daemon.ctl("dump", "-p", pid, check=False).stderr


@pytest.mark.parametrize("argument, image", [("/srv/Shop.image/", "/srv/Shop.image"), ("/srv/Shop.image/x", "")])
def test_an_image_may_be_a_folder(daemon, start_stand_in, argument, image):
    assert daemon.wait_for_vm(start_stand_in("--image", "", "--", argument).pid)["image"] == image


def test_a_process_that_loads_a_vm_late_becomes_one(start_daemon, spawn):
    process = spawn([built("stand-in-late"), built("StandInVM")]).wait_for("waiting")
    daemon = start_daemon()
    assert process.pid not in [vm["pid"] for vm in daemon.vms()]
    process.send_signal(signal.SIGHUP)
    check_stand_in(daemon.sample(process.wait_for("ready").pid))


def test_a_32_bit_vm_is_refused_with_the_reason(daemon, spawn):
    pid = spawn([built("stand-in-32")]).wait_for("ready").pid
    vm = daemon.wait_for_vm(pid)
    assert vm["status"] == "unsupported" and "32-bit" in vm["reason"]
    result = daemon.ctl("record", "--pid", pid, "-d", 1, "-o", "-", check=False)
    assert result.returncode == 1 and "32-bit" in result.stderr


@pytest.mark.own_daemon
def test_a_launched_32_bit_vm_is_not_called_idle(daemon):
    result = daemon.ctl("record", "-d", 1, "-o", "-", "--", built("stand-in-32"))
    assert "32-bit" in result.stderr and "idle" not in result.stderr


def resident_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096


DAMAGES = ["cyclic", "random", "random-globals", "unmapped"]


def sample_among_the_damaged(daemon, start_stand_in, count):
    """Profiles of a stand-in with each kind of damage, and of a sound one that runs beside them."""
    processes = {kind: start_stand_in("--damage", kind) for kind in DAMAGES} | {"sound": start_stand_in()}
    recordings = {kind: daemon.start_recording(pid=daemon.wait_for_vm(process.pid)["pid"], rate=1999)
                  for kind, process in processes.items()}
    recordings["random"].wait_for_samples(count)
    profiles = {kind: recording.stop() for kind, recording in recordings.items()}
    assert [process.poll() for process in processes.values()] == [None] * len(processes)
    return profiles


@pytest.mark.own_daemon
def test_hostile_memory_is_marked_bounded_and_harms_no_other_profile(daemon, start_stand_in):
    before = resident_bytes(daemon.pid)
    profiles = sample_among_the_damaged(daemon, start_stand_in, 1500)
    assert resident_bytes(daemon.pid) - before < 100 << 20
    check_stand_in(profiles["sound"])
    for kind in DAMAGES:
        assert profiles[kind].total > 100, kind
        assert max(len(stack) for stack in profiles[kind].stacks) < 1200, kind
    for kind in ("cyclic", "unmapped"):
        unmarked = profiles[kind].where(lambda stack: not is_marked(stack[:1]))
        assert unmarked.total == 0, kind
    assert profiles["unmapped"].methods == set()


def test_hostile_memory_trips_no_sanitizer(sanitized_daemon, start_stand_in):
    check_stand_in(sample_among_the_damaged(sanitized_daemon, start_stand_in, 1500)["sound"])
