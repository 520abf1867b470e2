"""What `top` and recordings say of waiting Processes, of Processes with no name, and of VMs that come and go."""

import gzip
import json
import re
import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.openapi import Description
from support.processes import threads_named, wait_until
from support.terminal import Terminal

# None has a name, and only the last has an identity hash. The three sleepers cannot be told apart.
UNNAMED = """| gate |
gate := Semaphore new.
Smalltalk at: #Kept put: gate.
Object compileSilently: 'spinA [[(Delay forMilliseconds: 1) wait. 1 to: 1000000 do: [:i | i]] repeat] forkAt: 30'
    classified: 'x'.
Object compileSilently: 'spinB [[(Delay forMilliseconds: 1) wait. 1 to: 1000000 do: [:i | i]] repeat] forkAt: 30'
    classified: 'x'.
Object compileSilently: 'sleepOn: gate ^[gate wait] newProcess priority: 45; resume; yourself' classified: 'x'.
Object compileSilently: 'bareHash <primitive: 75>' classified: 'x'.
nil spinA; spinB.
3 timesRepeat: [nil sleepOn: gate].
say value: 'hash ', (nil sleepOn: gate) bareHash printString.
(Delay forMilliseconds: 100) wait.
say value: 'ready'.
[(Delay forMilliseconds: 700) wait. Smalltalk garbageCollect] repeat"""


def poll(http, **query):
    return http.get("/api/v1/top", poll=1, **query).ok().json()


def poll_until(http, holds, what, **query):
    return wait_until(lambda: holds(table := poll(http, **query)) and table, what)


def recording_count(http):
    return http.get("/api/v1/status").ok().json()["recordings"]


def unique_image():
    return f"Shop-{uuid.uuid4().hex[:8]}.image"


def test_equal_polls_of_one_user_share_a_table(shared_daemon, start_stand_in, user, other_user):
    vm = start_stand_in(user=user)
    shared_daemon.wait_for_vm(vm.pid)
    own, other = shared_daemon.http_as(user), shared_daemon.http_as(other_user)
    query = {"all": 1, "delay": 0.1, "window": 60}
    assert poll(own, **query)["seconds"] == 0
    first = poll_until(own, lambda table: table["samples"]["taken"] > 20, "samples", **query)
    assert "StandIn>>spin" in [row["name"] for row in first["methods"]]
    assert poll(own, limit=1, **query)["samples"]["taken"] >= first["samples"]["taken"]
    assert recording_count(own) == 1
    assert not poll_until(other, lambda table: table["seconds"], "a table", **query)["vms"]
    Description(own).check("GET", "/api/v1/top", own.get("/api/v1/top", poll=1, **query))
    assert "either polled or streamed" in own.get("/api/v1/top", poll=1, stream=1, all=1).json()["error"]

    replies = [other.get("/api/v1/top", poll=1, image=f"none-{each}", delay=60) for each in range(40)]
    assert replies[30].status == 200 and "too many different live tables" in replies[-1].json()["error"]
    other.post("/api/v1/recordings", all=1, seconds=0.01).ok()


