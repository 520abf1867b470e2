"""What only Pharo has: the Pharo 12 image, perm space, its FFI, and a thread of its own for Smalltalk."""

import json
import subprocess
from dataclasses import replace

import pytest

from support.call_tree import check_roots
from support.folded import has_run
from support.processes import run, wait_until
from support.scenes import INTERPRETED, JITTED, needs_pharo_12

pytestmark = [needs_pharo_12, pytest.mark.shares_daemon]

FIRST_CONTEXT = "[] in BlockClosure>>newProcess"

LIST_METHODS = """Smalltalk allBehaviorsDo: [:class |
    class selectorsDo: [:selector | say value: class name, '>>', selector]]"""

COMPILING = """[say value: 'ready'.
    [Collection methodsDo: [:each | Collection compiler source: each sourceCode; compile]] repeat
] forkNamed: 'compiler'.
Semaphore new wait"""


def daemon_json(daemon, command, vm):
    return json.loads(daemon.ctl(command, "-p", daemon.wait_for_vm(vm.pid)["pid"], "--json").stdout)


@pytest.mark.own_daemon
def test_a_flamegraph_shows_pharo_s_own_code(daemon, spawn, real_vm, script_command, tmp_path):
    existing = set(run(script_command(real_vm, LIST_METHODS)).stdout.splitlines())
    vm = spawn(script_command(real_vm, COMPILING)).wait_for("ready")
    profile = daemon.sample(vm.pid, 1500)
    check_roots(profile, FIRST_CONTEXT)
    assert profile.methods - existing == {"UndefinedObject>>DoIt"}
    assert len(profile.methods) > 200 and profile.share("OpalCompiler>>compile") > 0.3

    daemon.ctl("record", "--pid", vm.pid, "-d", 0.5, "--by", "process", "-o", tmp_path / "profile.svg")
    flamegraph = (tmp_path / "profile.svg").read_text()
    assert "OpalCompiler&gt;&gt;compile" in flamegraph and "Process compiler (priority" in flamegraph


NAMES = """| gate |
gate := Semaphore new.
[gate wait] forkAt: 45 named: 'doorman'.
[] forkAt: 45 named: 'ended'.
([gate wait] forkAt: 45 named: 'killed') terminate.
(Delay forMilliseconds: 50) wait.
Process allSubInstances do: [:each | each isTerminated ifFalse: [say value: 'Process ', each name]].
say value: 'ready'.
gate wait"""


def test_a_dump_has_the_names_that_the_image_gives(daemon, spawn, real_vm, script_command):
    vm = spawn(script_command(real_vm, NAMES)).wait_for("ready")
    own = [line.removeprefix("Process ") for line in vm.output().splitlines() if line.startswith("Process ")]
    processes = daemon_json(daemon, "dump", vm)["processes"]
    # The image calls a Process that has no name by its hash.
    assert sorted(each["name"] for each in processes) == sorted("" if name.isdigit() else name for name in own)
    assert {"doorman", "Idle Process"} <= set(own) and {"ended", "killed"}.isdisjoint(own)
    (doorman,) = (each for each in processes if each["name"] == "doorman")
    assert (doorman["state"], doorman["priority"], doorman["frames"][-1]) == ("waiting", 45, FIRST_CONTEXT)


PERMANENT = """| class kept large |
Object compileSilently: 'toPermSpace <primitive: 90> self primitiveFailed' classified: 'x'.
Object compileSilently: 'isPermanent <primitive: 92> self primitiveFailed' classified: 'x'.
class := (Object << #Settler slots: {#a. #b}; package: 'Test') install.
kept := (1 to: 700) collect: [:each | class new].
large := ((ByteArray << #Boulder) layout: ByteLayout; package: 'Test'; install) new: 20000000.
Smalltalk garbageCollect.
say value: 'ready'.
StdIOReadStream stdin next.
1 to: 300 do: [:each | (kept at: each) toPermSpace].
large toPermSpace.
Smalltalk garbageCollect.
say value: 'permanent ', (kept count: [:each | each isPermanent]) printString, ' ', large isPermanent printString.
say value: 'instances ', class allInstances size printString, ' ', large class allInstances size printString.
say value: 'moved'.
StdIOReadStream stdin next"""


def test_objects_that_move_to_perm_space_stay_in_the_heap(daemon, spawn, real_vm, script_command):
    def counts():
        heap = daemon_json(daemon, "heap", vm)
        assert len(heap["notes"]) == 1, heap["notes"]
        return {each["name"]: (each["instances"], each["bytes"]) for each in heap["classes"]
                if each["name"] in ("Settler", "Boulder")}

    vm = spawn(script_command(real_vm, PERMANENT), stdin=subprocess.PIPE).wait_for("ready")
    before = counts()
    vm.stdin.write(b"\n")
    vm.stdin.flush()
    assert {"permanent 300 true", "instances 700 1"} <= set(vm.wait_for("moved").output().splitlines())
    assert counts() == before == {"Settler": (700, 700 * 24), "Boulder": (1, 20_000_016)}


