"""The routes, as docs/api.md and the OpenAPI description give them."""

import contextlib
import json
import os
import signal
import time

import pytest

from support.folded import Folded
from support.openapi import Description
from support.processes import only_child, run, wait_until


def events(response):
    for line in response:
        if line.startswith(b"data: "):
            yield json.loads(line[len("data: "):])


def recording_count(http):
    return http.get("/api/v1/status").ok().json()["recordings"]


def test_every_reply_fits_the_description(start_daemon, start_stand_in):
    daemon = start_daemon("--label", "env=test", listen=True)
    pid = start_stand_in().pid
    daemon.sample(pid)
    description = Description(daemon.http)
    answered = set()

    def call(method, path, **query):
        reply = daemon.http.request(method, path, **query).ok()
        answered.add(description.check(method, path, reply))
        return reply

    recording = "/api/v1/recordings/" + call("POST", "/api/v1/recordings", pid=pid).json()["id"]
    for path in ("vms", f"vms/{pid}", f"vms/{pid}/dump", "recordings", "status", "openapi.json"):
        call("GET", "/api/v1/" + path)
    call("GET", f"/api/v1/vms/{pid}/heap")
    call("GET", f"/api/v1/vms/{pid}/heap", growth=0.1)
    call("GET", f"/api/v1/vms/{pid}/heap/watch", name="w", growth=0.1)
    for path in ("profile", "calltree", "timeline"):
        call("GET", "/api/v1/" + path, pid=pid, last="1m")
    call("GET", "/api/v1/top", pid=pid, delay=0.2, rate=999)
    call("GET", recording)
    call("POST", recording + "/stop")
    call("GET", recording + "/profile")
    frames = call("GET", recording + "/calltree").json()["frames"]
    method = next(frame["name"] for frame in frames if frame["kind"] == "smalltalk")
    call("GET", recording + "/annotate", method_=method)
    call("GET", "/api/v1/annotate", pid=pid, last="1m", method_=method)
    call("DELETE", recording)
    call("POST", "/api/v1/tokens")
    call("DELETE", "/api/v1/tokens")
    call("GET", "/healthz")
    assert answered >= {key for key in description.operations if key[1].startswith("/api/")}


def test_every_route_takes_the_parameters_that_are_described(daemon):
    description = Description(daemon.http)
    for method, template in description.operations:
        if template != "/healthz":
            path = template.replace("{recording}", "r-0").replace("{pid_or_id}", "none")
            reply = daemon.http.request(method, path, unheard_of=1)
            description.check(method, path, reply)
            assert reply.status == 400
            taken = set(reply.json()["error"].split("takes: ")[1].split()) - {"none"}
            assert taken == description.query_parameters((method, template)), template


WRONG_REQUESTS = [
    ("GET", "profile?seconds=1", 400, "say which VMs"),
    ("GET", "profile?all", 400, "say when"),
    ("GET", "profile?all&pid=5&seconds=1", 400, "one target"),
    ("GET", "profile?pid=5&pid=6&seconds=1", 400, "twice"),
    ("GET", "profile?pid=-1&seconds=1", 400, "pid:"),
    ("GET", "profile?image=a%00b&seconds=1", 400, "NUL"),
    ("GET", "profile?label=a&seconds=1", 400, "KEY=VALUE"),
    ("GET", "profile?all&seconds=1&rate=10001", 400, "1 to 10000"),
    ("GET", "profile?all&seconds=25h", 400, "seconds:"),
    ("GET", "profile?all&seconds=1&format=%3Cb%3E%ff%1b", 400, "flamegraph"),
    ("GET", "profile?all&seconds=1&by=colour", 400, "thread"),
    ("GET", "profile?all&last=1&mode=wall", 422, "only CPU time"),
    ("GET", "top?all&mode=alloc", 422, "alloc mode"),
    ("GET", "profile?all&seconds=1&last=1", 400, "leave it out"),
    ("GET", "profile?all&last=1&rate=5", 400, "daemon's rate"),
    ("GET", "profile?all&to=03:00", 400, "needs a 'from'"),
    ("GET", "profile?all&from=2020-03-02&to=2020-03-01", 400, "2020-03-01"),
    ("GET", "profile?all&from=2020-03-01&to=2020-03-02", 404, "history has no VM"),
    ("GET", "profile?pid=2147483647&seconds=1", 404, "no process with pid 2147483647"),
    ("GET", "profile?vm=gone&seconds=1", 404, "--past"),
    ("GET", "top?all&delay=0.01", 400, "delay:"),
    ("GET", "timeline?all&last=1&points=9999", 400, "points:"),
    ("GET", "recordings/r-0", 404, "no recording"),
    ("POST", "tokens", 409, "--listen"),
    ("GET", "nothing", 404, "openapi.json"),
    ("PUT", "recordings", 405, "GET, POST"),
]


