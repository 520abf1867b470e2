"""A VM is profiled whatever becomes of its process: containers, forks, execs, reused pids and crowds."""

import re
import shutil
import signal

import pytest

from support import cuis
from support.namespaces import PID_NAMESPACE, inside, pids_of
from support.paths import built
from support.processes import only_child, run, wait_until
from support.subjects import check_stand_in


def test_a_vm_in_a_container_is_read_through_its_own_root(daemon, subject, spawn, tmp_path):
    # On the host the same path is another VM's executable, whose symbols would all be wrong.
    shutil.copy(built("stand-in-no-pie"), tmp_path / "vm")
    script = 'mount -t tmpfs none "$1" && cp "$2" "$1/vm" && vm=$1/vm && shift 2 && exec "$vm" "$@"'
    container = spawn([*PID_NAMESPACE, "--user", "--map-root-user", "sh", "-c", script, "sh", tmp_path,
                       subject.executable, *subject.arguments]).wait_for("ready")
    pid = only_child(container.pid)
    assert pids_of(pid)[-1] == 1
    subject.check(daemon.sample(pid))


def test_a_user_s_container_stays_that_user_s(daemon, stand_in, spawn, user, other_user):
    container = spawn([*PID_NAMESPACE, "--user", "--map-root-user", stand_in], user=user).wait_for("ready")
    pid = only_child(container.pid)
    assert daemon.wait_for_vm(pid)["uid"] == user.uid
    assert daemon.http_as(other_user).get(f"/api/v1/vms/{pid}").status == 404
    check_stand_in(daemon.record("--pid", pid, "-d", 0.7, user=user))


@pytest.mark.parametrize("depth", [0, 1], ids=["beside", "one-deeper"])
def test_a_daemon_in_a_container_uses_the_pids_of_its_namespace(start_daemon, start_stand_in, stand_in, spawn, depth):
    start_stand_in("--image", "/Outside.image", "--nap", 100)
    daemon = start_daemon(prefix=PID_NAMESPACE)
    pid = spawn([*inside(daemon), *PID_NAMESPACE * depth, stand_in]).wait_for("ready").pid
    for _ in range(1 + depth):
        pid = only_child(pid)
    seen_as = pids_of(pid)[-1 - depth]

    (vm,) = wait_until(daemon.vms, "the VM to be listed")
    assert (vm["pid"], vm["image"]) == (seen_as, "/StandIn.image")
    check_stand_in(daemon.start_recording(vm=vm["id"]).wait_for_samples(300).stop())
    record = daemon.ctl_command("record", "-p", seen_as, "-d", 0.3, "-f", "raw", "-o", "-")
    assert "StandIn>>spin" in run([*inside(daemon), *record]).stdout


def test_a_reused_pid_inherits_nothing(start_daemon, stand_in, spawn):
    daemon = start_daemon(prefix=PID_NAMESPACE)
    names = ["StandInFirst", "StandInSecond"]
    recordings = [daemon.start_recording(image=f"{name}.image", rate=1999) for name in names]
    # The second starts as soon as the first has ended, in the same layout, so only the names differ.
    script = """for name in StandInFirst StandInSecond; do
                    echo 4999 >/proc/sys/kernel/ns_last_pid
                    ST_SPY_LABELS=$name=1 "$0" --class $name --image /$name.image --seconds 0.7
                done; echo finished"""
    spawn([*inside(daemon), "setarch", "-R", "sh", "-c", script, stand_in]).wait_for("finished")

    ids = set()
    for name, recording in zip(names, recordings):
        check_stand_in(recording.stop(), name)
        (vm,) = recording.progress()["vms"]
        assert (vm["pid"], vm["labels"]) == (5000, {name: "1"})
        ids.add(vm["id"])
    assert len(ids) == 2


def test_a_forked_child_is_a_vm_of_its_own(daemon, start_stand_in):
    parent = start_stand_in()
    daemon.wait_for_vm(parent.pid)
    family = daemon.start_recording(pid=parent.pid, subprocesses=1)
    alone = daemon.start_recording(pid=parent.pid)
    parent.send_signal(signal.SIGUSR1)
    child = only_child(parent.wait_for("child").pid)

    check_stand_in(daemon.sample(child))
    check_stand_in(family.stop())
    check_stand_in(alone.stop())
    assert {vm["pid"] for vm in family.progress()["vms"]} == {parent.pid, child}
    assert {vm["pid"] for vm in alone.progress()["vms"]} == {parent.pid}


