"""What is true of the Cuis image."""

from support import vms
from support.paths import WORKLOADS
from support.processes import run

FIRST_CONTEXT = "[] in BlockClosure>>newProcess"
SCRIPT_METHOD = "UndefinedObject>>DoIt"


def reaches_first_context(stack):
    return stack[0] == FIRST_CONTEXT


def file_command(vm, folder, script, *arguments, options=()):
    """The command that runs a script file, as it is, in a copy of Cuis."""
    return vm.command(vms.copy_image("Cuis", folder), "-s", script, *arguments, options=options)


def methods(vm, folder):
    """Every Class>>selector of the image, by the image's own account, and the method that a script becomes."""
    listing = run(file_command(vm, folder, WORKLOADS / "list-methods.st"), text=False).stdout
    return {*listing.decode("latin-1").splitlines(), SCRIPT_METHOD}
