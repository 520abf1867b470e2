"""Reads what a daemon uses: CPU time, memory, descriptors, and its BPF programs' run time."""

import contextlib
import ctypes
import re
import signal
import statistics
import struct
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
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


@contextlib.contextmanager
def family_clock(pid: int) -> Iterator[Callable[[], int]]:
    """Reads the CPU time of a daemon, its spawner, and the parsers that it has or starts from now on."""
    perf_event_open, software, task_clock, inherit = 298, 1, 1, 2
    attributes = struct.pack("IIQ24xQ16x", software, 64, task_clock, inherit)
    living = [each for spawner in children(pid) for each in (spawner, *children(spawner))
              if Path(f"/proc/{each}/exe").exists()]
    with contextlib.ExitStack() as stack:
        counters = [stack.enter_context(open(ctypes.CDLL(None).syscall(perf_event_open, attributes, each, -1, -1, 0),
                                             "rb", buffering=0)) for each in living]
        yield lambda: cpu_ns(pid) + sum(int.from_bytes(counter.read(8), "little") for counter in counters)


@contextlib.contextmanager
def timer_runs(thread: int) -> Iterator[list[list[tuple[float, float]]]]:
    """For each profiling timer of a thread, when its handler began and how long it ran. It is filled in at the end."""
    timers: list[list[tuple[float, float]]] = []
    with tempfile.TemporaryDirectory() as folder:
        # perf mounts the kernel's tracing folder, and would leave it so.
        command = ["unshare", "--mount", "perf", "record", "-q", "-N", "-B", "-k", "monotonic", "-m", "16M",
                   "-o", f"{folder}/trace", "-t", str(thread),
                   "-e", "timer:hrtimer_expire_entry,timer:hrtimer_expire_exit"]
        with subprocess.Popen(command) as perf:
            time.sleep(1)
            try:
                yield timers
            finally:
                perf.send_signal(signal.SIGINT)
        trace = subprocess.check_output(["perf", "script", "--ns", "-F", "trace:time,trace", "-i", f"{folder}/trace"],
                                        text=True)
    runs = defaultdict(list)
    for began, timer, ended in re.findall(r"([\d.]+): +(hrtimer=\w+) .*perf_swevent_hrtimer.*\n *([\d.]+): +\2$", trace,
                                          re.MULTILINE):
        runs[timer].append((float(began), float(ended) - float(began)))
    timers += runs.values()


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
