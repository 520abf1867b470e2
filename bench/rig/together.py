"""What a sample costs, for several daemons that sample one VM at once and so meet the same noise."""

import contextlib
import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rig import host, meters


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


def timer_costs(timers: Sequence[Sequence[tuple[float, float]]], began: Sequence[float]) -> list[float]:
    """The daemons begin in turn, which tells their timers apart, but only until one of them sets another."""
    own = [next(timer for timer in timers if timer[0][0] > start) for start in began]
    since = max(timer[0][0] for timer in own)
    until = min((timer[0][0] for timer in timers if timer[0][0] > since), default=math.inf)
    return [1e6 * statistics.fmean(length for start, length in timer if since <= start < until) for timer in own]


def measure(pid: int, samplers: Sequence[Sampler], rate: int, seconds: float, warm_up: float) -> list[Cost]:
    began = [0.0] * len(samplers)
    with meters.timer_runs(pid) as timers, contextlib.ExitStack() as stack:
        daemons = []
        for index, sampler in enumerate(samplers):
            began[index] = time.monotonic()
            flags = ("--rate", str(rate)) if sampler.recording is None else ("--no-history",)
            daemons.append(stack.enter_context(host.daemon(*flags, build=sampler.build)))
            time.sleep(1)
        time.sleep(warm_up)
        clocks = [stack.enter_context(meters.family_clock(daemon.pid)) for daemon in daemons]
        taken_before = [daemon.status()["samples"]["taken"] for daemon in daemons]
        before = [clock() for clock in clocks]
        with contextlib.ExitStack() as recordings:
            for index, (sampler, daemon) in enumerate(zip(samplers, daemons)):
                if sampler.recording is not None:
                    began[index] = time.monotonic()
                    reply = daemon.request("POST", f"/api/v1/recordings?pid={pid}&rate={rate}&{sampler.recording}")
                    recordings.callback(finish, daemon, reply["id"], sampler.recording)
                    time.sleep(0.1)
            time.sleep(seconds)
        used = [clock() - ns for clock, ns in zip(clocks, before)]
        taken = [daemon.status()["samples"]["taken"] - count for daemon, count in zip(daemons, taken_before)]
    return [Cost(timer, ns / 1e3 / count) for timer, ns, count in zip(timer_costs(timers, began), used, taken)]
