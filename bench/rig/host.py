"""A daemon that belongs to one benchmark, and the real VMs to run under it."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rig import images
from rig.vms import TARGETS, Command, Vm, vm_names

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("STSPY_BUILD", ROOT / "build"))
MAKE_IMAGE = ROOT / "tests/images/make-image"

Stack = tuple[str, ...]


class Workspace:
    """A folder for VMs, images and scripts."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files = 0

    def real_vms(self, only: Sequence[str] = ()) -> list[Vm]:
        vms = [Vm.named(name).copied_to(self.folder) for name in only or vm_names()]
        if not vms or not all(images.image_for(vm).exists() for vm in vms):
            sys.exit(f"this needs real VMs and their images under {TARGETS}; see docs/testing.md")
        return vms

    def new_file(self, ending: str, text: str = "") -> Path:
        self._files += 1
        path = self.folder / f"{self._files}.{ending}"
        path.write_text(text)
        return path

    def script(self, vm: Vm, statements: str, options: Sequence[str] = (), image: Path | None = None) -> Command:
        """Runs them in the VM's real image. `say value: 'text'` prints a line."""
        original = images.image_for(vm)
        image = image or self.folder / original.name
        if not image.exists():
            images.copy_image(original, image)
        arguments = images.script_arguments(vm, self.new_file("st"), statements, options)
        return vm.bare_command(image, *arguments, options=options)

    def saved_image(self, vm: Vm, statements: str, on_resuming: str) -> Path:
        """A real image that has run the statements, and when it is started runs `on_resuming` and quits."""
        image = images.copy_image(images.image_for(vm), self.new_file("image"))
        saving = f"{statements} Smalltalk snapshotPrimitive ifTrue: [{on_resuming}]"
        subprocess.run(self.script(vm, saving, image=image), check=True, timeout=120)
        return image

    def full_block_image(self, source: str, flags: Sequence[str] = ()) -> Path:
        image = self.new_file("image")
        subprocess.run([sys.executable, "-B", MAKE_IMAGE, *flags, image, self.new_file("st", source)], check=True)
        return image


@contextlib.contextmanager
def workspace() -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="st-spy-bench-") as folder:
        os.chmod(folder, 0o755)
        yield Workspace(Path(folder))


def parse_folded(text: str) -> Counter[Stack]:
    stacks: Counter[Stack] = Counter()
    for line in text.splitlines():
        frames, count = line.rsplit(" ", 1)
        stacks[tuple(frames.split(";"))] += int(count)
    return stacks


class Refusal(Exception):
    """The daemon has answered with an error."""


@dataclass
class Daemon:
    pid: int
    folder: Path

    def client(self, *arguments: str | Path) -> list[str | Path]:
        return [BUILD / "client/st-spyctl", "--daemon", self.folder / "socket", *arguments]

    def text(self, path: str, method: str = "GET", uid: int = 0) -> str:
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            os.seteuid(uid)
            try:
                connection.sock.connect(str(self.folder / "socket"))
            finally:
                os.seteuid(0)
            connection.request(method, path)
            reply = connection.getresponse()
            body = reply.read()
        if reply.status >= 300:
            raise Refusal(body)
        return body.decode()

    def request(self, method: str, path: str, uid: int = 0) -> Any:
        return json.loads(self.text(path, method, uid) or "null")

    def request_with_token(self, path: str, token: str) -> Any:
        request = urllib.request.Request(self.status()["url"] + path[1:], headers={"Authorization": f"Bearer {token}"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)

    def status(self) -> Any:
        return self.request("GET", "/api/v1/status")

    def record(self, command: Command, rate: int, *flags: str) -> tuple[Counter[Stack], str]:
        """The stacks of a launched command, and what it printed."""
        output = self.folder / "profile.txt"
        done = subprocess.run(self.client("record", "-r", str(rate), "-f", "raw", "-o", output, *flags, "--", *command),
                              capture_output=True, text=True, errors="replace")
        if done.returncode != 0:
            sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
        return parse_folded(output.read_text()), done.stdout


@contextlib.contextmanager
def daemon(*flags: str, build: Path = BUILD, env: dict[str, str] | None = None) -> Iterator[Daemon]:
    with tempfile.TemporaryDirectory(prefix="st-spy-bench-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        command: Command = [build / "daemon/st-spyd", "--socket", folder / "socket", "--state-dir", folder / "state",
                            "--listen", "off", *flags]
        with open(folder / "log", "w") as log, \
                subprocess.Popen(command, stderr=log, env={**os.environ, **(env or {})}) as process:
            try:
                while "ready on" not in (folder / "log").read_text():
                    if process.poll() is not None:
                        sys.exit((folder / "log").read_text())
                    time.sleep(0.02)
                yield Daemon(process.pid, folder)
            finally:
                process.terminate()


def print_table(title: str, head: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for row in (head, ["---"] * len(head), *rows):
        print("| " + " | ".join(str(cell) for cell in row) + " |", flush=True)
