"""heap: objects by class, and the classes that grow."""

import json
import os
import signal
import subprocess

import pytest

from support.evidence import ASSOCIATION_LEAK
from support.processes import pause
from support.scenes import needs_jit

pytestmark = pytest.mark.shares_daemon

# The VM blocks in a read, so nothing runs while it is counted. Its answers are gathered before any is printed.
COUNTED = """| classes counts |
classes := Array streamContents: [:all | Smalltalk allBehaviorsDo: [:each | all nextPut: each]].
counts := Array new: classes size.
Smalltalk garbageCollect.
say value: 'ready'.
StdIOReadStream stdin next.
1 to: classes size do: [:i | counts at: i put: (classes at: i) allInstances size].
classes with: counts do: [:class :count | say value: class name, '=', count printString].
say value: 'done'"""

# What saying, reading and allInstances make themselves. Context is Pharo's name for MethodContext.
DISTURBED = {"Array", "String", "MethodContext", "Context", "BlockClosure"}

# Most pauses are too short for a count, which the next collection then spoils. Every fifth leaves time on any machine.
LEAK = """Object subclass: Leaked [ | next a b | next: other [ next := other ] ]
Object subclass: Bystander [ | a | ]
Object subclass: Main [ | leaked kept ring |
    main [
        kept := Array new: 100000.
        1 to: kept size do: [:i | kept at: i put: Bystander new].
        ring := Array new: 20000.
        System printLine: 'ready'.
        1 to: 1000000 do: [:turn |
            1 to: 500 do: [:i | leaked := Leaked new next: leaked].
            1 to: ring size do: [:i | ring at: i put: (Array new: 6)].
            %s.
            Processor relinquishProcessorForMicroseconds: (turn \\\\ 5 = 0 ifTrue: [100000] ifFalse: [2000])] ]
]"""


def take(daemon, pid, **query):
    return daemon.http.get(f"/api/v1/vms/{pid}/heap", **query).ok().json()


def by_name(heap):
    return {each["name"]: each for each in heap["classes"]}


def test_counts_equal_the_image_s_own(daemon, spawn, real_vm, script_command):
    vm = spawn(script_command(real_vm, COUNTED), stdin=subprocess.PIPE).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    heap = json.loads(daemon.ctl("heap", "-p", vm.pid, "--json").stdout)
    vm.stdin.write(b"\n")
    vm.stdin.flush()
    lines = vm.wait_for("done").output().splitlines()
    own = {name: int(count) for name, _, count in (line.partition("=") for line in lines) if count.isdigit()}

    largest = [each["name"] for each in heap["classes"] if each["name"] not in DISTURBED][:20]
    most_numerous = sorted(own.keys() - DISTURBED, key=own.get)[-20:]
    assert len(largest) == len(most_numerous) == 20
    names = {*largest, *most_numerous}
    assert {name: by_name(heap)[name]["instances"] for name in names} == {name: own[name] for name in names}
    assert by_name(heap)["Association"]["bytes"] == 24 * own["Association"]
    assert heap["bytes"] == sum(each["bytes"] for each in heap["classes"])
    assert heap["notes"] == ["Garbage that has not been collected yet is counted too."]


@pytest.mark.parametrize("collection", ["nil", "System garbageCollect"])
def test_counts_hold_while_objects_move(daemon, spawn, real_vm, make_image, collection):
    vm = spawn(real_vm.command(make_image(LEAK % collection))).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    leaked = []
    for _ in range(15):
        heap = take(daemon, vm.pid)
        assert by_name(heap)["Bystander"] == {"name": "Bystander", "instances": 100000, "bytes": 1600000}
        assert len(heap["notes"]) == 1, heap["notes"]
        leaked.append(by_name(heap)["Leaked"]["instances"])
    assert leaked == sorted(leaked)


def test_a_planted_leak_is_first_among_far_more_garbage(daemon, spawn, real_vm, make_image):
    vm = spawn(real_vm.command(make_image(LEAK % "System garbageCollect"))).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    heap = json.loads(daemon.ctl("heap", "-p", vm.pid, "--growth", "2", "--json").stdout)
    first = heap["classes"][0]
    assert first["name"] == "Leaked", heap
    assert first["bytes_grown"] == 32 * first["instances_grown"] > 0
    assert "Bystander" not in by_name(heap)
    assert heap["full_collections"] > 0 and "just after a full collection" in heap["notes"][0]


@needs_jit
def test_a_leak_in_a_real_image_is_first_in_the_table(daemon, spawn, real_vm, script_command):
    vm = spawn(script_command(real_vm, ASSOCIATION_LEAK)).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    heading, table = daemon.ctl("heap", "-p", vm.pid, "--growth", "1.5").stdout.split("\n\n")
    assert "garbage" in heading.lower()
    assert table.splitlines()[1].split()[-1] == "Association", table


def test_the_stand_in_through_the_client(daemon, start_stand_in):
    pid = start_stand_in().pid
    daemon.wait_for_vm(pid)
    heap = take(daemon, pid)
    assert by_name(heap)["StandInProcess"] == {"name": "StandInProcess", "instances": 5, "bytes": 5 * 48}
    text = daemon.ctl("heap", "-p", pid, "--rows", "2").stdout
    assert "Garbage that has not been collected yet is counted too." in text
    assert f"... and {len(heap['classes']) - 2} more classes" in text
    assert "No class grew." in daemon.ctl("heap", "-p", pid, "--growth", "0.1").stdout
    pause(pid)
    assert take(daemon, pid)["classes"] == heap["classes"]


def test_another_user_gets_nothing(daemon, spawn, subject, user, other_user):
    pid = spawn([subject.executable, *subject.arguments], user=user).wait_for("ready").pid
    vm = daemon.wait_for_vm(pid)
    assert daemon.http_as(user).get(f"/api/v1/vms/{pid}/heap").ok().json()["classes"]
    for name in (pid, vm["id"]):
        for query in ({}, {"growth": 0.1}):
            assert daemon.http_as(other_user).get(f"/api/v1/vms/{name}/heap", **query).status == 404
    refused = daemon.ctl("heap", "-p", pid, user=other_user, check=False)
    assert (refused.returncode, refused.stdout) == (1, "")


def test_growth_refuses_a_bad_duration_and_notices_the_vm_s_end(daemon, start_stand_in, spawn):
    pid = start_stand_in().pid
    daemon.wait_for_vm(pid)
    for duration in ("soon", "0", "2d"):
        reply = daemon.http.get(f"/api/v1/vms/{pid}/heap", growth=duration)
        assert reply.status == 400 and "growth" in reply.json()["error"]
    client = spawn(daemon.ctl_command("heap", "-p", pid, "--growth", "1h")).wait_for("watching")
    os.kill(pid, signal.SIGKILL)
    assert client.wait(60) == 1


def test_a_heap_that_is_gone_gets_an_answer_that_says_so(sanitized_daemon, start_stand_in):
    pid = start_stand_in("--damage", "unmapped").pid
    sanitized_daemon.sample(pid, 100)
    assert "A part of the heap made no sense, and is left out." in take(sanitized_daemon, pid)["notes"]


def test_a_scrambled_heap_gives_sums_that_agree(sanitized_daemon, start_stand_in):
    pid = start_stand_in("--damage", "random").pid
    sanitized_daemon.sample(pid, 100)
    for _ in range(10):
        heap = take(sanitized_daemon, pid)
        assert heap["instances"] == sum(each["instances"] for each in heap["classes"])
    assert take(sanitized_daemon, pid, growth=0.1)["full_collections"] == 0