def test_top_shows_the_waiting_processes_that_a_recording_does(daemon, start_stand_in, cleanup, tmp_path):
    vm = start_stand_in()
    daemon.wait_for_vm(vm.pid)
    recorded = daemon.record("-p", vm.pid, "-d", "0.4", "--mode", "wall", "--by", "process")
    top = ("top", "-p", vm.pid, "-i", "--delay", "0.3")
    table = json.loads(daemon.ctl(*top, "--view", "processes", "-n", "2", "--json").stdout.splitlines()[-1])
    rows = {row["label"]: row for row in table["processes"]}
    roots = {stack[0] for stack in recorded.stacks}
    assert set(rows) - {"No Smalltalk Process"} == roots - {"No Smalltalk Process"}
    for name, state in ("waiter (priority 50)", "waiting"), ("sleeper (priority 20)", "suspended"):
        row = rows[f"Process stand-in {name}"]
        assert row["state"] == state and list(row["states"]) == [state]
        assert row["total"] == pytest.approx(table["seconds"], rel=0.35)
    assert set(rows["Process stand-in worker (priority 40)"]["states"]) >= {"running"}
    assert {row["name"]: row["own"] for row in table["methods"]}["StandInSleeper>>await"] > 0
    description = Description(daemon.http)
    description.validate({"$ref": "#/components/schemas/Top"}, table)

    wait_until(lambda: not threads_named(daemon.pid, "st-spy-procs"), "the reader of Processes to end")
    terminal = Terminal(tmp_path, daemon.ctl_command(*top))
    cleanup.callback(terminal.close)
    terminal.wait_for("StandIn>>spin")
    assert not threads_named(daemon.pid, "st-spy-procs")
    terminal.press("3")
    terminal.wait_for(lambda screen: re.search(r"stand-in waiter \(priority 50\)  \[waiting \d+%\]", screen))
    terminal.press("1")
    wait_until(lambda: not threads_named(daemon.pid, "st-spy-procs"), "the reader of Processes to end again")


def test_processes_with_no_name_have_one_label_everywhere(shared_daemon, real_vm, script_command, spawn):
    daemon = shared_daemon
    vm = spawn(script_command(real_vm, UNNAMED)).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    hash_ = re.search(r"hash (\d+)", vm.output())[1]
    spinners = {f"Process (priority 30) from [] in Object>>spin{letter}" for letter in "AB"}
    sleepers = "Process (priority 45) from [] in Object>>sleepOn:"
    hashed = f"Process #{hash_} (priority 45) from [] in Object>>sleepOn:"
    in_dump = {*spinners, hashed, *(f"{sleepers}, {each} of 3 alike" for each in (1, 2, 3))}

    def whole_dump(*flags):
        """A VM that switches this often does not always give the running Process's stack."""
        return wait_until(lambda: "[incomplete" not in (text := daemon.ctl("dump", "-p", vm.pid, *flags).stdout)
                          and "may be missing" not in text and text, "a whole dump")

    def dumped():
        processes = json.loads(whole_dump("--json"))["processes"]
        return sorted(each["label"] for each in processes if each["priority"] in (30, 45) and not each["name"])

    assert dumped() == sorted(in_dump)
    busy = poll_until(daemon.http, lambda table: table["samples"]["taken"] > 150, "samples", pid=vm.pid, window=60)
    assert spinners <= {row["label"] for row in busy["processes"] if row["name"] == "" and row["id"] == 0}
    every = poll_until(daemon.http, lambda table: table["seconds"] > 1.5, "a table", pid=vm.pid, mode="wall",
                       by="process")
    counts = {row["label"]: row["at_least"] for row in every["processes"]}
    assert [counts[label] for label in (*spinners, hashed, sleepers)] == [1, 1, 1, 3]

    text = daemon.ctl("top", "-p", vm.pid, "-i", "--view", "processes", "--rows", 50, "-n", 1).stdout
    assert f"{sleepers}, 3 or more alike  [waiting" in text and f"{hashed}  [waiting" in text
    assert "Note: Processes with no name and no #hash share a row" in text
    recording = daemon.start_recording(pid=vm.pid, mode="wall", by="process").wait_for_samples(500)
    profile = recording.stop(by="process")
    assert any("share the root of their priority" in note for note in recording.notes())
    assert {*spinners, hashed, sleepers} <= {f"{stack[0]} from {stack[2]}" for stack in profile.stacks if stack[2:]}
    assert dumped() == sorted(in_dump)
    text = whole_dump()
    headings = re.findall(r"^(Process(?: #\d+)?), priority (\d+), \w+, (from .*)", text, re.MULTILINE)
    assert in_dump <= {f"{who} (priority {priority}) {origin}" for who, priority, origin in headings}


