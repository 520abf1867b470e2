"""Random Smalltalk programs whose every possible call is known, for Cuis and for a full-block image.

Methods stand in levels, and each calls only the next level, so a frame that is missing, doubled or misnamed shows as a
call that the program cannot make. The bodies provoke each hard state of the VM.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

Stack = tuple[str, ...]
Call = tuple[str, str]

BASE = "GenBase"
CLASSES = [f"Gen{number}" for number in range(8)]
FIELDS = "next array big kept gate"
LEVELS, WIDTH, HELPERS = 6, 40, 12
BLOCK = "[] in "


@dataclass
class Program:
    methods: dict[str, list[tuple[str, str]]] = field(default_factory=lambda: defaultdict(list))
    sends: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    evaluators: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    def define(self, owner: str, pattern: str, body: str, sends: Iterable[str] = ()) -> None:
        words = pattern.split()
        selector = "".join(word for word in words if word.endswith(":")) or words[0]
        self.methods[owner].append((pattern, body))
        self.sends[f"{owner}>>{selector}"].update(sends)

    def can_call(self, caller: str, callee: str) -> bool:
        if callee.startswith("Cog PIC "):
            return not is_generated(caller) or callee.removeprefix("Cog PIC ") in self.sends[caller]
        if callee.startswith(BLOCK):
            return caller in self.evaluators[callee] if is_generated(callee) else not is_generated(caller)
        if is_generated(caller):
            return selector_of(callee) in self.sends[caller] and (callee in self.sends or not is_generated(callee))
        return not is_generated(callee) or selector_of(callee) in ("next:", "setUp", "step:", "serve", "wake:")

    def full_block_source(self, seconds: float) -> str:
        def methods(owner: str) -> str:
            both = [*self.methods[owner], *((f"class >> {p}", b) for p, b in self.methods[f"{owner} class"])]
            return "\n".join(f"    {pattern} [ {body} ]" for pattern, body in both)

        classes = [f"Object subclass: {BASE} [ | {FIELDS} |\n{methods(BASE)}\n]"]
        classes += [f"{BASE} subclass: {name} [\n{methods(name)}\n]" for name in CLASSES]
        start = driver("[(ring at: 1) serve] forkAt: 60 named: 'server'")
        return "\n".join(classes) + f"""
            Object subclass: Main [ main [ | ring count deadline | {start}
                deadline := System microseconds + {round(seconds * 1e6)}.
                [System microseconds < deadline] whileTrue: [{STEP}] ] ]"""

    def cuis_definitions(self, seconds: float) -> str:
        """Statements after which `nil drive` runs the program."""
        lines = [f"{parent} subclass: #{name} instanceVariableNames: '{fields}' classVariableNames: '' "
                 "poolDictionaries: '' category: 'Generated'."
                 for parent, name, fields in [("Object", BASE, FIELDS),
                                              *((f"(Smalltalk at: #{BASE})", name, "") for name in CLASSES)]]
        for owner, methods in self.methods.items():
            name, _, side = owner.partition(" ")
            sources = " ".join(f"'{pattern} {body}'" for pattern, body in methods)
            lines.append(f"#({sources}) do: [:each | (Smalltalk at: #{name}) {side} "
                         "compileSilently: each classified: 'generated'].")
        return "\n".join(lines) + f"""
            Object compileSilently: 'drive | ring count deadline | {driver("[(ring at: 1) serve] forkAt: 60")}
                deadline := Time localMillisecondClock + {round(seconds * 1000)}.
                [Time localMillisecondClock < deadline] whileTrue: [{STEP}]' classified: 'generated'."""


STEP = f"count := count + 1. (ring at: count \\\\ {len(CLASSES)} + 1) step: count // {len(CLASSES)}"


def driver(fork: str) -> str:
    size = len(CLASSES)
    made = " ".join(f"ring at: {index + 1} put: {name} new setUp." for index, name in enumerate(CLASSES))
    return (f"ring := Array new: {size}. count := 0. {made} "
            f"1 to: {size} do: [:i | (ring at: i) next: (ring at: i \\\\ {size} + 1)]. {fork}.")


def is_generated(frame: str) -> bool:
    return frame.removeprefix(BLOCK).split(">>")[0].removesuffix(" class") in (BASE, *CLASSES)


def selector_of(frame: str) -> str:
    return frame.split(">>", 1)[1]


def is_smalltalk(frame: str) -> bool:
    return ">>" in frame or frame.startswith("Cog PIC ")


def calls_in(stacks: Counter[Stack]) -> Counter[Call]:
    calls: Counter[Call] = Counter()
    for stack, count in stacks.items():
        for call in set(zip(stack, stack[1:])):
            if all(is_smalltalk(frame) for frame in call):
                calls[call] += count
    return calls


