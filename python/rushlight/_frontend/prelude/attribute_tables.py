"""The `__dict__` of an object that exists at run time, where it has fields and no dict."""

from __future__ import annotations

from typing import Any

from .primitives import own_field, set_own_field, unsupported


class AttributeTable:
    __class__: Any = dict

    def __init__(self, owner: Any) -> None:
        # Their fields are more than what the dict holds.
        if isinstance(owner, BaseException) or getattr(type(owner), "__slots__", None):
            unsupported("the __dict__ of this object exists only in Python", "Name its attributes")
        self._owner = owner

    def get(self, name: str, default: Any = None, /) -> Any:
        return own_field(self._owner, name, default)

    def __contains__(self, name: str) -> bool:
        # No field holds this class.
        return self.get(name, AttributeTable) is not AttributeTable

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return own_field(self._owner, name)

    def __setitem__(self, name: str, value: Any) -> None:
        set_own_field(self._owner, name, value)

    def __delitem__(self, name: str) -> None:
        self.pop(name)

    def pop(self, name: str, /, *default: Any) -> Any:
        if default and name not in self:
            return default[0]
        value = self[name]
        set_own_field(self._owner, name)
        return value

    def setdefault(self, name: str, default: Any = None, /) -> Any:
        if name not in self:
            self[name] = default
        return self[name]

    def update(self, others: Any = (), /, **more: Any) -> None:
        for name, value in dict(others, **more).items():
            self[name] = value


def _refuse_listing(*_: Any, **__: Any) -> None:
    unsupported(
        "this lists the attributes of an object that has to exist at run time", "Name them one by one"
    )


for _name in ("iter", "len", "bool", "eq", "ne", "repr", "or", "ror", "ior", "reversed"):
    setattr(AttributeTable, f"__{_name}__", _refuse_listing)
