"""Retained mode, and the class of what is allocated. bench/retained repeats the first two tests for their figures."""

import pytest

from rig import retention
from rig.retention import Program, bytes_in_notes
from support.folded import Folded
from support.page import drive, serving_the_page
from support.processes import run, wait_until
from support.uprobes import has_uprobe

pytestmark = pytest.mark.shares_daemon
can_be_followed = pytest.mark.vm_that("has_jit")

LARGE_BYTES = 16 + 8 * 100000
CHURN = Program(["churn 1 to: 300000 do: [:i | Array new: 10]"], ["nil churn"])


class Running:
    def __init__(self, process):
        self.process, self.pid = process, process.pid

    def press(self, key):
        self.process.stdin.write(str(key).encode())
        self.process.stdin.flush()

    def step(self, index=0):
        before = self.process.output().count("done")
        self.press(index)
        wait_until(lambda: self.process.output().count("done") > before or "error" in self.process.output(), "a step")
        assert "error" not in self.process.output(), self.process.output()

    def repeat_until(self, is_enough, index=0):
        """So that a busy machine makes a test slower and no weaker. Returns how many steps that took."""
        for count in range(1, 200):
            self.step(index)
            if is_enough():
                return count
        pytest.fail("too few samples")


@pytest.fixture
def start(daemon, script_command, spawn):
    def start_program(vm, program, **options):
        command = script_command(vm, program.script, **options)
        process = spawn(command, stdin=-1, user=options.get("user")).wait_for("ready")
        daemon.wait_for_vm(process.pid)
        return Running(process)

    return start_program


def alive_samples(recording):
    return bytes_in_notes(recording.progress()["notes"], "sample")


def has_taken(recording, count):
    return lambda: recording.progress()["samples"]["taken"] >= count


def classes_of(profile, method):
    return {stack[-1] for stack in profile.stacks if method in stack}


@can_be_followed
def test_the_leak_is_blamed_and_not_what_allocates_most(daemon, real_vm, start):
    vm = start(real_vm, retention.leak(pause_ms=0), options=("-eden", "2m"))
    retained, allocated = (daemon.start_recording(pid=vm.pid, mode=mode) for mode in ("retained", "alloc"))
    vm.repeat_until(lambda: alive_samples(retained) >= 25)
    assert retained.stop().share("Object>>note:in:") > 0.9
    assert allocated.stop().share("Object>>render") > 0.95


@can_be_followed
def test_kept_bytes_are_ranked_across_compactions(daemon, real_vm, start):
    vm = start(real_vm, retention.three_to_one())
    recording = daemon.start_recording(pid=vm.pid, mode="retained")
    rounds = vm.repeat_until(lambda: alive_samples(recording) >= 4000)
    profile = recording.stop()
    kept = [profile.count(method) for method in retention.KEEPERS]
    assert [each / sum(kept) for each in kept] == pytest.approx([0.75, 0.25, 0], abs=0.05)
    assert kept[2] == 0
    assert sum(kept) == pytest.approx(rounds * retention.ROUND_BYTES, rel=0.15)
    assert recording.progress()["total"] == profile.total
    assert bytes_in_notes(recording.notes(), "bytes could not be followed") < 0.1 * sum(kept)
    assert not bytes_in_notes(recording.notes(), "changed in class or size")


def test_saving_the_image_allocates_no_large_object(daemon, real_vm, start):
    vm = start(real_vm, Program([], ["Smalltalk snapshotPrimitive", "kept add: (Array new: 100000)"]))
    recording = daemon.start_recording(pid=vm.pid, mode="alloc")
    vm.step(0)
    vm.step(1)
    wait_until(lambda: recording.progress()["total"] >= LARGE_BYTES, "the Array")
    assert recording.stop().total < 3 * LARGE_BYTES


