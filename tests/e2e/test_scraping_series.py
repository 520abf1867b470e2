"""A scraper can get what the push gives: labels that make few series, and a service_name for each image."""

import contextlib
import gzip
import re
import uuid
from collections import Counter
from urllib.parse import parse_qsl, urlsplit

from support.http import Http
from support.openapi import Description
from support.paths import ROOT
from support.pprof import check_parca_rules, fields, numbers, pprof_top, text_labels
from support.processes import free_port, wait_until
from support.receiver import Receiver
from test_scraping import BUSY, PPROF, bearer, prometheus, read_only_token

__all__ = ["prometheus"]

TARGETS = "/debug/pprof/targets"


def series_of(reply):
    """{labels: samples}"""
    check_parca_rules(reply.ok().body)
    profile = fields(gzip.decompress(reply.body))
    strings, series = [text.decode() for text in profile[6]], Counter()
    for sample in map(fields, profile.get(2, [])):
        series[frozenset(text_labels(sample, strings).items())] += next(numbers(sample[2][0]))
    assert series.total() == int(reply.headers["St-Spy-Total"])
    return series


def values_of(series, key):
    return {dict(labels).get(key) for labels in series}


def test_a_scrape_has_the_labels_of_the_push(start_daemon, any_real_vm, make_image, spawn, cleanup, tmp_path):
    receiver, mark = cleanup.enter_context(contextlib.closing(Receiver())), uuid.uuid4().hex
    daemon = start_daemon("--push", receiver.url, "--push-interval", "1s", "--label", "k8s.io/zone=west")
    vm = spawn(any_real_vm.command(make_image(BUSY)), env={"ST_SPY_LABELS": f"mark={mark},host=x"}).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    reply = daemon.http.get(PPROF, seconds=0.5, pid=vm.pid, labels="push")
    (scraped,) = series_of(reply)
    pushed = wait_until(lambda: [push for push in receiver.pushes if push.labels.get("mark") == mark], "a push")[-1]
    assert {**dict(scraped), "__name__": "process_cpu"} == pushed.labels
    (tmp_path / "scraped.pprof").write_bytes(reply.body)
    assert next(iter(pprof_top(tmp_path / "scraped.pprof")[1])) == "Main>>count"

    def keys(**query):
        return {key for labels in series_of(daemon.http.get(PPROF, seconds=0.2, pid=vm.pid, rate=999, **query))
                for key, _ in labels}

    assert keys(labels="push", by="vm,thread") == dict(scraped).keys() | {"vm", "thread"}
    assert keys() - {"process"} == {"vm", "image", "thread"}
    for query in ({"labels": "few"}, {"by": "vm"}, {"unlisted": 1}, {"labels": "push", "by": "cpu"}):
        assert daemon.http.get(PPROF, **query).status == 400


def test_discovery_gives_each_service_a_target(prometheus, start_daemon, start_stand_in, spawn, user, other_user,
                                               tmp_path):
    """Alloy finds its targets with Prometheus's code, and makes their URLs by the same rule."""
    daemon = start_daemon(listen=True)
    services = {"Shop": {"/srv/a/Shop.image", "/srv/b/Shop.image"}, "R&D [1]": {"/srv/R&D [1].image"},
                "billing": {"/srv/c/Shop.image"}}
    for service, images in services.items():
        for image in images:
            labels = {"ST_SPY_LABELS": "service.name=billing"} if service == "billing" else {}
            daemon.wait_for_vm(start_stand_in("--image", image, "--nap", "5", user=user, env=labels).pid)
    daemon.wait_for_vm(start_stand_in("--image", "/srv/Secret.image", "--nap", "50", user=other_user).pid)
    Description(daemon.http).check("GET", TARGETS, daemon.http.get(TARGETS).ok())
    assert daemon.tcp.get(TARGETS).status == 401

    token = read_only_token(daemon, user)
    (tmp_path / "token").write_text(token + "\n")
    url = re.search(r'discovery\.http "st_spy" {\s+url += "(.*)"',
                    (ROOT / "packaging/examples/config.alloy").read_text())[1].replace(":8710", f":{daemon.port}")
    (tmp_path / "prometheus.yml").write_text(f"""scrape_configs:
  - job_name: st-spy
    metrics_path: {PPROF}
    http_sd_configs: [{{url: "{url}", bearer_token_file: "{tmp_path}/token"}}]
""")
    server = Http(free_port())
    spawn([prometheus / "prometheus", f"--config.file={tmp_path}/prometheus.yml",
           f"--storage.tsdb.path={tmp_path}/data", "--scrape.discovery-reload-interval=100ms",
           f"--web.listen-address=127.0.0.1:{server.address}"]).wait_for("ready to receive web requests")
    targets = wait_until(lambda: server.get("/api/v1/targets").ok().json()["data"]["activeTargets"], "the targets")
    urls = {target["labels"]["service_name"]: urlsplit(target["scrapeUrl"]) for target in targets}
    assert urls.keys() >= services.keys() and "Secret" not in urls
    for service, images in services.items():
        assert urls[service].port == daemon.port
        series = series_of(daemon.tcp.get(urls[service].path, seconds=0.5, rate=999, headers=bearer(token),
                                          **dict(parse_qsl(urls[service].query))))
        assert (values_of(series, "service_name"), values_of(series, "image")) == ({service}, images)


def test_many_services_crowd_out_no_other_user_and_are_still_scraped(start_daemon, start_stand_in, user, other_user):
    daemon = start_daemon()
    prefix = uuid.uuid4().hex
    many = {f"{prefix}-{number:02}" for number in range(33)}
    vms = [start_stand_in("--image", f"/srv/{name}.image", "--nap", "100", user=user) for name in many]
    vms.append(start_stand_in("--image", f"/srv/{prefix}-last.image", "--nap", "100", user=other_user))
    for vm in vms:
        daemon.wait_for_vm(vm.pid)
    *listed, rest = (group["labels"] for group in daemon.http.get(TARGETS).ok().json())
    names = {labels["service_name"] for labels in listed}
    assert len(names) == 31 and f"{prefix}-last" in names
    assert rest == {"service_name": "smalltalk-unlisted", "__param_labels": "push", "__param_unlisted": "1"}

    # Other tests' VMs come and go, which moves the end of the list.
    reply = daemon.http.get(PPROF, seconds=0.5, mode="wall", labels="push", unlisted=1, image=f"{prefix}-*").ok()
    strings = {text.decode() for text in fields(gzip.decompress(reply.body))[6]}
    assert f"{prefix}-32" in strings and not {f"{prefix}-00", f"{prefix}-last"} & strings


def test_parcas_example_asks_for_the_labels_of_the_push(daemon, start_stand_in):
    query = dict(re.findall(r"__param_(\w+): (\w+)", (ROOT / "packaging/examples/parca.yaml").read_text()))
    daemon.wait_for_vm(start_stand_in("--image", "/srv/Parcel.image").pid)
    series = series_of(daemon.http.get(PPROF, seconds=0.3, **query))
    assert "Parcel" in values_of(series, "service_name") and values_of(series, "vm") == {None}
