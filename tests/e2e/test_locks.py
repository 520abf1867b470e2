"""Who waits for whom, and deadlocks, in Cuis and Pharo 12: in `dump`, in history, in /metrics and on the page."""

import json
import re
import subprocess
import time

import pytest

from support.openapi import Description
from support.page import drive, serving_the_page
from support.paths import ROOT
from support.processes import wait_until

LOCKS = (ROOT / "tests/workloads/locks.st").read_text()
CONTENDED = (ROOT / "tests/workloads/contended.st").read_text()

# Each cycle from its least name on, and how many are stuck behind it.
DEADLOCKS = {("pair-1", "pair-2"): 22, ("mixed-1", "mixed-2"): 0, ("ring-1", "ring-2", "ring-3"): 0,
             ("sub-1", "sub-2"): 0, ("itself",): 0}
LOCK, SIGNAL, TIMED_LOCK, TIMED_SIGNAL = (True, False), (False, False), (True, True), (False, True)
WAITS = {
    "pair-1": ("Mutex", "pair-2", LOCK), "pair-2": ("Mutex", "pair-1", LOCK),
    "behind": ("Mutex", "pair-1", LOCK), "far behind": ("Mutex", "behind", LOCK),
    "mixed-1": ("Semaphore", "mixed-2", LOCK), "mixed-2": ("Monitor", "mixed-1", LOCK),
    "ring-1": ("Monitor", "ring-2", LOCK), "ring-2": ("Semaphore", "ring-3", LOCK), "ring-3": ("Mutex", "ring-1", LOCK),
    "sub-1": ("Monitor", "sub-2", LOCK), "sub-2": ("Mutex", "sub-1", LOCK),
    "itself": ("Semaphore", "itself", LOCK),
    "twice in Mutex": ("Delay", None, SIGNAL), "after twice in Mutex": ("Mutex", "twice in Mutex", LOCK),
    "twice in Monitor": ("Delay", None, SIGNAL), "after twice in Monitor": ("Monitor", "twice in Monitor", LOCK),
    "in Semaphore": ("Semaphore", None, SIGNAL), "after Semaphore": ("Semaphore", "in Semaphore", LOCK),
    "left Monitor": ("Monitor", None, SIGNAL), "entered Monitor": ("Mutex", "left Monitor", LOCK),
    "after Monitor": ("Monitor", "entered Monitor", LOCK),
    "permit 2": ("Mutex", "no permit", LOCK), "no permit": ("Semaphore", None, LOCK),
    "patient": ("Mutex", "impatient", LOCK), "impatient": ("Semaphore", "patient", TIMED_SIGNAL),
    "watched": ("Mutex", "unwatched", TIMED_LOCK), "unwatched": ("Mutex", "watched", LOCK),
    "after suspended": ("Mutex", "suspended", LOCK), "after ended": ("Monitor", None, LOCK),
    "unwound": ("Mutex", "after unwound", LOCK), "after unwound": ("Semaphore", None, LOCK),
    "sleeper": ("Delay", None, SIGNAL), "consumer": ("SharedQueue", None, SIGNAL),
    "after queue": ("SharedQueue", "in queue", LOCK), "listener": ("Socket", None, TIMED_SIGNAL),
}


def take_dump(daemon, pid, **query):
    return daemon.http.get(f"/api/v1/vms/{pid}/dump", **query).ok().json()


def waits(dump, names):
    processes = dump["processes"]
    return {each["name"]: (wait["class"], None if wait["held_by"] is None else processes[wait["held_by"]]["name"],
                           (wait["is_lock"], wait["has_timeout"]))
            for each in processes if each["name"] in names and (wait := each.get("waits_for"))}


def deadlocks(dump):
    found = {}
    for cycle, behind in zip(dump["deadlocks"], dump["behind_deadlocks"], strict=True):
        names = [dump["processes"][index]["name"] for index in cycle]
        first = names.index(min(names))
        found[tuple(names[first:] + names[:first])] = len(behind)
    return found


def ids(dump):
    return sorted((each["id"], each["name"], each["priority"]) for each in dump["processes"])


