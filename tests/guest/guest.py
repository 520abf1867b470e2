"""A machine with one of Debian's kernels and a root file system in memory, emulated by qemu."""

import re
import shutil
import subprocess
from pathlib import Path

from support.paths import BUILD
from support.processes import run

KERNEL_PACKAGES = {"6.1": "linux-image-cloud-amd64", "6.12": "linux-image-6.12-cloud-amd64"}
FOLDER = BUILD / "guest"


def kernel_file(series):
    """The newest kernel of the series that apt knows. Its package is unpacked in the build folder, not installed."""
    listing = run(["apt-cache", "depends", KERNEL_PACKAGES[series]], check=False, env={"LC_ALL": "C"}).stdout
    match = re.search(r"Depends: (linux-image-\S+)", listing)
    assert match, f"apt does not know {KERNEL_PACKAGES[series]}: run apt-get update, on Debian 12"
    kernel = FOLDER / match[1]
    if not kernel.exists():
        scratch = FOLDER / "download"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        run(["apt-get", "download", match[1]], cwd=scratch, timeout=600)
        run(["dpkg-deb", "--extract", next(scratch.glob("*.deb")), scratch], timeout=600)
        next(scratch.glob("boot/vmlinuz-*")).rename(kernel)
        shutil.rmtree(scratch)
    return kernel


class RootFileSystem:
    def __init__(self, folder):
        self.folder = folder
        for name in ("bin", "dev", "proc", "results", "sys", "tmp", "workloads"):
            (folder / name).mkdir(parents=True)
        self.add(Path(shutil.which("busybox")), "/bin/busybox")
        self.add(Path(__file__).with_name("init"), "/init")
        (folder / "bin/sh").symlink_to("busybox")
        self.write("/etc/passwd", "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")

    def _place(self, path):
        place = self.folder / str(path).lstrip("/")
        place.parent.mkdir(parents=True, exist_ok=True)
        return place

    def add(self, source, path):
        """Copies a file, and the libraries that it links to."""
        shutil.copy(source, self._place(path))
        for library in re.findall(r"(/\S+) \(0x", run(["ldd", source], check=False).stdout):
            shutil.copy(library, self._place(library))

    def write(self, path, text):
        self._place(path).write_text(text)

    def add_workload(self, name, command):
        self.write(f"/workloads/{name}", f"#!/bin/sh\nexec {command}\n")
        self._place(f"/workloads/{name}").chmod(0o755)

    def pack(self, archive):
        names = "\n".join(str(path.relative_to(self.folder)) for path in sorted(self.folder.rglob("*")))
        run(["cpio", "--create", "--format=newc", "--owner=0:0", "--file", archive], input=names, cwd=self.folder)
        return archive


def boot(series, root_archive):
    """Runs the guest to its end. Returns the folder of its results, which holds console.log too."""
    results = FOLDER / series
    shutil.rmtree(results, ignore_errors=True)
    results.mkdir(parents=True)
    command = ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "max,la57=off", "-smp", "2", "-m", "2048", "-no-reboot",
               "-nodefaults", "-display", "none", "-kernel", kernel_file(series), "-initrd", root_archive,
               "-append", "console=ttyS0 quiet panic=-1", "-serial", "file:console.log", "-serial", "file:results.tgz"]
    try:
        run(command, cwd=results, timeout=600)
    except subprocess.TimeoutExpired:
        raise AssertionError(f"the guest hung; see {results}/console.log") from None
    finally:
        print((results / "console.log").read_text(errors="replace"))
    run(["tar", "-xzf", "results.tgz"], cwd=results)
    return results
