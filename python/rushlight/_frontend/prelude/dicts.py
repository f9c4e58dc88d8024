"""The methods of dict, OrderedDict and defaultdict that call back into Python."""

from __future__ import annotations

import collections
from collections import OrderedDict
from typing import Any

from .primitives import (
    MISSING,
    builtin_item,
    copy_known_entries,
    has_method,
    is_choice_or_record,
    is_staged,
    new_container,
    replaces,
)


def dict_get(mapping: Any, key: Any, default: Any = None, /) -> Any:
    return builtin_item(mapping, key) if dict.__contains__(mapping, key) else default


def item_or_missing(mapping: Any, key: Any, /) -> Any:
    return builtin_item(mapping, key) if dict.__contains__(mapping, key) else mapping.__missing__(key)


def set_default(mapping: Any, /, key: Any, default: Any = None) -> Any:
    """Of a subclass of OrderedDict, whose overrides it calls."""
    if key in mapping:
        return mapping[key]
    mapping[key] = default
    return default


def update_dict(mapping: Any, source: Any = MISSING, /, **more: Any) -> None:
    fill(mapping, source, more)


def fill(mapping: Any, source: Any, more: dict[str, Any]) -> None:
    # Only an OrderedDict goes through a subclass's own __setitem__.
    overridden = has_method(mapping, "__setitem__") and isinstance(mapping, OrderedDict)
    for part in (source, more):
        if part is MISSING:
            continue
        direct = isinstance(part, dict) and _is_read_directly(part)
        if not overridden and direct and copy_known_entries(mapping, part):
            continue
        for key, value in _pairs(part, direct):
            if overridden:
                mapping[key] = value
            else:
                dict.__setitem__(mapping, key, value)


def _is_read_directly(mapping: Any) -> bool:
    """CPython passes over `keys` and `__getitem__` of a dict that it can iterate over as a plain one."""
    if has_method(mapping, "__iter__"):
        return False
    overrides = has_method(mapping, "keys") or has_method(mapping, "__getitem__")
    return not (overrides and isinstance(mapping, OrderedDict))


def _pairs(source: Any, direct: bool) -> Any:
    if direct:
        # A tuple of its items would have to be a run-time one.
        yield from dict.items(source) if is_choice_or_record(source) else tuple(dict.items(source))
    elif is_choice_or_record(source) and isinstance(source, dict):
        for key in source.keys():  # noqa: SIM118
            yield key, source[key]
    elif hasattr(source, "keys"):
        for key in tuple(source.keys()):
            yield key, source[key]
    else:
        yield from source


def keywords_in(mapping: Any) -> dict[str, Any]:
    """A new dict of what `**mapping` gives."""
    if not hasattr(mapping, "keys"):
        raise TypeError("argument after ** must be a mapping")
    keywords = dict(mapping)
    if is_staged(keywords) and not all(isinstance(name, str) for name in keywords):
        raise TypeError("keywords must be strings")
    return keywords


def joined_keywords(*parts: dict[str, Any]) -> dict[str, Any]:
    keywords: dict[str, Any] = {}
    for part in parts:
        count = len(keywords) + len(part)
        keywords.update(part)
        if len(keywords) != count:
            raise TypeError("got multiple values for a keyword argument")
    return keywords


@replaces(dict)
def dict_(source: Any = MISSING, /, **more: Any) -> dict[Any, Any]:
    mapping: dict[Any, Any] = {}
    fill(mapping, source, more)
    return mapping


def from_keys(cls: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if keywords and not issubclass(cls, OrderedDict):
        raise TypeError("dict.fromkeys() takes no keyword arguments")
    return _from_keys(cls, *arguments, **keywords)


def from_keys_like(mapping: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Of a run-time dict."""
    if isinstance(mapping, OrderedDict):
        return from_keys(OrderedDict, *arguments, **keywords)
    return from_keys(dict, *arguments, **keywords)


def _from_keys(cls: Any, /, iterable: Any, value: Any = None) -> Any:
    mapping = cls()
    for key in iterable:
        mapping[key] = value
    return mapping


def merged(left: Any, right: Any, cls: Any, model: Any) -> Any:
    """`left | right`, of the class `cls`. A defaultdict takes the factory of `model`."""
    result = cls(model.default_factory, left) if issubclass(cls, collections.defaultdict) else cls(left)
    fill(result, right, {})
    return result


# Only the methods of OrderedDict take keywords.
def pop_by_keyword(mapping: Any, /, key: Any, default: Any = MISSING) -> Any:
    _require_ordered(mapping, "pop")
    return OrderedDict.pop(mapping, key) if default is MISSING else OrderedDict.pop(mapping, key, default)


def setdefault_by_keyword(mapping: Any, /, key: Any, default: Any = None) -> Any:
    _require_ordered(mapping, "setdefault")
    return OrderedDict.setdefault(mapping, key, default)


def move_to_end_by_keyword(mapping: Any, /, key: Any, last: bool = True) -> None:
    OrderedDict.move_to_end(mapping, key, last)


def _require_ordered(mapping: Any, name: str) -> None:
    if not isinstance(mapping, OrderedDict):
        raise TypeError(f"dict.{name}() takes no keyword arguments")


def without_keys(mapping: Any, keys: tuple[Any, ...]) -> dict[Any, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}


def check_factory(factory: Any) -> Any:
    if factory is not None and not callable(factory):
        raise TypeError("first argument must be callable or None")
    return factory


@replaces(collections.defaultdict)
def defaultdict(factory: Any = None, source: Any = MISSING, /, **more: Any) -> Any:
    mapping = new_container(collections.defaultdict, check_factory(factory))
    fill(mapping, source, more)
    return mapping


@replaces(collections.defaultdict.__missing__)
def fill_missing(mapping: Any, key: Any) -> Any:
    if mapping.default_factory is None:
        raise KeyError(key)
    mapping[key] = value = mapping.default_factory()
    return value


@replaces(collections._count_elements)  # type: ignore[attr-defined]
def count_elements(counts: Any, items: Any) -> None:
    for item in items:
        counts[item] = counts.get(item, 0) + 1


@replaces(collections.Counter.elements)
def elements(counts: Any) -> Any:
    return (item for item, count in counts.items() for _ in range(count))
