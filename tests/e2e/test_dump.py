"""dump: every Smalltalk Process of a VM that is busy, idle, blocked or stopped."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import cuis, vms
from support.processes import pause, run, wait_until
from support.subjects import stand_in_stacks

pytestmark = pytest.mark.shares_daemon

CONDITIONS = ("busy", "idle", "blocked", "stopped")

FULL_BLOCKS = """Process subclass: Worker [ ]
Object subclass: Main [ | gate kept |
    main [
        gate := Semaphore new.
        kept := Array new: 9.
        [self await: 3] forkAt: 60 named: 'old waiter'.
        kept at: 1 put: ([self nap] forkAt: 55 named: 'napper').
        kept at: 2 put: ([nil] forkAt: 55 named: 'ended').
        kept at: 3 put: (Process new setBlock: [nil] priority: 30 name: 'unborn').
        (Worker new setBlock: [self await: 0] priority: 58 name: 'of a subclass') resume.
        System garbageCollect.
        [self await: 1] forkAt: 50 named: 'young waiter'.
        [nil] forkAt: 10 named: 'starved'.
        System printLine: 'ready'.
        [true] whileTrue: [self %s] ]
    await: depth [ depth = 0 ifTrue: [gate wait] ifFalse: [self await: depth - 1] ]
    nap [ Processor activeProcess suspend ]
    busy [ 1 to: 1000 do: [:i | Array new: 20] ]
    idle [ Processor relinquishProcessorForMicroseconds: 1000 ]
    blocked [ System printLine: 'more than a pipe holds' ]
]"""

WAITER = ("[] in Main>>main", "Process>>run")
PARKED = [
    ("starved", 10, "runnable", ("Process>>run",)),
    ("old waiter", 60, "waiting", ("Main>>await:",) * 4 + WAITER),
    ("of a subclass", 58, "waiting", ("Main>>await:", *WAITER)),
    ("young waiter", 50, "waiting", ("Main>>await:",) * 2 + WAITER),
    ("napper", 55, "suspended", ("Main>>nap", *WAITER)),
    ("unborn", 30, "suspended", ("Process>>run",)),
]

CUIS = """| gate kept |
gate := Semaphore new.
kept := OrderedCollection new.
kept add: ([#(1) do: [:each | gate wait]] newProcess name: 'waiter'; priority: 60; resume; yourself).
kept add: ([Processor activeProcess suspend] newProcess name: 'napper'; priority: 60; resume; yourself).
kept add: ([] newProcess name: 'unborn'; yourself).
kept add: ([] newProcess name: 'ended'; priority: 60; resume; yourself).
kept add: ([gate wait] newProcess name: 'killed'; priority: 60; resume; yourself).
kept last terminate.
Processor activeProcess name: 'script'.
say value: 'ready'.
[true] whileTrue: [%s]"""
CUIS_LOOPS = {"busy": "100 factorial printString", "idle": "gate wait", "blocked": "say value: 'too much for a pipe'"}


def take(daemon, pid):
    return daemon.http.get(f"/api/v1/vms/{pid}/dump").ok().json()


def rows(dump):
    return [(each["name"], each["priority"], each["state"], tuple(each["frames"])) for each in dump["processes"]]


def named(dump, name):
    (process,) = (each for each in dump["processes"] if each["name"] == name)
    return process


def start(spawn, command, condition):
    if condition != "blocked":
        return spawn(command).wait_for("ready")
    process = spawn(command, stdout=subprocess.PIPE)
    wait_until(lambda: "pipe_write" in Path(f"/proc/{process.pid}/wchan").read_text(), "the pipe to fill")
    return process


def dumps(daemon, process, condition, count=8):
    daemon.wait_for_vm(process.pid)
    taken = 0
    while taken < count:
        if condition == "stopped":
            pause(process.pid)
        dump = take(daemon, process.pid)
        if condition == "stopped":
            assert "State:\tT" in Path(f"/proc/{process.pid}/status").read_text()
            os.kill(process.pid, signal.SIGCONT)
            time.sleep(0.02)  # or the next stop finds it where this one did
            # SIGSTOP can land where the VM is between two states, and the dump must then say so.
            if any("within a collection" in note for note in dump["notes"]) or \
                    dump["processes"][0]["frames"][-1].startswith("[incomplete"):
                continue
        assert dump["notes"] == [], dump
        assert [each["state"] for each in dump["processes"]].count("running") == 1, dump
        assert not any(each["native_frames"] for each in dump["processes"][1:])
        taken += 1
        yield dump


def check_blocked(running):
    native = running["native_frames"]
    assert any("pipe_write" in frame for frame in native), native
    assert any(frame.startswith("primitiveFile") for frame in native), native


@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_full_block_image_gives_exactly_its_processes(daemon, spawn, real_vm, make_image, condition):
    loop = "busy" if condition == "stopped" else condition
    process = start(spawn, real_vm.command(make_image(FULL_BLOCKS % loop)), condition)
    tops = []
    for dump in dumps(daemon, process, condition):
        running = dump["processes"][0]
        assert rows(dump)[1:] == PARKED
        assert (running["priority"], running["frames"][-2:]) == (40, ["Main>>main", "UndefinedObject>>startUp"])
        tops += running["frames"] + running["native_frames"]
        if condition == "blocked":
            check_blocked(running)
    assert f"Main>>{loop}" in tops
    assert ("[idle]" in tops) == (condition == "idle")


@pytest.mark.parametrize("condition", CONDITIONS)
def test_cuis_gives_its_own_processes_and_the_planted_ones(daemon, spawn, real_vm, cuis_command, condition):
    process = start(spawn, cuis_command(real_vm, CUIS % CUIS_LOOPS.get(condition, CUIS_LOOPS["busy"])), condition)
    running = []
    for dump in dumps(daemon, process, condition):
        assert named(dump, "waiter")["state"] == "waiting"
        assert named(dump, "waiter")["frames"] == ["[] in UndefinedObject>>DoIt", "SequenceableCollection>>do:",
                                                   "[] in UndefinedObject>>DoIt", cuis.FIRST_CONTEXT]
        assert named(dump, "napper")["state"] == named(dump, "unborn")["state"] == "suspended"
        assert {"ended", "killed"}.isdisjoint(each["name"] for each in dump["processes"])
        assert all(each["frames"][-1] == cuis.FIRST_CONTEXT for each in dump["processes"]), dump
        assert any("Delay class>>runTimerEventLoop" in each["frames"] for each in dump["processes"]), dump
        assert cuis.SCRIPT_METHOD in named(dump, "script")["frames"]
        running.append(dump["processes"][0])
    if condition == "idle":
        assert any("[idle]" in each["native_frames"] for each in running), running
    else:
        assert any(each["name"] == "script" for each in running), running
    if condition == "blocked":
        check_blocked(running[0])


CHURN = """Object subclass: Main [ | gate ring resting |
    rest [ resting := true. 1 to: 100000 do: [:i | Processor yield]. resting := nil ]
    main [
        gate := Semaphore new.
        ring := Array new: 50000.
        1 to: 300 do: [:i | [self await: 10] forkAt: 60 named: 'waiter'].
        [[true] whileTrue: [self left. %s]] forkAt: 40 named: 'left'.
        [[true] whileTrue: [self right]] forkAt: 40 named: 'right'.
        System printLine: 'ready'.
        gate wait ]
    await: depth [ depth = 0 ifTrue: [gate wait] ifFalse: [self await: depth - 1] ]
    left [ 1 to: ring size do: [:i | ring at: i put: (Array new: 3). i \\\\ 500 = 0 ifTrue: [Processor yield]] ]
    right [ resting == nil ifTrue: [1 to: 2000 do: [:i | Array new: 3]]. Processor yield ]
]"""


def count_whole_dumps(daemon, process, count):
    daemon.wait_for_vm(process.pid)
    whole = 0
    for _ in range(count):
        dump = take(daemon, process.pid)
        waiters = [row for row in rows(dump) if row[0] == "waiter"]
        assert waiters == 300 * [("waiter", 60, "waiting", ("Main>>await:",) * 11 + WAITER)], dump["notes"]
        for name, other in (("left", "right"), ("right", "left")):
            assert not any(row[0] == name and f"Main>>{other}" in row[3] for row in rows(dump))
        if not any("may be missing" in note for note in dump["notes"]):
            whole += 1
            assert len(dump["processes"]) == 303
    return whole


def test_a_vm_that_only_collects_and_switches_still_gives_its_old_processes(daemon, spawn, real_vm, make_image):
    count_whole_dumps(daemon, spawn(real_vm.command(make_image(CHURN % "nil"))).wait_for("ready"), 1)


def test_collections_and_switches_lose_no_process_and_mix_no_stacks(daemon, spawn, real_vm, make_image):
    """It only switches for some milliseconds now and then, so that there is time for the young objects."""
    image = make_image(CHURN % "self rest")
    assert count_whole_dumps(daemon, spawn(real_vm.command(image)).wait_for("ready"), 20) >= 15


def test_a_stack_past_the_limit_ends_in_a_mark(daemon, spawn, any_real_vm, make_image):
    source = (FULL_BLOCKS % "busy").replace("await: 3", "await: 20000")
    process = spawn(any_real_vm.command(make_image(source))).wait_for("ready")
    daemon.wait_for_vm(process.pid)
    assert named(take(daemon, process.pid), "old waiter")["frames"] == ["Main>>await:"] * 1024 + ["[truncated]"]


def test_pharo_names_its_processes_in_a_slot_of_its_own(daemon, spawn, any_real_vm, public):
    """It lives for a moment only, so it is given a full pipe to block on."""
    command = any_real_vm.command(vms.copy_image("Pharo", public.new_folder()), "--list")
    run(command)  # in its first run, the image only saves itself
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with open(reader, "rb"), open(writer, "wb", buffering=0) as pipe:
        while pipe.write(bytes(4096)):
            pass
        os.set_blocking(writer, True)
        process = spawn(command, stdout=pipe)
        wait_until(lambda: "pipe_write" in Path(f"/proc/{process.pid}/wchan").read_text(), "Pharo to block")
        daemon.wait_for_vm(process.pid)
        dump = take(daemon, process.pid)
    assert any("Finalization" in each["name"] for each in dump["processes"]), dump


@pytest.mark.parametrize("nap", ["0", "50"])
def test_the_stand_in_through_the_client(daemon, start_stand_in, nap):
    pid = start_stand_in("--nap", nap).pid
    daemon.wait_for_vm(pid)
    dump = json.loads(daemon.ctl("dump", "-p", pid, "--json").stdout)
    assert rows(dump)[2:] == [
        ("stand-in waiter", 50, "waiting", ("StandInSleeper>>await", "StandInSleeper>>live")),
        ("stand-in sleeper", 20, "suspended", ("StandInSleeper>>rest", "StandInSleeper>>live")),
    ]
    assert named(dump, "stand-in worker")["frames"][-4:] == list(stand_in_stacks()[0][3::-1])
    assert named(dump, "stand-in helper")["frames"][-1] == "StandInHelper>>help"
    assert 'Process "stand-in waiter", priority 50, waiting\n' in daemon.ctl("dump", "-p", pid).stdout


@pytest.mark.parametrize("damage", ["cyclic", "random", "unmapped"])
def test_a_damaged_heap_gets_an_answer_that_says_so(sanitized_daemon, start_stand_in, damage):
    pid = start_stand_in("--damage", damage).pid
    sanitized_daemon.sample(pid, 100)
    dump = take(sanitized_daemon, pid)
    frames = [frame for each in dump["processes"] for frame in each["frames"]]
    assert dump["notes"] or any(frame.startswith(("[incomplete", "[truncated")) for frame in frames), dump


def test_a_vm_without_symbols_is_refused_with_the_cure(daemon, spawn, stand_in, public):
    stripped = public.new_folder() / "stripped"
    run(["strip", "-o", stripped, stand_in])
    pid = spawn([stripped]).wait_for("ready").pid
    daemon.wait_for_vm(pid)
    reply = daemon.http.get(f"/api/v1/vms/{pid}/dump")
    assert reply.status == 422 and "stripped" in reply.json()["error"]
