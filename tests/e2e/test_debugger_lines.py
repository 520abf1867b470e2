"""A sample of what bench/lines checks in full: our lines against those of the image's own debugger."""

from rig import debugger_lines, host, random_methods

KINDS = ("send", "branch", "store", "return", "block")


def test_the_methods_of_an_image_have_the_lines_of_its_debugger(real_vm, public):
    tally = debugger_lines.compare(host.Workspace(public.new_folder()), real_vm, stride=40)
    assert tally.wrong.total() == 0, tally.remarks
    for kind in KINDS + ("hidden",) * real_vm.runs_cuis:
        assert tally.compared[kind] >= 0.99 * tally.total[kind] > 0, (kind, tally.refused, tally.remarks)


def test_random_methods_have_the_lines_of_the_debugger(real_vm, public):
    tally = debugger_lines.compare(host.Workspace(public.new_folder()), real_vm, texts=random_methods.texts(100))
    assert tally.methods > 90 and not tally.refused
    assert tally.wrong.total() == 0, tally.remarks
    assert tally.given["send"] >= 0.99 * tally.total["send"] > 0, tally.remarks
