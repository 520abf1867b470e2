"""Workloads for a real image that hold the VM in one state each. Each does fixed work, so that it can be timed."""

from dataclasses import dataclass, replace

from rig.vms import Vm

DECOMPILE = """methods := OrderedCollection new.
    Smalltalk allBehaviorsDo: [:class |
        class selectorsAndMethodsDo: [:selector :method | methods add: {class. selector. method}]].
    step := [:count | | each |
        each := methods at: count * 7 \\\\ methods size + 1.
        (Decompiler new decompile: each second in: each first method: each third) decompileString]"""

# Pharo has no decompiler. This reads each method's source, and parses, analyses and compiles it.
RECOMPILE = """methods := OrderedCollection new.
    Smalltalk allBehaviorsDo: [:class | methods addAll: class localMethods].
    step := [:count | | each |
        each := methods at: count * 7 \\\\ methods size + 1.
        each methodClass compiler source: each sourceCode; permitUndeclared: true; compile]"""
DECOMPILES_FOR_A_RECOMPILE = 12

RECURSION = """Object compileSilently: 'descend: depth
        depth = 0 ifTrue: [1 to: 20000 do: [:i | i + 1]. ^0]. ^(self descend: depth - 1) + 1' classified: 'bench'.
    step := [:count | nil descend: 900]"""


@dataclass
class State:
    name: str
    set_up: str  # statements that assign `step`, a block of one argument
    steps_a_second: int  # roughly
    options: tuple[str, ...] = ()

    def on(self, vm: Vm) -> "State | None":
        """None where the VM cannot be in this state. Pharo's v9 has no way to keep Cuis interpreted."""
        if not vm.has_jit and self.set_up == DECOMPILE and "-cogmaxlits" not in self.options:
            return None
        if vm.is_pharo and vm.runs_cuis and "-cogmaxlits" in self.options:
            return None
        if vm.runs_cuis or self.set_up != DECOMPILE:
            return self
        return replace(self, name=self.name.replace("decompiling", "compiling"), set_up=RECOMPILE,
                       steps_a_second=self.steps_a_second // DECOMPILES_FOR_A_RECOMPILE)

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