FOREIGN = """| class callback numbers |
(LibC << #WorkerLibC package: 'Test') install compileSilently: 'runner ^TFWorker named: ''libc''' classified: 'x'.
class := (Object << #Caller package: 'Test') install.
#('fill: bytes size: size ^self ffiCall: #(void* memset(void* bytes, int 7, size_t size)) library: LibC'
  'sort: numbers size: size by: callback
        ^self ffiCall: #(void qsort(void* numbers, size_t size, size_t 4, FFICallback callback)) library: LibC'
  'fib: n ^n < 2 ifTrue: [n] ifFalse: [(self fib: n - 1) + (self fib: n - 2)]'
  'fillOnWorker: bytes size: size
        ^self ffiCall: #(void* memset(void* bytes, int 7, size_t size)) library: WorkerLibC')
    do: [:source | class compileSilently: source classified: 'x'].
numbers := ExternalAddress allocate: 50000000.
callback := FFICallback signature: #(int (void* a, void* b)) block: [:a :b | (class new fib: 22) * 0].
[%s. say value: 'ready'. [%s] repeat] forkNamed: 'caller'.
Semaphore new wait"""


@pytest.fixture
def calling(spawn, real_vm, script_command):
    return lambda call: spawn(script_command(real_vm, FOREIGN % (call, call))).wait_for("ready")


def in_memset(stack):
    """In the C library's. The kernel has one too, which any thread may run."""
    return any("memset" in frame and not frame.endswith("_[k]") for frame in stack)


@pytest.mark.parametrize("options", [JITTED, INTERPRETED], ids=["jitted", "interpreted"])
def test_a_call_on_the_same_thread_is_one_stack(daemon, real_vm, script_command, options):
    """From the first call on, which links the primitive."""
    call = "class new fill: numbers size: 50000000"
    script = FOREIGN % (call, f"100 timesRepeat: [{call}]. Smalltalk quitPrimitive: 0")
    profile = daemon.record("--", *script_command(real_vm, script, options=options))
    filling = profile.where(lambda stack: "ffi_call" in stack)
    assert filling.total > 100 and filling.where(in_memset).total > 0.9 * filling.total, profile
    for stack in filling.where(in_memset).stacks:
        assert stack[0] == FIRST_CONTEXT and "[threaded FFI call]" not in stack, stack
        assert has_run(stack, "Caller>>fill:size:", "TFSameThreadRunner>>invokeFunction:withArguments:",
                       "TFSameThreadRunner>>primitivePerformWorkerCall:withArguments:"), stack


def test_a_callback_has_the_stack_of_its_own_process(daemon, calling):
    profile = daemon.sample(calling("class new sort: numbers size: 50 by: callback").pid, 1500)
    called_back = profile.where(lambda stack: "Caller>>fib:" in stack)
    assert called_back.total > 0.5 * profile.total, profile
    for stack in called_back.stacks:
        assert stack[0] == FIRST_CONTEXT and has_run(stack, "[] in UndefinedObject>>DoIt", "Caller>>fib:"), stack
        assert "Caller>>sort:size:by:" not in stack and "ffi_call" not in stack, stack
    assert not profile.where(lambda stack: "ffi_call" in stack and stack[0] == FIRST_CONTEXT
                             and "Caller>>sort:size:by:" not in stack).total, profile


def test_a_threaded_call_is_labelled_and_has_no_smalltalk_frames(daemon, calling):
    vm = calling("class new fillOnWorker: numbers size: 50000000")
    filling = daemon.sample(vm.pid, 1000).where(in_memset)
    assert filling.total > 300 and filling.share("[threaded FFI call]") == 1 and not filling.methods, filling

    def caller_waits():
        (caller,) = (each for each in daemon_json(daemon, "dump", vm)["processes"] if each["name"] == "caller")
        return caller["state"] == "waiting" and "Caller>>fillOnWorker:size:" in caller["frames"]

    wait_until(caller_waits, "a dump in which the caller waits")


BLOCKED = """say value: 'ready'.
StdIOReadStream stdin next.
Object compileSilently: 'makeArrays 1 to: 9000000 do: [:each | Array new: 30]' classified: 'x'.
nil makeArrays.
say value: 'done'.
StdIOReadStream stdin next"""


def test_a_worker_that_was_never_sampled_is_found(start_daemon, spawn, real_vm, script_command):
    on_worker = replace(real_vm, name=real_vm.name + "+worker")
    vm = spawn(script_command(on_worker, BLOCKED), stdin=subprocess.PIPE).wait_for("ready")
    running = daemon_json(start_daemon(), "dump", vm)["processes"][0]
    assert running["state"] == "running" and "StdIOReadStream class>>next" in running["frames"]
    assert "primitiveFileRead" in running["native_frames"]

    daemon = start_daemon()
    recording = daemon.start_recording(pid=daemon.wait_for_vm(vm.pid)["pid"], mode="alloc")
    vm.stdin.write(b"\n")
    vm.stdin.flush()
    vm.wait_for("done")
    assert recording.stop().count("Object>>makeArrays") == pytest.approx(9_000_000 * 248, rel=0.2)


SAVE_AS_FOLDER = """Object compileSilently: 'nameImage: path <primitive: 121> self primitiveFailed' classified: 'x'.
Object compileSilently: 'saveInFormat: number <primitive: 97> self primitiveFailed' classified: 'x'.
nil nameImage: '%s'.
(nil saveInFormat: 3) ifTrue: [say value: 'ready'. [3000 factorial] repeat]"""


def test_an_image_may_be_a_folder(daemon, spawn, real_vm, script_command, tmp_path):
    image = tmp_path / f"Folder-{daemon.pid}.image"
    run(script_command(real_vm, SAVE_AS_FOLDER % image))
    assert image.is_dir()
    vm = spawn(real_vm.command(f"{image}/")).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    profile = daemon.record("--image", image.name, "-d", 0.5)
    assert profile.share("Integer>>factorial") > 0.5 and daemon.wait_for_vm(vm.pid)["image"] == str(image)
