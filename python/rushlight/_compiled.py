"""What scripted functions, scripted modules and loaded files have in common."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import torch
from torch import nn

from . import _core
from ._function_values import explain_callees
from ._placement import device_of, dtype_of
from ._text import Text, printable, printable_lines

if TYPE_CHECKING:
    from ._opaque import Opaque

T = TypeVar("T")


@dataclasses.dataclass
class Compilation:
    """A program, and the Python objects that it stands for."""

    program: _core.Program
    #: Where each slot lives: `(dict, key)` or `(cell, None)`.
    sources: Sequence[tuple[Any, Any]]
    #: The Python object behind each name in the program's class table.
    classes: dict[str, Any]
    #: None for a function.
    root: nn.Module | None
    #: `(id(dict), key)` of each value that was fixed into the code.
    folded: set[tuple[int, Any]]
    #: What the code relies on about Python objects, a sentence each.
    assumptions: list[str]
    #: The dtypes and shapes of the example's arguments, as _graphs/examples.py writes them.
    example: str = ""
    #: None for a loaded file.
    opaque: Opaque | None = None
    #: For a trace: the whole program, which is what a call from Python runs.
    running: _core.Program | None = None

    def slot(self, number: int, missing: Any) -> Any:
        """Its present value."""
        holder, key = self.sources[number]
        try:
            return holder.cell_contents if key is None else holder[key]
        except (KeyError, ValueError):
            return missing

    def whole(self) -> Compilation:
        """With every path, where this is a trace that still has them."""
        return dataclasses.replace(self, program=self.running or self.program, running=None)

    def graph(self, *, inlined: bool) -> _core.Graph:
        from ._graphs.context import Context

        return Context(self, inlined=inlined).graph()


class _unless_own(Generic[T]):  # noqa: N801
    """A property that gives way to an attribute of the same name that the user's module has."""

    def __init__(self, getter: Callable[[Any], T]) -> None:
        self.getter = getter
        self.__doc__ = getter.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        attributes = getattr(instance, "__dict__", {})
        for table in ("_parameters", "_buffers", "_modules"):
            if self.name in (attributes.get(table) or ()):
                return attributes[table][self.name]  # type: ignore[no-any-return]
        order = type(instance).__mro__
        if any(self.name in vars(base) for base in order[order.index(Compiled) + 1 :]):
            return getattr(super(Compiled, instance), self.name)  # type: ignore[no-any-return]
        return self.getter(instance)


def printable_outline(compiled: object, outline: str) -> str:
    """Escapes a `repr`, whose names may come from a file."""
    modules = compiled.named_modules() if isinstance(compiled, nn.Module) else ()
    # A line break in a name would pass for a line of the outline.
    breaks = any("\n" in path + module._get_name() for path, module in modules)
    return (printable if breaks else printable_lines)(outline)


class Compiled:
    """Gives `graph`, `code`, `save`, `device` and their kin to a class that has `_compilation`."""

    __slots__ = ()

    def _compilation(self) -> Compilation:
        """The current compilation, made first if there is none."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return printable_outline(self, super().__repr__())

    @_unless_own
    def graph(self) -> _core.Graph:
        """The graph of `forward`, in which module calls are calls."""
        return graph_of(self)

    @_unless_own
    def inlined_graph(self) -> _core.Graph:
        """The graph of `forward` as it runs: inlined and simplified."""
        return self._compilation().graph(inlined=True)

    @_unless_own
    def code(self) -> str:
        """The program, spelled like Python."""
        compilation = self._compilation()
        return Text(printable_lines(_core.code(compilation.program, compilation.root is not None)))

    @_unless_own
    def save(self) -> Callable[..., None]:
        """`m.save(...)` is `rushlight.save(m, ...)`."""
        from ._files import save

        return functools.partial(save, self)

    @_unless_own
    def device(self) -> torch.device:
        """`rushlight.device_of(m)`."""
        return device_of(_as_module(self, "device"))

    @_unless_own
    def dtype(self) -> torch.dtype:
        """`rushlight.dtype_of(m)`."""
        return dtype_of(_as_module(self, "dtype"))


def _as_module(compiled: object, attribute: str) -> nn.Module:
    if not isinstance(compiled, nn.Module):
        raise AttributeError(f"a compiled function has no {attribute}")
    return compiled


def compilation_of(compiled: object, verb: str) -> Compilation:
    if not isinstance(compiled, Compiled):
        raise TypeError(
            f"rushlight.{verb} takes the result of rushlight.script, trace, load or freeze, "
            f"not {type(compiled).__name__}; call rushlight.script on it first"
        )
    return compiled._compilation()


def graph_of(compiled: object) -> _core.Graph:
    """`compiled.graph`, even where the module has a `graph` of its own."""
    return compilation_of(compiled, "graph_of").graph(inlined=False)


def explain(compiled: object) -> str:
    """What the code assumes, what has run as machine code so far, and what stayed interpreted and why."""
    compilation = compilation_of(compiled, "explain")
    running = compilation.whole().program
    assumptions = _core.explain_assumptions(compilation.program, compilation.assumptions)
    return Text(printable_lines(assumptions + running.explain_native() + explain_callees(running)))
