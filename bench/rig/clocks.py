"""A wall clock that is shifted for one daemon alone. The host's clock is never touched."""

import ctypes
import mmap
import time
from pathlib import Path

DAY = 86400


class ShiftedClock:
    """Start the daemon with `env=clock.env`. `library` is the built shifted-clock; `folder` takes a file."""

    def __init__(self, library: Path, folder: Path) -> None:
        path = folder / "clock-shifts"
        path.write_bytes(bytes(16))
        with path.open("r+b") as file:
            self._shifts_ns = (ctypes.c_int64 * 2).from_buffer(mmap.mmap(file.fileno(), 0))
        self.env = {"LD_PRELOAD": str(library), "SHIFTED_CLOCK": str(path), "ASAN_OPTIONS": "verify_asan_link_order=0"}

    def set(self, seconds: float) -> None:
        """Steps the clock at once to that far ahead of the true one, or behind it."""
        self._shifts_ns[0] = round(seconds * 1e9)

    def suspend(self, seconds: float) -> None:
        """To the daemon, the host has slept that long. VMs that start afterwards seem older by as much."""
        self._shifts_ns[1] += round(seconds * 1e9)

    def now(self) -> float:
        """The Unix time that the daemon sees."""
        return time.time() + (self._shifts_ns[0] + self._shifts_ns[1]) / 1e9
