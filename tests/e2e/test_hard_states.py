"""No sample of a real VM shows a call that its program cannot make, in whichever state the VM is caught."""

import pytest

from support.call_tree import MAIN, CallTree, is_marked, smalltalk_frames
from support.scenes import INTERPRETED, JITTED, both_ways, needs_jit, needs_opensmalltalk, unsent_on

SHAPES = range(9)  # more than a closed inline cache holds
SENDS = "".join(f"Object subclass: Shape{n} [ | size | few [ ^size ] many [ ^size ] ]\n" for n in SHAPES) + f"""
Object subclass: Main [ | field shapes |
    main [ shapes := Array new: 9. {" ".join(f"shapes at: {n + 1} put: Shape{n} new." for n in SHAPES)}
           1 to: 1000 do: [:i | self round]. System printLine: 'ready'. [true] whileTrue: [self round] ]
    round [ self left. self right. self polymorphic. self megamorphic ]
    left [ self get. self set: 3. self get. Main classSide ]
    right [ self call: [self inBlock. self inBlock] ]
    get [ ^field ]
    set: value [ field := value ]
    inBlock [ field := self ]
    call: block [ ^block value ]
    class >> classSide [ ^self == nil ]
    polymorphic [ 1 to: 2 do: [:i | (shapes at: i) few] ]
    megamorphic [ 1 to: 9 do: [:i | (shapes at: i) many] ]
]"""


@both_ways
def test_frameless_methods_prologues_and_inline_caches_keep_their_callers(play, real_vm, options):
    # The interpreter answers a field without running the method, and has no inline caches.
    jit = "?" * (options == INTERPRETED)
    CallTree(f"""
        Main>>round
            Main>>left
                {jit}Main>>get, Main>>set:, Main class>>classSide
            Main>>right
                Main>>call:
                    {jit}FullBlockClosure>>value
                    [] in Main>>right
                        Main>>inBlock
            Main>>polymorphic
                {jit}Cog PIC few, ?Shape0>>few, ?Shape1>>few, Object>>at:
            Main>>megamorphic
                {jit}Cog PIC many, {", ".join(f"?Shape{n}>>many" for n in SHAPES)}, Object>>at:
    """).check(play(SENDS, options, count=3000), unsent=unsent_on(real_vm))


@both_ways
def test_a_primitive_is_charged_to_its_own_method(play, options):
    profile = play("""Object subclass: Main [ | big |
        main [ big := 150 factorial. System printLine: 'ready'. [true] whileTrue: [self product. self sum] ]
        product [ ^big multiply: big negative: false ]
        sum [ big + big. big + big. big + big. ^big + big ]
    ]""", options)
    CallTree("""
        Main>>product
            Integer>>multiply:negative:
        Main>>sum
            Integer>>+
    """).check(profile)
    for function, method in [("primDigitMultiplyNegative", "Integer>>multiply:negative:"),
                             ("primDigitAdd", "Integer>>+")]:
        inside = profile.where(lambda stack: function in stack and not is_marked(stack))
        assert {smalltalk_frames(stack)[-1] for stack in inside.stacks} == {method}, inside


# Pharo's machine code has no stack for some instructions, so it dies of a signal that brings none.
@pytest.mark.parametrize("options, own_stack", [pytest.param(JITTED, 0, id="jitted",
                                                             marks=[needs_jit, needs_opensmalltalk]),
                                                pytest.param(JITTED, 1, id="on-its-own-stack"),
                                                pytest.param(INTERPRETED, 0, id="interpreted")])
def test_a_signal_handler_stands_on_what_it_interrupted(play, options, own_stack):
    profile = play(f"""Object subclass: Main [ | big |
        main [ big := 150 factorial. self startSignals: {own_stack}.
               System printLine: 'ready'. [true] whileTrue: [self count. self product] ]
        startSignals: ownStack [ <primitive: 'primitiveStartSignals' module: 'DetourPlugin'> self fail: 'no timer' ]
        count [ 1 to: 300 do: [:i | self step] ]
        step [ ^self == nil ]
        product [ ^big multiply: big negative: false ]
    ]""", options, count=3000)
    tree = CallTree("""
        Main>>count
            ?Main>>step
        Main>>product
            Integer>>multiply:negative:
    """)
    tree.check(profile)
    tree.check(profile.where(lambda stack: "on_signal" in stack), whole=0.9)


