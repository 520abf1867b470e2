"""VMs that hold evidence, a deadlock or a leak, and ways to end them."""

import signal

from support.processes import wait_until

DEADLOCK = """| a b |
a := Semaphore forMutualExclusion.
b := Semaphore forMutualExclusion.
[a critical: [Processor yield. b critical: []]] newProcess name: 'takes a, then b'; priority: 30; resume.
[b critical: [Processor yield. a critical: []]] newProcess name: 'takes b, then a'; priority: 30; resume.
(Delay forMilliseconds: 50) wait.
say value: 'ready'.
Semaphore new wait"""

# It never asks for a collection, as a real leak does not. Garbage counts as growth until a scavenge falls between
# the counts, so it makes enough to fill eden in a dozen turns.
ASSOCIATION_LEAK = """| kept |
say value: 'ready'.
[true] whileTrue: [
    1000 timesRepeat: [kept := 1 -> kept].
    1000 timesRepeat: [String new: 400].
    (Delay forMilliseconds: 10) wait]"""


def kill(daemon, process):
    """Returns once the daemon knows."""
    process.send_signal(signal.SIGKILL)
    wait_until(lambda: process.pid not in [vm["pid"] for vm in daemon.vms()], "the VM to end")
