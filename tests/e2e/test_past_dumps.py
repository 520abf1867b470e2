"""The dumps that history keeps, read with `dump --at`."""

import json
import os
import signal
import subprocess

from support.openapi import Description
from support.processes import wait_until

DEADLOCK = """| a b |
a := Semaphore forMutualExclusion.
b := Semaphore forMutualExclusion.
say value: 'ready'.
[StdIOReadStream stdin next isNil] whileTrue.
[a critical: [Processor yield. b critical: []]] newProcess name: 'takes a, then b'; priority: 30; resume.
[b critical: [Processor yield. a critical: []]] newProcess name: 'takes b, then a'; priority: 30; resume.
(Delay forMilliseconds: 50) wait.
say value: 'stuck'.
Semaphore new wait"""


def dump_at(http, vm, at):
    return http.get(f"/api/v1/vms/{vm}/dump", at=at)


def stuck_in(dump):
    return {each["name"]: (each["state"], each["frames"].count("Semaphore>>critical:"))
            for each in dump.get("processes", []) if each["name"].startswith("takes")}


def test_a_deadlock_can_be_read_after_the_vm_is_killed(start_daemon, spawn, any_real_vm, script_command, user,
                                                       other_user):
    daemon = start_daemon("--dump-interval", "1s")
    command = script_command(any_real_vm, DEADLOCK, user=user)
    process = spawn(command, user=user, stdin=subprocess.PIPE).wait_for("ready")
    vm = daemon.wait_for_vm(process.pid)["id"]
    wait_until(lambda: dump_at(daemon.http, vm, "now").status == 200, "a first dump")
    early = dump_at(daemon.http, vm, "now").json()
    process.stdin.write(b"x")
    process.stdin.flush()
    process.wait_for("stuck")
    live = daemon.http.get(f"/api/v1/vms/{vm}/dump").ok().json()
    wait_until(lambda: dump_at(daemon.http, vm, "now").json()["time"] > live["time"] + 0.2, "a later dump")
    os.kill(process.pid, signal.SIGKILL)
    process.wait()
    daemon.stop()

    daemon = start_daemon("--dump-interval", "off", state_dir=daemon.state_dir)
    last = json.loads(daemon.ctl("dump", "-p", process.pid, "--at", "now", "--json", user=user).stdout)
    assert stuck_in(last) == {"takes a, then b": ("waiting", 2), "takes b, then a": ("waiting", 2)}
    assert [each for each in last["processes"] if each["name"].startswith("takes")] == \
        [each for each in live["processes"] if each["name"].startswith("takes")]
    assert (last["vm"], last["from_history"], last["next"], last["notes"]) == (vm, True, None, [])
    text = daemon.ctl("dump", "--image", last["image"], "--at", "now", user=user).stdout
    assert ", from history: " in text and 'Process "takes a, then b", priority 30, waiting' in text

    owner = daemon.http_as(user)
    reply = dump_at(owner, process.pid, early["time"])
    Description(daemon.http).check("GET", f"/api/v1/vms/{vm}/dump", reply)
    assert (reply.json()["time"], stuck_in(reply.json())) == (early["time"], {})
    assert dump_at(owner, vm, last["previous"]).json()["next"] == last["time"]
    assert dump_at(owner, vm, "1h ago").json()["previous"] is None
    assert last["time"] in owner.get("/api/v1/timeline", vm=vm, last="2m").json()["vms"][0]["dumps"]

    for name in (vm, process.pid):
        assert dump_at(daemon.http_as(other_user), name, "now").status == 404
    assert daemon.ctl("dump", "--vm", vm, "--at", "now", user=other_user, check=False).returncode == 1


def test_without_dumps_or_with_a_wrong_time_it_says_why(start_daemon, start_stand_in):
    daemon = start_daemon("--dump-interval", "off")
    pid = start_stand_in("--nap", 10).pid
    daemon.wait_for_vm(pid)
    missing = daemon.ctl("dump", "-p", pid, "--at", "now", check=False)
    assert missing.returncode == 1 and "--dump-interval" in missing.stderr
    wrong = daemon.ctl("dump", "-p", pid, "--at", "teatime", check=False)
    assert wrong.returncode == 2 and "teatime" in wrong.stderr
    assert dump_at(daemon.http, pid, "teatime").status == 400
