"""Programs for Cuis and Pharo 12 whose allocations and survivors are known, for the tests and bench/retained."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

# For each digit on its standard input, the image runs that step and prints `done`. Anything else ends it.
SCRIPT = """| kept steps key |
{methods}
kept := OrderedCollection new.
steps := {{{steps}}}.
say value: 'ready'.
[key := StdIOReadStream stdin next. key notNil and: [key isDigit]]
    whileTrue: [(steps at: key digitValue + 1) value. say value: 'done']"""


@dataclass
class Program:
    """The methods are Object's. The steps may use `kept`, an OrderedCollection."""

    methods: Sequence[str]
    steps: Sequence[str]

    @property
    def script(self) -> str:
        compiled = "".join(f"Object compileSilently: '{method}' classified: 'x'.\n" for method in self.methods)
        return SCRIPT.format(methods=compiled, steps=". ".join(f"[{step}]" for step in self.steps))


def leak(pause_ms: int, bursts: int = 100) -> Program:
    """`note:in:` leaks, and `render` makes 99% of the bytes. It asks for no collection."""
    return Program(
        ["note: i in: log log at: i put: (Array with: (String new: 200) with: i printString)",
         "render 1 to: 150 do: [:j | Array with: (String new: 200) with: j printString]"],
        [f"""| log | kept isEmpty ifTrue: [kept add: Dictionary new]. log := kept first.
            {bursts} timesRepeat: [20 timesRepeat: [nil render; note: log size + 1 in: log].
                (Delay forMilliseconds: {pause_ms}) wait]"""])


# 100 bursts make 2,000 notes, each an Association, an Array and two Strings. The Dictionary has an Array besides.
LEAK_STEP_BYTES = 2000 * (24 + 24 + 208 + 16)


KEEPERS = ("Object>>three:at:", "Object>>one:at:", "Object>>none:at:")
ROUND_BYTES = 20000 * 4 * 88


def three_to_one() -> Program:
    """Each of KEEPERS makes as many Arrays, and all are held until they are old. Then the three keep 3, 1 and 0 of
    every four, which is ROUND_BYTES a step. The dead lie between the living, so each compaction moves those."""
    makers = [f"{name}: all at: i 1 to: 4 do: [:j | all at: i + j put: (Array new: 10). 1 to: 500 do: [:k | k + j]]"
              for name in ("three", "one", "none")]
    return Program(makers, ["""| all |
        all := kept add: (Array new: 240000).
        0 to: all size - 1 by: 12 do: [:i | nil three: all at: i; one: all at: i + 4; none: all at: i + 8].
        Smalltalk garbageCollect.
        0 to: all size - 1 by: 12 do: [:i | #(4 6 7 8 9 10 11 12) do: [:j | all at: i + j put: nil]].
        2 timesRepeat: [Smalltalk garbageCollect]"""])


def bytes_in_notes(notes: Sequence[str], words: str) -> int:
    """The number before those words, or 0."""
    found = re.search(rf"([\d,]+) {re.escape(words)}", " ".join(notes))
    return int(found[1].replace(",", "")) if found else 0
