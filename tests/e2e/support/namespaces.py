"""A daemon in a pid namespace of its own sees none of the host's other VMs, such as those of other tests."""

import re
from pathlib import Path

from support.processes import only_child

PID_NAMESPACE = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]


def inside(daemon, user=None):
    """A prefix that runs a command in the daemon's pid namespace."""
    as_user = ["--setuid", user.uid, "--setgid", user.gid] if user else []
    return ["nsenter", "--target", daemon.pid, "--pid", "--mount", *as_user]


def start_inside(spawn, daemon, user, *command):
    """Returns the VM's pid on the host, once it has printed `ready`."""
    return only_child(spawn([*inside(daemon, user), *command]).wait_for("ready").pid)


def pids_of(pid):
    """The process's pid in each namespace, the outermost first."""
    return [int(word) for word in re.search(r"NSpid:(.*)", Path(f"/proc/{pid}/status").read_text())[1].split()]
