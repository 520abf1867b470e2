"""A daemon that belongs to one test, and the client pointed at it."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.folded import Folded
from support.http import Http
from support.paths import DAEMON_BUILD, built
from support.processes import PATIENCE, Process, free_port, let_run, only_child, pause, run, wait_until
from support.users import require_root


class Recording:
    """One that is armed by the time it is made."""

    def __init__(self, http, parameters):
        self._http = http
        self._path = "/api/v1/recordings/" + http.post("/api/v1/recordings", **parameters).ok().json()["id"]

    def progress(self):
        return self._http.get(self._path).ok().json()

    def wait_for_samples(self, count):
        """Waits for that many more, so that a busy machine makes a test slower and no weaker."""
        goal = self.progress()["samples"]["taken"] + count
        wait_until(lambda: self.progress()["samples"]["taken"] >= goal, f"{count} samples")
        return self

    def stop(self, **query):
        self._http.post(self._path + "/stop").ok()
        return Folded(self._http.get(self._path + "/profile", format="raw", **query).ok().text)

    def notes(self):
        return self._http.get(self._path + "/profile", format="raw").ok().headers.get_all("St-Spy-Note", [])

    def delete(self):
        self._http.delete(self._path).ok()


class Daemon:
    """st-spyd on its own socket and state folder. It also sees VMs that other people run on the host.

    `listen` adds a free loopback port. `prefix` is a command that runs the daemon, such as unshare. `program` is
    another build of st-spyd.
    """

    def __init__(self, public, *arguments, listen=False, state_dir=None, prefix=(), program=None, **options):
        require_root()
        self._public = public
        folder = public.new_folder()
        self.socket = folder / "socket"
        self.state_dir = state_dir or folder / "state"
        self.port = free_port() if listen else None
        self.url = f"http://127.0.0.1:{self.port}" if listen else None
        self.http = Http(self.socket)
        self.tcp = Http(self.port) if listen else None
        program = public.copy(program or built("st-spyd", DAEMON_BUILD))
        command = [*prefix, program, "--socket", self.socket, "--state-dir", self.state_dir,
                   "--listen", f"127.0.0.1:{self.port}" if listen else "off", *arguments]
        self._start = lambda: Process(command, **options)
        self.process = self._start()
        self._stopped = False

    @property
    def pid(self):
        """st-spyd's own pid, also where a prefix has forked."""
        return self.process.pid if Path(f"/proc/{self.process.pid}/comm").read_text() == "st-spyd\n" \
            else only_child(self.process.pid)

    def wait_until_ready(self):
        def answers():
            assert self.process.poll() is None, f"st-spyd exited with {self.process.returncode}"
            try:
                return self.http.get("/healthz").status in (200, 503)
            except (FileNotFoundError, ConnectionError):
                return False

        wait_until(answers, "st-spyd to answer")
        return self

    def require_own_allocator(self):
        """For a test of the daemon's memory."""
        if b"san_init" in Path(f"/proc/{self.pid}/exe").read_bytes():
            pytest.skip("SANITIZED DAEMON: most of its memory is the sanitizer's")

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

    def wait_for_uprobes(self, pid):
        """A job sets them, which the kernel makes wait for a second or more while another daemon removes its own."""
        self.wait_for_vm(pid)
        wait_until(lambda: not self.http.get("/api/v1/status").ok().json()["account"]["job_threads"], "the uprobes")
        # A collection that began without them must end first.
        let_run(pid, 0.1)

    def profile(self, pid, seconds=1, **query):
        """A VM's next seconds, over HTTP."""
        return Folded(self.http.get("/api/v1/profile", pid=pid, seconds=seconds, format="raw", **query).ok().text)

    def start_recording(self, **parameters):
        return Recording(self.http, parameters)

    def delete_recordings(self):
        for recording in self.http.get("/api/v1/recordings").ok().json():
            self.http.delete(f"/api/v1/recordings/{recording['id']}")

    def sample(self, pid, count=300):
        """At least that many samples of a busy VM."""
        self.wait_for_vm(pid)
        return self.start_recording(pid=pid, rate=1999).wait_for_samples(count).stop()

    def record(self, *arguments, **options):
        """What `st-spyctl record ARGUMENTS` writes."""
        output = self._public.new_folder() / "profile.txt"
        output.parent.chmod(0o777)
        self.ctl("record", "-f", "raw", "-o", output, *arguments, **options)
        return Folded(output.read_text())

    def stop(self, signal_number=signal.SIGTERM):
        """Ends the daemon and returns its exit status."""
        self._stopped = True
        if self.process.poll() is None:
            # A prefix such as unshare waits for the daemon and passes no signal on.
            for number in (signal.SIGCONT, signal_number):
                os.kill(self.pid, number)
        return self.process.wait(PATIENCE)

    def start_again(self):
        """After stop(), on the same socket, port and state folder."""
        self.close()
        self.process = self._start()
        self._stopped = False
        self.wait_until_ready()

    def freeze(self):
        pause(self.pid)

    def thaw(self):
        os.kill(self.pid, signal.SIGCONT)

    def close(self):
        """Fails the test if the daemon crashed, hung or had a data race."""
        try:
            status = 0 if self._stopped else self.stop()
        except subprocess.TimeoutExpired:
            status = "a hang"
        log = self.process.output()
        self.process.close()
        print(f"st-spyd's log:\n{log}")
        assert "ThreadSanitizer" not in log, "st-spyd's log has a report from ThreadSanitizer"
        assert status == 0, f"st-spyd ended with {status}"
