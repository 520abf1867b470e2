"""st-spyctl record, list and status against a real daemon."""

import contextlib
import gzip
import json
import os
import re
import shlex
import signal
import stat
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.folded import Folded
from support.paths import built
from support.processes import PATIENCE, let_run, run, wait_until
from support.terminal import Terminal
from support.users import require_root

pytestmark = pytest.mark.shares_daemon

WORK = "StandIn>>work"


def closing_counts(stderr):
    match = re.search(r"wrote .*: (\d+) samples taken, (\d+) lost, (\d+) incomplete", stderr)
    assert match, stderr
    return tuple(map(int, match.groups()))


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    return False


def children_of(pid):
    return [int(word) for word in run(["ps", "-o", "pid=", "--ppid", pid], check=False).stdout.split()]


def without_daemon(*command):
    """Runs where the default socket cannot exist, whatever the host runs."""
    require_root()
    script = 'mount -t tmpfs none /run && unset ST_SPY_DAEMON && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "-", *command]


@pytest.fixture
def vm(daemon, start_stand_in):
    process = start_stand_in("--image", "/srv/Shop.image", env={"ST_SPY_LABELS": f"test={os.getpid()}"})
    process.entry = daemon.wait_for_vm(process.pid)
    return process


def test_list_and_status(daemon, vm, user):
    entry, = json.loads(daemon.ctl("list", "--json", "-p", vm.pid).stdout)
    assert {"id", "pid", "user", "image", "vm_version", "status"} <= entry.keys()
    heading, *rows = daemon.ctl("list").stdout.splitlines()
    row, = (row for row in rows if row.split()[0] == str(vm.pid))
    assert row.split()[1:4] == [entry["id"], "root", "sampled"]
    assert row[heading.index("IMAGE"):].startswith("/srv/Shop.image")
    assert entry["id"] not in daemon.ctl("list", user=user).stdout

    assert re.search(r"Samples +[\d,]+ taken.*\n(.*\n)*History +ok", daemon.ctl("status").stdout)
    assert json.loads(daemon.ctl("status", "-j").stdout)["vms"] >= 1


def test_every_target_finds_the_vm(daemon, vm):
    label = f"test={os.getpid()}"
    for target in (["-p", hex(vm.pid)], ["--vm", vm.entry["id"]], ["--image", "Sh*", "--label", label], ["--all"]):
        profile = daemon.record(*target, "-d", "0.3", "-r", "997", "--by", "vm")
        assert profile.count(f"VM Shop.image (pid {vm.pid})", "StandIn class>>start"), target


def test_an_st_spy_command_line_works_and_the_closing_line_counts(daemon, vm):
    result = daemon.ctl("r", "--pid", vm.pid, "-d", "0.4", "-r", "200", "-t", "-s", "--full-filenames", "--nolineno",
                        "--capture", "--hideprogress", "--nonblocking", "-f", "RAW", "-o", "-")
    profile = Folded(result.stdout)
    taken, lost, _ = closing_counts(result.stderr)
    assert 0 < profile.total == taken + lost <= 0.6 * 200
    assert all(stack[0].startswith("Thread ") for stack in profile.stacks)


def test_the_ending_chooses_the_format(daemon, vm, tmp_path):
    def record(*arguments):
        daemon.ctl("record", "-p", vm.pid, "-d", "0.1", *arguments, cwd=tmp_path, umask=0o027)

    record()
    default, = tmp_path.iterdir()
    assert default.name.startswith(f"{vm.pid}-") and stat.S_IMODE(default.stat().st_mode) == 0o640
    assert ElementTree.parse(default).getroot().tag.endswith("svg")
    record("-o", "a.json")
    assert json.loads((tmp_path / "a.json").read_text())["profiles"]
    record("-o", "a.trace.json.gz")
    assert json.loads(gzip.decompress((tmp_path / "a.trace.json.gz").read_bytes()))["traceEvents"]


def test_pipes_devices_and_links_stay_what_they_are(daemon, vm, spawn, tmp_path):
    command = daemon.ctl_command("record", "-p", vm.pid, "-d", "0.2", "-f", "raw", "-o")
    os.mkfifo(tmp_path / "fifo")
    client = spawn([*command, tmp_path / "fifo"])
    assert Folded(run(["cat", tmp_path / "fifo"]).stdout).count(WORK)
    assert client.wait(PATIENCE) == 0 and (tmp_path / "fifo").is_fifo()

    (tmp_path / "log").write_text("earlier 1\n")
    with open(tmp_path / "log", "a") as log:
        assert spawn([*command, "/dev/stdout"], stdout=log).wait(PATIENCE) == 0
    assert {"earlier", WORK} <= Folded((tmp_path / "log").read_text()).frames

    (tmp_path / "link").symlink_to("log")
    (tmp_path / "log").chmod(0o600)
    run([*command, tmp_path / "link"])
    assert (tmp_path / "link").is_symlink() and stat.S_IMODE((tmp_path / "log").stat().st_mode) == 0o600
    assert "earlier" not in (tmp_path / "log").read_text()


