"""How the daemon finds an image's .sources and .changes files, and with which rights it reads them."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import probed_vm
from support.daemon import Daemon
from support.folded import Folded
from support.probed_vm import SECRET, ProbedVm, lines_of
from support.processes import PATIENCE, wait_until
from support.stalls import opening_blocks

MISSING = "the file with its source was not found"
DENIED = "the VM's user may not read the file with its source"
UNREADABLE = "the file with its source could not be read"
NOT_REGULAR = "the file with its source is not a regular file"
TOO_SHORT = "the file ends before its source does"
ANOTHERS = "the text that it points to does not start with its selector"

IN_SOURCES = "inject:into:"  # `probe` is in the changes
A_GROUP = 54321


@pytest.fixture(scope="module")
def daemon(public):
    """Without history, no text is read before a test asks for it."""
    with contextlib.closing(Daemon(public, "--no-history")) as daemon:
        yield daemon.wait_until_ready()


def has_lines(profile, method):
    return any(place.startswith("line") for place in lines_of(profile, method))


def in_own_mounts(mount, user):
    """A prefix that runs a shell command in a new mount namespace, and then the rest as that user."""
    become = f'setpriv --reuid {user.uid} --regid {user.gid} --clear-groups "$@"'
    return ["unshare", "--mount", "sh", "-c", f"{mount} && exec {become}", "sh"]


def account_of(daemon, user):
    return daemon.http_as(user).get("/api/v1/status").ok().json()["account"]


def test_each_version_has_its_lines_in_every_mode_and_after_a_save_as(daemon, real_vm, spawn, user):
    vm = ProbedVm(daemon, spawn, probed_vm.prepare(real_vm, user), user)
    profile, _ = vm.record("rcr", detail="all")
    assert lines_of(profile, "probe") >= {"line 3", "line 4"} and has_lines(profile, IN_SOURCES)
    for first_line in (3, 4):
        stacks = profile.where(lambda stack: f"SmallInteger(Integer)>>probe (line {first_line})" in stack)
        assert stacks.count(f"[1] in SmallInteger(Integer)>>probe (line {first_line + 1})") > stacks.total / 2
    assert "line 4" in lines_of(vm.record(mode="wall")[0], "probe")
    assert "Integer>>probe" in vm.record(detail="none")[0].frames
    vm.do("s")
    assert (user.home / "other.changes").exists()
    assert "line 5" in lines_of(vm.record("cr")[0], "probe")


def test_a_launched_vm_keeps_its_lines_when_its_mounts_end_with_it(daemon, real_vm, spawn, user):
    def held_files():
        paths = []
        for descriptor in Path(f"/proc/{daemon.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if descriptor.stat().st_uid == user.uid:
                    paths.append(os.readlink(descriptor))
        return [path for path in paths if path.endswith((".sources", ".changes"))]

    wait_until(lambda: not held_files(), "the files of earlier VMs to be closed")
    command = probed_vm.prepare(real_vm, user)
    (user.home / "inner").mkdir()
    enter = "mount -t tmpfs none inner && cp -p *.* inner && cd inner"
    output = user.home / "profile"
    record = spawn(daemon.ctl_command("record", "--detail", "line", "--rate", "4999", "-f", "raw", "-o", output, "--",
                                      *in_own_mounts(enter, user), *command), cwd=user.home, stdin=subprocess.PIPE)
    record.wait_for("done 0.")
    wait_until(lambda: len(held_files()) == 2, "the files to be found")
    record.communicate(b"crq", PATIENCE)
    profile = Folded(output.read_text())
    assert "line 4" in lines_of(profile, "probe") and has_lines(profile, IN_SOURCES)
    wait_until(lambda: not held_files() and not account_of(daemon, user)["source_bytes"], "all to be given back")


def test_a_spoiled_changes_file_gives_pcs_and_the_reason(daemon, any_real_vm, spawn, user):
    vm = ProbedVm(daemon, spawn, probed_vm.prepare(any_real_vm, user), user)
    changes = user.home / "Cuis.changes"

    def expect(reason):
        profile, reasons = vm.record()
        assert lines_of(profile, "probe") == {"pc"} and reason in reasons

    changes.chmod(0o200)
    expect(DENIED)
    changes.chmod(0o600)
    wait_until(lambda: "line 3" in lines_of(vm.record()[0], "probe"), "the text to be read again")

    vm.do("c")
    whole = changes.read_bytes()
    os.truncate(changes, 1000)
    expect(TOO_SHORT)
    changes.write_bytes(whole)

    vm.do("c")
    changes.write_bytes(changes.read_bytes().replace(b"probe\n", b"other\n"))
    expect(ANOTHERS)

    vm.do("c")
    changes.unlink()
    changes.write_bytes(whole)
    assert "line 6" in lines_of(vm.record()[0], "probe"), "the file that the VM has open counts"


def roots_copy(sources, folder_mode, file_mode, group=0):
    folder = sources.with_name("roots")
    folder.mkdir()
    copy = Path(shutil.copy(sources.with_name("aside"), folder))
    for path, mode in ((copy, file_mode), (folder, folder_mode)):
        os.chown(path, 0, group)
        path.chmod(mode)
    sources.symlink_to(copy)


@pytest.mark.parametrize("make, reason", [
    pytest.param(lambda sources: None, MISSING, id="missing"),
    pytest.param(os.mkfifo, NOT_REGULAR, id="fifo"),
    pytest.param(os.mkdir, NOT_REGULAR, id="folder"),
    pytest.param(lambda sources: sources.symlink_to(sources), UNREADABLE, id="link to itself"),
    pytest.param(lambda sources: roots_copy(sources, 0o755, 0o600), DENIED, id="link to root's file"),
    pytest.param(lambda sources: roots_copy(sources, 0o700, 0o644), DENIED, id="link into root's folder"),
    pytest.param(lambda sources: roots_copy(sources, 0o755, 0o604, A_GROUP), DENIED, id="closed to its group"),
    pytest.param(lambda sources: roots_copy(sources, 0o750, 0o640, A_GROUP), None, id="open to its group"),
])
def test_a_file_that_the_vm_has_not_opened_is_read_with_its_rights(daemon, any_real_vm, spawn, user, make, reason):
    command = probed_vm.prepare(any_real_vm, user)
    sources = user.home / "CuisV5.sources"
    sources.rename(sources.with_name("aside"))
    vm = ProbedVm(daemon, spawn, command, user, extra_groups=[A_GROUP])
    make(sources)
    profile, reasons = vm.record()
    assert "line 3" in lines_of(profile, "probe")
    if reason:
        assert lines_of(profile, IN_SOURCES) == {"pc"} and reason in reasons
    else:
        assert has_lines(profile, IN_SOURCES)


def test_a_link_does_not_lead_out_of_the_vms_mounts(daemon, any_real_vm, spawn, user, public):
    command = probed_vm.prepare(any_real_vm, user)
    sources, hidden = user.home / "CuisV5.sources", public.new_folder()
    sources.symlink_to(shutil.move(sources, hidden))
    vm = ProbedVm(daemon, spawn, [*in_own_mounts(f"mount -t tmpfs none {hidden}", user), *command], None, cwd=user.home)
    profile, reasons = vm.record()
    assert lines_of(profile, IN_SOURCES) == {"pc"} and MISSING in reasons


@pytest.mark.parametrize("is_contained", [False, True], ids=["on the host", "in a user namespace"])
def test_roots_vm_has_lines_from_files_that_only_a_capability_opens(daemon, any_real_vm, spawn, user, is_contained):
    command = probed_vm.prepare(any_real_vm, user)
    for name in ("Cuis.changes", "CuisV5.sources"):
        (user.home / name).chmod(0)
    prefix = ["unshare", "--map-root-user"] * is_contained
    profile, _ = ProbedVm(daemon, spawn, [*prefix, *command], user if is_contained else None, cwd=user.home).record()
    assert "line 3" in lines_of(profile, "probe") and has_lines(profile, IN_SOURCES)


def test_one_users_stalled_file_and_text_stay_theirs(daemon, any_real_vm, spawn, user, other_user):
    stalled, other = (ProbedVm(daemon, spawn, probed_vm.prepare(any_real_vm, each), each)
                      for each in (user, other_user))
    http = daemon.http_as(user)
    path = "/api/v1/recordings/" + http.post("/api/v1/recordings", pid=stalled.process.pid, rate=4999,
                                             detail="line").ok().json()["id"]
    with opening_blocks([user.home / "Cuis.changes"]):
        stalled.do("r")
        wait_until(lambda: account_of(daemon, user)["source_readers"], "a parser to open the file")
        assert "line 3" in lines_of(other.record()[0], "probe")
    stalled.quit()
    assert http.post(path + "/stop").ok().json()["detail"] == ["line"]
    annotate = "/annotate?method=Integer%3E%3Eprobe"
    assert SECRET in http.get(path + annotate).ok().json()["source"]
    for route in (annotate, "/profile?format=pprof"):
        assert daemon.http_as(other_user).get(path + route).status == 404
