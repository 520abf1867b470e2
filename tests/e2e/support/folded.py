"""Folded stacks (the `raw` format), parsed strictly."""

import re
from collections import Counter

_METHOD = re.compile(r"(?:\[\] in )?((?:an? )?[^\s<>:()]+(?: class)?>>.+)")


def method_of(frame):
    """`Class>>selector` for a Smalltalk method or block, and None for any other frame."""
    match = _METHOD.fullmatch(frame)
    return match and match[1]


def has_run(stack, *frames):
    """Whether the frames follow each other directly, somewhere in the stack."""
    return any(stack[start:start + len(frames)] == frames for start in range(len(stack)))


class Folded:
    """`stacks` maps a tuple of frames, the root first, to its count."""

    def __init__(self, text=""):
        self.stacks = Counter()
        assert not text or text.endswith("\n"), "the last line is cut short"
        for line in text.split("\n")[:-1]:
            match = re.fullmatch(r"(.+) (\d+)", line)
            assert match, f"not a folded stack: {line!r}"
            stack = tuple(match[1].split(";"))
            assert all(stack), f"a frame has no name: {line!r}"
            self.stacks[stack] += int(match[2])

    @property
    def total(self):
        return sum(self.stacks.values())

    @property
    def frames(self):
        return {frame for stack in self.stacks for frame in stack}

    @property
    def methods(self):
        return {method_of(frame) for frame in self.frames} - {None}

    def where(self, predicate):
        """The stacks for which `predicate(stack)` holds."""
        subset = Folded()
        subset.stacks.update({stack: count for stack, count in self.stacks.items() if predicate(stack)})
        return subset

    def count(self, *frames):
        """The samples in which these frames follow each other directly."""
        return self.where(lambda stack: has_run(stack, *frames)).total

    def share(self, *frames):
        assert self.total, "the profile is empty"
        return self.count(*frames) / self.total

    def __repr__(self):
        lines = [f"{count:6} {';'.join(stack)}" for stack, count in self.stacks.most_common(12)]
        return "\n".join([f"{self.total} samples; the commonest stacks:", *lines])
