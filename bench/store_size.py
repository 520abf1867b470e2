#!/usr/bin/python3
"""Measures what the store takes for each sample while Cuis decompiles all its methods, or Pharo compiles them.
Run it as root."""

import argparse
import contextlib
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from rig.meters import cpu_ns, thread_files
from rig.vms import HEADLESS

ROOT = Path(__file__).resolve().parent.parent
WORKLOADS = ROOT / "tests/workloads"
TARGET_BYTES = 10


@contextlib.contextmanager
def running_daemon(program: Path, folder: Path) -> Iterator[int]:
    socket = folder / "socket"
    with subprocess.Popen([program, "--socket", socket, "--state-dir", folder / "state", "--listen", "off"]) as daemon:
        try:
            while not socket.exists():
                if daemon.poll() is not None:
                    sys.exit("st-spyd did not start")
                time.sleep(0.05)
            yield daemon.pid
        finally:
            daemon.terminate()


def store_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in (folder / "state").glob("history.db*"))


def writer_cpu_ns(pid: int) -> int:
    writer = next(thread for thread, name in thread_files(pid, "comm").items() if name == "history\n")
    return int(thread_files(pid, "schedstat")[writer].split()[0])


def run_workload(launcher: Path, image: Path, cpu_seconds: int) -> None:
    """Counts the VM's own time, so that a busy host gives as many samples as an idle one."""
    command: list[str | Path] = [launcher, "--headless", image, "st", WORKLOADS / "compile.st"]
    if launcher.name != "pharo":
        command = [launcher, *HEADLESS, image, "-s", WORKLOADS / "decompile.st", "rounds", "1000000"]
    with subprocess.Popen(command, cwd=image.parent) as vm:
        while cpu_ns(vm.pid) < cpu_seconds * 1e9:
            if vm.poll() is not None:
                sys.exit("the VM ended early")
            time.sleep(0.2)
        vm.kill()


def describe_lines(program: Path, folder: Path) -> str:
    """What the bytes bought: how much history can show, with the VM gone."""
    url = "http://localhost/api/v1/profile?image=*&last=1h&format=raw&detail=line&smalltalk_only=true"
    with running_daemon(program, folder):
        reply = subprocess.run(["curl", "-sSf", "--unix-socket", folder / "socket", url],
                               check=True, capture_output=True, text=True).stdout
    stacks = [line.rsplit(" ", 1) for line in reply.splitlines() if ">>" in line]
    with_line = sum(int(count) for stack, count in stacks if re.search(r"\(line \d+\)$", stack))
    return f"{with_line / sum(int(count) for _, count in stacks):.1%} of the samples in Smalltalk code have a line"


def measure(program: Path, launcher: Path, image: Path, seconds: int, folder: Path) -> bool:
    for source in (image, image.with_suffix(".changes"), *image.parent.glob("*.sources")):
        shutil.copy(source, folder)
    with running_daemon(program, folder):
        pass
    empty_bytes = store_bytes(folder)
    with running_daemon(program, folder) as pid:
        run_workload(launcher, folder / image.name, seconds)
        writing_ns = writer_cpu_ns(pid)
    grown = store_bytes(folder) - empty_bytes

    with contextlib.closing(sqlite3.connect(folder / "state/history.db")) as store:
        samples, names, data, lines, details, texts, text_count = store.execute(
            "SELECT sum(samples), sum(length(names)), sum(length(data)), (SELECT total(length(data)) FROM lines),"
            " (SELECT total(detail_bytes) FROM segments), (SELECT total(length(data)) FROM text_batches),"
            " (SELECT count(*) FROM texts) FROM blocks WHERE samples").fetchone()
    if not samples:
        sys.exit("the store holds no samples")
    parts = {"names": names, "stacks and times": data - details + lines, "receivers, blocks and pcs": details - lines,
             "lines": lines, f"{text_count} texts": texts}
    print(f"{samples} samples: the file grew by {grown / samples:.2f} bytes for each (target {TARGET_BYTES}), of which",
          ", ".join(f"{name} {size / samples:.2f}" for name, size in parts.items()))
    print(describe_lines(program, folder))
    print(f"the writing thread took {writing_ns / samples / 1000:.2f} us for each")
    return bool(grown < TARGET_BYTES * samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("launcher", type=Path, help="a VM's squeak or pharo script")
    parser.add_argument("image", type=Path, help="Cuis or Pharo 12, with its .changes and .sources beside it")
    parser.add_argument("--seconds", type=int, default=300, help="of the VM's CPU time")
    parser.add_argument("--daemon", type=Path, default=ROOT / "build/daemon/st-spyd")
    options = parser.parse_args()
    # In a pid namespace of its own, the daemon sees no other VM.
    if os.getpid() != 1:
        os.execvp("unshare", ["unshare", "--pid", "--kill-child", "--mount-proc", sys.executable, *sys.argv])
    with tempfile.TemporaryDirectory() as folder:
        has_passed = measure(options.daemon, options.launcher.resolve(), options.image, options.seconds, Path(folder))
    sys.exit(0 if has_passed else 1)


if __name__ == "__main__":
    main()
