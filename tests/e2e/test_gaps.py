"""Times that the daemon did not see, and the means of a range, through the API and the client.
tests/unit/store/test_gaps.c has the other reasons."""

import gzip
import json
import math
import re
import signal
import time
from datetime import datetime

import pytest

from support.openapi import Description
from support.paths import built
from support.processes import cpu_seconds, let_run, wait_until
from support.scenes import needs_jit, needs_opensmalltalk

# The API gives times to the millisecond.
ROUNDING = 0.001


def get(daemon, path, start, end, **query):
    return daemon.http.get(f"/api/v1/{path}", from_=f"{start:.3f}", to=f"{end:.3f}", **query)


def gaps_in(daemon, start, end, **query):
    gaps = get(daemon, "timeline", start, end, **query).ok().json()["gaps"]
    return [gap for gap in gaps if gap["to"] > start and gap["from"] < end]


def observed_in(tree):
    return tree["to"] - tree["from"] - tree["unobserved"]


def cores_of(tree):
    return sum(node[2] for node in tree["nodes"]) / tree["rate"] / observed_in(tree)


@needs_jit
@needs_opensmalltalk
def test_a_stop_and_a_kill_are_gaps_and_not_idle_time(daemon, busy_command, spawn, tmp_path):
    vm = spawn(busy_command).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    start = math.ceil(time.time())
    time.sleep(start - time.time())
    let_run(vm.pid, 0.5)
    stopping = time.time()
    assert daemon.stop() == 0
    stopped = time.time()
    time.sleep(2)
    starting = time.time()
    daemon.start_again()
    started = time.time()
    let_run(vm.pid, 0.5)
    end = math.ceil(time.time())
    time.sleep(end - time.time())

    reply = get(daemon, "timeline", start, end, pid=vm.pid).ok()
    Description(daemon.http).check("GET", "/api/v1/timeline", reply)
    timeline = reply.json()
    (gap,) = timeline["gaps"]
    assert (gap["reason"], gap["partial"]) == ("off", False)
    assert stopping - ROUNDING < gap["from"] < stopped and starting < gap["to"] < started
    observed = end - start - (gap["to"] - gap["from"])

    reply = get(daemon, "calltree", start, end, pid=vm.pid).ok()
    Description(daemon.http).check("GET", "/api/v1/calltree", reply)
    tree = reply.json()
    assert observed_in(tree) == pytest.approx(observed, abs=0.003)
    assert timeline["means"]["cpu"] == pytest.approx(cores_of(tree), rel=0.002)
    (note,) = tree["notes"]
    times = re.search(r"was not running from (.{19}) to (.{19})", note).groups()
    for text, moment in zip(times, (gap["from"], gap["to"])):
        assert 0 <= moment - datetime.fromisoformat(text).timestamp() <= 1
    for name in daemon.http.get("/api/v1/status").json()["formats"]:
        reply = get(daemon, "profile", start, end, pid=vm.pid, format=name).ok()
        assert reply.headers.get_all("St-Spy-Note") == [note]
        body = gzip.decompress(reply.body) if reply.body.startswith(b"\x1f\x8b") else reply.body
        assert name == "raw" or b"was not running" in body, name
    result = daemon.ctl("record", "-p", vm.pid, "--from", start, "--to", end, "-o", tmp_path / "profile.pb.gz")
    assert note in result.stderr and note in daemon.ctl("report", tmp_path / "profile.pb.gz").stdout
    assert get(daemon, "calltree", start, stopping - 2 * ROUNDING, pid=vm.pid).ok().json()["notes"] == []

    # A query writes all that there is. What follows it is lost, as is the VM's end.
    writing = time.time()
    vm_id = daemon.http.get("/api/v1/vms", past=1, pid=vm.pid).ok().json()[0]["id"]
    let_run(vm.pid, 0.3)
    killing = time.time()
    daemon.stop(signal.SIGKILL)
    vm.close()
    restarting = time.time()
    daemon.start_again()
    (gap,) = gaps_in(daemon, end, time.time(), pid=vm.pid)
    assert gap["reason"] == "crash" and writing - 0.5 < gap["from"] < killing and gap["to"] > restarting
    inside = get(daemon, "calltree", killing, restarting, pid=vm.pid).ok().json()
    assert inside["nodes"] == [] and observed_in(inside) == pytest.approx(0, abs=0.002)
    assert "was not running" in inside["notes"][0]
    assert get(daemon, "timeline", killing, restarting, pid=vm.pid).ok().json()["means"]["cpu"] is None
    result = daemon.ctl("record", "--vm", vm_id, "--last", "1h", "-f", "raw", "-o", "-")
    assert result.stderr.count("was not running") == 2 and "before it began" not in result.stderr
    assert json.loads(daemon.ctl("list", "--past", "--json", "--vm", vm_id).stdout)[0]["is_end_unknown"] is True

    unknown = get(daemon, "calltree", killing, restarting, vm="no-such-vm")
    assert unknown.status == 404 and "was not running" in unknown.json()["error"]
    before = get(daemon, "calltree", 1e9, 1e9 + 60, pid=vm.pid)
    assert before.status == 404 and "before it began" in before.json()["error"]
    assert "not running" not in before.json()["error"]


