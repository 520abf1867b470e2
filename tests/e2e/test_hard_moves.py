"""Collections and the JIT move and drop methods. The stack that caused them shows, and no name outlives its method."""

import pytest

from support.call_tree import MAIN, CallTree, is_marked, smalltalk_frames
from support.scenes import INTERPRETED, JITTED, SMALL_CODE_ZONE, both_ways, needs_jit, unsent_on

COLLECTING = """Object subclass: Main [ | kept |
    main [ kept := Array new: 20000. self round. System printLine: 'ready'. [true] whileTrue: [self round] ]
    round [ self allocate. self collect ]
    allocate [ 1 to: 20 do: [:turn | 1 to: 20000 do: [:i | kept at: i put: (Array new: 4)]] ]
    collect [ System garbageCollect ]
]"""
COLLECTING_CALLS = CallTree("""
    Main>>round
        Main>>allocate
            Behavior>>new:, Object>>at:put:
        Main>>collect
            System class>>garbageCollect
""")

# Far more machine code than 64 KiB holds. Each method has a loop, so that it is compiled at its first run.
CHURNERS = range(60)
CHURNING = "Object subclass: Main [ | field |\n" + "".join(
    f"outer{n} [ 1 to: 30 do: [:i | i]. self inner{n} ] inner{n} [ 1 to: 30 do: [:i | i]. {'field := self. ' * 30}]\n"
    for n in CHURNERS) + f"""
    main [ System printLine: 'ready'. [true] whileTrue: [self round] ]
    round [ {" ".join(f"self outer{n}." for n in CHURNERS)} ]
]"""
CHURNING_CALLS = CallTree("Main>>round\n" + "".join(f" ?Main>>outer{n}\n  ?Main>>inner{n}\n" for n in CHURNERS))


def causes_of(marker, profile):
    """The Smalltalk stacks above which the marker stands. Nothing of Smalltalk may follow it."""
    marked = profile.where(lambda stack: marker in stack)
    assert marked.total > 10, profile
    assert not any(smalltalk_frames(stack[stack.index(marker):]) for stack in marked.stacks), marked
    whole = marked.where(lambda stack: not is_marked(stack))
    assert whole.total > 0.9 * marked.total, marked.where(is_marked)
    return {smalltalk_frames(stack) for stack in whole.stacks}


def test_collections_stand_under_what_caused_them(play, real_vm):
    profile = play(COLLECTING, ("-eden", "1m"))
    COLLECTING_CALLS.check(profile, unsent=unsent_on(real_vm))
    hides_inlined_calls = "+no-dwarf" in real_vm.name
    # The VM also starts one by itself, after a scavenge, when the heap has grown.
    asked = profile.where(lambda stack: "sufficientSpaceAfterGC" not in stack and
                          not (hides_inlined_calls and "checkForEventsMayContextSwitch" in stack))
    assert causes_of("[full GC]", asked) == {(*MAIN, "Main>>round", "Main>>collect", "System class>>garbageCollect")}
    assert {stack[:4] for stack in causes_of("[scavenge]", profile)} == {(*MAIN, "Main>>round", "Main>>allocate")}


@needs_jit
def test_the_jit_s_work_stands_under_what_caused_it(play):
    profile = play(CHURNING, SMALL_CODE_ZONE, count=3000)
    CHURNING_CALLS.check(profile)
    for marker in ("[JIT compile]", "[code compaction]"):
        assert len(causes_of(marker, profile)) > 1


@pytest.mark.parametrize("source, options, calls, marker, reason", [
    pytest.param(COLLECTING, ("-eden", "1m"), COLLECTING_CALLS, "[full GC]", "heap compaction", id="heap"),
    pytest.param(CHURNING, SMALL_CODE_ZONE, CHURNING_CALLS, "[code compaction]", "code compaction", id="code",
                 marks=needs_jit)])
def test_without_uprobes_what_cannot_be_known_is_marked(play, real_vm, start_daemon, source, options, calls, marker,
                                                        reason):
    profile = play(source, options, count=3000, daemon=start_daemon("--no-uprobes"))
    calls.check(profile, whole=0, unsent=unsent_on(real_vm))
    elsewhere = profile.where(lambda stack: marker not in stack)
    assert elsewhere.where(is_marked).total < 0.03 * elsewhere.total, elsewhere.where(is_marked)
    assert profile.count(f"[incomplete: {reason}]", marker), profile


