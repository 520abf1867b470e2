"""A running VM is found, once, by any name that its user would give it."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import on_fuse
from support.paths import built
from support.processes import only_child, thread_files, wait_until
from support.scenes import needs_jit
from support.subjects import Real, check_stand_in
from support.uprobes import has_uprobe


def entries(daemon, **query):
    return [vm["pid"] for vm in daemon.http.get("/api/v1/vms", **query).ok().json()]


def served(file, options, *namespaces):
    if not os.access("/dev/fuse", os.W_OK):
        pytest.skip("NO FUSE")
    return ["unshare", *namespaces, "--mount", sys.executable, "-B", on_fuse.__file__, file, options]


def served_for(user, file):
    return [*served(file, f"user_id={user.uid},group_id={user.gid}"),
            "setpriv", f"--reuid={user.uid}", f"--regid={user.gid}", "--clear-groups"]


@pytest.fixture
def busy_image(make_image):
    return make_image(Real.SOURCE)


def test_a_vm_on_its_users_fuse_mount_is_sampled(shared_daemon, real_vm, busy_image, spawn, user):
    vm = spawn([*served_for(user, real_vm.core), *real_vm.bare_command(busy_image)]).wait_for("ready")
    with pytest.raises(PermissionError):
        Path(f"/proc/{vm.pid}/root{real_vm.core}").stat()
    Real.check_without_uprobes(shared_daemon.sample(vm.pid))
    assert "Main>>main" in shared_daemon.ctl("dump", "-p", vm.pid, user=user).stdout
    # Setting one would let the user's server hold up every fork on the host.
    assert real_vm.is_pharo or not has_uprobe(vm.pid, real_vm.core)


def test_a_users_stuck_fuse_mount_holds_up_neither_a_new_parser_nor_the_daemons_end(
        daemon, stand_in, start_stand_in, spawn, public, user):
    program, stuck = shutil.copy(stand_in, public.new_folder() / "program"), user.home / "stuck"
    vm = spawn([*served_for(user, program), program], env={"STUCK_WHILE": stuck}).wait_for("ready")
    daemon.sample(vm.pid, 10)
    stuck.touch()
    os.kill(only_child(daemon.pid), signal.SIGKILL)
    check_stand_in(daemon.sample(start_stand_in().pid))
    assert daemon.stop() == 0


def test_a_vm_on_a_fuse_mount_of_a_user_namespace_is_sampled(shared_daemon, any_real_vm, busy_image, spawn):
    mount = served(any_real_vm.core, "user_id=0,group_id=0,allow_other", "--user", "--map-root-user")
    vm = spawn([*mount, *any_real_vm.bare_command(busy_image)]).wait_for("ready")
    Real.check_without_uprobes(shared_daemon.sample(vm.pid))


def test_after_save_as_a_vm_has_its_new_name_and_answers_to_both(shared_daemon, real_vm, make_image, spawn, public):
    new = public.new_folder() / "After.image"
    image = make_image(f"""Object subclass: Main [
        main [ System printLine: 'ready'.
            [(self open: '{new.parent}/go' forWrite: false) == nil] whileTrue: [self count].
            self imageName: '{new}'. System printLine: 'saved'. [true] whileTrue: [self count] ]
        count [ 1 to: 100000 do: [:i | i] ]
        open: path forWrite: flag [ <primitive: 'primitiveFileOpen' module: 'FilePlugin'> ^nil ]
        imageName: path [ <primitive: 121> self fail: 'cannot rename' ]
    ]""", name="Before")
    vm = spawn(real_vm.command(image)).wait_for("ready")
    shared_daemon.sample(vm.pid, 10)
    first = shared_daemon.wait_for_vm(vm.pid)
    assert first["image"] == str(image)
    waiting = shared_daemon.start_recording(image=new)

    (new.parent / "go").touch()
    vm.wait_for("saved")
    wait_until(lambda: entries(shared_daemon, image=new) == [vm.pid], "the new name", timeout=15)
    assert {key: shared_daemon.wait_for_vm(vm.pid)[key] for key in ("id", "image")} == \
        {"id": first["id"], "image": str(new)}
    assert waiting.wait_for_samples(5).stop().count("Main>>count")
    vm.kill()
    wait_until(lambda: not entries(shared_daemon, image=new), "the VM to end")
    for name in (f"{image.parent}/Bef*", new):
        assert shared_daemon.record("--image", name, "--last", "5m").count("Main>>count")


@needs_jit
def test_an_image_is_found_by_the_names_that_people_give_it(shared_daemon, real_vm, busy_image, spawn, public):
    folder = public.new_folder()
    (folder / "releases/5").mkdir(parents=True)
    (folder / "current").symlink_to("releases/5")
    (folder / "Latest.image").symlink_to(shutil.copy(busy_image, folder / "releases/5/Web Shop.image"))
    vm = spawn(real_vm.command(folder / "releases/5/Web Shop.image")).wait_for("ready")
    through_link = spawn(real_vm.command(folder / "current/Web Shop.image")).wait_for("ready")
    for process in (vm, through_link):
        shared_daemon.sample(process.pid, 1)

    def found(*names):
        flags = [word for name in names for word in ("--image", name)]
        listing = shared_daemon.ctl("list", *flags, cwd=folder).stdout
        return [process for process in (vm, through_link) if f"{process.pid}  vm-" in listing]

    for name in ("Web Shop", "5/Web Shop.image", "./releases/5/Web Shop.image", "Latest.image"):
        assert vm in found(name), name
    assert found("current/Web Shop") == [through_link]
    assert found("Mail", "Web Shop") == [vm, through_link]
    assert [found(name) for name in ("Web", "eb Shop", "ases/5/Web Shop.image")] == [[]] * 3


def test_a_threads_id_names_its_vm(shared_daemon, real_vm, busy_image, spawn, user, other_user):
    vm = spawn(real_vm.bare_command(busy_image), user=user).wait_for("ready")
    thread = wait_until(lambda: thread_files(vm.pid, "comm").keys() - {vm.pid}, "a second thread").pop()
    shared_daemon.sample(vm.pid, 100)
    assert shared_daemon.record("-p", thread, "-d", 0.3, user=user).count("Main>>main")
    assert shared_daemon.record("-p", thread, "--last", "5m", user=user).count("Main>>main")
    assert "Main>>main" in shared_daemon.ctl("dump", "-p", thread, user=user).stdout
    refusal = shared_daemon.ctl("record", "-p", thread, "-d", 1, "-o", "-", user=other_user, check=False).stderr
    assert f"no process of yours with pid {thread}" in refusal and str(vm.pid) not in refusal


def test_the_error_for_another_programs_thread_names_its_pid(shared_daemon):
    thread = max(thread_files(shared_daemon.pid, "comm"), key=lambda tid: (tid != shared_daemon.pid, -tid))
    refusal = shared_daemon.ctl("record", "-p", thread, "-d", 1, "-o", "-", check=False).stderr
    assert f"pid {shared_daemon.pid} (st-spyd), of which {thread} is a thread, is not an OpenSmalltalk VM" in refusal


@pytest.fixture
def with_threads(shared_daemon, public, real_vm, busy_image, spawn):
    """with_threads(order) gives a running VM whose first thread has followed that order of odd_threads.c."""
    def start(order, user=None):
        preload = ["env", f"LD_PRELOAD={public.copy(built('odd-threads'))}"]
        command = real_vm.bare_command(busy_image)
        vm = spawn([*preload, *command[command[0] == "env":]], stdin=subprocess.PIPE, user=user).wait_for("ready")
        shared_daemon.wait_for_vm(vm.pid)
        os.write(vm.stdin.fileno(), order)
        return vm.wait_for("done")

    return start


def test_a_vm_whose_first_thread_has_ended_is_found_under_one_id(shared_daemon, start_daemon, with_threads, user):
    vm = with_threads(b"e", user)
    wait_until(lambda: "State:\tZ" in Path(f"/proc/{vm.pid}/status").read_text(), "the first thread to end")
    late = start_daemon()
    assert [entry["id"] for entry in late.vms() if entry["pid"] == vm.pid] == [shared_daemon.wait_for_vm(vm.pid)["id"]]
    for daemon in (shared_daemon, late):
        Real.check_without_uprobes(daemon.sample(vm.pid))
        wait_until(lambda: "Main>>main" in daemon.ctl("dump", "-p", vm.pid, user=user, check=False).stdout,
                   "its user's dump", timeout=15)


def test_a_child_that_borrows_a_vms_memory_is_no_second_vm(shared_daemon, with_threads, busy_image):
    vm = with_threads(b"b")
    assert only_child(vm.pid)
    shared_daemon.sample(vm.pid, 1)
    assert entries(shared_daemon, image=busy_image) == [vm.pid]


def test_threads_that_get_no_timer_are_counted(shared_daemon, with_threads):
    vm = with_threads(b"m")
    result = shared_daemon.ctl("record", "-p", vm.pid, "-r", 500, "-d", 0.3, "-f", "raw", "-o", "-")
    assert "Main>>main" in result.stdout
    assert f"{len(thread_files(vm.pid, 'comm')) - 256} of its threads are not sampled" in result.stderr
