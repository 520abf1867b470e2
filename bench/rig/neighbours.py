"""What one user's excess does to another user, and to the daemon's memory."""

import contextlib
import os
import pwd
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rig import host, meters
from rig.cost import Bench
from rig.host import Daemon

HEAVY, LIGHT = (pwd.getpwnam(name).pw_uid for name in ("nobody", "games"))
DEEP, NAMING = ((host.ROOT / "tests/workloads" / name).read_text()
                for name in ("two-deep-stacks.st", "unique-names.st"))
SHALLOW = "Object subclass: Main [ main [ System printLine: 'ready'. [true] whileTrue: [1 to: 9 do: [:i | i]] ] ]"
SECONDS = 10
MEMORY_PATIENCE_SECONDS = 40


@contextlib.contextmanager
def running_as(bench: Bench, uid: int, source: str) -> Iterator[subprocess.Popen[str]]:
    image = bench.work.full_block_image(source)
    as_user = ["setpriv", "--reuid", str(uid), "--regid", "nogroup", "--clear-groups"]
    with bench.running([*as_user, *bench.vm.bare_command(image)]) as process:
        yield process


def start_recordings(daemon: Daemon, uid: int, pid: int, count: int, rate: int) -> list[str]:
    """The VM runs only once all are armed."""
    os.kill(pid, signal.SIGSTOP)
    names = [daemon.request("POST", f"/api/v1/recordings?pid={pid}&rate={rate}", uid)["id"] for _ in range(count)]
    os.kill(pid, signal.SIGCONT)
    return [f"/api/v1/recordings/{name}" for name in names]


def list_times(daemon: Daemon, seconds: float) -> list[float]:
    times, end = [], time.monotonic() + seconds
    while (start := time.monotonic()) < end:
        daemon.request("GET", "/api/v1/vms", LIGHT)
        times.append(time.monotonic() - start)
        time.sleep(0.05)
    return times


def lost_share(daemon: Daemon, uid: int, recording: str) -> str:
    samples = daemon.request("GET", recording, uid)["samples"]
    return f"{samples['lost']} of {samples['lost'] + samples['taken']}"


def heavy_recordings(bench: Bench) -> None:
    rows: list[list[object]] = []
    for build, count in ((build, count) for count in (0, 16, 64) for build in bench.builds):
        with host.daemon(build=build) as daemon, running_as(bench, HEAVY, DEEP) as heavy, \
                running_as(bench, LIGHT, SHALLOW) as light:
            (own,) = start_recordings(daemon, LIGHT, light.pid, 1, 997)
            others = start_recordings(daemon, HEAVY, heavy.pid, count, 9973)
            cpu_before, start = meters.cpu_ns(daemon.pid), time.monotonic_ns()
            times = list_times(daemon, SECONDS)
            cores = (meters.cpu_ns(daemon.pid) - cpu_before) / (time.monotonic_ns() - start)
            heavy.kill()
            rows.append([build.name, count, f"{1e3 * max(times):.0f}", lost_share(daemon, LIGHT, own),
                         lost_share(daemon, HEAVY, others[-1]) if others else "", f"{cores:.2f}"])
    host.print_table("Beside one user's recordings at 10 kHz",
                     ["Build", "Recordings", "The other's slowest list, ms", "The other's lost samples",
                      "The heavy user's", "Daemon, cores"], rows)


def status_mib(pid: int, field: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) // 1024


def recordings_of(daemon: Daemon, uid: int) -> Any:
    return daemon.request("GET", "/api/v1/recordings", uid)


def large_recordings(bench: Bench) -> None:
    rows: list[list[object]] = []
    for build in bench.builds:
        with host.daemon(build=build) as daemon, running_as(bench, HEAVY, NAMING) as vm:
            start_recordings(daemon, HEAVY, vm.pid, 60, 9973)
            end = time.monotonic() + MEMORY_PATIENCE_SECONDS
            while time.monotonic() < end and any(each["state"] == "recording" for each in recordings_of(daemon, HEAVY)):
                time.sleep(1)
            vm.kill()
            for each in recordings_of(daemon, HEAVY):
                daemon.request("DELETE", f"/api/v1/recordings/{each['id']}", HEAVY)
            time.sleep(30)
            rows.append([build.name, status_mib(daemon.pid, "VmHWM"), status_mib(daemon.pid, "VmRSS")])
    host.print_table("60 recordings of one user, in MiB", ["Build", "Peak", "30 s after they were deleted"], rows)


def measure(bench: Bench) -> None:
    heavy_recordings(bench)
    large_recordings(bench)
