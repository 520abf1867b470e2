"""Each file boots a guest for each kernel, one at a time, and installs the package there."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest

import debian
import programs
from guest import Guest
from service import Service
from support.paths import ROOT


@pytest.fixture(scope="session")
def disk(tmp_path_factory):
    package = os.environ.get("STSPY_DEB") or max(ROOT.glob("build-deb/st-spy_*.deb"), key=os.path.getmtime)
    folder = tmp_path_factory.mktemp("guest")
    files = folder / "files"
    for name, place in {"agent": "opt", "agent.service": "etc/systemd/system"}.items():
        (files / place).mkdir(parents=True)
        shutil.copy(Path(__file__).with_name(name), files / place)
    programs.copy_all(files)
    disk = debian.make_disk(package, files, folder)
    yield disk
    shutil.rmtree(folder)


@pytest.fixture(scope="module", params=debian.KERNEL_PACKAGES)
def guest(request, disk):
    with contextlib.closing(Guest(request.param, disk, request.path.stem)) as guest:
        assert guest.wait_until_ready().run("uname -r").stdout.startswith(request.param + ".")
        guest.run("for name in alice bob; do useradd --create-home $name; chmod 700 /home/$name; done")
        yield guest


@pytest.fixture(scope="module")
def service(guest):
    return Service(guest).install()


@pytest.fixture
def start(guest):
    """start(command, user=) gives the pid of a program in the guest, which ends with the test."""
    pids = []

    def start(command, user="alice"):
        pids.append(guest.start(command, user))
        return pids[-1]

    yield start
    guest.run(f"kill -KILL {' '.join(map(str, pids))}", check=False)
