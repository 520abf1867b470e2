"""/metrics and /debug/pprof/profile, read by Prometheus and by `go tool pprof`."""

import base64
import contextlib
import gzip
import os
from pathlib import Path

import pytest

from support.http import Http
from support.paths import ROOT
from support.pprof import check_parca_rules, fields, pprof_top
from support.processes import free_port, run, wait_until
from support.receiver import Receiver

PROMETHEUS = Path(os.environ.get("STSPY_PROMETHEUS", Path.home() / ".cache/st-spy/prometheus"))
PPROF = "/debug/pprof/profile"
BUSY = """Object subclass: Main [
    main [ System printLine: 'ready'. [true] whileTrue: [self count. ByteArray new: 5000] ]
    count [ 1 to: 100000 do: [:i | i] ]
]"""


@pytest.fixture
def prometheus():
    if not (PROMETHEUS / "usr/bin/promtool").exists():
        pytest.skip(f"NO PROMETHEUS in {PROMETHEUS}: run scripts/setup test")
    return PROMETHEUS / "usr/bin"


def read_only_token(daemon, user=None):
    return daemon.ctl("open", "--print-token", "--read-only", "--lifetime", "never", user=user).stdout.strip()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_prometheus_scrapes_with_the_example_configuration(prometheus, start_daemon, start_stand_in, spawn, tmp_path):
    daemon = start_daemon("--label", "env=test", listen=True)
    vm = start_stand_in(env={"ST_SPY_LABELS": 'a.b=say "\\n",pid=1'})
    (tmp_path / "token").write_text(read_only_token(daemon) + "\n")
    example = (ROOT / "packaging/examples/prometheus.yml").read_text()
    (tmp_path / "prometheus.yml").write_text(
        example.replace("/etc/prometheus/st-spy.token", str(tmp_path / "token"))
        .replace(":8710", f":{daemon.port}").replace("15s", "1s"))
    server = Http(free_port())
    spawn([prometheus / "prometheus", f"--config.file={tmp_path}/prometheus.yml",
           f"--storage.tsdb.path={tmp_path}/data",
           f"--web.listen-address=127.0.0.1:{server.address}"]).wait_for("ready to receive web requests")

    def query(expression):
        return server.get("/api/v1/query", query=expression).ok().json()["data"]["result"]

    (scraped,) = wait_until(lambda: query(f'stspy_vm_samples_total{{pid="{vm.pid}"}} > 0'), "a scrape")
    listed = daemon.wait_for_vm(vm.pid)
    assert scraped["metric"]["vm"] == listed["id"] and float(scraped["value"][1]) <= listed["samples"]["taken"]
    (info,) = query(f'stspy_vm_info{{pid="{vm.pid}"}}')
    assert info["metric"].items() >= {"label_env": "test", "label_a_b": 'say "\\n"', "label_pid": "1"}.items()
    assert query('stspy_history_state{state="ok"} == 1') and query("process_resident_memory_bytes > 1e6")


def test_promtool_accepts_the_metrics(prometheus, start_daemon, start_stand_in, cleanup):
    receiver = cleanup.enter_context(contextlib.closing(Receiver()))
    pid = start_stand_in().pid
    for daemon in (start_daemon("--push", receiver.url), start_daemon("--no-history")):
        daemon.sample(pid, 50)
        result = run([prometheus / "promtool", "check", "metrics"], input=daemon.http.get("/metrics").ok().text)
        assert result.stdout + result.stderr == ""


def test_both_routes_need_a_token_and_show_only_its_users_vms(start_daemon, start_stand_in, user, other_user):
    daemon = start_daemon(listen=True)
    own, other = (daemon.wait_for_vm(start_stand_in(user=owner).pid)["id"] for owner in (user, other_user))
    token = read_only_token(daemon, user)

    def basic(password):
        return {"Authorization": "Basic " + base64.b64encode(f"x:{password}".encode()).decode()}

    for headers in ({}, bearer(token + "0"), basic(token + "0"), basic(""), {"Authorization": "Basic !"}):
        assert daemon.tcp.get("/metrics", headers=headers).status == 401
        assert daemon.tcp.get(PPROF, seconds=1, headers=headers).status == 401
    assert daemon.tcp.get("/api/v1/vms", headers=basic(token)).status == 401

    metrics = daemon.tcp.get("/metrics", headers=bearer(token)).ok().text
    assert own in metrics and other not in metrics and "process_cpu_seconds_total" not in metrics
    strings = fields(gzip.decompress(daemon.tcp.get(PPROF, seconds=1, headers=bearer(token)).ok().body))[6]
    assert own.encode() in strings and other.encode() not in b" ".join(strings)


def test_an_idle_host_gives_a_valid_profile_of_just_the_window(daemon):
    body = daemon.http.get(PPROF, seconds=1, image="no such image").ok().body
    check_parca_rules(body)
    profile = fields(gzip.decompress(body))
    assert 2 not in profile and profile[10] == [10**9] and profile[12] == [round(1e9 / 99)]


def test_go_tool_pprof_reads_the_route(start_daemon, any_real_vm, make_image, spawn):
    daemon = start_daemon(listen=True)
    vm = spawn(any_real_vm.command(make_image(BUSY))).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    url = f"http://st-spy:{read_only_token(daemon)}@127.0.0.1:{daemon.port}{PPROF}?pid={vm.pid}&seconds=2"
    raw = daemon.start_recording(pid=vm.pid, rate=99)
    total, rows = pprof_top(url)
    around = raw.stop()
    assert 0 < total <= min(around.total + 1, 2 * 99 + 2)
    assert next(iter(rows)) == "Main>>count" == around.stacks.most_common(1)[0][0][-1]
    assert rows["Main>>main"][1] >= 0.9 * total