@both_ways
@needs_opensmalltalk
def test_a_callback_stands_under_the_method_that_called_out(play, real_vm, options):
    profile = play("""Object subclass: Alien [
        class >> invokeCallbackContext: address [ self work. self returnFrom: thisContext ]
        class >> work [ 1 to: 30 do: [:i | i] ]
        class >> returnFrom: context [
            <primitive: 'primitiveReturnFromCallback' module: 'DetourPlugin'> self fail: 'cannot return' ]
        class >> load [ <primitive: 'primThunkEntryAddress' module: 'IA32ABI'> self fail: 'no IA32ABI' ]
    ]
    Object subclass: Main [
        main [ Alien load. self specialObjects at: 53 put: Alien.
               self specialObjects at: 54 put: #invokeCallbackContext:.
               self callOut. System printLine: 'ready'. [true] whileTrue: [self callOut. self after] ]
        specialObjects [ <primitive: 129> ]
        callOut [ ^self callBack ]
        callBack [ <primitive: 'primitiveCallBack' module: 'DetourPlugin'> self fail: 'no plugin' ]
        after [ 1 to: 30 do: [:i | i] ]
    ]""", options, count=3000)
    tree = CallTree("""
        Main>>callOut
            ?Main>>callBack
            Alien class>>invokeCallbackContext:
                Alien class>>work, ?Alien class>>returnFrom:
        Main>>after
    """)
    tree.check(profile, whole=0)
    # Only the way in and out may be marked.
    tree.check(profile.where(lambda stack: not {"primitiveCallBack", "primitiveReturnFromCallback"} & set(stack)), 0.9)
    in_plugin = profile.where(lambda stack: "primitiveCallBack" in stack and not is_marked(stack))
    assert in_plugin.share(*MAIN, "Main>>callOut", "Main>>callBack", "primitiveCallBack") == 1, in_plugin
    # By then Cog's interpreter no longer shows whose primitive it runs.
    after = "[incomplete: unnamed method]" if options == INTERPRETED and real_vm.has_jit else "Main>>callBack"
    for function, method in [("before_callback", "Main>>callBack"), ("after_callback", after)]:
        inside = profile.where(lambda stack: function in stack)
        assert inside.share(*MAIN, "Main>>callOut", method, "primitiveCallBack", function) == 1, inside


@both_ways
def test_a_process_switch_mixes_no_stacks(play, options):
    profile = play("""Object subclass: Main [ | there back |
        main [ there := Semaphore new. back := Semaphore new. System printLine: 'ready'.
               [self ping] forkAt: 30 named: 'ping'. [self pong] forkAt: 30 named: 'pong'. Semaphore new wait ]
        ping [ [true] whileTrue: [self serve. there signal. back wait] ]
        pong [ [true] whileTrue: [there wait. self answer. back signal] ]
        serve [ 1 to: 10 do: [:i | i] ]
        answer [ 1 to: 10 do: [:i | i] ]
    ]""", options, count=3000, by="process")
    CallTree("""
        Main>>ping
            Main>>serve, ?Semaphore>>signal, ?Semaphore>>wait
        Main>>pong
            Main>>answer, ?Semaphore>>signal, ?Semaphore>>wait
    """, root=("Process>>run", "[] in Main>>main")).check(profile, whole=0.9)
    # Processes have no names until the daemon has read where this image keeps them.
    told = profile.where(lambda stack: stack[0] not in ("No Smalltalk Process", "Process (priority 30)"))
    assert told.total > 0.3 * profile.total, profile
    for name in ("ping", "pong"):
        own = told.where(lambda stack: f"Main>>{name}" in stack)
        assert own.share(f"Process {name} (priority 30)") == 1, own.where(lambda stack: name not in stack[0])


@needs_jit
def test_a_process_switch_does_not_stand_on_the_stack_that_it_resumes(play, real_vm):
    """Only `high` ever stops in a wait, and only the other Process in a signal."""
    if real_vm.name.startswith("2019"):
        pytest.skip("KNOWN GAP: this build spends 4% of a switch in the instructions that look like its beginning")
    profile = play("""Object subclass: Main [ | gate |
        main [ gate := Semaphore new. [[true] whileTrue: [self await]] forkAt: 50 named: 'high'.
               System printLine: 'ready'. [true] whileTrue: [self wake] ]
        await [ gate wait ]
        wake [ gate signal ]
    ]""", count=3000)
    switching = profile.where(lambda stack: any(frame.startswith("transferTo") for frame in stack))
    assert switching.share("Main>>await", "primitiveWait") > 0.1 and switching.share("Main>>wake") > 0.1, switching
    # A few instructions of the switch look like its beginning.
    assert switching.count("Main>>await", "primitiveSignal") + switching.count("Main>>wake", "primitiveWait") < \
        0.01 * switching.total, switching


