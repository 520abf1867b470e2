"""Checks the pc of an interpreted frame at every machine instruction of a VM that is stepped.

The truth is where the interpreter points when it jumps to the code of a bytecode. Between two such jumps a frame runs
the instruction that it last jumped to, or has already fetched the one that comes next.
"""

import os
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass

from rig.host import BUILD
from rig.vms import Command

VERDICTS = ("running", "next", "none", "wrong")
LONGEST_INSTRUCTION = 4

# Loops, recursion, blocks, primitives and allocation.
SMALL_PROGRAM = """Object subclass: Main [ | kept |
    main [ 1 to: 1000000 do: [:round | round = 3 ifTrue: [System printLine: 'ready']. self round] ]
    round [ | sum left |
        sum := 0. left := 20.
        1 to: 20 do: [:i | sum := sum + (i bitAnd: 3)].
        [left > 0] whileTrue: [left := left - 1. left > 9 ifTrue: [sum := sum + 1] ifFalse: [sum := sum - 1]].
        1 to: 10 do: [:i | kept := Array new: 4. kept at: 1 put: i].
        1 to: 10 do: [:i | self call: [:each | each + i]].
        ^self fib: 6 ]
    call: block [ ^block value: 1 ]
    fib: n [ ^n < 2 ifTrue: [1] ifFalse: [(self fib: n - 1) + (self fib: n - 2)] ]
]"""


@dataclass
class Step:
    where: str
    frame: tuple[int, int]  # its address and its method
    found: int
    places: dict[str, int]  # at a jump, those that could hold the truth


def take(command: Command, count: int) -> list[Step]:
    done = subprocess.run([BUILD / "bench/steps/bench-steps", "ready", str(count), *command], capture_output=True,
                          text=True, errors="replace", timeout=600)
    if done.returncode != 0:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return [Step(where, (int(fp, 16), int(method, 16)), int(found, 16),
                 {place: int(ip, 16) for place, ip in (each.split("=") for each in places)})
            for where, fp, method, found, *places in map(str.split, done.stdout.splitlines())]


def verdict(step: Step, running: int | None, following: int | None) -> str:
    if not step.found:
        return "none"
    if step.found == following:
        return "next"
    if running and 0 <= step.found - running < LONGEST_INSTRUCTION:
        return "running"
    return "wrong"


def judge(steps: list[Step]) -> Counter[str]:
    [(home, _)] = Counter(place for step in steps for place in step.places).most_common(1)
    jumps = [index for index, step in enumerate(steps) if home in step.places]
    # By frame, the instructions that it has yet to jump to, last first.
    coming: dict[tuple[int, int], list[int]] = defaultdict(list)
    for index in reversed(jumps):
        coming[steps[index].frame].append(steps[index].places[home])
    running: dict[tuple[int, int], int] = {}
    verdicts: Counter[tuple[str, str]] = Counter()
    for start, end in zip(jumps, jumps[1:]):
        first, last = steps[start].frame, steps[end].frame
        running[first] = coming[first].pop()
        for step in steps[start + 1:end + 1]:
            following = coming[step.frame][-1] if coming[step.frame] else None
            verdicts[verdict(step, running.get(step.frame), following), step.where] += 1
        if last[0] > first[0]:
            del running[first]
    if os.environ.get("VERBOSE"):
        for (kind, where), count in verdicts.most_common():
            if kind == "wrong" or (kind == "none" and count > len(steps) / 2500):
                print(f"  {kind}, {count} times, at {where}")
    return Counter(kind for kind, _ in verdicts.elements())
