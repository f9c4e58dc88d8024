"""Spells a loaded program as Python, so that the evaluator can compile it into a model that calls it.

No text from the file gets into it: its variables are numbered, and its constants are globals.

`m.code` cannot serve, and is another printer (src/ir/python_code.h). That one is for reading: it has the
file's names and strings, and jumps that Python lacks. This one must be valid Python, and mean exactly what
the program does.
"""

from __future__ import annotations

import builtins
import collections
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from .. import _core
from .._common import stand_ins
from .._core import Block, Graph, Node, Value
from .._files import loaded
from .._files.loaded import LoadedModule
from . import source
from .prelude import loaded as support
from .prelude.overrides import call_loaded
from .prelude.primitives import unsupported

_SIGNS = dict(
    pair.split(":")
    for pair in (
        *("add:+", "sub:-", "mul:*", "truediv:/", "floordiv://", "mod:%", "pow:**", "matmul:@", "lshift:<<"),
        *("rshift:>>", "and:&", "or:|", "xor:^", "eq:==", "ne:!=", "lt:<", "le:<=", "gt:>", "ge:>=", "is:is"),
    )
)
_TEMPLATES = {
    **{f"py::{name}": f"{{}} {sign} {{}}" for name, sign in _SIGNS.items()},
    "core::undefined": "None",
    "py::neg": "-{}",
    "py::pos": "+{}",
    "py::invert": "~{}",
    "py::contains": "{1} in {0}",
    "py::truth": "bool({})",
    "py::not": "not {}",
    "py::len": "len({})",
    "py::getitem": "{}[{}]",
    "py::setitem": "{}[{}] = {}",
    "py::delitem": "del {}[{}]",
    "py::slice": "slice({}, {}, {})",
}
#: The evaluator knows more of what these give than the run time's library says.
_OWN_BUILTINS = ("abs", "bool", "dict", "float", "int", "list", "max", "min", "set", "str", "tuple")
_METHODS = {name for one in (collections.deque, dict, float, int, list, set, str) for name in dir(one)}
_CONTAINER_CLASSES: dict[str, type] = {
    "torch.Size": torch.Size,
    "collections.deque": collections.deque,
    "collections.OrderedDict": collections.OrderedDict,
    "frozenset": frozenset,
}


@functools.cache
def _exception_class(name: str, bases: tuple[str, ...]) -> type[BaseException]:
    known = (getattr(builtins, one, None) for one in (name, *bases))
    base = next((one for one in known if isinstance(one, type) and issubclass(one, BaseException)), Exception)
    return base if base.__name__ == name else type(name.replace("\0", ""), (base,), {})


def _jumps(block: Block) -> Iterator[Node]:
    for node in block.nodes():
        if node._target() is not None:
            yield node
        for inner in node._blocks():
            yield from _jumps(inner)


def _paths_under(root: torch.nn.Module) -> dict[int, tuple[str, ...]]:
    """The first path to each module, as its steps, since a name may have dots of its own."""
    paths: dict[int, tuple[str, ...]] = {}
    pending: list[tuple[Any, tuple[str, ...]]] = [(root, ())]
    while pending:
        module, path = pending.pop()
        if module is not None and id(module) not in paths:
            paths[id(module)] = path
            pending += [(child, (*path, name)) for name, child in reversed(module._modules.items())]
    return paths


@dataclasses.dataclass
class _Loop:
    """A `while True`. It stands for a loop, or for another node that is left from inside."""

    owner: Node
    #: The targets further out that a jump from inside it has, each with whether that jump repeats.
    passed: dict[tuple[Node, bool], None] = dataclasses.field(default_factory=dict)


