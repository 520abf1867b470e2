"""--push, against a local receiver. What arrives is compared with what history holds, stack by stack."""

import base64
import contextlib
import signal
import socket
import time
import uuid
from collections import Counter
from pathlib import Path

import pytest

from support.folded import Folded
from support.paths import SANITIZED_DAEMON_BUILD, built
from support.pprof import pprof_top
from support.processes import run, wait_until
from support.receiver import Receiver, Refusal


@pytest.fixture
def start_receiver(cleanup):
    return lambda **limits: cleanup.enter_context(contextlib.closing(Receiver(**limits)))


@pytest.fixture
def start_pusher(start_daemon):
    program = built("st-spyd", SANITIZED_DAEMON_BUILD) if SANITIZED_DAEMON_BUILD.exists() else None
    return lambda receiver, *flags, **options: start_daemon(
        "--push", receiver.url, "--push-interval", "1s", *flags, program=program, **options)


@pytest.fixture
def mark():
    """Tells this test's VMs from the others on the host."""
    return uuid.uuid4().hex


@pytest.fixture
def start_vm(start_stand_in, mark):
    return lambda labels="": start_stand_in(env={"ST_SPY_LABELS": f"mark={mark},{labels}"})


def ours(receiver, mark):
    return [push for push in receiver.pushes if push.labels.get("mark") == mark]


def push_status(daemon):
    return daemon.http.get("/api/v1/status").ok().json()["push"]


def metric(daemon, name):
    (line,) = (line for line in daemon.http.get("/metrics").ok().text.splitlines() if line.startswith(name + " "))
    return float(line.split()[-1])


def stored(daemon, mark):
    stacks = Folded(daemon.http.get("/api/v1/profile", label=f"mark={mark}", last="1h", format="raw").ok().text).stacks
    return sum((Counter({tuple(frame.removesuffix("_[k]") for frame in stack): count})
                for stack, count in stacks.items()), Counter())


