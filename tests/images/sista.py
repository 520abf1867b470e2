"""Compiles a parsed method to SistaV1 bytecodes, with a CompiledBlock for each real block."""

from __future__ import annotations

from dataclasses import dataclass

import spur
from spur import Obj
from syntax import Block, Method

SPECIAL_SELECTORS = (
    r"+ - < > <= >= = ~= * / \\ @ bitShift: // bitAnd: bitOr: at: at:put: size next nextPut: atEnd"
    r" == class ~~ value value: do: new new: x y"
).split()
CONSTANTS = {"self": 76, "super": 76, "true": 77, "false": 78, "nil": 79, "thisContext": 82}
RETURN_SELF, RETURN_TOP, BLOCK_RETURN, SEND_SPECIAL, POP, EXTEND_A, EXTEND_B = 88, 92, 94, 96, 216, 224, 225
PUSH_FIELD, PUSH_BINDING, PUSH_LITERAL, PUSH_TEMP, PUSH_ARRAY, SEND, SEND_SUPER = 226, 227, 228, 229, 231, 234, 235
JUMP, JUMP_TRUE, JUMP_FALSE, POP_INTO_TEMP, STORE_FIELD, STORE_TEMP = 237, 238, 239, 242, 243, 245
CALL_PRIMITIVE, PUSH_CLOSURE, PUSH_REMOTE, STORE_REMOTE = 248, 249, 251, 252
NAMED_PRIMITIVE = 117
SISTA_HEADER, HAS_PRIMITIVE, LARGE_FRAME = -(2**60), 1 << 16, 1 << 17


@dataclass(eq=False)
class Variable:
    owner: Code
    remote_index: int | None = None  # set for a temp that lives in its owner's temp vector


def names_in_closures(node, inside: bool = False) -> set[str]:
    """The variable names that occur in a real block below this node."""
    if isinstance(node, list):
        return set().union(*(names_in_closures(each, inside) for each in node))
    match node:
        case ("var", name):
            return {name} if inside else set()
        case ("set", name, value):
            return names_in_closures([("var", name), value], inside)
        case ("ret", value):
            return names_in_closures(value, inside)
        case ("block", block):
            return names_in_closures(block.body, True)
        case ("send", receiver, selector, args):
            parts = [receiver, *args]
            if is_inlined(receiver, selector, args):
                parts = [part[1].body if part[0] == "block" else part for part in parts]
            return names_in_closures(parts, inside)
    return set()


def is_inlined(receiver: tuple, selector: str, args: list) -> bool:
    if selector == "whileTrue:":
        return receiver[0] == args[0][0] == "block"
    if selector == "to:do:":
        return args[1][0] == "block"
    return selector in ("ifTrue:", "ifFalse:", "ifTrue:ifFalse:", "and:", "or:") and all(a[0] == "block" for a in args)


