"""annotate on a real VM: from now on, from a file, from history, and over HTTP."""

import gzip
import json

from support.openapi import Description
from support.processes import wait_until

SOURCE = "\n".join(["spin", "\t| sum |", "\tsum := 0.", "\t1 to: 10 do: [:i | sum := sum bitXor: i].",
                    "\t#(1 2) do: [:each | 1 to: 1000000 do: [:i | sum := sum bitXor: i]].", "\t^sum"])
# Each dialect compiles in its own way, and Cuis asks for an author first.
SCRIPT = """
(Smalltalk includesKey: #Utilities) ifTrue: [
    (Smalltalk at: #Utilities) classPool at: #AuthorName put: 'st-spy'; at: #AuthorInitials put: 'st'].
Magnitude compile: '%s' classified: 'test'.
[true] whileTrue: [3 perform: #spin]
""" % SOURCE
METHOD = "Magnitude>>spin"


def check(annotation):
    assert (annotation["method"], annotation["source"], annotation["reason"]) == (METHOD, SOURCE, None)
    assert [row["line"] for row in annotation["lines"]] == [1, 2, 3, 4, 5, 6]
    assert annotation["lines"][4]["own"] > 0.8 * annotation["own"] > 0
    assert annotation["lines"][4]["total"] <= annotation["total"] <= annotation["profile_total"]
    assert max(annotation["blocks"], key=lambda row: row["own"])["block"] == 1
    assert annotation["receivers"][0]["class"] == "SmallInteger"


def test_a_method_is_annotated_in_every_way(any_real_vm, start_daemon, script_command, spawn, other_user, tmp_path):
    daemon = start_daemon()
    pid = spawn(script_command(any_real_vm, SCRIPT)).pid
    daemon.wait_for_vm(pid)
    wait_until(lambda: daemon.profile(pid, 0.1).count(f"[] in {METHOD}"), "the method to run")

    def annotated(*words):
        return json.loads(daemon.ctl("annotate", *words, METHOD, "--json").stdout)

    live = annotated("-p", pid, "-d", 0.5)
    check(live)
    assert not live["has_only_innermost_lines"]

    path = tmp_path / "spin.pprof"
    daemon.ctl("record", "-p", pid, "-d", 0.5, "--detail", "all", "-o", path)
    check(annotated(path))
    assert "[1] in SmallInteger(Magnitude)>>spin (line 5)" in daemon.ctl("report", path, "--detail", "all").stdout

    def from_history():
        annotation = annotated("-p", pid, "--last", "1m")
        return annotation["source"] and annotation

    past = wait_until(from_history, "history to have the method's text")
    check(past)
    assert past["has_only_innermost_lines"] and "Record from now on" in past["notes"][0]

    reply = daemon.http.get("/api/v1/annotate", pid=pid, seconds=0.4, method_=f"[] in {METHOD}", detail="block")
    Description(daemon.http).check("GET", "/api/v1/annotate", reply.ok())
    check(reply.json())
    unseen = {"pid": pid, "last": "1m", "method_": METHOD, "ignore": "(Magnitude)"}
    assert daemon.http.get("/api/v1/annotate", **unseen).status == 404
    check(daemon.http.get("/api/v1/annotate", **unseen, detail="none").ok().json())
    absent = daemon.http.get("/api/v1/annotate", pid=pid, last="1m", method_="Magnitude>>spun")
    assert absent.status == 404 and f"try '{METHOD}'" in absent.json()["error"]

    # Source is for those who may see the VM, and a scraper's server is not among them.
    foreign = daemon.http_as(other_user).get("/api/v1/annotate", pid=pid, last="1m", method_=METHOD)
    assert foreign.status == 404 and "spin" not in foreign.text
    scrape = daemon.http.get("/debug/pprof/profile", pid=pid, seconds=0.4, rate=999, detail="line", labels="push")
    scraped = gzip.decompress(scrape.ok().body)
    assert b"Magnitude>>spin (line 5)" in scraped and b"service_name" in scraped and b"bitXor: i" not in scraped
    assert b"bitXor: i" in gzip.decompress(path.read_bytes())
