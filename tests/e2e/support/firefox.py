"""The Firefox Profiler's own loader, through its command line."""

import contextlib
import json
import os
import tempfile
from pathlib import Path

import pytest

from support.paths import ROOT
from support.processes import run, wait_until

NODE = Path(os.environ.get("STSPY_NODE24", Path.home() / ".cache/st-spy/node24")) / "bin/node"
LOADER = ROOT / "node_modules/@firefox-devtools/profiler-cli/dist/profiler-cli.js"


@contextlib.contextmanager
def firefox_profiler(source):
    """Loads a file or URL, and gives a function that returns the JSON of one of the loader's commands."""
    if not NODE.exists() or not LOADER.exists():
        pytest.skip("NO FIREFOX PROFILER: it needs Node 24: install micromamba and run scripts/setup test")
    with tempfile.TemporaryDirectory() as sessions:
        def call(*words, check=True):
            env = {"PROFILER_CLI_SESSION_DIR": sessions, "PROFILER_CLI_NO_SYMBOLICATE": 1}
            return run([NODE, LOADER, *words], env=env, check=check)

        try:
            loading = call("load", source, check=False)
            # It waits only half a second for its own daemon, which goes on loading.
            assert loading.returncode == 0 or "did not become ready" in loading.stderr, loading.stderr
            if loading.returncode:
                wait_until(lambda: call("status", check=False).returncode == 0, "the profiler to load the file")
            yield lambda *words: json.loads(call(*words, "--json").stdout)
        finally:
            call("stop", "--all")


def functions_of(ask):
    """{name: (own, total)}, summed over all threads."""
    sums = {}
    for thread in ask("thread", "list", "--limit", 0)["threads"]:
        for row in ask("thread", "functions", "--limit", 0, "--thread", thread["threadHandle"])["functions"]:
            own, total = sums.get(row["name"], (0, 0))
            sums[row["name"]] = (own + row["selfSamples"], total + row["totalSamples"])
    return sums
