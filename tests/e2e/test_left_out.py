"""What a dump, a heap count or a reading of the Processes leaves out is counted, and its reason is the true one."""

import os
import re
import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.folded import Folded
from support.processes import let_run, pause, thread_files, wait_until

CROWD = """Object subclass: Main [ | gate ballast |
    main [
        gate := Semaphore new.
        ballast := Array new: 2000.
        1 to: ballast size do: [:i | ballast at: i put: (Array new: 3)].
        1 to: %d do: [:i | [gate wait] forkAt: 60 named: 'waiter'].
        System garbageCollect.
        System printLine: 'ready'.
        [true] whileTrue: [self %s] ]
    idle [ Processor relinquishProcessorForMicroseconds: 2000 ]
    move [ 1 to: ballast size do: [:i | ballast at: i put: nil. System garbageCollect. 1 to: 8 do: [:j | self idle]] ]
]"""


def crowd(daemon, spawn, vm, make_image, waiters, loop):
    pid = spawn(vm.command(make_image(CROWD % (waiters, loop)))).wait_for("ready").pid
    daemon.wait_for_vm(pid)
    return pid


def wall_by_process(daemon, pid, seconds):
    reply = daemon.http.get("/api/v1/profile", pid=pid, seconds=seconds, mode="wall", by="process", format="raw").ok()
    return reply, Folded(reply.text).where(lambda stack: stack[0].startswith("Process "))


def await_pausing_threads(daemon, count):
    """A request that waits for a collection to end sleeps in short naps."""
    wait_until(lambda: sum("nanosleep" in text for text in thread_files(daemon.pid, "wchan").values()) >= count,
               "the requests to wait")


def test_processes_past_the_limit_are_counted(shared_daemon, spawn, any_real_vm, make_image):
    pid = crowd(shared_daemon, spawn, any_real_vm, make_image, 20999, "idle")
    reply, profile = wall_by_process(shared_daemon, pid, 0.5)
    assert profile.total == pytest.approx(21000 * 0.5e6, rel=0.001)
    assert profile.stacks["Process [not read]", "[lost]"] >= 999 * 0.5e6
    assert any(re.search("left Processes out, as many as [\\d,]+ of 21,000", note)
               for note in reply.headers.get_all("St-Spy-Note"))
    assert int(reply.headers["St-Spy-Lost"]) >= 1000

    dump = shared_daemon.http.get(f"/api/v1/vms/{pid}/dump").ok().json()
    assert (len(dump["processes"]), dump["processes"][0]["state"]) == (20000, "running")
    assert dump["left_out"] == {"processes": 1000, "maybe_terminated": 0, "may_be_more": False}
    heading, *notes = shared_daemon.ctl("dump", "-p", pid).stdout.split("\n\n")[0].splitlines()
    assert heading.endswith(": 20000 of 21000 Processes")
    assert notes == ["Note: 1,000 of 21,000 Processes are left out.",
                     "Note: The VM has more Processes than a dump holds."]


def test_wall_time_adds_up_though_collections_keep_moving_the_processes(shared_daemon, spawn, any_real_vm, make_image):
    pid = crowd(shared_daemon, spawn, any_real_vm, make_image, 9999, "move")
    # On a busy host, a recording can end before the first walk of the heap has counted them.
    wait_until(lambda: wall_by_process(shared_daemon, pid, 0.5)[1].total == pytest.approx(10000 * 0.5e6, rel=0.01),
               "a profile with the time of all Processes")


def test_the_time_from_the_last_reading_to_a_vm_s_end_is_counted(shared_daemon, spawn, any_real_vm, make_image):
    pid = crowd(shared_daemon, spawn, any_real_vm, make_image, 9999, "idle")
    recording = shared_daemon.start_recording(pid=pid, mode="wall", by="process")
    wait_until(lambda: sum(recording.progress()["samples"][kind] for kind in ("taken", "lost")) > 20000, "readings")
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: recording.progress()["state"] == "stopped", "the recording to end with the VM")
    profile = recording.stop(by="process")
    running = profile.where(lambda stack: stack[-1] == "[running]").total
    assert profile.where(lambda stack: "waiter" in stack[0] or "[not read]" in stack[0]).total > 0.98 * 9999 * running


