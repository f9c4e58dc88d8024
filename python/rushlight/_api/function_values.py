"""Compiles the callables that are passed to compiled code as run-time values."""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import threading
import types
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from torch import Tensor

from .. import _core
from .script import script

_MOST_CALLABLES = 32
_EMPTY = object()
_caches: weakref.WeakSet[Cache] = weakref.WeakSet()


class _Callee:
    """The compilations of one callable, which they hold as a fixed object."""

    def __init__(self, function: Any) -> None:
        def call(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        def apply_(x: Tensor) -> None:
            x.apply_(function)

        def map_(x: Tensor, y: Tensor) -> None:
            x.map_(y, function)

        def map2_(x: Tensor, y: Tensor, z: Tensor) -> None:
            x.map2_(y, z, function)

        self.function = function
        self.call = script(call)
        #: The loops over elements, by their number of tensors.
        self.loops = {1: script(apply_), 2: script(map_), 3: script(map2_)}
        #: Held while a twin's cells are filled.
        self.busy = threading.Lock()


class Cache:
    """The callables that one program was given most recently. Its entry owns it."""

    def __init__(self, program: _core.Program | None) -> None:
        self._program = program
        self._callees: OrderedDict[Hashable, _Callee] = OrderedDict()
        _caches.add(self)

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _is_compiled(function):
            return function(*args, **kwargs)
        if not callable(function):
            raise TypeError(f"'{type(function).__name__}' object is not callable")
        with self._callee(function) as callee:
            return callee.call(*args, **kwargs)

    def map_elements(self, function: Any, /, *tensors: Tensor) -> bool:
        """False for a loaded file, which has no source to compile into the loop."""
        if _is_loaded(function):
            return False
        with self._callee(function) as callee:
            callee.loops[len(tensors)](*tensors)
        return True

    def attribute(self, owner: Any, name: str, /) -> Any:
        found = inspect.getattr_static(owner, name, None)
        if isinstance(found, property) and found.fget is not None and not _is_compiled(owner):
            return self.call(types.MethodType(found.fget, owner))
        return getattr(owner, name)

    @contextlib.contextmanager
    def _callee(self, function: Any) -> Iterator[_Callee]:
        """A function that is made anew for each call runs as a lasting twin, with its cells copied in."""
        if _can_have_twin(function):
            callee = self._find((id(function.__code__), id(function.__globals__)), lambda: _twin_of(function))
            if callee.busy.acquire(blocking=False):
                try:
                    with _standing_for(callee.function, function):
                        yield callee
                finally:
                    callee.busy.release()
                return
        bound = isinstance(function, (types.MethodType, types.BuiltinMethodType))
        yield self._find(function if bound else id(function), lambda: function)

    def _find(self, key: Hashable, make: Callable[[], Any]) -> _Callee:
        callee = self._callees.pop(key, None) or _Callee(make())
        self._callees[key] = callee
        if len(self._callees) > _MOST_CALLABLES:
            self._callees.popitem(last=False)
        return callee


def callee_programs(program: _core.Program) -> list[tuple[str, _core.Program]]:
    """Those of the callables that `program` was given, each with the callable's name."""
    return [
        (getattr(callee.function, "__qualname__", type(callee.function).__name__), entry.program)
        for cache in list(_caches)
        if cache._program is program
        for callee in list(cache._callees.values())
        for form in (callee.call, *callee.loops.values())
        for entry in form.entries
    ]


def explain_callees(program: _core.Program) -> str:
    """What has run as machine code in them."""
    return "".join(
        f"\nIn {name}, which was passed at run time:\n{callee.explain_native()}"
        for name, callee in callee_programs(program)
    )


def _is_compiled(function: Any) -> bool:
    return isinstance(function, (_core.Dispatcher, _core.Entry)) or hasattr(type(function), "_compilation")


def _is_loaded(function: Any) -> bool:
    return isinstance(function, _core.Entry) or hasattr(function, "_rushlight_code")


@functools.lru_cache(maxsize=256)
def _rebinds(code: types.CodeType, names: tuple[str, ...]) -> bool:
    """Whether `code`, or a function inside it, assigns to one of these closure variables."""
    return any(
        instruction.opname in ("STORE_DEREF", "DELETE_DEREF") and instruction.argval in names
        for instruction in dis.get_instructions(code)
    ) or any(_rebinds(inner, names) for inner in code.co_consts if isinstance(inner, types.CodeType))


def _content(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _EMPTY


def _can_have_twin(function: Any) -> bool:
    """Copies of its cells will do only while nothing that it runs assigns to them."""
    if type(function) is not types.FunctionType:
        return False
    contents = [_content(cell) for cell in function.__closure__ or ()]
    nearby = [function, *(one for one in contents if type(one) is types.FunctionType)]
    return all(one is not _EMPTY for one in contents) and not any(
        _rebinds(one.__code__, one.__code__.co_freevars) for one in nearby
    )


def _twin_of(function: types.FunctionType) -> types.FunctionType:
    cells = tuple(types.CellType() for _ in function.__closure__ or ())
    return types.FunctionType(function.__code__, function.__globals__, closure=cells)


@contextlib.contextmanager
def _standing_for(twin: types.FunctionType, function: types.FunctionType) -> Iterator[None]:
    pairs = list(zip(twin.__closure__ or (), function.__closure__ or (), strict=True))
    for copy, cell in pairs:
        copy.cell_contents = cell.cell_contents
    twin.__defaults__, twin.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    try:
        yield
        if any(_content(cell) is not copy.cell_contents for copy, cell in pairs):
            raise _core.CompileError(
                f"a variable that {function.__qualname__} closes over was assigned while it ran; "
                "keep the value in an attribute or a list instead"
            )
    finally:
        for copy, _ in pairs:
            del copy.cell_contents
