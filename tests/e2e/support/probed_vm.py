"""A real VM that compiles and runs a method of known lines when it is told to, and otherwise waits."""

import os
import re
import subprocess

from rig import images
from support import vms

SECRET = "a comment of the user"

# Each compilation adds a line before the first statement, so the Nth version sends inject:into: in line N + 2.
_STATEMENTS = """| version compile run count command |
{author}
Integer compile: 'probeLeaf | sum | sum := 0. 1 to: 100000 do: [:i | sum := sum + i]. ^sum' classified: 'probe'.
version := 0.
compile := [version := version + 1.
    Integer compile: 'probe
    "{secret}"', (String new: version withAll: 10 asCharacter), '    ^#(1 2) inject: 0 into: [:a :b |
        self probeLeaf]' classified: 'probe'].
run := [| end | end := Time localMillisecondClock + 30. 20 timesRepeat: [7 probe].
    [Time localMillisecondClock < end] whileTrue: [7 probe]].
compile value. run value. count := 0.
[say value: 'done ', count printString, '.'. count := count + 1.
    (command := StdIOReadStream stdin next) notNil and: [command ~= $q]]
    whileTrue: [
        command = $c ifTrue: [compile value].
        command = $r ifTrue: [run value].
        command = $s ifTrue: [{save_as}]]"""

_CUIS_AUTHOR = "Utilities classPool at: #AuthorName put: 'st-spy'; at: #AuthorInitials put: 'st'."
# Its own "save as" up to the snapshot, which does not come back to a script.
_CUIS_SAVE_AS = """| old | old := Smalltalk currentChangesName. Smalltalk closeSourceFiles.
    FileIOAccessor default copy: old asFileEntry to: (Smalltalk fullNameForChangesNamed: 'other') asFileEntry.
    Smalltalk changeImageNameTo: (Smalltalk fullNameForImageNamed: 'other'); openSourceFiles"""


def prepare(vm, user):
    """Fills the user's home, and returns the command, which names the image by a relative path."""
    image = vms.copy_image(images.image_for(vm).stem, user.home)
    statements = _STATEMENTS.format(author=_CUIS_AUTHOR * vm.runs_cuis, secret=SECRET,
                                    save_as=_CUIS_SAVE_AS if vm.runs_cuis else "Smalltalk saveAs: 'other'")
    arguments = images.script_arguments(vm, user.home / "script.st", statements)
    for file in user.home.iterdir():
        os.chown(file, user.uid, user.gid)
    return vm.bare_command(image.name, *arguments)


def lines_of(profile, method):
    """What follows the method's name in its frames, but for its blocks': such as {"line 3"} or {"pc"}."""
    found = (re.fullmatch(rf"[\w(]+\)?>>{method} \((line \d+|pc)[ \d]*\)", frame) for frame in profile.frames)
    return {match[1] for match in found if match}


class ProbedVm:
    def __init__(self, daemon, spawn, command, user, **options):
        self._daemon, self._count = daemon, 0
        self.process = spawn(command, user=user, stdin=subprocess.PIPE, **options).wait_for("done 0.")
        daemon.wait_for_vm(self.process.pid)

    def do(self, commands):
        """c compiles the next version, r runs it, s saves the image under another name."""
        self.process.stdin.write(commands.encode())
        self.process.stdin.flush()
        self._count += len(commands)
        self.process.wait_for(f"done {self._count}.")

    def quit(self):
        self.process.stdin.write(b"q")
        self.process.stdin.flush()
        assert self.process.wait(60) == 0

    def start_recording(self, **parameters):
        return self._daemon.start_recording(**{"pid": self.process.pid, "rate": 4999, "detail": "line", **parameters})

    def record(self, commands="r", **parameters):
        """The profile of those commands, and the reasons that its notes give for frames without a line."""
        recording = self.start_recording(**parameters)
        self.do(commands)
        profile = recording.stop()
        reasons = re.findall(r"frames have no line, because ([^\n]+)\.", "\n".join(recording.notes()))
        recording.delete()
        return profile, reasons
