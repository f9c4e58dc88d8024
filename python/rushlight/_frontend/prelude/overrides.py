"""Calls of what was compiled by itself, and may have a `rushlight.override`, from a larger model."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ... import _core
from .primitives import treat, unsupported


def call_compiled(method: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Its frame tells _api/opaque.py whose overrides hold for the nodes beneath."""
    return function(*args, **kwargs)


def _has_overrides(loaded: Any) -> bool:
    return _core.has_overrides(loaded._rushlight_code.program)


# Unlike a function, this is asked again on every call.
_ask_for_overrides = functools.partial(_has_overrides)
treat("setting", None, _ask_for_overrides)


def call_loaded(loaded: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A loaded program is spelled without its opaque nodes, so nothing could stand in for them."""
    if _ask_for_overrides(loaded):
        unsupported(
            "this loaded or frozen module has an override, which a larger model cannot keep",
            "Call it outside the compiled code, or use the module that it was made from",
        )
    return function(*args, **kwargs)
