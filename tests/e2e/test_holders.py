"""heap --paths and heap --retained: what keeps objects alive."""

import contextlib
import json
import os
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path
from unittest.mock import ANY

import pytest

from support.openapi import Description
from support.processes import wait_until
from support.scenes import INTERPRETED, JITTED, needs_pharo_12

pytestmark = pytest.mark.shares_daemon

COUNT, OBJECT_BYTES = 50, 24
CLASSES = """InClassVariable InGlobal InClosure OnStack OnDeepStack OnRunningStack InRegistry Named Weak WeakKey Shared
    InList InLiteral InClassSide Secret Absent Transformed""".split()

# Each class's instances are held in one way. Half are made before a full collection and half after, so that both old
# and young ones are there.
LEAKS = """| define holder gate registry weak both make |
define := [:name :variables |
    Object subclass: name instanceVariableNames: variables classVariableNames: '' poolDictionaries: '' category: 'X'].
#(%(classes)s) do: [:name | define value: name value: 'next other'].
holder := define value: #Holder value: ''.
holder %(add_class_variable)s 'Kept'.
#('keep: items Kept := items'
  'closureOver: items ^[items size]'
  'hold: maker until: gate | items | items := maker value. gate wait. ^items'
  'holdDeep: maker until: gate | items | items := maker value. self sink: 3000 until: gate. ^items'
  'sink: depth until: gate depth = 0 ifTrue: [gate wait] ifFalse: [self sink: depth - 1 until: gate]'
  'spin: maker | items | items := maker value. [items notNil] whileTrue: [self rest]'
  'rest self rest: 1000' 'rest: microseconds <primitive: 230>'
  'link: class count: count | head | count timesRepeat: [head := class new instVarAt: 1 put: head; yourself]. ^head'
) do: [:source | holder compileSilently: source classified: 'x'].
make := [:name | | items |
    items := OrderedCollection new.
    %(half)d timesRepeat: [items add: (Smalltalk at: name) new].
    Smalltalk garbageCollect.
    %(half)d timesRepeat: [items add: (Smalltalk at: name) new].
    items].
gate := Smalltalk at: #Gate put: Semaphore new.
holder new keep: (make value: #InClassVariable).
Smalltalk at: #Cache put: (make value: #InGlobal).
Smalltalk at: #Handler put: (holder new closureOver: (make value: #InClosure)).
[holder new hold: [make value: #OnStack] until: gate] forkAt: 60 named: 'worker'.
[holder new holdDeep: [make value: #OnDeepStack] until: gate] forkAt: 60 named: 'diver'.
Smalltalk at: #AlsoNamed put: (Array with: (Array with: (make value: #Named))).
[holder new hold: [(Smalltalk at: #AlsoNamed) first first] until: gate] forkAt: 60 named: 'bystander'.
MessageSend compileSilently: 'isReceiverOrAnyArgumentGarbage ^false' classified: 'x'.
registry := Smalltalk at: #Events put: %(registry)s new.
(make value: #InRegistry) do: [:item | registry %(subscribe)s].
Smalltalk at: #Left put: (make value: #Shared); at: #Right put: (Smalltalk at: #Left) asArray.
Smalltalk at: #Chain put: (holder new link: (Smalltalk at: #InList) count: 10000).
holder class compileSilently: 'literal ^#(nil)' classified: 'x'; compileSilently: 'block ^[self]' classified: 'x'.
holder literal %(unlock)s at: 1 put: (Smalltalk at: #InLiteral) new.
Smalltalk at: #Stray put: holder block.
Smalltalk at: #Vault put: (Dictionary new at: 'hunter2' put: (Smalltalk at: #Secret) new; yourself).
Smalltalk at: #Weakly put: (WeakArray new: %(count)d); at: #Keys put: WeakIdentityKeyDictionary new.
Smalltalk at: #Becoming put: (Array with: (Array new: 9)).
Smalltalk at: #Strongly put: (Array with: (make value: #Weak) with: (make value: #WeakKey)).
Smalltalk garbageCollect.
(Smalltalk at: #Weakly) replaceFrom: 1 to: %(count)d with: (Smalltalk at: #Strongly) first startingAt: 1.
(Smalltalk at: #Strongly) last do: [:key | (Smalltalk at: #Keys) at: key put: 1].
Smalltalk at: #Strongly put: nil.
(define value: #Owner value: '') class instanceVariableNames: 'cache'.
(Smalltalk at: #Owner) instVarNamed: 'cache' put: (Smalltalk at: #InClassSide) new.
[holder new spin: [(1 to: %(count)d) collect: [:each | (Smalltalk at: #OnRunningStack) new]]]
    forkAt: 11 named: 'spinner'.
(Delay forMilliseconds: 100) wait.
(Smalltalk at: #Becoming) first becomeForward: (Smalltalk at: #Transformed) new.
say value: 'ready'.
gate wait"""

