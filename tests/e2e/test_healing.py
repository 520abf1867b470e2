"""A fault that passes leaves nothing behind, and is named while it lasts."""

import contextlib
import os
import re
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest

from support.daemon import Recording
from support.folded import Folded
from support.health import HEALING_SECONDS, check_failing, failing_parts
from support.namespaces import PID_NAMESPACE, inside, pids_of, start_inside
from support.processes import cpu_seconds, let_run, pause, run, thread_files, wait_until
from support.stalls import opening_blocks
from support.subjects import Real, check_stand_in


def heal(condition, what):
    return wait_until(condition, what, timeout=HEALING_SECONDS)


def entry_of(daemon, pid):
    return next((vm for vm in daemon.vms() if vm["pid"] == pid), {})


def wait_for_status(daemon, pid, status):
    heal(lambda: entry_of(daemon, pid).get("status") == status, f"pid {pid} to be {status}")


def children_of(pid):
    return [int(child) for text in thread_files(pid, "children").values() for child in text.split()]


def spawner_of(daemon):
    (child,) = children_of(daemon.pid)
    return child


@pytest.fixture
def new_program(stand_in, public):
    """Gives a copy of the stand-in, which no daemon has parsed."""
    return lambda: Path(shutil.copy(stand_in, public.new_folder() / "program"))


def test_a_vm_that_starts_while_the_parser_stalls_is_found_and_its_time_is_counted(
        daemon, new_program, spawn, cleanup, user, other_user):
    parser = spawner_of(daemon)
    recording = Recording(daemon.http_as(user), {"all": 1, "rate": 100})
    pause(parser)
    cleanup.callback(os.kill, parser, signal.SIGCONT)
    vm = spawn([new_program()], user=user).wait_for("ready")

    wait_until(lambda: failing_parts(daemon), "the stall to be noticed")
    check_failing(daemon, "parser", rf"\(pid {parser}\) has not answered")
    for command in (["list"], ["record", "-p", vm.pid, "-o", "-"], ["record", "-p", vm.pid, "--last", "1m", "-o", "-"],
                    ["record", "--all", "-d", 0.1, "-o", "-"], ["dump", "-p", vm.pid], ["dump", "--image", "New"],
                    ["heap", "-p", vm.pid], ["top", "--all", "-n", 1]):
        complaint = daemon.ctl(*command, user=user, check=False).stderr
        assert re.search(rf"pid {vm.pid} could not be examined yet.*has not answered", complaint), complaint
    complaint = daemon.ctl("record", "-o", "-", "--", new_program(), "--seconds", 0.1, user=user).stderr
    assert "has not answered" in complaint and "started no" not in complaint
    assert daemon.http_as(other_user).get("/api/v1/status").json()["unexamined"] == {"count": 0, "processes": []}
    # The stall must outlast the time that one parser is given.
    wait_until(lambda: re.search(r"for ([7-9]|\d\d) s", daemon.ctl("status").stdout), "a long stall")
    os.kill(parser, signal.SIGCONT)

    wait_for_status(daemon, vm.pid, "sampled")
    assert failing_parts(daemon) == []
    check_stand_in(daemon.sample(vm.pid))
    pause(vm.pid)
    profile = recording.stop()
    assert profile.count("[lost]") and profile.total / 100 == pytest.approx(cpu_seconds(vm.pid), rel=0.1)


def test_a_parser_that_is_killed_is_started_again_without_privileges(daemon, new_program, spawn):
    for _ in range(2):
        os.kill(spawner_of(daemon), signal.SIGKILL)
        vm = spawn([new_program()]).wait_for("ready")
        wait_for_status(daemon, vm.pid, "sampled")
        heal(lambda: daemon.sample(vm.pid, 100).count("primitiveStandInChecksum", "stir"), "native frames")
        assert failing_parts(daemon) == []

    def status_of_a_parser():
        daemon.sample(spawn([new_program()]).wait_for("ready").pid, 1)
        for parser in children_of(spawner_of(daemon)):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if "Seccomp:\t2" in (status := Path(f"/proc/{parser}/status").read_text()):
                    return status

    status = wait_until(status_of_a_parser, "a parser")
    assert "Uid:\t65534\t65534\t65534" in status and "CapPrm:\t" + "0" * 16 in status


