"""Whose a VM is, while its process changes its user or stops being dumpable."""

import contextlib
import os
import signal
import subprocess
import time

import pytest

from support.daemon import Recording
from support.folded import Folded
from support.paths import built
from support.processes import let_run, pause, wait_until
from support.scenes import needs_jit

# To these tests, the Stack VM is the same kind of process as Cog. Pharo's has its interpreter in a library.
pytestmark = needs_jit


class ChangingVm:
    def __init__(self, process):
        self._process, self.pid, self._changes = process, process.pid, 0

    def change(self, *orders):
        """tests/standin/change_user.c has the orders."""
        for order in orders:
            self._changes += 1
            self._process.stdin.write(f"{order}\n".encode())
            self._process.wait_for(f"changed {self._changes}\n")


@pytest.fixture
def start_vm(busy_command, spawn, public):
    env = {"LD_PRELOAD": public.copy(built("change-user"))}
    return lambda user=None: ChangingVm(
        spawn(busy_command, user=user, env=env, stdin=subprocess.PIPE, bufsize=0).wait_for("ready"))


def is_listed(http, vm):
    return vm.pid in [each["pid"] for each in http.get("/api/v1/vms").ok().json()]


def reading_statuses(http, vm):
    return {http.get(f"/api/v1/vms/{vm.pid}/dump").status, http.get(f"/api/v1/vms/{vm.pid}/heap").status,
            http.get("/api/v1/profile", pid=vm.pid, seconds=0.05).status}


def test_a_vm_that_drops_root_becomes_its_users(start_daemon, start_vm, user, other_user):
    daemon = start_daemon("--rate", "999")
    own, other = daemon.http_as(user), daemon.http_as(other_user)
    everything = Recording(own, {"all": 1})
    vm = start_vm()
    daemon.sample(vm.pid)

    # The kernel makes it non-dumpable, since its memory may hold root's secrets.
    vm.change(f"user {user.uid}")
    wait_until(lambda: own.get("/api/v1/status").json()["account"]["vms"], "the user to pay for it")
    daemon.sample(vm.pid)
    assert reading_statuses(own, vm) == {404}
    assert everything.progress()["samples"]["taken"] == 0

    changed = time.time()
    vm.change("dumpable 1")
    everything.wait_for_samples(100)
    assert is_listed(own, vm) and reading_statuses(own, vm) == {200}
    assert not is_listed(other, vm) and reading_statuses(other, vm) == {404}
    assert daemon.wait_for_vm(vm.pid)["uid"] == user.uid
    assert int(own.get("/api/v1/profile", pid=vm.pid, last="1h").ok().headers["St-Spy-Samples"]) > 0
    earlier = own.get("/api/v1/profile", pid=vm.pid, from_=changed - 60, to=changed - 0.001)
    assert earlier.status == 404 or earlier.headers["St-Spy-Samples"] == "0"


def test_a_vm_that_can_become_root_again_stays_roots(daemon, start_vm, user):
    vm, own = start_vm(), daemon.http_as(user)
    daemon.wait_for_vm(vm.pid)
    vm.change(f"effective {user.uid}", "dumpable 1")
    wait_until(lambda: daemon.wait_for_vm(vm.pid)["user"] == user.name, "the change to be seen")
    assert not is_listed(own, vm) and reading_statuses(own, vm) == {404}


def test_a_vm_is_closed_and_opened_to_its_user_at_once(start_daemon, start_vm, user, other_user):
    # Nothing samples the VM, so only the request itself can notice in time.
    daemon = start_daemon("--no-history")
    vm, own = start_vm(user), daemon.http_as(user)
    for route in ("", "/dump", "/heap"):
        assert reading_statuses(own, vm) == {200}
        vm.change("dumpable 0")
        assert own.get(f"/api/v1/vms/{vm.pid}{route}").status == 404
        assert not is_listed(own, vm) and not is_listed(daemon.http_as(other_user), vm)
        assert reading_statuses(daemon.http, vm) == {200}
        vm.change("dumpable 1")


def test_what_a_user_began_gets_nothing_after_the_vm_stops_being_dumpable(daemon, start_vm, user):
    vm, own = start_vm(user), daemon.http_as(user)
    recording = Recording(own, {"pid": vm.pid}).wait_for_samples(100)
    with contextlib.closing(own.connect()) as growth:
        growth.request("GET", f"/api/v1/vms/{vm.pid}/heap?growth=3")
        wait_until(lambda: own.get("/api/v1/status").json()["account"]["queries"], "the heap's count")
        taken = recording.progress()["samples"]["taken"]
        # The daemon meets the samples from before and after the change in one batch.
        pause(daemon.pid)
        vm.change("dumpable 0")
        let_run(vm.pid, 0.7)
        os.kill(daemon.pid, signal.SIGCONT)
        assert recording.stop().total < taken + 300
        reply = growth.getresponse()
        assert reply.status == 404 and b"no longer yours" in reply.read()


def test_a_recording_leaves_out_the_time_in_which_the_vm_was_roots_and_says_so(daemon, start_vm, user):
    vm, own = start_vm(user), daemon.http_as(user)
    path = own.post("/api/v1/recordings", pid=vm.pid, mode="wall", by="thread").ok().headers["Location"]
    wait_until(lambda: own.get(path).json()["samples"]["taken"] > 100, "samples")
    vm.change("dumpable 0")
    assert not is_listed(own, vm)
    let_run(vm.pid, 2)
    # The thread that takes this order has waited all the while.
    vm.change("dumpable 1")
    assert is_listed(own, vm)
    taken = own.get(path).json()["samples"]["taken"]
    wait_until(lambda: own.get(path).json()["samples"]["taken"] > taken + 100, "samples")
    vm.change("dumpable 1")

    elapsed = own.post(path + "/stop").ok().json()["elapsed"]
    reply = own.get(path + "/profile", format="raw").ok()
    assert "not yours is left out" in reply.headers["St-Spy-Note"]
    profile = Folded(reply.text)
    for thread in {stack[0] for stack in profile.stacks}:
        assert profile.where(lambda stack: stack[0] == thread).total / 1e6 < elapsed - 1.5
