"""The program that is being written: its functions, slots, classes and source locations."""

from __future__ import annotations

import ast
import collections
import dataclasses
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from .. import _core
from . import type_system as ts
from .definitions import Definitions, Function
from .errors import damaged, past_limit
from .schemas import Dispatcher
from .state import Module
from .type_system import Type
from .writer import Value, Writer, literal, quote

#: Counted before inlining. Each takes some tens of microseconds to write.
_MOST_NODES = 1_000_000
_LONGEST_SHOWN_LINE = 200

#: For each parameter of a function, the modules that it may be, if that is known.
Receivers = tuple[tuple[Module, ...] | None, ...]
#: Likewise, the types that they have. Empty where all are as declared.
Types = tuple[Type, ...]


@dataclasses.dataclass(eq=False)
class Translation:
    """One function of the IR. A method has one for each module that it is called on."""

    name: str
    writer: Writer
    #: The module whose method it is.
    module: Module | None = None
    callees: list[Translation] = dataclasses.field(default_factory=list)
    problems: list[str] = dataclasses.field(default_factory=list)
    #: Some int that is known only at run time stands for a dtype.
    makes_dtypes: bool = False
    #: It casts a module to `Any`.
    hides_module: bool = False
    #: How often a loop had to be written again with wider types.
    widenings: int = 0
    #: In a quantized model: what it returns, as far as it has been written. None where it is as declared.
    result: Type | None = None
    #: How many cells of quantized recurrent layers it has loaded so far.
    cells: int = 0


@dataclasses.dataclass
class Slot:
    name: str
    kinds: str
    value: Any
    #: A tensor of constants.pkl. The code can change one all the same, as a trace may.
    is_constant: bool = False
    #: It is a part of packed weights, which only our own code can reach.
    is_packed: bool = False


@dataclasses.dataclass
class Context:
    """Where the translation stands."""

    program: Program
    translation: Translation
    function: Function
    variables: collections.ChainMap[str, Value] = dataclasses.field(default_factory=collections.ChainMap)
    type_variables: dict[str, Type] = dataclasses.field(default_factory=dict)
    #: The bodies of forks, by name.
    closures: dict[str, Function] = dataclasses.field(default_factory=dict)
    may_return: bool = True

    @property
    def w(self) -> Writer:
        return self.translation.writer

    @property
    def is_restated(self) -> bool:
        """Whether the code is ours, and not the archive's."""
        return self.function.scope.restated

    def type_of(self, annotation: Any) -> Type:
        declared = self.function.scope.type_of(annotation)
        return ts.substitute(declared, self.type_variables) if self.is_restated else declared

    def report(self, problem: object) -> Value:
        """Notes what cannot be converted, and gives a value with which to go on."""
        owner = self.function.owner
        place = f"{owner.short_name}.{self.function.name}" if owner else self.function.name
        self.translation.problems.append(f"{problem} (in {place})")
        return self.w.undefined(ts.UNKNOWN)


class Evaluate(Protocol):
    def __call__(self, cx: Context, node: ast.expr, hint: Type | None = None) -> Value: ...


class Inline(Protocol):
    def __call__(self, cx: Context, result: Type | None = None) -> Value: ...


class Translator(NamedTuple):
    """The way back into syntax, for a call that meets more of it: a default, or a body to write in place."""

    evaluate: Evaluate
    inline: Inline
    translate_pending: Callable[[Program], None]


