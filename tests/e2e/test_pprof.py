"""The pprof format, read by `go tool pprof`."""

import pytest

from support.pprof import check_parca_rules, go_pprof, pprof_top
from test_viewers import ODD_NAMES, STACKS, write


def test_pprof_gives_the_totals_and_the_names(tmp_path):
    total, rows = pprof_top(write(tmp_path, "pprof", STACKS + "2 A>><=>|l:Sorter<int>::run(int)\n"))
    assert total == 502
    assert next(iter(rows.items())) == ("Main>>fib:", (341, 341))
    assert rows["Main>>main"] == (0, 499)
    assert {*ODD_NAMES, "[] in Main>>sort", "[scavenge]", "A>><=>", "Sorter<int>::run(int)"} <= rows.keys()


def test_pprof_shows_time_labels_and_facts(tmp_path):
    path = write(tmp_path, "pprof")
    top = go_pprof("-top", path)
    for fact in ["Type: cpu", "of 5000ms total", "mode: cpu", "rate: 100 Hz", "host: <host>", "lost: 0 samples",
                 "vm: a, pid 7, /srv/R&D.image"]:
        assert fact in top
    assert "/srv/R&D.image" in go_pprof("-tags", path)


@pytest.mark.parametrize("stacks, total", [(STACKS, 500), ("", 0)], ids=["odd", "empty"])
def test_pprof_meets_the_rules_of_parca(tmp_path, stacks, total):
    path = write(tmp_path, "pprof", stacks)
    check_parca_rules(path.read_bytes())
    assert pprof_top(path)[0] == total