def test_a_full_disk_keeps_the_old_file_and_the_recording(daemon, vm, tmp_path):
    disk, spare = tmp_path / "disk", tmp_path / "spare"
    disk.mkdir()
    spare.mkdir()
    record = shlex.join(map(str, daemon.ctl_command("record", "-p", vm.pid, "-d", "0.2", "-o", "a.svg")))
    script = f"mount -t tmpfs -o size=8k none {disk}; cd {disk}; echo old > a.svg; {record}; echo $?; ls -A; cat a.svg"
    result = run(["unshare", "--mount", "sh", "-c", script], env={"TMPDIR": spare})
    assert result.stdout.split() == ["1", "a.svg", "old"]
    rescued, = spare.iterdir()
    assert "No space left" in result.stderr and str(rescued) in result.stderr
    ElementTree.parse(rescued)


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGHUP", "the VM is killed"])
def test_the_profile_survives(daemon, vm, spawn, tmp_path, ending):
    client = spawn(daemon.ctl_command("record", "-p", vm.pid, "-o", tmp_path / "a.folded")).wait_for("recording")
    let_run(vm.pid, 0.15)
    assert not list(tmp_path.iterdir())
    if ending.startswith("SIG"):
        client.send_signal(signal.Signals[ending])
        client.send_signal(signal.Signals[ending])
    else:
        vm.kill()
    assert client.wait(PATIENCE) == 0, client.output()
    assert Folded((tmp_path / "a.folded").read_text()).count(WORK)
    assert daemon.http.get("/api/v1/recordings").json() == []


@pytest.mark.own_daemon
def test_the_daemons_death_is_an_error_and_leaves_no_file(daemon, vm, spawn, tmp_path):
    client = spawn(daemon.ctl_command("record", "-p", vm.pid, "-o", tmp_path / "a.svg")).wait_for("recording")
    daemon.stop(signal.SIGKILL)
    assert client.wait(PATIENCE) == 1 and str(daemon.socket) in client.output()
    assert not list(tmp_path.iterdir())


@pytest.mark.own_daemon
def test_a_launched_command_outlives_the_daemon(daemon, stand_in, spawn):
    client = spawn(daemon.ctl_command("record", "-o", "/dev/null", "--", stand_in)).wait_for("ready")
    launched, = children_of(client.pid)
    daemon.stop(signal.SIGKILL)
    client.wait_for("waiting for")
    let_run(launched, 0.15)
    os.kill(launched, signal.SIGKILL)
    assert client.wait(PATIENCE) == 128 + signal.SIGKILL


