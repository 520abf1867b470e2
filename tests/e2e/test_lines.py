"""Time goes to the right loop, block and receiver, jitted and interpreted. bench/accuracy measures how closely."""

import pytest

from rig import lines
from support.scenes import both_ways

pytestmark = pytest.mark.shares_daemon

# Each hot part does ten times the work of the cold one before it.
RUN = """run | list |
    list := Array new: 2.
    1 to: 20000 do: [:i | i + 1].
    1 to: 200000 do: [:i | i + 1].
    list do: [:each | 1 to: 10000 do: [:i | i + 1]].
    list do: [:each | 1 to: 100000 do: [:i | i + 1]].
    Small new area: 20000.
    Big new area: 200000"""
AREA = "area: size 1 to: size do: [:i | i + 1]"

IN_A_REAL_IMAGE = f"""| make shape report |
    {{sign}}
    make := [:parent :name | parent subclass: name instanceVariableNames: '' classVariableNames: ''
        poolDictionaries: '' category: 'X'].
    shape := make value: Object value: #Shape.
    #(Big Small) do: [:each | make value: shape value: each].
    report := make value: Object value: #Report.
    shape compile: '{AREA}' classified: 'x'.
    report compile: '{RUN}' classified: 'x'.
    report new run.
    say value: 'ready'.
    [true] whileTrue: [report new run]"""

IN_A_MADE_IMAGE = f"""Object subclass: Shape [ {AREA.replace("size", "size [", 1)} ] ]
    Shape subclass: Big [ ]
    Shape subclass: Small [ ]
    Object subclass: Report [ {RUN.replace("run", "run [", 1)} ] ]
    Object subclass: Main [ main [ Report new run. System printLine: 'ready'. [true] whileTrue: [Report new run] ] ]"""


def check_hot_and_cold(hot, cold, profile):
    """The true shares are 30% and 3%."""
    assert min(hot) > 0.1 and all(0 < low < high / 3 for high, low in zip(hot, cold)), (hot, cold, profile)


def record(daemon, vm):
    daemon.wait_for_vm(vm.pid)
    return daemon.start_recording(pid=vm.pid, rate=3989, detail="all").wait_for_samples(1000).stop()


@both_ways
def test_a_real_image_has_its_hot_line_block_and_receiver(daemon, real_vm, options, script_command, spawn):
    command = script_command(real_vm, IN_A_REAL_IMAGE.format(sign=lines.sign_changes(real_vm)), options=options)
    profile = record(daemon, spawn(command).wait_for("ready"))

    def shares(loop, block, number, send, receiver):
        under_block = profile.where(lambda stack: f"Report>>run (line {block})" in stack)
        return [profile.share(f"Report>>run (line {loop})"),
                under_block.count(f"[{number}] in Report>>run (line {block})") / profile.total,
                profile.share(f"Report>>run (line {send})", f"{receiver}(Shape)>>area: (line 1)")]

    hot, cold = shares(4, 6, 2, 8, "Big"), shares(3, 5, 1, 7, "Small")
    check_hot_and_cold(hot, cold, profile)
    assert sum(hot + cold) > 0.9, profile
    assert not profile.frames & {"[1] in Report>>run (line 6)", "[2] in Report>>run (line 5)"}
    assert profile.count("Report>>run (line 7)", "Big(Shape)>>area: (line 1)") == 0


@both_ways
def test_full_blocks_without_source_have_their_hot_block_and_receiver(daemon, real_vm, options, make_image, spawn):
    image = make_image(IN_A_MADE_IMAGE, flags=real_vm.image_flags(options))
    profile = record(daemon, spawn(real_vm.command(image, options=options)).wait_for("ready"))

    def share(start):
        found = profile.where(lambda stack: any(frame.startswith(f"{start} (pc ") for frame in stack))
        return found.total / profile.total

    hot = [share("[2] in Report>>run"), share("Big(Shape)>>area:")]
    cold = [share("[1] in Report>>run"), share("Small(Shape)>>area:")]
    check_hot_and_cold(hot, cold, profile)
    assert share("Report>>run") > 0.9, profile
