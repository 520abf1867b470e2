"""st-spyctl top, dump and open, and a daemon behind a URL."""

import json
import re
import time

import pytest

from support.folded import Folded
from support.processes import PATIENCE, run, wait_until
from support.terminal import Terminal

pytestmark = pytest.mark.shares_daemon


def rows_of(text):
    """[(own %, total %, name)] of a table."""
    found = re.findall(r"^ *([\d.]+) +([\d.]+) +[\d.]+s +[\d.]+s[ \u2588-\u258f]+(.*?) *$", text, re.MULTILINE)
    return [(float(own), float(total), name) for own, total, name in found]


def names_of(text):
    return [name for _, _, name in rows_of(text)]


@pytest.fixture
def vm(daemon, start_stand_in):
    process = start_stand_in()
    daemon.wait_for_vm(process.pid)
    return process


@pytest.fixture
def open_terminal(daemon, cleanup, tmp_path):
    def start(*arguments):
        terminal = Terminal(tmp_path, daemon.ctl_command(*arguments))
        cleanup.callback(terminal.close)
        return terminal

    return start


def test_top_prints_plain_tables_without_a_terminal(daemon, vm):
    def top(*arguments):
        return daemon.ctl("top", "-p", vm.pid, "--delay", "0.3", "-r", "997", *arguments).stdout

    text = top("-n", "2")
    assert "\x1b" not in text and text.count("OWN%") == 2
    rows = rows_of(text.split("\n\n")[1])
    assert rows == sorted(rows, key=lambda row: -row[0])
    assert sum(own for own, _, _ in rows) == pytest.approx(100, abs=1)
    assert all(own <= total <= 100 for own, total, _ in rows)
    assert "StandIn>>spin" in names_of(text)

    assert names_of(top("-n", "1", "--view", "classes", "--filter", "helper")) == ["StandInHelper"]
    assert json.loads(top("-n", "1", "--json"))["methods"]


def test_top_ends_with_its_reader(daemon, vm, spawn):
    pipeline = spawn(["sh", "-c", '"$@" | head -1', "-", *daemon.ctl_command("top", "-p", vm.pid, "--delay", "0.1")])
    assert pipeline.wait(PATIENCE) == 0 and len(pipeline.output().splitlines()) == 1


@pytest.mark.own_daemon
def test_top_launches_a_command(daemon, stand_in):
    result = daemon.ctl("top", "--delay", "0.2", "--", "sh", "-c", f"sleep 0.2; {stand_in} --seconds 1 --status 3",
                        check=False)
    assert result.returncode == 3 and "StandIn>>spin" in names_of(result.stdout)


def test_top_on_a_terminal(vm, open_terminal):
    terminal = open_terminal("top", "-p", vm.pid, "--delay", "0.2", "-r", "997")
    screen = terminal.wait_for(lambda screen: {"StandIn>>spin", "StandInHelper>>help"} <= set(names_of(screen)))
    assert re.search(r"CPU [\d.]+% +GC [\d.]+%", screen)

    terminal.press("Space")
    paused = terminal.wait_for("PAUSED")
    time.sleep(0.6)
    assert terminal.screen() == paused
    terminal.press("s")
    terminal.wait_for(lambda screen: "by total" in screen and (totals := [row[1] for row in rows_of(screen)])
                      and totals == sorted(totals, reverse=True))
    terminal.press("s")
    terminal.wait_for(lambda screen: "by name" in screen and names_of(screen) == sorted(names_of(paused)))
    terminal.press("/", "qx", "BSpace", "BSpace", "SPIN", "Enter")
    terminal.wait_for(lambda screen: names_of(screen) == ["StandIn>>spin"])
    terminal.press("Escape")
    terminal.wait_for(lambda screen: len(names_of(screen)) > 1)

    for columns, lines in [(5, 2), (70, 11)]:
        terminal.resize(columns, lines)
    terminal.wait_for(lambda screen: names_of(screen) == sorted(names_of(paused))[:3] and "q quit" in screen)
    terminal.press("End")
    terminal.wait_for(lambda screen: names_of(screen) == sorted(names_of(paused))[-3:])
    terminal.resize(120, 30)

    terminal.press("Space", "d", "d")
    terminal.wait_for(lambda screen: "detail: block" in screen and re.search(r"\[.\] in StandIn>>work", screen))
    terminal.press("d", "d", "d")
    terminal.wait_for(lambda screen: "detail:" not in screen and "[] in StandIn>>work" in names_of(screen))

    terminal.press("2")
    terminal.wait_for(lambda screen: "PAUSED" not in screen and "StandInHelper" in names_of(screen))
    terminal.press("Tab")
    terminal.wait_for(lambda screen: "PROCESS" in screen and screen.count("(priority ") == 2)
    terminal.press("4")
    terminal.wait_for(lambda screen: "GC%" in screen and screen.count(f"(pid {vm.pid})") == 2)
    terminal.press("r", "1")
    terminal.wait_for("StandIn>>spin")
    terminal.press("q")
    assert "OWN%" not in terminal.wait_for("exit=0")


def test_top_keeps_names_as_text_and_leaves_the_last_table(daemon, start_stand_in, open_terminal):
    vm = start_stand_in("--class", "StandIn\x1b[2J%s日本")
    terminal = open_terminal("top", "-p", vm.pid, "--delay", "0.2")
    terminal.wait_for("StandIn\\x1B[2J%s")
    vm.kill()
    screen = terminal.wait_for("exit=0")
    assert "the VM has ended" in screen and "StandIn\\x1B[2J%s" in screen


def test_open_gives_the_browser_a_working_link_but_not_on_its_command_line(start_daemon, tmp_path):
    daemon = start_daemon(listen=True)
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\n{{ echo "$@"; cat "${{1#file://}}"; }} > {tmp_path}/part\n'
                       f'mv {tmp_path}/part {tmp_path}/seen; rm "${{1#file://}}"\n')
    browser.chmod(0o755)
    link = daemon.ctl("open", env={"BROWSER": browser, "TMPDIR": tmp_path}).stdout.strip()
    token = link.removeprefix(f"{daemon.url}/#token=")
    wait_until((tmp_path / "seen").exists, "the browser")
    arguments, page = (tmp_path / "seen").read_text().split("\n", 1)
    assert token not in arguments and link in page

    bearer = {"Authorization": f"Bearer {token}"}
    daemon.tcp.get("/api/v1/vms", headers=bearer).ok()
    daemon.ctl("open", "--revoke")
    assert daemon.tcp.get("/api/v1/vms", headers=bearer).status == 401


def test_a_daemon_behind_a_url(start_daemon, start_stand_in, st_spyctl, tmp_path):
    daemon, vm = start_daemon(listen=True), start_stand_in()
    (tmp_path / "token").write_text(daemon.ctl("open", "--print-token").stdout)
    remote = [st_spyctl, "--daemon", daemon.url + "/"]
    result = run([*remote, "record", "--token-file", tmp_path / "token", "-p", vm.pid, "-d", "0.3", "-f", "raw", "-o-"])
    assert Folded(result.stdout).count("StandIn>>work")

    token = {"ST_SPY_TOKEN": (tmp_path / "token").read_text()}
    assert str(vm.pid) in run([*remote, "list"], env=token).stdout
    assert "not a URL" in run([*remote, "record", "-o", "-", "--", "true"], env=token, check=False).stderr
    refused = run([*remote, "list"], env={"ST_SPY_TOKEN": "wrong"}, check=False)
    assert refused.returncode == 1 and "token" in refused.stderr