def test_top_counts_the_rows_that_it_leaves_out(shared_daemon, start_stand_in):
    pid = start_stand_in().pid
    shared_daemon.wait_for_vm(pid)

    def table_with_both_processes():
        table = shared_daemon.http.get("/api/v1/top", pid=pid, delay=0.2, rate=997, limit=1).ok().json()
        return len(table["processes"]) + table["rows_left_out"]["processes"] >= 2 and table

    table = wait_until(table_with_both_processes, "samples of both Processes")
    assert table["rows_left_out"]["methods"] > 0 == table["rows_left_out"]["vms"]
    text = shared_daemon.ctl("top", "-p", pid, "-n", 1, "--delay", 0.3, "-r", 997, "--rows", 1).stdout
    assert re.search(r"\n\.\.\. and \d+ more rows\n$", text)


def test_a_dump_that_runs_out_of_time_says_so(start_daemon, start_stand_in):
    """A dump for history has half the time of one that is asked for."""
    pid = start_stand_in("--damage", "collecting", "--nap", "20").pid
    daemon = start_daemon("--dump-interval", "1s")
    vm = daemon.wait_for_vm(pid)["id"]
    wait_until(lambda: daemon.http.get(f"/api/v1/vms/{vm}/dump", at="now").status == 200, "a dump in history")
    heading, *notes = daemon.ctl("dump", "-p", pid, "--at", "now").stdout.split("\n\n")[0].splitlines()
    assert notes == [
        "Note: The heap was not all walked, so the number of Processes is not known.",
        "Note: Processes may be missing: the dump ran out of time.",
        "Note: The VM collected its whole heap meanwhile. A dump waits for that, and then walks the heap again."]
    assert heading.endswith(": 1 of at least 1 Process")


@pytest.fixture
def waiting_requests(daemon, start_stand_in):
    """A VM that never ends its collection, and a dump and a heap count that wait for it. Its memory outlives it, as a
    real one's does while another request is within a read."""
    pid = start_stand_in("--damage", "collecting", "--nap", "20", "--share-memory").pid
    daemon.sample(pid, 5)
    with ThreadPoolExecutor() as pool:
        replies = [pool.submit(daemon.http.get, f"/api/v1/vms/{pid}/{route}") for route in ("dump", "heap")]
        await_pausing_threads(daemon, 2)
        yield pid, replies


def test_a_vm_that_is_killed_during_a_request_is_said_to_have_ended(waiting_requests):
    pid, replies = waiting_requests
    os.kill(pid, signal.SIGKILL)
    assert [reply.result().status for reply in replies] == [404, 404]
    assert all(re.match("the VM has (just )?ended", reply.result().json()["error"]) for reply in replies)


def test_a_vm_that_is_stopped_during_a_request_is_said_to_be_stopped(waiting_requests):
    pid, (dump, heap) = waiting_requests
    pause(pid)
    assert "the VM is stopped within a collection" in heap.result().json()["error"]
    causes = [note for note in dump.result().ok().json()["notes"] if "may be missing" in note]
    assert len(causes) == 1 and causes[0].startswith("The VM is stopped within a collection")


def test_large_objects_are_seen_again_after_descriptors_ran_out(daemon, spawn, any_real_vm, make_image):
    """Their watchpoint is opened anew each time that it has spent its allowance, which tenuring does at once."""
    pid = spawn(any_real_vm.command(make_image("""Object subclass: Main [ | all |
        main [ System printLine: 'ready'. [true] whileTrue: [self large. self tenure] ]
        large [ all := Array new: 100000 ]
        tenure [ 1 to: all size do: [:i | all at: i put: (Array new: 10)] ]
    ]"""), options=("-eden", "1m"))).wait_for("ready").pid
    daemon.wait_for_vm(pid)
    first = daemon.start_recording(pid=pid, mode="alloc").wait_for_samples(10)  # later ones share its watchpoints
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    let_run(pid, 0.2)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
    wait_until(lambda: first.progress() and daemon.profile(pid, seconds=0.3, mode="alloc").count("Main>>large"),
               "a large object, while the first recording is kept")