# The subscriptions that Cuis makes itself are all weak.
CUIS = {"unlock": "", "add_class_variable": "addClassVarName:", "registry": "ActiveModel",
        "subscribe": "when: item identityHash printString asSymbol"
                     " evaluate: (MessageSend receiver: item selector: #yourself)"}
PHARO = {"unlock": "beWritableObject;", "add_class_variable": "addClassVarNamed:", "registry": "Announcer",
         "subscribe": "when: Announcement send: #yourself to: item"}


def paths(daemon, pid, class_name):
    return daemon.http.get(f"/api/v1/vms/{pid}/heap", paths=class_name).ok().json()


def only_path(daemon, pid, class_name, instances=COUNT):
    reply = paths(daemon, pid, class_name)
    assert [(each["instances"], each["bytes"]) for each in reply["paths"]] == [(instances, instances * OBJECT_BYTES)], \
        reply
    assert reply["unreachable_bytes"] == 0
    return reply["paths"][0]["steps"]


def retained(daemon, pid, **query):
    """Bytes by stack."""
    text = daemon.http.get(f"/api/v1/vms/{pid}/heap", retained=1, format="raw", **query).ok().text
    return {tuple(stack.split(";")): int(size) for stack, size in (line.rsplit(" ", 1) for line in text.splitlines())}


def below(stacks, *steps):
    return sum(size for stack, size in stacks.items() if stack[:len(steps)] == steps)


@pytest.mark.parametrize("options", [pytest.param(JITTED, id="jitted"),
                                     pytest.param(INTERPRETED, id="interpreted", marks=needs_pharo_12)])
def test_each_kind_of_leak_is_named_by_its_first_path(daemon, spawn, real_vm, script_command, options):
    script = LEAKS % {"classes": " ".join(CLASSES), "count": COUNT, "half": COUNT // 2,
                      **(CUIS if real_vm.runs_cuis else PHARO)}
    pid = spawn(script_command(real_vm, script, options=options)).wait_for("ready").pid
    daemon.wait_for_vm(pid)
    collection = ["OrderedCollection.array", "Array[]"]
    assert only_path(daemon, pid, "InClassVariable") == ["Holder.Kept", *collection]
    assert only_path(daemon, pid, "InGlobal") == ["Smalltalk.Cache", *collection]
    closure = "BlockClosure[]" if real_vm.runs_cuis else "FullBlockClosure[]"
    assert only_path(daemon, pid, "InClosure") == ["Smalltalk.Handler", closure, *collection]
    assert only_path(daemon, pid, "OnStack") == ["Process worker", "Holder>>hold:until:", *collection]
    assert only_path(daemon, pid, "OnDeepStack") == ["Process diver", "Holder>>holdDeep:until:", *collection]
    assert only_path(daemon, pid, "OnRunningStack") == ["Process spinner", "Holder>>spin:", "Array[]"]
    steps = only_path(daemon, pid, "InRegistry")
    assert steps[:2] == ["Smalltalk.Events", "ActiveModel.actionMap" if real_vm.runs_cuis else "Announcer.registry"]
    assert only_path(daemon, pid, "Named") == ["Smalltalk.AlsoNamed", "Array[]", "Array[]", *collection]
    assert only_path(daemon, pid, "Transformed", 1) == ["Smalltalk.Becoming", "Array[]"]

    for name in ("Weak", "WeakKey"):
        reply = paths(daemon, pid, name)
        assert (reply["paths"], reply["unreachable_instances"], reply["unreachable_bytes"]) == (
            [], COUNT, COUNT * OBJECT_BYTES)
    assert [(each["steps"], each["instances"]) for each in paths(daemon, pid, "InList")["paths"]] == [
        (["Smalltalk.Chain", "InList.next", "… InList.next"], 9997), (["Smalltalk.Chain"], 1),
        (["Smalltalk.Chain", "InList.next"], 1), (["Smalltalk.Chain", "InList.next", "InList.next"], 1)]
    assert "subclasses are not counted" in paths(daemon, pid, "Absent")["notes"][0]
    assert only_path(daemon, pid, "InLiteral", 1)[:3] == [
        "Smalltalk.Holder", "Holder class.[class]", "Metaclass.methodDict"]
    assert only_path(daemon, pid, "InClassSide", 1) == ["Smalltalk.Owner", "Owner class.cache"]

    stacks = retained(daemon, pid)
    assert stacks["Holder.Kept", *collection] == COUNT * OBJECT_BYTES
    assert stacks["Process diver", "Holder>>holdDeep:until:", *collection] == COUNT * OBJECT_BYTES
    assert below(stacks, "Smalltalk.Chain") == 10000 * OBJECT_BYTES
    assert stacks["[several holders]", "Shared"] == COUNT * OBJECT_BYTES
    # The block leads to the metaclass and its methods, but so does the class.
    assert below(stacks, "Smalltalk.Stray") < 300
    assert ("Smalltalk.Left", *collection) not in stacks
    assert below(stacks, "Smalltalk.Vault") > 0 and "hunter2" not in repr(stacks)