def gauge(http, name, pid):
    values = re.findall(rf'^{name}{{.*pid="{pid}".*}} (\S+)$', http.get("/metrics").ok().text, re.MULTILINE)
    return float(values[0]) if values else None


def go_on(process, until):
    process.stdin.write(b"x")
    process.stdin.flush()
    process.wait_for(until)


def check_text(daemon, pid):
    text = daemon.ctl("dump", "-p", pid).stdout
    assert text.split("\n\n")[1].startswith("Deadlock of ") and text.count("\nDeadlock of ") == len(DEADLOCKS)
    plain = re.sub(r" \(id \d+\)", "", text)
    pair = plain.split("Deadlock of 2 Processes, with 22 more stuck behind it:\n")[1].split("\n\n")[0]
    assert sorted(pair.splitlines()) == ['  "pair-1" waits for a Mutex held by "pair-2"',
                                         '  "pair-2" waits for a Mutex held by "pair-1"']
    for name, line in {"far behind": 'waits for a Mutex held by "behind"', "sleeper": "waits for a Delay",
                       "left Monitor": "waits for a signal in a Monitor",
                       "no permit": "waits for a Semaphore whose holder is not known",
                       "impatient": 'waits, with a timeout, for a Semaphore held by "patient"'}.items():
        holds = "  holds what another waits for\n" * any(holder == name for _, holder, _ in WAITS.values())
        assert f'\nProcess "{name}", priority 45, waiting\n{holds}  {line}\n    ' in plain
    (holder_id,) = re.findall(r'held by "behind" \(id (\d+)\)', text)
    assert f'"behind", priority 45, waiting\n  holds what another waits for (id {holder_id})\n' in text

    waiting = 'waits for a Mutex held by "pair-2"'
    grouped = daemon.ctl("dump", "-p", pid, "--group").stdout
    assert (text.count(waiting), grouped.count(waiting)) == (22, 3)
    members = r"(Process, priority 44, .*\n){5}\.\.\. and 15 more\n"
    assert re.search(r"\n20 Processes with the same stack:\n" + members, grouped)


def test_every_wait_and_deadlock_is_named_live_and_in_history(start_daemon, spawn, real_vm, script_command, user,
                                                              other_user):
    daemon = start_daemon("--dump-interval", "off")
    vm = spawn(script_command(real_vm, LOCKS, user=user), user=user, stdin=subprocess.PIPE).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    assert gauge(daemon.http, "stspy_vm_deadlocks", vm.pid) is None

    reply = daemon.http.get(f"/api/v1/vms/{vm.pid}/dump", group=1).ok()
    Description(daemon.http).check("GET", f"/api/v1/vms/{vm.pid}/dump", reply)
    first = reply.json()
    assert waits(first, WAITS) == WAITS
    assert (deadlocks(first), first["may_lack_deadlocks"], first["notes"]) == (DEADLOCKS, False, [])
    assert all(("waits_for" in each) == (each["state"] == "waiting") for each in first["processes"])
    assert sorted(sum(first["groups"], [])) == list(range(len(first["processes"])))
    assert len({each["id"] for each in first["processes"]} - {0}) == len(first["processes"])
    check_text(daemon, vm.pid)
    assert not any(each["id_is_inferred"] for each in take_dump(daemon, vm.pid)["processes"])

    assert gauge(daemon.http_as(user), "stspy_vm_deadlocks", vm.pid) == len(DEADLOCKS)
    assert gauge(daemon.http, "stspy_vm_deadlocked_processes", vm.pid) == 10 + 22
    assert gauge(daemon.http_as(other_user), "stspy_vm_deadlocks", vm.pid) is None

    go_on(vm, "scavenged")
    moved = take_dump(daemon, vm.pid)
    assert (ids(moved), waits(moved, WAITS)) == (ids(first), WAITS)

    # After a full collection, one Process allocates without pause inside a Semaphore.
    go_on(vm, "busy")
    expected = {**WAITS, "after hog": ("Semaphore", "hog", LOCK)}
    busy = wait_until(lambda: waits(dump := take_dump(daemon, vm.pid), expected) == expected and
                      deadlocks(dump) == DEADLOCKS and dump, "a dump that fits between two scavenges")
    assert [each for each in ids(busy) if "hog" not in each[1]] == ids(first)

    vm.close()
    daemon.stop()
    daemon = start_daemon("--dump-interval", "off", state_dir=daemon.state_dir)
    past = json.loads(daemon.ctl("dump", "-p", vm.pid, "--at", first["time"], "--group", "--json", user=user).stdout)
    fields = ("processes", "deadlocks", "behind_deadlocks", "may_lack_deadlocks", "groups")
    assert past["from_history"] and [past[field] for field in fields] == [first[field] for field in fields]