def test_a_parser_that_ends_at_each_start_never_counts_as_well(start_daemon, public):
    libraries = public.new_folder()
    daemon = start_daemon(env={"LD_LIBRARY_PATH": libraries})
    (libraries / "libseccomp.so.2").write_text("half of an upgrade")
    os.kill(spawner_of(daemon), signal.SIGKILL)
    heal(lambda: failing_parts(daemon), "its end to be noticed")
    # It is started once a second.
    for _ in range(25):
        assert failing_parts(daemon) == ["parser"]
        time.sleep(0.1)
    (libraries / "libseccomp.so.2").unlink()
    heal(lambda: not failing_parts(daemon), "the parser to start")


def test_time_from_before_the_daemon_is_not_called_lost(start_daemon, new_program, spawn, user):
    program = new_program()
    vm = spawn([program], user=user).wait_for("ready")
    let_run(vm.pid, 0.5)
    pause(vm.pid)
    with opening_blocks([program]):
        daemon = start_daemon()
    wait_for_status(daemon, vm.pid, "sampled")
    os.kill(vm.pid, signal.SIGCONT)
    daemon.sample(vm.pid, 1)
    assert entry_of(daemon, vm.pid)["samples"]["lost"] == 0


def test_a_file_whose_parser_got_no_answer_is_read_again(daemon, new_program, spawn, user):
    """The spawner answers, and the parsers that it forks end at once, for want of a timer."""
    spawner = spawner_of(daemon)
    limits = resource.prlimit(spawner, resource.RLIMIT_SIGPENDING)
    resource.prlimit(spawner, resource.RLIMIT_SIGPENDING, (0, limits[1]))
    vm = spawn([new_program()], user=user).wait_for("ready")
    wait_until(lambda: re.search(rf"pid {vm.pid} .*parser failed on .*/program", daemon.ctl("list", user=user).stderr),
               "the reason")
    resource.prlimit(spawner, resource.RLIMIT_SIGPENDING, limits)
    wait_for_status(daemon, vm.pid, "sampled")


@contextlib.contextmanager
def limit_of_files(pid):
    """Gives a function that leaves the process so many free descriptors."""
    before = resource.prlimit(pid, resource.RLIMIT_NOFILE)

    def leave(count):
        taken = {int(path.name) for path in Path(f"/proc/{pid}/fd").iterdir()}
        free = [fd for fd in range(max(taken) + count + 2) if fd not in taken]
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (free[count], before[1]))

    try:
        yield leave
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, before)


def test_vms_that_start_while_descriptors_run_out_are_found_whole(start_daemon, stand_in, new_program, spawn):
    daemon = start_daemon(prefix=PID_NAMESPACE)
    with limit_of_files(daemon.pid) as leave:
        leave(0)
        spawn([*inside(daemon), new_program(), "--nap", 5], env={"ST_SPY_LABELS": "free=0"}).wait_for("ready")
        with contextlib.closing(daemon.http.connect()) as connection:
            def get(path):
                connection.request("GET", path)
                reply = connection.getresponse()
                return reply.status, reply.read().decode()

            assert get("/healthz") == (503, '{"status":"failing","problems":[{"part":"descriptors"}]}\n')
            assert "cannot open more files" in get("/api/v1/status")[1]
            assert "the daemon has run out of open files" in get("/api/v1/status")[1]
            assert 'stspy_failing{part="descriptors"} 1' in get("/metrics")[1]
            # Each step of an examination is the first to fail for one of these.
            for free in range(1, 12):
                leave(free)
                spawn([*inside(daemon), stand_in, "--nap", 5], env={"ST_SPY_LABELS": f"free={free}"}).wait_for("ready")
                get("/api/v1/vms")

    def whole():
        vms = [vm for vm in daemon.vms() if vm["status"] == "sampled" and vm["samples"]["taken"]]
        return sorted(int(vm["labels"]["free"]) for vm in vms) == list(range(12)) and vms

    vms = heal(whole, "all to be sampled")
    assert failing_parts(daemon) == [] and {vm["user"] for vm in vms} == {"root"}
    for vm in vms[::5]:
        heal(lambda: daemon.profile(vm["pid"], 0.2, rate=5000).count("primitiveStandInChecksum", "stir"), "C frames")


def test_a_known_vm_and_a_finished_recording_outlast_a_want_of_descriptors(daemon, start_stand_in, spawn, public):
    vm, output = start_stand_in(), public.new_folder() / "profile.txt"
    daemon.wait_for_vm(vm.pid)
    client = spawn(daemon.ctl_command("record", "-p", vm.pid, "-f", "raw", "-o", output)).wait_for("recording pid")
    let_run(vm.pid, 0.3)
    soft, hard = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    with contextlib.closing(daemon.http.connect()) as connection:
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (3, hard))
        connection.request("GET", f"/api/v1/vms/{vm.pid}")
        assert connection.getresponse().status == 200
    client.send_signal(signal.SIGINT)
    client.wait_for("trying again")
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (soft, hard))
    assert client.wait(HEALING_SECONDS) == 0
    assert Folded(output.read_text()).count("StandIn>>spin")


