"""Who gets what: users, tokens, other sites, TLS and capabilities."""

import contextlib
import http.client
import os
import re
import signal
import ssl

import pytest

from support.openapi import Description
from support.paths import ROOT
from support.processes import run, thread_files

ABSENT_PID = 2147483647


class Bearer:
    """A client on TCP with the token of a client on the socket."""

    def __init__(self, daemon, user=None, **options):
        self.minted = daemon.http_as(user).post("/api/v1/tokens", **options).ok().json()
        self.headers = {"Authorization": "Bearer " + self.minted["token"]}
        self._tcp = daemon.tcp

    def request(self, method, path, **query):
        return self._tcp.request(method, path, headers=self.headers, **query)


def requests_about(description, names):
    """Every way in which the description lets a request name a VM or a recording."""
    for method, template in description.operations:
        takes = description.query_parameters((method, template))
        whens = [{name: value} for name, value in [("seconds", 0.1), ("last", "1h"), ("delay", 0.1), ("past", 1)]
                 if name in takes] or [{}]
        for when in whens:
            if "{recording}" in template:
                yield method, template.format(recording=names["recording"]), when
            elif "{pid_or_id}" in template:
                yield from ((method, template.format(pid_or_id=names[key]), when) for key in ("pid", "vm"))
            elif "pid" in takes:
                yield from ((method, template, {key: names[key], **when}) for key in ("pid", "vm"))
                if "subprocesses" in takes and "last" not in when:
                    yield method, template, {"pid": names["launcher"], "subprocesses": 1, **when}


def masked(reply, names):
    text = reply.text
    for value in sorted(map(str, names.values()), key=len, reverse=True):
        text = re.sub(rf"(?<![\w.-]){value}(?![\w.])", "NAME", text)
    return reply.status, re.sub(r"\d{10}", "TIME", text)


@pytest.mark.parametrize("way", ["socket", "token"])
def test_another_user_gets_nothing_through_any_route(start_daemon, stand_in, spawn, user, other_user, way):
    daemon = start_daemon("--rate", "999", listen=True)
    label = f"owner=secret-{os.getpid()}"
    launcher = spawn(["sh", "-c", f"{stand_in} --class Secret --image /secret.image; :"], user=user,
                     env={"ST_SPY_LABELS": label}).wait_for("ready")
    owner = daemon.http_as(user) if way == "socket" else Bearer(daemon, user)
    other = daemon.http_as(other_user) if way == "socket" else Bearer(daemon, other_user)
    (vm,) = owner.request("GET", "/api/v1/vms", label=label).ok().json()
    daemon.sample(vm["pid"])
    recording = owner.request("POST", "/api/v1/recordings", pid=vm["pid"]).ok().json()["id"]

    description = Description(daemon.http)
    real = {"pid": vm["pid"], "vm": vm["id"], "launcher": launcher.pid, "recording": recording}
    absent = {"pid": ABSENT_PID, "vm": "no-such-vm", "launcher": ABSENT_PID - 1, "recording": "r-0"}

    def check_other_user():
        pairs = list(zip(requests_about(description, real), requests_about(description, absent)))
        assert {"vms", "profile", "calltree", "recordings", "stop", "top", "timeline"} <= \
            {path.split("/")[-1] for (_, path, _), _ in pairs}
        for (method, path, query), (_, absent_path, absent_query) in pairs:
            assert masked(other.request(method, path, **query), real) == \
                masked(other.request(method, absent_path, **absent_query), absent), (method, path, query)
        for target in ({"all": 1}, {"image": "secret.image"}, {"label": label}):
            for path, when in [("vms", {"past": 1}), ("calltree", {"seconds": 0.1}), ("calltree", {"last": "1h"}),
                               ("top", {"delay": 0.1}), ("timeline", {"last": "1h"})]:
                text = other.request("GET", "/api/v1/" + path, **target, **when).text
                assert "Secret" not in text and "/secret" not in text and vm["id"] not in text
        assert recording not in other.request("GET", "/api/v1/recordings").text

    check_other_user()
    status = other.request("GET", "/api/v1/status").json()
    assert (status["recordings"], status["uid"], "bpf" in status) == (0, other_user.uid, False)
    assert owner.request("GET", f"/api/v1/recordings/{recording}").json()["state"] == "recording"
    assert daemon.http.get(f"/api/v1/recordings/{recording}").status == 200
    assert "Secret>>spin" in owner.request("GET", "/api/v1/top", pid=vm["pid"], rate=1999, delay=0.5).text

    os.kill(vm["pid"], signal.SIGKILL)
    launcher.wait()
    check_other_user()
    assert "Secret>>spin" in owner.request("GET", "/api/v1/calltree", vm=vm["id"], last="1h").text
    for path in daemon.state_dir.rglob("*"):
        assert not path.stat().st_mode & 0o077, path


def test_a_users_status_counts_only_their_own(start_daemon, start_stand_in, user):
    daemon = start_daemon("--rate", "999")
    daemon.sample(start_stand_in().pid)
    # A uid that no account has, so that no other VM on the host is theirs.
    user.uid = 64321
    own, everyones = (daemon.http_as(who).get("/api/v1/status").json() for who in (user, None))
    assert everyones["vms"] and everyones["samples"]["taken"] and everyones["history"]["samples"]
    assert (own["vms"], own["samples"]["taken"], own["history"]["samples"], own["history"]["bytes"]) == (0, 0, 0, 0)
    assert own["history"]["oldest"] is None


def test_tcp_needs_a_token_for_every_route(start_daemon):
    daemon = start_daemon(listen=True)
    token = Bearer(daemon).minted["token"]
    for method, template in Description(daemon.http).operations:
        path = template.format(recording="r-0", pid_or_id="none")
        for headers in ({}, {"Authorization": "Bearer " + token[:-1]}, {"Cookie": "token=" + token}):
            reply = daemon.tcp.request(method, path, headers=headers, token=token)
            assert reply.status == (200 if path == "/healthz" else 401), path


