"""Small programs that hold a real VM in one state."""

import functools
import shutil

import pytest

from support import vms
from support.paths import built

JITTED, INTERPRETED, SMALL_CODE_ZONE = (), ("-cogmaxlits", "0"), ("-codesize", "64k")
needs_jit, needs_opensmalltalk = pytest.mark.vm_that("has_jit"), pytest.mark.vm_that("is_opensmalltalk")
needs_cuis, needs_pharo_12 = pytest.mark.vm_that("runs_cuis"), pytest.mark.vm_that("runs_pharo_12")
both_ways = pytest.mark.parametrize("options", [pytest.param(JITTED, id="jitted", marks=needs_jit),
                                                pytest.param(INTERPRETED, id="interpreted")])


def unsent_on(vm):
    """The Stack VM indexes an Array from a cache of its own, without a send."""
    return () if vm.has_jit else ("Object>>at:", "Object>>at:put:")


@functools.cache
def _compiled(public, source, *flags):
    return vms.make_image(public.new_folder(), source, flags=flags)


def player(shared_daemon, real_vm, public, spawn):
    def play(source, options=JITTED, count=1500, daemon=shared_daemon, **query):
        image = _compiled(public, source, *real_vm.image_flags(options))
        command = real_vm.command(shutil.copy(image, public.new_folder()), options=options)
        vm = spawn(command, env={"LD_LIBRARY_PATH": built("DetourPlugin").parent}).wait_for("ready")
        try:
            daemon.wait_for_uprobes(vm.pid)
            recording = daemon.start_recording(pid=vm.pid, rate=7919)
            profile = recording.wait_for_samples(count).stop(**query)
            recording.delete()  # or the tests that share the daemon would reach its limit
            return profile
        finally:
            assert vm.poll() is None, vm.output()
            vm.kill()

    return play
