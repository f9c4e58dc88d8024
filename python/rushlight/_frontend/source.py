"""Finds the syntax tree of a live function, and makes sure that it is what the function runs."""

from __future__ import annotations
import __future__

import ast
import contextlib
import dataclasses
import functools
import importlib.util
import inspect
import io
import linecache
import os
import re
import site
import sysconfig
import types
import warnings
from collections.abc import Iterator
from typing import Any

from torch import nn

from .._common.installation import PACKAGE_FOLDER

FunctionNode = ast.FunctionDef | ast.Lambda

_PRELUDE_FOLDER = os.path.join(os.path.dirname(__file__), "prelude", "")
_RESTATED_FOLDERS = (_PRELUDE_FOLDER, os.path.join(PACKAGE_FOLDER, "_torch_ao", ""))
#: Messages leave these out, as they do the prelude.
_PLUMBING = (nn.Module._wrapped_call_impl.__code__, nn.Module._call_impl.__code__)
_FUTURE_FLAGS = __future__.annotations.compiler_flag


class SourceError(Exception):
    """Its text is the reason, and on a second line the way out."""


@dataclasses.dataclass(frozen=True)
class Definition:
    node: FunctionNode
    lines: list[str]
    #: The class around it, as private names are mangled with it.
    owner: str
    library: bool
    prelude: bool


def definition_of(function: types.FunctionType) -> Definition:
    code = function.__code__
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise SourceError(f"`{code.co_qualname}` is an async function\nCall it outside the compiled code")
    path = code.co_filename
    found = False
    for lines in _texts(path, function.__globals__):
        found = found or bool(lines)
        for node, owner in _candidates(code, lines):
            if _compiles_to(node, owner, function, lines):
                unseen = path.startswith(_RESTATED_FOLDERS) or code in _PLUMBING
                # See _frontend/pruning.py.
                node = vars(function).get("_rushlight_rewrite", lambda same: same)(node)
                return Definition(node, lines, owner.lstrip("_"), is_library(path), unseen)
    if not found:
        raise SourceError(
            f"there is no source for `{code.co_qualname}`, which was defined in {path}\n"
            "Define it in a file or a notebook cell"
        )
    raise SourceError(
        f"the source of `{code.co_qualname}` in {path} has changed since it was imported\n"
        "Reload its module, or restart Python"
    )


def _texts(path: str, scope: dict[str, Any]) -> Iterator[list[str]]:
    """The text that Python has cached may be older than the function, or newer."""
    if path.startswith("<frozen "):
        path = scope.get("__file__") or path
    for _ in range(2):
        with contextlib.suppress(UnicodeDecodeError):
            yield linecache.getlines(path, scope)
        linecache.checkcache(path)
    # For a zip import, `linecache` ignores the file's encoding, and breaks lines where Python does not.
    with contextlib.suppress(AttributeError, OSError, UnicodeDecodeError, SyntaxError):
        yield io.StringIO(importlib.util.decode_source(scope.get("__loader__").get_data(path))).readlines()  # type: ignore[union-attr]


def is_inert_class(node: ast.ClassDef) -> bool:
    """Whether the statement only defines methods and constants, so that it runs none of the user's code."""

    def is_inert(statement: ast.stmt) -> bool:
        if isinstance(statement, ast.FunctionDef):
            plain = ("staticmethod", "classmethod", "property")
            return all(isinstance(one, ast.Name) and one.id in plain for one in statement.decorator_list)
        return not any(isinstance(part, ast.Call) for part in ast.walk(statement))

    return not node.decorator_list and all(map(is_inert, node.body))


def define(source: str, name: str, scope: dict[str, object]) -> types.FunctionType:
    """Makes a function from generated text, in such a way that its source can be found."""
    path = f"{_PRELUDE_FOLDER}<generated {hash(source):x}>"
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    exec(compile(source, path, "exec", dont_inherit=True), scope)
    function = scope[name]
    assert isinstance(function, types.FunctionType)
    return function


@functools.cache
def _library_folders() -> tuple[str, ...]:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return tuple(os.path.join(folder, "") for folder in [*folders, PACKAGE_FOLDER])


def is_in_library(function: types.FunctionType) -> bool:
    return is_library(function.__code__.co_filename)


def is_standard_library(path: str) -> bool:
    return path.startswith((sysconfig.get_path("stdlib"), "<frozen ")) and "site-packages" not in path


def is_library(path: str) -> bool:
    return path.startswith((*_library_folders(), "<frozen ")) or "site-packages" in path


