"""Hosts that restrict perf events, or lock the kernel down. The daemon works there, or names the cause."""

import pytest

import programs

CAP_SYS_ADMIN = 21
NO_UPROBES = "no-uprobes = true"
LOCKED_DOWN = "kernel lockdown is at 'confidentiality'"


@pytest.fixture
def set_paranoia(guest):
    def set_paranoia(level):
        guest.run(f"echo {level} >/proc/sys/kernel/perf_event_paranoid")

    assert guest.run("cat /proc/sys/kernel/perf_event_paranoid").stdout == "3\n"
    yield set_paranoia
    set_paranoia(3)


def check_each_mode(service, pid):
    programs.check_busy(service.record(pid))
    assert service.record(pid, options="--mode wall").count("__schedule_[k]")
    assert service.record(pid, options="--mode alloc").count("Main>>allocate")
    assert "Main>>main" in service.ask(f"dump --pid {pid}").stdout


def test_without_uprobes_admin_is_kept_only_where_timers_need_it(service, start, set_paranoia):
    pid = start(programs.command("Cog", "busy"))
    check_each_mode(service.restart(NO_UPROBES), pid)
    assert service.has_capability(CAP_SYS_ADMIN) and "kernel.perf_event_paranoid" in service.log()

    set_paranoia(2)
    programs.check_busy(service.restart(NO_UPROBES).record(pid))
    assert not service.has_capability(CAP_SYS_ADMIN) and "paranoid" not in service.log()


def test_a_unit_without_admin_is_told_of_the_setting(service):
    assert "kernel.perf_event_paranoid" in service.refusal(NO_UPROBES, "CapabilityBoundingSet=~CAP_SYS_ADMIN")


def test_a_setting_that_is_raised_later_is_given_as_the_reason(service, start, set_paranoia):
    set_paranoia(2)
    service.restart(NO_UPROBES)
    earlier = start(programs.command("Cog", "busy"))
    programs.check_busy(service.record(earlier))
    set_paranoia(3)
    later = start(programs.command("Cog", "busy"))
    for arguments in (f"--pid {later}", f"--pid {earlier} --mode alloc"):
        result = service.ask(f"record {arguments} --duration 1 --format raw --output -", check=False)
        assert result.returncode and "kernel.perf_event_paranoid is now 3" in result.stderr, result


def test_each_level_of_lockdown(guest, service, start):
    """It comes last, since the level can only rise. All other tests run without lockdown."""
    def lock(level):
        guest.run(f"echo {level} >/sys/kernel/security/lockdown")

    assert "[none]" in guest.run("cat /sys/kernel/security/lockdown").stdout
    pid = start(programs.command("Cog", "busy"))
    lock("integrity")
    check_each_mode(service.restart(), pid)
    assert "warning" not in service.log()

    # What is loaded goes on working, also for a new VM.
    service.restart()
    guest.run(f"kill {pid}")
    lock("confidentiality")
    pid = start(programs.command("Cog", "busy"))
    programs.check_busy(service.record(pid))
    assert "Main>>main" in service.ask(f"dump --pid {pid}").stdout
    assert "warning" not in service.log()
    wall, alloc = (service.ask(f"record --pid {pid} --mode {mode} --duration 2 --format raw --output -", check=False)
                   for mode in ("wall", "alloc"))
    assert wall.returncode and LOCKED_DOWN in wall.stderr, wall
    # Linux 6.12 still loads this program, and 6.1 does not.
    assert (LOCKED_DOWN in alloc.stderr) if alloc.returncode else ("Main>>allocate" in alloc.stdout), alloc

    assert LOCKED_DOWN in service.refusal()
    guest.run("umount /sys/kernel/security")
    assert LOCKED_DOWN in service.refusal()
