"""What scripted functions, scripted modules and loaded files have in common, and `save`, which writes any."""

from __future__ import annotations

import functools
import io
import os
from collections.abc import Callable, Mapping
from typing import IO, Any, Generic, TypeAlias, TypeVar

import torch
from torch import nn

from .. import _core
from .._common.compilation import Compilation
from .._common.text import Text, printable, printable_lines
from .._graphs.context import graph_for
from .._placement.finding import device_of, dtype_of
from .model import gather

T = TypeVar("T")
Destination: TypeAlias = "str | os.PathLike[str] | IO[bytes]"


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
        return graph_for(self._compilation(), inlined=False)

    @_unless_own
    def inlined_graph(self) -> _core.Graph:
        """The graph of `forward` as it runs: inlined and simplified."""
        return graph_for(self._compilation(), inlined=True)

    @_unless_own
    def code(self) -> str:
        """The program, spelled like Python."""
        compilation = self._compilation()
        return Text(printable_lines(_core.code(compilation.program, compilation.root is not None)))

    @_unless_own
    def save(self) -> Callable[..., None]:
        """`m.save(...)` is `rushlight.save(m, ...)`."""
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


def model_of(compiled: object, verb: str) -> _core.Model:
    compilation = compilation_of(compiled, verb)
    model = gather(compilation, getattr(compiled, "__name__", "function"))
    for name, content in compilation.extra_files.items():
        model.add_extra_file(name, content)
    model.omitted_methods = compilation.omitted_methods
    return model


def file_method(f: object, name: str) -> Any:
    if isinstance(f, io.TextIOBase):
        raise TypeError("the file is open as text; open it in binary mode")
    if not hasattr(f, name):
        raise TypeError(f"expected a path or a binary file object, not {type(f).__name__}")
    return getattr(f, name)


def save(
    compiled: object,
    f: Destination,
    extra_files: Mapping[str, str | bytes] | None = None,
    *,
    _extra_files: Mapping[str, str | bytes] | None = None,
) -> None:
    """Writes a compiled module or function, with its present state, to a path or a binary file object.

    A path is replaced whole or not at all. `extra_files` maps names to contents to store alongside,
    and `_extra_files` is TorchScript's name for it.
    """
    model = model_of(compiled, "save")
    for name, content in {**(extra_files or {}), **(_extra_files or {})}.items():
        if not isinstance(name, str) or not isinstance(content, str | bytes):
            raise TypeError(
                f"extra_files maps names to str or bytes, not {name!r} to {type(content).__name__}"
            )
        model.add_extra_file(name, content)
    if isinstance(f, str | os.PathLike):
        model.save(f)
    else:
        model.write(file_method(f, "write"))
