"""Modules and functions that TorchScript has compiled in this process, met inside a model that we compile.

Each gets a converted twin, which is compiled in its place. The two share their tensors. Before each call the
twin takes over the original's attributes, and what compiled code assigns goes back at once.
"""

from __future__ import annotations

import functools
import io
import warnings
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import nn

from .._files.loaded import LoadedModule, omission, rebuild
from .._torchscript.conversion import read_model
from .prelude.loaded import refuse
from .prelude.primitives import treat

_TABLES = ("_parameters", "_buffers", "__dict__")
_ABSENT = object()
#: Empty in a torch that has no TorchScript.
_SCRIPTED: tuple[type, ...] = tuple(
    getattr(home, name)
    for home, names in (
        (torch.jit, "ScriptModule RecursiveScriptModule"),
        (torch._C, "ScriptMethod ScriptFunction"),
    )
    for name in names.split()
    if hasattr(home, name)
)


def _is_plain(value: object) -> bool:
    """Whether it can cross to and from TorchScript as it is."""
    if isinstance(value, dict):
        return type(value) is dict and all(map(_is_plain, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | complex | str | torch.Tensor | torch.device)


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return _same(list(first.items()), list(second.items()))
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    return first is second or (type(first) is type(second) and not torch.is_tensor(first) and first == second)


def _snapshot(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _snapshot(item) for key, item in value.items()}
    return list(map(_snapshot, value)) if isinstance(value, list | tuple) else value


class _Table(dict[str, Any]):
    """One of a twin's tables of attributes, whose assignments reach the original too."""

    def __init__(self, items: dict[str, Any], handle: Any) -> None:
        super().__init__(items)
        self.handle = handle
        #: What both held when they last agreed.
        self.agreed = {
            name: _ABSENT for name, value in items.items() if handle.hasattr(name) and _is_plain(value)
        }

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        if name in self.agreed:
            self.handle.setattr(name, value)
            self.agreed[name] = _snapshot(value)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())

    def pull(self) -> bool:
        """Whether something has changed that compiled code may have taken as fixed."""
        changed = False
        for name, agreed in self.agreed.items():
            value = self.handle.getattr(name)
            if value is agreed:
                continue
            if not _same(value, agreed) and _is_plain(value):
                is_slot = name == "training" or isinstance(value, torch.Tensor | float)
                changed |= not (is_slot and isinstance(self[name], torch.Tensor | float | bool))
                super().__setitem__(name, value)
                self.agreed[name] = _snapshot(value)
            elif isinstance(value, list | dict) and not _same(self[name], agreed):
                # Compiled code has changed it in place.
                self[name] = self[name]
        return changed


treat("container", "__setitem__", _Table.__setitem__)


