"""A watch of a heap gives the growth up to its last count, whatever cuts it short."""

import contextlib
import json
import signal
import subprocess

import pytest

from support.evidence import ASSOCIATION_LEAK, kill
from support.openapi import Description
from support.paths import built
from support.processes import wait_until


def watch(http, vm, name, **query):
    return http.get(f"/api/v1/vms/{vm}/heap/watch", name=name, **query)


def await_growth(http, vm, name, seconds=0):
    def growth():
        so_far = watch(http, vm, name, growth="1h").ok().json()["growth"]
        return so_far and so_far["to"] - so_far["from"] > seconds and so_far["classes"] and so_far

    return wait_until(growth, "a growth")


def await_end(http, vm, name, **query):
    wait_until(lambda: watch(http, vm, name, **query).ok().json()["state"] == "ended", "the watch to end")
    return watch(http, vm, name)


@pytest.fixture
def follow(spawn):
    def start(daemon, pid, *flags, seconds=0):
        """Returns once the client has a growth. It needs a daemon that logs its requests."""
        def polls():
            return daemon.process.output().count("/heap/watch by uid")

        client = spawn(daemon.ctl_command("heap", "-p", pid, "--growth", "1h", *flags), stdout=subprocess.PIPE)
        await_growth(daemon.http, pid, f"later than {client.wait_for('watching').pid}'s", seconds)
        before = polls()
        wait_until(lambda: polls() >= before + 2, "the client's requests")
        return client

    return start


def test_the_api_gives_what_it_had_when_the_vm_ends(shared_daemon, start_stand_in, user, other_user):
    process = start_stand_in("--leak", "--nap", 20, user=user)
    vm, own = shared_daemon.wait_for_vm(process.pid)["id"], shared_daemon.http_as(user)
    with contextlib.closing(own.connect()) as waiting:
        waiting.request("GET", f"/api/v1/vms/{vm}/heap?growth=1h")
        early = await_growth(own, vm, "w", 0.9)
        assert "cut_short" not in early
        assert watch(shared_daemon.http_as(other_user), vm, "w").status == 404
        assert watch(shared_daemon.http_as(other_user), vm, "w", growth=1).status == 404
        kill(shared_daemon, process)
        reply = waiting.getresponse()
        assert reply.status == 200
        released = json.loads(reply.read())

    reply = await_end(own, vm, "w")
    Description(own).check("GET", f"/api/v1/vms/{vm}/heap/watch", reply)
    assert reply.json()["growth"]["to"] >= early["to"]
    for growth in (released, reply.json()["growth"]):
        (leak,) = growth["classes"]
        assert leak["name"] == "StandInLeak" and leak["bytes_grown"] == 16 * leak["instances_grown"] > 0
        assert growth["cut_short"] == "vm_ended"
        assert growth["notes"][-1].startswith("The watch was cut short: the VM has ended. Its counts cover ")
        assert growth["notes"][-1].endswith(" of the 1h 00m that were asked for.")


def test_a_vm_that_changes_hands_is_not_said_to_have_ended(shared_daemon, start_stand_in, public, user):
    process = start_stand_in("--leak", "--nap", 20, user=user, stdin=subprocess.PIPE, bufsize=0,
                             env={"LD_PRELOAD": public.copy(built("change-user"))})
    vm, own = shared_daemon.wait_for_vm(process.pid)["id"], shared_daemon.http_as(user)
    await_growth(own, vm, "w")
    process.stdin.write(b"dumpable 0\n")
    ended = await_end(own, vm, "w").json()
    assert ended["growth"]["cut_short"] == "failed" and "no longer yours" in ended["error"]


def test_watches_are_limited_and_leave_the_user_s_queries_free(shared_daemon, start_stand_in, other_user):
    pid = start_stand_in("--nap", 20, user=other_user).pid
    shared_daemon.wait_for_vm(pid)
    own = shared_daemon.http_as(other_user)
    for name in [*range(8), 0]:
        watch(own, pid, name, growth="1h").ok()
    refused = watch(own, pid, 8, growth="1h")
    assert refused.status == 429 and "at most 8 a user" in refused.json()["error"]
    own.get(f"/api/v1/vms/{pid}/heap").ok()
    watch(shared_daemon.http, pid, 8, growth=0.1).ok()

    assert await_end(own, pid, 3, stop=1).json()["growth"]["cut_short"] == "stopped"
    watch(own, pid, 8, growth=0.1).ok()
    assert "cut_short" not in await_end(own, pid, 8).json()["growth"]
    assert [watch(own, pid, name).status for name in (2, 3)] == [200, 404]
    assert [watch(own, pid, name, growth=1).status for name in ("", "n" * 65)] == [400, 400]


def test_the_client_prints_what_it_had_whatever_cuts_it_short(start_daemon, start_stand_in, follow):
    daemon = start_daemon("--verbose")
    process = start_stand_in("--leak", "--nap", 20)
    daemon.wait_for_vm(process.pid)

    def check(client, status, cause):
        heading, table = client.stdout.read().decode().split("\n\n")
        assert client.wait() == status
        assert f"Note: The watch was cut short: {cause}" in heading and "of the 1h 00m that" in heading
        assert table.splitlines()[1].split()[-1] == "StandInLeak"

    client = follow(daemon, process.pid)
    client.send_signal(signal.SIGINT)
    check(client, 0, "it was stopped.")

    client = follow(daemon, process.pid)
    daemon.freeze()
    wait_until(lambda: client.send_signal(signal.SIGINT) or client.poll() is not None, "the client to give up")
    check(client, 1, "interrupted while the daemon did not answer.")
    daemon.thaw()

    client = follow(daemon, process.pid)
    daemon.stop(signal.SIGKILL)
    check(client, 1, "cannot connect")


def test_a_real_leak_is_found_though_the_vm_is_killed(start_daemon, spawn, any_real_vm, script_command, follow):
    daemon = start_daemon("--verbose")
    process = spawn(script_command(any_real_vm, ASSOCIATION_LEAK)).wait_for("ready")
    daemon.wait_for_vm(process.pid)
    client = follow(daemon, process.pid, "--json", seconds=1)
    kill(daemon, process)
    growth = json.loads(client.stdout.read())
    assert client.wait() == 0 and "the VM has ended" in client.output()
    assert (growth["cut_short"], growth["classes"][0]["name"]) == ("vm_ended", "Association")
