"""`contextvars`. A value that compiled code sets lasts until it is reset, which must be within the call."""

from __future__ import annotations

import functools
from contextvars import ContextVar
from typing import Any

from .primitives import MISSING, read_override, replaces, treat, write_override


class Token:
    """What `ContextVar.set` gives."""

    def __init__(self, var: ContextVar[Any], override: tuple[Any, ...]) -> None:
        self.var, self.override = var, override


# Another object than the method itself, so that it can be treated otherwise.
_get_outside: Any = functools.partial(ContextVar.get)
treat("setting", None, _get_outside)


@replaces(ContextVar.get)
def get(variable: ContextVar[Any], default: Any = MISSING, /) -> Any:
    override = read_override(variable)
    if override:
        return override[0]
    return _get_outside(variable) if default is MISSING else _get_outside(variable, default)


@replaces(ContextVar.set)
def set_(variable: ContextVar[Any], value: Any, /) -> Token:
    token = Token(variable, read_override(variable))
    write_override(variable, (value,))
    return token


@replaces(ContextVar.reset)
def reset(variable: ContextVar[Any], token: Token, /) -> None:
    if token.var is not variable:
        raise ValueError("the token was created by a different ContextVar")
    write_override(variable, token.override)
