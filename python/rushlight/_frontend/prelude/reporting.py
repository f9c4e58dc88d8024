"""`print`, warnings and logging."""

from __future__ import annotations

import functools
import io
import logging
import re
import sys
import warnings
from typing import Any

from .primitives import builtin, is_concrete, read_override, replaces, treat, unsupported, write_override


@replaces(print)
def print_(
    *values: Any, sep: str | None = " ", end: str | None = "\n", file: Any = None, flush: bool = False
) -> None:
    if file is not None:
        unsupported("compiled code can print only to standard output", "Leave out `file`")
    text = (" " if sep is None else sep).join([str(value) for value in values])
    _print_text(text, end="\n" if end is None else end)


def _print_text(text: str, end: str) -> None:
    raise NotImplementedError


treat("runtime", "print", _print_text)
treat(
    "refuse",
    "this uses a Python stream, as a progress bar does",
    *(getattr(io.TextIOWrapper, name) for name in ("write", "flush", "fileno", "isatty")),
    detail="Turn the bar off, or use `print`",
)

#: Its override holds the filters that compiled code has set, newest first. They come before the host's.
_FILTERS = object()
_ACTIONS = ("error", "ignore", "always", "all", "default", "module", "once")
_BAD_ACTION = ValueError if sys.version_info >= (3, 13) else AssertionError


@replaces(warnings.warn)
def warn(message: Any, category: Any = None, stacklevel: int = 1, source: Any = None, **_: Any) -> None:
    kind = type(message) if isinstance(message, Warning) else UserWarning if category is None else category
    base, text = _builtin_base(kind), str(message)
    action = _own_action(kind, text)
    if action is None and base != kind.__name__:
        action = _host_action_for(kind)
    if action == "ignore":
        return
    if action is None and base == kind.__name__:
        builtin("warnings.warn", text, base)
        return
    if action != "error":
        # The host knows the built-in classes only, and none of the filters that were set here.
        try:
            builtin("warnings.warn", text, base)
            return
        except Warning:
            if action == "unknown":
                unsupported(
                    "the host makes this warning an error, and whether a filter that was set in compiled "
                    "code applies to it is not known when compiling",
                    "Filter it by its category alone",
                )
            if action is not None:
                return
    raise message if isinstance(message, Warning) else kind(message)


def _builtin_base(cls: Any) -> str:
    if not isinstance(cls, type) or not issubclass(cls, Warning):
        raise TypeError(f"category must be a Warning subclass, not '{type(cls).__name__}'")
    return next(base.__name__ for base in cls.__mro__ if base.__module__ == "builtins")


treat("pure", "type_name", _builtin_base)


def _own_action(kind: type, text: str) -> Any:
    for action, pattern, category, by_place in read_override(_FILTERS):
        if not issubclass(kind, category):
            continue
        if pattern and not is_concrete((pattern, text)):
            return "unknown"
        if not pattern or re.match(pattern, text, re.IGNORECASE):
            return "unknown" if by_place else action
    return None


def _action_for_own_class(kind: type) -> str | None:
    """What the host's filters say, where that is not what they say of the built-in base."""
    for action, pattern, category, module, line in warnings.filters:
        if pattern is None and module is None and line == 0 and issubclass(kind, category):
            return None if category.__module__ == "builtins" else action
    return None


# Unlike a function, such an object is asked again on every call.
_host_action_for: Any = functools.partial(_action_for_own_class)
treat("setting", None, _host_action_for)


@replaces(warnings.filterwarnings)
def filterwarnings(
    action: str,
    message: str = "",
    category: Any = Warning,
    module: str = "",
    lineno: int = 0,
    append: bool = False,
) -> None:
    if action not in _ACTIONS:
        raise _BAD_ACTION(f"invalid action: {action!r}")
    if action == "error":
        # The warnings of operators would have to be raised too.
        unsupported("compiled code cannot turn warnings into errors", "Set the filter around the call")
    # One that comes after the host's cannot keep a warning from being an error.
    if not append:
        entry = (action, message, category, bool(module or lineno))
        write_override(_FILTERS, (entry, *read_override(_FILTERS)))


@replaces(warnings.simplefilter)
def simplefilter(action: str, category: Any = Warning, lineno: int = 0, append: bool = False) -> None:
    filterwarnings(action, "", category, "", lineno, append)


@replaces(warnings.catch_warnings)
class CatchWarnings:
    def __init__(
        self,
        *,
        record: bool = False,
        module: Any = None,
        action: str | None = None,
        category: Any = Warning,
        lineno: int = 0,
        append: bool = False,
    ) -> None:
        if record:
            unsupported("compiled code cannot record warnings", "Record them around the call")
        self.filter = action, category, lineno, append

    def __enter__(self) -> None:
        self.before = read_override(_FILTERS)
        action, category, lineno, append = self.filter
        if action is not None:
            simplefilter(action, category, lineno, append)

    def __exit__(self, *_: object) -> None:
        write_override(_FILTERS, self.before)


treat("pure", "logging.getLogger", logging.getLogger)
# Compiled code makes no log records. `_frontend/callables.py` has the other levels.
for _owner in (logging, logging.Logger, logging.LoggerAdapter):
    treat(
        "constant",
        None,
        *(getattr(_owner, name, None) for name in ("critical", "exception", "fatal", "warn")),
    )


@replaces(logging.Logger.isEnabledFor)
def is_enabled_for(self: Any, level: int) -> bool:
    """Python's own keeps a cache under a lock. These reads are guarded, so a new level compiles again."""
    return bool(not self.disabled and self.manager.disable < level and self.getEffectiveLevel() <= level)
