"""One recording of a real VM in every format, each read by a program that is not ours; and the daemon's filters."""

import json
import re
import signal
import time
from collections import Counter
from urllib.parse import parse_qs, urljoin, urlsplit
from urllib.request import urlopen

import pytest

from support import vms
from support.firefox import firefox_profiler, functions_of
from support.folded import Folded, method_of
from support.paths import EXAMPLES, built
from support.pprof import check_parca_rules, pprof_top
from support.processes import wait_until
from test_reports import section, start_viewer
from test_viewers import sandwich_rows, speedscope  # noqa: F401 (a fixture)

RATE = 1000
MS_IN = {"µs": 0.001, "ms": 1, "s": 1000, "ns": 1e-6}


def path_of(recording):
    return f"/api/v1/recordings/{recording.progress()['id']}"


def milliseconds(text):
    number, unit = re.fullmatch(r"([\d.]+)(\D+)", text).groups()
    return float(number) * MS_IN[unit]


def own_counts(profile):
    own = Counter()
    for stack, count in profile.stacks.items():
        own[stack[-1].removesuffix("_[k]")] += count
    return own


def test_real_readers_agree_with_raw(any_real_vm, daemon, spawn, tmp_path, speedscope):  # noqa: F811
    vm = spawn(vms.file_command(any_real_vm, tmp_path, EXAMPLES / "mixed.st", 30))
    daemon.wait_for_vm(vm.pid)
    recording = daemon.start_recording(pid=vm.pid, rate=RATE).wait_for_samples(700)
    raw = recording.stop(by="thread")
    vm.close()
    own = own_counts(raw)
    hottest = next(name for name, _ in own.most_common() if method_of(name))
    leaders = {name for name in own if own[name] == own[hottest]}
    expected = (own[hottest], raw.count(hottest))

    def download(format_name):
        path = tmp_path / "profile.json"
        path.write_bytes(daemon.http.get(f"{path_of(recording)}/profile", format=format_name, nolineno=1).body)
        return path

    check_parca_rules(download("pprof").read_bytes())
    total, rows = pprof_top(download("pprof"))
    assert (total, rows[hottest]) == (raw.total, expected)
    assert {name: row[0] for name, row in rows.items() if row[0]} == own

    # speedscope shows one thread at a time, but a cpuprofile has all threads in one lane.
    vm_thread = own_counts(raw.where(lambda stack: stack[0].endswith(f"(tid {vm.pid})")))
    for format_name, shown in (("speedscope", vm_thread), ("chrometrace", vm_thread), ("cpuprofile", own)):
        download(format_name)
        # Its table holds the rows that fit the window, by falling own time, and rounds seconds to hundredths.
        rows = sandwich_rows(speedscope)
        assert next(name for name in rows if method_of(name)) in leaders, format_name
        assert [milliseconds(text) for text in rows[hottest]] == pytest.approx(expected[::-1], abs=5.1), format_name
        assert len(rows) > 10
        for name, (_, time_text) in rows.items():
            assert milliseconds(time_text) == pytest.approx(shown[name], abs=5.1), (format_name, name)

    assert f"{raw.total:,} samples at {RATE} Hz" in download("text").read_text()
    with firefox_profiler(download("firefox")) as ask:
        rows = functions_of(ask)
    assert rows[hottest] == expected
    assert {name: row[0] for name, row in rows.items() if row[0]} == own


def test_the_daemon_filters(daemon, start_stand_in):
    vm = start_stand_in()
    recording = daemon.start_recording(pid=vm.pid).wait_for_samples(200)
    whole = recording.stop()
    root = "StandIn class>>start"
    path = f"{path_of(recording)}/profile"

    filtered = Folded(daemon.http.get(path, format="raw", smalltalk_only=1, invert=1).body.decode())
    assert filtered.total == whole.total
    assert filtered.where(lambda stack: stack[-1] == root).total == whole.count(root) > 0
    assert all(method_of(frame) or frame.startswith("[") for frame in filtered.frames)
    tree = daemon.http.get(f"{path_of(recording)}/calltree", hide=f"^{root}$").json()
    assert tree["frames"] and root not in [frame["name"] for frame in tree["frames"]]
    assert daemon.http.request("GET", path, keep="a||b").status == 400
    assert daemon.record("--pid", vm.pid, "-d", 0.3, "--keep", f"^{root}$").methods == {root}


def test_diff_compares_two_times_in_history(start_daemon, start_stand_in):
    daemon, ranges = start_daemon("--rate", "999"), []
    label = f"service=diff-{daemon.pid}"
    for name in ("Old", "New"):
        began = time.time()
        vm = start_stand_in("--class", name, env={"ST_SPY_LABELS": label})
        daemon.sample(vm.pid)
        vm.close()
        ranges.append(f"{began:.3f}..{time.time():.3f}")
    words = ["diff", "--label", label, "--before", ranges[0], "--after", ranges[1], "--rows", 1000]
    wait_until(lambda: daemon.ctl(*words, check=False).returncode == 0, "history to hold both")
    rows = section(daemon.ctl(*words).stdout, "By the change in total")
    changes = {row.split(None, 3)[3]: float(row.split()[2]) for row in rows}
    assert max(change for name, change in changes.items() if name.startswith("New")) > 50
    assert min(change for name, change in changes.items() if name.startswith("Old")) < -50


def test_record_opens_what_it_wrote(daemon, start_stand_in, spawn, tmp_path):
    vm, path = start_stand_in(), tmp_path / "stacks.folded"
    # The program in the build, since it finds speedscope beside itself.
    _, *words = daemon.ctl_command("record", "-p", vm.pid, "-d", 0.5, "-o", path, "--open")
    viewer, link = start_viewer(spawn, [built("st-spyctl"), *words])
    vm.close()
    assert Folded(path.read_text()).stacks.most_common(1)[0][0][0] in sandwich_rows(link)
    viewer.send_signal(signal.SIGINT)
    assert viewer.wait(10) == 0


def test_the_file_and_the_viewer_get_one_range_of_history(start_daemon, start_stand_in, spawn, tmp_path):
    daemon, path = start_daemon("--rate", "999"), tmp_path / "profile.json"
    vm = daemon.wait_for_vm(start_stand_in().pid)
    wait_until(lambda: daemon.wait_for_vm(vm["pid"])["samples"]["taken"] > 200, "samples")
    _, *words = daemon.ctl_command("record", "-p", vm["pid"], "--last", "1m", "-f", "speedscope", "-o", path, "--open")
    _, link = start_viewer(spawn, [built("st-spyctl"), *words])
    with urlopen(urljoin(link, parse_qs(urlsplit(link).fragment)["profileURL"][0])) as viewed:
        totals = [sum(sum(lane["weights"]) for lane in json.loads(text)["profiles"])
                  for text in (viewed.read(), path.read_text())]
    assert totals[0] == totals[1] > 0
