"""The .deb and `meson install`, from a fresh clone of the last commit, each on a scratch view of this machine."""

import contextlib
import json
import re
import shutil

import pytest

from support.folded import Folded
from support.paths import BUILD, ROOT
from support.processes import only_child, run
from support.scratch_host import ScratchHost
from support.subjects import Real
from support.users import require_root

BUILD_PATIENCE = 900
# The triggers are other packages' own, such as the index of all manual pages.
DPKG = ("dpkg", "--no-triggers", "--force-unsafe-io")
COUNTING = """Object subclass: Main [
    main [ System printLine: 'ready'. [true] whileTrue: [self count] ]
    count [ 1 to: 100000 do: [:i | i] ]
]"""


@pytest.fixture(scope="module")
def clone(public):
    require_root()
    if not (ROOT / ".git").exists():
        pytest.skip("NOT A GIT CHECKOUT, so there is nothing to clone")
    folder = public.new_folder() / "clone"
    run(["git", "-c", "safe.directory=*", "clone", "--quiet", ROOT, folder])
    (folder / "node_modules").symlink_to(ROOT / "node_modules")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def package(clone, public):
    run([clone / "packaging/build-deb", "--no-setup"], timeout=BUILD_PATIENCE)
    (built,) = clone.glob("build-deb/st-spy_*.deb")
    return public.copy(built)


@pytest.fixture
def host(public, cleanup):
    return cleanup.enter_context(contextlib.closing(ScratchHost(public.new_folder())))


@pytest.fixture
def busy_vm(any_real_vm, make_image, spawn, user):
    """Another user's, in a folder that is closed to the rest, so that recording it takes the capabilities."""
    subject = Real(any_real_vm, make_image(Real.SOURCE))
    executable = shutil.copy(subject.executable, user.home)
    user.home.chmod(0o700)
    return lambda: spawn([executable, *subject.arguments], user=user).wait_for("ready")


@pytest.fixture
def calm_vm(any_real_vm, make_image, spawn, user):
    """Under strace, the daemon is too slow to read a heap between the busy VM's collections. This one has none."""
    return lambda: spawn(any_real_vm.command(make_image(COUNTING)), user=user).wait_for("ready")


def settings_of(unit):
    return dict(re.findall(r"^(\w+)=(.*)$", unit.read_text(), re.MULTILINE))


def as_the_unit_runs(unit, without=""):
    """Its capabilities, folders and read-only file system, without systemd."""
    settings = settings_of(unit)
    capabilities = "".join(f",+{name[4:].lower()}" for name in settings["CapabilityBoundingSet"].split()
                           if name != without)
    script = f"""set -e
        for folder in /run/{settings["RuntimeDirectory"]} /var/lib/{settings["StateDirectory"]}; do
            mkdir -p $folder; mount --bind $folder $folder
        done
        chmod {settings["StateDirectoryMode"]} $folder
        for folder in / /usr /etc /var /run; do mount -o remount,bind,ro $folder; done
        exec setpriv --no-new-privs --inh-caps=-all --bounding-set=-all{capabilities} "$@" """
    return ["unshare", "--mount", "sh", "-c", script, "-"], settings["ExecStart"].split()


def check_page(host):
    def get(path):
        return host.run("curl", "--fail", "--silent", "--noproxy", "*", f"http://127.0.0.1:8710/{path}",
                        text=False).stdout

    assert get("") == (BUILD / "web/site/index.html").read_bytes()
    files = [path for path in (BUILD / "web/site").rglob("*") if path.is_file()]
    assert len(files) > 5
    for path in files:
        assert get(path.relative_to(BUILD / "web/site")) == path.read_bytes(), path


def record(host, vm, *options):
    return Folded(host.run("st-spyctl", "record", "-p", vm.pid, "-d", "1", "-f", "raw", "-o", "-", *options).stdout)


def check_recording(host, vm):
    Real.check(record(host, vm))


