"""scripts/download, given bundles that the test makes. The download itself is not tried."""

import zipfile
from pathlib import Path

from support.paths import ROOT
from support.processes import run

CONTENTS = "Squeak All-in-One.app/Contents"
ARM_ELF = b"\x7fELF\x02\x01\x01" + bytes(9) + b"\x03\x00\xb7\x00"


def pack(path, files):
    with zipfile.ZipFile(path, "w") as bundle:
        for name, contents in files.items():
            bundle.writestr(name, contents)


def script(tmp_path, name, *arguments):
    return run([ROOT / "scripts" / name, *arguments], cwd=tmp_path, check=False,
               env={"STSPY_TARGETS": tmp_path / "targets"})


def install(tmp_path, files):
    pack(tmp_path / "bundle.zip", {f"{CONTENTS}/{name}": contents for name, contents in files.items()})
    return script(tmp_path, "download-squeak", "bundle.zip")


def test_the_x86_64_vm_and_the_image_are_installed(tmp_path):
    with open("/bin/echo", "rb") as echo:
        files = {"Linux-x86_64/squeak": echo.read(), "Linux-arm64/squeak": ARM_ELF, "squeak": "#!/bin/sh\n",
                 "Resources/S.image": "image", "Resources/S.changes": "changes", "Resources/SqueakV60.sources": ""}
    result = install(tmp_path, files)
    assert result.returncode == 0, result.stderr

    targets = tmp_path / "targets"
    assert sorted(path.name for path in targets.glob("image/*")) == ["Squeak.changes", "Squeak.image",
                                                                     "SqueakV60.sources"]
    assert run([targets / "vm/squeak6/squeak", "My.image"]).stdout == f"-plugins {targets}/vm/squeak6/lib My.image\n"
    assert "already there" in install(tmp_path, files).stderr


def test_a_bundle_without_a_vm_leaves_nothing_behind(tmp_path):
    result = install(tmp_path, {"Linux-arm64/squeak": ARM_ELF, "Resources/S.image": "image"})
    assert result.returncode == 1 and "lacks an x86-64 Linux VM" in result.stderr
    assert not [path for path in (tmp_path / "targets").rglob("*") if path.is_file()]


def test_pharo_is_installed_from_its_two_bundles(tmp_path):
    pack(tmp_path / "vm.zip", {"pharo": "#!/bin/sh\n", "bin/pharo": "#!/bin/sh\n", "lib/libPharoVMCore.so": "",
                               "lib/pharo": Path("/bin/echo").read_bytes()})
    pack(tmp_path / "the image.zip", {"P-64bit.image": "image", "P-64bit.changes": "", "Pharo12.0-64bit.sources": ""})
    targets = tmp_path / "targets"
    assert "lacks an image" in script(tmp_path, "download", "pharo", "vm.zip").stderr
    assert not [path for path in targets.rglob("*") if path.is_file()]

    result = script(tmp_path, "download", "pharo", "vm.zip", "the image.zip")
    assert result.returncode == 0, result.stderr
    assert sorted(path.name for path in targets.glob("image/*")) == ["Pharo12.0-64bit.sources", "Pharo12.changes",
                                                                     "Pharo12.image"]
    assert (targets / "vm/pharo-stable/lib/libPharoVMCore.so").exists()
    assert run([targets / "vm/pharo-stable/pharo", "--headless", "My.image"]).stdout == "--headless My.image\n"


def test_it_must_be_told_what_to_get(tmp_path):
    result = script(tmp_path, "download", "cuis")
    assert result.returncode == 1 and "scripts/download pharo" in result.stderr
