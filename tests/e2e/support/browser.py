"""Drives the system's Chromium or Firefox through playwright-core."""

import atexit
import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from support.paths import ROOT
from support.processes import Process

COMMANDS = {"chromium": "chromium-headless-shell", "firefox": "firefox-esr"}
LONGEST_SECONDS = 240


def _firefox_environment(stack):
    """speedscope needs WebGL, which Firefox has only on a display. Firefox also litters its home."""
    display = Process(["Xvfb", "-displayfd", 1, "-nolisten", "tcp", "-screen", 0, "1400x1000x24"],
                      stdout=subprocess.PIPE)
    stack.callback(display.close)
    stack.callback(display.wait)
    stack.callback(display.terminate)
    return {"DISPLAY": f":{int(display.stdout.readline())}", "HOME": stack.enter_context(tempfile.TemporaryDirectory())}


class _Browser:
    def __init__(self, name, executable, downloads):
        with contextlib.ExitStack() as stack:
            self._node = Process(["node", Path(__file__).with_name("browser.mjs")], stdin=subprocess.PIPE,
                                 stdout=subprocess.PIPE, env=_firefox_environment(stack) if name == "firefox" else None)
            stack.callback(self._node.close)
            # At SIGINT, Playwright ends the browser, which has a process group of its own.
            stack.callback(self._node.wait, LONGEST_SECONDS)
            stack.callback(self._node.send_signal, signal.SIGINT)
            saving = {"downloadsPath": downloads} if downloads else {}
            self._send({"name": name, "executablePath": executable, **saving})
            self.close = stack.pop_all().close

    def _send(self, message):
        self._node.stdin.write(json.dumps(message, default=str).encode() + b"\n")
        self._node.stdin.flush()

    def run(self, url, script, args):
        watchdog = threading.Timer(LONGEST_SECONDS, self._node.send_signal, [signal.SIGINT])
        watchdog.start()
        try:
            self._send({"url": url, "script": script, "args": args,
                        "functions": [name for name, value in args.items() if callable(value)]})
            for message in map(json.loads, self._node.stdout):
                if "result" in message:
                    return message["result"]
                self._send(args[message["call"]](*message["values"]))
        finally:
            watchdog.cancel()
        raise AssertionError(f"node exited with {self._node.wait()}:\n{self._node.output()}")


# A launch takes more than a second of CPU time, so a Chromium whose script passed serves the next one too.
_idle_browsers = {}


def browse(url, script, browser=None, **args):
    """Opens a URL or file, and runs `script` as the body of an async function; returns what that returns.

    The script sees Playwright's `page`, Node's strict `assert`, and `args`. It can await those of them that are
    functions, to do something on the host in mid-script. An uncaught error in the page fails the test, and so does a
    request to anywhere but loopback. `downloads` names a folder for what Firefox saves, of which it gives no event.
    """
    browser = browser or os.environ.get("STSPY_BROWSER", "chromium")
    executable = os.environ.get(f"STSPY_{browser.upper()}") or shutil.which(COMMANDS[browser])
    if not executable or not (ROOT / "node_modules/playwright-core").exists():
        pytest.skip(f"NO BROWSER: {browser} or playwright-core is missing: run scripts/setup test")
    launch = (browser, executable, args.get("downloads"))
    instance = _idle_browsers.pop(launch, None) or _Browser(*launch)
    with contextlib.ExitStack() as stack:
        stack.callback(instance.close)
        result = instance.run(url.as_uri() if isinstance(url, Path) else url, script, args)
        if browser == "chromium" and "downloads" not in args:
            _idle_browsers[launch] = instance
            atexit.register(stack.pop_all().close)
    return result