def check_all_arrived_once(daemon, receiver, mark):
    """The VMs must have ended."""
    now = time.time()
    wait_until(lambda: push_status(daemon)["sent_until"] > now, "the push to catch up")
    pushes = ours(receiver, mark)
    assert sum((push.stacks for push in pushes), Counter()) == stored(daemon, mark) != Counter()
    assert len({push.id for push in pushes}) == len(pushes)
    assert len({push.time_ns // 10**6 for push in pushes}) == len(pushes), "the server would drop these as replicas"


def test_a_real_vm_arrives_with_its_labels(start_receiver, start_pusher, any_real_vm, make_image, spawn, mark,
                                           tmp_path):
    receiver = start_receiver()
    (tmp_path / "auth").write_text("1234:pass word\n")
    daemon = start_pusher(receiver, "--label", "k8s.io/zone=west", "--push-tenant", "team-a", "--push-by", "thread",
                          "--push-auth-file", tmp_path / "auth")
    image = make_image("Object subclass: Main [ main [ [true] whileTrue: [self count] ] "
                       "count [ 1 to: 100000 do: [:i | i] ] ]")
    vm = spawn(any_real_vm.command(image), env={"ST_SPY_LABELS": f"mark={mark}"})
    wait_until(lambda: len(ours(receiver, mark)) >= 2, "two profiles")

    push = ours(receiver, mark)[1]
    push.labels.pop("container", None)
    assert push.labels == {"__name__": "process_cpu", "service_name": Path(image).stem, "host": socket.gethostname(),
                           "image": str(image), "user": "root", "k8s_io_zone": "west", "mark": mark}
    assert push.sample_labels == {"thread"}
    assert push.headers["X-Scope-OrgID"] == "team-a"
    assert push.headers["Authorization"] == "Basic " + base64.b64encode(b"1234:pass word").decode()

    (tmp_path / "auth").write_text("renewed-token\r\n")
    wait_until(lambda: receiver.pushes[-1].headers["Authorization"] == "Bearer renewed-token", "the new credentials")
    vm.close()
    check_all_arrived_once(daemon, receiver, mark)
    assert not receiver.refusals
    (tmp_path / "pushed.pprof").write_bytes(push.raw)
    total, rows = pprof_top(tmp_path / "pushed.pprof")
    assert (total, next(iter(rows))) == (sum(push.stacks.values()), "Main>>count")


def test_faults_lose_nothing_and_repeat_nothing(start_receiver, start_pusher, start_vm, mark):
    receiver = start_receiver()
    receiver.faults = [429, None, 500, 503, 502, "delay", "reset", None, 401, None, "page", None, 400, None]
    daemon = start_pusher(receiver)
    vm = start_vm()
    wait_until(lambda: not receiver.faults, "every fault")
    vm.close()
    check_all_arrived_once(daemon, receiver, mark)
    times = [moment for moment, _ in receiver.attempts]
    assert times[1] - times[0] >= 2, "Retry-After"
    assert times[3] - times[2] >= 0.25 and times[4] - times[3] >= 0.5 and times[5] - times[4] >= 1, "the back-off"
    assert metric(daemon, 'stspy_push_requests_total{result="failed"}') >= 7
    assert metric(daemon, "stspy_push_failing") == 0


def test_a_kill_in_an_outage_resumes_within_a_split_window(start_receiver, start_pusher, start_vm, mark):
    receiver = start_receiver(max_samples=2)
    receiver.outage = 503
    daemon = start_pusher(receiver)
    vms = [start_vm(), start_vm()]
    wait_until(lambda: len(receiver.attempts) >= 3, "the outage to show")
    assert push_status(daemon)["state"] == "failing" and "503" in daemon.ctl("status").stdout
    for vm in vms:
        vm.close()
    before = stored(daemon, mark)

    receiver.outage_after = 3
    wait_until(lambda: len(receiver.pushes) == 3 and receiver.attempts[-1][1] == 503, "some parts")
    daemon.stop(signal.SIGKILL)
    assert sum((push.stacks for push in ours(receiver, mark)), Counter()) != before

    receiver.outage = None
    daemon = start_pusher(receiver, state_dir=daemon.state_dir)
    check_all_arrived_once(daemon, receiver, mark)
    assert stored(daemon, mark) == before
    assert set(receiver.refusals) == {"the profile exceeds the samples count limit"}


def test_stopping_sends_the_rest_and_outwaits_no_server(start_receiver, start_pusher, start_vm, mark):
    receiver = start_receiver()
    daemon = start_pusher(receiver, "--push-interval", "10m")
    vm = start_vm()
    daemon.sample(vm.pid, 600)
    vm.close()
    expected = stored(daemon, mark)
    assert daemon.stop() == 0
    assert sum((push.stacks for push in ours(receiver, mark)), Counter()) == expected != Counter()

    receiver.outage = "hang"
    daemon = start_pusher(receiver, state_dir=daemon.state_dir)
    vm = start_vm()
    wait_until(lambda: receiver.attempts[-1][1] == "hang", "a request to hang")
    assert daemon.profile(vm.pid, 0.3).total
    daemon.process.terminate()
    assert daemon.process.wait(15) == 0, "a request may take 30 s"


def test_what_is_too_old_or_rejected_is_counted_and_passed(start_receiver, start_pusher, start_vm, mark):
    receiver = start_receiver(max_age=5)
    receiver.outage = 500
    daemon = start_pusher(receiver, "--push-max-age", "4s")
    start_vm()
    wait_until(lambda: metric(daemon, "stspy_push_expired_seconds_total"), "history to expire")

    def refuse_the_first(labels, _):
        """One that was sent ahead of its turn, to try the server, is sent again and does not count."""
        if labels.get("mark") == mark and not metric(daemon, 'stspy_push_requests_total{result="rejected"}'):
            raise Refusal(400, "not \x1b[2Jthis one")

    receiver.check, receiver.outage = refuse_the_first, None
    wait_until(lambda: ours(receiver, mark), "a profile")
    assert set(receiver.refusals) == {"not \x1b[2Jthis one"}
    assert metric(daemon, 'stspy_push_requests_total{result="rejected"}') == 1
    assert metric(daemon, 'stspy_push_samples_total{result="rejected"}') > 0
    assert "too old to push" in daemon.process.output() and "\x1b" not in daemon.process.output()


def test_a_vm_cannot_spoil_or_forge_labels(start_receiver, start_pusher, start_vm, mark, tmp_path):
    receiver = start_receiver()
    (tmp_path / "push.cursor").write_text("1 damaged")
    daemon = start_pusher(receiver, "--push-by", "vm,thread,process", state_dir=tmp_path)
    start_vm('service_name=shop,host=elsewhere,__name__=wall,9=x,a.b=1,a-b=2,é="\\,empty=,'
             + ",".join(f"k{number}=v" for number in range(40)))
    labels = wait_until(lambda: ours(receiver, mark) or receiver.refusals, "a profile")[0].labels
    assert labels.items() >= {"service_name": "shop", "host": socket.gethostname(), "label_host": "elsewhere",
                              "__name__": "process_cpu", "label_9": "x", "a_b": "1", "label___": '"\\'}.items()
    assert "push.cursor is damaged" in daemon.process.output()


def test_tls_is_verified(start_receiver, start_pusher, start_vm, mark, tmp_path):
    def certificate(name, address):
        files = tmp_path / f"{name}.pem", tmp_path / f"{name}.key"
        run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "1",
             "-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{address}", "-out", files[0], "-keyout", files[1]])
        return files

    right, other = certificate("right", "127.0.0.1"), certificate("other", "127.0.0.2")
    trusted, untrusted, misnamed = (start_receiver(certificate=files) for files in (right, right, other))
    start_pusher(trusted, "--push-ca-file", right[0])
    refusing = [start_pusher(untrusted), start_pusher(misnamed, "--push-ca-file", other[0])]
    start_vm()
    wait_until(lambda: ours(trusted, mark), "a profile")
    for daemon in refusing:
        assert "certificate" in wait_until(lambda: push_status(daemon)["message"], "a failure")
    assert not untrusted.attempts and not misnamed.attempts