# Nearly all that it allocates is garbage of the same classes, and it never asks for a collection.
AUDIT = """| audit |
audit := Object subclass: #Audit instanceVariableNames: '' classVariableNames: '' poolDictionaries: '' category: 'X'.
audit %(add_class_variable)s 'Log'.
#('init Log := Dictionary new'
  'note: i Log at: i put: (Array with: (String new: 200) with: i printString)'
  'render 1 to: 150 do: [:j | Array with: (String new: 200) with: j printString]'
  'run: first 1 to: 20 do: [:i | self render. self note: first + i]'
) do: [:source | audit compileSilently: source classified: 'x'].
audit new init.
0 to: 1000000 by: 20 do: [:first |
    audit new run: first.
    first = 2000 ifTrue: [say value: 'ready'].
    first > 2000 ifTrue: [(Delay forMilliseconds: 15) wait]]"""


def test_a_leak_is_named_amid_garbage(daemon, spawn, real_vm, script_command):
    vm = spawn(script_command(real_vm, AUDIT % (CUIS if real_vm.runs_cuis else PHARO))).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    first = paths(daemon, vm.pid, "String" if real_vm.runs_cuis else "ByteString")["paths"][0]
    assert first["steps"] == ["Audit.Log", "Dictionary.array", "Array[]", "Association.value", "Array[]"]
    assert first["instances"] >= 2 * 2000


# The VM blocks in a read, and has made next to nothing since the collection.
COLLECTED = """| kept |
kept := (1 to: 50) collect: [:each | [Semaphore new wait] fork].
Object compileSilently: 'sink: depth then: block
    ^depth = 0 ifTrue: [block value] ifFalse: [self sink: depth - 1 then: block]' classified: 'x'.
nil sink: 2000 then: [
    3 timesRepeat: [Smalltalk garbageCollect. (Delay forMilliseconds: 20) wait].
    Smalltalk garbageCollect.
    say value: 'ready'.
    StdIOReadStream stdin next]"""


def test_what_the_collector_has_just_kept_is_reachable(daemon, spawn, real_vm, script_command):
    vm = spawn(script_command(real_vm, COLLECTED), stdin=subprocess.PIPE).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    counted = daemon.http.get(f"/api/v1/vms/{vm.pid}/heap").ok().json()["bytes"]
    stacks = retained(daemon, vm.pid)
    assert 0 <= counted - sum(stacks.values()) < 4096
    assert below(stacks, "[changed while read]") == 0


EPHEMERONS = """| define table |
define := [:name | (Object << name slots: {#key. #other}; package: 'X') install].
#(OfLiveKey OfDeadKey OfChainedKey LiveKey DeadKey) do: define.
table := Smalltalk at: #Table put: (Array new: 3).
Smalltalk at: #TheKey put: (Array with: (Array with: (Array with: (Array with: (Smalltalk at: #LiveKey) new)))).
Smalltalk at: #Doomed put: (Smalltalk at: #DeadKey) new.
[| live value |
    live := (Smalltalk at: #TheKey) first first first first.
    value := (Smalltalk at: #OfLiveKey) new instVarAt: 1 put: live; yourself.
    table at: 1 put: (WeakKeyAssociation key: value value: (Smalltalk at: #OfChainedKey) new).
    table at: 2 put: (WeakKeyAssociation key: live value: value).
    table at: 3 put: (WeakKeyAssociation key: (Smalltalk at: #Doomed)
        value: ((Smalltalk at: #OfDeadKey) new instVarAt: 1 put: (Smalltalk at: #Doomed); yourself))] value.
Smalltalk garbageCollect.
Smalltalk at: #Doomed put: nil.
say value: 'ephemerons ', WeakKeyAssociation isEphemeronClass printString.
say value: 'ready'.
StdIOReadStream stdin next"""


