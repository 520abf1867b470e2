"""A Cuis workload that measures its own split of time, by reading the clock between its parts."""

from collections import Counter

Shares = dict[str, float]

PARTS = {
    "arithmetic": "1 to: 1500000 do: [:i | i + 1]",
    "sends": "1 to: 30000 do: [:i | (i printString size max: 3) even]",
    "primitive": "big * big",
    "scavenges": "1 to: 100000 do: [:i | kept at: i \\\\ 5000 + 1 put: (Array new: 20)]",
    "fullGC": "count \\\\ 8 = 0 ifTrue: [Smalltalk garbageCollect]",
}

# Each runs the block `work`, and leaves the root of its tree of tallies in `root`.
UNPROFILED = "work value"
# Cuis keeps MessageTally's tree, but has dropped its timer: a Process that wakes each millisecond.
MESSAGE_TALLY = """[:spied | | timer last |
    root := MessageTally new class: thisContext receiver class method: thisContext method.
    last := Time localMillisecondClock.
    timer := [[| now |
        (Delay forMilliseconds: 1) wait. now := Time localMillisecondClock.
        root tally: spied suspendedContext by: now - last. last := now] repeat] newProcess.
    timer priority: Processor timingPriority - 1; resume.
    work value. timer terminate] value: Processor activeProcess"""
ANDREAS = "root := AndreasSystemProfiler new. root spyOn: work. root := root instVarNamed: 'tallyRoot'"


def statements(seconds: float, profiler: str) -> str:
    timed = " ".join(f"self {part}. now := Time localMicrosecondClock. "
                     f"times at: {index + 1} put: (times at: {index + 1}) + now - last. last := now."
                     for index, part in enumerate(PARTS))
    run = f"""run: times | deadline now last |
        big := 8000 factorial. kept := Array new: 5000. count := 0.
        last := Time localMicrosecondClock. deadline := last + {round(seconds * 1e6)}.
        [last < deadline] whileTrue: [count := count + 1. {timed}]"""
    sources = " ".join(f"'{source}'" for source in (run, *(f"{part} {body}" for part, body in PARTS.items())))
    return f"""| class times work root visit |
        class := Object subclass: #Split instanceVariableNames: 'big kept count' classVariableNames: ''
            poolDictionaries: '' category: 'Bench'.
        #({sources}) do: [:each | class compileSilently: each classified: 'bench'].
        times := Array new: {len(PARTS)} withAll: 0.
        work := [class new run: times].
        {profiler}.
        #({" ".join(PARTS)}) with: times do: [:part :time | say value: 'truth ', part, ' ', time printString].
        visit := [:node | | method children |
            method := node instVarNamed: 'method'.
            (method notNil and: [method methodClass == class])
                ifTrue: [say value: 'tally ', method selector, ' ', (node instVarNamed: 'tally') printString].
            children := (node instVarNamed: 'receivers') ifNil: [#()].
            children isCollection ifTrue: [children do: visit] ifFalse: [
                [children notNil] whileTrue: [visit value: children. children := children instVarNamed: 'nextLink']]].
        root ifNotNil: [visit value: root]"""


def as_shares(amounts: Counter[str]) -> Shares:
    total = sum(amounts[part] for part in PARTS)
    return {part: 100 * amounts[part] / total for part in PARTS}


def shares_in(output: str, kind: str) -> Shares:
    amounts: Counter[str] = Counter()
    for words in map(str.split, output.splitlines()):
        if words[:1] == [kind]:
            amounts[words[1]] += int(words[2])
    return as_shares(amounts)


def shares_of(stacks: Counter[tuple[str, ...]]) -> Shares:
    return as_shares(Counter({part: sum(count for stack, count in stacks.items() if f"Split>>{part}" in stack)
                              for part in PARTS}))


def errors(found: Shares, truth: Shares) -> Shares:
    return {part: found[part] - truth[part] for part in PARTS}
