"""Unprivileged users, and copies of files that they can reach wherever the checkout lies."""

import os
import pwd
import shutil
import tempfile
from pathlib import Path

import pytest

# Every daemon sees all of a user's VMs, so tests that run at once must not share users.
ACCOUNTS = [("nobody", "games"), ("lp", "news"), ("uucp", "proxy"), ("list", "irc")]
USER_NAME, OTHER_USER_NAME = ACCOUNTS[int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % len(ACCOUNTS)]


def require_root():
    if os.geteuid() != 0:
        pytest.skip("needs root, to load BPF programs and to change user: run scripts/test")


class PublicFolder:
    """A folder that everyone may read, with a path short enough for a socket."""

    def __init__(self):
        self.path = Path(tempfile.mkdtemp(prefix="st-spy-test-", dir="/tmp"))
        self.path.chmod(0o755)
        self._copies = {}

    def new_folder(self):
        folder = Path(tempfile.mkdtemp(dir=self.path))
        folder.chmod(0o755)
        return folder

    def copy(self, source):
        """A public copy of a file or folder, made once."""
        if source not in self._copies:
            copy = shutil.copytree if source.is_dir() else shutil.copy
            self._copies[source] = Path(copy(source, self.new_folder() / source.name))
        return self._copies[source]

    def remove(self):
        shutil.rmtree(self.path)


class User:
    """An account that every Debian has, with a fresh folder that it owns."""

    def __init__(self, name, public):
        require_root()
        account = pwd.getpwnam(name)
        self.name, self.uid, self.gid = name, account.pw_uid, account.pw_gid
        self.home = public.new_folder()
        os.chown(self.home, self.uid, self.gid)
