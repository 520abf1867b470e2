"""Starting and stopping st-spyd."""

import contextlib
import re
import signal
import socket
import subprocess

import pytest

from support.http import Http
from support.paths import ROOT
from support.processes import PATIENCE, run, wait_until
from support.users import require_root


@pytest.fixture
def second_daemon(daemon, st_spyd, public):
    """Runs another st-spyd, which is expected to fail, and gives its message."""
    def start(*flags):
        folder = public.new_folder()
        result = run([st_spyd, "--socket", folder / "socket", "--state-dir", folder / "state", "--listen", "off",
                      *flags], check=False)
        assert result.returncode == 1
        assert not (folder / "socket").exists()
        return result.stderr

    return start


def test_the_manual_has_every_flag_of_the_help(st_spyd):
    flags = set(re.findall(r"^  (--[\w-]+)", run([st_spyd, "--help"]).stdout, re.MULTILINE))
    manual = (ROOT / "docs/daemon.md").read_text()
    assert "--socket" in flags and flags == set(re.findall(r"^\| `(--[\w-]+)", manual, re.MULTILINE))


def test_a_wrong_line_of_the_config_file_is_named(st_spyd, tmp_path):
    path = tmp_path / "st-spyd.conf"
    path.write_text("rate = 49\n\nretention = a week\n")
    result = run([st_spyd, "--config", path, "--check"], check=False)
    assert result.returncode == 2 and f"{path}, line 3: retention:" in result.stderr


def test_the_config_file_takes_effect(start_daemon, tmp_path):
    path = tmp_path / "st-spyd.conf"
    path.write_text("rate = 49\nretention = 2h\nmax-store = 5MiB\nlabel = env=test\nno-uprobes\n")
    status = start_daemon("--config", path).http.get("/api/v1/status").json()
    assert (status["rate"], status["labels"], status["uprobes"]) == (49, {"env": "test"}, False)
    assert (status["history"]["retention"], status["history"]["max_bytes"]) == (7200, 5 << 20)


def test_what_is_in_use_is_left_alone(daemon, second_daemon, tmp_path, cleanup):
    assert f"another st-spyd (pid {daemon.pid})" in second_daemon("--socket", daemon.socket)
    assert str(daemon.state_dir) in second_daemon("--state-dir", daemon.state_dir)
    daemon.http.get("/healthz").ok()

    (tmp_path / "file").write_text("precious")
    assert "not a socket" in second_daemon("--socket", tmp_path / "file")
    assert (tmp_path / "file").read_text() == "precious"

    foreign = cleanup.enter_context(socket.create_server(str(tmp_path / "foreign"), family=socket.AF_UNIX))
    assert "another program" in second_daemon("--socket", foreign.getsockname())
    assert (tmp_path / "foreign").is_socket()
    taken = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    assert "--listen off" in second_daemon("--listen", taken.getsockname()[1])


def test_a_killed_daemons_socket_is_taken_over(daemon, st_spyd, spawn):
    daemon.stop(signal.SIGKILL)
    assert daemon.socket.is_socket()
    successor = spawn([st_spyd, "--socket", daemon.socket, "--state-dir", daemon.state_dir, "--listen", "0"])
    successor.wait_for("ready on")
    port = int(re.fullmatch(r"http://127.0.0.1:(\d+)/", daemon.http.get("/api/v1/status").json()["url"])[1])
    Http(port).get("/healthz").ok()


def test_it_serves_on_the_loopback_of_ipv6(st_spyd, st_spyctl, public, spawn):
    require_root()
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("NO IPv6 ON THIS MACHINE")
    folder = public.new_folder()
    spawn([st_spyd, "--socket", folder / "socket", "--state-dir", folder / "state", "--listen", "[::1]:0"]) \
        .wait_for("ready on")
    link = run([st_spyctl, "--daemon", folder / "socket", "open", "--print"]).stdout.strip()
    url, token = re.fullmatch(r"(http://\[::1\]:\d+/)#token=(\S+)", link).groups()
    assert url in run([st_spyctl, "--daemon", url, "status"], env={"ST_SPY_TOKEN": token}).stdout
    assert run([st_spyctl, "--daemon", url, "status"], env={"ST_SPY_TOKEN": "wrong"}, check=False).returncode == 1


def test_stopping_ends_requests_and_removes_the_socket(sanitized_daemon, start_stand_in, cleanup):
    daemon, pid = sanitized_daemon, start_stand_in().pid
    daemon.start_recording(pid=pid)
    for query in ("profile?seconds=1h", "top?delay=60&stream"):
        cleanup.enter_context(contextlib.closing(daemon.http.connect())).request("GET", f"/api/v1/{query}&pid={pid}")
    wait_until(lambda: daemon.http.get("/api/v1/status").json()["recordings"] == 3, "the recordings")
    assert daemon.stop(signal.SIGHUP) == 0
    assert [path.name for path in daemon.socket.parent.iterdir()] == ["state"]


def test_a_private_daemon_keeps_nothing_and_ends_with_its_input(start_daemon, start_stand_in, user):
    daemon = start_daemon("--private", listen=True, stdin=subprocess.PIPE)
    status = daemon.http.get("/api/v1/status").json()
    assert (status["url"], status["history"]["state"]) == ("", "off")
    assert daemon.http.get("/api/v1/profile", all=1, last=1).status == 409
    assert daemon.sample(start_stand_in().pid).count("StandIn>>spin")
    with pytest.raises(PermissionError):
        daemon.http_as(user).get("/healthz")

    daemon.process.stdin.close()
    assert daemon.process.wait(PATIENCE) == 0
    assert "ready" not in daemon.process.output() and not list(daemon.socket.parent.iterdir())


def test_without_privileges_it_says_what_to_run(st_spyd, user):
    result = run([st_spyd, "--socket", user.home / "socket", "--state-dir", user.home / "state", "--listen", "off"],
                 user=user, check=False)
    assert result.returncode == 1 and "sudo" in result.stderr
    assert not list(user.home.iterdir())


def test_a_state_folder_of_another_user_gets_a_warning(start_daemon, user):
    assert f"warning: {user.home} is another user's" in \
        start_daemon(state_dir=user.home).process.wait_for("ready on").output()
