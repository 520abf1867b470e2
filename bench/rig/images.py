"""Runs statements in a real image: Pharo 12 on the VMs that run it, and Cuis on the others."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from rig.vms import TARGETS, Vm

PHARO_AS_CUIS = Path(__file__).resolve().parents[2] / "tests/workloads/pharo-as-cuis.st"

# Cuis swallows an unhandled error and then idles for ever.
FRAME = """| say |
say := [:text | StdIOWriteStream stdout nextPutAll: text; newLine; flush].
{prelude}[{body}]
    on: Error do: [:error | say value: 'error: ', error description. Smalltalk quitPrimitive: 70].
Smalltalk quitPrimitive: 0
"""

# Pharo's v9 gives Cuis no error code, so it would not collect or grow when a large object does not fit.
CUIS_ON_PHARO = """Behavior compileSilently: 'basicNew: size <primitive: 71>
    (self isVariable and: [size isInteger]) ifFalse: [self primitiveFailed]. ^self handleFailingBasicNew: size'
    classified: 'instance creation'.
"""


def image_for(vm: Vm) -> Path:
    return TARGETS / "image" / ("Cuis.image" if vm.runs_cuis else "Pharo12.image")


def sources_of(image: Path) -> list[Path]:
    """Such as CuisV5.sources for Cuis.image. Pharo12.0-64bit.sources is not that of Pharo.image."""
    return [path for pattern in (".*sources", "V*.sources") for path in image.parent.glob(image.stem + pattern)]


def copy_image(image: Path, copy: Path) -> Path:
    """A running image writes beside itself, so each run needs a copy."""
    for ending in (".image", ".changes"):
        if image.with_suffix(ending).exists():
            shutil.copy(image.with_suffix(ending), copy.with_suffix(ending))
    for sources in sources_of(image):
        shutil.copy(sources, copy.parent)
    return copy


def set_mode(vm: Vm, options: Sequence[str]) -> str:
    """Statements that stand for options which the VM lacks."""
    return "Smalltalk onlyInterpret. " * (not vm.runs_cuis and "-cogmaxlits" in options)


def script_option(vm: Vm) -> str:
    return "-s" if vm.runs_cuis else "st"


def script_arguments(vm: Vm, script: Path, statements: str, options: Sequence[str] = ()) -> list[str | Path]:
    """Writes a script that runs the statements and quits. In them, `say value: 'text'` prints a line."""
    text = FRAME.format(prelude=CUIS_ON_PHARO * (vm.is_pharo and vm.runs_cuis), body=statements)
    if not vm.runs_cuis:
        text = f"{PHARO_AS_CUIS.read_text()}{set_mode(vm, options)}nil!\n{text.replace('!', '!!')}"
    script.write_text(text)
    return [script_option(vm), script]