class _Tree:
    """The twins of a module and all below it."""

    def __init__(self, handle: Any) -> None:
        arguments = () if isinstance(handle, torch._C.ScriptModule) else handle.schema.arguments
        defaults = {one.name: one.default_value for one in arguments if one.has_default_value()}
        with warnings.catch_warnings(action="ignore"):
            self.root = rebuild(read_model(io.BytesIO(handle.save_to_buffer()), None, defaults))
        self.tables: list[_Table] = []
        #: Each parent among the originals, the name of a child, and that child.
        self.links: list[tuple[Any, str, Any]] = []
        #: Goes up when code that was compiled before may be stale.
        self.generation = 0
        if isinstance(handle, torch._C.ScriptModule):
            self._pair(self.root, handle)
            self.root._make_entries()
            self.pull()

    def _pair(self, twin: nn.Module, handle: Any) -> None:
        if "_rushlight_tree" in vars(twin):
            return
        _twins.setdefault(hash(handle), twin)
        object.__setattr__(twin, "__dict__", _Table(vars(twin), handle))
        dict.update(vars(twin), {name: _Table(vars(twin)[name], handle) for name in _TABLES[:2]})
        dict.update(vars(twin), _rushlight_tree=self)
        self.tables += [getattr(twin, name) for name in _TABLES]
        for name, child in twin._modules.items():
            assert child is not None
            original = handle.getattr(name)
            self.links.append((handle, name, original))
            self._pair(child, original)

    def pull(self) -> int:
        self.generation += sum(table.pull() for table in self.tables)
        if any(hash(parent.getattr(name)) != hash(child) for parent, name, child in self.links):
            # A submodule has been replaced, so the next compilation converts anew.
            for address in [key for key, twin in _twins.items() if vars(twin)["_rushlight_tree"] is self]:
                del _twins[address]
            return -1
        return self.generation

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a twin stands alone."""
        return type(None), ()


#: By the address of the original, which a twin keeps alive.
_twins: weakref.WeakValueDictionary[int, nn.Module] = weakref.WeakValueDictionary()


def is_scripted(value: object) -> bool:
    return isinstance(value, _SCRIPTED)


def _twin_of(scripted: Any) -> Any:
    """For a method, that of its module. Raises a RuntimeError if it cannot be saved or converted."""
    if isinstance(scripted, torch._C.ScriptFunction):
        if "_rushlight_twin" not in vars(scripted):
            vars(scripted)["_rushlight_twin"] = _Tree(scripted).root
        return vars(scripted)["_rushlight_twin"]
    handle = scripted.owner if isinstance(scripted, torch._C.ScriptMethod) else scripted._c
    twin = _twins.get(hash(handle))
    return _Tree(handle).root if twin is None else twin


def _pull(twin: nn.Module) -> int:
    tree = vars(twin).get("_rushlight_tree")
    return 0 if tree is None else int(tree.pull())


def current_twin(scripted: Any) -> Any:
    """Its twin, with the state that it has now."""
    twin = _twin_of(scripted)
    return twin if _pull(twin) >= 0 else _twin_of(scripted)


def holder_of(module: nn.Module) -> nn.Module:
    """Compiled code holds the state of a module that TorchScript compiled through its twin."""
    holder: nn.Module = current_twin(module) if is_scripted(module) else module
    return holder


def as_compiled(scripted: Any) -> LoadedModule | Callable[..., Any]:
    """What `rushlight.script` takes in place of the whole of what it is given."""
    if isinstance(scripted, torch._C.ScriptMethod):
        return lambda *args, **kwargs: scripted(*args, **kwargs)
    twin = current_twin(scripted)
    return twin if isinstance(twin, LoadedModule) else _Tree(scripted._c).root


class _Guard:
    """The evaluator asks such an object again before each call, and compiles anew if its answer differs."""

    def __init__(self, ask: Callable[[Any], object]) -> None:
        self.ask = ask
        treat("setting", None, self)

    def __call__(self, scripted: Any) -> Any:
        return self.ask(scripted)


_guarded_twin = _Guard(_twin_of)
_generation = _Guard(lambda scripted: _pull(_twin_of(scripted)))


def _get_attribute(scripted: Any, name: str) -> Any:
    if name.startswith("_rushlight") or (name.startswith("__") and name.endswith("__")):
        raise AttributeError(name)
    _generation(scripted)
    twin = _guarded_twin(scripted)
    if message := omission(twin, name):
        return functools.partial(refuse, f"this was compiled by TorchScript, and {message}")
    return getattr(twin, name)


def _get_forward(descriptor: object, scripted: Any, owner: type | None = None) -> Any:
    return _get_attribute(scripted, "forward")


def _call(scripted: Any, method: str | None, /, *args: Any, **kwargs: Any) -> Any:
    _generation(scripted)
    twin = _guarded_twin(scripted)
    return (twin if method is None else getattr(twin, method))(*args, **kwargs)


def replacement_for(scripted: Any) -> Callable[..., Any]:
    """What the evaluator calls in place of a scripted module, method or function."""
    try:
        twin = current_twin(scripted)
    except RuntimeError as error:
        return functools.partial(refuse, f"this was compiled by TorchScript, and {str(error).strip()}")
    method = scripted.name if isinstance(scripted, torch._C.ScriptMethod) else None
    for name in [method] if method else ["__call__", "forward"]:
        if message := omission(twin, name):
            return functools.partial(refuse, f"this was compiled by TorchScript, and {message}")
    return functools.partial(_call, scripted, method)


for _scripted_class in _SCRIPTED:
    treat("replace", _get_attribute, vars(_scripted_class).get("__getattr__"))
    # Until its first use, `forward` is a descriptor that only raises its way to `__getattr__`.
    if isinstance(
        _getter := getattr(type(vars(_scripted_class).get("forward")), "__get__", None), FunctionType
    ):
        treat("replace", _get_forward, _getter)
