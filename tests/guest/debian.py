"""Debian 12's kernels, and a disk with its smallest system that has systemd. Both are kept in the build folder."""

import functools
import hashlib
import os
import re
import shutil
import tarfile

from support.paths import BUILD
from support.processes import run

KERNEL_PACKAGES = {"6.1": "linux-image-cloud-amd64", "6.12": "linux-image-6.12-cloud-amd64"}
FOLDER = BUILD / "guest"
# Besides systemd, what the VMs link to, and a FUSE file system.
PACKAGES = ["systemd-sysv", "libffi8", "libuuid1", "libpulse0", "libasound2", "bindfs", "fuse3", "kmod"]
PAYLOAD = "/payload.tar"


@functools.cache
def kernel_folder(series):
    """Holds `vmlinuz` and any module for FUSE, of the newest kernel of the series that apt knows."""
    listing = run(["apt-cache", "depends", KERNEL_PACKAGES[series]], check=False, env={"LC_ALL": "C"}).stdout
    match = re.search(r"Depends: linux-image-(\S+)", listing)
    assert match, f"apt does not know {KERNEL_PACKAGES[series]}: run apt-get update, on Debian 12"
    kernel = FOLDER / match[1]
    if not kernel.exists():
        scratch = FOLDER / "download"
        shutil.rmtree(scratch, ignore_errors=True)
        (scratch / "kept").mkdir(parents=True)
        run(["apt-get", "download", f"linux-image-{match[1]}"], cwd=scratch, timeout=600)
        run(["dpkg-deb", "--extract", next(scratch.glob("*.deb")), scratch], timeout=600)
        next(scratch.glob("boot/vmlinuz-*")).rename(scratch / "kept/vmlinuz")
        for module in list(scratch.rglob("fuse.ko*")):
            shutil.move(module, scratch / "kept")
        (scratch / "kept").rename(kernel)
        shutil.rmtree(scratch)
    return kernel


def _system_for(package):
    """The guest has no network, so what the package says that it depends on is there already, and nothing more."""
    depends = run(["dpkg-deb", "--field", package, "Depends"]).stdout
    names = ",".join(sorted({*PACKAGES, *(each.split()[0] for each in depends.split(","))}))
    system = FOLDER / f"system-{hashlib.sha256(names.encode()).hexdigest()[:8]}.ext2"
    if not system.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        unfinished = FOLDER / "unfinished.ext2"
        run(["mmdebstrap", "--variant=apt", f"--include={names}", "bookworm", unfinished], timeout=1800)
        run(["resize2fs", "-f", unfinished, "1G"])
        unfinished.rename(system)
    return system


def make_disk(package, files, folder):
    """A disk that holds, as PAYLOAD, the files of that folder, to be unpacked over its root."""
    def as_root(member):
        member.uid = member.gid = 0
        member.uname = member.gname = "root"
        return member

    disk, payload = folder / "disk.ext2", folder / "payload.tar"
    with tarfile.open(payload, "w") as archive:
        archive.add(package, "opt/st-spy.deb", filter=as_root)
        for kernel in map(kernel_folder, KERNEL_PACKAGES):
            for module in kernel.glob("*.ko*"):
                archive.add(module, f"opt/modules/{kernel.name}/{module.name}", filter=as_root)
        for name in os.listdir(files):
            archive.add(files / name, name, filter=as_root)
    run(["cp", "--sparse=always", _system_for(package), disk])
    run(["debugfs", "-w", "-R", f"write {payload.name} {PAYLOAD}", disk], cwd=folder)
    return disk