def check_other_modes(host, vm):
    """These attach programs and set watchpoints after the daemon has given up its capabilities."""
    wall = record(host, vm, "--mode", "wall")
    assert wall.count("Main>>count") and wall.count("__schedule_[k]"), wall
    assert record(host, vm, "--mode", "wall", "--by", "process").count("Main>>count", "[running]")
    allocations = record(host, vm, "--mode", "alloc")
    assert allocations.count("Main>>allocate") and not allocations.count("Main>>count"), allocations


def check_heap(host, vm):
    classes = json.loads(host.run("st-spyctl", "heap", "-p", vm.pid, "--json").stdout)["classes"]
    assert [each["instances"] for each in classes if each["name"] == "Main"] == [1]


def check_manual(host, prefix):
    commands = re.findall(r"^  (\w+)  ", host.run("st-spyctl", "--help").stdout, re.MULTILINE)
    helps = {"1/st-spyctl.1": [["st-spyctl", command] for command in commands], "8/st-spyd.8": [["st-spyd"]]}
    for name, programs in helps.items():
        (page,) = host.path(f"{prefix}/share/man").glob(f"man{name}*")
        text = re.sub(r".\x08", "", run(["mandoc", "-W", "warning", "-T", "ascii", "-O", "width=200", page]).stdout)
        for program in programs:
            assert set(host.run(*program, "--help").stdout.split()) - set(text.split()) == {"Usage:"}, program
    for pattern in ("bash-completion/completions/st-spyctl", "zsh/*/_st-spyctl", "fish/*/st-spyctl.fish"):
        (script,) = host.path(f"{prefix}/share").glob(pattern)
        assert script.read_text() == host.run("st-spyctl", "completions", re.match(r"\w+", pattern)[0]).stdout


def check_unit(host, unit):
    result = host.run("systemd-analyze", "verify", unit)
    assert "st-spyd" not in result.stdout + result.stderr


def allowed_system_calls(words):
    allowed = {word for word in words if not word.startswith("@")}
    groups = sorted(set(words) - allowed)
    listing = run(["systemd-analyze", "syscall-filter", *groups]).stdout if groups else ""
    return allowed | (allowed_system_calls(re.findall(r"^ +(@?[\w-]+)$", listing, re.MULTILINE)) if groups else set())


def test_the_deb_serves_and_records_within_its_unit(package, clone, host, spawn, busy_vm, calm_vm, public):
    unit = "/usr/lib/systemd/system/st-spyd.service"
    host.hide(clone, BUILD, ROOT)
    host.run(*DPKG, "--path-include=*", "--install", package, timeout=BUILD_PATIENCE)
    assert host.path("/etc/systemd/system/multi-user.target.wants/st-spyd.service").is_symlink()
    check_unit(host, unit)
    check_manual(host, "/usr")

    confinement, command = as_the_unit_runs(host.path(unit))
    trace = public.new_folder() / "calls"
    # strace stays outside the confinement, and counts from the daemon's start.
    traced = spawn([*host.prefix, "strace", "-f", "-qq", "-o", trace, *confinement, *command]).wait_for("ready on")
    check_page(host)
    vm = busy_vm()
    check_recording(host, vm)
    check_other_modes(host, vm)
    assert json.loads(host.run("st-spyctl", "status", "--json").stdout)["uprobes"]
    assert "Main>>count" in host.run("st-spyctl", "record", "-p", vm.pid, "--last", "1m", "-f", "raw", "-o", "-").stdout
    vm.close()
    vm = calm_vm()
    check_heap(host, vm)
    assert "Main>>main" in host.run("st-spyctl", "dump", "-p", vm.pid).stdout
    run(["kill", only_child(traced.pid)])
    assert traced.wait(60) == 0, traced.output()

    calls = trace.read_text().split(f'execve("{command[0]}"')[1]
    used = set(re.findall(r"^\d+ +(\w+)\(", calls, re.MULTILINE))
    settings = settings_of(host.path(unit))
    assert "bpf" in used and used - allowed_system_calls(settings["SystemCallFilter"].split()) == set()
    assert set(re.findall(r" socket\((\w+)", calls)) <= set(settings["RestrictAddressFamilies"].split())
    assert "PROT_WRITE|PROT_EXEC" not in calls
    # Each parser becomes `nobody`. strace splits a call in two lines if another comes between.
    assert "setresuid(65534, 65534, 65534" in calls
    assert set(re.findall(r"setresuid[( ].*= (-?\d+)", calls)) == {"0"}
    # systemd cannot see the mode that this call would give a file, so with that setting it refuses the call.
    assert "openat2" in used and "RestrictSUIDSGID" not in settings

    config = host.path("/etc/st-spy/st-spyd.conf")
    config.write_text("rate = 49\n")
    host.run(*DPKG, "--install", package, timeout=BUILD_PATIENCE)
    assert config.read_text() == "rate = 49\n" and host.path("/var/lib/st-spy/history.db").exists()
    host.run(*DPKG, "--purge", "st-spy", timeout=BUILD_PATIENCE)
    assert not any(host.path(path).exists() for path in ("/etc/st-spy", "/var/lib/st-spy", "/usr/bin/st-spyd"))