@needs_pharo_12
def test_an_ephemeron_holds_its_value_only_while_its_key_lives(daemon, spawn, real_vm, script_command):
    vm = spawn(script_command(real_vm, EPHEMERONS), stdin=subprocess.PIPE).wait_for("ready")
    assert "ephemerons true" in vm.output()
    daemon.wait_for_vm(vm.pid)
    for name in ("OfLiveKey", "OfChainedKey"):
        assert only_path(daemon, vm.pid, name, 1) == ["Smalltalk.Table", "Array[]", "WeakKeyAssociation.value"]
    # The way through its own value is shorter, and would explain nothing.
    assert only_path(daemon, vm.pid, "LiveKey", 1) == ["Smalltalk.TheKey", *["Array[]"] * 4]
    for name in ("DeadKey", "OfDeadKey"):
        reply = paths(daemon, vm.pid, name)
        assert (reply["paths"], reply["unreachable_instances"]) == ([], 1)


# The list's head changes all the time, and so do the table's slots.
BUSY = """Object subclass: Link [ | next a | next: other [ next := other ] ]
Object subclass: Passing [ | a b | ]
Object subclass: Main [ | head table |
    main [
        table := Array new: 50000.
        1 to: table size do: [:i | table at: i put: Passing new. head := Link new next: head].
        System printLine: 'ready'.
        [true] whileTrue: [
            1 to: table size do: [:i |
                table at: i put: Passing new.
                Array new: 20.
                i \\\\ 100 = 0 ifTrue: [head := Link new next: head].
                i \\\\ 2000 = 0 ifTrue: [Processor relinquishProcessorForMicroseconds: 1000]]] ]
]"""


def test_a_heap_that_changes_gives_only_true_paths(daemon, spawn, real_vm, make_image):
    vm = spawn(real_vm.command(make_image(BUSY, flags=real_vm.image_flags(JITTED)))).wait_for("ready")
    daemon.wait_for_vm(vm.pid)

    def instances_by_path(class_name):
        """From the last activation on. At any instant, one may have the table or the newest objects at hand."""
        found = Counter()
        for path in paths(daemon, vm.pid, class_name)["paths"]:
            if path["steps"][0] != "[changed while read]":
                last_method = max(index for index, step in enumerate(path["steps"]) if ">>" in step)
                found[" ".join(path["steps"][last_method + 1:])] += path["instances"]
        return found

    for _ in range(3):
        links = instances_by_path("Link")
        assert all(re.fullmatch(r"(Main.head)?( ?(… )?Link.next)*", path) for path in links), links
        assert links.total() >= 50000
        passing = instances_by_path("Passing")
        assert set(passing) <= {"Main.table Array[]", "Array[]", ""} and passing[""] <= 2, passing
        assert 25000 <= passing.total() <= 50002


def test_a_vm_that_does_nothing_but_allocate_gets_an_answer(daemon, spawn, real_vm, make_image):
    """It scavenges thousands of times a second, and fills eden faster than that can be copied."""
    vm = spawn(real_vm.command(make_image("""Object subclass: Kept [ | a b | ]
        Object subclass: Main [ | kept |
            main [ kept := Kept new. System printLine: 'ready'. [true] whileTrue: [Array new: 20] ] ]""",
                                          flags=real_vm.image_flags(JITTED)))).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    assert only_path(daemon, vm.pid, "Kept", 1)[-1] == "Main.kept"


@pytest.fixture
def leaking(daemon, spawn, any_real_vm, cuis_command):
    script = """Smalltalk at: #Kept put: ((1 to: 9000) collect: [:each | String new: 1000]).
        Smalltalk at: '<b>\x1b[31m;x' asSymbol put: (Array with: (ByteArray new: 5000000)).
        say value: 'ready'. StdIOReadStream stdin next.
        Smalltalk at: #More put: (ByteArray new: 3000000).
        say value: 'grown'. StdIOReadStream stdin next"""
    vm = spawn(cuis_command(any_real_vm, script), stdin=subprocess.PIPE).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    return vm


