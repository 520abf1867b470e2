"""A real terminal: a tmux server of the test's own."""

import shlex
import shutil

import pytest

from support.processes import run, wait_until


class Terminal:
    """Runs `command` in a shell that then prints `exit=STATUS` and stays."""

    def __init__(self, folder, command, *, columns=120, lines=30):
        if not shutil.which("tmux"):
            pytest.skip("NO TMUX: run scripts/setup test")
        self._socket = folder / "tmux"
        script = f"trap : INT; {shlex.join(map(str, command))}; echo exit=$?; exec cat"
        self._tmux("-u", "-f", "/dev/null", "new-session", "-d", "-x", columns, "-y", lines, "sh", "-c", script)

    def _tmux(self, *arguments):
        return run(["tmux", "-S", self._socket, *arguments], env={"LC_ALL": "C.UTF-8"}).stdout

    def screen(self):
        return self._tmux("capture-pane", "-p", "-J")

    def press(self, *keys):
        self._tmux("send-keys", *keys)

    def resize(self, columns, lines):
        self._tmux("resize-window", "-x", columns, "-y", lines)

    def wait_for(self, wanted):
        """Returns the screen once it holds the text, or satisfies the function."""
        holds = wanted if callable(wanted) else lambda screen: wanted in screen
        try:
            return wait_until(lambda: holds(screen := self.screen()) and screen, f"{wanted!r} on the screen", 20)
        except AssertionError as failure:
            raise AssertionError(f"{failure}:\n{self.screen()}") from None

    def close(self):
        self._tmux("kill-server")
