"""Whether the kernel has patched a process."""

import re
from pathlib import Path

from support.processes import run

BREAKPOINT = 0xCC


def has_uprobe(pid, symbols, function="fullGC"):
    """`symbols` is the VM's executable, or its debug file."""
    executable = Path(f"/proc/{pid}/exe").readlink()
    address = int(re.search(rf"^(\w+) [tT] {function}$", run(["nm", symbols]).stdout, re.MULTILINE)[1], 16)
    mapped = next(line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if line.endswith(executable.name))
    is_relocated = "DYN" in run(["readelf", "--file-header", symbols]).stdout
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        memory.seek(address + (int(mapped.split("-")[0], 16) if is_relocated else 0))
        return memory.read(1)[0] == BREAKPOINT
