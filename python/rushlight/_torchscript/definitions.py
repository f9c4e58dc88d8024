"""The classes and functions that an archive's code defines. The code is parsed, and never run."""

from __future__ import annotations

import ast
import dataclasses
import functools
import keyword
import math
import re
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from . import type_system as ts
from .container import Container
from .errors import UnconvertibleError, damaged, past_limit
from .type_system import Type

_MOST_CODE = 8 << 20
#: Ends a name that is a keyword to Python and not to TorchScript, whose own names are ASCII.
_ESCAPE = "\N{GREEK CAPITAL LETTER OMEGA}"
_KEYWORDS = "|".join(keyword.kwlist)
_ONLY_PYTHONS = "async|await|except|finally|from|lambda|nonlocal|try|yield"
_KEYWORD_AS_NAME = re.compile(
    rf'"(?:[^"\\\n]|\\.)*+"?|(?<=[\w)]\.)(?:{_KEYWORDS})\b|\b(?:{_KEYWORDS})(?= : )|\b(?:{_ONLY_PYTHONS})\b'
)
_FORMS = {
    "": "object",
    "Module": "module",
    "NamedTuple": "tuple",
    "Enum": "enum",
    "Interface": "interface",
    "ModuleInterface": "module interface",
}
_SIMPLE_TYPES = {
    **{
        one.name: one for one in (ts.BOOL, ts.INT, ts.FLOAT, ts.COMPLEX, ts.STR, ts.TENSOR, ts.DEVICE, ts.ANY)
    },
    "NoneType": ts.NONE,
    "number": ts.NUMBER,
    "Scalar": ts.NUMBER,
}
#: Restated operators also take these.
_RESTATED_TYPES = {name: Type(name) for name in (*ts.VARIABLES, "ScalarType", "Layout", "MemoryFormat")}
NAMED_NUMBERS: dict[str, Any] = {
    "inf": math.inf,
    "nan": math.nan,
    "infj": complex(0, math.inf),
    "nanj": complex(0, math.nan),
}


def plain(name: str) -> str:
    """A name as the archive spells it."""
    return name.removesuffix(_ESCAPE)


def dotted(node: ast.expr) -> str:
    """ "a.b.c" for that expression. Empty for any other kind."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(plain(node.attr))
        node = node.value
    return ".".join([plain(node.id), *reversed(parts)]) if isinstance(node, ast.Name) else ""


def decode(text: str) -> str:
    """Old archives spell a string's UTF-8 byte by byte, in octal."""
    try:
        return text.encode("latin-1").decode()
    except UnicodeError:
        return text.encode(errors="replace").decode()


@dataclasses.dataclass(eq=False)
class Source:
    path: str
    lines: list[str]
    body: list[ast.stmt]

    @classmethod
    def parse(cls, path: str, text: str) -> Source:
        def escape(found: re.Match[str]) -> str:
            return found[0] if found[0].startswith('"') else found[0] + _ESCAPE

        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(_KEYWORD_AS_NAME.sub(escape, text), path)
        except (MemoryError, RecursionError):
            raise past_limit(f"the code in '{path}' nests too deeply") from None
        except (SyntaxError, ValueError) as error:
            raise damaged(f"the code in '{path}' cannot be parsed: {error}") from None
        return cls(path, re.split(r"\r\n?|\n", text), tree.body)


@dataclasses.dataclass(frozen=True)
class Parameter:
    name: str
    type: Type
    default: ast.expr | None = None
    keyword_only: bool = False
    #: The rest are for the dispatcher's operators. `length` is the 2 of `int[2]`, which takes one int too.
    optional: bool = False
    fallback: object = None
    length: int = 0
    aliased: bool = False


