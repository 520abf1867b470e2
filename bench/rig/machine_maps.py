"""Compares the map from machine code to bytecodes with what a real VM says and does."""

import json
import subprocess
from typing import Any

from rig import host
from rig.vms import Vm

STATEMENTS = host.ROOT / "bench/machine_map/list_jitted.st"
CHECKER = host.BUILD.resolve() / "bench/machine_map/check-machine-map"


def check(work: host.Workspace, vm: Vm, methods: int, steps: int) -> Any:
    """The counts of check-machine-map, which tells of the first mistakes on the standard error."""
    # All the methods must fit, and none may move while the VM is stepped.
    command = work.script(vm, STATEMENTS.read_text().replace("METHODS", str(methods)), ["-codesize", "16m"])
    return json.loads(subprocess.run([CHECKER, str(steps), *command], cwd=work.folder, check=True,
                                     stdout=subprocess.PIPE, timeout=900).stdout)
