"""HTTP over a Unix socket or loopback TCP."""

import contextlib
import http.client
import json
import os
import socket
from dataclasses import dataclass
from urllib.parse import urlencode

from support.processes import PATIENCE


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)

    def ok(self):
        assert 200 <= self.status < 300, f"HTTP {self.status}: {self.body[:500]!r}"
        return self


@contextlib.contextmanager
def _acting_as(user):
    before = os.geteuid(), os.getegid()
    if user:
        os.setegid(user.gid)
        os.seteuid(user.uid)
    try:
        yield
    finally:
        os.seteuid(before[0])
        os.setegid(before[1])


class Http:
    """`address` is a socket's path or a loopback port. The daemon sees `user`, if given, as the peer."""

    def __init__(self, address, user=None):
        self.address, self.user = address, user

    def connect(self):
        """An open http.client connection, for streams and odd requests. The caller closes it."""
        if isinstance(self.address, int):
            return http.client.HTTPConnection("127.0.0.1", self.address, timeout=PATIENCE)
        connection = http.client.HTTPConnection("localhost")
        connection.sock = socket.socket(socket.AF_UNIX)
        try:
            with _acting_as(self.user):
                connection.sock.connect(str(self.address))
        except OSError:
            connection.close()
            raise
        connection.sock.settimeout(PATIENCE)
        return connection

    def request(self, method, path, *, body=None, headers=None, **query):
        """Other keywords become the query (`from_` is `from`; a list repeats its key). A dict body is sent as JSON."""
        headers = dict(headers or {})
        if isinstance(body, dict):
            body = json.dumps(body)
            headers.setdefault("Content-Type", "application/json")
        if query:
            path += "?" + urlencode({key.rstrip("_"): value for key, value in query.items()}, doseq=True)
        with contextlib.closing(self.connect()) as connection:
            # A request can be refused by its headers, before its body has been sent.
            with contextlib.suppress(BrokenPipeError):
                connection.request(method, path, body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, **options):
        return self.request("POST", path, **options)

    def delete(self, path, **options):
        return self.request("DELETE", path, **options)
