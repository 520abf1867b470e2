"""A local imitation of Pyroscope's push route: its checks and default limits, and faults on request."""

import base64
import gzip
import json
import re
import socket
import ssl
import struct
import threading
import time
import uuid
from collections import Counter
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.pprof import fields, numbers, text_labels


@dataclass
class Push:
    headers: dict
    labels: dict
    id: str
    time_ns: int
    stacks: Counter
    sample_labels: set
    raw: bytes


class Refusal(Exception):
    pass


class Blocked(Exception):
    """By something in front of the server."""


def _require(condition, message, status=400):
    if not condition:
        raise Refusal(status, message)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def answer(self, status, body, headers=()):
        self.send_response(status)
        for name, value in (*headers, ("Content-Length", len(body))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_POST(self):
        receiver = self.server.receiver
        body = self.rfile.read(int(self.headers["Content-Length"]))
        fault = receiver.outage if len(receiver.pushes) >= receiver.outage_after else None
        fault = receiver.faults.pop(0) if receiver.faults else fault
        receiver.attempts.append((time.monotonic(), fault))
        if fault in ("reset", "hang"):
            if fault == "hang":
                receiver.closed.wait()
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            self.connection.close()
            return
        if fault == "delay":
            time.sleep(1.5)
        elif fault == "page":
            return self.answer(200, "<html>Sign in</html>")
        elif fault:
            return self.answer(fault, "not now", [("Retry-After", "2")] if fault == 429 else [])
        try:
            receiver.pushes.append(receiver.read(self.path, self.headers, body))
        except Blocked as block:
            return self.answer(block.args[0], "<html>Blocked</html>")
        except Refusal as refusal:
            status, message = refusal.args
            receiver.refusals.append(message)
            code = {400: "invalid_argument", 404: "unimplemented", 429: "resource_exhausted"}[status]
            return self.answer(status, json.dumps({"code": code, "message": message}))
        self.answer(200, "{}")


class Receiver:
    """`faults` answers the next requests, one each, and `outage` all that follow: a status, or a word of do_POST.

    The outage waits until `outage_after` profiles have been accepted. `check(labels, stacks)` may raise a Refusal, or
    Blocked.
    """

    def __init__(self, max_samples=16000, max_age=3600, certificate=None):
        self.max_samples, self.max_age = max_samples, max_age
        self.check = lambda labels, stacks: None
        self.faults, self.outage, self.outage_after = [], None, 0
        self.pushes, self.refusals, self.attempts = [], [], []
        self.closed = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.receiver = self
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def read(self, path, headers, body):
        _require(path == "/push.v1.PusherService/Push" and headers["Content-Type"] == "application/json", path, 404)
        (series,) = json.loads(body)["series"]
        (sample,) = series["samples"]
        raw = base64.b64decode(sample["rawProfile"], validate=True)
        data = gzip.decompress(raw)
        _require(len(data) <= 4 << 20, "uncompressed profile payload size exceeds limit")
        _require(len(data) <= 2 << 20, "push rate limit (4.0 MiB) exceeded while adding 2.1 MiB", 429)
        profile = fields(data)
        _require(-600 < time.time() - profile[9][0] / 1e9 < self.max_age, "outside of ingestion window")
        _require(len(profile[2]) <= self.max_samples, "the profile exceeds the samples count limit")

        strings = [text.decode() for text in profile[6]]
        functions = {entry[1][0]: strings[entry[2][0]] for entry in map(fields, profile[5])}
        names = {entry[1][0]: functions[fields(entry[4][0])[1][0]] for entry in map(fields, profile[4])}
        stacks, sample_labels = Counter(), set()
        for entry in map(fields, profile[2]):
            values = list(numbers(entry[2][0]))
            _require(len(values) == len(profile[1]), "sample value length mismatch")
            stacks[tuple(names[location] for location in numbers(entry[1][0]))[::-1][:1000]] += values[0]
            sample_labels |= text_labels(entry, strings).keys()

        labels = {label["name"]: label["value"] for label in series["labels"]}
        _require(len(labels) == len(series["labels"]), "duplicate label name")
        _require(len(labels.keys() | sample_labels) <= 30, "too many label names")
        _require(labels.get("__name__") and labels.get("service_name"), "no name or no service name")
        _require(all(re.fullmatch(r"[A-Za-z_]\w{0,1023}", name, re.ASCII) for name in labels), "invalid label name")
        _require(all(len(value.encode()) <= 2048 for value in labels.values()), "label value too long")
        self.check(labels, stacks)
        return Push(dict(headers), labels, str(uuid.UUID(sample["ID"])), profile[9][0], stacks, sample_labels, raw)

    def close(self):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()