@can_be_followed
def test_each_recording_says_what_became_of_its_own_large_objects(daemon, real_vm, start):
    """These are counted one by one, so the numbers are exact. The pauses let the watch on old space rest."""
    make = "8 timesRepeat: [(Delay forMilliseconds: 30) wait. kept add: nil {}]"
    vm = start(real_vm, Program(
        [f"{name} ^Array new: 100000" for name in ("early", "late", "unjudged")] + ["copyOf: it ^it shallowCopy"],
        ["Smalltalk garbageCollect", make.format("early"), make.format("late"),
         "kept removeFirst; removeFirst. kept first becomeForward: Object new. "
         "(Delay forMilliseconds: 30) wait. kept add: (nil copyOf: kept last). Smalltalk garbageCollect",
         "(Delay forMilliseconds: 30) wait. kept add: nil unjudged"]))
    vm.step(0)
    first = daemon.start_recording(pid=vm.pid, mode="retained", detail="class")
    vm.step(1)
    second = daemon.start_recording(pid=vm.pid, mode="retained")
    for step in (2, 3, 4):
        vm.step(step)
    all_of_it = first.stop()
    methods = [f"Object>>{name}" for name in ("early", "late", "copyOf:", "unjudged")]
    assert [all_of_it.count(method) / LARGE_BYTES for method in methods] == [5, 8, 1, 0]
    assert classes_of(all_of_it, methods[1]) == classes_of(all_of_it, methods[2]) == {"[new Array]"}
    assert bytes_in_notes(first.notes(), "replaced by become:") == LARGE_BYTES
    assert bytes_in_notes(first.notes(), "bytes are left out because no collection has judged") >= LARGE_BYTES

    # The second goes on being followed, up to the VM's end.
    vm.step(0)
    vm.press("q")
    wait_until(lambda: second.progress()["stop_reason"] == "target_ended", "the end")
    rest = second.stop()
    assert [rest.count(method) / LARGE_BYTES for method in methods] == [0, 8, 1, 1]
    assert not any(frame.startswith("[new") for frame in rest.frames)


def test_what_is_tenured_counts_as_alive_until_a_full_collection_says_otherwise(daemon, any_real_vm, start):
    vm = start(any_real_vm, Program(
        ["fill: all 1 to: all size do: [:i | all at: i put: (Array new: 30). 1 to: 500 do: [:j | j + i]]"],
        ["nil fill: (kept add: (Array new: 20000))", "kept := nil. Smalltalk garbageCollect"]), options=("-eden", "1m"))
    held, dropped = (daemon.start_recording(pid=vm.pid, mode="retained") for _ in range(2))
    vm.repeat_until(lambda: alive_samples(held) >= 50)
    assert held.stop().share("Object>>fill:") > 0.5
    assert bytes_in_notes(held.notes(), "of the bytes that count as alive lie in old space") > 0
    vm.step(1)
    assert dropped.stop().count("Object>>fill:") == 0


def test_each_allocation_has_its_own_class(daemon, real_vm, start):
    """The methods take turns, and their objects are of one size, so eden is full of stale headers that would fit."""
    makers = {"array": ("Array new: 2", "Array"), "braces": ("{self. self}", "Array"),
              "point": ("3 @ self size", "Point"), "pair": ("Association new", "Association"),
              "bytes": ("ByteArray new: 16", "ByteArray"), "large": ("WordArray new: 700", "WordArray")}
    vm = start(real_vm, Program(
        [f"{name}Made ^{code}" for name, (code, _) in makers.items()],
        ["1 to: 400000 do: [:i | #() arrayMade; bracesMade; pointMade; pairMade; bytesMade. "
         "i \\\\ 101 = 0 ifTrue: [nil largeMade]]"]), options=("-eden", "1m"))
    recording = daemon.start_recording(pid=vm.pid, mode="alloc", detail="class")
    vm.repeat_until(has_taken(recording, 1000))
    profile = recording.stop()
    for name, (_, made) in makers.items():
        assert classes_of(profile, f"Object>>{name}Made") - {"[new ?]"} == {f"[new {made}]"}, name
    assert profile.share("[new ?]") < 0.02


@pytest.mark.parametrize("ending", ["pprof", "speedscope.json", "folded"])
def test_files_keep_the_mode_and_the_class(daemon, any_real_vm, script_command, st_spyctl, public, ending):
    path = public.new_folder() / f"kept.{ending}"
    script = """| kept | Object compileSilently: 'large ^Array new: 100000' classified: 'x'.
        kept := (1 to: 20) collect: [:i | (Delay forMilliseconds: 40) wait. nil large]. Smalltalk garbageCollect"""
    said = daemon.ctl("record", "--mode", "retained", "--detail", "all", "-o", path, "--",
                      *script_command(any_real_vm, script)).stderr
    assert "bytes retained" in said and "are alive" in said

    def converted(*flags):
        return Folded(run([st_spyctl, "convert", path, "-f", "raw", "-o", "-", *flags]).stdout)

    with_class, without = converted("--detail", "class", "--smalltalk-only"), converted("--detail", "none")
    assert classes_of(with_class, "Object>>large") == {"[new Array]"}
    assert with_class.total == without.total and without.count("Object>>large") >= LARGE_BYTES
    assert not any(frame.startswith("[new") for frame in without.frames)
    if ending != "folded":
        assert '"mode":"retained"' in run([st_spyctl, "convert", path, "-f", "speedscope", "-o", "-"]).stdout


