"""An example's dtypes and shapes without its data, as the JSON that docs/format.md specifies."""

from __future__ import annotations

import collections
import json
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._common.calls import Call

#: Past these, a part of an example is not kept.
_LONGEST = 256
_DEEPEST = 8


class _Unknown:
    def __repr__(self) -> str:
        return "UNKNOWN"


UNKNOWN: Any = _Unknown()


def summarize(parameters: Sequence[str], call: Call) -> str:
    arguments = {**dict(zip(parameters, call.args, strict=False)), **call.kwargs}
    return json.dumps({name: _summarize(value, 0) for name, value in arguments.items()})


def rebuild(summary: str, make_tensor: Callable[..., torch.Tensor]) -> dict[str, Any]:
    """The arguments by name. `make_tensor` is like `torch.empty`. What was not kept is UNKNOWN."""
    try:
        return {name: _rebuild(part, make_tensor) for name, part in json.loads(summary or "{}").items()}
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError):
        return {}  # It came from a file, and this torch cannot make such tensors.


def _summarize(value: Any, depth: int) -> Any:
    if isinstance(value, torch.Tensor) and value.layout is torch.strided and not value.is_nested:
        return {"dtype": str(value.dtype).removeprefix("torch."), "shape": list(value.shape)}
    if value is None or type(value) is bool or (type(value) is int and abs(value) < 2**63):
        return value
    if type(value) is float and math.isfinite(value):
        return value
    if type(value) is str and len(value) <= _LONGEST and value.isprintable():
        return value
    if not isinstance(value, (tuple, list, dict)) or len(value) > _LONGEST or depth == _DEEPEST:
        return {}
    if isinstance(value, dict):
        return {"dict": [[_summarize(part, depth + 1) for part in item] for item in value.items()]}
    items = [_summarize(item, depth + 1) for item in value]
    if isinstance(value, list):
        return {"list": items}
    return {"tuple": items, "fields": getattr(value, "_fields", ())}


def _rebuild(part: Any, make_tensor: Callable[..., torch.Tensor]) -> Any:
    if not isinstance(part, dict):
        return part
    if "dtype" in part:
        return make_tensor(part["shape"], dtype=vars(torch)[part["dtype"]])
    if "dict" in part:
        return {_rebuild(key, make_tensor): _rebuild(item, make_tensor) for key, item in part["dict"]}
    if "list" in part:
        return [_rebuild(item, make_tensor) for item in part["list"]]
    if "tuple" not in part:
        return UNKNOWN
    items = [_rebuild(item, make_tensor) for item in part["tuple"]]
    return collections.namedtuple("Fields", part["fields"])(*items) if part["fields"] else tuple(items)
