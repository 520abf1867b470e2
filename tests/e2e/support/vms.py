"""Real VMs and images from $STSPY_TARGETS. Whatever needs one that is absent is skipped, and says so."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.paths import IMAGE_TOOLS, TARGETS
from support.processes import run

HEADLESS = ("-vm-display-null", "-vm-sound-null")

# Cuis swallows an unhandled error and then idles for ever.
_CUIS_SCRIPT = """| say |
say := [:text | StdIOWriteStream stdout nextPutAll: text; newLine; flush].
[{body}]
    on: Error do: [:error | say value: 'error: ', error description. Smalltalk quitPrimitive: 70].
Smalltalk quitPrimitive: 0
"""


def vm_names():
    return sorted(launcher.parent.name for launcher in TARGETS.glob("vm/*/squeak"))


@dataclass
class RealVm:
    name: str
    folder: Path

    @property
    def executable(self):
        """The ELF file behind the launcher script."""
        candidates = (path for path in sorted(self.folder.rglob("squeak")) if path.is_file())
        return next(path for path in candidates if path.read_bytes().startswith(b"\x7fELF"))

    def command(self, image, *arguments, options=()):
        """`options` go to the VM, `arguments` to the image."""
        return [self.folder / "squeak", *HEADLESS, *options, image, *arguments]


def copy_image(name, folder):
    """A private copy of image/NAME.image, since a running image writes beside itself."""
    image = TARGETS / "image" / f"{name}.image"
    if not image.exists():
        pytest.skip(f"NO REAL IMAGE: {image} is missing (see docs/testing.md)")
    for path in (image, image.with_suffix(".changes")):
        if path.exists():
            shutil.copy(path, folder)
    return folder / image.name


def cuis_command(vm, folder, script, *, options=(), user=None):
    """The command that runs Smalltalk statements in a copy of Cuis and quits. `say value: 'text'` prints a line."""
    image = copy_image("Cuis", folder)
    path = folder / "script.st"
    path.write_text(_CUIS_SCRIPT.format(body=script))
    if user:
        for owned in (folder, *folder.iterdir()):
            os.chown(owned, user.uid, user.gid)
    return vm.command(image, "-s", path, options=options)


def make_image(folder, *sources, name="test"):
    """A full-block image that runs `Main new main`. Each source is a Path, or text in the image tools' language."""
    files = []
    for index, source in enumerate(sources):
        files.append(source if isinstance(source, Path) else folder / f"{name}-{index}.st")
        if not isinstance(source, Path):
            files[-1].write_text(source)
    image = folder / f"{name}.image"
    run([sys.executable, "-B", IMAGE_TOOLS / "make-image", image, *files])
    return image
