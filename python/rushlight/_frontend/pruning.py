"""The last resort for a library that has too many paths to compile: only those that eager takes are kept.

The example runs in eager, on copies, and each call in a library's source that it does not get to becomes an
assumption. The user's own code and torch's keep every path.
"""

from __future__ import annotations

import ast
import bisect
import collections
import contextlib
import contextvars
import copy
import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from .._common.installation import PACKAGE_FOLDER, TORCH_FOLDER
from . import source
from .prelude.primitives import assume_unreached

_REASON = "this library has too many paths to compile them all, and no example came to this line"
_WAY_OUT = "Give rushlight.script another example, which does"
_KEPT_WHOLE = (PACKAGE_FOLDER, TORCH_FOLDER)
_active: contextvars.ContextVar[Pruning | None] = contextvars.ContextVar("pruning", default=None)


@functools.cache
def _may_be_pruned(path: str) -> bool:
    is_others = not path.startswith((*_KEPT_WHOLE, "<")) and not source.is_standard_library(path)
    return is_others and source.is_library(path)


class Pruning:
    def __init__(self) -> None:
        #: For each file, the line and column at which each instruction that has run begins.
        self._reached: dict[str, set[tuple[int, int]]] = collections.defaultdict(set)
        self._twins: dict[types.FunctionType, types.FunctionType] = {}

    def __bool__(self) -> bool:
        return bool(self._reached)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_twins": {}}

    def watch(self, run: Callable[[], object]) -> None:
        """Keeps the paths that `run` takes too, unless it raises."""
        offsets: dict[int, tuple[types.CodeType, set[int]]] = {}

        def trace(frame: types.FrameType, event: str, _: object) -> Any:
            code = frame.f_code
            if event == "opcode":
                _, seen = offsets[id(code)]
                seen.add(frame.f_lasti)
            elif event == "call":
                if not _may_be_pruned(code.co_filename):
                    return None
                offsets.setdefault(id(code), (code, set()))
                frame.f_trace_opcodes = True
            return trace

        # Python 3.12 gives no such events unless some frame has asked for them beforehand.
        sys._getframe().f_trace_opcodes = True
        earlier = sys.gettrace()
        sys.settrace(trace)
        try:
            run()
        finally:
            sys.settrace(earlier)
        for code, seen in offsets.values():
            positions = list(code.co_positions())
            starts = (positions[offset // 2] for offset in seen)
            self._reached[code.co_filename].update((line or 0, column or 0) for line, _, column, _ in starts)
        self._twins.clear()

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    def _twin_of(self, function: types.FunctionType) -> types.FunctionType:
        if function not in self._twins:
            # The evaluator reads a definition once for each code object.
            code = function.__code__.replace()
            twin = types.FunctionType(
                code, function.__globals__, None, function.__defaults__, function.__closure__
            )
            twin.__kwdefaults__ = function.__kwdefaults__
            reached = self._reached.get(code.co_filename, ())
            vars(twin).update(
                vars(function), _rushlight_rewrite=lambda node: _Pruner(sorted(reached)).of(node)
            )
            self._twins[function] = twin
        return self._twins[function]


def pruned(function: types.FunctionType) -> types.FunctionType | None:
    """What the evaluator reads in its place. None for the function itself."""
    pruning = _active.get()
    if not pruning or not _may_be_pruned(function.__code__.co_filename):
        return None
    return pruning._twin_of(function)


class _Pruner(ast.NodeTransformer):
    """Only inserts, so that the function keeps its variables and its yields."""

    def __init__(self, reached: list[tuple[int, int]]) -> None:
        self.reached = reached

    def of(self, node: ast.AST) -> Any:
        return self.visit(copy.deepcopy(node))

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, (ast.Raise, ast.Assert)):
            return node
        is_simple = isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return))
        if is_simple and self._is_cut(node):
            return [ast.copy_location(ast.Expr(_assumption(node)), node), node]
        if isinstance(node, ast.IfExp):
            node.body, node.orelse = map(self._arm, (node.body, node.orelse))
        return self.generic_visit(node)

    def _arm(self, arm: ast.expr) -> ast.expr:
        return (
            ast.copy_location(ast.BoolOp(ast.Or(), [_assumption(arm), arm]), arm)
            if self._is_cut(arm)
            else arm
        )

    def _is_cut(self, node: Any) -> bool:
        """What makes no call, or only warns, costs little to keep."""
        place = bisect.bisect_left(self.reached, (node.lineno, node.col_offset))
        if place < len(self.reached) and self.reached[place] < (node.end_lineno, node.end_col_offset):
            return False
        calls = [part.func for part in ast.walk(node) if isinstance(part, ast.Call)]
        return bool(calls) and getattr(calls[0], "attr", None) != "warn"


def _assumption(place: ast.AST) -> ast.expr:
    function, *texts = (ast.Constant(one) for one in (assume_unreached, _REASON, _WAY_OUT))  # type: ignore[arg-type]
    return ast.fix_missing_locations(ast.copy_location(ast.Call(function, list(texts), []), place))
