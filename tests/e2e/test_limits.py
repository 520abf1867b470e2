"""Many clients, greedy clients and slow clients."""

import contextlib
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.folded import Folded
from support.processes import cpu_seconds, pause, wait_until


def limits(daemon):
    return daemon.http.get("/api/v1/status").json()["limits"]


def test_fifty_concurrent_clients_lose_no_sample(daemon, start_stand_in):
    """The VM runs only while all are armed, so all must hold the same samples, and all of its CPU time."""
    vm = start_stand_in()
    daemon.wait_for_vm(vm.pid)
    pause(vm.pid)
    before = cpu_seconds(vm.pid)

    def record(_):
        return daemon.http.get("/api/v1/profile", pid=vm.pid, seconds="10m", rate=997, format="raw").ok()

    with ThreadPoolExecutor(50) as pool:
        replies = pool.map(record, range(50))
        try:
            wait_until(lambda: daemon.http.get("/api/v1/status").json()["recordings"] == 50, "all to be armed")
            vm.send_signal(signal.SIGCONT)
            wait_until(lambda: cpu_seconds(vm.pid) > before + 2, "two seconds of work")
            pause(vm.pid)
            used = cpu_seconds(vm.pid) - before
        finally:
            vm.kill()
        replies = list(replies)

    assert {reply.headers["St-Spy-Lost"] for reply in replies} == {"0"}
    profiles = [Folded(reply.text) for reply in replies]
    assert all(profile.stacks == profiles[0].stacks for profile in profiles)
    assert profiles[0].total / 997 == pytest.approx(used, rel=0.05)


def test_record_keeps_its_profile_until_there_is_room_to_download_it(daemon, start_stand_in, spawn, user):
    vm, http = start_stand_in(user=user), daemon.http_as(user)
    daemon.wait_for_vm(vm.pid)
    most, output = limits(daemon)["queries_per_user"], user.home / "profile.txt"
    with contextlib.ExitStack() as queries:
        for _ in range(most):
            connection = queries.enter_context(contextlib.closing(http.connect()))
            connection.request("GET", f"/api/v1/vms/{vm.pid}/heap?growth=60")
        wait_until(lambda: http.get("/api/v1/status").json()["account"]["queries"] == most, "the queries to begin")
        client = spawn(daemon.ctl_command("record", "-p", vm.pid, "-d", 0.5, "-f", "raw", "-o", output), user=user)
        client.wait_for("waiting for other downloads")
    assert client.wait(60) == 0
    assert Folded(output.read_text()).total > 0


def test_clients_that_do_not_read_stall_nothing(daemon, start_stand_in, cleanup, user):
    vm = start_stand_in(user=user)
    http = daemon.http_as(user)
    path = http.post("/api/v1/recordings", pid=vm.pid, rate=10000).ok().headers["Location"]
    wait_until(lambda: http.get(path).json()["samples"]["taken"] > 100, "samples")
    with contextlib.closing(http.connect()) as half_sent:
        half_sent.sock.sendall(b"GET /api/v1/vms HT")
        # Larger than the socket and the daemon's pipe can hold between them.
        wait_until(lambda: http.get(path).json()["samples"]["taken"] > 15000, "a large profile")
        http.post(path + "/stop").ok()
        assert len(http.get(path + "/profile", format="chrometrace").body) > 500_000

        for _ in range(limits(daemon)["queries_per_user"]):
            stalled = cleanup.enter_context(contextlib.closing(http.connect()))
            stalled.request("GET", path + "/profile?format=chrometrace")
            assert stalled.sock.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"
        assert http.get(path + "/profile").status == 429
        assert daemon.http.get(path + "/profile").status == 200

        recording = daemon.start_recording(pid=vm.pid).wait_for_samples(300)
        assert recording.progress()["samples"]["lost"] == 0
        stalled.close()
        assert http.get(path + "/profile").status == 200


def test_one_users_recordings_leave_room_for_another(daemon, user, other_user):
    http = daemon.http_as(user)
    paths = [http.post("/api/v1/recordings", image="none").ok().headers["Location"]
             for _ in range(limits(daemon)["recordings_per_user"])]
    for refused in (http.post("/api/v1/recordings", all=1), http.get("/api/v1/top", all=1),
                    http.get("/api/v1/profile", all=1, seconds=1)):
        assert refused.status == 429 and "too many recordings" in refused.json()["error"]
    daemon.http_as(other_user).post("/api/v1/recordings", image="none").ok()
    http.delete(paths[0]).ok()
    http.post("/api/v1/recordings", image="none").ok()


def test_one_users_connections_leave_room_for_another(sanitized_daemon, user, other_user):
    daemon = sanitized_daemon
    http = daemon.http_as(user)
    with contextlib.ExitStack() as held:
        # More than all users together may have.
        for _ in range(limits(daemon)["connections"] + 100):
            held.enter_context(contextlib.closing(http.connect()))
        refused = http.get("/api/v1/vms")
        assert refused.status == 429 and "too many connections" in refused.json()["error"]
        daemon.http_as(other_user).get("/api/v1/vms").ok()
    wait_until(lambda: http.get("/api/v1/vms").status == 200, "the connections to close")


def test_connections_without_a_token_make_way(start_daemon, cleanup):
    daemon = start_daemon(listen=True)
    headers = {"Authorization": "Bearer " + daemon.http.post("/api/v1/tokens").json()["token"]}
    known = cleanup.enter_context(contextlib.closing(daemon.tcp.connect()))

    def ask():
        known.request("GET", "/api/v1/recordings", headers=headers)
        return known.getresponse().read()

    assert ask() == b"[]\n"
    silent = [cleanup.enter_context(socket.create_connection(("127.0.0.1", daemon.port), 60)) for _ in range(200)]
    assert silent[0].recv(1) == b""
    assert ask() == b"[]\n"
    daemon.tcp.get("/api/v1/vms", headers=headers).ok()