def _candidates(code: types.CodeType, lines: list[str]) -> Iterator[tuple[FunctionNode, str]]:
    """Parsing is most of the time that compiling takes, so the function's own lines are tried first."""
    if code.co_name != "<lambda>" and code.co_firstlineno <= len(lines):
        first = code.co_firstlineno - 1
        last = max(end or 0 for one in (code, *_nested(code)) for _, end, _, _ in one.co_positions())
        margin = _margin(lines[first])
        # What follows the last instruction may be a docstring, a closing bracket or dead code.
        while last < len(lines) and (not lines[last].strip() or _margin(lines[last]) > margin):
            last += 1
        head = "\n" * (first - 1) + "if 1:\n" if margin and first else "\n" * first
        scopes = re.sub(r"[^.]+\.<locals>\.", "", code.co_qualname).split(".")
        for node, _ in _definitions(head + "".join(lines[first:last])).get(code.co_firstlineno, [])[:1]:
            yield node, scopes[-2] if len(scopes) > 1 else ""
    # A lambda's code holds that of any lambda inside it, so the innermost is tried first.
    yield from reversed(_file_definitions("".join(lines)).get(code.co_firstlineno, []))


def _margin(line: str) -> int:
    return len(line) - len(line.lstrip())


def _definitions(text: str) -> dict[int, list[tuple[FunctionNode, str]]]:
    """The functions of a file, each with its enclosing class, by the line on which each begins."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except SyntaxError:
        return {}
    found: dict[int, list[tuple[FunctionNode, str]]] = {}
    lambdas = [number for number, line in enumerate(text.split("\n"), 1) if "lambda" in line]
    pending: list[tuple[ast.AST, str]] = [(tree, "")]
    while pending:
        node, owner = pending.pop()
        if isinstance(node, FunctionNode):
            first = getattr(node, "decorator_list", None) or [node]
            found.setdefault(first[0].lineno, []).append((node, owner))
        for child in ast.iter_child_nodes(node):
            # Most of a file is expressions, and only one with a lambda matters.
            if not isinstance(child, ast.expr) or _spans_any(child, lambdas):
                pending.append((child, node.name if isinstance(node, ast.ClassDef) else owner))
    return found


_file_definitions = functools.lru_cache(maxsize=128)(_definitions)


def _spans_any(node: ast.expr, lines: list[int]) -> bool:
    return any(node.lineno <= line <= (node.end_lineno or line) for line in lines)


def _compiles_to(node: FunctionNode, owner: str, function: types.FunctionType, lines: list[str]) -> bool:
    code = function.__code__
    if isinstance(node, ast.Lambda) != (code.co_name == "<lambda>"):
        return False
    # pytest rewrites the asserts of a test file, so that its code is not its source's.
    if "@pytest_ar" in _all_names(code):
        return True
    wanted = _essence(code)
    return any(_essence(candidate) == wanted for candidate in _recompile(node, owner, function, lines))


def _recompile(
    node: FunctionNode, owner: str, function: types.FunctionType, lines: list[str]
) -> Iterator[types.CodeType]:
    """The code that `node` gives among the same free variables, and failing that in its whole file."""
    code = function.__code__
    names = [name for name in code.co_freevars if name != "__class__"]
    scope = ast.parse(f"def outer():\n class {owner or '_'}:\n  def inner({', '.join(names)}): pass")
    inner = scope.body[0].body[0].body[0]  # type: ignore[attr-defined]
    inner.body = [node if isinstance(node, ast.stmt) else ast.copy_location(ast.Expr(node), node)]
    if isinstance(node, ast.FunctionDef) and node.name not in names:
        inner.body.insert(0, ast.copy_location(ast.Global([node.name]), node))
    # CPython calls a method of an imported name with other instructions.
    imported = [name for name in _all_names(code) if _seems_imported(name, function.__globals__)]
    imports = ast.parse("".join(f"import {name}\n" for name in imported)).body
    for unit in (ast.Module([*scope.body, *imports], []), scope, "".join(lines)):
        try:
            with warnings.catch_warnings(action="ignore"):
                compiled = compile(
                    unit, code.co_filename, "exec", code.co_flags & _FUTURE_FLAGS, dont_inherit=True
                )
        except SyntaxError:
            continue
        if isinstance(unit, str) and isinstance(node, ast.Lambda):
            # Lambdas can share a line, and only their columns tell them apart.
            yield from (one for one in _nested(compiled) if _lies_in(one, node) and _lies_in(code, node))
        else:
            yield from (one for one in _nested(compiled) if one.co_firstlineno == code.co_firstlineno)


def _seems_imported(name: str, scope: dict[str, Any]) -> bool:
    value = scope.get(name)
    is_foreign = isinstance(value, (type, types.FunctionType)) and value.__module__ != scope.get("__name__")
    return is_foreign or isinstance(value, types.ModuleType)


def _lies_in(code: types.CodeType, node: ast.Lambda) -> bool:
    body = node.body
    places = [
        (line, column) for line, _, column, end in code.co_positions() if line and column is not None and end
    ]
    return all(
        (body.lineno, body.col_offset) <= place <= (body.end_lineno, body.end_col_offset) for place in places
    )


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from _nested(constant)


def _all_names(code: types.CodeType) -> set[str]:
    return {name for one in (code, *_nested(code)) for name in one.co_names}


def _essence(code: types.CodeType) -> tuple[object, ...]:
    constants = [
        _essence(one) if isinstance(one, types.CodeType) else (type(one), one) for one in code.co_consts
    ]
    return code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants
