"""Source for the methods that `dataclass` and `namedtuple` make without any."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import types
from typing import Any

from ..source import define

_ORDERINGS = {"__eq__": "==", "__lt__": "<", "__le__": "<=", "__gt__": ">", "__ge__": ">="}


@functools.lru_cache(maxsize=1024)
def stand_in(function: types.FunctionType, cls: type) -> types.FunctionType:
    """A function with source that does what `function`, a generated method of `cls`, does."""
    holds = (
        base
        for base in cls.__mro__
        if any(getattr(own, "__func__", own) is function for own in vars(base).values())
    )
    owner = next(holds, cls)
    code = inspect.unwrap(function).__code__
    names = list(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    scope: dict[str, Any] = {"_rl_owner": owner, "_rl_frozen": dataclasses.FrozenInstanceError}
    lines = _body(function, owner, names, scope)
    if code.co_kwonlyargcount:
        names.insert(code.co_argcount, "*")
    name = function.__name__
    result = define(
        f"def {name}({', '.join(names)}):\n" + "".join(f" {line}\n" for line in lines), name, scope
    )
    result.__defaults__, result.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    return result


def _body(function: types.FunctionType, owner: Any, names: list[str], scope: dict[str, Any]) -> list[str]:
    name, me = function.__name__, names[0]
    if name == "__new__":
        return [f"return ().__class__.__new__({me}, ({''.join(f'{field}, ' for field in names[1:])}))"]
    if name == "__init__":
        return _initializer(owner, names, scope)
    fields = dataclasses.fields(owner)
    if name in ("__setattr__", "__delattr__"):
        return [
            f"if type(self) is _rl_owner or name in {tuple(field.name for field in fields)!r}:",
            " raise _rl_frozen(f'cannot assign to field {name!r}')",
            f"super(_rl_owner, self).{name}({', '.join(names[1:])})",
        ]
    if name == "__repr__":
        shown = ", ".join(f"{field.name}={{self.{field.name}!r}}" for field in fields if field.repr)
        return [f"return f'{{type(self).__qualname__}}({shown})'"]

    def key(side: str) -> str:
        return "(" + "".join(f"{side}.{field.name}, " for field in fields if field.compare) + ")"

    if name == "__hash__":
        return [f"return hash({key('self')})"]
    comparison = f"{key('self')} {_ORDERINGS[name]} {key('other')}"
    return [f"return {comparison} if type(other) is type(self) else NotImplemented"]


def _initializer(owner: Any, names: list[str], scope: dict[str, Any]) -> list[str]:
    me = names[0]
    scope |= {"_rl_set": object.__setattr__, "_rl_factory": dataclasses._HAS_DEFAULT_FACTORY}  # type: ignore[attr-defined]
    lines = ["pass"]
    for field in dataclasses.fields(owner):
        value = field.name
        if field.default_factory is not dataclasses.MISSING:
            scope[f"_rl_make_{value}"] = field.default_factory
            value = f"_rl_make_{value}()" + (f" if {value} is _rl_factory else {value}" if field.init else "")
        elif not field.init:
            if field.default is dataclasses.MISSING or "__slots__" not in vars(owner):
                continue
            scope[value := f"_rl_default_{value}"] = field.default
        frozen = owner.__dataclass_params__.frozen
        lines.append(f"_rl_set({me}, {field.name!r}, {value})" if frozen else f"{me}.{field.name} = {value}")
    if hasattr(owner, "__post_init__"):
        stored = {field.name for field in dataclasses.fields(owner)}
        passed = [name for name in owner.__dataclass_fields__ if name in names and name not in stored]
        lines.append(f"{me}.__post_init__({', '.join(passed)})")
    return lines