class Code:
    """One CompiledMethod or CompiledBlock under construction. A block copies all that its outer code
    shares: the arguments that closures name, and the vector of the temps that they name."""

    def __init__(self, world, fields: list[str], source: Block, outer: Code | None = None):
        self.world, self.fields, self.source = world, fields, source
        self.object = Obj(world.index_of("CompiledBlock" if outer else "CompiledMethod"), spur.METHOD)
        self.literals: list = []
        self.bytes = bytearray()
        self.closed_over = names_in_closures(source.body)
        self.scope: dict[str, Variable] = dict(outer.scope) if outer else {}
        self.scope.update({name: Variable(self) for name in source.args})
        self.frame: list = [self.scope[name] for name in source.args]
        self.shared: list = [self.scope[name] for name in source.args if name in self.closed_over]
        if outer:
            self.frame += outer.shared
            self.shared += outer.shared
        self.remote_count, self.vector_size_at = 0, None

    def emit(self, *values: int) -> None:
        self.bytes += bytes(values)

    def literal(self, value) -> int:
        if not any(each is value or (isinstance(value, int) and each == value) for each in self.literals):
            self.literals.append(value)
        return next(i for i, each in enumerate(self.literals) if each is value or each == value)

    def declare(self, name: str) -> None:
        variable = self.scope[name] = Variable(self)
        if name in self.closed_over:
            variable.remote_index, self.remote_count = self.remote_count, self.remote_count + 1
        else:
            self.frame.append(variable)

    def open_frame(self) -> None:
        if self.closed_over:
            self.frame.append(self)
            self.shared.append(self)
            self.vector_size_at = len(self.bytes) + 1
            self.emit(PUSH_ARRAY, 0, POP_INTO_TEMP, self.frame.index(self))
        for name in self.source.temps:
            self.declare(name)

    def finish(self, flags: int, last_literals: list) -> Obj:
        if self.vector_size_at is not None:
            self.bytes[self.vector_size_at] = self.remote_count
        literals = self.literals + [0] * (self.world.least_literals - len(self.literals)) + last_literals
        header = len(self.source.args) << 24 | len(self.frame) << 18 | LARGE_FRAME | flags | len(literals)
        self.object.slots, self.object.data = [SISTA_HEADER + header, *literals], bytes(self.bytes) + bytes(4)
        return self.object

    def access(self, name: str, store: bool) -> None:
        variable = self.scope.get(name)
        if variable and variable.remote_index is not None:
            self.emit(STORE_REMOTE if store else PUSH_REMOTE, variable.remote_index, self.frame.index(variable.owner))
        elif variable:
            self.emit(STORE_TEMP if store else PUSH_TEMP, self.frame.index(variable))
        elif name in self.fields:
            self.emit(STORE_FIELD if store else PUSH_FIELD, self.fields.index(name))
        elif store:
            raise SystemExit(f"cannot assign to {name}")
        elif name in CONSTANTS:
            self.emit(CONSTANTS[name])
        else:
            self.emit(PUSH_BINDING, self.literal(self.world.binding(name)))

    def jump(self, kind: int) -> int:
        self.emit(EXTEND_B, 0, kind, 0)
        return len(self.bytes)

    def aim(self, jump: int, target: int | None = None) -> None:
        distance = (len(self.bytes) if target is None else target) - jump
        self.bytes[jump - 3], self.bytes[jump - 1] = distance >> 8 & 255, distance & 255

    def sequence(self, body: list) -> None:
        for index, statement in enumerate(body or [("var", "nil")]):
            if index:
                self.emit(POP)
            self.node(statement)

    def inline(self, node: tuple) -> None:
        if node[0] != "block":
            return self.node(node)
        for name in node[1].temps:
            self.declare(name)
        self.sequence(node[1].body)

    def node(self, node: tuple) -> None:
        match node:
            case ("lit", value):
                self.emit(PUSH_LITERAL, self.literal(self.world.literal(value)))
            case ("var", name):
                self.access(name, store=False)
            case ("set", name, value):
                self.node(value)
                self.access(name, store=True)
            case ("ret", value):
                self.node(value)
                self.emit(RETURN_TOP)
            case ("block", block):
                self.closure(block)
            case ("send", receiver, selector, args) if is_inlined(receiver, selector, args):
                self.control(receiver, selector, args)
            case ("send", receiver, selector, args):
                self.send(receiver, selector, args)

    def send(self, receiver: tuple, selector: str, args: list) -> None:
        for part in (receiver, *args):
            self.node(part)
        to_super = receiver == ("var", "super")
        if selector in SPECIAL_SELECTORS and not to_super:
            return self.emit(SEND_SPECIAL + SPECIAL_SELECTORS.index(selector))
        index = self.literal(self.world.symbol(selector))
        if index >= 32:
            self.emit(EXTEND_A, index >> 5)
        self.emit(SEND_SUPER if to_super else SEND, (index & 31) << 3 | len(args))

    def closure(self, block: Block) -> None:
        inner = Code(self.world, self.fields, block, self)
        inner.open_frame()
        inner.sequence(block.body)
        inner.emit(BLOCK_RETURN)
        for copied in self.shared:
            self.emit(PUSH_TEMP, self.frame.index(copied))
        self.emit(PUSH_CLOSURE, self.literal(inner.finish(0, [self.object])), len(self.shared))

    def control(self, receiver: tuple, selector: str, args: list) -> None:
        if selector == "whileTrue:":
            return self.loop(receiver, args[0], [])
        if selector == "to:do:":
            index = args[1][1].args[0]
            limit = f"limit of {index}"
            for name, value in ((limit, args[0]), (index, receiver)):
                self.declare(name)
                self.node(("set", name, value))
                self.emit(POP)
            step = ("set", index, ("send", ("var", index), "+", [("lit", 1)]))
            return self.loop(("send", ("var", index), "<=", [("var", limit)]), args[1], [step])
        self.node(receiver)
        skip = self.jump(JUMP_TRUE if selector in ("ifFalse:", "or:") else JUMP_FALSE)
        self.inline(args[0])
        done = self.jump(JUMP)
        self.aim(skip)
        self.inline(args[1] if args[1:] else ("var", {"and:": "false", "or:": "true"}.get(selector, "nil")))
        self.aim(done)

    def loop(self, condition: tuple, body: tuple, steps: list) -> None:
        start = len(self.bytes)
        self.inline(condition)
        leave = self.jump(JUMP_FALSE)
        for part in (body, *steps):
            self.inline(part)
            self.emit(POP)
        self.aim(self.jump(JUMP), start)
        self.aim(leave)
        self.emit(CONSTANTS["nil"])


def compile_method(world, method: Method, fields: list[str], class_binding: Obj) -> Obj:
    code, primitive = Code(world, fields, method.code), method.primitive
    if isinstance(primitive, tuple):
        code.literal(world.array([*map(world.symbol, primitive), 0, 0]))
        primitive = NAMED_PRIMITIVE
    if primitive:
        code.emit(CALL_PRIMITIVE, primitive & 255, primitive >> 8)
    code.open_frame()
    for statement in method.code.body:
        code.node(statement)
        if statement[0] != "ret":
            code.emit(POP)
    code.emit(RETURN_SELF)
    selector = world.symbol(method.selector)
    if method.has_pragma:
        selector = world.instance("AdditionalMethodState", [code.object, selector])
    return code.finish(HAS_PRIMITIVE if primitive else 0, [selector, class_binding])
