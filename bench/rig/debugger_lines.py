"""Compares the lines that st-spy finds in the methods of a real image with those that the image's debugger gives."""

import json
import subprocess
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rig import host, images
from rig.vms import Vm

# For each method, it prints a row of [kind, block, pc, line], and where in the text each block opens.
SCRIPT = r"""| lineFinder answersFor hasSource methods made index |
lineFinder := [:text | | lines line previous |
    line := 1.
    lines := text asArray collect: [:each | | its |
        its := line.
        (each = Character cr or: [each = Character lf and: [previous ~= Character cr]]) ifTrue: [line := line + 1].
        previous := each.
        its].
    [:position | lines at: position ifAbsent: [line]]].
{dialect}
methods := OrderedCollection new.
made := Object subclass: #Made instanceVariableNames: 'v' classVariableNames: '' poolDictionaries: '' category: 'Made'.
"Compilers fail on some random methods."
#({texts}) do: [:text | [made compile: text classified: 'made'] on: Error do: [:error | ]].
index := 0.
Smalltalk allBehaviorsDo: [:class |
    class selectors asArray sort do: [:selector | | method |
        method := class compiledMethodAt: selector.
        ((hasSource value: method) and: [{is_wanted}]) ifTrue: [methods add: method]]].
methods do: [:method |
    say value: (String streamContents: [:row | | brackets |
        row nextPutAll: 'row [['.
        brackets := answersFor value: method value: [:kind :block :pc :line |
            row nextPutAll: '["', kind, '",'; print: block; nextPut: $,; print: pc; nextPut: $,; print: line.
            row nextPutAll: '],'].
        row nextPutAll: 'null],['.
        brackets do: [:each | row print: each] separatedBy: [row nextPut: $,].
        row nextPutAll: ']]'])].
Smalltalk specialObjectsArray at: 15 put: methods asArray.
say value: 'ready'"""

ANY_BLOCK = -1
UNKNOWN = 0xFFFFFFFF


@dataclass
class Tally:
    """Counts are by kind of instruction. A `hidden` send has no entry in the debugger's map, and is compared with the
    message that the image's compiler emits it for. An `unmapped` one has no range in the compiler either."""
    methods: int = 0
    refused: dict[str, str] = field(default_factory=dict)
    total: Counter[str] = field(default_factory=Counter)
    given: Counter[str] = field(default_factory=Counter)
    compared: Counter[str] = field(default_factory=Counter)
    wrong: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)

    def count(self, kind: str, place: str, ours: int, theirs: int) -> None:
        self.total[kind] += 1
        self.given[kind] += bool(ours)
        self.compared[kind] += bool(ours and theirs)
        if theirs and ours != theirs:
            self.wrong[kind] += bool(ours)
            self.remarks.append(f"{place}: {kind} has {ours}, not {theirs}")

    def add(self, listing: dict[str, Any], answers: list[Any], brackets: list[int]) -> None:
        name, blocks = listing["name"], listing["blocks"]
        self.methods += 1
        if listing["reason"]:
            self.refused[name] = listing["reason"]
            self.total.update([answer[0] for answer in answers] + ["block"] * len(brackets))
            return
        for kind, number, pc, line in answers:
            places = [block["lines"] for index, block in enumerate(blocks) if number in (index, ANY_BLOCK)]
            # Cuis compiles what follows a method's last return, but that cannot run.
            if number == ANY_BLOCK and pc > max(map(int, blocks[0]["lines"])):
                self.total["unreached"] += 1
            else:
                self.count(kind, f"{name} at {pc}", max(lines.get(str(pc), 0) for lines in places), line)
        self.total["unreached"] += len(brackets[len(blocks) - 1:])
        brackets = brackets[:len(blocks) - 1]
        for block, bracket in zip(blocks[1:], brackets, strict=True):
            self.count("block", name, block["number"] % UNKNOWN, sorted(brackets).index(bracket) + 1)
        for block in blocks:
            for line in block["lines"].values():
                self.count("instruction", name, line, 0)


def compare(work: host.Workspace, vm: Vm, stride: int = 1, texts: Sequence[str] = ()) -> Tally:
    """Takes one in `stride` of the image's methods that have source; or else it compiles `texts` and takes those."""
    dialect, image = "Cuis" if vm.runs_cuis else "Pharo", images.image_for(vm)
    statements = (host.ROOT / f"bench/methods/debugger-lines-{dialect.lower()}.st").read_text()
    is_wanted = "class == made" if texts else rf"(index := index + 1) \\ {stride} = 0"
    strings = " ".join(f"'{text}'" for text in texts)
    command = work.script(vm, SCRIPT.format(dialect=statements, texts=strings, is_wanted=is_wanted))
    sources = work.folder / images.sources_of(image)[0].name
    changes = (work.folder / image.name).with_suffix(".changes")
    run = subprocess.run([host.BUILD / "bench/methods/list-lines", dialect, sources, changes, *command],
                         cwd=work.folder, capture_output=True, errors="replace", timeout=1800)
    if run.returncode:
        raise RuntimeError(run.stderr[-500:])
    rows = [json.loads(line[4:]) for line in run.stderr.splitlines() if line.startswith("row ")]
    tally = Tally()
    for listing, (answers, brackets) in zip(run.stdout.splitlines(), rows, strict=True):
        tally.add(json.loads(listing), answers[:-1], brackets)
    return tally
