"""--detail in dump, top, and the modes that take their stacks in other ways than the timer does."""

import json
import os
import subprocess

import pytest

from support.processes import wait_until

pytestmark = pytest.mark.shares_daemon

# It waits for its standard input. Then the time goes to line 3 of `work`, and the bytes to its line 4.
SCENE = """| shape big gate |
{sign}
shape := Object subclass: #Shape instanceVariableNames: '' classVariableNames: '' poolDictionaries: '' category: 'X'.
big := shape subclass: #Big instanceVariableNames: '' classVariableNames: '' poolDictionaries: '' category: 'X'.
#('await: gate
    self yourself.
    gate wait.
    ^gate'
'nest: gate
    #(1) do: [:each | each yourself].
    #(1) do: [:each |
        each yourself.
        self await: gate].
    ^gate'
'down: depth
    depth = 0 ifTrue: [^self work].
    ^(self down: depth - 1) + 1'
'work
    self yourself.
    self count.
    self allocate.
    ^1'
'count 1 to: 300000 do: [:i | i + 1]'
'allocate 1 to: 100 do: [:i | Array new: 100]'
'live
    StdIOReadStream stdin next.
    [true] whileTrue: [self down: 3]'
) do: [:source | shape compile: source classified: 'x'].
gate := Semaphore new.
[big new nest: gate] newProcess name: 'big'; priority: Processor activePriority + 1; resume.
[shape new nest: gate] newProcess name: 'plain'; priority: Processor activePriority + 1; resume.
say value: 'ready'.
big new live"""

CUIS_AUTHOR = "Utilities classPool at: #AuthorName put: 'st-spy'; at: #AuthorInitials put: 'st'."

# Innermost first.
WAITING = ["Big(Shape)>>await: (line 3)", "[2] in Big(Shape)>>nest: (line 5)", "Big(Shape)>>nest: (line 3)"]
OF_A_PLAIN_SHAPE = [frame.replace("Big(Shape)", "Shape") for frame in WAITING]
LISTENING = "Big(Shape)>>live (line 2)"
WORKING = ["Big(Shape)>>down: (line 2)", *["Big(Shape)>>down: (line 3)"] * 3, "Big(Shape)>>live (line 3)"]


@pytest.fixture
def start_scene(daemon, script_command, spawn):
    def start(vm):
        command = script_command(vm, SCENE.format(sign=CUIS_AUTHOR * vm.runs_cuis))
        process = spawn(command, stdin=subprocess.PIPE, bufsize=0).wait_for("ready")
        daemon.wait_for_vm(process.pid)
        return process

    return start


def of_shape(frames):
    return [frame for frame in frames if "Shape" in frame]


def frames_by_process(dump):
    return {"running" if each["state"] == "running" else each["name"]: of_shape(each["frames"])
            for each in dump["processes"]}


def dump_until(daemon, vm, holds, *flags):
    """On a busy machine, a dump may come before the texts do."""
    def attempt():
        dump = json.loads(daemon.ctl("dump", "-p", vm.pid, "--json", *flags).stdout)
        return "has not been read" not in str(dump["notes"]) and holds(frames_by_process(dump)) and dump

    return wait_until(attempt, "a dump")


def check_dumps_of_the_waiting(daemon, vm):
    def dump(*flags):
        return dump_until(daemon, vm, lambda frames: frames.get("running"), *flags)

    plain, detailed = dump(), dump("--detail", "all")
    assert frames_by_process(detailed)["big"] == WAITING
    assert frames_by_process(detailed)["plain"] == OF_A_PLAIN_SHAPE
    assert frames_by_process(detailed)["running"] == [LISTENING]
    assert not [note for note in detailed["notes"] if "Shape" in note]
    assert frames_by_process(plain)["big"] == ["Shape>>await:", "[] in Shape>>nest:", "Shape>>nest:"]
    with_blocks = frames_by_process(dump("--detail", "block"))
    assert with_blocks["big"] == ["Shape>>await:", "[2] in Shape>>nest:", "Shape>>nest:"]
    assert plain.keys() == detailed.keys() and plain["notes"] == []
    assert {each["label"] for each in plain["processes"]} == {each["label"] for each in detailed["processes"]}

    dump("--detail", "all")
    stored = dump("--at", "now", "--detail", "line")
    assert frames_by_process(stored) == frames_by_process(plain)
    assert stored["notes"] == ["History keeps dumps without receivers, blocks and lines, so these frames have none."]


