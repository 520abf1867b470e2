"""Programs whose stacks are known, for tests about the process around a VM and not about the VM itself."""

from support.folded import method_of


def stand_in_stacks(name="StandIn"):
    """The Smalltalk stacks in which the stand-in spends its time, as tests/standin/program.h draws them."""
    work = (f"{name} class>>start", f"{name}>>run", f"{name}>>crossPage", f"{name}>>work")
    return [
        (*work, f"{name}>>evaluate", f"[] in {name}>>work", f"{name}>>spin"),
        (*work, f"{name} class>>count"),
        (*work, f"{name}>>checksum"),
        ("StandInHelper>>help", f"{name}>>spin"),
    ]


def smalltalk_part(stack):
    return tuple(frame for frame in stack if method_of(frame))


def _check_stacks(profile, expected):
    possible = {stack[:length] for stack in expected for length in range(len(stack) + 1)}
    # A page that is not in memory, as just after a fork, leaves only the inner frames, under a mark.
    cut = {stack for stack in profile.stacks if stack[0] == "[incomplete: unreadable memory]"}
    inner_parts = {stack[start:] for stack in possible for start in range(len(stack) + 1)}
    assert {smalltalk_part(stack) for stack in cut} - inner_parts == set()
    assert {smalltalk_part(stack) for stack in profile.stacks.keys() - cut} - possible == set(), profile
    for stack in expected:
        assert profile.count(*stack), f"{stack} is missing from {profile}"
    rooted = profile.where(lambda stack: method_of(stack[0]))
    assert rooted.total >= 0.9 * profile.total, profile.where(lambda stack: not method_of(stack[0]))


def check_stand_in(profile, name="StandIn"):
    _check_stacks(profile, stand_in_stacks(name))
    assert profile.count(f"{name}>>checksum", "primitiveStandInChecksum", "stir"), profile


class StandIn:
    check = staticmethod(check_stand_in)
    arguments = ()
    has_uprobes = False

    def __init__(self, executable):
        self.executable = executable


class Real:
    """A real VM, without its launcher script, so that a test can move or change the executable."""

    SOURCE = """Object subclass: Main [
        main [ System printLine: 'ready'. [true] whileTrue: [self count. self allocate] ]
        count [ 1 to: 100000 do: [:i | i] ]
        allocate [ 1 to: 20 do: [:i | ByteArray new: 50000] ]
    ]"""
    has_uprobes = True

    def __init__(self, vm, image):
        self.executable = vm.executable
        self.arguments = ("-plugins", self.executable.parent, *vm.flags(), image)

    @staticmethod
    def check(profile):
        main = ("UndefinedObject>>startUp", "Main>>main")
        assert profile.count(*main, "Main>>count"), profile
        assert profile.count(*main, "Main>>allocate", "Behavior>>new:", "primitiveNewWithArg"), profile
        assert profile.share(*main) >= 0.9, profile

    @classmethod
    def check_without_uprobes(cls, profile):
        """For a VM that has none, or may not have them yet: its compactions are then marked as incomplete."""
        cls.check(profile.where(lambda stack: stack[0] != "[incomplete: heap compaction]"))
