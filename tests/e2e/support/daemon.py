"""A daemon that belongs to one test, and the client pointed at it."""

import signal
import subprocess

from support.folded import Folded
from support.http import Http
from support.paths import built
from support.processes import PATIENCE, Process, free_port, run, wait_until
from support.users import require_root


class Daemon:
    """st-spyd on its own socket and state folder. It also sees VMs that other people run on the host.

    `listen` adds a free loopback port. `prefix` is a command that runs the daemon, such as unshare.
    """

    def __init__(self, public, *arguments, listen=False, state_dir=None, prefix=(), **options):
        require_root()
        self._public = public
        folder = public.new_folder()
        self.socket = folder / "socket"
        self.state_dir = state_dir or folder / "state"
        self.port = free_port() if listen else None
        self.url = f"http://127.0.0.1:{self.port}" if listen else None
        self.http = Http(self.socket)
        self.tcp = Http(self.port) if listen else None
        self.process = Process([*prefix, public.copy(built("st-spyd")), "--socket", self.socket,
                                "--state-dir", self.state_dir,
                                "--listen", f"127.0.0.1:{self.port}" if listen else "off", *arguments], **options)
        self._stopped = False

    def wait_until_ready(self):
        def answers():
            assert self.process.poll() is None, f"st-spyd exited with {self.process.returncode}"
            try:
                return self.http.get("/healthz").status == 200
            except (FileNotFoundError, ConnectionError):
                return False

        wait_until(answers, "st-spyd to answer")
        return self

    def http_as(self, user):
        return Http(self.socket, user)

    def ctl_command(self, *arguments):
        return [self._public.copy(built("st-spyctl")), "--daemon", self.socket, *arguments]

    def ctl(self, *arguments, **options):
        """Runs st-spyctl to its end. The options are those of support.processes.run()."""
        return run(self.ctl_command(*arguments), **options)

    def vms(self):
        return self.http.get("/api/v1/vms").ok().json()

    def wait_for_vm(self, pid):
        """The VM's entry in the list."""
        return wait_until(lambda: next((vm for vm in self.vms() if vm["pid"] == pid), None), f"VM {pid} to be listed")

    def profile(self, pid, seconds=1, **query):
        """A VM's next seconds, over HTTP."""
        return Folded(self.http.get("/api/v1/profile", pid=pid, seconds=seconds, format="raw", **query).ok().text)

    def record(self, *arguments, **options):
        """What `st-spyctl record ARGUMENTS` writes."""
        output = self._public.new_folder() / "profile.txt"
        output.parent.chmod(0o777)
        self.ctl("record", "-f", "raw", "-o", output, *arguments, **options)
        return Folded(output.read_text())

    def stop(self, signal_number=signal.SIGTERM):
        """Ends the daemon and returns its exit status."""
        self._stopped = True
        self.process.send_signal(signal.SIGCONT)
        self.process.send_signal(signal_number)
        return self.process.wait(PATIENCE)

    def close(self):
        """Fails the test if the daemon crashed or hung."""
        try:
            status = 0 if self._stopped else self.stop()
        except subprocess.TimeoutExpired:
            status = "a hang"
        log = self.process.output()
        self.process.close()
        print(f"st-spyd's log:\n{log}")
        assert status == 0, f"st-spyd ended with {status}"
