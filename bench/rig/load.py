"""The daemon among other programs and many VMs, and over time."""

import contextlib
import subprocess
import sys
import time

from rig import cost, host, meters, states
from rig.cost import Bench

OTHER_PROGRAMS = {
    "exec-heavy": "import os\nfor _ in range(300): os.waitpid(os.posix_spawn('/bin/true', ['true'], {}), 0)",
    "switch-heavy": "import os\nos.sched_setaffinity(0, {0})\na, b = os.pipe(), os.pipe()\nchild = os.fork() == 0\n"
                    "read, write = (a[0], b[1]) if child else (b[0], a[1])\n"
                    "for _ in range(30000): os.write(write, b'x'); os.read(read, 1)",
}

ENDLESS_METHODS = """| count selector | count := 0. say value: 'ready'.
    [true] whileTrue: [
        count := count + 1. selector := ('made', count printString) asSymbol.
        Object compileSilently: selector, ' 1 to: 1000000 do: [:i | i + 1]' classified: 'made'.
        nil perform: selector. Object methodDict removeKey: selector. Object organization removeElement: selector.
        count \\\\ 4 = 0 ifTrue: [(Delay forMilliseconds: 10) wait]]"""


def elapsed(program: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", program], check=True)
    return time.perf_counter() - started


def other_programs(bench: Bench) -> None:
    rows: list[list[object]] = []
    with bench.running(["taskset", "-c", "1", *bench.command(states.DECOMPILING, 3600)]):
        for name, program in OTHER_PROGRAMS.items():
            sampled, noise = [], []
            for _ in range(bench.rounds // 3):
                before = elapsed(program)
                with host.daemon():
                    # Its start, with the first look at every process, is not what is measured.
                    time.sleep(0.3)
                    during = elapsed(program)
                after = elapsed(program)
                sampled.append(2 * during / (before + after))
                noise.append(after / before)
            rows.append([name, meters.spread(sampled, 3), meters.spread(noise, 3)])
    host.print_table("Other programs' run time, beside a busy VM",
                     ["Program", "With the daemon", "Without, again"], rows)


def many_vms(bench: Bench, stack: contextlib.ExitStack, count: int) -> None:
    image = bench.work.full_block_image("""Object subclass: Main [
        main [ System printLine: 'ready'. Processor relinquishProcessorForMicroseconds: 0.
               System forSeconds: 600 do: [self fib: 20] ]
        fib: n [ ^n < 2 ifTrue: [1] ifFalse: [(self fib: n - 1) + (self fib: n - 2)] ] ]""")
    for _ in range(count):
        stack.enter_context(bench.running(["nice", *bench.vm.bare_command(image)]))


def memory(bench: Bench) -> None:
    with host.daemon() as daemon, contextlib.ExitStack() as stack:
        stack.enter_context(bench.running(bench.command(states.DECOMPILING, 3600)))
        time.sleep(20)
        one = meters.resident_mib(daemon.pid)
        many_vms(bench, stack, 99)
        taken = daemon.status()["samples"]
        time.sleep(12)
        later, hundred = daemon.status(), meters.resident_mib(daemon.pid)
    host.print_table("Resident memory with BPF maps", ["VMs", "MiB"],
                     [["one", f"{one:.1f}"], [f"each of {later['vms'] - 1} more", f"{(hundred - one) / 99:.2f}"]])
    print(f"\n{later['vms']} busy VMs at 99 Hz: {later['samples']['taken'] - taken['taken']} samples taken in 12 s, "
          f"{later['samples']['lost']} lost")


def rates(bench: Bench) -> None:
    rows: list[list[object]] = []
    for state in cost.WORKLOADS:
        with host.daemon("--rate", "10000") as daemon, bench.running(bench.command(state, 3600)) as vm:
            before, cpu_before = daemon.status()["samples"], meters.cpu_ns(vm.pid)
            time.sleep(4)
            after, seconds = daemon.status()["samples"], (meters.cpu_ns(vm.pid) - cpu_before) / 1e9
        rows.append([state.name, round((after["taken"] - before["taken"]) / seconds), after["lost"]])
    host.print_table("At 10 kHz", ["Workload", "Samples a CPU second", "Lost"], rows)


def soak(bench: Bench, minutes: float) -> None:
    brief = bench.command(states.DECOMPILING, 0.1)
    rows: list[list[object]] = []
    with host.daemon() as daemon, bench.running(bench.work.script(bench.vm, ENDLESS_METHODS)) as maker:
        started, runs = time.monotonic(), 0
        for step in range(1, 11):
            while time.monotonic() < started + step * minutes * 6:
                subprocess.run(brief, check=True, stdout=subprocess.DEVNULL)
                runs += 1
                time.sleep(1.5)
            assert maker.poll() is None, "the VM that makes methods has ended"
            status = daemon.status()
            rows.append([f"{step * minutes / 10:g}", runs, status["samples"]["taken"], status["vms"],
                         f"{meters.resident_mib(daemon.pid):.1f}", len(meters.descriptors(daemon.pid))])
    host.print_table("Soak", ["Minute", "VMs come and gone", "Samples", "VM slots in use", "MiB", "Descriptors"], rows)