def test_wrong_requests_name_the_cause(sanitized_daemon):
    for method, path, status, complaint in WRONG_REQUESTS:
        reply = sanitized_daemon.http.request(method, "/api/v1/" + path)
        assert (reply.status, complaint in reply.json()["error"]) == (status, True), f"{path}: {reply.text}"
    for body, status in [("{", 400), ("[1]", 400), ('{"all": {}}', 400), ("all", 400), ("all=1\0", 400),
                         ("[" * 16000, 400), ("a" * 20000, 413), (iter([b"a" * 9000] * 3), 413)]:
        assert sanitized_daemon.http.post("/api/v1/recordings", body=body).status == status
    assert recording_count(sanitized_daemon.http) == 0


def test_a_process_that_is_no_vm_is_named(daemon, spawn):
    reply = daemon.http.post("/api/v1/recordings", pid=spawn(["sleep", "60"]).pid)
    assert reply.status == 422 and "(sleep) is not an OpenSmalltalk VM" in reply.json()["error"]


def test_a_recording_from_start_to_end(sanitized_daemon, start_stand_in):
    http, vm = sanitized_daemon.http, start_stand_in()
    created = http.post("/api/v1/recordings", body={"pid": vm.pid, "rate": 1999})
    path = created.headers["Location"]
    assert created.status == 201 and [seen["pid"] for seen in created.json()["vms"]] == [vm.pid]
    assert http.get(path + "/profile").status == 409
    wait_until(lambda: http.get(path).json()["samples"]["taken"] > 200, "samples")

    vm.kill()
    final = wait_until(lambda: (progress := http.get(path).json())["state"] == "stopped" and progress, "the end")
    assert (final["stop_reason"], final["target_ended"]) == ("target_ended", True)
    assert final["vms"][0]["ended"]
    total = final["samples"]["taken"] + final["samples"]["lost"]
    raw = http.get(path + "/profile", format="raw").ok()
    assert Folded(raw.text).total == total and int(raw.headers["St-Spy-Samples"]) == final["samples"]["taken"]

    tree = http.get(path + "/calltree").ok().json()
    stacks = []
    for parent, frame, _ in tree["nodes"]:
        stacks.append((*(stacks[parent] if parent >= 0 else ()), tree["frames"][frame]["name"]))
    spins = sum(node[2] for stack, node in zip(stacks, tree["nodes"]) if stack[-1] == "StandIn>>spin")
    assert sum(node[2] for node in tree["nodes"]) == total
    assert spins == Folded(raw.text).where(lambda stack: stack[-1] == "StandIn>>spin").total > 0

    assert http.delete(path).status == 204 and http.get(path).status == 404


def test_a_profile_covers_the_time_asked_for_even_with_nothing_to_show(daemon):
    reply = daemon.http.get("/api/v1/profile", image="no-such.image", seconds="300ms", format="speedscope").ok()
    assert reply.json()["profiles"] is not None and reply.headers["St-Spy-Samples"] == "0"
    assert float(reply.headers["St-Spy-To"]) - float(reply.headers["St-Spy-From"]) == pytest.approx(0.3, abs=0.002)


def test_a_launcher_that_has_yet_to_start_its_vm(daemon, stand_in, spawn):
    launcher = spawn(["sh", "-c", f"sleep 0.2; {stand_in}; :"])
    started = daemon.http.post("/api/v1/recordings", pid=launcher.pid).ok().json()
    assert [vm["pid"] for vm in started["vms"]] == [only_child(launcher.pid)]
    assert [vm["id"] for vm in daemon.http.get("/api/v1/vms", pid=launcher.pid).json()] == [started["vms"][0]["id"]]