def test_a_vm_past_its_users_share_is_sampled_once_there_is_room(start_daemon, stand_in, spawn, user):
    daemon = start_daemon(prefix=[*PID_NAMESPACE, "prlimit", "--nofile=128"])
    http = daemon.http_as(user)
    vms = [start_inside(spawn, daemon, user, stand_in, "--nap", 100) for _ in range(20)]

    def refused():
        processes = http.get("/api/v1/status").json()["unexamined"]["processes"]
        return [process["pid"] for process in processes if "share of the daemon's open files" in process["reason"]]

    waiting = wait_until(refused, "one to be refused")[0]
    for vm in vms:
        if pids_of(vm)[-1] != waiting:
            os.kill(vm, signal.SIGKILL)
    wait_for_status(daemon, waiting, "sampled")


def test_running_vms_take_up_a_debug_file(shared_daemon, real_vm, make_image, spawn, public):
    daemon, vm = shared_daemon, real_vm.copied_to(public.new_folder())
    command, symbols = vm.bare_command(make_image(Real.SOURCE)), public.new_folder() / "vm.debug"
    run(["objcopy", "--only-keep-debug", vm.core, symbols])
    run(["objcopy", "--strip-all", f"--add-gnu-debuglink={symbols}", vm.core])
    old = spawn(command).wait_for("ready")
    before = daemon.wait_for_vm(old.pid)
    assert before["status"] == "native-only"
    recording = daemon.start_recording(vm=before["id"], rate=999).wait_for_samples(20)

    def status_of_another():
        """It is paused, so that the kernel programs see no other VM than the old one."""
        pause(pid := spawn(command).wait_for("ready").pid)
        return daemon.wait_for_vm(pid)["status"]

    installed = vm.core.parent / symbols.name
    installed.write_bytes(symbols.read_bytes()[:100_000])
    assert status_of_another() == "native-only"
    installed.write_bytes(symbols.read_bytes())
    assert status_of_another() == "sampled"

    wait_for_status(daemon, old.pid, "sampled")
    assert entry_of(daemon, old.pid)["id"] == before["id"]
    Real.check_without_uprobes(daemon.sample(old.pid))
    assert recording.wait_for_samples(50).stop().count("Main>>main", "Main>>count")
    assert "Main>>main" in daemon.ctl("dump", "-p", old.pid).stdout


def test_a_socket_that_is_deleted_is_made_again(daemon, user):
    daemon.socket.unlink()
    Path(f"{daemon.socket}.lock").unlink()
    heal(daemon.socket.exists, "the socket")
    heal(lambda: "made again" in daemon.process.output(), "the daemon to listen")
    daemon.http_as(user).get("/api/v1/vms").ok()


def test_the_daemon_works_under_a_low_hard_limit_of_data(start_daemon, start_stand_in):
    daemon = start_daemon(prefix=["prlimit", f"--data={600 << 20}"])
    check_stand_in(daemon.sample(start_stand_in().pid))


SPINNING_LIBRARY = """#include <pthread.h>
static volatile unsigned long sum;
static inline __attribute__((always_inline)) void inlined_turns(void) { for (int i = 0; i < 1000000; i++) sum += i; }
static void *spin(void *unused) { for (;;) inlined_turns(); }
__attribute__((constructor)) static void start(void) { pthread_create(&(pthread_t){0}, 0, spin, 0); }
"""


@pytest.mark.parametrize("link", ["absolute", "relative"])
def test_dwarf_that_dwz_has_moved_out_is_read(shared_daemon, start_stand_in, public, link):
    if not shutil.which("dwz"):
        pytest.skip("NO dwz: run scripts/setup test")
    folder = public.new_folder()
    library, debug_file = folder / "spin.so", folder / ".debug/spin.debug"
    debug_file.parent.mkdir()
    run(["gcc", "-g", "-O2", "-shared", "-fPIC", "-o", library, "-x", "c", "-"], input=SPINNING_LIBRARY)
    twin = shutil.copy(library, folder / "twin.so")
    run(["objcopy", "--only-keep-debug", library, debug_file])
    run(["dwz", "--multifile", folder / "shared.debug", *["--relative"] * (link == "relative"), debug_file, twin])
    assert b"inlined_turns" not in debug_file.read_bytes()
    run(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", library])
    assert shared_daemon.sample(start_stand_in(env={"LD_PRELOAD": library}).pid).count("spin", "inlined_turns")
