"""What one sample costs the VM, and what always-on sampling costs all told."""

import contextlib
import re
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from rig import host, meters, states
from rig.host import Command, Vm, Workspace

RATE = 5000
WORKLOADS = (states.DECOMPILING, states.DEEP, states.ALLOCATING, states.CODE_CHURN)
FLOOR, OURS, ANDREAS = "perf record (the floor)", "st-spy", "AndreasSystemProfiler"
PERF_FLAGS: dict[str, list[str]] = {FLOOR: [], "perf record -g": ["-g"],
                                    "perf record --call-graph dwarf": ["--call-graph", "dwarf"]}
# It sets itself to 10 kHz as it starts.
ANDREAS_AT_RATE = ("[:profiler | profiler spyOn: [profiler instVarNamed: 'ticks' put: (profiler instVarNamed: 'ticks') "
                   f"* 10000 // {RATE}. {{}}]] value: AndreasSystemProfiler new")


@dataclass
class Bench:
    work: Workspace
    vm: Vm
    rounds: int
    seconds: float

    def command(self, state: states.State, seconds: float, around: str = "{}") -> Command:
        return self.work.cuis(self.vm, state.statements(seconds, around), state.options)

    @contextlib.contextmanager
    def running(self, command: Command) -> Iterator[subprocess.Popen[str]]:
        """From when it has printed its first line."""
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout
                process.stdout.readline()
                yield process
            finally:
                process.kill()

    def idle(self) -> Command:
        return self.work.cuis(self.vm, "say value: 'ready'. (Delay forSeconds: 3600) wait")


def timed(command: Command) -> int:
    """The microseconds that the workload says it took."""
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    took = re.search(r"took (\d+)", output)
    assert took, output
    return int(took[1])


def time_under(bench: Bench, profiler: str, state: states.State) -> int:
    command = bench.command(state, bench.seconds, ANDREAS_AT_RATE if profiler == ANDREAS else "{}")
    if profiler in PERF_FLAGS:
        perf: Command = ["perf", "record", "-q", "-N", "-B", "-e", "cpu-clock", "-F", str(RATE)]
        return timed([*perf, *PERF_FLAGS[profiler], "-o", bench.work.folder / "perf.data", *command])
    if profiler == OURS:
        with host.daemon("--rate", str(RATE)):
            return timed(command)
    return timed(command)


def inside_costs(bench: Bench, state: states.State, rate: int, seconds: float) -> tuple[float, float, float]:
    """Microseconds a sample in BPF and in the daemon, storing included, and the samples a second."""
    with meters.bpf_statistics(), host.daemon("--rate", str(rate)) as daemon, \
            bench.running(bench.idle() if state is IDLE else bench.command(state, 100 * seconds)):
        time.sleep(min(seconds, 5))
        bpf_before, cpu_before = meters.bpf_run_time(daemon.pid), meters.cpu_ns(daemon.pid)
        time.sleep(seconds)
        bpf_after, cpu_after = meters.bpf_run_time(daemon.pid), meters.cpu_ns(daemon.pid)
    samples = max(bpf_after[1] - bpf_before[1], 1)
    return (bpf_after[0] - bpf_before[0]) / samples / 1e3, (cpu_after - cpu_before) / samples / 1e3, samples / seconds


IDLE = states.State("idle", "", 0)


def microseconds_a_sample(plain: float, profiled: float) -> float:
    return (profiled - plain) / profiled / RATE * 1e6


def one_sample(bench: Bench) -> None:
    rows: list[list[object]] = []
    for state in WORKLOADS:
        profilers = [*PERF_FLAGS, ANDREAS, OURS] if state is states.DECOMPILING else [FLOOR, OURS]
        ratios: dict[str, list[float]] = defaultdict(list)
        for _ in range(bench.rounds):
            before = time_under(bench, "none", state)
            times = {profiler: time_under(bench, profiler, state) for profiler in profilers}
            plain = (before + time_under(bench, "none", state)) / 2
            for profiler, took in times.items():
                ratios[profiler].append(took / plain)
        for profiler in profilers:
            rows.append([state.name, profiler, meters.spread(ratios[profiler], 3),
                         f"{microseconds_a_sample(1, statistics.median(ratios[profiler])):.1f}"])
    host.print_table(f"Time taken from the VM at {RATE} Hz", ["Workload", "Profiler", "Slowdown", "µs a sample"], rows)

    rows = [[state.name, *(f"{cost:.1f}" for cost in inside_costs(bench, state, RATE, 3)[:2])] for state in WORKLOADS]
    host.print_table(f"µs a sample at {RATE} Hz", ["Workload", "BPF programs", "Daemon"], rows)


def always_on(bench: Bench) -> None:
    rows: list[list[object]] = []
    for state in (states.DECOMPILING, IDLE):
        bpf, daemon, rate = inside_costs(bench, state, 99, 30)
        shares = [f"{microseconds * rate / 1e4:.3f}%" for microseconds in (bpf, daemon)]
        rows.append([state.name, f"{rate:.1f}", f"{bpf:.1f}", *shares])
    with host.daemon() as lone:
        time.sleep(2)
        before = meters.cpu_ns(lone.pid)
        time.sleep(20)
        rows.append(["no VM", lone.status()["samples"]["taken"], "", "",
                     f"{(meters.cpu_ns(lone.pid) - before) / 20e7:.4f}%"])
    host.print_table("At 99 Hz, in shares of a core",
                     ["Workload", "Samples a second", "BPF µs a sample", "BPF programs", "Daemon"], rows)

    command, slowdowns = bench.command(states.DECOMPILING, bench.seconds), []
    for _ in range(2 * bench.rounds):
        plain = timed(command)
        with host.daemon():
            slowdowns.append(100 * (timed(command) / plain - 1))
    print(f"\nRun time at 99 Hz, against none: {meters.spread(slowdowns, 2)} % longer")
