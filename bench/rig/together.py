"""What a sample costs, for several daemons that sample one VM at once and so meet the same noise."""

import contextlib
import statistics
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rig import host, meters

RATE_STEP = 0.03
RUNS_AT_A_TIME = 16


@dataclass
class Sampler:
    name: str
    build: Path = host.BUILD
    recording: str | None = None  # its query; without one, the daemon keeps history


@dataclass
class Cost:
    """Microseconds a sample."""
    timer: float
    daemon: float

    @property
    def total(self) -> float:
        return self.timer + self.daemon


def finish(daemon: host.Daemon, recording: str, query: str) -> None:
    """With the download, since that is where lines are looked up."""
    daemon.request("POST", f"/api/v1/recordings/{recording}/stop")
    daemon.text(f"/api/v1/recordings/{recording}/profile?format=speedscope&{query}")


def timer_costs(timers: Sequence[Sequence[tuple[float, float]]], rates: Sequence[int], since: float) -> list[float]:
    """A daemon replaces its timer now and then, so the runs are told apart by their period, a few at a time."""
    lengths: list[list[float]] = [[] for _ in rates]
    for timer in timers:
        for first in range(0, len(timer) - RUNS_AT_A_TIME, RUNS_AT_A_TIME):
            runs = timer[first:first + RUNS_AT_A_TIME]
            period = statistics.median(after[0] - before[0] for before, after in zip(runs, runs[1:]))
            for rate, own in zip(rates, lengths):
                if abs(rate * period - 1) < RATE_STEP / 2:
                    own += [length for start, length in runs if start >= since]
    if min(map(len, lengths)) < max(map(len, lengths)) / 2:
        sys.exit(f"the timers' runs could not be told apart: {[len(own) for own in lengths]}")
    return [1e6 * statistics.fmean(own) for own in lengths]


def measure_once(pid: int, samplers: Sequence[Sampler], rate: int, seconds: float, warm_up: float) -> list[Cost]:
    """Each sampler has a rate of its own, or one would always find the caches as another has just left them."""
    # Downwards, since 100 Hz would keep step with the kernel's tick.
    rates = [round(rate * (1 - RATE_STEP * index)) for index in reversed(range(len(samplers)))]
    with meters.timer_runs(pid) as timers, contextlib.ExitStack() as stack:
        daemons = []
        for sampler, own_rate in zip(samplers, rates):
            flags = ("--rate", str(own_rate)) if sampler.recording is None else ("--no-history",)
            daemons.append(stack.enter_context(host.daemon(*flags, build=sampler.build)))
        time.sleep(warm_up)
        clocks = [stack.enter_context(meters.family_clock(daemon.pid)) for daemon in daemons]
        taken_before = [daemon.status()["samples"]["taken"] for daemon in daemons]
        before, since = [clock() for clock in clocks], time.monotonic()
        with contextlib.ExitStack() as recordings:
            for sampler, daemon, own_rate in zip(samplers, daemons, rates):
                if sampler.recording is not None:
                    reply = daemon.request("POST", f"/api/v1/recordings?pid={pid}&rate={own_rate}&{sampler.recording}")
                    recordings.callback(finish, daemon, reply["id"], sampler.recording)
            time.sleep(seconds)
        used = [clock() - ns for clock, ns in zip(clocks, before)]
        taken = [daemon.status()["samples"]["taken"] - count for daemon, count in zip(daemons, taken_before)]
    return [Cost(timer, ns / 1e3 / count) for timer, ns, count in zip(timer_costs(timers, rates, since), used, taken)]


def measure(pid: int, samplers: Sequence[Sampler], rate: int, seconds: float, warm_up: float) -> list[Cost]:
    """The mean of two rounds in opposite order, since a sample costs more at a lower rate."""
    forth = measure_once(pid, samplers, rate, seconds, warm_up)
    back = measure_once(pid, samplers[::-1], rate, seconds, warm_up)[::-1]
    return [Cost((one.timer + other.timer) / 2, (one.daemon + other.daemon) / 2) for one, other in zip(forth, back)]
