"""The store under a flood of names from a real VM. tests/unit/store/test_room.c has more cases."""

import contextlib

from support.paths import WORKLOADS
from support.processes import cpu_seconds, pause, wait_until

MIB = 1 << 20


def file_bytes(folder):
    total = 0
    for path in folder.glob("history.db*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def test_the_files_keep_within_the_limit_and_within_their_disk(start_daemon, any_real_vm, make_image, spawn, public):
    limited = start_daemon("--rate", "1999", "--max-store", "1MiB")
    folder = public.new_folder()
    mount = f'mount -t tmpfs -o size=1m tmpfs {folder} && exec "$@"'
    cramped = start_daemon("--rate", "1999", state_dir=folder, prefix=["unshare", "--mount", "sh", "-c", mount, "sh"])
    vm = spawn(any_real_vm.bare_command(make_image((WORKLOADS / "unique-names.st").read_text()))).wait_for("ready")
    sizes = []

    def has_flooded():
        sizes.append(file_bytes(limited.state_dir))
        return cpu_seconds(vm.pid) > 4

    wait_until(has_flooded, "4 s of CPU time")
    pause(vm.pid)
    for daemon in (cramped, limited):
        daemon.http.get("/api/v1/vms", last="1h").ok()  # a query flushes
        history = daemon.http.get("/api/v1/status").ok().json()["history"]
        assert (history["state"], history["dropped_samples"]) == ("ok", 0)
        assert history["samples"] > 500
    assert MIB / 2 < max(*sizes, file_bytes(limited.state_dir)) <= MIB