class Program:
    def __init__(
        self,
        definitions: Definitions,
        version: int,
        constants: Sequence[Any],
        modules: list[Module] | None,
        translator: Translator,
        is_quantized: bool,
    ) -> None:
        #: A function is then written for the types that it is given, as a Tensor may be a record.
        self.is_quantized = is_quantized
        self.translator = translator
        self.definitions = definitions
        self.version = version
        self.constants = constants
        self.modules = modules or []
        #: For `__setstate__`, which runs on plain objects and on a budget.
        self.restores = modules is None
        self.dispatcher = Dispatcher()
        self.slots: list[Slot] = []
        self.slot_numbers: dict[object, int] = {}
        self.stored_slots: set[int] = set()
        self.pending: collections.deque[tuple[Translation, Function, Receivers, Types]] = collections.deque()
        self._translations: dict[tuple[Function, Receivers, Types], Translation] = {}
        self._names: collections.Counter[str] = collections.Counter()
        self._classes: dict[str, str] = {}
        self._locations: dict[str, int] = {}
        self._node_count = 0

    def _count_node(self) -> None:
        self._node_count += 1
        if self._node_count > _MOST_NODES:
            raise past_limit(f"its code makes more than {_MOST_NODES} nodes")

    def new_translation(self, name: str, module: Module | None = None) -> Translation:
        self._count_node()
        name = name.replace("#", "")
        self._names[name] += 1
        unique = name if self._names[name] == 1 else f"{name}#{self._names[name]}"
        return Translation(unique, Writer(self._count_node), module)

    def translation_of(self, function: Function, receivers: Receivers, types: Types = ()) -> Translation:
        """Its body is written later, from `pending`."""
        if (function, receivers, types) not in self._translations:
            module = receivers[0][0] if function.owner and receivers[0] else None
            name = function.name
            if module is not None:
                name = module.path if name == "forward" and module.path else f"{module.path or 'self'}.{name}"
            elif function.owner is not None:
                name = f"{function.owner.short_name}.{name}"
            made = self._translations[function, receivers, types] = self.new_translation(name, module)
            made.result = ts.NEVER if self.is_quantized else None
            self.pending.append((made, function, receivers, types))
        return self._translations[function, receivers, types]

    def slot(self, key: object, content: Slot) -> int:
        if key not in self.slot_numbers:
            self.slot_numbers[key] = len(self.slots)
            self.slots.append(content)
        return self.slot_numbers[key]

    def declare(self, definition: ts.Declared) -> str:
        """Gives the name that the class has in the IR."""
        if definition.name not in self._classes:
            form = "tuple" if definition.form == "tuple" else "instance"
            self._classes[definition.name] = f"{form} fields {literal(tuple(definition.annotations))}"
        return definition.name

    def declare_exception(self, exception: type[BaseException]) -> str:
        bases = tuple(base.__name__ for base in exception.__mro__[1:-1])
        self._classes[exception.__name__] = f"exception bases {literal(bases)}"
        return exception.__name__

    def location(self, function: Function, line: int, module: Module | None) -> int:
        text = function.source.lines[line - 1][:_LONGEST_SHOWN_LINE]
        margin = len(text) - len(text.lstrip())
        entry = (
            f"{quote(function.source.path)} {line} {margin} {len(text)} {quote(function.name)} {quote(text)}"
        )
        if module is not None and module.path:
            entry += f" in {quote(module.path)}"
        return self._locations.setdefault(entry, len(self._locations))

    def link(self, methods: Iterable[str], translations: Collection[Translation]) -> _core.Program:
        exposed = {slot for one in translations for slot in one.writer.exposed_slots()}
        lines = [f"class {quote(name)} {rest}" for name, rest in self._classes.items()]
        for number, slot in enumerate(self.slots):
            constant = " constant" if slot.is_packed or (slot.is_constant and number not in exposed) else ""
            lines.append(f"slot {number} {quote(slot.name)}: {slot.kinds}{constant}")
        lines += methods
        lines += [f"location #{number} {entry}" for entry, number in self._locations.items()]
        lines += [one.writer.text(one.name, self.stored_slots) for one in translations]
        try:
            return _core.Program.parse("\n".join(lines))
        except RuntimeError as error:
            raise damaged(f"its code does not hold together: {error}") from None


def reached_from(roots: Iterable[Translation]) -> dict[Translation, int]:
    """Each function that the roots may call, callees first, with its count of nodes once it is inlined."""
    sizes: dict[Translation, int] = {}
    entered: set[Translation] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        one, is_done = stack.pop()
        if is_done:
            sizes[one] = one.writer.size + sum(sizes.get(callee, 0) for callee in one.callees)
        elif one not in entered:
            entered.add(one)
            stack += [(one, True), *((callee, False) for callee in reversed(one.callees))]
    return sizes
