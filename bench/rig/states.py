"""Cuis workloads that hold the VM in one state each. Each does fixed work, so that it can be timed."""

from dataclasses import dataclass

DECOMPILE = """methods := OrderedCollection new.
    Smalltalk allBehaviorsDo: [:class |
        class selectorsAndMethodsDo: [:selector :method | methods add: {class. selector. method}]].
    step := [:count | | each |
        each := methods at: count * 7 \\\\ methods size + 1.
        (Decompiler new decompile: each second in: each first method: each third) decompileString]"""

RECURSION = """Object compileSilently: 'descend: depth
        depth = 0 ifTrue: [1 to: 20000 do: [:i | i + 1]. ^0]. ^(self descend: depth - 1) + 1' classified: 'bench'.
    step := [:count | nil descend: 900]"""


@dataclass
class State:
    name: str
    set_up: str  # statements that assign `step`, a block of one argument
    steps_a_second: int  # roughly
    options: tuple[str, ...] = ()

    def statements(self, seconds: float) -> str:
        """Prints `ready`, and works for about that long."""
        steps = round(seconds * self.steps_a_second)
        return f"| methods kept step | {self.set_up}. say value: 'ready'. 1 to: {steps} do: step"


DECOMPILING = State("decompiling", DECOMPILE, 18000)
INTERPRETER = State("interpreter only", DECOMPILE, 3500, ("-cogmaxlits", "0"))
CODE_CHURN = State("code churn", DECOMPILE, 250, ("-codesize", "64k"))
FULL_GC = State("full GC", """kept := (1 to: 300000) collect: [:i | Array new: 3].
    step := [:count | count to: kept size by: 50 do: [:i | kept at: i put: (Array new: 3)].
        Smalltalk garbageCollect]""", 30)
LARGE_INTEGERS = State("large integers", "step := [:count | 300 factorial // 150 factorial]", 20000)
DEEP = State("900 frames deep", RECURSION, 15000)
ALLOCATING = State("allocating", """kept := Array new: 5000.
    step := [:count | 1 to: 1000 do: [:i | kept at: count * i \\\\ 5000 + 1 put: (Array new: 10)]]""", 40000)