@both_ways
@pytest.mark.parametrize("collect", ["collectYoung", "collectAll"], ids=["young", "old"])
def test_a_method_at_a_dead_one_s_address_has_its_own_name(play, options, collect):
    # Each method is a fresh copy of one template, so it differs from the last at its address only in its selector.
    names = ["first", "second", "third"]
    profile = play(f"""Object subclass: Main [ | template none method |
        main [ template := Main >> #template. none := Array new: 0. System printLine: 'ready'.
               [true] whileTrue: [{" ".join(f"self make: #{name}. self {name}Caller." for name in names)}] ]
        template [ 1 to: {30000 if options else 300000} do: [:i | i] ]
        make: selector [ method := nil. self {collect}. method := self copy: template.
                         self in: method at: ((method objectAt: 1) bitAnd: 32767) put: selector. self {collect} ]
        in: code at: index put: literal [ code objectAt: index put: literal ]
        {" ".join(f"{name}Caller [ self with: none run: method ]" for name in names)}
        with: arguments run: code [ <primitive: 188> self fail: 'cannot run' ]
        copy: object [ <primitive: 148> self fail: 'cannot copy' ]
        collectYoung [ <primitive: 131> ]
        collectAll [ <primitive: 130> ]
    ]
    Object subclass: CompiledMethod [
        objectAt: index [ <primitive: 68> ]
        objectAt: index put: literal [ <primitive: 69> self fail: 'cannot store' ]
    ]""", options, count=2000)
    CallTree("".join(f"Main>>{name}Caller\n Main>>{name}, ?Main>>with:run:\n" for name in names) + f"""
Main>>make:
 Main>>{collect}, ?Main>>copy:, ?CompiledMethod>>objectAt:
 ?Main>>in:at:put:
  ?CompiledMethod>>objectAt:put:""").check(profile)


def test_a_method_that_cuis_recompiles_shows_its_new_calls(shared_daemon, real_vm, cuis_command):
    script = """1 to: 12 do: [:n | | spin caller |
        spin := ('spin', n printString) asSymbol. caller := ('caller', n printString) asSymbol.
        Object compileSilently: spin, ' 1 to: 3000000 do: [:i | i]' classified: 'test'.
        Object compileSilently: 'middle self ', spin classified: 'test'.
        Object compileSilently: caller, ' self middle' classified: 'test'.
        3 timesRepeat: [nil perform: caller].
        Object basicRemoveSelector: spin; basicRemoveSelector: caller.
        n even ifTrue: [Smalltalk garbageCollect] ifFalse: [Smalltalk garbageCollectMost]]"""
    profile = shared_daemon.record("--rate", 4999, "--", *cuis_command(real_vm, script))
    stacks = {smalltalk_frames(stack) for stack in profile.stacks if not is_marked(stack)}
    assert {stack[-3:] for stack in stacks if stack and stack[-1].startswith("Object>>spin")} == \
        {(f"Object>>caller{n}", "Object>>middle", f"Object>>spin{n}") for n in range(1, 13)}


@pytest.mark.parametrize("depth, options", [(1020, JITTED), (1020, INTERPRETED), (5000, JITTED), (1000000, JITTED)])
def test_a_deep_stack_keeps_its_innermost_frames(play, depth, options):
    profile = play(f"""Object subclass: Main [
        main [ self down: {depth} ]
        down: count [ ^count = 1 ifTrue: [self bottom] ifFalse: [self down: count - 1] ]
        bottom [ System printLine: 'ready'. self spin ]
        spin [ [true] whileTrue: [] ]
    ]""", options, count=300)
    frames = (*MAIN, *["Main>>down:"] * depth, "Main>>bottom", "Main>>spin")
    expected = frames if len(frames) <= 1024 else ("[truncated]", *frames[-1024:])
    in_smalltalk = profile.where(smalltalk_frames)
    # On a slow machine, walks this deep outlast the period.
    assert in_smalltalk.total > 0.9 * (profile.total - profile.count("[lost]"))
    assert {stack[:len(expected)] for stack in in_smalltalk.stacks} == {expected}
