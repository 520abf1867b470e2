"""Where the checkout, the build and the image tools are."""

import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("STSPY_BUILD", ROOT / "build")).resolve()
DAEMON_BUILD = Path(os.environ.get("STSPY_DAEMON_BUILD", BUILD)).resolve()
SANITIZED_BUILD = ROOT / "build-sanitize"
SANITIZED_DAEMON_BUILD = Path(os.environ.get("STSPY_DAEMON_BUILD", SANITIZED_BUILD)).resolve()
IMAGE_TOOLS = ROOT / "tests/images"
EXAMPLES = ROOT / "examples"
WORKLOADS = ROOT / "tests/workloads"


def built(name, build=BUILD):
    """The file of the meson target with this name, in whichever folder of the build it lies."""
    listing = build / "meson-info/intro-targets.json"
    if not listing.exists():
        pytest.fail(f"there is no build in {build}: run scripts/test", pytrace=False)
    for target in json.loads(listing.read_text()):
        if target["name"] == name and Path(target["filename"][0]).exists():
            return Path(target["filename"][0])
    pytest.fail(f"{name} is not built in {build}: run scripts/test", pytrace=False)
