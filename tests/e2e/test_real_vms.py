"""Recording real VMs: whole stacks, and names that exist."""

import json
import re

import pytest

from support import cuis, vms
from support.call_tree import check_roots
from support.folded import Folded, has_run
from support.paths import EXAMPLES, WORKLOADS, built
from support.page import drive, serving_the_page
from support.processes import run, wait_until
from support.scenes import needs_cuis, needs_opensmalltalk

pytestmark = pytest.mark.shares_daemon

FULL_BLOCK_METHODS = {
    "UndefinedObject>>startUp", "Process>>run", "Main>>main", "Worker class>>work", "Worker>>nest", "Worker>>fib:",
    "Behavior>>new", "Behavior>>basicNew", "Behavior>>new:", "Behavior>>>>", "Object>>initialize", "Object>>at:",
    "Object>>size", "Object>>==", "Object>>class", "MethodDictionary>>methodAt:", "CompiledMethod>>initialPC",
    "CompiledMethod>>objectAt:", "Context>>setMethod:pc:receiver:", "BlockClosure>>forkAt:named:",
    "FullBlockClosure>>value", "Semaphore>>initialize", "Semaphore>>signal", "Semaphore>>wait", "Process>>resume",
    "Process>>suspend", "Process>>setBlock:priority:name:", "Integer>>timesRepeat:", "Integer>>factorial", "Integer>>*",
    "Integer>>multiply:negative:", "SmallInteger>>*", "SmallInteger>>+", "SmallInteger>>-", "SmallInteger>><",
    "SmallInteger>><=", "SmallInteger>>bitAnd:", "System class>>forSeconds:do:", "System class>>microseconds",
    "System class>>printLine:", "System class>>print:", "System class>>stdioHandles", "System class>>flush:",
    "System class>>write:from:startingAt:count:", "System class>>quit:",
}


@pytest.fixture(params=["by pid", "by launch"])
def record(request, daemon, spawn):
    """record(command) profiles a VM that prints `ready` and later quits."""
    if request.param == "by launch":
        return lambda command: daemon.record("--", *command)
    return lambda command: daemon.record("--pid", spawn(command).wait_for("ready").pid)


@needs_cuis
@pytest.mark.own_daemon
def test_cuis_has_whole_stacks_of_methods_that_exist(real_vm, record, tmp_path):
    profile = record(vms.file_command(real_vm, tmp_path, WORKLOADS / "decompile.st", "seconds", 2))
    assert profile.total > 300
    check_roots(profile, cuis.FIRST_CONTEXT)
    assert profile.methods - cuis.methods(real_vm, tmp_path) == set()
    assert len(profile.methods) > 100
    assert profile.share("Decompiler>>decompile:in:method:") > 0.1


def test_a_full_block_image_has_whole_stacks_of_methods_that_exist(real_vm, record, make_image):
    profile = record(real_vm.command(make_image(WORKLOADS / "full-blocks.st")))
    assert profile.total > 300
    check_roots(profile, "Process>>run")
    assert profile.methods - FULL_BLOCK_METHODS == set()
    outer = ("Process>>run", "[] in Main>>main", "Worker class>>work", "System class>>forSeconds:do:",
             "[] in Worker class>>work", "Worker>>nest", "Integer>>timesRepeat:", "[] in Worker>>nest")
    assert profile.count(*outer, "Integer>>timesRepeat:", "[] in Worker>>nest", "Worker>>fib:", "Worker>>fib:") > 20
    assert profile.count(*outer, "Integer>>factorial", "Integer>>factorial") > 20


@needs_opensmalltalk
@pytest.mark.own_daemon
def test_pharo_methods_are_named(real_vm, daemon, tmp_path):
    image = vms.copy_image("Pharo", tmp_path)
    # This image can only list its commands, which takes it a few hundredths of a second.
    profile = daemon.record("--rate", 4999, "--", "sh", "-c", 'for run in 1 2 3 4 5 6 7 8; do "$@"; done', "sh",
                            *real_vm.command(image, "--list"))
    assert len(profile.methods) > 20, profile
    assert any(method.startswith("SessionManager>>") for method in profile.methods)
    # Until its first run has saved it, its metaclasses have two class indices each.
    assert profile.count("[incomplete: unnamed method]") < 0.01 * profile.total, profile
    contents = image.read_bytes()
    for method in profile.methods:
        class_name, selector = method.split(">>", 1)
        assert class_name.removesuffix(" class").encode() in contents and selector.encode() in contents, method


