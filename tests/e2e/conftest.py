"""Fixtures of the end-to-end tests. docs/testing.md shows how to use them."""

import contextlib
import functools
import os

import pytest

pytest.register_assert_rewrite("support")

from rig.vms import TARGETS, Vm, vm_names  # noqa: E402
from support import scenes, subjects, vms  # noqa: E402
from support.daemon import Daemon  # noqa: E402
from support.paths import SANITIZED_DAEMON_BUILD, built  # noqa: E402
from support.processes import Process  # noqa: E402
from support.users import OTHER_USER_NAME, USER_NAME, PublicFolder, User  # noqa: E402


def choose_real_vms():
    """Each adds minutes, so by default only the newest of each family is tested."""
    chosen = [Vm.named(name) for name in vm_names()]
    if not os.environ.get("STSPY_VMS"):
        chosen = {vm.family: vm for vm in sorted(chosen, key=lambda vm: (vm.runs_pharo_12, vm.name))}.values()
    return {vm.name: vm for vm in chosen}


REAL_VMS = choose_real_vms()
COG_VMS = [name for name, vm in REAL_VMS.items() if vm.family == "Cog"]

WHERE_THREADS_MEET = {f"test_{name}" for name in ("api", "daemon", "dump", "fair_shares", "history", "limits",
                                                  "ownership", "push", "waiting_processes", "wall")}


def mark_builds(item):
    """scripts/test gives each test the builds of the daemon that these marks ask for, or else the plain one."""
    choices = item.callspec.params if hasattr(item, "callspec") else {}
    has_real_vm = {"real_vm", "any_real_vm"} & set(item.fixturenames) or any(
        choices.get(name, "stand-in") != "stand-in" for name in ("subject", "busy_command", "heavy_vm"))
    if item.path.stem in WHERE_THREADS_MEET and not has_real_vm:
        item.add_marker("tsan")
    if {"sanitized_daemon", "start_pusher"} & set(item.fixturenames):
        item.add_marker("asan")


def pytest_collection_modifyitems(items):
    """A test is not made for a VM that lacks what it is about. It is skipped, and says so, if no VM has that."""
    def fits(item, name):
        needs = [mark.args[0] for mark in item.iter_markers("vm_that")]
        needs += ["runs_cuis"] * ("cuis_command" in item.fixturenames)
        return all(getattr(REAL_VMS[name], need) for need in needs)

    kept = []
    for item in items:
        mark_builds(item)
        choices = item.callspec.params if hasattr(item, "callspec") else {}
        name = choices.get("real_vm") or choices.get("busy_command")
        if name not in REAL_VMS or fits(item, name):
            kept.append(item)
        elif name == min(REAL_VMS) and not any(fits(item, other) for other in REAL_VMS):
            item.add_marker(pytest.mark.skip(f"NO SUCH REAL VM under {TARGETS}/vm (see docs/testing.md)"))
            kept.append(item)
    items[:] = kept


def pytest_terminal_summary(terminalreporter):
    if left_out := [name for name in vm_names() if name not in REAL_VMS]:
        terminalreporter.write_line(f"Not tested on {', '.join(left_out)}: set STSPY_VMS=all for those too")
    skipped = len(terminalreporter.stats.get("skipped", []))
    if skipped:
        terminalreporter.write_sep("!", f"{skipped} TESTS WERE SKIPPED AND PROVE NOTHING", yellow=True, bold=True)