def test_periodic_dumps_find_deadlocks_for_the_page(start_daemon, public, spawn, any_real_vm, script_command):
    daemon = serving_the_page(start_daemon, public, "--dump-interval", "1s")
    vm = spawn(script_command(any_real_vm, LOCKS), stdin=subprocess.PIPE).wait_for("ready")
    vm_id = daemon.wait_for_vm(vm.pid)["id"]
    wait_until(lambda: gauge(daemon.http, "stspy_vm_deadlocks", vm.pid) == len(DEADLOCKS), "the gauge to rise")
    wait_until(lambda: deadlocks(take_dump(daemon, vm.pid, at="now")) == DEADLOCKS, "history to have them")
    drive(daemon, f"vm={vm_id}&tab=processes", """
        const pair = page.locator(".deadlock", { hasText: "Deadlock of 2 Processes, with 22 more stuck behind it" });
        await pair.getByText("pair-1 waits for a Mutex held by pair-2").waitFor();
        assert.equal(await page.locator(".deadlock").count(), 5);
        await page.getByText("20 Processes wait for a Mutex held by pair-2, which is deadlocked").waitFor();
        await page.getByText("after suspended waits for a Mutex held by suspended, which is suspended").waitFor();

        const unnamed = page.locator(".process", { hasText: "priority 44" });
        await unnamed.getByText("and 19 more").waitFor();
        await page.getByRole("checkbox", { name: "Group" }).uncheck();
        await unnamed.nth(19).waitFor();
        assert.equal(inUrl("group"), "0");

        await pair.getByRole("link", { name: "pair-2" }).first().click();
        await page.locator(".process[open] .frames", { hasText: "Mutex>>critical:" }).waitFor();
        assert.deepEqual(await page.locator(".process summary strong").allTextContents(), ["pair-2"]);

        await page.goto(`${origin}/#vm=${args.vm}&tab=processes&at=${Date.now() / 1000}`);
        await button("‹ Earlier").waitFor();
        await pair.waitFor();
        await unnamed.getByText("and 19 more").waitFor();
    """, vm=vm_id)


@pytest.mark.shares_daemon
def test_contention_is_no_deadlock(daemon, spawn, real_vm, script_command):
    vm = spawn(script_command(real_vm, CONTENDED)).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    end, held = time.monotonic() + 3, 0
    while time.monotonic() < end:
        dump = take_dump(daemon, vm.pid)
        assert dump["deadlocks"] == []
        held += sum(each.get("waits_for", {}).get("held_by") is not None for each in dump["processes"])
    assert held and gauge(daemon.http, "stspy_vm_deadlocks", vm.pid) in (0, None)


TWO_LOCKS = """| a b pause nap kept |
a := %s. b := Mutex new.
pause := [(Delay forMilliseconds: 30) wait]. nap := [(Delay forSeconds: 3000) wait].
Object compileSilently: 'down: n do: block n = 0 ifTrue: [^block value]. ^(self down: n - 1 do: block) yourself'
    classified: 'x'.
kept := {[%s] forkAt: 45 named: 'one'.
    [b critical: [(Delay forMilliseconds: 300) wait. a critical: []]] forkAt: 45 named: 'two'}.
(Delay forMilliseconds: 500) wait.
say value: 'ready'.
Semaphore new wait"""
SOON, BOTH = "(Duration milliSeconds: 20)", "[a critical: [pause value. b critical: []]]"


