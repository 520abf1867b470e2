#!/usr/bin/python3
"""Measures what the store takes for each sample while a real Cuis decompiles all its methods. Run it as root."""

import argparse
import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from rig.meters import thread_files

ROOT = Path(__file__).resolve().parent.parent
TARGET_BYTES = 8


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


def measure(program: Path, launcher: Path, image: Path, seconds: int, folder: Path) -> bool:
    for source in (image, image.with_suffix(".changes")):
        shutil.copy(source, folder)
    with running_daemon(program, folder):
        pass
    empty_bytes = store_bytes(folder)
    with running_daemon(program, folder) as pid:
        cpu_ns = writer_cpu_ns(pid)
        subprocess.run([launcher, "-vm-display-null", "-vm-sound-null", folder / image.name, "-s",
                        ROOT / "tests/workloads/decompile.st", "seconds", str(seconds)], check=True, cwd=folder)
        cpu_ns = writer_cpu_ns(pid) - cpu_ns
    grown = store_bytes(folder) - empty_bytes

    with contextlib.closing(sqlite3.connect(folder / "state/history.db")) as store:
        samples, names, data = store.execute(
            "SELECT sum(samples), sum(length(names)), sum(length(data)) FROM blocks").fetchone()
    if not samples:
        sys.exit("the store holds no samples")
    print(f"{samples} samples: the file grew by {grown / samples:.2f} bytes for each (target {TARGET_BYTES}), of which "
          f"names {names / samples:.2f} and stacks, times and the like {data / samples:.2f}")
    print(f"the writing thread took {cpu_ns / samples / 1000:.2f} us for each")
    return bool(grown <= TARGET_BYTES * samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("launcher", type=Path, help="a VM's squeak script")
    parser.add_argument("image", type=Path, help="Cuis.image, with its .changes beside it")
    parser.add_argument("--seconds", type=int, default=300)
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
