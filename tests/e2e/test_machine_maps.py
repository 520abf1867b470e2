"""A sample of what bench/machine-map checks in full: our map of jitted methods against the VM's own."""

from rig import host, machine_maps
from support.scenes import needs_jit


@needs_jit
def test_the_map_from_machine_code_agrees_with_the_vm(real_vm, public):
    found = machine_maps.check(host.Workspace(public.new_folder()), real_vm, methods=500, steps=10000)
    assert found["methods"] > 500 and found["not_copied"] == 0
    assert found["embedded_blocks"]["checked"] + found["full_blocks"] > 50
    for kind in ("pc_data", "embedded_blocks", "selectors", "instructions"):
        assert found[kind]["wrong"] == found[kind]["unknown"] == 0, (kind, found)
    assert min(found[kind]["checked"] for kind in ("pc_data", "selectors", "instructions")) > 1000, found
    receivers = found["receivers"]
    assert receivers["wrong"] == 0 and receivers["unknown"] < receivers["checked"] / 2, receivers