def test_a_link_leads_the_page_to_the_stacks_that_keep_one_class(start_daemon, public, any_real_vm, script_command,
                                                                 spawn):
    daemon = serving_the_page(start_daemon, public)
    program = Program(["arrays ^Array new: 100000", "bytes ^ByteArray new: 800000"], [
        "[kept add: nil arrays; add: nil bytes. kept size > 8 ifTrue: [kept removeFirst; removeFirst]. "
        "Smalltalk garbageCollect. (Delay forMilliseconds: 50) wait] repeat"])
    vm = Running(spawn(script_command(any_real_vm, program.script), stdin=-1).wait_for("ready"))
    vm.press(0)
    link = f"vm={daemon.wait_for_vm(vm.pid)['id']}&tab=record&mode=retained&detail=class&focus=^[new Array]$"
    drive(daemon, link, """
        await page.getByText("Start recording to see what allocates Array.").waitFor();
        await page.getByLabel("Record for").fill("2");
        await button("Start recording").click();
        await page.locator(".facts", { hasText: "retained" }).waitFor();
        await frame("[new Array]").waitFor();
        await frame("Object>>arrays").waitFor();
        assert.equal(await frame("Object>>bytes").count(), 0);

        await button("Class").click();
        await frame("Object>>bytes").waitFor();
        assert.equal(await frame("[new Array]").count(), 0);
        await button("Class").click();
        await frame("[new ByteArray]").waitFor();
        await tab("Live");
        await page.locator("tbody tr").first().waitFor();
    """)


def test_only_the_recorded_vm_is_patched_and_only_meanwhile(daemon, any_real_vm, start, user):
    recorded, bystander = start(any_real_vm, CHURN), start(any_real_vm, CHURN, user=user)

    def patched(vm):
        return [has_uprobe(vm.pid, any_real_vm.core, function)
                for function in ("doScavenge", "compact", "updatePointers", "cogitPostGCAction")]

    assert not any(patched(recorded))
    recording = daemon.start_recording(pid=recorded.pid, mode="retained")
    assert all(patched(recorded)) and not any(patched(bystander))
    recording.stop()
    wait_until(lambda: not any(patched(recorded)), "the uprobes to go")


def test_a_vm_that_cannot_be_followed_is_refused_with_the_reason(daemon, start_stand_in):
    vm = start_stand_in()
    daemon.wait_for_vm(vm.pid)
    refusal = daemon.http.post("/api/v1/recordings", pid=vm.pid, mode="retained")
    assert refusal.status == 422 and f"pid {vm.pid}: this build of the VM has no symbol" in refusal.text
    among_others = daemon.start_recording(pid=vm.pid, subprocesses=1, mode="retained")
    assert among_others.stop().total == 0
    assert any("1 VM cannot be followed" in note for note in among_others.notes())


def test_without_uprobes_it_is_refused(start_daemon):
    refusal = start_daemon("--no-uprobes").http.post("/api/v1/recordings", all=1, mode="retained")
    assert refusal.status == 422 and "--no-uprobes" in refusal.text


def test_the_class_is_refused_where_nothing_is_allocated(daemon, start_stand_in):
    vm = start_stand_in()
    daemon.wait_for_vm(vm.pid)
    assert "alloc or retained mode" in daemon.http.post("/api/v1/recordings", pid=vm.pid, detail="class").text
    for command in ("record", "dump", "top"):
        assert "alloc or retained mode" in daemon.ctl(command, "-p", vm.pid, "--detail", "class", check=False).stderr
    everything = daemon.start_recording(pid=vm.pid, detail="all").wait_for_samples(10)
    everything.stop(detail="all")
    assert everything.progress()["detail"] == ["receiver", "block", "line"]
