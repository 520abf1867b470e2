"""scripts/download-squeak, given a bundle that the test makes. The download itself is not tried."""

import zipfile

from support.paths import ROOT
from support.processes import run

CONTENTS = "Squeak All-in-One.app/Contents"
ARM_ELF = b"\x7fELF\x02\x01\x01" + bytes(9) + b"\x03\x00\xb7\x00"


def install(tmp_path, files):
    with zipfile.ZipFile(tmp_path / "bundle.zip", "w") as bundle:
        for name, contents in files.items():
            bundle.writestr(f"{CONTENTS}/{name}", contents)
    return run([ROOT / "scripts/download-squeak", "bundle.zip"], cwd=tmp_path, check=False,
               env={"STSPY_TARGETS": tmp_path / "targets"})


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
