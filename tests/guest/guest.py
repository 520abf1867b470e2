"""A machine that runs Debian under systemd, emulated by qemu. It has no network, and its disk forgets."""

import base64
import select
import shlex
import subprocess

import debian
from support.processes import Process, wait_until

PATIENCE = 300  # seconds; emulation is slow
# With a thread for each CPU, qemu 7.2 now and then runs a stale translation of code that the kernel has just patched,
# as it does for a new perf event. The guest then panics with "Oops: int3".
ACCELERATOR = "tcg,thread=single"

START = f"mount -t tmpfs none /run; tar -xf {debian.PAYLOAD} --keep-directory-symlink; exec /sbin/init"
KERNEL_ARGUMENTS = [
    "root=/dev/nvme0n1", "rootwait", "rw", "console=ttyS0", "quiet", "panic=-1", "systemd.wants=agent.service",
    "systemd.journald.forward_to_console", "systemd.journald.max_level_console=info", "systemd.mask=getty.target",
    "systemd.mask=sys-kernel-tracing.mount", "systemd.mask=sys-kernel-debug.mount",
    "init=/bin/sh", "--", "-c", f'"{START}"',
]


class Guest:
    """Its console, with the journal, is kept as `console` for whoever looks into a failure."""

    def __init__(self, series, disk, name):
        self.console = debian.FOLDER / f"{name}-{series}.log"
        self.debugger_socket = disk.with_name("debugger")
        self._qemu = Process(
            ["qemu-system-x86_64", "-accel", ACCELERATOR, "-cpu", "max,la57=off", "-smp", "2", "-m", "2048",
             "-no-reboot", "-nodefaults", "-display", "none", "-kernel", debian.kernel_folder(series) / "vmlinuz",
             "-append", " ".join(KERNEL_ARGUMENTS), "-drive", f"file={disk},format=raw,if=none,id=disk,snapshot=on",
             "-device", "nvme,drive=disk,serial=disk", "-serial", f"file:{self.console}", "-serial", "stdio",
             "-gdb", f"unix:{self.debugger_socket},server=on,wait=off"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._started = 0

    def close(self):
        self._qemu.close()

    def _read_line(self):
        is_ready = select.select([self._qemu.stdout], [], [], PATIENCE)[0]
        line = self._qemu.stdout.readline() if is_ready else b""
        assert line, f"the guest hung or ended; see {self.console}\n{self._qemu.output()}"
        return line

    def wait_until_ready(self):
        assert self._read_line().strip() == b"ready"
        return self

    def run(self, script, check=True):
        """Runs a script for `bash -e`, as root."""
        self._qemu.stdin.write(base64.b64encode(script.encode()) + b"\n")
        self._qemu.stdin.flush()
        status, *texts = self._read_line().split(b",")
        result = subprocess.CompletedProcess(script, int(status), *(base64.b64decode(text).decode() for text in texts))
        assert not check or result.returncode == 0, f"{script} exited with {result.returncode}:\n{result.stderr}"
        return result

    def wait_for(self, script, timeout=PATIENCE):
        wait_until(lambda: self.run(f"sleep 0.2; {script}", check=False).returncode == 0, script, timeout)

    def start(self, command, user="root"):
        """Returns the pid of a program that has printed `ready`."""
        self._started += 1
        log = f"/run/program-{self._started}.log"
        pid = int(self.run(f"cd ~{user}; setpriv --reuid={user} --regid={user} --clear-groups "
                           f"{shlex.join(map(str, command))} >{log} 2>&1 & echo $!").stdout)
        self.wait_for(f"grep -q ready {log} || ! kill -0 {pid}")
        printed = self.run(f"cat {log}").stdout
        assert "ready" in printed, printed
        return pid
