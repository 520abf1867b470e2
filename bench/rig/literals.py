"""The calls that a real image's own methods can make, by the selectors in their bytecodes."""

from dataclasses import dataclass

from rig.programs import BLOCK, selector_of

LIST_SENDS = """Smalltalk allBehaviorsDo: [:class | class selectorsAndMethodsDo: [:selector :method |
    say value: class name, '>>', selector,
        (String with: Character tab), (method messages inject: '' into: [:all :each | all, ' ', each])]]"""

# The VM sends these itself.
SENT_BY_THE_VM = {"doesNotUnderstand:", "mustBeBoolean", "aboutToReturn:through:", "cannotReturn:"}

# Pharo makes these contexts by hand, for a Process that is terminated. `thisContext stack` shows them too.
ENSURE, UNWINDER = "BlockClosure>>ensure:", "Context>>unwindAndStop:"
MADE_BY_PHARO = {(BLOCK + UNWINDER, ENSURE), (ENSURE, ENSURE)}


@dataclass
class RealProgram:
    sends: dict[str, set[str]]

    def can_call(self, caller: str, callee: str) -> bool:
        sends = self.sends.get(caller.removeprefix(BLOCK))
        if caller.endswith(">>DoIt") or callee.endswith(">>DoIt"):
            return True
        if UNWINDER in self.sends and (caller, callee) in MADE_BY_PHARO:
            return True
        if sends is None or not (callee.removeprefix(BLOCK) in self.sends or callee.startswith("Cog PIC ")):
            return False
        if any(selector.startswith("perform:") for selector in sends):
            return True
        if callee.startswith(BLOCK):
            return any(selector.startswith("value") for selector in sends)
        selector = callee.removeprefix("Cog PIC ") if callee.startswith("Cog PIC ") else selector_of(callee)
        return selector in sends or selector in SENT_BY_THE_VM


def read(listing: str) -> RealProgram:
    rows = (line.split("\t") for line in listing.splitlines())
    return RealProgram({method: set(sends.split()) for method, sends in rows})
