"""What one sample costs the VM, and what always-on sampling costs all told."""

import contextlib
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rig import host, meters, states, together, turns
from rig.host import Workspace
from rig.vms import Command, Vm

RATE = 5000
WORKLOADS = (states.DECOMPILING, states.DEEP, states.ALLOCATING, states.CODE_CHURN)
TURN_SECONDS = 0.03
SIDE_BY_SIDE = ["Workload", "Hz", "", "Timer's handler", "Daemon", "Ratio"]
NOTHING, FLOOR, OURS = "none (the noise)", "perf record (the floor)", "st-spy"
PERF_FLAGS: dict[str, list[str]] = {FLOOR: [], "perf record -g": ["-g"],
                                    "perf record --call-graph dwarf": ["--call-graph", "dwarf"]}


@dataclass
class Bench:
    work: Workspace
    vm: Vm
    rounds: int
    builds: Sequence[Path] = (host.BUILD,)

    def command(self, state: states.State, seconds: float) -> Command:
        return self.work.script(self.vm, state.statements(seconds), state.options)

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
        return self.work.script(self.vm, "say value: 'ready'. (Delay forSeconds: 3600) wait")


def slowdowns(bench: Bench, state: states.State, rate: int, others: Sequence[str],
              rounds: int) -> dict[str, list[float]]:
    profilers: dict[str, turns.Switch] = {}
    with turns.worker(bench.work, bench.vm, state, TURN_SECONDS, rate) as worker, contextlib.ExitStack() as stack:
        stack.enter_context(turns.core_of_its_own(worker.pid))
        for name in others:
            if name in PERF_FLAGS:
                profilers[name] = stack.enter_context(turns.perf(bench.work, worker.pid, rate, PERF_FLAGS[name]))
            else:
                profilers[name] = contextlib.nullcontext
        profilers[OURS] = stack.enter_context(turns.ours(worker.pid, rate))
        ratios = worker.slowdowns(profilers, rounds)
    return ratios


def inside_costs(bench: Bench, state: states.State, rate: int, seconds: float) -> tuple[float, float, float]:
    """Microseconds a sample in BPF and in the daemon, storing included, and the samples a second."""
    with meters.bpf_statistics(), host.daemon("--rate", str(rate)) as daemon, \
            bench.running(bench.idle() if state is IDLE else bench.command(state, 100 * seconds)):
        time.sleep(min(seconds, 3))
        bpf_before, cpu_before = meters.bpf_run_time(daemon.pid), meters.cpu_ns(daemon.pid)
        time.sleep(seconds)
        bpf_after, cpu_after = meters.bpf_run_time(daemon.pid), meters.cpu_ns(daemon.pid)
    samples = max(bpf_after[1] - bpf_before[1], 1)
    return (bpf_after[0] - bpf_before[0]) / samples / 1e3, (cpu_after - cpu_before) / samples / 1e3, samples / seconds


IDLE = states.State("idle", "", 0)


def microseconds_a_sample(slowdown: float) -> float:
    return (1 - 1 / slowdown) / RATE * 1e6


def one_sample(bench: Bench) -> None:
    rows: list[list[object]] = []
    for state in WORKLOADS:
        others = [NOTHING, *PERF_FLAGS, turns.ANDREAS] if state is states.DECOMPILING else [FLOOR]
        for profiler, ratios in slowdowns(bench, state, RATE, others, bench.rounds).items():
            rows.append([state.name, profiler, meters.spread(ratios, 3),
                         f"{microseconds_a_sample(statistics.median(ratios)):.1f}"])
    host.print_table(f"Time taken from the VM at {RATE} Hz", ["Workload", "Profiler", "Slowdown", "µs a sample"], rows)

    rows = [[state.name, *(f"{cost:.1f}" for cost in inside_costs(bench, state, RATE, 3)[:2])] for state in WORKLOADS]
    host.print_table(f"µs a sample at {RATE} Hz", ["Workload", "BPF programs", "Daemon"], rows)


