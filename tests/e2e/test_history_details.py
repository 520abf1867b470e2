"""Receivers, blocks, lines and source from history. tests/unit/store has the store's own cases."""

import shutil
import subprocess

from support import vms
from support.folded import Folded
from support.processes import PATIENCE

# The second version has one more line before its loop.
SOURCES = ["lastNight\n\t^#(1 2) inject: ([0] value) into: [:a :b | | sum |\n"
           f"{comment}\t\tsum := 0. 1 to: 100000 do: [:i | sum := sum + 1]. sum]"
           for comment in ("", '\t\t"<b>changed</b>"\n')]
AUTHOR = "Utilities classPool at: #AuthorName put: 'st-spy'; at: #AuthorInitials put: 'st'."
# It runs for a number of rounds, so that a busy host gives no fewer samples.
VERSION = "Integer compile: '{}' classified: 'test'. {} timesRepeat: [7 lastNight]."


def test_both_versions_of_a_method_outlast_the_vm_its_files_and_the_daemon(start_daemon, real_vm, public, spawn,
                                                                           user, other_user):
    daemon = start_daemon("--rate", "499")
    folder = public.new_folder()
    script = AUTHOR * real_vm.runs_cuis + "say value: 'ready'. StdIOReadStream stdin next." + \
        " ".join(VERSION.format(source, 800 if real_vm.has_jit else 50) for source in SOURCES)
    vm = spawn(vms.script_command(real_vm, folder, script, user=user), user=user, stdin=subprocess.PIPE, cwd=folder)
    vm_id = daemon.wait_for_vm(vm.wait_for("ready").pid)["id"]
    vm.stdin.write(b"g")
    vm.stdin.flush()
    assert vm.wait(PATIENCE) == 0
    assert daemon.stop() == 0
    shutil.rmtree(folder)
    daemon.start_again()

    def ask(route, asker=user, **query):
        return daemon.http_as(asker).get(f"/api/v1/{route}", vm=vm_id, last="1h", **query)

    plain = Folded(ask("profile", format="raw").ok().text)
    detailed = Folded(ask("profile", format="raw", detail="all").ok().text)
    assert detailed.total == plain.total
    hot = [detailed.count(f"[2] in SmallInteger(Integer)>>lastNight (line {line})") for line in (3, 4)]
    assert min(hot) > 0 and sum(hot) > 0.8 * plain.count("[] in Integer>>lastNight")
    assert detailed.count("SmallInteger(Integer)>>lastNight") >= sum(hot)

    annotation = ask("annotate", method_="Integer>>lastNight").ok().json()
    assert annotation["has_only_innermost_lines"]
    assert [receiver["class"] for receiver in annotation["receivers"]] == ["SmallInteger"]
    hottest_lines = {version["source"]: max(version["lines"], key=lambda line: line["own"])["line"]
                     for version in (annotation, *annotation["other_versions"]) if version["lines"]}
    assert hottest_lines == dict(zip(SOURCES, (3, 4)))
    assert ask("annotate", other_user, method_="Integer>>lastNight").status == 404
