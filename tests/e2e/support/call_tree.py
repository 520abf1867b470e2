"""The calls that a program can make, against which every sample of it is judged."""

from support.folded import has_run, method_of

MAIN = ("UndefinedObject>>startUp", "Main>>main")


def smalltalk_frames(stack):
    return tuple(frame for frame in stack if method_of(frame) or frame.startswith("Cog PIC "))


def is_marked(stack):
    return any(frame.startswith(("[incomplete: ", "[truncated]", "[lost]")) for frame in stack)


class CallTree:
    """A line for each call, indented under its caller. A `?` marks one that need not show. Siblings that call nothing
    may share a line, with commas between them."""

    def __init__(self, text, root=MAIN):
        self.possible = {root[:length] for length in range(1, len(root) + 1)}
        self.required = set()
        callers = [(-1, root)]
        for line in filter(str.strip, text.splitlines()):
            indent = len(line) - len(line.lstrip())
            while callers[-1][0] >= indent:
                callers.pop()
            for frame in line.strip().split(", "):
                stack = (*callers[-1][1], frame.removeprefix("?"))
                self.possible.add(stack)
                if not frame.startswith("?"):
                    self.required.add(stack)
            callers.append((indent, stack))

    def allows(self, stack):
        frames = smalltalk_frames(stack)
        if not is_marked(stack):
            return not frames or frames in self.possible
        # Frames are missing at each mark, and those between two marks must still follow each other.
        runs = [[]]
        for frame in stack:
            runs[-1] += smalltalk_frames([frame])
            runs += [[]] * is_marked([frame])
        return all(any(has_run(possible, *run) for possible in self.possible) for run in runs)

    def check(self, profile, whole=0.97, unsent=()):
        """`unsent` are methods that need not show on this VM."""
        wrong = profile.where(lambda stack: not self.allows(stack))
        assert wrong.total == 0, wrong
        seen = {smalltalk_frames(stack) for stack in profile.stacks}
        required = {call for call in self.required if call[-1] not in unsent}
        assert {call for call in required if not any(call == stack[:len(call)] for stack in seen)} == set()
        lacking = profile.where(lambda stack: is_marked(stack) or not smalltalk_frames(stack) and not in_thread(stack))
        print(f"whole: {1 - lacking.total / profile.total:.2%} of {profile.total}")
        assert lacking.total <= (1 - whole) * profile.total, lacking


def in_thread(stack):
    """The heartbeat thread runs no Smalltalk."""
    return "beatStateMachine" in stack


def check_roots(profile, root):
    """Nearly all stacks begin at that frame, but for the heartbeat's and those that load the image. The share of
    these two grows with the machine's load."""
    own = profile.where(lambda stack: not in_thread(stack) and not any(name.startswith("readImage") for name in stack))
    others = own.where(lambda stack: stack[0] != root)
    assert others.total < 0.03 * own.total and own.total > 0.8 * profile.total, others
