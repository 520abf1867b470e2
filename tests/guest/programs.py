"""The VMs and images that the guest has under /opt, and the commands that run them there."""

import shutil
from pathlib import Path

import pytest

from rig.vms import TARGETS, Vm, vm_names
from support import vms
from support.paths import WORKLOADS, built
from support.processes import run
from support.subjects import Real

VMS = {name: Vm.named(name) for name in vm_names()}
CUIS = TARGETS / "image/Cuis.image"
STAND_IN = ["/opt/stand-in"]
IDLE = """Object subclass: Main [
    main [ System printLine: 'ready'. [true] whileTrue: [Processor relinquishProcessorForMicroseconds: 50000] ]
]"""


def newest(family):
    found = [vm for vm in VMS.values() if vm.family == family]
    return max(found, key=lambda vm: (vm.runs_pharo_12, vm.name), default=None)


def copy_all(root):
    opt = root / "opt"
    shutil.copy(built("stand-in"), opt)
    for name, source in {"busy": Real.SOURCE, "idle": IDLE}.items():
        vms.make_image(opt, source, name=name)
    for vm in VMS.values():
        vm.copied_to(opt)
    for path in (CUIS, CUIS.with_suffix(".changes"), WORKLOADS / "decompile.st"):
        if path.exists():
            shutil.copy(path, opt)
    if cog := newest("Cog"):
        stripped = Path(shutil.copytree(cog.executable.parent, opt / "stripped")) / "squeak"
        run(["objcopy", "--only-keep-debug", stripped, f"{stripped}.debug"])
        run(["objcopy", "--strip-all", f"--add-gnu-debuglink={stripped}.debug", stripped])


def command(family, image, variant=""):
    """Runs /opt/IMAGE.image on the newest VM of the family."""
    vm = newest(family) or pytest.skip(f"NO REAL {family} VM under {TARGETS} (see docs/testing.md)")
    return command_of(Vm(vm.name + variant, vm.folder), image)


def command_of(vm, image, *arguments):
    words = vm.bare_command(f"/opt/{image}.image", *arguments)
    return [str(word).replace(str(vm.folder), f"/opt/{vm.name.removesuffix('+worker')}") for word in words]


def is_not_heartbeat(stack):
    """That thread runs no Smalltalk, and under emulation its wake-ups take a tenth of the VM's time."""
    return "beatStateMachine" not in stack


def check_busy(profile):
    Real.check(profile.where(is_not_heartbeat))
