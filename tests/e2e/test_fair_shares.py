"""One user takes all that they can, and another is served all the same. bench/overhead has the timings."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.daemon import Recording
from support.namespaces import PID_NAMESPACE, inside, pids_of, start_inside
from support.paths import WORKLOADS, built
from support.processes import let_run, pause, threads_named, wait_until
from support.stalls import SlowToClose, opening_blocks
from support.subjects import check_stand_in
from support.uprobes import has_uprobe

OVER_SHARE = "over the user's share"
MIB = 1 << 20
# The scheduler may share a core out by session first, and then niceness counts only within one.
IN_THIS_SESSION = {"start_new_session": False, "process_group": 0}


def status_of(http):
    return http.get("/api/v1/status").ok().json()


def memory(daemon, field):
    return int(Path(f"/proc/{daemon.pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024


@pytest.fixture
def start_workload(any_real_vm, make_image, spawn):
    def start(name, **options):
        return spawn(any_real_vm.command(make_image((WORKLOADS / name).read_text())), **options).wait_for("ready")

    return start


@pytest.fixture(params=["stand-in", "two-deep-stacks.st"])
def heavy_vm(request, start_stand_in, user):
    if request.param == "stand-in":
        return start_stand_in(user=user, **IN_THIS_SESSION)
    return request.getfixturevalue("start_workload")(request.param, user=user, **IN_THIS_SESSION)


def start_together(http, vm, count):
    """The VM runs only once all are armed."""
    pause(vm.pid)
    recordings = [Recording(http, {"pid": vm.pid, "rate": 9973}) for _ in range(count)]
    vm.send_signal(signal.SIGCONT)
    return recordings


def test_a_sample_is_named_once_for_all_recordings(start_daemon, start_workload, user):
    daemon = start_daemon("--no-history")
    vm, http = start_workload("two-deep-stacks.st", user=user), daemon.http_as(user)
    recordings = start_together(http, vm, 16)
    recordings[0].wait_for_samples(3000)
    pause(vm.pid)

    first, *others = (recording.stop() for recording in recordings)
    assert all(profile.stacks == first.stacks for profile in others)
    assert status_of(http)["samples"]["taken"] < 2 * first.total
    for side, other_side in (("Main>>left:", "Main>>right:"), ("Main>>right:", "Main>>left:")):
        assert first.count("Main>>main", *[side] * 901, "Main>>spin")
        assert not first.where(lambda stack: side in stack and other_side in stack).total


def test_the_user_who_overloads_the_daemon_bears_the_loss_and_is_told(start_daemon, heavy_vm, start_stand_in, user,
                                                                      other_user):
    daemon = start_daemon(**IN_THIS_SESSION)
    heavy, light = daemon.http_as(user), daemon.http_as(other_user)
    light_vm = start_stand_in("--nap", 1, user=other_user)
    own = Recording(light, {"pid": light_vm.pid, "rate": 199}).wait_for_samples(300)
    recordings = start_together(heavy, heavy_vm, 64)

    # The loop gets an ever smaller part of the VM's core, until this is too much for it, however fast the machine is.
    loop = threads_named(daemon.pid, "st-spy-engine")[0]
    for thread in (loop, heavy_vm.pid):
        os.sched_setaffinity(thread, {min(os.sched_getaffinity(0))})
    usual, start = os.getpriority(os.PRIO_PROCESS, loop), time.monotonic()

    def starve_the_loop():
        os.setpriority(os.PRIO_PROCESS, loop, usual + 5 + int(time.monotonic() - start))
        return recordings[0].progress()["samples"]["lost"] and status_of(heavy)["lost_reasons"][OVER_SHARE]

    wait_until(starve_the_loop, "the heavy user's loss")
    assert [vm["pid"] for vm in light.get("/api/v1/vms").ok().json()] == [light_vm.pid]
    own.wait_for_samples(1)
    heavy_vm.kill()
    os.setpriority(os.PRIO_PROCESS, loop, usual)

    assert set(status_of(light)["lost_reasons"].values()) == {0}, status_of(light)["lost_reasons"]
    check_stand_in(own.stop())
    assert recordings[0].stop().count("[lost]") > 0
    assert any("more than one user's share" in note for note in recordings[0].notes())


def test_one_user_cannot_fill_the_ring(daemon, start_stand_in, user, other_user):
    heavy_vm, light_vm = start_stand_in(user=user), start_stand_in(user=other_user)
    heavy = Recording(daemon.http_as(user), {"pid": heavy_vm.pid, "rate": 9973})
    light = Recording(daemon.http_as(other_user), {"pid": light_vm.pid, "rate": 199})

    def run_alone(vm, seconds):
        vm.send_signal(signal.SIGCONT)
        let_run(vm.pid, seconds)
        pause(vm.pid)

    pause(light_vm.pid)
    pause(daemon.pid)
    run_alone(heavy_vm, 4)
    run_alone(light_vm, 1)
    os.kill(daemon.pid, signal.SIGCONT)

    assert heavy.stop().count("[lost]") > 0, "the ring did not fill"
    profile = light.stop()
    assert profile.total > 150 and not profile.count("[lost]")


def test_recordings_stay_within_their_users_memory_and_give_it_back(daemon, start_workload, start_stand_in, spawn,
                                                                    user, other_user):
    daemon.require_own_allocator()
    vm, http = start_workload("unique-names.st", user=user), daemon.http_as(user)
    light_vm = start_stand_in("--nap", 1, user=other_user)
    limit, before = status_of(http)["limits"]["recorded_bytes_per_user"], memory(daemon, "VmRSS")
    top = spawn(daemon.ctl_command("top", "-p", vm.pid, "--delay", 0.1), user=user).wait_for("Main")
    recordings = start_together(http, vm, 60)
    wait_until(lambda: all([each.progress()["state"] == "stopped" for each in recordings]), "the limit to be reached")

    # The rest is the user's backlog and names, which have limits of their own.
    assert 0.8 * limit < memory(daemon, "VmHWM") - before < limit + 48 * MIB
    assert top.wait(60) == 1 and "recordings hold too much memory" in top.output()
    wait_until(lambda: status_of(http)["account"]["recordings"] == len(recordings), "top's recording to go")
    if status_of(http)["account"]["recorded_bytes"] < limit:  # top has given some back
        recordings += start_together(http, vm, 1)
        wait_until(lambda: recordings[-1].progress()["state"] == "stopped", "the limit to be reached again")
    refusal = http.post("/api/v1/recordings", pid=vm.pid)
    assert refusal.status == 429 and "recordings hold too much memory" in refusal.text
    check_stand_in(Recording(daemon.http_as(other_user), {"pid": light_vm.pid}).wait_for_samples(300).stop())

    for recording in recordings:
        recording.delete()
    wait_until(lambda: memory(daemon, "VmRSS") < 40 * MIB, "the memory to be given back", timeout=30)


def test_streams_of_top_stay_within_their_users_memory(daemon, start_workload, user):
    daemon.require_own_allocator()
    vm, http = start_workload("unique-names.st", user=user), daemon.http_as(user)
    limit, before = status_of(http)["limits"]["recorded_bytes_per_user"], memory(daemon, "VmRSS")
    witness = Recording(http, {"pid": vm.pid})
    pause(vm.pid)
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(contextlib.closing(http.connect())) for _ in range(60)]
        for connection in connections:
            connection.request("GET", f"/api/v1/top?pid={vm.pid}&rate=9973&delay=2&limit=5000&stream")
        responses = [connection.getresponse() for connection in connections]
        vm.send_signal(signal.SIGCONT)
        # Nobody reads yet, so each stream holds a table, a reply and the samples since.
        wait_until(lambda: witness.progress()["state"] == "stopped", "the limit to be reached")
        vm.kill()
        reasons = {json.loads(each.read().rpartition(b"\ndata: ")[2])["stop_reason"] for each in responses}

    assert witness.progress()["stop_reason"] == "limit" and reasons <= {"limit", "target_ended"}
    assert 0.8 * limit < memory(daemon, "VmHWM") - before < limit + 48 * MIB


def test_one_table_of_top_samples_no_longer_than_its_delay(start_daemon, start_workload, user):
    daemon = start_daemon("--no-history")
    vm, http = start_workload("unique-names.st", user=user), daemon.http_as(user)
    with contextlib.closing(http.connect()) as connection:
        connection.request("GET", f"/api/v1/top?pid={vm.pid}&rate=9973&delay=2&limit=5000")
        response = connection.getresponse()
        taken = status_of(http)["samples"]["taken"]
        let_run(vm.pid, 0.5)
        assert status_of(http)["samples"]["taken"] == taken
        assert json.load(response)["stop_reason"] == ""


def copies_of(program, public, count):
    folder = public.new_folder()
    return [Path(shutil.copy(program, folder / str(number))) for number in range(count)]


def test_one_users_executables_leave_tables_for_another(start_daemon, subject, stand_in, public, spawn, user,
                                                        other_user):
    daemon = start_daemon(prefix=PID_NAMESPACE)
    for program in copies_of(stand_in, public, 70):
        spawn([*inside(daemon, user), program, "--nap", 1000])
    wait_until(lambda: status_of(daemon.http_as(user))["vms"] == 70, "all to be found")
    assert status_of(daemon.http_as(user))["account"]["executables"] == 32, "half of the tables"

    (program,) = copies_of(subject.executable, public, 1)
    pid = start_inside(spawn, daemon, other_user, program, *subject.arguments)
    subject.check(daemon.sample(pids_of(pid)[-1]))
    assert status_of(daemon.http_as(other_user))["account"]["executables"] == 1
    if subject.has_uprobes:
        wait_until(lambda: has_uprobe(pid, program), "the other user's uprobe")


def test_one_users_stalled_files_leave_job_threads_for_another(daemon, stand_in, start_stand_in, public, spawn, user,
                                                               other_user):
    programs, heavy, light = copies_of(stand_in, public, 40), daemon.http_as(user), daemon.http_as(other_user)
    pause(daemon.pid)
    for program in programs:
        spawn([program, "--nap", 1000], user=user).wait_for("ready")
    with opening_blocks(programs):
        os.kill(daemon.pid, signal.SIGCONT)
        wait_until(lambda: status_of(heavy)["account"]["job_threads"] == 16, "the user's threads to be stuck")
        vm = start_stand_in(user=other_user)
        check_stand_in(Recording(light, {"pid": vm.pid}).wait_for_samples(300).stop())
        light.get(f"/api/v1/vms/{vm.pid}/dump").ok()
        assert status_of(heavy)["account"]["job_threads"] == 16
    wait_until(lambda: status_of(heavy)["vms"] == 40, "the user's VMs to be found after all")


def test_one_users_recordings_do_not_hold_up_the_daemons_stop(daemon, stand_in, public, spawn, user):
    heavy = daemon.http_as(user)
    for _ in range(64):
        Recording(heavy, {"all": 1})
    programs = copies_of(stand_in, public, 1)
    pause(daemon.pid)
    spawn([*programs, "--nap", 1000], user=user).wait_for("ready")
    with opening_blocks(programs):
        os.kill(daemon.pid, signal.SIGCONT)
        wait_until(lambda: status_of(heavy)["account"]["job_threads"], "the user's thread to be stuck")
        # If each recording waited for that VM, this would give up after a third of them.
        assert daemon.stop() == 0


def test_a_vm_that_is_stuck_in_an_exec_holds_up_no_other_user(start_daemon, start_stand_in, public, user, other_user):
    # The kernel makes whoever opens a perf event on that process wait until the exec is over.
    daemon = start_daemon("--no-history")
    with contextlib.closing(SlowToClose()) as file:
        stuck = start_stand_in(user=user, env={"LD_PRELOAD": public.copy(built("change-user"))}, pass_fds=[file.fd],
                               stdin=subprocess.PIPE, bufsize=0)
        daemon.wait_for_vm(stuck.pid)
        file.hold()
        stuck.stdin.write(f"run {file.fd}\n".encode())
        wait_until(file.is_holding.is_set, "the exec to be stuck")
        Recording(daemon.http_as(user), {"all": 1})

        vm = start_stand_in(user=other_user)
        check_stand_in(Recording(daemon.http_as(other_user), {"pid": vm.pid}).wait_for_samples(300).stop())


def test_one_users_vms_leave_descriptors_for_another(start_daemon, stand_in, spawn, user, other_user):
    daemon = start_daemon("--no-history", prefix=[*PID_NAMESPACE, "prlimit", "--nofile=256"])
    heavy = daemon.http_as(user)
    # The user's share is 96 descriptors. These VMs fit in it, but not all of their timers.
    for _ in range(16):
        start_inside(spawn, daemon, user, stand_in, "--nap", 1000)
    wait_until(lambda: status_of(heavy)["vms"] == 16, "all to be found")
    held_before = status_of(heavy)["account"]["descriptors"]
    recording = Recording(heavy, {"all": 1, "mode": "wall", "by": "process"})
    for _ in range(50):
        start_inside(spawn, daemon, user, stand_in, "--nap", 1000)

    pid = pids_of(start_inside(spawn, daemon, other_user, stand_in))[-1]
    check_stand_in(Recording(daemon.http_as(other_user), {"pid": pid}).wait_for_samples(300).stop())
    listed = heavy.get("/api/v1/vms").ok().json()
    refused = [each for each in listed if each["status"] == "unsupported"]
    assert refused and all("share of the daemon's open files" in each["reason"] for each in refused)
    recording.delete()
    wait_until(lambda: status_of(heavy)["account"]["descriptors"] == held_before + 4 * (len(listed) - 16),
               "timers and followers to be closed")
