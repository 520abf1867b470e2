"""The firefox format, read by the Firefox Profiler's loader."""

import itertools
import json

from support.firefox import firefox_profiler, functions_of
from test_viewers import ODD_NAMES, STACKS, write


def markers_of(ask):
    return [(kind["markerName"], marker["label"], marker["start"], marker["duration"])
            for kind in ask("thread", "markers")["byType"] for marker in kind["topMarkers"]]


def test_firefox_gives_the_totals_and_estimates_collections(tmp_path):
    with firefox_profiler(write(tmp_path, "firefox", "1 Main>>main\n" + STACKS)) as ask:
        functions = functions_of(ask)
        assert sum(own for own, _ in functions.values()) == 501
        assert max(functions, key=functions.get) == "Main>>fib:"
        assert functions["Main>>fib:"] == (341, 341)
        assert set(ODD_NAMES) <= functions.keys()
        assert markers_of(ask) == [("[scavenge]", "estimated from samples", 3010, 1000)]
        assert ask("thread", "markers")["byCategory"][0]["categoryName"] == "Garbage collector"
        assert [counter["name"] for counter in ask("counter", "list")["counters"]] == ["CPU"]
        assert 5000 <= ask("thread", "list")["threads"][0]["cpuMs"] <= 5010


def test_firefox_prefers_measured_markers_and_shows_counters(tmp_path, monkeypatch):
    monkeypatch.setenv("EVENTS", "1")
    path = write(tmp_path, "firefox")
    with firefox_profiler(path) as ask:
        assert markers_of(ask) == [("[full GC]", "measured", 100, 25)]
        assert [counter["name"] for counter in ask("counter", "list")["counters"]] == ["CPU", "Heap"]
    cpu, heap = (counter["samples"]["count"] for counter in json.loads(path.read_text())["counters"])
    assert abs(sum(cpu) - 5_000_000) <= len(cpu)
    assert list(itertools.accumulate(heap)) == [1000, 5000, 2000]


def test_firefox_opens_an_empty_profile(tmp_path):
    with firefox_profiler(write(tmp_path, "firefox", "")) as ask:
        assert functions_of(ask) == {}
