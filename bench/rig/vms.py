"""The real VMs under $STSPY_TARGETS, for the benchmarks and the tests.

A VM's name is that of its folder, and may go on with variants: `pharo-10+worker+no-dwarf`.
"""

import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

TARGETS = Path(os.environ.get("STSPY_TARGETS", Path.home() / ".cache/st-spy/targets")).resolve()
HEADLESS = ("-vm-display-null", "-vm-sound-null")
VARIANTS = {"worker", "no-dwarf"}

# Options are spelled as for OpenSmalltalk's Cog. These are the ones that the others have, and how they spell them.
PHARO_OPTIONS = {"-codesize": "--codeSize={}", "-eden": "--edenSize={}"}
STACK_OPTIONS = {"-eden": "-eden {}"}

Command = list[str | Path]


def vm_names() -> list[str]:
    """Those in $STSPY_VMS; or all, if that is `all` or unset."""
    found = (path.parent.name for launcher in ("squeak", "pharo") for path in TARGETS.glob(f"vm/*/{launcher}"))
    named = os.environ.get("STSPY_VMS", "").split()
    return sorted(found) if named in ([], ["all"]) else named


def find_elf(folder: Path, name: str) -> Path:
    return next(path for path in sorted(folder.rglob(name)) if path.is_file() and path.read_bytes()[:4] == b"\x7fELF")


@dataclass
class Vm:
    name: str
    folder: Path

    @staticmethod
    def named(name: str) -> "Vm":
        base, *variants = name.split("+")
        if not (TARGETS / "vm" / base).is_dir() or set(variants) - VARIANTS:
            raise SystemExit(f"there is no VM {name}: name a folder of {TARGETS}/vm, with any of +worker and +no-dwarf")
        return Vm(name, TARGETS / "vm" / base)

    def copied_to(self, folder: Path) -> "Vm":
        """Only a copy can be without DWARF."""
        copy = Vm(self.name, Path(shutil.copytree(self.folder, folder / self.name, symlinks=True)))
        if "+no-dwarf" in self.name:
            subprocess.run(["strip", "--strip-debug", copy.core], check=True)
        return copy

    @cached_property
    def is_pharo(self) -> bool:
        return (self.folder / "pharo").exists()

    @property
    def is_opensmalltalk(self) -> bool:
        return not self.is_pharo

    @property
    def runs_cuis(self) -> bool:
        return not self.runs_pharo_12

    @cached_property
    def executable(self) -> Path:
        """The ELF file behind the launcher script."""
        return find_elf(self.folder, "pharo" if self.is_pharo else "squeak")

    @cached_property
    def core(self) -> Path:
        """The ELF file that holds the interpreter."""
        return find_elf(self.folder, "libPharoVMCore.so") if self.is_pharo else self.executable

    @cached_property
    def has_jit(self) -> bool:
        return b"\0cogselector\0" in self.core.read_bytes()

    @property
    def family(self) -> str:
        return "Pharo" if self.is_pharo else "Cog" if self.has_jit else "Stack"

    @cached_property
    def runs_pharo_12(self) -> bool:
        """Pharo's VM from v10, which has perm space."""
        return b"permSpaceFreeStart\0" in self.core.read_bytes()

    def flags(self, options: Sequence[str] = ()) -> list[str]:
        if self.has_jit and not self.is_pharo:
            return [*HEADLESS, *options]
        known = PHARO_OPTIONS if self.is_pharo else STACK_OPTIONS
        spelled = [word for name, value in zip(options[::2], options[1::2]) if name in known
                   for word in known[name].format(value).split()]
        return [*(["--headless", *["--worker"] * ("+worker" in self.name)] if self.is_pharo else HEADLESS), *spelled]

    def image_flags(self, options: Sequence[str]) -> list[str]:
        """Those of make-image that stand for options which this VM lacks."""
        return ["--interpreted"] * (self.is_pharo and "-cogmaxlits" in options)

    def command(self, image: Path, *arguments: str | Path, options: Sequence[str] = ()) -> Command:
        """`options` go to the VM, `arguments` to the image."""
        return [self.folder / ("pharo" if self.is_pharo else "squeak"), *self.flags(options), image, *arguments]

    def bare_command(self, image: Path, *arguments: str | Path, options: Sequence[str] = ()) -> Command:
        """Without the launcher script, whose time is not the VM's."""
        libraries = self.executable.parent
        start: Command = ["env", f"LD_LIBRARY_PATH={libraries}", self.executable] if self.is_pharo else \
            [self.executable, "-plugins", libraries]
        return [*start, *self.flags(options), image, *arguments]