@pytest.fixture(autouse=True)
def as_plain_root(monkeypatch):
    """scripts/test comes through sudo, and st-spyctl would then launch commands as the user who ran it."""
    for name in ("SUDO_UID", "SUDO_GID", "SUDO_USER"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def public():
    folder = PublicFolder()
    yield folder
    folder.remove()


@pytest.fixture(scope="session")
def st_spyd(public):
    return public.copy(built("st-spyd"))


@pytest.fixture(scope="session")
def st_spyctl(public):
    return public.copy(built("st-spyctl"))


@pytest.fixture
def user(public):
    return User(USER_NAME, public)


@pytest.fixture
def other_user(public):
    return User(OTHER_USER_NAME, public)


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def spawn(cleanup):
    """spawn(command, user=, env=, ...) starts a Process that is killed, with its children, after the test."""
    return lambda command, **options: cleanup.enter_context(contextlib.closing(Process(command, **options)))


@pytest.fixture
def start_daemon(public, cleanup):
    """start_daemon(*flags, listen=, state_dir=, prefix=) gives a Daemon that answers."""
    def start(*arguments, **options):
        return cleanup.enter_context(contextlib.closing(Daemon(public, *arguments, **options))).wait_until_ready()

    return start


@pytest.fixture
def daemon(request, start_daemon, cleanup):
    """A new one, or else the file's where the marks say so."""
    if not request.node.get_closest_marker("shares_daemon") or request.node.get_closest_marker("own_daemon"):
        return start_daemon()
    shared = request.getfixturevalue("shared_daemon")
    cleanup.callback(shared.delete_recordings)
    return shared


@pytest.fixture(scope="module")
def shared_daemon(public):
    """One for all the tests of a file, which saves the time of loading the kernel programs."""
    with contextlib.closing(Daemon(public)) as daemon:
        yield daemon.wait_until_ready()


@pytest.fixture
def sanitized_daemon(start_daemon):
    """A daemon that ASan and UBSan end, and so fail the test, at the first fault."""
    if not SANITIZED_DAEMON_BUILD.exists():
        pytest.skip(f"NO SANITIZED BUILD in {SANITIZED_DAEMON_BUILD}: run scripts/test")
    return start_daemon(program=built("st-spyd", SANITIZED_DAEMON_BUILD), env={"UBSAN_OPTIONS": "halt_on_error=1"})


@functools.cache
def _real_vm(name, public):
    if not name:
        pytest.skip(f"NO REAL VM under {TARGETS}/vm (see docs/testing.md)")
    return REAL_VMS[name].copied_to(public.new_folder())


@pytest.fixture(params=list(REAL_VMS) or [None])
def real_vm(request, public):
    """The test runs once for each real VM."""
    return _real_vm(request.param, public)


@pytest.fixture
def any_real_vm(public):
    """One of OpenSmalltalk's Cog VMs, for a test to which the version is nothing."""
    return _real_vm(max(COG_VMS, default=None), public)


@pytest.fixture(params=["stand-in", *(COG_VMS or [None])])
def subject(request, public, stand_in, make_image):
    """The test runs once for the stand-in and once for each Cog VM, each busy with a known stack."""
    if request.param == "stand-in":
        return subjects.StandIn(stand_in)
    return subjects.Real(_real_vm(request.param, public), make_image(subjects.Real.SOURCE))


@pytest.fixture(params=["stand-in", *(REAL_VMS or [None])])
def busy_command(request, public, stand_in, make_image):
    """The test runs once for the stand-in and once for each real VM. The command prints `ready`, and stays busy.
    It has no launcher script, whose programs would load what a test preloads."""
    if request.param == "stand-in":
        return [stand_in]
    source = """Object subclass: Main [
        main [ System printLine: 'ready'. [true] whileTrue: [self count] ]
        count [ 1 to: 100000 do: [:i | i] ]
    ]"""
    return _real_vm(request.param, public).bare_command(make_image(source))


@pytest.fixture
def script_command(public):
    """script_command(vm, statements, options=, user=) gives the command that runs them in Cuis or Pharo 12."""
    return lambda vm, script, **options: vms.script_command(vm, public.new_folder(), script, **options)


@pytest.fixture
def cuis_command(script_command):
    """The same for a test that is about Cuis, and so only for the VMs that run it."""
    return script_command


@pytest.fixture
def make_image(public):
    """make_image(*sources, name=, flags=) gives a small full-block image."""
    return lambda *sources, **options: vms.make_image(public.new_folder(), *sources, **options)


@pytest.fixture
def play(shared_daemon, real_vm, public, spawn):
    """play(source, options, count=, by=) samples a small image that prints `ready` and then runs for ever."""
    return scenes.player(shared_daemon, real_vm, public, spawn)


@pytest.fixture(scope="session")
def stand_in(public):
    """The program that imitates a Cog VM."""
    return public.copy(built("stand-in"))


@pytest.fixture
def start_stand_in(stand_in, spawn):
    """start_stand_in(*flags, user=, env=) gives the stand-in's Process once it runs its methods."""
    return lambda *arguments, **options: spawn([stand_in, *arguments], **options).wait_for("ready")