def impossible_calls(stacks: Counter[Stack], can_call: Callable[[str, str], bool]) -> Counter[Call]:
    return Counter({call: count for call, count in calls_in(stacks).items() if not can_call(*call)})


def statement(program: Program, chance: random.Random, frame: str, callee: str, may_signal: bool) -> str:
    """One statement of the method `frame`. It sends `callee`, unless that is empty."""
    sends, block, helper = program.sends[frame], BLOCK + frame, chance.randrange(HELPERS)

    def in_block(body: str, *selectors: str) -> str:
        sends.add(f"call{helper}:")
        program.sends[block].update(selectors)
        program.evaluators[block].add(f"{BASE}>>call{helper}:")
        return f"self call{helper}: [{body}]"

    def plain(text: str, *selectors: str) -> str:
        sends.update(selectors)
        return text

    forms: list[Callable[[], str]]
    if callee:
        forms = [
            lambda: plain(f"next {callee} n", callee),
            lambda: plain(f"self next {callee} n", "next", callee),
            lambda: plain(f"self send: #{callee} with: n", "send:with:", callee),
            lambda: in_block(f"next {callee} n", callee),
            lambda: in_block(f"{in_block(f'next {callee} n', callee)}. n", f"call{helper}:"),
            lambda: plain(f"self class via{callee} n with: next", "class", f"via{callee}with:"),
            lambda: plain(f"self down{callee} n \\\\ 4 * 20", "\\\\", "*", f"down{callee}"),
        ]
        return chance.choice(forms)()
    forms = [
        lambda: plain("array at: 1 put: (Array new: 40)", "new:", "at:put:"),
        lambda: plain(f"self keep{helper}: (Array new: 2)", "new:", f"keep{helper}:"),
        lambda: plain("big * big", "*"),
        lambda: plain("big + big", "+"),
        lambda: in_block("3"),
        lambda: plain("1 to: 20 do: [:i | n + i]", "+", "<="),
        lambda: plain("next wake: n", "wake:") if may_signal else in_block("n"),
    ]
    return chance.choice(forms)()


def define_level(program: Program, chance: random.Random, prefix: str, level: int) -> None:
    for number in range(WIDTH):
        selector = f"{prefix}{level}x{number}:"
        program.define(f"{BASE} class", f"via{selector} n with: other", f"^other {selector} n", [selector])
        program.define(BASE, f"down{selector} n", f"n < 1 ifTrue: [^next {selector} n]. ^self down{selector} n - 1",
                       ["<", "-", selector, f"down{selector}"])
        for owner in [BASE, *chance.sample(CLASSES, chance.choice([0, 0, 2]))]:
            frame = f"{owner}>>{selector}"
            callees = [f"{prefix}{level + 1}x{chance.randrange(WIDTH)}:" for _ in range(2 * (level + 1 < LEVELS))]
            body = [statement(program, chance, frame, callee, prefix == "m") for callee in ["", *callees, ""]]
            if chance.random() < 0.2:
                program.sends[frame].add("call0:")
                program.evaluators[BLOCK + frame].add(f"{BASE}>>call0:")
                body.append("self call0: [^n]")
            program.define(owner, f"{selector} n", ". ".join(body))


def generate(seed: int) -> Program:
    chance, program = random.Random(seed), Program()
    program.define(BASE, "next", "^next")
    program.define(BASE, "next: other", "next := other")
    program.define(BASE, "send: selector with: argument", "<primitive: 83> ^nil")
    program.define(BASE, "setUp", "array := Array new: 2. big := 60 factorial. gate := Semaphore new. ^self",
                   ["new:", "new", "factorial"])
    for helper in range(HELPERS):
        program.define(BASE, f"call{helper}: block", "^block value", ["value"])
        program.define(BASE, f"keep{helper}: object", "kept := object")
    for level in range(LEVELS):
        define_level(program, chance, "m", level)
    # A second Process, which a Semaphore wakes, runs methods of its own.
    for level in range(LEVELS - 2, LEVELS):
        define_level(program, chance, "s", level)
    program.define(BASE, "wake: n", "gate signal", ["signal"])
    program.define(BASE, "serve", f"[true] whileTrue: [gate wait. self s{LEVELS - 2}x0: 1]",
                   ["wait", f"s{LEVELS - 2}x0:"])
    roots = [f"m0x{number}:" for number in range(WIDTH)]
    program.define(BASE, "step: n",
                   " ".join(f"n \\\\ {WIDTH} = {index} ifTrue: [^self {root} n]." for index, root in enumerate(roots)),
                   ["\\\\", "=", *roots])
    return program