def test_a_third_ctrl_c_gives_up_on_a_pipe_that_nobody_reads(daemon, vm, spawn, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    client = spawn(daemon.ctl_command("record", "-p", vm.pid, "-o", tmp_path / "fifo")).wait_for("recording")
    for _ in range(2):
        client.send_signal(signal.SIGINT)
        let_run(vm.pid, 0.15)
    assert client.poll() is None
    wait_until(lambda: client.send_signal(signal.SIGINT) or client.poll() is not None, "the client to give up")
    assert client.returncode == 1 and "interrupted" in client.output()


def test_wrong_targets_are_named(daemon, spawn, tmp_path):
    sleeper = spawn(["sleep", "60"])
    for arguments, complaint in [(["-p", 2 ** 22 + 1], str(2 ** 22 + 1)), (["-p", sleeper.pid], "VM"),
                                 (["--", "/absent"], "cannot run /absent"), ([sleeper.pid], f"--pid {sleeper.pid}")]:
        result = daemon.ctl("record", *arguments, check=False, cwd=tmp_path)
        assert result.returncode == 1 and complaint in result.stderr.splitlines()[-1]
    assert not list(tmp_path.iterdir())
    for command in ("dump", "top"):
        result = daemon.ctl(command, "-p", sleeper.pid, check=False)
        assert result.returncode == 1 and str(sleeper.pid) in result.stderr


def test_a_vm_without_smalltalk_frames_says_why(daemon, stand_in, public):
    stripped = public.new_folder() / "stripped"
    run(["strip", "-o", stripped, stand_in])
    result = daemon.ctl("record", "-f", "raw", "-o", "-", "--", stripped, "--seconds", "0.7")
    assert re.search(r"pid \d+ has no Smalltalk frames: .*stripped", result.stderr)


def test_a_vm_that_ends_at_once_is_not_called_idle(start_daemon, stand_in):
    daemon = start_daemon("--rate", "1")
    result = daemon.ctl("record", "-r", "1", "-o", "/dev/null", "--", stand_in, "--seconds", "0.5", "--nap", "100")
    assert "no sample was taken before the VM ended" in result.stderr and "idle" not in result.stderr


def test_the_pid_of_a_launcher_finds_its_vm(daemon, stand_in, spawn):
    launcher = spawn(["sh", "-c", f"{stand_in}; true"]).wait_for("ready")
    result = daemon.ctl("record", "-p", launcher.pid, "-d", "0.3", "-f", "raw", "-o", "-")
    assert Folded(result.stdout).count(WORK) and "the VM below it" in result.stderr


def test_a_launched_commands_status_comes_through(daemon, stand_in, vm):
    result = daemon.ctl("record", "--by", "vm", "-f", "raw", "-o", "-", stand_in, "--seconds", "0.4", "--status", "3",
                        check=False)
    profile = Folded(result.stdout)
    assert result.returncode == 3 and "ready" in result.stderr
    assert profile.count(WORK) and len({stack[0] for stack in profile.stacks}) == 1, "only the launched VM"

    killed = daemon.ctl("record", "-o", "/dev/null", "--capture", "--", "sh", "-c", "echo why; kill -9 $$", check=False)
    assert (killed.returncode, killed.stdout) == (137, "")
    assert "why\n" in killed.stderr and "started no OpenSmalltalk VM" in killed.stderr


@pytest.mark.own_daemon
def test_a_launched_real_vm(daemon, real_vm, cuis_command):
    command = cuis_command(real_vm, "300 timesRepeat: [1000 factorial]. Smalltalk quitPrimitive: 3")
    result = daemon.ctl("record", "-f", "raw", "-o", "-", "--", *command, check=False)
    assert result.returncode == 3 and Folded(result.stdout).count("Integer>>factorial")


@pytest.mark.own_daemon
def test_a_vm_that_a_launcher_leaves_behind_is_recorded(daemon, stand_in):
    assert daemon.record("--", "sh", "-c", f"(sleep 0.2; exec {stand_in} --seconds 0.4) &").count(WORK)


def test_the_duration_ends_a_launched_command_and_its_children(daemon, stand_in, tmp_path):
    profile = daemon.record("-d", "0.6", "--", "sh", "-c", f"{stand_in} --seconds 60 & echo $! > {tmp_path}/pid; wait")
    assert profile.count(WORK) and not is_running(int((tmp_path / "pid").read_text()))


def test_under_sudo_the_command_and_the_file_are_the_callers(daemon, stand_in, user):
    output = user.home / "a.folded"
    result = daemon.ctl("record", "-o", output, "--", "sh", "-c",
                        f"id -ru; id -u; id -G; echo $USER; grep CapEff /proc/self/status; {stand_in} --seconds 0.3",
                        env={"SUDO_UID": user.uid, "SUDO_GID": user.gid, "SUDO_USER": user.name})
    assert result.stdout.split()[:6] == [str(user.uid), str(user.uid), str(user.gid), user.name, "CapEff:", "0" * 16]
    assert (output.stat().st_uid, output.stat().st_gid) == (user.uid, user.gid)
    assert Folded(output.read_text()).count(WORK)


def test_a_launched_command_inherits_nothing_of_ours(daemon):
    probe = ["sh", "-c", "ls /proc/self/fd; exec grep -E 'SigBlk|SigIgn' /proc/self/status"]
    with open("/dev/null") as given:
        options = {"pass_fds": [given.fileno()]}
        assert daemon.ctl("record", "-o", "/dev/null", "--", *probe, **options).stdout == run(probe, **options).stdout


def test_a_terminal_shows_progress(daemon, vm, cleanup, tmp_path):
    terminal = Terminal(tmp_path, daemon.ctl_command("record", "-p", vm.pid, "-d", "60", "-o", tmp_path / "a.svg"))
    cleanup.callback(terminal.close)
    terminal.wait_for(lambda screen: re.search(r"\[#+\.+\] .*, [1-9][\d,]* samples", screen))
    terminal.press("C-c")
    screen = terminal.wait_for("exit=0")
    assert closing_counts(screen)[0] > 0 and "[#" not in screen


def test_a_private_daemon_outlasts_ctrl_c_and_the_command_keeps_the_terminal(stand_in, cleanup, tmp_path):
    script = f"read word < /dev/tty; echo got $word $$; exec {stand_in} --seconds 60"
    terminal = Terminal(tmp_path, without_daemon(built("st-spyctl"), "record", "-o", tmp_path / "a.folded", "--",
                                                 "sh", "-c", script))
    cleanup.callback(terminal.close)
    terminal.wait_for("recording")
    terminal.press("hello", "Enter")
    pid = int(re.search(r"got hello (\d+)", terminal.wait_for("ready"))[1])
    let_run(pid, 0.3)
    terminal.press("C-c")
    terminal.wait_for("exit=0")
    assert Folded((tmp_path / "a.folded").read_text()).count(WORK) and not is_running(pid)


def test_a_private_daemon_is_private_and_dies_with_the_client(start_stand_in, spawn, tmp_path):
    vm = start_stand_in()
    client = spawn(without_daemon(built("st-spyctl"), "record", "-p", vm.pid, "-o", tmp_path / "a.svg"))
    client.wait_for("recording")
    private, = children_of(client.pid)
    opened = []
    for link in Path(f"/proc/{private}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # closed since it was listed
            opened.append(os.readlink(link))
    tcp_sockets = {f"socket:[{line.split()[9]}]" for name in ("tcp", "tcp6") if Path("/proc/net", name).exists()
                   for line in Path("/proc/net", name).read_text().splitlines()}
    assert not [name for name in opened if name.startswith("/var/lib") or name in tcp_sockets]
    assert not Path(Path(f"/proc/{private}/cmdline").read_text().split("\0")[3]).parent.exists()
    client.kill()
    wait_until(lambda: not is_running(private), "the private daemon to end")
    assert not list(tmp_path.iterdir())


def test_without_a_daemon_the_cure_is_named(st_spyctl, user):
    as_user = ["setpriv", "--reuid", user.uid, "--regid", user.gid, "--clear-groups"]
    for command, complaint in [([*as_user, st_spyctl, "list"], "run this command with sudo"),
                               ([st_spyctl, "list", "--past"], "history and the page need one"),
                               (["env", "PATH=/absent", st_spyctl, "list"], "beside st-spyctl or on PATH")]:
        result = run(without_daemon(*command), check=False)
        assert result.returncode == 1 and complaint in result.stderr


@pytest.mark.own_daemon
def test_history_outlives_the_vm(daemon, vm):
    started = time.time()
    let_run(vm.pid, 0.5)
    vm.close()
    wait_until(lambda: vm.entry["id"] not in daemon.ctl("list").stdout, "the VM to end")
    assert vm.entry["id"] in daemon.ctl("list", "--past").stdout
    assert daemon.record("--vm", vm.entry["id"], "--last", "5m").count(WORK)

    def clock(offset):
        return time.strftime("%H:%M:%S", time.gmtime(started + offset + 5.5 * 3600))

    elsewhere = {"TZ": "IST-5:30"}
    assert daemon.record("-p", vm.pid, "--from", clock(-60), "--to", clock(60), env=elsewhere).count(WORK)
    before = daemon.ctl("record", "-p", vm.pid, "--from", clock(-600), "--to", clock(-300), "-o", "-", check=False)
    assert (before.returncode, before.stdout) == (1, "") and "history" in before.stderr


@pytest.mark.parametrize("mode, opening, total", [
    ("wall", r"the wall time of pid .* at 997 Hz", r"[\d.]+ m?s of wall time"),
    ("alloc", r"the allocations of pid \d+ \S+", r"([\d,]+) bytes allocated"),
], ids=["wall", "alloc"])
def test_its_lines_use_the_unit_of_the_mode(daemon, spawn, any_real_vm, cuis_command, mode, opening, total):
    vm = spawn(cuis_command(any_real_vm, "say value: 'ready'. [Array new: 100] repeat")).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    result = daemon.ctl("record", "-p", vm.pid, "-d", 0.3, "--mode", mode, "-f", "raw", "-o", "-", check=False)
    if "watchpoints" in result.stderr:
        pytest.skip("NO WATCHPOINTS on this machine, so no alloc mode")
    assert re.search(rf"recording {opening} for 300.0 ms$", result.stderr, re.MULTILINE)
    closing = re.search(rf"\(raw\): {total}, \d+ samples taken", result.stderr)
    assert closing, result.stderr
    if mode == "alloc":
        assert int(closing[1].replace(",", "")) == Folded(result.stdout).total
