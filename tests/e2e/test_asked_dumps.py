"""A dump that someone asks for goes into history."""

import json
import signal
import time

from support.evidence import DEADLOCK, kill
from support.openapi import Description


def dump(http, vm, **query):
    return http.get(f"/api/v1/vms/{vm}/dump", **query)


def test_it_outlives_the_vm_and_the_daemon_and_only_its_owner_sees_it(start_daemon, start_stand_in, user, other_user):
    daemon = start_daemon("--dump-interval", "off")
    process = start_stand_in("--nap", 10, user=user)
    vm = daemon.wait_for_vm(process.pid)["id"]
    by_root = dump(daemon.http, vm).ok()
    Description(daemon.http).check("GET", f"/api/v1/vms/{vm}/dump", by_root)
    time.sleep(0.01)  # times are kept to the millisecond
    asked = json.loads(daemon.ctl("dump", "-p", process.pid, "--json", user=user).stdout)
    assert asked["kept"] and by_root.json()["kept"]
    kill(daemon, process)

    def check(daemon):
        late = daemon.ctl("dump", "-p", process.pid, user=user, check=False)
        assert (late.returncode, late.stdout) == (1, "")
        command = late.stderr.split("has ended; 'st-spyctl ")[1].split("'")[0].split()
        kept = json.loads(daemon.ctl(*command, "--json", user=user).stdout)
        assert (kept["time"], kept["processes"]) == (asked["time"], asked["processes"])
        assert (kept["previous"], kept["next"]) == (by_root.json()["time"], None)
        assert dump(daemon.http_as(other_user), vm, at="now").status == 404
        assert vm not in daemon.ctl("dump", "-p", process.pid, user=other_user, check=False).stderr

    check(daemon)
    daemon.stop(signal.SIGKILL)
    check(start_daemon(state_dir=daemon.state_dir))


def test_a_real_deadlock_is_kept(start_daemon, spawn, real_vm, script_command):
    daemon = start_daemon("--dump-interval", "1h")
    process = spawn(script_command(real_vm, DEADLOCK)).wait_for("ready")
    daemon.wait_for_vm(process.pid)
    live = daemon.ctl("dump", "-p", process.pid).stdout
    kill(daemon, process)
    assert 'Process "takes a, then b", priority 30, waiting' in live and live.count("Semaphore>>critical:\n") >= 4
    assert daemon.ctl("dump", "-p", process.pid, "--at", "now").stdout.replace(", from history", "") == live


def test_a_dump_that_is_not_kept_says_why(start_daemon, spawn, any_real_vm, cuis_command):
    daemon = start_daemon("--max-store", "1MiB")
    process = spawn(cuis_command(any_real_vm, """| random never | random := Random new. never := Semaphore new.
        1500 timesRepeat: [[never wait] newProcess priority: 50; resume;
            name: (String streamContents: [:name |
                120 timesRepeat: [name nextPut: (Character numericValue: 33 + (random next * 90) floor)]])].
        say value: 'ready'. never wait""")).wait_for("ready")
    daemon.wait_for_vm(process.pid)
    reply = dump(daemon.http, process.pid).ok().json()
    assert len(reply["processes"]) > 1500 and not reply["kept"]
    assert reply["notes"] == [
        "History did not keep this dump: it would take more than 1/16 of the room that history has."]
