"""Programs that a test starts, and that end with it."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

PATIENCE = 60  # seconds; it bounds a hang and measures nothing


def wait_until(condition, what, timeout=PATIENCE):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up after {timeout} s of waiting for {what}"
        time.sleep(0.02)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def thread_files(pid, name):
    """The text of each thread's file in /proc, by thread id. A thread that ends after it was listed is left out."""
    texts = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            texts[int(task.name)] = (task / name).read_text()
    return texts


def threads_named(pid, name):
    """Oldest first. A new thread has its maker's name until it sets its own."""
    return [thread for thread, text in thread_files(pid, "comm").items() if text == f"{name}\n"]


def cpu_seconds(pid):
    """The CPU time of the process's live threads, by the scheduler's own clock."""
    return sum(int(text.split()[0]) for text in thread_files(pid, "schedstat").values()) / 1e9


def let_run(pid, seconds):
    """Waits for CPU time, so that a busy machine makes a test slower and no weaker."""
    goal = cpu_seconds(pid) + seconds
    wait_until(lambda: cpu_seconds(pid) > goal, f"{seconds} s of CPU time")


def only_child(pid):
    (child,) = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(child)


def pause(pid):
    """Returns once the process has stopped."""
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: "State:\tT" in Path(f"/proc/{pid}/status").read_text(), f"{pid} to stop")


def _options(user, env):
    options = {"env": {**os.environ, **{key: str(value) for key, value in (env or {}).items()}}}
    if user:
        options.update(user=user.uid, group=user.gid, extra_groups=[], cwd=user.home)
        options["env"].update(HOME=str(user.home), USER=user.name)
    return options


def run(command, *, check=True, user=None, env=None, text=True, timeout=PATIENCE, **options):
    """subprocess.run() that captures output. `env` adds to the environment; `user` is a support.users.User."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=text, timeout=timeout,
                            **{**_options(user, env), **options})
    assert not check or result.returncode == 0, f"{words} exited with {result.returncode}:\n{result.stderr}"
    return result


class Process(subprocess.Popen):
    """A program in a process group of its own. Its output goes to a file, so it never blocks on a full pipe."""

    def __init__(self, command, *, user=None, env=None, **options):
        self._log = tempfile.TemporaryFile("a+b")
        defaults = {"stdin": subprocess.DEVNULL, "stdout": self._log, "stderr": self._log, "start_new_session": True}
        super().__init__([str(word) for word in command], **{**defaults, **_options(user, env), **options})

    def output(self):
        """Standard output and standard error so far."""
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def wait_for(self, text, timeout=PATIENCE):
        """Returns the process once it has printed `text`."""
        wait_until(lambda: self.poll() is not None or text in self.output(), f"{text!r} from {self.args}", timeout)
        assert text in self.output(), f"{self.args} exited with {self.returncode} before {text!r}:\n{self.output()}"
        return self

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()
        for stream in (self.stdin, self.stdout, self.stderr, self._log):
            if stream:
                stream.close()


def run_for(process, seconds):
    """Lets a paused process use about that much CPU time, and returns how much it did."""
    before = cpu_seconds(process.pid)
    process.send_signal(signal.SIGCONT)
    let_run(process.pid, seconds)
    pause(process.pid)
    return cpu_seconds(process.pid) - before
