"""The state folder is deleted while the daemon runs. tests/unit/store/test_removal.c has the store's own cases."""

import os
import shutil
import signal
import time
from types import SimpleNamespace

from support.folded import Folded
from support.processes import let_run, pause, run


def mint(http):
    return http.post("/api/v1/tokens").ok().json()["token"]


def is_accepted(daemon, token):
    status = daemon.tcp.get("/api/v1/vms", headers={"Authorization": f"Bearer {token}"}).status
    assert status in (200, 401)
    return status == 200


def samples(daemon, vm):
    return Folded(daemon.http.get("/api/v1/profile", format="raw", pid=vm.pid, last="1h").ok().text).total


def history_status(daemon):
    return daemon.http.get("/api/v1/status").ok().json()["history"]


def test_tokens_and_history_outlive_their_folder(start_daemon, start_stand_in, public, user, other_user):
    parent = public.new_folder()
    daemon = start_daemon(listen=True, state_dir=parent / "state")
    kept, revoked = mint(daemon.http), mint(daemon.http_as(user))
    (daemon.state_dir / f"tokens/{user.uid}.key").unlink()
    time.sleep(1.1)  # a key that goes in the same second as the folder counts as having gone with it
    vm = start_stand_in()
    daemon.wait_for_vm(vm.pid)
    let_run(vm.pid, 0.3)
    before = samples(daemon, vm)

    shutil.rmtree(daemon.state_dir)
    fresh = mint(daemon.http_as(other_user))
    assert [is_accepted(daemon, token) for token in (kept, fresh, revoked)] == [True, True, False]
    assert history_status(daemon)["state"] == "ok"

    # The daemon has given up the capability to write into another user's folder.
    os.chown(parent, user.uid, user.gid)
    parent.chmod(0o755)
    shutil.rmtree(daemon.state_dir)
    status, refusal = history_status(daemon), daemon.http_as(user).post("/api/v1/tokens")
    assert (status["state"], refusal.status) == ("failed", 503)
    for message in (status["message"], refusal.text):
        assert "was removed" in message and "Permission denied" in message
    assert [is_accepted(daemon, token) for token in (kept, fresh, revoked)] == [True, True, False]
    let_run(vm.pid, 0.3)
    pause(vm.pid)
    meanwhile = samples(daemon, vm)
    assert meanwhile > before > 0

    daemon.state_dir.mkdir()
    daemon.state_dir.chmod(0o777)
    os.chown(daemon.state_dir, user.uid, user.gid)
    assert "has put another in its place" in history_status(daemon)["message"]
    assert daemon.http_as(user).post("/api/v1/tokens").status == 503
    assert not any(daemon.state_dir.iterdir())

    os.chown(daemon.state_dir, 0, 0)
    assert history_status(daemon)["state"] == "ok"
    late = mint(daemon.http_as(user))
    daemon.stop(signal.SIGKILL)
    second = start_daemon(listen=True, state_dir=daemon.state_dir)
    assert [is_accepted(second, token) for token in (kept, fresh, late, revoked)] == [True, True, True, False]
    assert samples(second, vm) >= meanwhile

    shutil.rmtree(second.state_dir / "tokens")
    assert not is_accepted(second, kept)
    assert is_accepted(second, mint(second.http))

    # A key that cannot be read is no reason to call its token revoked.
    (second.state_dir / f"tokens/{user.uid}.key").mkdir()
    reply = second.tcp.get("/api/v1/vms", headers={"Authorization": f"Bearer {late}"})
    assert reply.status == 503 and "cannot read the key" in reply.text


def test_the_keys_of_many_users_take_few_descriptors(start_daemon):
    daemon = start_daemon(listen=True)
    users = [SimpleNamespace(uid=uid, gid=uid) for uid in range(200_000, 200_100)]
    tokens = [daemon.http_as(user).post("/api/v1/tokens").ok().json()["token"] for user in users]
    for token in tokens:
        daemon.tcp.get("/api/v1/recordings", headers={"Authorization": f"Bearer {token}"}).ok()
    held = run(["find", f"/proc/{daemon.pid}/fd", "-lname", "*.key"], check=False).stdout
    assert len(held.splitlines()) == 64