def test_what_a_token_may_do_and_for_how_long(start_daemon, user):
    daemon = start_daemon(listen=True)
    full, reader = Bearer(daemon, user), Bearer(daemon, user, read_only=1, lifetime="never")
    assert full.minted["url"] == f"{daemon.url}/#token={full.minted['token']}"
    assert reader.minted["expires"] is None
    assert full.request("POST", "/api/v1/recordings", all=1).status == 201
    assert full.request("POST", "/api/v1/recordings", launched=1).status == 400
    assert full.request("POST", "/api/v1/tokens").status == 403
    assert reader.request("POST", "/api/v1/recordings", all=1).status == 403
    assert daemon.stop() == 0

    daemon = start_daemon(listen=True, state_dir=daemon.state_dir)
    assert daemon.tcp.get("/api/v1/status", headers=reader.headers).json()["uid"] == user.uid
    daemon.http_as(user).delete("/api/v1/tokens").ok()
    assert daemon.tcp.get("/api/v1/status", headers=reader.headers).status == 401


def test_other_sites_are_refused_even_with_a_token(start_daemon):
    daemon = start_daemon("--allow-host", "spy.example", listen=True)
    token = Bearer(daemon).headers
    for headers, status in [({"Origin": daemon.url}, 200), ({"Host": "spy.example"}, 200),
                            ({"Host": "evil.example"}, 403), ({"Origin": "http://evil.example"}, 403)]:
        reply = daemon.tcp.get("/api/v1/vms", headers={**token, **headers})
        assert reply.status == status and "Access-Control-Allow-Origin" not in reply.headers
        assert "sandbox" in reply.headers["Content-Security-Policy"]


def test_the_page_is_served_from_its_folder_and_nothing_else_is(start_daemon, public):
    folder = public.new_folder()
    (folder / "site/sub").mkdir(parents=True)
    for name in ("site/index.html", "site/sub/index.html", "site/a.js", "site/.hidden", "outside"):
        (folder / name).write_text(f"this is {name}")
    tcp = start_daemon("--web-dir", folder / "site", listen=True).tcp

    page = tcp.get("/?view=1").ok()
    assert page.text == "this is site/index.html" and "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "'unsafe-inline'" not in re.search("script-src[^;]*", page.headers["Content-Security-Policy"])[0]
    assert tcp.get("/sub/").text == "this is site/sub/index.html"
    assert tcp.get("/a.js").headers.get_content_type() == "text/javascript"
    assert tcp.request("HEAD", "/a.js").ok().body == b""
    for path in ("/../outside", "/%2e%2e/outside", "/sub/..%2f..%2foutside", f"/{folder}/outside", "/.hidden", "/sub",
                 "x/../../outside"):
        assert tcp.get(path).status == 404, path


def test_a_daemon_without_its_page_says_why(start_daemon):
    reply = start_daemon(listen=True).tcp.get("/")
    assert reply.status == 404 and "npm" in reply.json()["error"]


def test_tls(start_daemon, st_spyd, tmp_path):
    for name in ("a", "b"):
        run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "1",
             "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1",
             "-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.pem"])
    daemon = start_daemon("--tls-cert", tmp_path / "a.pem", "--tls-key", tmp_path / "a.key", listen=True)
    bearer = Bearer(daemon)
    assert bearer.minted["url"].startswith("https://")
    context = ssl.create_default_context(cafile=tmp_path / "a.pem")
    with contextlib.closing(http.client.HTTPSConnection("127.0.0.1", daemon.port, context=context)) as connection:
        connection.request("GET", "/api/v1/calltree?all&seconds=0.1", headers=bearer.headers)
        assert b'"nodes"' in connection.getresponse().read()
    with pytest.raises((ConnectionError, http.client.HTTPException)):
        daemon.tcp.get("/healthz")

    mismatched = run([st_spyd, "--socket", tmp_path / "s", "--state-dir", tmp_path / "state", "--listen", "0",
                      "--tls-cert", tmp_path / "a.pem", "--tls-key", tmp_path / "b.key"], check=False)
    assert mismatched.returncode == 1 and "b.key" in mismatched.stderr


@pytest.mark.parametrize("flags", [(), ("--no-uprobes",)], ids=["uprobes", "no-uprobes"])
def test_every_thread_keeps_just_the_documented_capabilities(start_daemon, start_stand_in, flags):
    daemon = start_daemon(*flags)
    numbers = {"CAP_DAC_OVERRIDE": 1, "CAP_DAC_READ_SEARCH": 2, "CAP_SETGID": 6, "CAP_SETUID": 7,
               "CAP_SYS_PTRACE": 19, "CAP_SYS_ADMIN": 21, "CAP_SYSLOG": 34, "CAP_PERFMON": 38,
               "CAP_BPF": 39, "CAP_CHECKPOINT_RESTORE": 40}
    manual = (ROOT / "docs/security.md").read_text()
    rows = re.findall(r"^\| `(CAP_\w+)` \|(.*)", manual, re.MULTILINE)
    documented = sum(1 << numbers[name] for name, purpose in rows if not any(flag in purpose for flag in flags))
    assert daemon.sample(start_stand_in().pid).count("StandIn>>spin")
    statuses = thread_files(daemon.pid, "status").values()
    assert len(statuses) > 1
    for status in statuses:
        fields = dict(line.split(":\t", 1) for line in status.splitlines())
        assert {int(fields[name], 16) for name in ("CapPrm", "CapEff", "CapBnd")} == {documented}
        assert fields["NoNewPrivs"] == "1"
