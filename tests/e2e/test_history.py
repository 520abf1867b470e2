"""History through the daemon and the client. tests/unit/store has the store's own cases."""

import contextlib
import json
import signal
import sqlite3
import time
import uuid

import pytest

from support.folded import Folded
from support.processes import cpu_seconds, let_run, pause, run, run_for
from support.subjects import check_stand_in

RATE = 99
BATCH_SECONDS = 3


def history(daemon, **query):
    query.setdefault("last", "1h")
    return Folded(daemon.http.get("/api/v1/profile", format="raw", **query).ok().text)


def history_state(daemon):
    return daemon.http.get("/api/v1/status").ok().json()["history"]["state"]


def test_a_service_is_found_across_restarts_of_its_vm_and_the_daemon(start_daemon, spawn, any_real_vm, cuis_command):
    label = f"service={uuid.uuid4().hex}"

    def start_service(work):
        script = f"[say value: 'ready'. [{work}] repeat] forkAt: 45 named: 'worker'. Semaphore new wait"
        return spawn(cuis_command(any_real_vm, script), env={"ST_SPY_LABELS": label}).wait_for("ready")

    first = start_daemon("--label", "site=old")
    ended = start_service("27 benchFib")
    let_run(ended.pid, 1.5)
    ended_id = first.wait_for_vm(ended.pid)["id"]
    ended.close()
    lasting = start_service("500 factorial")
    let_run(lasting.pid, 1)
    before = history(first, vm=ended_id)
    assert before.count("Integer>>benchFib") >= RATE
    assert first.stop() == 0

    second = start_daemon(state_dir=first.state_dir)
    assert history(second, vm=ended_id).stacks == before.stacks
    earlier = history(second, pid=lasting.pid).count("Integer>>factorial")
    assert earlier >= RATE / 2
    let_run(lasting.pid, 1)
    both = second.record("--label", label, "--last", "1h")
    assert both.count("Integer>>benchFib") == before.count("Integer>>benchFib")
    assert both.count("Integer>>factorial") >= earlier + RATE / 2
    by_process = history(second, vm=ended_id, by="process").where(lambda stack: "Integer>>benchFib" in stack)
    assert {"worker" in stack[0] and "45" in stack[0] for stack in by_process.stacks} == {True}

    listed = json.loads(second.ctl("list", "--past", "--json").stdout)
    past, present = (vm for vm in listed if vm["labels"].get("service") == label.split("=")[1])
    assert (past["id"], past["pid"], past["labels"]["site"]) == (ended_id, ended.pid, "old")
    assert past["ended"] and past["image"].endswith("Cuis.image") and "script.st" in past["command_line"]
    assert (present["pid"], present["ended"]) == (lasting.pid, None)


def test_a_range_holds_the_cpu_time_that_was_spent_in_it(daemon, start_stand_in):
    vm = start_stand_in()
    daemon.wait_for_vm(vm.pid)
    let_run(vm.pid, 0.5)
    pause(vm.pid)
    start = time.time()
    spent = run_for(vm, 2)
    end = time.time()
    vm.send_signal(signal.SIGCONT)
    let_run(vm.pid, 0.5)

    profile = daemon.record("--pid", vm.pid, "--from", f"{start:.3f}", "--to", f"{end:.3f}")
    assert profile.total == pytest.approx(spent * RATE, rel=0.15)
    check_stand_in(history(daemon, pid=vm.pid))
    for name in daemon.http.get("/api/v1/status").ok().json()["formats"]:
        assert daemon.http.get("/api/v1/profile", pid=vm.pid, last="1h", format=name).ok().body


@pytest.mark.parametrize("ending", ["a query", "the VM's exit", "the daemon's stop"])
def test_samples_that_wait_for_their_batch_are_kept_at(ending, start_daemon, start_stand_in):
    daemon, vm = start_daemon(), start_stand_in()
    daemon.wait_for_vm(vm.pid)
    pause(vm.pid)
    time.sleep(-time.monotonic() % BATCH_SECONDS + 0.3)  # so that all of the run falls in one batch
    start = time.time()
    spent = run_for(vm, 1)
    if ending == "the VM's exit":
        vm.kill()
        time.sleep(0.5)
    elif ending == "the daemon's stop":
        assert daemon.stop() == 0
        daemon.start_again()

    profile = daemon.record("--pid", vm.pid, "--from", f"{start:.3f}")
    assert profile.total == pytest.approx(spent * RATE, rel=0.15)
    check_stand_in(profile)


def test_a_killed_daemon_keeps_what_is_older_than_ten_seconds(start_daemon, start_stand_in):
    first = start_daemon()
    vm = start_stand_in()
    first.wait_for_vm(vm.pid)
    spent = cpu_seconds(vm.pid)
    let_run(vm.pid, 1)
    pause(vm.pid)
    spent = cpu_seconds(vm.pid) - spent
    time.sleep(10)  # the promise itself; a query would flush
    first.stop(signal.SIGKILL)

    second = start_daemon(state_dir=first.state_dir)
    assert history(second, pid=vm.pid).total >= 0.8 * spent * RATE
    assert history_state(second) == "ok"


def test_live_profiling_goes_on_with_a_full_disk(start_daemon, start_stand_in, public):
    folder = public.new_folder()
    mount = f'mount -t tmpfs -o size=64k tmpfs {folder} && head -c 65536 /dev/zero > {folder}/filler && exec "$@"'
    daemon = start_daemon(state_dir=folder, prefix=["unshare", "--mount", "sh", "-c", mount, "sh"])
    vm = start_stand_in()
    check_stand_in(daemon.sample(vm.pid))
    assert history_state(daemon) == "disk_full"
    status = daemon.ctl("status", check=False)
    assert "is full" in status.stdout + status.stderr


def test_a_damaged_store_is_set_aside(start_daemon, start_stand_in, public):
    folder = public.new_folder()
    damaged = b"not a database\n" * 1000
    (folder / "history.db").write_bytes(damaged)
    daemon = start_daemon(state_dir=folder)
    (aside,) = folder.glob("history.db.damaged-*Z")
    assert aside.read_bytes() == damaged
    assert history_state(daemon) == "recovered"
    status = daemon.ctl("status", check=False)
    assert aside.name in status.stdout + status.stderr
    vm = start_stand_in()
    daemon.wait_for_vm(vm.pid)
    let_run(vm.pid, 0.3)
    assert history(daemon, pid=vm.pid).total > 0


def test_a_newer_store_stops_the_daemon_and_is_left_untouched(daemon, st_spyd):
    assert daemon.stop() == 0
    path = daemon.state_dir / "history.db"
    with contextlib.closing(sqlite3.connect(path)) as store:
        store.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    result = run([st_spyd, "--socket", daemon.socket, "--state-dir", daemon.state_dir, "--listen", "off"], check=False)
    assert result.returncode == 1
    assert "newer st-spy" in result.stderr
    assert path.read_bytes() == before