@pytest.mark.shares_daemon
@pytest.mark.parametrize("lock, statements, note", [
    pytest.param("Mutex new", f"nap valueWithin: {SOON} onTimeout: {BOTH}", "a timeout may yet end it", id="handler"),
    pytest.param("Mutex new", f"[nap ensure: {BOTH}] valueWithin: {SOON} onTimeout: []", "a timeout may yet end it",
                 id="unwinding"),
    pytest.param("Semaphore forMutualExclusion", "a critical: [pause value. nil down: 1500 do: [b critical: []]]",
                 "A truncated stack may be inside any Semaphore", id="deep")])
def test_a_deadlock_that_cannot_be_told_is_not_denied(daemon, spawn, real_vm, script_command, lock, statements, note):
    vm = spawn(script_command(real_vm, TWO_LOCKS % (lock, statements))).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    dump = take_dump(daemon, vm.pid)
    assert waits(dump, ["one"]) == {"one": ("Mutex", "two", LOCK)}
    assert dump["may_lack_deadlocks"] and note in " ".join(dump["notes"])
    assert gauge(daemon.http, "stspy_vm_deadlocks", vm.pid) is None


# No Squeak image was at hand. These have its variables, and the primitives through which it queues on the Mutex itself.
SQUEAK_MUTEXES = """LinkedList subclass: Mutex [ | owner |
    enter [ <primitive: 186> ]
    exit [ <primitive: 185> ]
    critical: block [ self enter. block value. self exit ] ]
Mutex subclass: Monitor [ | defaultQueue queueDict queuesMutex nestingLevel | ]
Object subclass: Main [ | mutex monitor gate |
    main [
        mutex := Mutex new. monitor := Monitor new. gate := Semaphore new.
        [mutex critical: [gate wait. monitor critical: [nil]]] forkAt: 60 named: 'one'.
        [monitor critical: [mutex critical: [nil]]] forkAt: 60 named: 'two'.
        gate signal.
        System printLine: 'ready'.
        [true] whileTrue: [Processor relinquishProcessorForMicroseconds: 20000] ] ]"""

# Squeak waits in `critical:` itself, and not in a block of it.
SQUEAK_SEMAPHORES = """| a b |
Semaphore compileSilently: 'critical: block self wait. ^block ensure: [self signal]' classified: 'x'.
a := Semaphore forMutualExclusion. b := Semaphore forMutualExclusion.
[a critical: [(Delay forMilliseconds: 20) wait. b critical: []]] forkAt: 45 named: 'one'.
[b critical: [(Delay forMilliseconds: 20) wait. a critical: []]] forkAt: 45 named: 'two'.
(Delay forMilliseconds: 200) wait.
say value: 'ready'.
Semaphore new wait"""


@pytest.mark.shares_daemon
def test_locks_that_are_made_as_squeak_s_are(daemon, spawn, any_real_vm, make_image, script_command):
    for command, classes in ((any_real_vm.command(make_image(SQUEAK_MUTEXES)), ("Monitor", "Mutex")),
                             (script_command(any_real_vm, SQUEAK_SEMAPHORES), ("Semaphore", "Semaphore"))):
        vm = spawn(command).wait_for("ready")
        daemon.wait_for_vm(vm.pid)
        dump = take_dump(daemon, vm.pid)
        assert waits(dump, ("one", "two")) == {"one": (classes[0], "two", LOCK), "two": (classes[1], "one", LOCK)}
        assert deadlocks(dump) == {("one", "two"): 0}


@pytest.mark.shares_daemon
def test_what_is_not_known_is_null(daemon, start_stand_in):
    """The stand-in's waiter is on a list that is no Semaphore."""
    pid = daemon.wait_for_vm(start_stand_in("--nap", 10).pid)["pid"]
    dump = take_dump(daemon, pid)
    assert waits(dump, ["stand-in waiter"]) == {"stand-in waiter": (None, None, SIGNAL)}
    assert (dump["deadlocks"], gauge(daemon.http, "stspy_vm_deadlocks", pid)) == ([], 0)
    assert "waits for" not in daemon.ctl("dump", "-p", pid).stdout
    assert daemon.http.get(f"/api/v1/vms/{pid}/dump", group="perhaps").status == 400