@dataclasses.dataclass(eq=False)
class Function:
    node: ast.FunctionDef
    source: Source
    scope: Definitions
    owner: Class | None = None

    @property
    def name(self) -> str:
        return plain(self.node.name)

    @functools.cached_property
    def parameters(self) -> list[Parameter]:
        listed = self.node.args
        if listed.vararg or listed.kwarg or listed.posonlyargs or (self.owner and not listed.args):
            raise UnconvertibleError(f"the signature of {self.name} is not TorchScript")
        defaults = [
            *[None] * (len(listed.args) - len(listed.defaults)),
            *listed.defaults,
            *listed.kw_defaults,
        ]
        found = []
        for index, (one, default) in enumerate(
            zip([*listed.args, *listed.kwonlyargs], defaults, strict=True)
        ):
            if index == 0 and self.owner is not None:
                declared = self.owner.type
            else:
                declared = self.scope.type_of(one.annotation) if one.annotation else ts.TENSOR
            keyword_only = index >= len(listed.args)
            found.append(Parameter(plain(one.arg), declared, default, keyword_only, default is not None))
        if len({one.name for one in found}) != len(found):
            raise UnconvertibleError(f"two parameters of {self.name} have one name")
        return found

    def give_defaults(self, names: Iterable[str], first_constant: int) -> None:
        """These parameters default to the constants from that number on."""
        numbers = {name: number for number, name in enumerate(names, first_constant)}
        for index, one in enumerate(self.parameters):
            if one.name in numbers:
                default = ast.Attribute(ast.Name("CONSTANTS"), f"c{numbers[one.name]}")
                self.parameters[index] = dataclasses.replace(one, default=default, optional=True)

    @functools.cached_property
    def result(self) -> Type:
        return self.scope.type_of(self.node.returns) if self.node.returns else ts.ANY

    @functools.cached_property
    def last_reads(self) -> dict[str, int]:
        """The last line that reads each variable."""
        names = [one for one in ast.walk(self.node) if isinstance(one, ast.Name)]
        reads = [one for one in names if isinstance(one.ctx, ast.Load)]
        return {plain(one.id): one.lineno for one in sorted(reads, key=lambda one: one.lineno)}


class Class:
    def __init__(self, name: str, node: ast.ClassDef, source: Source, scope: Definitions) -> None:
        self.name = name
        self.short_name = plain(node.name)
        self._scope = scope
        base = ", ".join(map(dotted, node.bases))
        if base not in _FORMS:
            raise damaged(f"the class {name} derives from '{base}'")
        self.form = _FORMS[base]
        self.is_interface = self.form.endswith("interface")
        self.methods: dict[str, Function] = {}
        #: Final attributes, and the members of an enum.
        self.constants: dict[str, ast.expr] = {}
        self.annotations: dict[str, ast.expr] = {}
        #: `__parameters__`, `__buffers__`, `__forward_hooks__` and `__forward_pre_hooks__`.
        self._lists: dict[str, list[str]] = {}
        for statement in node.body:
            self._declare(statement, source)

    def _declare(self, statement: ast.stmt, source: Source) -> None:
        match statement:
            case ast.FunctionDef(name):
                self.methods[plain(name)] = Function(statement, source, self._scope, self)
            case ast.AnnAssign(ast.Name(name), annotation, None):
                self.annotations[plain(name)] = annotation
            case ast.Assign(
                [ast.Subscript(ast.Name("__annotations__"), ast.Constant(str(name)))], annotation
            ):
                self.annotations[decode(name)] = annotation
            case ast.Assign([ast.Name(name)], ast.List(names)) if name.startswith("__"):
                self._lists[name] = [decode(str(getattr(one, "value", ""))) for one in names]
            case ast.AnnAssign(ast.Name(name), _, ast.expr() as value) | ast.Assign([ast.Name(name)], value):
                self.constants[plain(name)] = value
            case ast.Pass():
                pass
            case _:
                raise damaged(f"line {statement.lineno} of '{source.path}' does not belong in a class")

    def listed(self, what: str) -> list[str]:
        return self._lists.get(f"__{what}__", [])

    def attribute_type(self, name: str) -> Type:
        if name not in self.annotations:
            raise UnconvertibleError(f"the class {self.short_name} has no attribute '{name}'")
        return self._scope.type_of(self.annotations[name])

    def method(self, name: str) -> Function:
        if name not in self.methods:
            raise UnconvertibleError(f"the class {self.short_name} has no method '{name}'")
        return self.methods[name]

    @functools.cached_property
    def values(self) -> dict[str, int | float | str]:
        """Of an enum's members."""
        found: dict[str, int | float | str] = {}
        for name, node in self.constants.items():
            match node:
                case ast.Constant(str(text)):
                    found[name] = decode(text)
                case ast.Constant(int(number) | float(number)):
                    found[name] = number + 0
                case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
                    found[name] = -number
                case _:
                    raise UnconvertibleError(f"the value of {self.short_name}.{name} is no number or string")
        return found

    @functools.cached_property
    def type(self) -> Type:
        if self.form == "tuple":
            return Type("Tuple", tuple(map(self.attribute_type, self.annotations)), self)
        if self.form == "enum":
            return Type("Enum", (ts.union(Type(type(one).__name__) for one in self.values.values()),), self)
        return Type("Module" if self.form.startswith("module") else "Object", (), self)

    def implements(self, interface: Class) -> bool:
        def matches(own: Function, wanted: Function) -> bool:
            pairs = zip(wanted.parameters[1:], own.parameters[1:], strict=False)
            # Interfaces may mention each other in a circle, so parts that are classes are taken on trust.
            return len(own.parameters) == len(wanted.parameters) and all(
                given.holds("Object") or given.holds("Module") or ts.fits(given, taken)
                for given, taken in [(own.result, wanted.result), *((a.type, b.type) for a, b in pairs)]
            )

        return self is interface or all(
            name in self.methods and matches(self.methods[name], wanted)
            for name, wanted in interface.methods.items()
        )


