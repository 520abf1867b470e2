"""Drives the system's Chromium or Firefox through playwright-core."""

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
    job = {"browser": browser, "executable": executable, "url": url.as_uri() if isinstance(url, Path) else url,
           "script": script, "args": args, "functions": [name for name, value in args.items() if callable(value)]}
    with contextlib.ExitStack() as stack:
        node = Process(["node", Path(__file__).with_name("browser.mjs")], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                       env=_firefox_environment(stack) if browser == "firefox" else None)

        def send(message):
            node.stdin.write(json.dumps(message, default=str).encode() + b"\n")
            node.stdin.flush()

        stack.callback(node.close)
        # At SIGINT, Playwright ends the browser, which has a process group of its own.
        stack.callback(node.wait, LONGEST_SECONDS)
        stack.callback(node.send_signal, signal.SIGINT)
        watchdog = threading.Timer(LONGEST_SECONDS, node.send_signal, [signal.SIGINT])
        stack.callback(watchdog.cancel)
        watchdog.start()
        send(job)
        for message in map(json.loads, node.stdout):
            if "call" in message:
                send(args[message["call"]](*message["values"]))
        assert node.wait() == 0, node.output()
        return message["result"]
