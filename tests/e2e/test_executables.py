"""A VM's executable may be gone, changed, stripped, or no Cog VM at all."""

import fcntl
import os
import re
import shutil
from pathlib import Path

import pytest

from support.paths import built
from support.processes import run, wait_until
from support.subjects import check_stand_in
from support.users import require_root


@pytest.fixture
def executable(subject, public):
    """A copy of the subject's, under a name that says nothing."""
    return Path(shutil.copy(subject.executable, public.new_folder() / "program"))


def strip(executable, debug_file=None):
    if debug_file:
        debug_file.parent.mkdir(parents=True, exist_ok=True)
        run(["objcopy", "--only-keep-debug", executable, debug_file])
    run(["strip", executable])


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_an_executable_that_is_gone_is_still_read(subject, executable, spawn, start_daemon, fate):
    process = spawn([executable, *subject.arguments]).wait_for("ready")
    executable.unlink()
    if fate == "replaced":
        shutil.copy(built("stand-in-no-pie"), executable)
    subject.check(start_daemon().sample(process.pid))


def test_a_file_that_is_rewritten_between_runs_is_read_again(daemon, spawn, stand_in, public):
    executable = Path(shutil.copy(stand_in, public.new_folder() / "program"))
    for source in (stand_in, built("stand-in-no-pie")):
        executable.write_bytes(source.read_bytes())
        process = spawn([executable]).wait_for("ready")
        check_stand_in(daemon.sample(process.pid))
        process.kill()
        process.wait()


def check_native_only(daemon, pid, cause):
    """The list and a recording both say why there are no Smalltalk frames. Returns the folded stacks."""
    vm = daemon.wait_for_vm(pid)
    assert vm["status"] == "native-only" and cause in vm["reason"], vm
    listing = daemon.ctl("list")
    assert vm["reason"] in listing.stdout + listing.stderr
    result = daemon.ctl("record", "--pid", pid, "-d", 0.5, "-f", "raw", "-o", "-")
    assert vm["reason"] in result.stderr
    assert ">>" not in result.stdout
    return result.stdout


def test_a_stripped_vm_has_native_frames_and_says_why_it_has_no_others(daemon, subject, executable, spawn):
    strip(executable)
    process = spawn([executable, *subject.arguments]).wait_for("ready")
    stacks = check_native_only(daemon, process.pid, "is stripped")
    assert re.search(r"\bprogram\+0x[0-9a-f]+", stacks), stacks


def test_a_debug_link_gives_a_stripped_vm_its_names(daemon, subject, executable, spawn):
    debug_file = executable.with_suffix(".debug")
    strip(executable, debug_file)
    run(["objcopy", f"--add-gnu-debuglink={debug_file}", executable])
    subject.check(daemon.sample(spawn([executable, *subject.arguments]).wait_for("ready").pid))


def test_the_debug_file_of_another_build_is_not_believed(daemon, stand_in, spawn, public):
    executable = Path(shutil.copy(stand_in, public.new_folder() / "program"))
    debug_file = executable.with_suffix(".debug")
    strip(executable, debug_file)
    run(["objcopy", f"--add-gnu-debuglink={debug_file}", executable])
    run(["objcopy", "--only-keep-debug", built("stand-in-no-pie"), debug_file])
    check_native_only(daemon, spawn([executable]).wait_for("ready").pid, "is stripped")


@pytest.mark.parametrize("holder", ["daemon", "container"])
def test_a_build_id_gives_a_stripped_vm_its_names(start_daemon, stand_in, spawn, public, holder):
    require_root()
    executable, layer = Path(shutil.copy(stand_in, public.new_folder() / "program")), public.new_folder()
    build_id = re.search(r"Build ID: (\w+)", run(["readelf", "--notes", executable], env={"LC_ALL": "C"}).stdout)[1]
    strip(executable, layer / "debug/.build-id" / build_id[:2] / f"{build_id[2:]}.debug")
    # Only one of the two sees the file in /usr/lib/debug, and the host never does.
    with_layer = ["unshare", "--mount", "sh", "-c",
                  'mount -t overlay -o "lowerdir=$0:/usr/lib" none /usr/lib && exec "$@"', layer]
    daemon = start_daemon(prefix=with_layer if holder == "daemon" else ())
    process = spawn([*(with_layer if holder == "container" else ()), executable]).wait_for("ready")
    check_stand_in(daemon.sample(process.pid))


def test_what_ldd_maps_is_no_vm(daemon, spawn, stand_in, start_stand_in):
    reader, writer = os.pipe()
    with open(reader), open(writer, "wb", buffering=0) as full_pipe:
        full_pipe.write(bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
        loader = spawn([stand_in], env={"LD_TRACE_LOADED_OBJECTS": 1}, stdout=full_pipe)
        wait_until(lambda: "libc.so" in Path(f"/proc/{loader.pid}/maps").read_text(), "the libraries to be mapped")
        daemon.wait_for_vm(start_stand_in().pid)
        assert loader.poll() is None
        assert loader.pid not in [vm["pid"] for vm in daemon.vms()]


def test_debian_s_interpreter_vm_is_listed_with_the_reason(daemon, spawn, tmp_path):
    executable = next(Path("/usr/lib/squeak").glob("*/squeakvm"), None)
    if not executable:
        pytest.skip("NO squeak-vm PACKAGE: run scripts/setup test")
    # It runs no Spur image, so it is kept waiting for one.
    os.mkfifo(tmp_path / "Old.image")
    process = spawn([executable, "-plugins", executable.parent, "-vm-display-null", "-vm-sound-null",
                     tmp_path / "Old.image"])
    wait_until(lambda: "vm-sound-null" in Path(f"/proc/{process.pid}/maps").read_text(), "the VM to start")
    check_native_only(daemon, process.pid, "not a Cog VM")