def always_on(bench: Bench) -> None:
    rows: list[list[object]] = []
    for state in (states.DECOMPILING, IDLE):
        bpf, daemon, rate = inside_costs(bench, state, 99, 16)
        shares = [f"{microseconds * rate / 1e4:.3f}%" for microseconds in (bpf, daemon)]
        rows.append([state.name, f"{rate:.1f}", f"{bpf:.1f}", *shares])
    with host.daemon() as lone:
        time.sleep(6)  # for its first look at every process
        before = meters.cpu_ns(lone.pid)
        time.sleep(20)
        rows.append(["no VM", lone.status()["samples"]["taken"], "", "",
                     f"{(meters.cpu_ns(lone.pid) - before) / 20e7:.4f}%"])
    host.print_table("At 99 Hz, in shares of a core",
                     ["Workload", "Samples a second", "BPF µs a sample", "BPF programs", "Daemon"], rows)

    ratios = slowdowns(bench, states.DECOMPILING, 99, [NOTHING], 4 * bench.rounds)
    host.print_table("Run time at 99 Hz", ["Profiler", "Slowdown"],
                     [[profiler, meters.spread(each, 4)] for profiler, each in ratios.items()])


def side_by_side(bench: Bench, state: states.State, samplers: Sequence[together.Sampler], rate: int,
                 warm_up: float, seconds: float, floors: Sequence[float] = (0,)) -> list[list[object]]:
    """A row for each sampler, with its ratio to the last once each of the floors is added to both."""
    with bench.running(bench.command(state, 3600)) as vm:
        costs = together.measure(vm.pid, samplers, rate, seconds, warm_up)
    return [[state.name, rate, sampler.name, f"{cost.timer:.1f}", f"{cost.daemon:.1f}",
             *(f"{(cost.total + floor) / (costs[-1].total + floor):.2f}" for floor in floors)]
            for sampler, cost in zip(samplers, costs)]


def details(bench: Bench) -> None:
    samplers = [together.Sampler("all details", recording="detail=receiver,block,line"),
                together.Sampler("plain", recording="")]
    rows = [row for state in WORKLOADS for row in side_by_side(bench, state, samplers, 997, 1, 10)]
    rows += side_by_side(bench, states.DECOMPILING, samplers, 99, 1, 30)
    host.print_table("Recordings, in µs a sample", SIDE_BY_SIDE, rows)


def builds_side_by_side(bench: Bench) -> None:
    rows: list[list[object]] = []
    floors = {}
    for state in WORKLOADS:
        with turns.worker(bench.work, bench.vm, state, TURN_SECONDS, RATE) as worker, contextlib.ExitStack() as stack:
            stack.enter_context(turns.core_of_its_own(worker.pid))
            switches = {build.name: stack.enter_context(turns.ours(worker.pid, RATE, build)) for build in bench.builds}
            switches[FLOOR] = stack.enter_context(turns.perf(bench.work, worker.pid, RATE, PERF_FLAGS[FLOOR]))
            slowdown = worker.slowdowns(switches, bench.rounds)
        costs = {name: microseconds_a_sample(statistics.median(ratios)) for name, ratios in slowdown.items()}
        rows += [[state.name, name, meters.spread(slowdown[name], 3), f"{cost:.1f}"] for name, cost in costs.items()]
        floors[state.name] = costs[FLOOR]
    host.print_table(f"Time taken from the VM at {RATE} Hz", ["Workload", "Build", "Slowdown", "µs a sample"], rows)
    samplers = [together.Sampler(build.name, build) for build in bench.builds]
    # Whole minutes, since a dump is taken in each. Only the real program takes long to show all its methods.
    times = {state.name: (65, 120) if state is states.DECOMPILING else (15, 60) for state in WORKLOADS}
    rows = [row for state in WORKLOADS
            for row in side_by_side(bench, state, samplers, 99, *times[state.name], (0, floors[state.name]))]
    host.print_table("Always on, in µs a sample", [*SIDE_BY_SIDE, "All told"], rows)
