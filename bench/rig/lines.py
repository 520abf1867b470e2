"""A workload for Cuis and Pharo that times its own lines, blocks and receivers, by reading the clock between them."""

import re
from collections import Counter
from dataclasses import dataclass

from rig.host import Stack
from rig.vms import Vm

Shares = dict[str, float]


@dataclass
class Part:
    kind: str
    name: str
    statement: str
    frame: str = ""  # that shows it; for a line, the method's own frame at any line of the statement


PARTS = [
    Part("line", "a short loop", "1 to: 30000 do: [:i | sum := i + 1]"),
    Part("line", "a long loop", "1 to: 200000 do: [:i | sum := sum bitXor: i]"),
    Part("line", "a loop of three lines", "[left > 0] whileTrue: [\n left := left - 1.\n sum := left bitAnd: 7]"),
    Part("line", "a loop of sends", "1 to: 40000 do: [:i | self twice: i]"),
    Part("line", "one send", "self print: 1500"),
    Part("line", "a long primitive", "big * big"),
    Part("line", "allocation", "1 to: 20000 do: [:i | kept := Array new: 20]"),
    Part("block", "the first block", "list do: [:each | 1 to: 1000 do: [:i | i + each]]", "[1] in Timed>>run"),
    Part("block", "the second block", "list do: [:each | 1 to: 8000 do: [:i | i + each]]", "[2] in Timed>>run"),
    Part("block", "a block in a block", "list do: [:a | list do: [:b | 1 to: 150 do: [:i | i + b]]]",
         "[4] in Timed>>run"),
    Part("receiver", "a subclass", "(Big new size: 200000) area", "Big(Shape)>>area"),
    Part("receiver", "another subclass", "(Small new size: 30000) area", "Small(Shape)>>area"),
    Part("receiver", "the defining class", "(Shape new size: 80000) area", "Shape>>area"),
]
HEAD = "run\n| sum left |\nsum := 0. left := 60000.\n"

# The JIT leaves alone a method with over 60 literals.
MANY_LITERALS = f"self isNil ifTrue: [{{{'. '.join(f'#unused{n}' for n in range(61))}}}]."


def sign_changes(vm: Vm) -> str:
    """Without an author, an image asks for one before it writes a method's source."""
    cuis = "Utilities classPool at: #AuthorName put: 'st-spy'; at: #AuthorInitials put: 'st'."
    return cuis if vm.runs_cuis else "Author fullName: 'stspy'."


def statements(vm: Vm, seconds: float, is_mixed: bool) -> str:
    """If it is mixed, the timed methods are interpreted, and what they call is jitted."""
    padding = MANY_LITERALS * is_mixed
    timed = "".join(f"{part.statement}.\nself lap: {index + 1}.\n" for index, part in enumerate(PARTS))
    methods = {
        "timed": [
            f"{HEAD}{timed}{padding}",
            "twice: number ^number + number",
            "print: count 1 to: count do: [:i | i printString]",
            "lap: index | now | now := Time localMicrosecondClock. "
            "times at: index put: (times at: index) + now - last. last := now",
            f"""time: array | deadline |
                times := array. big := 2500 factorial. list := (1 to: 20) asArray.
                last := Time localMicrosecondClock. deadline := last + {round(seconds * 1e6)}.
                [last < deadline] whileTrue: [self run]""",
        ],
        "shape": ["size: number size := number",
                  f"area | sum | sum := 0. {padding} 1 to: size do: [:i | sum := sum + i]. ^sum"],
    }
    compiling = "".join(f"{name} compile: '{source}' classified: 'bench'.\n"
                        for name, sources in methods.items() for source in sources)
    return f"""| make timed shape times |
        {sign_changes(vm)}
        make := [:parent :name :variables | parent subclass: name instanceVariableNames: variables
            classVariableNames: '' poolDictionaries: '' category: 'Bench'].
        timed := make value: Object value: #Timed value: 'times last big list kept'.
        shape := make value: Object value: #Shape value: 'size'.
        #(Big Small) do: [:each | make value: shape value: each value: ''].
        {compiling}
        times := Array new: {len(PARTS)} withAll: 0.
        timed new time: times.
        times do: [:each | say value: 'truth ', each printString]"""


def true_shares(output: str) -> Shares:
    times = [int(time) for time in re.findall(r"^truth (\d+)", output, re.MULTILINE)]
    return {part.name: 100 * time / sum(times) for part, time in zip(PARTS, times, strict=True)}


def found_shares(stacks: Counter[Stack]) -> Shares:
    """Of all samples in `run`, so a sample that lacks its line, block or receiver is an error."""
    inside = Counter({stack: count for stack, count in stacks.items()
                      if any(frame.startswith("Timed>>run") for frame in stack)})
    shares: Shares = {}
    line = HEAD.count("\n") + 1
    for part in PARTS:
        lines = range(line, line + part.statement.count("\n") + 1)
        line = lines.stop + 1
        starts = (f"{part.frame} (",) if part.frame else tuple(f"Timed>>run (line {each})" for each in lines)
        found = sum(count for stack, count in inside.items() if any(frame.startswith(starts) for frame in stack))
        shares[part.name] = 100 * found / inside.total()
    return shares
