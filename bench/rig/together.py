"""What a sample costs, for several daemons that sample one VM at once and so meet the same noise."""

import contextlib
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


def measure(pid: int, samplers: Sequence[Sampler], rate: int, seconds: float, warm_up: float) -> list[Cost]:
    """The daemons begin in turn, which tells their timers apart."""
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
        before, since = [clock() for clock in clocks], time.monotonic()
        with contextlib.ExitStack() as recordings:
            for index, (sampler, daemon) in enumerate(zip(samplers, daemons)):
                if sampler.recording is not None:
                    began[index] = time.monotonic()
                    reply = daemon.request("POST", f"/api/v1/recordings?pid={pid}&rate={rate}&{sampler.recording}")
                    recordings.callback(finish, daemon, reply["id"], sampler.recording)
                    time.sleep(0.1)
            time.sleep(seconds)
        used, until = [clock() - ns for clock, ns in zip(clocks, before)], time.monotonic()
    own_timers = [next(timer for timer in timers if timer[0][0] > start) for start in began]
    runs = [[length for start, length in timer if since <= start < until] for timer in own_timers]
    return [Cost(1e6 * sum(own) / len(own), ns / 1e3 / len(own)) for own, ns in zip(runs, used)]
