"""Drives the system's Chromium through playwright-core."""

import json
import os
import shutil
from pathlib import Path

import pytest

from support.paths import ROOT
from support.processes import run


def browse(url, script, **args):
    """Opens a URL or file, and runs `script` as the body of an async function; returns what that returns.

    The script sees Playwright's `page`, Node's strict `assert`, and `args`. An uncaught error in the page fails the
    test, and so does a request to anywhere but loopback.
    """
    chromium = os.environ.get("STSPY_CHROMIUM") or shutil.which("chromium")
    if not chromium or not (ROOT / "node_modules/playwright-core").exists():
        pytest.skip("NO BROWSER: Chromium or playwright-core is missing: run scripts/setup test")
    job = {"chromium": chromium, "url": url.as_uri() if isinstance(url, Path) else url, "script": script, "args": args}
    result = run(["node", Path(__file__).with_name("browser.mjs")], input=json.dumps(job, default=str), timeout=180)
    return json.loads(result.stdout)