def test_the_deb_passes_lintian(package):
    result = run(["lintian", "--fail-on", "error,warning", package], check=False, timeout=BUILD_PATIENCE)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_debs_copyright_has_the_licence_of_each_library_of_the_page(package, tmp_path):
    run(["dpkg-deb", "--extract", package, tmp_path])
    text = (tmp_path / "usr/share/doc/st-spy/copyright").read_text()
    modules = ROOT / "node_modules"
    licences = [ROOT / "LICENSE", modules / "speedscope/dist/release/source-code-pro.LICENSE.md",
                *(modules / name / "LICENSE" for name in ("speedscope", "uplot"))]
    assert [path.parent.name for path in licences if path.read_text().strip() not in text] == []


def test_the_default_config_shows_every_setting(st_spyd):
    flags = re.findall(r"^  --([\w-]+)", run([st_spyd, "--help"]).stdout, re.MULTILINE)
    keys = re.findall(r"^#([\w-]+) = ", (ROOT / "packaging/st-spyd.conf").read_text(), re.MULTILINE)
    assert sorted(keys) == sorted(flags[:flags.index("config")])


def test_meson_install_serves_and_records(package, clone, host, spawn, busy_vm, calm_vm):
    # The package's objects are used again, since a second build would take another minute.
    build = clone / "build-deb"
    run(["meson", "setup", "--reconfigure", "--prefix=/usr/local", "--sysconfdir=etc", build], cwd=clone)
    run(["ninja", "-C", build, "manual-and-completions", "web/site.stamp"], timeout=BUILD_PATIENCE)
    host.run("meson", "install", "-C", build, "--no-rebuild")

    # Every setting that the default file suggests is one that the daemon knows, and a second install keeps the file.
    config = host.path("/usr/local/etc/st-spy/st-spyd.conf")
    config.write_text(re.sub(r"^#(?=\w)", "", config.read_text(), flags=re.MULTILINE))
    assert "team-a" in host.run("st-spyd", "--config", "/usr/local/etc/st-spy/st-spyd.conf", "--check").stdout
    config.write_text("no-uprobes = true\n")
    host.run("meson", "install", "-C", build, "--no-rebuild")
    assert config.read_text() == "no-uprobes = true\n"

    host.hide(clone, BUILD, ROOT)
    unit = "/usr/local/lib/systemd/system/st-spyd.service"
    check_unit(host, unit)
    check_manual(host, "/usr/local")
    vm = busy_vm()
    check_recording(host, vm)  # with a private daemon

    confinement, command = as_the_unit_runs(host.path(unit), without="CAP_SYS_ADMIN")
    spawn([*host.prefix, *confinement, *command]).wait_for("ready on")
    check_page(host)
    check_recording(host, vm)
    check_other_modes(host, vm)
    check_heap(host, calm_vm())