def test_a_client_in_a_container_uses_its_own_pids_and_a_reused_one_is_another_vm(daemon, stand_in, public):
    folder = public.new_folder()
    ctl = " ".join(map(str, daemon.ctl_command()))
    script = f"""
        cd {folder}
        echo 99 > /proc/sys/kernel/ns_last_pid; {stand_in} --class First > first.log &
        until grep -q ready first.log; do sleep 0.02; done
        {ctl} list --json > list.json
        {ctl} record -p 100 -f raw -o profile.txt 2> record.log & recorder=$!
        until grep -q recording record.log; do sleep 0.02; done
        sleep 0.3; kill -9 100; wait 100
        echo 99 > /proc/sys/kernel/ns_last_pid; {stand_in} --class Second --seconds 1 & echo $! > second.pid
        wait $recorder"""
    run(["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script])
    assert (folder / "second.pid").read_text() == "100\n"
    listed = json.loads((folder / "list.json").read_text())
    assert [vm["pid"] for vm in listed if vm["command_line"] == f"{stand_in} --class First"] == [100]
    profile = Folded((folder / "profile.txt").read_text())
    assert profile.count("First>>spin") and not profile.count("Second>>spin")


def test_top_streams_until_its_target_ends(sanitized_daemon, start_stand_in):
    vm = start_stand_in()
    description = Description(sanitized_daemon.http)
    with contextlib.closing(sanitized_daemon.http.connect()) as connection:
        connection.request("GET", f"/api/v1/top?pid={vm.pid}&delay=0.1&rate=1000&window=all",
                           headers={"Accept": "text/event-stream"})
        stream = events(connection.getresponse())
        table = next(table for table in stream if table["samples"]["taken"] > 300)
        vm.kill()
        assert [table["target_ended"] for table in stream][-1]

    description.validate({"$ref": "#/components/schemas/Top"}, table)
    seconds = (table["samples"]["taken"] + table["samples"]["lost"]) / 1000
    for view, column in [("methods", "own"), ("processes", "total"), ("vms", "total")]:
        assert sum(row[column] for row in table[view]) == pytest.approx(seconds)
    methods = {row["name"]: row for row in table["methods"]}
    assert methods["StandIn>>run"]["own"] == 0 < methods["StandIn>>checksum"]["own"] < methods["StandIn>>run"]["total"]
    assert {"StandIn", "StandIn class", "StandInHelper"} == {row["name"] for row in table["classes"]}
    assert len([row for row in table["processes"] if row["priority"]]) == 2


def test_a_table_covers_only_the_time_before_its_recording_stopped(daemon, start_stand_in):
    vm = start_stand_in()
    with contextlib.closing(daemon.http.connect()) as connection:
        connection.request("GET", f"/api/v1/top?pid={vm.pid}&delay=4&stream")
        response = connection.getresponse()
        vm.kill()
        (table,) = events(response)
    assert table["stop_reason"] == "target_ended" and table["seconds"] < 4


@pytest.mark.parametrize("query", ["profile?all&seconds=1h", "top?all&delay=60", "top?all&delay=60&stream"])
def test_a_client_that_leaves_ends_its_recording(sanitized_daemon, query):
    http = sanitized_daemon.http
    with contextlib.closing(http.connect()) as connection:
        connection.request("GET", "/api/v1/" + query)
        wait_until(lambda: recording_count(http) == 1, "the recording to start")
    wait_until(lambda: recording_count(http) == 0, "the recording to end", timeout=30)


def test_history_finds_a_service_across_restarts(start_daemon, start_stand_in):
    label = f"service=shop-{os.getpid()}"
    began, state_dir, ids = time.time(), None, []
    for name in ("Before", "After"):
        daemon = start_daemon("--rate", "999", "--label", "env=test", state_dir=state_dir)
        vm = start_stand_in("--class", name, env={"ST_SPY_LABELS": label})
        daemon.sample(vm.pid)
        ids.append(daemon.wait_for_vm(vm.pid)["id"])
        vm.kill()
        vm.wait()
        state_dir = daemon.state_dir
        if name == "Before":
            assert daemon.stop(signal.SIGINT) == 0

    http = daemon.http
    assert http.get("/api/v1/vms", label=label).json() == []
    past = http.get("/api/v1/vms", label=[label, "env=test"], past=1).json()
    assert [vm["id"] for vm in past] == ids and all(vm["ended"] for vm in past)
    assert http.get(f"/api/v1/vms/{ids[0]}", past=1).json() == past[0]

    both = Folded(http.get("/api/v1/profile", label=label, last="10m", format="raw").ok().text)
    first = Folded(http.get("/api/v1/profile", label=label, from_=began, to=past[0]["ended"], format="raw").ok().text)
    assert both.count("After>>spin") and not first.count("After>>spin")
    assert both.count("Before>>spin") == first.count("Before>>spin") > 0
    for name in http.get("/api/v1/status").json()["formats"]:
        reply = http.get("/api/v1/profile", label=label, last="10m", format=name).ok()
        assert int(reply.headers["St-Spy-Samples"]) + int(reply.headers["St-Spy-Lost"]) == both.total
    assert label.split("=")[1] in http.get("/api/v1/profile", vm=ids[0], last="10m", format="chrometrace").text

    timeline = http.get("/api/v1/timeline", label=label, last="10m").ok().json()
    assert {series["vm"] for series in timeline["vms"]} == set(ids)
    assert sum(timeline["cpu"]) * timeline["step"] == pytest.approx(both.total / 999, rel=0.01)