def test_what_a_frozen_daemon_lost_is_spread_over_the_time(start_daemon, start_stand_in):
    daemon = start_daemon("--rate", 9999)
    vm = start_stand_in()
    daemon.wait_for_vm(vm.pid)
    let_run(vm.pid, 0.2)
    start, spent = time.time(), cpu_seconds(vm.pid)
    timed = daemon.start_recording(pid=vm.pid, rate=9999, seconds=3)
    daemon.freeze()
    frozen = time.time()
    let_run(vm.pid, 3.5)
    thawing = time.time()
    daemon.thaw()
    daemon.vms()
    end, spent = time.time(), cpu_seconds(vm.pid) - spent

    (gap,) = gaps_in(daemon, start, end, pid=vm.pid)
    assert (gap["reason"], gap["partial"]) == ("frozen", True)
    assert gap["from"] - ROUNDING < frozen and gap["to"] + ROUNDING > thawing
    tree = get(daemon, "calltree", start, end, pid=vm.pid).ok().json()
    assert tree["samples"]["lost"] > 9999
    assert cores_of(tree) * observed_in(tree) == pytest.approx(spent, rel=0.15)
    (note,) = tree["notes"]
    assert "was frozen" in note and "not running" not in note
    cores = get(daemon, "timeline", math.ceil(frozen), math.ceil(end), pid=vm.pid).ok().json()["cpu"]
    assert min(cores[:-1]) > 0 and max(cores) < 1.2

    # A recording that ran out meanwhile gets its part of the loss.
    recorded = timed.stop().total
    began = timed.progress()["started"]
    same = get(daemon, "calltree", began, began + 3, pid=vm.pid).ok().json()
    assert recorded == pytest.approx(sum(node[2] for node in same["nodes"]), rel=0.1)


def test_a_vm_that_dies_while_the_daemon_is_frozen_ends_when_it_was_last_seen(start_daemon, start_stand_in):
    daemon = start_daemon("--rate", 9999)
    vm, brief = start_stand_in(), start_stand_in("--nap", 1000)
    vm_id = daemon.wait_for_vm(vm.pid)["id"]
    daemon.wait_for_vm(brief.pid)
    start = time.time()
    wall = daemon.start_recording(pid=vm.pid, mode="wall", by="process")
    wall_path = f"/api/v1/recordings/{wall.progress()['id']}/profile"
    timed = daemon.start_recording(pid=brief.pid, seconds=3)
    daemon.freeze()
    brief.close()
    let_run(vm.pid, 3)
    killing = time.time()
    let_run(vm.pid, 0.05)
    vm.close()
    killed = time.time()
    time.sleep(0.5)
    daemon.thaw()

    wait_until(lambda: vm.pid not in [each["pid"] for each in daemon.vms()], "the VM's end")
    (past,) = daemon.http.get("/api/v1/vms", past=1, vm=vm_id).ok().json()
    assert past["is_end_unknown"] and killing < past["ended"] < killed + ROUNDING
    assert get(daemon, "calltree", start, killing, vm=vm_id).ok().json()["samples"]["lost"] > 0
    assert get(daemon, "calltree", killed + 0.01, time.time(), vm=vm_id).ok().json()["nodes"] == []
    for recording, pid in ((timed, brief.pid), (wall, vm.pid)):
        recording.stop()
        (note,) = (note for note in recording.notes() if f"(pid {pid})" in note)
        assert "was last seen at" in note and "ended while the daemon was frozen" in note
    # The stand-in's four Processes do not go on waiting after its death. Wall time is in microseconds.
    facts = daemon.http.get(wall_path, format="chrometrace").ok().json()["otherData"]
    assert 0 < facts["total"] / 1e6 / 4 < killed - facts["from"] + 0.25


def test_a_vm_that_cannot_be_sampled_is_a_gap_that_only_its_user_learns_of(daemon, public, spawn, user, other_user):
    vm = spawn([public.copy(built("stand-in-32"))], user=user).wait_for("ready")
    assert daemon.wait_for_vm(vm.pid)["status"] == "unsupported"
    start = time.time()
    time.sleep(0.1)
    query = {"from_": f"{start:.3f}", "to": f"{time.time():.3f}", "all": 1}
    (note,) = daemon.http_as(user).get("/api/v1/calltree", **query).ok().json()["notes"]
    assert "could not be sampled" in note
    reasons = [{gap["reason"] for gap in daemon.http_as(each).get("/api/v1/timeline", **query).ok().json()["gaps"]}
               for each in (user, other_user)]
    assert [each - {"before"} for each in reasons] == [{"unsampled"}, set()]
