"""Small programs that hold a real VM in one state."""

import functools
import shutil

import pytest

from support import vms
from support.paths import built

JITTED, INTERPRETED, SMALL_CODE_ZONE = (), ("-cogmaxlits", "0"), ("-codesize", "64k")
both_ways = pytest.mark.parametrize("options", [JITTED, INTERPRETED], ids=["jitted", "interpreted"])


@functools.cache
def _compiled(public, source):
    return vms.make_image(public.new_folder(), source)


def player(shared_daemon, real_vm, public, spawn):
    def play(source, options=JITTED, count=1500, daemon=shared_daemon, **query):
        command = real_vm.command(shutil.copy(_compiled(public, source), public.new_folder()), options=options)
        vm = spawn(command, env={"LD_LIBRARY_PATH": built("DetourPlugin").parent}).wait_for("ready")
        try:
            recording = daemon.start_recording(pid=daemon.wait_for_vm(vm.pid)["pid"], rate=7919)
            return recording.wait_for_samples(count).stop(**query)
        finally:
            assert vm.poll() is None, vm.output()
            vm.kill()

    return play
