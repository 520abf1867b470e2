"""st-spyctl against a server with canned replies, for what a real daemon does not do on request."""

import http.server
import json
import signal
import ssl
import threading
from urllib.parse import urlsplit

import pytest

from support.processes import PATIENCE, run

TOKEN = {"ST_SPY_TOKEN": "secret", "TZ": "UTC"}
DUMP = {"pid": 7, "image": "/srv/Shop.image", "time": 1772334000, "processes": [
    {"name": "worker\x1b[2J", "priority": 40, "state": "running", "native_frames": ["primitiveAdd"],
     "frames": ["A>>leaf", *["A>>visit:", "[] in A>>visit:"] * 5000, *["A>>down"] * 9, "A>>main", "A>>main"]},
    {"name": "", "priority": 80, "state": "waiting", "native_frames": [], "frames": ["Semaphore>>wait"]},
]}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        reply = self.server.replies.get(urlsplit(self.path).path.removeprefix("/api/v1/"))
        if self.headers["Authorization"] != "Bearer secret" or reply is None:
            return self.send_error(404)
        self.send_response(200)
        if callable(reply):
            return reply(self)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(cleanup):
    def start(replies, tls=None):
        server = cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.replies = replies
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        cleanup.callback(server.shutdown)
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"

    return start


def test_dump_folds_long_recursions(st_spyctl, serve):
    dump = [st_spyctl, "--daemon", serve({"vms": [{"id": "vm-7", "pid": 7}], "vms/vm-7/dump": DUMP}), "dump", "-p", 7]
    assert run(dump, env=TOKEN).stdout == """\
/srv/Shop.image (pid 7) at 2026-03-01 03:00:00: 2 Processes

Process "worker\\x1B[2J", priority 40, running
    primitiveAdd  (native)
    A>>leaf
    A>>visit:
    [] in A>>visit:
    ... the 2 frames above, 4,999 more times
    A>>down
    ... the frame above, 8 more times
    A>>main
    A>>main

Process, priority 80, waiting
    Semaphore>>wait
"""
    assert run([*dump, "--no-fold"], env=TOKEN).stdout.count("[] in A>>visit:") == 5000
    as_json = json.loads(run([*dump, "-j"], env=TOKEN).stdout)
    assert as_json["processes"][0]["frames"] == DUMP["processes"][0]["frames"]
    assert json.loads(run([*dump, "-j", "-s"], env=TOKEN).stdout) == [as_json]


@pytest.mark.parametrize("interrupts", [False, True], ids=["cut short", "interrupted"])
def test_half_a_download_leaves_the_old_file(st_spyctl, serve, spawn, tmp_path, interrupts):
    has_sent, may_end = threading.Event(), threading.Event()

    def half(handler):
        handler.send_header("Content-Length", "200000")
        handler.end_headers()
        handler.wfile.write(b"a 1\n" * 10000)
        has_sent.set()
        may_end.wait(PATIENCE if interrupts else 0)

    output = tmp_path / "a.folded"
    output.write_text("old 1\n")
    client = spawn([st_spyctl, "--daemon", serve({"profile": half}), "record", "--all", "--last", "5m", "-o", output],
                   env=TOKEN)
    assert has_sent.wait(PATIENCE)
    if interrupts:
        client.send_signal(signal.SIGINT)
    status = client.wait(PATIENCE)
    may_end.set()
    assert status == 1 and ("interrupted" if interrupts else "no whole answer") in client.output()
    assert list(tmp_path.iterdir()) == [output] and output.read_text() == "old 1\n"


def test_another_kind_of_server_is_noticed(st_spyctl, serve):
    result = run([st_spyctl, "--daemon", serve({}), "status"], env=TOKEN, check=False)
    assert result.returncode == 1 and "is it an st-spyd?" in result.stderr


def test_tls_is_verified(st_spyctl, serve, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
         "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate])
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    command = [st_spyctl, "--daemon", serve({"vms": []}, tls), "list", "--json"]
    untrusted = run(command, env=TOKEN, check=False)
    assert untrusted.returncode == 1 and "--ca-file" in untrusted.stderr
    assert run([*command, "--ca-file", certificate], env=TOKEN).stdout == "[]\n"