class _Speller:
    def __init__(self, root: LoadedModule) -> None:
        self.root = root
        self.scope: dict[str, Any] = {"__name__": __name__}
        self.lines: list[str] = []
        self.pending: list[Graph] = []
        self._names: dict[object, str] = {}
        self._paths = _paths_under(root)
        self._loops: list[_Loop] = []
        self._depth = 0

    def name(self, thing: object) -> str:
        return self._names.setdefault(thing, f"v{len(self._names)}")

    def names(self, values: Sequence[Value]) -> str:
        return "".join(f"{self.name(value)}, " for value in values)

    def bound(self, constant: object) -> str:
        is_plain = type(constant) in (str, int)
        name = self.name((type(constant), constant) if is_plain else ("object", id(constant)))
        self.scope.setdefault(name, constant)
        return name

    def callee(self, graph: Graph) -> str:
        if graph not in self._names:
            self.pending.append(graph)
        return self.name(graph)

    def write(self, line: str) -> None:
        self.lines.append(" " * self._depth + line)

    def suite(self, heading: str, body: Callable[[], object]) -> None:
        self.write(heading)
        self._depth += 1
        self.write("pass")
        body()
        self._depth -= 1

    def function(self, graph: Graph) -> None:
        def body() -> None:
            self.write("going = 0")
            self.nodes(graph.nodes())

        self.suite(f"def {self.name(graph)}({self.names(graph.inputs())}):", body)

    def nodes(self, nodes: list[Node], owner: Node | None = None) -> None:
        for node in nodes:
            kind, target = node._kind(), node._target()
            if node._blocks():
                self.structure(node)
            elif target is not None:
                repeats = kind == "core::repeat"
                if receivers := target._blocks()[0].inputs() if repeats else target.outputs():
                    self.write(f"{self.names(receivers)}= {''.join(map(self.carried, node._inputs()))}")
                if target != owner or any(loop.owner == target for loop in self._loops):
                    self.jump(target, repeats)
            else:
                self.write(self.statement(node))

    def carried(self, value: Value) -> str:
        name = self.name(value)
        return f"{self.bound(support.mergeable)}({name}), " if value.type() == "object" else f"{name}, "

    def jump(self, target: Node, repeats: bool, *, is_under_way: bool = False) -> None:
        """Python leaves one loop at a time, so a longer jump notes in `going` where it is bound."""
        loop = self._loops[-1]
        if loop.owner == target:
            self.write("going = 0; " * is_under_way + ("continue" if repeats else "break"))
        else:
            loop.passed[target, repeats] = None
            self.write(f"going = {self.name((target, repeats))[1:]}; break")

    def structure(self, node: Node) -> None:
        kind, blocks = node._kind(), node._blocks()
        last = [block.nodes()[-1] for block in blocks]
        is_left_early = any(one._target() == node and one not in last for b in blocks for one in _jumps(b))
        if kind != "core::loop" and not is_left_early:
            self.regions(node)
            return
        if node._inputs() and kind == "core::loop":
            self.write(f"{self.names(blocks[0].inputs())}= {self.names(node._inputs())}")
        self._loops.append(_Loop(node))
        self.suite("while True:", lambda: self.regions(node))
        for target, repeats in self._loops.pop().passed:
            go_on = functools.partial(self.jump, target, repeats, is_under_way=True)
            self.suite(f"if going == {self.name((target, repeats))[1:]}:", go_on)

    def regions(self, node: Node) -> None:
        first, *others = (functools.partial(self.nodes, block.nodes(), node) for block in node._blocks())
        if node._kind() == "core::if":
            self.suite(f"if {self.name(node._inputs()[0])}:", first)
            self.suite("else:", others[0])
        elif node._kind() == "core::try":
            self.suite("try:", first)
            _, handler = node._blocks()
            self.suite(f"except BaseException as {self.name(handler.inputs()[0])}:", others[0])
        else:
            first()

    def statement(self, node: Node) -> str:
        kind, attributes, outputs = node._kind(), node._attributes(), node.outputs()
        inputs = [self.name(value) for value in node._inputs()]
        if kind == "core::return":
            return f"return {', '.join(inputs)}"
        if kind == "core::raise":
            return "raise AssertionError" if node._inputs()[0].type() == "Never" else f"raise {inputs[0]}"
        if kind == "core::refuse":
            way_out = self.bound("Use the module that it was made from")
            return f"{self.bound(unsupported)}({self.bound(attributes['reason'])}, {way_out})"
        if kind == "core::store":
            module, table, key = self.place(attributes["slot"])
            return f"{self.bound(support.store)}({module}, {table}, {key}, {inputs[0]})"
        if kind == "py::unpack":
            stars = ["*" * (index == attributes.get("star")) for index in range(len(outputs))]
            return f"[{', '.join(map('{}{}'.format, stars, map(self.name, outputs)))}] = {inputs[0]}"
        if attributes.get("inplace"):
            result = self.name(outputs[0])
            return f"{result} = {inputs[0]}; {result} {_SIGNS[kind.removeprefix('py::')]}= {inputs[1]}"
        expression = self.expression(node, kind, attributes, inputs)
        return f"{', '.join(map(self.name, outputs))} = {expression}" if outputs else expression

    def place(self, slot: int) -> tuple[str, str, str]:
        """Its module is reached from the root, so that the evaluator learns its path."""
        module, table, key = self.root._rushlight_code.places[slot]
        steps = self._paths[id(module)]
        reached = self.bound(self.root) + "".join(f"._modules[{self.bound(step)}]" for step in steps)
        return reached, self.bound(table), self.bound(key)

    def arguments(self, attributes: dict[str, Any], inputs: list[str], first: int = 0) -> str:
        keywords = () if "callee" in attributes else attributes.get("keywords", ())
        count = len(inputs) - len(keywords)
        spelled = ["*" * (i in attributes.get("spread", ())) + inputs[i] for i in range(first, count)]
        named = zip(keywords, inputs[count:], strict=True)
        return ", ".join([*spelled, *(f"**{{{self.bound(key)}: {value}}}" for key, value in named)])

    def expression(self, node: Node, kind: str, attributes: dict[str, Any], inputs: list[str]) -> str:
        def helper(function: object, *constants: object) -> str:
            return f"{self.bound(function)}({', '.join([*inputs, *map(self.bound, constants)])})"

        if kind in _TEMPLATES:
            return _TEMPLATES[kind].format(*inputs)
        match kind:
            case "core::constant":
                return self.bound(
                    support.UNBOUND if node.outputs()[0].type() == "Unbound" else attributes["value"]
                )
            case "core::load":
                may_lack = "Unbound" in node.outputs()[0].type()
                return f"{self.bound(support.load)}({', '.join(self.place(attributes['slot']))}, {may_lack})"
            case "core::call" | "core::closure":
                graph = node.callee()
                assert graph is not None
                if kind == "core::call":
                    return f"{self.callee(graph)}({', '.join(inputs)})"
                return f"lambda *rest: {self.callee(graph)}({''.join(one + ', ' for one in inputs)}*rest)"
            case "core::apply":
                return f"{inputs[0]}({self.arguments(attributes, inputs, first=1)})"
            case "py::method":
                # Only the usual spelling tells the evaluator that a value of unknown type has a method.
                name = attributes["name"]
                method = (
                    f"{inputs[0]}.{name}" if name in _METHODS else f"getattr({inputs[0]}, {self.bound(name)})"
                )
                return f"{method}({self.arguments(attributes, inputs, first=1)})"
            case "py::builtin":
                name = attributes["name"]
                called = (
                    name if name in _OWN_BUILTINS else self.bound(support.Primitive(("runtime", name, "")))
                )
                return f"{called}({self.arguments(attributes, inputs)})"
            case "py::iterate":
                return helper(support.iterate)
            case "py::getattr":
                return helper(support.get_attribute, attributes["name"])
            case "py::hasattr":
                return helper(hasattr, attributes["name"])
            case "py::setattr":
                return helper(support.set_attribute, attributes["name"])
            case "py::is_kind":
                return helper(support.has_kind, *support.classes_of(attributes["type"]))
            case "py::is_class":
                names = attributes["classes"]
                return helper(
                    support.has_class, tuple(self.python_class(node, name) for name in names), names
                )
            case "py::handle":
                form, _, _, value = node._class(attributes["class"])
                return self.bound(value if form == "enum" else loaded._handle(attributes["class"]))
            case "py::object":
                made = self.bound(self.python_class(node, attributes["class"]))
                given = ", ".join([made, self.bound(attributes["fields"]), *inputs])
                return f"{self.bound(support.new_object)}({given})"
            case "py::tuple" | "py::list" | "py::set" | "py::dict":
                return self.container(node, kind, attributes.get("class"), inputs)
        how = "method" if attributes.get("method") else "function"
        operator = support.Primitive((how, kind, attributes.get("overload", "")))
        return f"{self.bound(operator)}({self.arguments(attributes, inputs)})"

    def container(self, node: Node, kind: str, class_name: str | None, inputs: list[str]) -> str:
        items = "".join(f"{one}, " for one in inputs)
        pairs = ", ".join(f"{key}: {value}" for key, value in zip(inputs[::2], inputs[1::2], strict=False))
        spelled = {"py::tuple": f"({items})", "py::list": f"[{items}]", "py::set": f"set(({items}))"}
        plain = spelled.get(kind, f"{{{pairs}}}")
        if class_name is None:
            return plain
        made = self.python_class(node, class_name)
        return f"{self.bound(made)}({items if hasattr(made, '_fields') else plain})"

    def python_class(self, node: Node, name: str) -> type:
        if name in _CONTAINER_CLASSES:
            return _CONTAINER_CLASSES[name]
        try:
            form, bases, fields, _ = node._class(name)
        except KeyError:
            # The program tests for one of Python's exceptions, or for a base of its own classes.
            return _exception_class(name, ()) if hasattr(builtins, name) else loaded._class(name)
        if form == "exception":
            return _exception_class(name, tuple(bases))
        if form == "tuple":
            return stand_ins.named_tuple(name.rpartition(".")[2], tuple(fields)) if fields else tuple
        if stand_ins.ATTRIBUTES_FIELD in fields:
            return stand_ins.container(name, form == "list")
        return {"list": list, "dict": stand_ins.Record}.get(form) or loaded._class(name)


def replacement_for(callee: object) -> Callable[..., Any] | None:
    """What the evaluator reads in place of a method of a loaded module. None for any other callable."""
    found = loaded.method_behind(callee)
    if found is None:
        return None
    root, method = found
    if method not in root._rushlight_spellings:
        root._rushlight_spellings[method] = _spell(root, method)
    return root._rushlight_spellings[method]


def _spell(root: LoadedModule, method: str) -> Callable[..., Any]:
    graph, types = _core.graph(root._rushlight_code.program, None)._method(method)
    speller = _Speller(root)
    name = speller.callee(graph)
    while speller.pending:
        speller.function(speller.pending.pop())
    try:
        function = source.define("\n".join([*speller.lines, ""]), name, speller.scope)
    except (MemoryError, RecursionError, SyntaxError):
        problem = "this loaded module nests too deeply to be compiled into another"
        return functools.partial(support.refuse, problem)
    defaults = graph._defaults()
    parameters = tuple(
        support.Parameter(
            name,
            kinds,
            *support.classes_of(kinds),
            name in defaults,
            support.UNBOUND if "Unbound" in kinds else defaults.get(name),
        )
        for name, kinds in types.items()
    )
    return functools.partial(call_loaded, root, functools.partial(support.enter, function, parameters))
