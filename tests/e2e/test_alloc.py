"""Alloc mode: bytes by the stack that allocated them. With -s, it prints the figures of docs/wall-and-alloc.md."""

import re

import pytest

from support.processes import wait_until

pytestmark = pytest.mark.shares_daemon

# The image waits for its standard input, runs the statements, and prints how many bytes the VM counted meanwhile.
SCRIPT = """| before |
{methods}
say value: 'ready'.
StdIOReadStream stdin next.
before := Smalltalk vmParameterAt: 34.
{statements}.
say value: 'counted ', ((Smalltalk vmParameterAt: 34) - before) printString, ' bytes'.
StdIOReadStream stdin next"""

SMALL = ["three 1 to: 300 do: [:i | Array new: 10]", "one 1 to: 100 do: [:i | Array new: 10]"]


def selector_of(method):
    return "".join(re.match(r"(\w+: \w+ )*", method)[0].split()[::2]) or method.split()[0]


@pytest.fixture
def allocate(daemon, real_vm, script_command, spawn):
    """Gives the profile of the statements, and the VM's own count."""
    def run(methods, statements, **options):
        compiled = "".join(f"Object compileSilently: '{method}' classified: 'x'.\n" for method in methods)
        script = SCRIPT.format(methods=compiled, statements=statements)
        vm = spawn(script_command(real_vm, script, **options), stdin=-1).wait_for("ready")
        daemon.wait_for_vm(vm.pid)
        recording = daemon.start_recording(pid=vm.pid, mode="alloc")
        vm.stdin.write(b"x")
        vm.stdin.flush()
        counted = wait_until(lambda: re.search(r"counted (\d+) bytes|error", vm.output()), "the count")
        assert counted[1], vm.output()
        profile = recording.stop()
        shares = [f"{profile.share(f'Object>>{selector_of(method)}'):.2%}" for method in methods]
        print(f"\n{profile.total / int(counted[1]):.3f} of the count; lost {profile.share('[lost]'):.2%};", *shares)
        return profile, int(counted[1])

    return run


def test_methods_are_ranked_by_their_bytes(allocate, real_vm):
    stores = 2000 if real_vm.has_jit else 300  # so that the method that allocates nothing takes much of the time
    profile, counted = allocate([*SMALL, f"none: a 1 to: {stores} do: [:i | a at: 1 put: i]"],
                                "1 to: 300000 do: [:i | nil three; one; none: (Array new: 1)]",
                                options=("-eden", "4m"))
    shares = [profile.share(f"Object>>{selector}") for selector in ("three", "one", "none:")]
    assert shares == pytest.approx([0.75, 0.25, 0], abs=0.03)
    assert shares[2] == 0
    assert profile.total == pytest.approx(counted, rel=0.1)


def test_a_slow_allocator_is_sampled_too(allocate, real_vm):
    pause = 2000000 if real_vm.has_jit else 250000  # each takes some milliseconds
    profile, counted = allocate(SMALL, f"1 to: 1000 do: [:i | nil three; one. 1 to: {pause} do: [:j | j + 1]]")
    assert counted < 50e6
    assert profile.share("Object>>three") == pytest.approx(0.75, abs=0.15)


def test_large_objects_are_counted_one_by_one(allocate):
    methods = ["large ^Array new: 300000", "smaller ^Array new: 100000"]
    profile, _ = allocate(methods, "1 to: 300 do: [:i | nil large; smaller]")
    large, smaller = profile.count("Object>>large"), profile.count("Object>>smaller")
    assert large / (large + smaller) == pytest.approx(0.75, abs=0.03)
    assert large + smaller > 0.8 * 300 * 8 * 400000
    assert profile.total == pytest.approx(300 * 8 * 400000, rel=0.1)


def test_tenuring_is_no_allocation(allocate):
    profile, _ = allocate(["keep: all at: index all at: index put: (Array new: 10)"],
                          "2 timesRepeat: [| all | all := Array new: 2000000. "
                          "1 to: all size do: [:i | nil keep: all at: i]]", options=("-eden", "1m"))
    assert profile.count("Object>>keep:at:") == pytest.approx(2 * 2000000 * 88, rel=0.1)
    assert not profile.frames & {"[scavenge]", "[full GC]"}


def test_a_vm_without_an_eden_gives_an_empty_profile(daemon, start_stand_in):
    vm = start_stand_in()
    daemon.wait_for_vm(vm.pid)
    recording = daemon.start_recording(pid=vm.pid, mode="alloc")
    assert daemon.sample(vm.pid, 100).total >= 100
    assert recording.progress()["mode"] == "alloc" and recording.stop().total == 0