def test_libcurl_is_loaded_only_to_push(start_receiver, start_pusher, daemon):
    assert "libcurl" not in Path(f"/proc/{daemon.pid}/maps").read_text()
    assert "libcurl" in Path(f"/proc/{start_pusher(start_receiver()).pid}/maps").read_text()


@pytest.mark.parametrize("flags, cure", [
    ("--push 127.0.0.1:4040", "https://"),
    ("--push http://127.0.0.1:4040/?name=x", "https://"),
    ("--push http://me:secret@127.0.0.1:4040", "--push-auth-file"),
    ("--push http://192.0.2.1:4040", "--push-insecure-http"),
    ("--push http://127.0.0.1:4040 --no-history", "--no-history"),
    ("--push http://127.0.0.1:4040 --push-auth-file /dev/null", "one line"),
    ("--push http://127.0.0.1:4040 --push-auth-file /missing", "/missing"),
    ("--push https://127.0.0.1:4040 --push-ca-file /missing", "/missing"),
    ("--push http://127.0.0.1:4040 --push-tenant a/b", "letters"),
    ("--push http://127.0.0.1:4040 --push-by cpu", "thread"),
    ("--push http://127.0.0.1:4040 --push-interval 0.5", "whole seconds"),
    ("--push http://127.0.0.1:4040 --push-max-age 20s", "4 times"),
])
def test_wrong_settings_name_the_cure(st_spyd, tmp_path, flags, cure):
    # With no network at all, a daemon that wrongly starts reaches nobody.
    result = run(["unshare", "--net", st_spyd, "--socket", tmp_path / "socket", "--state-dir", tmp_path / "state",
                  "--listen", "off", *flags.split()], check=False)
    assert result.returncode in (1, 2) and cure in result.stderr and "secret" not in result.stderr
