"""What the server refuses of one VM costs no other VM anything, and what is dropped is counted and said."""

import shutil
import time
import uuid
from collections import Counter

from support.processes import wait_until
from support.receiver import Blocked, Refusal
from test_push import check_all_arrived_once, mark, metric, ours, push_status, start_pusher, start_receiver, start_vm
from test_push import stored

__all__ = ["mark", "start_pusher", "start_receiver", "start_vm"]

PREFIX = f"push series with index 0 and id {uuid.UUID(int=0)} failed: "
REFUSALS = {
    "series limit": Refusal(429, PREFIX + "resource_exhausted: Maximum active series limit exceeded (5000/5000), "
                            "reduce the number of active streams"),
    "usage group": Refusal(429, PREFIX + "resource_exhausted: limit of 1.0 GiB/hour reached for usage group shop, "
                           "next reset at 2030-01-01T00:00:00Z"),
    "Blocked": Blocked(403),
}
OVER_RATE = Refusal(429, PREFIX + "resource_exhausted: push rate limit (4.0 MiB) exceeded while adding 900 KiB")


def arrived(receiver, mark):
    return sum((push.stacks for push in ours(receiver, mark)), Counter()).total()


def test_a_refused_series_holds_up_no_other(start_receiver, start_pusher, start_stand_in, start_vm, mark):
    refusals, seen = {mark + reason: refusal for reason, refusal in REFUSALS.items()}, Counter()

    def check(labels, stacks):
        if labels.get("mark") in refusals:
            seen[labels["mark"]] += 1
            raise refusals[labels["mark"]]

    receiver = start_receiver()
    accept_all, receiver.check = receiver.check, check
    daemon = start_pusher(receiver)
    refused = {reason: start_stand_in("--nap", "2", env={"ST_SPY_LABELS": f"mark={mark}{reason}"})
               for reason in REFUSALS}
    other = start_vm()
    wait_until(lambda: len(seen) == len(refusals), "each refusal")
    now = time.time()
    wait_until(lambda: push_status(daemon)["sent_until"] > now - 1 and len(ours(receiver, mark)) > 1,
               "the push to go on")
    status = push_status(daemon)
    assert status["state"] == "failing" and "samples were dropped" in status["message"]
    assert any(f"(pid {vm.pid})" in status["message"] and reason in status["message"] for reason, vm in refused.items())

    receiver.check = accept_all
    wait_until(lambda: all(ours(receiver, name) for name in refusals), "the refused VMs to be taken again")
    for vm in (other, *refused.values()):
        vm.close()
    check_all_arrived_once(daemon, receiver, mark)
    missing = [stored(daemon, name).total() - arrived(receiver, name) for name in refusals]
    assert all(missing) and sum(missing) == metric(daemon, 'stspy_push_samples_total{result="rejected"}')
    assert push_status(daemon)["state"] == "ok" and "no profile is rejected any more" in daemon.process.output()


def test_only_the_vm_whose_profiles_are_too_large_has_them_split(start_receiver, start_pusher, start_stand_in,
                                                                 start_vm, mark):
    """Too large for a proxy, even with one stack; or for the rate limiter's burst, which no waiting cures."""
    burst = []

    def check(labels, stacks):
        if labels.get("mark") == "proxy-" + mark:
            raise Blocked(413)
        if labels.get("mark") == "burst-" + mark and len(stacks) > 1:
            burst.append(burst[0] if burst else len(stacks) - 1)
            if len(stacks) > burst[0]:
                raise OVER_RATE

    receiver = start_receiver()
    receiver.check = check
    daemon = start_pusher(receiver)
    large = [start_stand_in(env={"ST_SPY_LABELS": f"mark={cause}-{mark}"}) for cause in ("proxy", "burst")]
    vm = start_vm()
    wait_until(lambda: receiver.refusals and metric(daemon, 'stspy_push_requests_total{result="rejected"}'),
               "both refusals")
    for each in (vm, *large):
        each.close()
    check_all_arrived_once(daemon, receiver, "burst-" + mark)
    pushes = ours(receiver, mark)
    assert len({push.time_ns // 10**9 for push in pushes}) == len(pushes) > 1, "one profile a window"


def test_the_cursor_is_written_again_when_the_state_folder_is_back(start_receiver, start_pusher):
    daemon = start_pusher(start_receiver())
    moved = daemon.state_dir.with_name("moved-" + uuid.uuid4().hex)
    daemon.state_dir.rename(moved)
    shutil.rmtree(moved)
    daemon.state_dir.mkdir(mode=0o700, exist_ok=True)
    cursor = daemon.state_dir / "push.cursor"
    wait_until(lambda: cursor.exists() and cursor.read_text().startswith("1 "), "the cursor")