def test_a_recording_follows_an_exec_into_another_vm(daemon, start_stand_in):
    process = start_stand_in("--class", "StandInBefore", "--", built("stand-in-no-pie"), "--class", "StandInAfter")
    before = daemon.wait_for_vm(process.pid)
    recording = daemon.start_recording(pid=process.pid, rate=1999).wait_for_samples(300)
    process.send_signal(signal.SIGUSR2)
    wait_until(lambda: daemon.wait_for_vm(process.pid)["id"] != before["id"], "the new VM to be listed")
    profile = recording.wait_for_samples(1000).stop()

    def mentions(name):
        return lambda stack: any(name in frame for frame in stack)

    for name in ("StandInBefore", "StandInAfter"):
        check_stand_in(profile.where(mentions(name)), name)


def test_a_vm_that_execs_another_program_is_recorded_no_more(daemon, start_stand_in):
    process = start_stand_in("--", "sh", "-c", "echo replaced; while :; do :; done")
    recording = daemon.start_recording(pid=daemon.wait_for_vm(process.pid)["pid"]).wait_for_samples(200)
    process.send_signal(signal.SIGUSR2)
    process.wait_for("replaced")
    wait_until(lambda: process.pid not in [vm["pid"] for vm in daemon.vms()], "the VM to leave the list")
    assert daemon.http.get("/api/v1/profile", pid=process.pid, seconds=0.2).status == 422
    check_stand_in(recording.stop())


def test_a_plugin_that_is_loaded_late_is_unwound(daemon, real_vm, make_image, spawn):
    image = make_image("""Object subclass: Main [
        main [ System printLine: 'ready'. System forSeconds: 1 do: []. System printLine: 'loading'.
               [true] whileTrue: [self sortAtDepth: 3] ]
        sortAtDepth: depth [ <primitive: 'primitiveSortAtDepth' module: 'DeepStackPlugin'> self fail: 'no plugin' ]
    ]""")
    process = spawn(real_vm.command(image), env={"LD_LIBRARY_PATH": built("DeepStackPlugin").parent}).wait_for("ready")
    recording = daemon.start_recording(pid=daemon.wait_for_vm(process.pid)["pid"])
    process.wait_for("loading")
    profile = recording.wait_for_samples(500).stop()

    assert profile.count("System class>>forSeconds:do:"), "the plugin was loaded before the recording began"
    in_plugin = profile.where(lambda stack: "Main>>sortAtDepth:" in stack)
    assert in_plugin.share("primitiveSortAtDepth", "descend", "descend", "descend") > 0.97, in_plugin


def test_a_hundred_vms_at_once_each_keep_their_names(daemon, spawn, stand_in, tmp_path):
    image = tmp_path / "Crowd.image"
    processes = {f"StandIn{number}": spawn([stand_in, "--class", f"StandIn{number}", "--image", image, "--nap", 100])
                 for number in range(100)}
    pids = {process.wait_for("ready").pid for process in processes.values()}
    wait_until(lambda: {vm["pid"] for vm in daemon.vms() if vm["image"] == str(image)} == pids, "100 VMs to be listed")
    recording = daemon.start_recording(image=image, rate=4999).wait_for_samples(3000)
    profile = recording.stop(by="vm")

    assert recording.progress()["samples"]["lost"] == 0
    for name, process in processes.items():
        own = profile.where(lambda stack: str(process.pid) in re.findall(r"\d+", stack[0]))
        assert {re.match(r"\w+", method)[0] for method in own.methods} - {"StandInHelper"} == {name}


def test_start_up_gc_become_and_a_snapshot_trip_no_sanitizer(sanitized_daemon, real_vm, cuis_command, tmp_path):
    script = """1 to: 5 do: [:round |
        Smalltalk garbageCollect.
        1 to: 2000 do: [:each | (Array new: 3) become: (Array new: 40)].
        Smalltalk snapshotPrimitive]"""
    profile = sanitized_daemon.record("--rate", 4999, "--", *cuis_command(real_vm, script))
    assert profile.count("[full GC]") and profile.count("SystemDictionary>>snapshotPrimitive"), profile
    assert profile.methods - cuis.methods(real_vm, tmp_path) == set()
