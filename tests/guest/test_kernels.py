"""The BPF programs pass other kernels' verifiers and profile there. `init` says what the guest does."""

import json
import re

import pytest

import guest
from rig.vms import HEADLESS, TARGETS, Vm, vm_names
from support import cuis, subjects
from support.folded import Folded
from support.paths import WORKLOADS, built

CUIS = TARGETS / "image/Cuis.image"
REAL_VMS = [name for name in vm_names() if Vm.named(name).is_opensmalltalk and CUIS.exists()]


@pytest.fixture(scope="module")
def root_archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    root = guest.RootFileSystem(folder / "root")
    for name in ("st-spyd", "st-spyctl", "stand-in"):
        root.add(built(name), f"/bin/{name}")
    root.add_workload("stand-in", "stand-in")
    for name in REAL_VMS:
        executable, home = Vm.named(name).executable, f"/vm/{name}"
        for path in (executable, *executable.parent.glob("vm-*-null*"), CUIS, CUIS.with_suffix(".changes"),
                     WORKLOADS / "decompile.st"):
            root.add(path, f"{home}/{path.name}")
        root.add_workload(f"vm-{name}", f"{home}/squeak -plugins {home} {' '.join(HEADLESS)} {home}/Cuis.image "
                                        f"-s {home}/decompile.st seconds 600")
    return root.pack(folder / "root.cpio")


@pytest.fixture(scope="module", params=guest.KERNEL_PACKAGES)
def results(request, root_archive):
    folder = guest.boot(request.param, root_archive)
    assert (folder / "kernel").read_text().startswith(request.param + ".")
    assert (folder / "daemon-status").exists(), f"st-spyd did not start; see {folder}/console.log"
    return folder


def test_the_daemon_needs_no_tracefs_and_ends_cleanly(results):
    assert not re.search("tracefs|debugfs", (results / "mounts").read_text())
    assert (results / "daemon-status").read_text() == "0\n"
    assert not re.search(r"BUG:|WARNING: CPU|Oops", (results / "kernel.log").read_text())


@pytest.mark.parametrize("recording", ["stand-in", "cpu-offline", "cpu-new", "cpu-flapping", "cpu-back"])
def test_the_stand_in_is_profiled_while_cpus_come_and_go(results, recording):
    profile = Folded((results / f"{recording}.folded").read_text())
    assert profile.total >= 100
    subjects.check_stand_in(profile)


def test_history_holds_the_run(results):
    assert "StandIn>>spin" in Folded((results / "history.folded").read_text()).methods


@pytest.mark.parametrize("name", REAL_VMS or [None])
def test_a_real_vm_is_profiled(results, name):
    if not name:
        pytest.skip(f"NO REAL VM with Cuis under {TARGETS} (see docs/testing.md)")
    profile = Folded((results / f"vm-{name}.folded").read_text())
    # The heartbeat thread runs no Smalltalk, and under emulation its wake-ups take a tenth of the VM's time.
    profile = profile.where(lambda stack: "beatStateMachine" not in stack)
    assert profile.total >= 200
    assert profile.where(cuis.reaches_first_context).total >= 0.95 * profile.total, profile
    assert "Decompiler>>decompile:in:method:" in profile.methods


@pytest.mark.parametrize("name", REAL_VMS or [None])
def test_waits_and_allocations_are_recorded(results, name):
    if not name:
        pytest.skip(f"NO REAL VM with Cuis under {TARGETS} (see docs/testing.md)")
    wall, alloc = (Folded((results / f"vm-{name}-{mode}.folded").read_text()) for mode in ("wall", "alloc"))
    assert wall.count("beatStateMachine") == pytest.approx(2e6, rel=0.2), wall
    assert "Decompiler>>decompile:in:method:" in wall.methods & alloc.methods


def test_a_stopped_program_is_dumped(results):
    running, *others = json.loads((results / "stand-in-dump.json").read_text())["processes"]
    assert running["state"] == "running" and running["native_frames"] and len(others) == 3
