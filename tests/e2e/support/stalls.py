"""Files that hold up whoever uses them, as on a file system that has stopped answering."""

import contextlib
import ctypes
import os
import struct
import threading

import pytest

LIBC = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def opening_blocks(files):
    """Each open asks fanotify for a permission, which never comes."""
    cloexec, class_content, mark_add, open_permission, at_cwd = 0x1, 0x4, 0x1, 0x10000, -100
    with contextlib.ExitStack() as stack:
        group = LIBC.fanotify_init(cloexec | class_content, os.O_RDONLY)
        if group < 0:
            pytest.skip(f"NO FANOTIFY with permission events: {os.strerror(ctypes.get_errno())}")
        stack.callback(os.close, group)
        for file in files:
            assert LIBC.fanotify_mark(group, mark_add, ctypes.c_uint64(open_permission), at_cwd, bytes(file)) == 0
        yield


def _mount_one_file(device):
    """A descriptor of a FUSE mount that is attached nowhere, so that nothing is left to unmount."""
    fsopen, fsconfig, fsmount, set_flag, set_string, create, cloexec = 430, 431, 432, 0, 1, 6, 1
    context = LIBC.syscall(fsopen, b"fuse", cloexec)
    for key, value in ((b"fd", device), (b"rootmode", 100444), (b"user_id", 0), (b"group_id", 0)):
        assert LIBC.syscall(fsconfig, context, set_string, key, b"%d" % value, 0) == 0
    assert LIBC.syscall(fsconfig, context, set_flag, b"allow_other", None, 0) == 0
    assert LIBC.syscall(fsconfig, context, create, None, None, 0) == 0
    mount = LIBC.syscall(fsmount, context, cloexec, 0)
    os.close(context)
    return mount


class SlowToClose:
    """An open file, `fd`, to pass to a process. After hold(), its closing that file lasts until this is closed."""

    _INIT, _OPEN, _FLUSH = 26, 14, 25
    _ANSWERS = {_INIT: struct.pack("<II56x", 7, 31), _OPEN: bytes(16), _FLUSH: b""}

    def __init__(self):
        try:
            self._device = os.open("/dev/fuse", os.O_RDWR)
        except OSError as error:
            pytest.skip(f"NO FUSE: {error}")
        self._holds, self.is_holding = threading.Event(), threading.Event()
        self._mount = _mount_one_file(self._device)
        threading.Thread(target=self._serve, daemon=True).start()
        self.fd = os.open(f"/proc/self/fd/{self._mount}", os.O_RDONLY)

    def _serve(self):
        while True:
            _, operation, unique = struct.unpack_from("<IIQ", os.read(self._device, 1 << 20))
            if operation == self._FLUSH and self._holds.is_set():
                self.is_holding.set()
                return
            answer = self._ANSWERS.get(operation)
            status, body = (-38, b"") if answer is None else (0, answer)  # ENOSYS
            os.write(self._device, struct.pack("<IiQ", 16 + len(body), status, unique) + body)

    def hold(self):
        os.close(self.fd)
        self._holds.set()

    def close(self):
        os.close(self._device)
        os.close(self._mount)
