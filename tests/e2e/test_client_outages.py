"""st-spyctl while the daemon freezes or the way to it drops."""

import contextlib
import signal
import socket
import socketserver
import threading

from support.folded import Folded
from support.processes import PATIENCE, free_port, wait_until
from support.terminal import Terminal


class Tunnel(socketserver.ThreadingTCPServer):
    """Leads from one loopback port to another, until it is closed with all its connections."""

    allow_reuse_address = True

    def __init__(self, port, far_port):
        super().__init__(("127.0.0.1", port), None)
        self._far_port, self._ends = far_port, []
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    @staticmethod
    def _copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def finish_request(self, near, _):
        with socket.create_connection(("127.0.0.1", self._far_port)) as far:
            self._ends += [near, far]
            back = threading.Thread(target=self._copy, args=(far, near))
            back.start()
            self._copy(near, far)
            back.join()

    def close(self):
        self.shutdown()
        for end in self._ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self.server_close()


def test_a_recording_outlasts_a_tunnel_that_drops(start_daemon, start_stand_in, st_spyctl, spawn, tmp_path):
    daemon, port = start_daemon(listen=True), free_port()
    vm = daemon.wait_for_vm(start_stand_in("--nap", "5").pid)
    with contextlib.closing(Tunnel(port, daemon.port)):
        client = spawn([st_spyctl, "--daemon", f"http://127.0.0.1:{port}", "record", "-p", vm["pid"], "-o",
                        tmp_path / "stacks.folded"],
                       env={"ST_SPY_TOKEN": daemon.http.post("/api/v1/tokens").ok().json()["token"]})
        client.wait_for("Ctrl-C stops")
    client.wait_for("trying again")
    wait_until(lambda: daemon.http.get("/api/v1/recordings").json()[0]["samples"]["taken"] > 50, "samples")
    client.send_signal(signal.SIGINT)
    with contextlib.closing(Tunnel(port, daemon.port)):
        assert client.wait(PATIENCE) == 0, client.output()
    assert Folded((tmp_path / "stacks.folded").read_text()).count("StandIn>>work")


def test_commands_say_that_the_daemon_is_silent_and_what_goes_with_it(daemon, start_stand_in, spawn, cleanup, tmp_path):
    vm = daemon.wait_for_vm(start_stand_in("--nap", "5").pid)
    command = daemon.ctl_command("top", "-p", vm["pid"], "--delay", 0.2)
    terminal = cleanup.enter_context(contextlib.closing(Terminal(tmp_path, command, lines=50)))
    plain = spawn(command).wait_for("StandIn>>spin")
    assert "NO ANSWER" not in terminal.wait_for("StandIn>>spin")
    recording = spawn(daemon.ctl_command("record", "-p", vm["pid"], "-o", tmp_path / "lost.svg")).wait_for("Ctrl-C")
    daemon.freeze()
    listing = spawn(daemon.ctl_command("list"))
    assert "StandIn>>spin" in terminal.wait_for("NO ANSWER FROM THE DAEMON  This table is from")
    plain.wait_for("no answer from")
    listing.wait_for("no answer from")
    daemon.thaw()
    terminal.wait_for(lambda screen: "NO ANSWER" not in screen)
    daemon.stop(signal.SIGKILL)
    assert "StandIn>>spin" in terminal.wait_for("exit=1")
    assert recording.wait_for("the recording is lost").wait(PATIENCE) == 1
