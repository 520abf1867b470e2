"""What a daemon says of its own health, in each of the places where it says so."""

import re

HEALING_SECONDS = 15


def failing_parts(daemon):
    reply = daemon.http.get("/healthz")
    parts = [problem["part"] for problem in reply.json().get("problems", [])]
    assert reply.status == (503 if parts else 200)
    return parts


def check_failing(daemon, part, words):
    assert part in failing_parts(daemon)
    assert re.search(rf"^Health +failing\n(.*\n)* +{part}: .*{words}", daemon.ctl("status").stdout, re.MULTILINE)
    metrics = daemon.http.get("/metrics").ok().text
    assert "\nstspy_healthy 0\n" in metrics and f'\nstspy_failing{{part="{part}"}} 1\n' in metrics
