"""Things that go wrong around a daemon for a while. Each is a context manager that undoes its cause as it ends."""

import contextlib
import errno
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from rig import meters
from rig.clocks import DAY, ShiftedClock
from rig.host import Daemon


@dataclass
class Scene:
    daemon: Daemon
    clock: ShiftedClock
    disk: Path  # a small one, which holds the state folder
    chance: random.Random

    @property
    def parser(self) -> int:
        (pid,) = meters.children(self.daemon.pid)
        return pid


@contextlib.contextmanager
def stopped(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def parser_stalls(scene: Scene) -> AbstractContextManager[None]:
    return stopped(scene.parser)


def daemon_stalls(scene: Scene) -> AbstractContextManager[None]:
    return stopped(scene.daemon.pid)


@contextlib.contextmanager
def parser_is_killed(scene: Scene) -> Iterator[None]:
    spawner = scene.parser
    for pid in (*meters.children(spawner), spawner):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    yield


@contextlib.contextmanager
def descriptors_run_out(scene: Scene) -> Iterator[None]:
    pid = scene.daemon.pid
    soft, hard = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (len(meters.descriptors(pid)) + scene.chance.randrange(-8, 8), hard))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (soft, hard))


@contextlib.contextmanager
def state_folder_is_deleted(scene: Scene) -> Iterator[None]:
    shutil.rmtree(scene.disk / "state", ignore_errors=True)
    yield


@contextlib.contextmanager
def socket_is_deleted(scene: Scene) -> Iterator[None]:
    (scene.daemon.folder / "socket").unlink()
    yield


@contextlib.contextmanager
def disk_is_filled(scene: Scene) -> Iterator[None]:
    filler = scene.disk / "filler"
    try:
        with filler.open("wb", buffering=0) as file:
            while file.write(bytes(1 << 20)):
                pass
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
    try:
        yield
    finally:
        filler.unlink()


@contextlib.contextmanager
def clock_is_stepped(scene: Scene) -> Iterator[None]:
    """It stays wrong, beside the faults that follow."""
    scene.clock.set(scene.chance.choice([-8 * DAY, -30, 0, 30, 8 * DAY]))
    yield


@contextlib.contextmanager
def clients_are_killed(scene: Scene) -> Iterator[None]:
    commands = [("record", "--all", "-r", "997", "-o", "-"), ("record", "--all", "--mode", "wall", "-o", "-"),
                ("dump", "--all"), ("record", "--all", "--last", "1h", "-o", "-")]
    clients = [subprocess.Popen(scene.daemon.client(*command), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
               for command in commands]
    try:
        yield
    finally:
        time.sleep(scene.chance.random() / 10)
        for client in clients:
            client.kill()
            client.wait()


Fault = Callable[[Scene], AbstractContextManager[None]]

ALL: list[Fault] = [parser_stalls, parser_is_killed, daemon_stalls, descriptors_run_out, state_folder_is_deleted,
                    socket_is_deleted, disk_is_filled, clock_is_stepped, clients_are_killed]