@both_ways
def test_a_block_that_outlives_its_home_stands_under_its_evaluator(play, options):
    profile = play("""Object subclass: Main [
        main [ System printLine: 'ready'. [true] whileTrue: [self evaluate: self make. self other] ]
        make [ ^self home ]
        home [ thisContext. ^[self inBlock] ]
        evaluate: block [ ^block value ]
        inBlock [ 1 to: 10 do: [:i | i] ]
        other [ thisContext. ^self inBlock ]
    ]""", options)
    CallTree("""
        Main>>make
            Main>>home
        Main>>evaluate:
            ?FullBlockClosure>>value
            [] in Main>>home
                Main>>inBlock
        Main>>other
            Main>>inBlock
    """).check(profile)


@both_ways
def test_forwarders_are_followed(play, options):
    # Each turn leaves a forwarder in the place of the running method, its class binding, and its class's name.
    # A primitive takes no forwarder, so `initialize` is sent to get past one.
    profile = play(f"""ArrayedCollection subclass: Array [
        class >> holding: object [ | array | array := self new: 1. array at: 1 put: object. ^array ]
        forwardTo: others [ <primitive: 72> self fail: 'cannot become' ]
    ]
    Object subclass: Main [ | name method binding |
        main [ name := Main ownName. method := Main >> #round.
               binding := method objectAt: ((method objectAt: 1) bitAnd: 32767) + 1.
               self round. System printLine: 'ready'. [true] whileTrue: [self round] ]
        round [ self renew: name. self renew: binding. self renew: method. self work. System garbageCollect ]
        work [ 1 to: {20000 if options else 200000} do: [:i | i] ]
        renew: object [ (Array holding: object) forwardTo: (Array holding: (self copy: object initialize)) ]
        copy: object [ <primitive: 148> self fail: 'cannot copy' ]
        class >> ownName [ ^name ]
    ]""", options)
    CallTree("""
        Main>>round
            Main>>work, System class>>garbageCollect
            Main>>renew:
                Array>>forwardTo:, ?Main>>copy:, ?Object>>initialize
                ?Array class>>holding:
                    ?Behavior>>new:, ?Object>>at:put:
    """).check(profile)


def test_a_snapshot_keeps_the_stack_that_asked_for_it(play):
    profile = play("""Object subclass: Main [
        main [ self outer. System printLine: 'ready'. [true] whileTrue: [self outer] ]
        outer [ self save. self work ]
        save [ ^self snapshot ]
        snapshot [ <primitive: 97> self fail: 'cannot save' ]
        work [ 1 to: 100000 do: [:i | i] ]
    ]""", count=600)
    CallTree("""
        Main>>outer
            Main>>work
            Main>>save
                Main>>snapshot
    """).check(profile, whole=0.9)
    writing = profile.where(lambda stack: {"primitiveSnapshot", "snapshot"} & set(stack) and not is_marked(stack))
    assert writing.share(*MAIN, "Main>>outer", "Main>>save", "Main>>snapshot") == 1, writing


@both_ways
def test_a_method_of_a_class_without_a_name_keeps_its_selector(play, options):
    # A Behavior takes one class's methods. Another class loses its name, and so does its metaclass.
    profile = play("""Object subclass: Lender [
        spin [ 1 to: 100 do: [:i | i] ]
        class >> lend [ ^Behavior basicNew superclass: Object methods: methodDict format: format ]
    ]
    Object subclass: Nameless [
        turn [ 1 to: 100 do: [:i | i] ]
        class >> twirl [ 1 to: 100 do: [:i | i] ]
        class >> forget [ name := nil ]
    ]
    Object subclass: Main [ | borrower nameless |
        main [ borrower := Lender lend. Nameless forget. nameless := Nameless new.
               self own: Lender >> #spin. borrower := borrower basicNew. System garbageCollect.
               System printLine: 'ready'. [true] whileTrue: [borrower spin. nameless turn. Nameless twirl] ]
        own: method [ (method objectAt: ((method objectAt: 1) bitAnd: 32767) + 1) value: borrower ]
    ]
    Object subclass: Association [ | key value | value: object [ value := object ] ]
    Object subclass: Behavior [ | superclass methodDict format |
        basicNew [ <primitive: 70> ]
        new [ ^self basicNew ]
        >> selector [ ^methodDict methodAt: selector ]
        superclass: parent methods: all format: shape [ superclass := parent. methodDict := all. format := shape ]
    ]""", options)
    CallTree("a Behavior>>spin, an Object class>>turn, a Metaclass>>twirl").check(profile)
