"""Reads what a daemon uses: CPU time, memory, descriptors, and its BPF programs' run time."""

import contextlib
import re
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

BPF_STATISTICS = Path("/proc/sys/kernel/bpf_stats_enabled")


def cpu_ns(pid: int) -> int:
    """Of all its threads, past ones too, by its CPU-time clock."""
    return time.clock_gettime_ns(~pid << 3 | 2)


def thread_files(pid: int, name: str) -> dict[int, str]:
    """The text of each thread's file in /proc, by thread id. A thread that ends after it was listed is left out."""
    texts = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            texts[int(task.name)] = (task / name).read_text()
    return texts


def children(pid: int) -> list[int]:
    return [int(child) for text in thread_files(pid, "children").values() for child in text.split()]


def descriptors(pid: int) -> list[dict[str, str]]:
    found = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            found.append(dict(re.findall(r"^(\w+):\s+(\S+)", path.read_text(), re.MULTILINE)))
    return found


def bpf_run_time(pid: int) -> tuple[int, int]:
    """Nanoseconds in all its programs, and the runs of the timer's."""
    programs = [info for info in descriptors(pid) if "run_time_ns" in info]
    perf_event = "7"
    return (sum(int(info["run_time_ns"]) for info in programs),
            sum(int(info["run_cnt"]) for info in programs if info["prog_type"] == perf_event))


@contextlib.contextmanager
def bpf_statistics() -> Iterator[None]:
    before = BPF_STATISTICS.read_text()
    BPF_STATISTICS.write_text("1")
    try:
        yield
    finally:
        BPF_STATISTICS.write_text(before)


def resident_mib(pid: int) -> float:
    """The daemon's resident pages, the parser spawner's own, and the BPF maps, with a mapped map counted once."""
    def kib(process: int, field: str, skip: str = "\0") -> int:
        areas = re.split(r"^(?=[0-9a-f]+-[0-9a-f]+ )", Path(f"/proc/{process}/smaps").read_text(), flags=re.MULTILINE)
        return sum(int(size) for area in areas if skip not in area.partition("\n")[0]
                   for size in re.findall(rf"^{field}:\s+(\d+)", area, re.MULTILINE))

    maps = {info["map_id"]: int(info["memlock"]) for info in descriptors(pid) if "map_id" in info}
    own = kib(pid, "Rss", skip="bpf-map") + sum(kib(child, "Private_Dirty") for child in children(pid))
    return (own + sum(maps.values()) / 1024) / 1024


def spread(values: Sequence[float], digits: int = 1) -> str:
    """The median, and the quartiles."""
    low, median, high = statistics.quantiles(values, n=4, method="inclusive")
    return f"{median:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"
