"""What one user's files may decide for another user's VM of the same executable: nothing."""

import os
import shutil
from pathlib import Path

import pytest

from support.processes import run, wait_until
from support.uprobes import has_uprobe

# It runs the rest of its arguments with the folder $1 in the place of the folder $2.
WITH_OWN_FOLDER = ["unshare", "--user", "--map-current-user", "--keep-caps", "--mount", "sh", "-c",
                   'mount --rbind "$1" "$2" && shift 2 && exec "$@"', "-"]


class SystemVm:
    """Root's stripped copy of a VM, which names a debug file that root has not installed."""

    def __init__(self, subject, public):
        self.subject, self.folder = subject, public.new_folder()
        self.executable = Path(shutil.copy(subject.executable, self.folder / "program"))
        self.symbols = public.new_folder() / "program.debug"
        run(["objcopy", "--only-keep-debug", self.executable, self.symbols])
        run(["objcopy", "--strip-all", f"--add-gnu-debuglink={self.symbols}", self.executable])
        (self.folder / ".debug").mkdir()
        self.command = [self.executable, *subject.arguments]

    def give_debug_file(self, user, folder):
        shutil.chown(shutil.copy(self.symbols, folder), user.uid, user.gid)

    def command_with_own_debug_file(self, user):
        self.give_debug_file(user, user.home)
        return [*WITH_OWN_FOLDER, user.home, self.folder / ".debug", *self.command]

    def is_patched(self, pid):
        return has_uprobe(pid, self.symbols)


@pytest.fixture
def system_vm(subject, public):
    return SystemVm(subject, public)


@pytest.mark.parametrize("is_first", [True, False], ids=["supplier first", "supplier last"])
def test_a_users_debug_file_counts_for_their_vm_alone(daemon, system_vm, spawn, user, other_user, is_first):
    starts = {"supplier": (system_vm.command_with_own_debug_file(user), user), "root": (system_vm.command, None),
              "other": (system_vm.command, other_user), "supplier outside": (system_vm.command, user)}
    pids = {}
    for name in starts if is_first else reversed(starts):
        pids[name] = spawn(starts[name][0], user=starts[name][1]).wait_for("ready").pid
        daemon.wait_for_vm(pids[name])

    supplier = pids.pop("supplier")
    system_vm.subject.check(daemon.sample(supplier))
    for pid in pids.values():
        assert daemon.wait_for_vm(pid)["status"] == "native-only"
        assert not [frame for stack in daemon.sample(pid, 50).stacks for frame in stack if ">>" in frame]
    if system_vm.subject.has_uprobes:
        wait_until(lambda: system_vm.is_patched(supplier), "the supplier's uprobe")
        assert [name for name, pid in pids.items() if system_vm.is_patched(pid)] == []


def test_a_debug_file_that_all_can_see_counts_by_who_can_write_it(daemon, system_vm, spawn, user, other_user):
    def status_for(who):
        process = spawn(system_vm.command, user=who).wait_for("ready")
        status = daemon.wait_for_vm(process.pid)["status"]
        process.kill()
        return status

    def statuses():
        return [status_for(who) for who in (user, other_user, None)]

    debug_file = system_vm.folder / "program.debug"
    system_vm.give_debug_file(user, system_vm.folder)
    assert statuses() == ["sampled", "native-only", "native-only"]
    os.chown(system_vm.executable, user.uid, user.gid)
    assert statuses() == ["sampled"] * 3
    os.chown(debug_file, 0, 0)
    assert statuses() == ["sampled"] * 3
    debug_file.chmod(0o666)
    assert statuses() == ["native-only"] * 3


def test_the_path_under_which_one_user_maps_a_file_shows_to_no_other(daemon, system_vm, spawn, user, other_user):
    secret = user.home / "secret"
    os.link(system_vm.executable, secret)
    profiles = []
    for executable, who in ((secret, user), (system_vm.executable, other_user)):
        process = spawn([executable, *system_vm.subject.arguments], user=who).wait_for("ready")
        profiles.append(str(list(daemon.sample(process.pid).stacks)))
    assert "secret+0x" in profiles[0]
    assert "program+0x" in profiles[1] and "secret" not in profiles[1]
