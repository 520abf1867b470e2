"""What is true of the Cuis image."""

from support import vms
from support.paths import WORKLOADS
from support.processes import run

FIRST_CONTEXT = "[] in BlockClosure>>newProcess"
SCRIPT_METHOD = "UndefinedObject>>DoIt"


def reaches_first_context(stack):
    return stack[0] == FIRST_CONTEXT


def methods(vm, folder):
    """Every Class>>selector of the image, by the image's own account, and the method that a script becomes."""
    listing = run(vms.file_command(vm, folder, WORKLOADS / "list-methods.st"), text=False).stdout
    return {*listing.decode("latin-1").splitlines(), SCRIPT_METHOD}
