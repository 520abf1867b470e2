"""Methods that nest what compilers inline in any way, with a word a line. Their few selectors are also hidden ones."""

import itertools
import random

# E is an expression, B a block's statements, and N a new name.
EXPRESSIONS = [
    "E size", "E + E", "E <= E", "E = E", "E == nil", "E at: E put: E", "E new: E", "E size ; + E ; yourself",
    "a := E", "b := E", "v := E", "{ E . E }", "{ }", "{ E . 2 . 3 . 4 . 5 . 6 . 7 . 8 . E }",
    "[ B ] value", "x do: [ :N | B ]", "x at: [ ] put: [ 1 ]", "1 to: 2 do: [ :N | B ]",
    "E ifTrue: [ B ]", "E ifFalse: [ B ]", "E and: [ B ]", "E or: [ B ]", "E ifTrue: x",
    "E ifTrue: [ B ] ifFalse: [ B ]", "E ifFalse: [ B ] ifTrue: [ B ]", "E ifTrue: [ B ] ; yourself",
    "E ifNil: [ B ]", "E ifNotNil: [ B ]", "E ifNotNil: [ :N | B ]",
    "E ifNil: [ B ] ifNotNil: [ :N | B ]", "E ifNotNil: [ B ] ifNil: [ B ]",
    "[ B ] whileTrue: [ B ]", "[ B ] whileFalse", "[ B ] repeat", "E timesRepeat: [ B ]",
    "E to: E do: [ :N | B ]", "E to: E by: -1 do: [ :N | B ]", "E to: E by: x do: [ :N | B ]",
    "E caseOf: { [ E ] -> [ B ] . [ 2 ] -> [ B ] }", "E caseOf: { [ 1 ] -> [ B ] } otherwise: [ B ]",
]
STATEMENTS = ["", "E", "E", "E", "E . E", "^ E", "E . ^ E", "| N | E"]
# Pharo takes a block that starts with a literal for a constant, whatever follows.
LEAVES = ["a", "b", "v", "x", "self"]
# Cuis ignores these.
OPTIONS = ["", "", "<compilerOptions: #(+ optionCleanBlockClosure)>", "<compilerOptions: #(+ optionInlineNone)>"]


def texts(count: int, seed: int = 1) -> list[str]:
    chance, names = random.Random(seed), itertools.count()

    def expand(word: str, depth: int) -> list[str]:
        if word == "E" and (depth == 0 or chance.random() < 0.3):
            return [chance.choice(LEAVES)]
        if word == "E":
            return ["(", *spell(chance.choice(EXPRESSIONS), depth - 1), ")"]
        if word == "B":
            return spell(chance.choice(STATEMENTS), depth)
        return [word.replace("N", f"t{next(names)}") if word in ("N", ":N") else word]

    def spell(form: str, depth: int) -> list[str]:
        return [each for word in form.split() for each in expand(word, depth)]

    return ["\n".join([f"m{number}: x {chance.choice(OPTIONS)} | a b |", *spell("E . E . ^ E", 3)])
            for number in range(count)]
