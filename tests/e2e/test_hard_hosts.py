"""A host on which VMs come and go."""

import os
import re
import shutil
import signal
from collections import Counter
from pathlib import Path

from support.namespaces import PID_NAMESPACE, inside
from support.processes import only_child, pause, run, wait_until
from support.subjects import check_stand_in


def descriptors(pid):
    """How often the process holds each file, and each kind of thing that is no file."""
    # A descriptor may close while it is listed, which `find` reports and passes over.
    targets = run(["find", f"/proc/{pid}/fd", "-type", "l", "-printf", r"%l\n"], check=False).stdout.splitlines()
    return Counter(re.sub(r":\[\d+]$", "", target) for target in targets if target)


def heap_bytes(pid):
    (line,) = (line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("RssAnon:"))
    return int(line.split()[1]) * 1024


def test_vms_that_live_100_ms_are_in_the_profile_by_name(shared_daemon, real_vm, make_image):
    image = make_image("""Object subclass: Main [
        main [ | end | end := System microseconds + 100000. [System microseconds < end] whileTrue: [self work] ]
        work [ 1 to: 100000 do: [:i | i] ]
    ]""")
    profile = shared_daemon.record("--by", "vm", "--", "sh", "-c", 'for run in 1 2 3 4 5 6 7 8; do "$@"; done', "sh",
                                   *real_vm.command(image))
    assert len({stack[0] for stack in profile.stacks if "Main>>work" in stack}) == 8, profile


def test_sampling_does_not_wait_for_a_vm_s_libraries_to_be_parsed(start_daemon, stand_in, spawn, public, cleanup):
    daemon = start_daemon("--verbose")
    first = spawn([stand_in]).wait_for("ready")
    daemon.sample(first.pid, 1)
    libc = next(word for word in Path(f"/proc/{first.pid}/maps").read_text().split() if "/libc.so" in word)
    unknown_libc = Path(shutil.copy(libc, public.new_folder()))
    parser = only_child(daemon.pid)
    pause(parser)
    cleanup.callback(os.kill, parser, signal.SIGCONT)

    # Stopped, the daemon first sees the VM with all its libraries.
    pause(daemon.pid)
    vm = spawn([stand_in], env={"LD_LIBRARY_PATH": unknown_libc.parent}).wait_for("ready")
    os.kill(daemon.pid, signal.SIGCONT)
    wait_until(lambda: f": pid {vm.pid}," in daemon.process.output(), "the VM to be found")
    until_found = daemon.process.output().partition(f": pid {vm.pid},")[0]
    assert f"cannot read {unknown_libc}" not in until_found, "it waited until the parser's time was up"
    os.kill(parser, signal.SIGCONT)
    check_stand_in(daemon.sample(vm.pid))


def test_vms_that_come_and_go_leave_nothing_behind(start_daemon, stand_in):
    daemon = start_daemon(prefix=PID_NAMESPACE)

    def come_and_go(rounds):
        script = f'for round in $(seq {rounds}); do for vm in $(seq 10); do "$0" --seconds 0.1 & done; wait; done'
        run([*inside(daemon), "sh", "-c", script, stand_in])
        wait_until(lambda: not daemon.vms(), "the VMs to leave the list")

    def gained():
        """Beyond the VM's own code, which stays open for the next VM: once bare, and once with its debug file."""
        now = descriptors(daemon.pid)
        is_code = re.compile(rf"{re.escape(str(stand_in))}$|/lib/.*\.(so\b|debug$)|^/memfd:vdso").search
        return now - idle - Counter({target: 2 for target in now if is_code(target)})

    idle = descriptors(daemon.pid)
    come_and_go(2)
    used = heap_bytes(daemon.pid)
    come_and_go(10)
    assert len(daemon.http.get("/api/v1/vms", past=1).ok().json()) > 60
    wait_until(lambda: not gained(), "the daemon to hold no more than before the first VM", timeout=15)
    daemon.require_own_allocator()
    assert heap_bytes(daemon.pid) - used < 4 << 20
