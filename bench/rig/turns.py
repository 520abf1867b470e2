"""One VM does the same short piece of work under each profiler in turn.

A shared machine's speed changes from second to second, by far more than a profiler costs. Turns of some tens of
milliseconds see the same speed, so their ratios hold.
"""

import contextlib
import os
import random
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ContextManager

from rig import host, states
from rig.host import Daemon, Workspace
from rig.vms import Command, Vm

Switch = Callable[[], ContextManager[object]]
ANDREAS = "AndreasSystemProfiler"

# A byte starts each turn: $n moves on to other steps, and $a is the in-image profiler's, which sets itself to 10 kHz.
SERVE_TURNS = """| methods kept step first turn took command | {set_up}. first := 0.
    turn := [| started | started := Time localMicrosecondClock.
        first + 1 to: first + {steps} do: step. took := Time localMicrosecondClock - started].
    say value: 'ready'.
    [command := StdIOReadStream stdin next.
     command = $n ifTrue: [first := first + {steps}].
     command = $a ifFalse: turn ifTrue: [[:profiler | profiler spyOn: [
        profiler instVarNamed: 'ticks' put: (profiler instVarNamed: 'ticks') * 10000 // {rate}. turn value]]
            value: AndreasSystemProfiler new].
     say value: took printString] repeat"""


class Worker:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self.pid, self._input, self._output = process.pid, process.stdin, process.stdout
        self._output.readline()

    def turn(self, command: str) -> int:
        """The microseconds that it took."""
        self._input.write(command)
        self._input.flush()
        return int(self._output.readline())

    def slowdowns(self, profilers: dict[str, Switch], rounds: int) -> dict[str, list[float]]:
        """Each profiler's time over that of a plain turn just before or after it."""
        ratios: dict[str, list[float]] = {name: [] for name in profilers}
        order = random.Random(1)
        for _ in range(rounds):
            self.turn("n")
            for name, switch in profilers.items():
                times = {}
                for is_on in order.sample((False, True), 2):
                    with switch() if is_on else contextlib.nullcontext():
                        # So that what follows a switch, such as writing out samples, is over in both cases.
                        time.sleep(0.004)
                        times[is_on] = self.turn("a" if is_on and name == ANDREAS else "w")
                ratios[name].append(times[True] / times[False])
        return ratios


@contextlib.contextmanager
def worker(work: Workspace, vm: Vm, state: states.State, seconds: float, rate: int) -> Iterator[Worker]:
    script = SERVE_TURNS.format(set_up=state.set_up, steps=round(seconds * state.steps_a_second), rate=rate)
    with subprocess.Popen(work.script(vm, script, state.options), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as process:
        try:
            yield Worker(process)
        finally:
            process.kill()


@contextlib.contextmanager
def core_of_its_own(pid: int) -> Iterator[None]:
    """A profiler's own process has a row of its own, and must not be counted again for preempting the VM."""
    cores = os.sched_getaffinity(0)
    own = {max(cores)}
    for thread in map(int, os.listdir(f"/proc/{pid}/task")):
        with contextlib.suppress(ProcessLookupError):  # ended since it was listed
            os.sched_setaffinity(thread, own if thread == pid else cores - own)
    os.sched_setaffinity(0, cores - own)
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


@contextlib.contextmanager
def perf(work: Workspace, pid: int, rate: int, flags: list[str]) -> Iterator[Switch]:
    (its_orders, orders), (answers, its_answers) = os.pipe(), os.pipe()

    def order(word: bytes) -> None:
        os.write(orders, word + b"\n")
        assert os.read(answers, 64), "perf has ended"

    @contextlib.contextmanager
    def switch() -> Iterator[None]:
        order(b"enable")
        yield
        order(b"disable")

    command: Command = ["perf", "record", "-q", "-N", "-B", "-e", "cpu-clock", "-F", str(rate), "-p", str(pid),
                        "-D", "-1", "--control", f"fd:{its_orders},{its_answers}", "-o", work.new_file("perf")]
    with subprocess.Popen([*command, *flags], pass_fds=(its_orders, its_answers), stderr=subprocess.DEVNULL) as process:
        os.close(its_orders)
        os.close(its_answers)
        try:
            yield switch
        finally:
            process.kill()
            os.close(orders)
            os.close(answers)


@contextlib.contextmanager
def ours(pid: int, rate: int, build: Path = host.BUILD) -> Iterator[Switch]:
    """Without history, a VM is sampled only during a recording."""
    @contextlib.contextmanager
    def recording(daemon: Daemon) -> Iterator[None]:
        name = daemon.request("POST", f"/api/v1/recordings?pid={pid}&rate={rate}")["id"]
        yield
        daemon.request("DELETE", f"/api/v1/recordings/{name}")

    with host.daemon("--no-history", build=build) as daemon:
        yield lambda: recording(daemon)
