"""The fixtures themselves: a test is worth no more than they are."""

import pytest

from support.browser import browse
from support.folded import Folded
from support.processes import run


def test_folded_stacks_are_counted_by_runs_of_frames():
    folded = Folded("A>>a;[] in B class>>b:;memcpy 3\nA>>a;std::vector<pair<int, int>>::at 1\nA>>a;x 7 2\n")
    assert folded.total == 6
    assert folded.count("A>>a", "[] in B class>>b:") == 3
    assert folded.count("A>>a", "memcpy") == 0
    assert folded.count("x 7") == 2
    assert folded.methods == {"A>>a", "B class>>b:"}


@pytest.mark.parametrize("text", ["a;b\n", "a;;b 1\n", "a 1", " 1\n"])
def test_malformed_folded_stacks_are_refused(text):
    with pytest.raises(AssertionError):
        Folded(text)


def test_an_error_in_a_cuis_script_ends_the_vm(real_vm, cuis_command, user):
    result = run(cuis_command(real_vm, "say value: (6 * 7) printString. nil foo", user=user), user=user, check=False)
    assert result.stdout.startswith("42\nerror: ")
    assert result.returncode == 70


def test_a_made_image_runs(real_vm, make_image):
    image = make_image("Object subclass: Main [ main [ System printLine: 5 factorial printString ] ]")
    assert run(real_vm.command(image)).stdout == "120\n"


def test_an_error_in_a_page_fails_the_test(tmp_path):
    page = tmp_path / "page.html"
    page.write_text("<button onclick='missing()'>go</button>")
    with pytest.raises(AssertionError, match="missing is not defined"):
        browse(page, "await page.getByText(args.label).click(); await page.title();", label="go")