class Definitions:
    """Everything by its qualified name, such as `__torch__.model.Net`."""

    def __init__(self, *, restated: bool = False) -> None:
        self.restated = restated
        #: Gives the type that stands for a C++ class, if any does.
        self.counterpart: Callable[[str], Type | None] = lambda _: None
        self.classes: dict[str, Class] = {}
        self.functions: dict[str, Function] = {}
        self._types: dict[ast.expr, Type] = {}

    @classmethod
    def read(cls, container: Container) -> Definitions:
        paths = [name for name in container.names_under("code/") if name.endswith(".py")]
        if sum(map(container.size_of, paths)) > _MOST_CODE:
            raise past_limit(f"it has more than {_MOST_CODE} bytes of code")
        definitions = cls()
        for path in paths:
            try:
                text = container.read(path).decode()
            except UnicodeError:
                raise damaged(f"the code in '{path}' is not UTF-8") from None
            prefix = path.removeprefix("code/").removesuffix(".py").replace("/", ".")
            # A C++ class is written out as an empty shell.
            if not prefix.startswith("__torch__.torch.classes."):
                definitions._add(prefix, Source.parse(path, text))
        return definitions

    def _add(self, prefix: str, source: Source) -> None:
        for node in source.body:
            match node:
                case ast.ClassDef(name):
                    qualified = f"{prefix}.{plain(name)}"
                    self.classes[qualified] = Class(qualified, node, source, self)
                case ast.FunctionDef(name):
                    self.functions[f"{prefix}.{plain(name)}"] = Function(node, source, self)
                case ast.Import() | ast.Assign([ast.Name("op_version_set")]):
                    pass  # Early archives begin so.
                case _:
                    raise damaged(f"line {node.lineno} of '{source.path}' is neither a class nor a function")

    def type_of(self, node: ast.expr) -> Type:
        if node not in self._types:
            self._types[node] = self._parse_type(node)
        return self._types[node]

    def _parse_type(self, node: ast.expr) -> Type:
        if isinstance(node, ast.Constant) and node.value is None:
            return ts.NONE
        if not isinstance(node, ast.Subscript):
            return self._named_type(dotted(node))
        name = dotted(node.value)
        items = [self.type_of(one) for one in getattr(node.slice, "elts", [node.slice])]
        match name, items:
            case "Tuple", _:
                return ts.tuple_of(items)
            case ("List", [_]) | ("Dict", [_, _]):
                return Type(name, tuple(items))
            case "Optional", [item]:
                return ts.union([item, ts.NONE])
            case "Union", [_, *_]:
                return ts.union(items)
            case "Future" | "Await" | "Final", [item]:
                # A fork runs at once, so a future is its result.
                return item
        raise UnconvertibleError(f"the type {name}[...] has no counterpart")

    def _named_type(self, name: str) -> Type:
        if name in _SIMPLE_TYPES:
            return _SIMPLE_TYPES[name]
        if self.restated and name in _RESTATED_TYPES:
            return _RESTATED_TYPES[name]
        if name in self.classes:
            return self.classes[name].type
        if name == "__torch__.torch.classes.profiler._RecordFunction":
            return ts.BOOL  # The profiler's marks are dropped.
        if (found := self.counterpart(name)) is None:
            raise UnconvertibleError(describe_missing_class(name))
        return found


def describe_missing_class(name: str) -> str:
    if not name.startswith("__torch__.torch.classes."):
        return f"the type '{name}' has no counterpart"
    return f"{name.removeprefix('__torch__.')} is a C++ class that only TorchScript can use"