def test_the_family_and_the_dialect_are_told_and_kept(start_daemon, public, real_vm, script_command, spawn):
    family, dialect = real_vm.family, "Cuis" if real_vm.runs_cuis else "Pharo"
    daemon = serving_the_page(start_daemon, public)
    vm = spawn(script_command(real_vm, "say value: 'ready'. Semaphore new wait")).wait_for("ready")
    wait_until(lambda: daemon.wait_for_vm(vm.pid)["dialect"], "the image to be read")
    heading, row = daemon.ctl("list", "-p", vm.pid).stdout.splitlines()
    assert row[heading.index("FAMILY"):].split() == [family, dialect]
    drive(daemon, f"pid={vm.pid}", "await page.getByText(args.facts).waitFor();",
          facts=f"{dialect} image · {family} VM")

    vm.close()
    assert daemon.stop() == 0
    (past,) = start_daemon(state_dir=daemon.state_dir).http.get("/api/v1/vms", past=1, pid=vm.pid).ok().json()
    assert (past["vm_family"], past["dialect"]) == (family, dialect)


@pytest.mark.own_daemon
def test_a_stripped_vm_has_native_frames_and_says_why(daemon, real_vm, public, make_image):
    stripped = real_vm.copied_to(public.new_folder())
    run(["strip", stripped.core])
    image = make_image("Object subclass: Main [ main [ System forSeconds: 1 do: [300 factorial] ] ]")
    result = daemon.ctl("record", "-f", "raw", "-o", "-", "--", *stripped.command(image))
    assert re.search(r"has no Smalltalk frames: .*stripped", result.stderr)
    assert Folded(result.stdout).total > 50 and not Folded(result.stdout).methods


def test_the_mixed_example_shows_each_kind_of_work(real_vm, daemon, tmp_path):
    profile = daemon.record("--", *vms.file_command(real_vm, tmp_path, EXAMPLES / "mixed.st", 1))
    for selector in ("fibonacci:", "sortNumbers", "countWords", "multiplyLargeIntegers", "makeGarbage"):
        assert profile.count("MixedWorkload>>runFor:", f"MixedWorkload>>{selector}"), profile
    assert profile.where(lambda stack: {"MixedWorkload>>makeGarbage", "[scavenge]"} <= set(stack)).total


def source_line(name, text):
    lines = (EXAMPLES / "plugin" / name).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if text in line)
    return number


@pytest.fixture
def deep_stack(real_vm, tmp_path):
    """The arguments of `record` that run the plugin's example."""
    return ["--", "env", f"LD_LIBRARY_PATH={built('DeepStackPlugin').parent}",
            *vms.file_command(real_vm, tmp_path, EXAMPLES / "deep-stack.st", 1)]


def test_the_plugin_s_whole_chain_stands_under_its_method(daemon, deep_stack):
    profile = daemon.record(*deep_stack)
    chain = ("primitiveSortAtDepth", *["descend"] * 12, "reach_bottom", "median_of_numbers")

    def is_whole(stack):
        if not (cuis.reaches_first_context(stack) and has_run(stack, *chain)):
            return False
        start = stack.index(chain[0])
        smalltalk = [frame for frame in stack[:start] if ">>" in frame]
        sorter, *in_libc = stack[start + len(chain):stack.index("compare_scrambled")]
        return (smalltalk[-2:] == ["DeepStack>>runFor:", "DeepStack>>sortAtDepth:"]
                and sorter.startswith("example::Sorter::median") and "qsort" in in_libc[0])

    comparing = profile.where(lambda stack: "compare_scrambled" in stack)
    assert comparing.total > 0.3 * profile.total, profile
    assert comparing.where(lambda stack: not is_whole(stack)).total == 0
    assert comparing.share("compare_scrambled", "scramble") > 0.5


def test_the_plugin_s_frames_have_files_and_lines(daemon, deep_stack, tmp_path):
    daemon.ctl("record", "-f", "speedscope", "-o", tmp_path / "profile.json", *deep_stack)
    frames = json.loads((tmp_path / "profile.json").read_text())["shared"]["frames"]
    places = {(re.sub(r"\(.*", "", frame["name"]), frame.get("file"), frame.get("line")) for frame in frames}
    for function, file, call in [("primitiveSortAtDepth", "deep_stack.c", "= descend(depth, 0)"),
                                 ("descend", "deep_stack.c", "return descend("),
                                 ("descend", "deep_stack.c", "return reach_bottom("),
                                 ("reach_bottom", "deep_stack.c", "return median_of_numbers("),
                                 ("example::Sorter::median", "sorter.cpp", "qsort("),
                                 ("scramble", "sorter.cpp", "value = (value")]:
        assert (function, file, source_line(file, call)) in places
