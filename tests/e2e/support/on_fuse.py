"""Runs a command while one file is served through FUSE, as an AppImage's are.

Usage: on_fuse.py FILE OPTIONS COMMAND...    (in a mount namespace of its own; OPTIONS has user_id and group_id)
While the file that $STUCK_WHILE names exists, closing the served file does not return.
"""

import ctypes
import errno
import os
import struct
import sys
from pathlib import Path

GETATTR, OPEN, READ, RELEASE, FLUSH, INIT = 3, 14, 15, 18, 25, 26
HEADER_BYTES = 40


def serve(device, content):
    attributes = struct.pack("<QII", 60, 0, 0) + struct.pack("<6Q10I", 1, len(content), *[0] * 7, 0o100755, 1, *[0] * 5)
    answers = {INIT: struct.pack("<III52x", 7, 31, 1 << 17), GETATTR: attributes, OPEN: bytes(16), FLUSH: b"",
               RELEASE: b""}
    while True:
        request = os.read(device, 1 << 20)
        _, operation, unique = struct.unpack_from("<IIQ", request)
        body = answers.get(operation)
        if operation == FLUSH and os.path.exists(os.environ.get("STUCK_WHILE", "")):
            continue
        if operation == READ:
            _, offset, size = struct.unpack_from("<QQI", request, HEADER_BYTES)
            body = content[offset:offset + size]
        try:
            os.write(device, struct.pack("<IiQ", 16 + len(body or b""), -errno.ENOSYS * (body is None), unique)
                     + (body or b""))
        except FileNotFoundError:
            pass  # The request was withdrawn.


def main(file, options, *command):
    content, device = Path(file).read_bytes(), os.open("/dev/fuse", os.O_RDWR)
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.mount(b"served", file.encode(), b"fuse", 0, f"fd={device},rootmode=100755,{options}".encode()) != 0:
        sys.exit(f"cannot mount: {os.strerror(ctypes.get_errno())}")
    if os.fork() == 0:
        serve(device, content)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
