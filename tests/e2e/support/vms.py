"""Real VMs and images from $STSPY_TARGETS. Whatever needs one that is absent is skipped, and says so."""

import os
import sys
from pathlib import Path

import pytest

from rig import images
from rig.vms import TARGETS
from support.paths import IMAGE_TOOLS
from support.processes import run


def copy_image(name, folder):
    """A private copy of image/NAME.image."""
    image = TARGETS / "image" / f"{name}.image"
    if not image.exists():
        pytest.skip(f"NO REAL IMAGE: {image} is missing (see docs/testing.md)")
    return images.copy_image(image, folder / image.name)


def file_command(vm, folder, script, *arguments):
    """The command that runs a script file, as it is, in a copy of the VM's real image."""
    return vm.command(copy_image(images.image_for(vm).stem, folder), images.script_option(vm), script, *arguments)


def script_command(vm, folder, script, *, options=(), user=None):
    """The command that runs Smalltalk statements in a copy of the VM's real image, and quits."""
    image = copy_image(images.image_for(vm).stem, folder)
    arguments = images.script_arguments(vm, folder / "script.st", script, options)
    if user:
        for owned in (folder, *folder.iterdir()):
            os.chown(owned, user.uid, user.gid)
    return vm.command(image, *arguments, options=options)


def make_image(folder, *sources, name="test", flags=()):
    """A full-block image that runs `Main new main`. Each source is a Path, or text in the image tools' language."""
    files = []
    for index, source in enumerate(sources):
        files.append(source if isinstance(source, Path) else folder / f"{name}-{index}.st")
        if not isinstance(source, Path):
            files[-1].write_text(source)
    image = folder / f"{name}.image"
    run([sys.executable, "-B", IMAGE_TOOLS / "make-image", *flags, image, *files])
    return image