def test_the_client_prints_paths_and_writes_profiles_that_compare(daemon, leaking, tmp_path):
    def heap(*arguments, **options):
        return daemon.ctl("heap", "-p", leaking.pid, *arguments, **options)

    lines = heap("--paths", "String", "--rows", 1).stdout.splitlines()
    assert lines[-2].split() == ["9,072,000", ANY, "9,000", "Smalltalk.Kept", ">", "Array[]"]
    assert "more paths; --rows or --json shows them" in lines[-1]
    assert "Smalltalk.<b>\\x1B[31m;x > Array[]" in heap("--paths", "ByteArray").stdout
    reply = daemon.http.get(f"/api/v1/vms/{leaking.pid}/heap", paths="String")
    Description(daemon.http).check("GET", f"/api/v1/vms/{leaking.pid}/heap", reply)
    assert json.loads(heap("--paths", "String", "--json").stdout)["paths"][0] == reply.json()["paths"][0]

    assert "bytes are unreachable" in heap("--retained", "-o", tmp_path / "before.pprof").stderr
    leaking.stdin.write(b"\n")
    leaking.stdin.flush()
    leaking.wait_for("grown")
    heap("--retained", "-o", tmp_path / "after.speedscope.json")
    change = daemon.ctl("diff", tmp_path / "before.pprof", tmp_path / "after.speedscope.json").stdout
    assert "ranked by share, not by bytes" in change
    assert "Smalltalk.More" in change
    assert heap("--retained", "--focus", "Smalltalk.Kept", "-f", "raw", "-o", "-").stdout.splitlines() == [
        "Smalltalk.Kept 72016", "Smalltalk.Kept;Array[] 9072000"]

    for arguments, message in ((["--paths", "Strng"], "the image has no class 'Strng'"),
                               (["--paths", ""], "--paths needs the name of a class"),
                               (["--paths", "String", "--growth", "1"], "give only one of"),
                               (["--retained", "--json"], "--json does not apply"),
                               (["-f", "raw"], "--format applies only to --retained")):
        failed = heap(*arguments, check=False)
        assert failed.returncode != 0 and message in failed.stderr
    assert daemon.http.get(f"/api/v1/vms/{leaking.pid}/heap", format="raw").status == 400
    # These were abbreviations of --pid and --rows before there was --paths or --retained.
    assert "more classes" in daemon.ctl("heap", "--p", leaking.pid, "--r", 1).stdout


def test_another_user_gets_no_holders(daemon, leaking, user):
    for query in ({"paths": "String"}, {"retained": 1}):
        assert daemon.http_as(user).get(f"/api/v1/vms/{leaking.pid}/heap", **query).status == 404


def children(pid):
    return [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def reader_of(daemon, vm):
    """The daemon's parser that has the VM's memory open."""
    (spawner,) = children(daemon.pid)
    for pid in children(spawner):
        with contextlib.suppress(OSError):  # it has just ended
            if any(os.readlink(fd) == f"/proc/{vm.pid}/mem" for fd in Path(f"/proc/{pid}/fd").iterdir()):
                if "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text():
                    return pid
    return None


def test_the_work_is_done_by_a_confined_child_whose_end_is_reported(daemon, spawn, any_real_vm, make_image):
    """Full collections spoil every reading, so the child stays until something ends it."""
    vm = spawn(any_real_vm.command(make_image("""Object subclass: Main [ | kept |
        main [ kept := Array new: 1000000. 1 to: kept size do: [:i | kept at: i put: (Array new: 1)].
            System printLine: 'ready'. [true] whileTrue: [System garbageCollect] ] ]"""))).wait_for("ready")
    daemon.wait_for_vm(vm.pid)

    def start():
        client = spawn(daemon.ctl_command("heap", "-p", vm.pid, "--paths", "Array"))
        return client, wait_until(lambda: reader_of(daemon, vm), "the child")

    client, child = start()
    status = Path(f"/proc/{child}/status").read_text()
    assert "Uid:\t65534\t65534" in status and "CapEff:\t0000000000000000" in status
    assert re.search(rf"Max data size +{4 << 30} ", Path(f"/proc/{child}/limits").read_text())
    os.kill(child, signal.SIGKILL)
    assert client.wait(10) == 1 and "it was killed, or ran out of memory" in client.output()

    client, _ = start()
    client.kill()
    wait_until(lambda: not reader_of(daemon, vm), "the child to end with its client")

    client, _ = start()
    vm.kill()
    assert client.wait(10) == 1 and "the VM has ended" in client.output()
    wait_until(lambda: not reader_of(daemon, vm), "the child to end with the VM")