@pytest.mark.parametrize("kind", ["image", "label", "all"])
def test_a_recording_names_the_vms_that_end_and_start(shared_daemon, start_stand_in, user, kind):
    image, http = unique_image(), shared_daemon.http_as(user)
    target = {"image": [image], "label": [f"app={image}"], "all": True}[kind]

    def start():
        vm = start_stand_in("--image", f"/srv/{image}", "--nap", 5, user=user, env={"ST_SPY_LABELS": f"app={image}"})
        shared_daemon.wait_for_vm(vm.pid)
        return vm

    ending, staying = start(), start()
    query = {kind: 1 if kind == "all" else target[0]}
    path = "/api/v1/recordings/" + http.post("/api/v1/recordings", by="vm", **query).ok().json()["id"]
    # The kernel rounds a process's start down to 10 ms.
    assert wait_until(lambda: (state := http.get(path).json())["elapsed"] > 0.05 and state, "a moment")["notes"] == []
    ending.close()
    wait_until(lambda: http.get(path).json()["notes"], "a note while it runs")
    restarted = start()
    stopped = http.post(path + "/stop").ok().json()
    assert (stopped["target"], stopped["by"]) == ({kind: target}, ["vm"])
    when = r"at \d{4}-\d\d-\d\d \d\d:\d\d:\d\d ?[+-]\d\d:\d\d \([\d.]+ .?s into the recording\)\."
    ended, started = stopped["notes"]
    assert re.fullmatch(rf"VM {image} \(pid {ending.pid}\) ended {when}", ended)
    assert re.fullmatch(rf"VM {image} \(pid {restarted.pid}\) started {when}", started)
    assert staying.poll() is None

    assert http.get(path + "/calltree").json()["notes"] == [ended, started]
    for name in http.get("/api/v1/status").json()["formats"]:
        reply = http.get(path + "/profile", format=name).ok()
        assert reply.headers.get_all("St-Spy-Note") == [ended, started]
        body = gzip.decompress(reply.body) if reply.body.startswith(b"\x1f\x8b") else reply.body
        # Folded stacks have no place for a note.
        assert (ended.encode() in body) == (name != "raw"), name
    http.delete(path).ok()


def test_record_and_top_by_image_say_that_the_vm_ended(shared_daemon, start_stand_in, spawn, tmp_path):
    image = unique_image()
    vm = start_stand_in("--image", f"/srv/{image}")
    shared_daemon.wait_for_vm(vm.pid)
    record = spawn(shared_daemon.ctl_command("record", "--image", image, "-o", tmp_path / "out.txt", "-f", "raw"))
    top = spawn(shared_daemon.ctl_command("top", "--image", image, "--delay", "0.1", "--window", "0.2"))
    record.wait_for("recording pid")
    top.wait_for("StandIn>>spin")
    vm.close()
    note = f"VM {image} (pid {vm.pid}) ended at "
    record.wait_for(f"pid {vm.pid} ({image}) has ended; the recording goes on").send_signal(signal.SIGINT)
    assert record.wait(60) == 0 and f"note: {note}" in record.output()
    # It stays after the VM's samples have left the window.
    wait_until(lambda: re.search(rf"No VM\n.*\nNote: {re.escape(note)}", top.output()), "a table with no VM")


def test_polls_that_race_leave_one_table_whose_window_keeps_its_length(daemon, start_stand_in):
    vm = start_stand_in()
    daemon.wait_for_vm(vm.pid)
    query = {"pid": vm.pid, "delay": 0.1, "window": 0.5, "mode": "wall", "by": "process"}

    def poll_until_sampled(_):
        return poll_until(daemon.http, lambda table: table["seconds"] > 0.25, "a table", **query)

    with ThreadPoolExecutor(8) as pool:
        assert all(table["processes"] for table in pool.map(poll_until_sampled, range(8)))
    wait_until(lambda: poll(daemon.http, **query) and recording_count(daemon.http) == 1, "the others to go")

    time.sleep(0.6)
    late = poll(daemon.http, **query)
    time.sleep(0.1)
    after = poll(daemon.http, **query)
    assert after["seconds"] == pytest.approx(after["time"] - late["time"], abs=0.01)