def check_wall_time(daemon, vm):
    def with_all_details():
        """One that joins others has, at first, what was read for those."""
        profile = daemon.profile(vm.pid, seconds=0.2, **wall, detail="all")
        return set(of_shape(profile.frames)) == {LISTENING, *WAITING, *OF_A_PLAIN_SHAPE} and profile

    wall = {"mode": "wall", "by": "process"}
    plain = daemon.start_recording(pid=vm.pid, **wall)
    daemon.start_recording(pid=vm.pid, **wall, detail="all")
    profile = wait_until(with_all_details, "a recording with all details")
    assert profile.where(lambda stack: of_shape(stack) == WAITING[::-1] and stack[-1] == "[waiting]").total, profile
    assert set(of_shape(plain.stop().frames)) == {"Shape>>live", "Shape>>await:", "[] in Shape>>nest:", "Shape>>nest:"}
    daemon.delete_recordings()


def check_top(daemon, vm):
    def table():
        polled = daemon.http.get("/api/v1/top", pid=vm.pid, detail="all", rate=999, delay=0.2, window=0.4, poll=1)
        table = polled.ok().json()
        assert not [row for row in table["methods"] if "Shape" in row["name"] and "(pc " in row["name"]]
        totals = {row["name"]: row["total"] for row in table["methods"]}
        return table["samples"]["taken"] > 50 and totals.keys() >= {*WORKING} and (table, totals)

    table, totals = wait_until(table, "a table with lines")
    # A sample has three frames at that line.
    assert totals["Big(Shape)>>down: (line 3)"] <= table["samples"]["taken"] / 999 + 0.001
    assert "Big(Shape)" in [row["name"] for row in table["classes"]]
    top = ("top", "-p", vm.pid, "--detail", "line", "--delay", 0.2, "--filter", "shape", "-n", 1)
    wait_until(lambda: "Shape>>work (line 3)\n" in daemon.ctl(*top).stdout, "the client's table")


def test_each_view_has_the_receivers_blocks_and_lines_of_a_known_scene(daemon, real_vm, start_scene):
    vm = start_scene(real_vm)
    check_dumps_of_the_waiting(daemon, vm)
    check_wall_time(daemon, vm)

    vm.stdin.write(b"x")
    dump_until(daemon, vm, lambda frames: frames.get("running", [])[1:] == ["Big(Shape)>>work (line 3)", *WORKING],
               "--detail", "all")
    check_top(daemon, vm)
    allocations = daemon.start_recording(pid=vm.pid, mode="alloc", detail="all").wait_for_samples(20).stop()
    allocating = allocations.where(lambda stack: "Big(Shape)>>allocate (line 1)" in stack)
    assert allocating.count(*WORKING[::-1], "Big(Shape)>>work (line 4)") > 0.9 * allocating.total > 0, allocations


def test_a_dump_says_why_a_method_has_no_lines(daemon, any_real_vm, start_scene):
    vm = start_scene(any_real_vm)
    image = daemon.wait_for_vm(vm.pid)["image"]
    os.truncate(image.removesuffix("image") + "changes", 0)
    dump = dump_until(daemon, vm, lambda frames: frames.get("big"), "--detail", "line")
    assert [frame.partition(" (")[2][:3] for frame in frames_by_process(dump)["big"]] == ["pc "] * 3
    assert [note for note in dump["notes"] if "has no lines, because the file ends before its source does" in note]


def test_a_wrong_detail_is_named(daemon, start_stand_in):
    pid = daemon.wait_for_vm(start_stand_in("--nap", 10).pid)["pid"]
    for path, query in ((f"vms/{pid}/dump", {}), ("top", {"pid": pid})):
        reply = daemon.http.get(f"/api/v1/{path}", detail="lines", **query)
        assert reply.status == 400 and "no detail 'lines'" in reply.json()["error"]
    for command in ("dump", "top"):
        result = daemon.ctl(command, "-p", pid, "--detail", "lines", check=False)
        assert result.returncode == 2 and "no detail 'lines'" in result.stderr
