"""Faults of older kernels, which are put back into the guest's."""

import contextlib

import pytest

import programs
from kernel_code import KernelCode

PIDTYPE_TGID = BPF_TASK_ITER_TID = 1
UTS_FIELD_BYTES = 65
MOV_1_TO_EAX = bytes.fromhex("b801000000")


@pytest.fixture
def code(guest):
    return KernelCode(guest)


def test_a_worker_is_dumped_where_an_iterator_for_one_thread_finds_only_leaders(guest, service, start, code):
    """Before Linux commit 9495a5b731fc, such an iterator asked get_pid_task() for a PIDTYPE_TGID."""
    pid = start(programs.command("Pharo", "idle", "+worker"))
    guest.run(f"kill -STOP {pid}")
    service.restart()
    # The kind of iterator is the second field of the first argument.
    fault = {code.address("task_seq_get_next"): f"$is_for_one = *(int *)($rdi + 8) == {BPF_TASK_ITER_TID}"}
    for call in code.calls("task_seq_get_next", "get_pid_task"):
        fault[call] = f"$rsi = $is_for_one ? {PIDTYPE_TGID} : $rsi"
    with code.evaluating(fault):
        running = service.json(f"dump --pid {pid}")["processes"][0]
    assert running["state"] == "running" and "Main>>main" in running["frames"], running
    assert "primitiveRelinquishProcessor" in running["native_frames"], running


@contextlib.contextmanager
def called(code, release):
    """uname gives this release, and a version that does not name Debian's."""
    fields = release.encode().ljust(UTS_FIELD_BYTES, b"\0") + b"#1 SMP\0"
    with code.written(code.address("init_uts_ns") + 2 * UTS_FIELD_BYTES, fields):
        assert code.guest.run("uname -rv").stdout == f"{release} #1 SMP\n"
        yield


def test_a_vendors_kernel_with_the_fix_is_taken(service, code):
    with called(code, "6.2.0-39-generic"):
        assert "copy_from_user_nofault() has its fix" in service.restart("verbose = true").log()


def test_a_vendors_kernel_with_the_lock_and_without_the_fix_is_refused(service, code):
    """Before Linux commit d319f344561d, the copy lacked this call."""
    (call,) = code.calls("copy_from_user_nofault", "nmi_uaccess_okay")
    with called(code, "5.14.0-284.el9.x86_64"), code.written(call, MOV_1_TO_EAX):
        assert "can freeze when a timer reads user memory: it lacks the fix" in service.refusal()
        service.restart("allow-unsafe-kernel = true")
