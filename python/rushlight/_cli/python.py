"""run a Python script after rushlight.replace_torch_jit()"""

from __future__ import annotations

import argparse
import builtins
import importlib.machinery
import multiprocessing.spawn
import os
import pkgutil
import runpy
import signal
import sys
import types
from typing import Any

from .._api.torch_jit import replace_torch_jit


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT is the name of a module")
    parser.add_argument("script", metavar="SCRIPT")
    parser.add_argument("arguments", nargs="*", default=[], metavar="ARG", help="passed on as they are")


def count_own_words(words: list[str]) -> int:
    """How many of the words after `python` are ours. The script's may look like options."""
    at = 0
    while at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] == "--library" else 1
    return at + 1


def run(options: argparse.Namespace) -> int:
    """Ends as Python would: an exception is shown with its traceback, and SystemExit passes."""
    _replace_here_and_in_children()
    sys.argv = [options.script, *options.arguments]
    sys.modules["__main__"] = main = types.ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    is_file = not options.is_module and pkgutil.get_importer(options.script) is None
    if not sys.flags.safe_path:
        del sys.path[0]
        if is_file or options.is_module:
            sys.path.insert(0, os.path.dirname(os.path.realpath(options.script)) if is_file else os.getcwd())
    source = _read(options.script, main) if is_file else b""
    try:
        if is_file:
            exec(compile(source, str(main.__file__), "exec", dont_inherit=True), vars(main))
        elif options.is_module:
            runpy.run_module(options.script, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(options.script, run_name="__main__")
    except (Exception, KeyboardInterrupt) as error:
        without_this_frame = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(without_this_frame), without_this_frame)
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _read(script: str, main: types.ModuleType) -> bytes:
    with open(script, "rb") as file:
        main.__file__ = os.path.abspath(script)
        main.__loader__ = importlib.machinery.SourceFileLoader("__main__", main.__file__)
        return file.read()


class _ReplacesWhenUnpickled:
    def __reduce__(self) -> tuple[Any, ...]:
        return _replace_here_and_in_children, ()


def _replace_here_and_in_children() -> None:
    """A worker that `multiprocessing` spawns imports the script again, after it has unpickled this data."""
    replace_torch_jit()
    gather = multiprocessing.spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, Any]:
        return {**gather(name), "rushlight": _ReplacesWhenUnpickled()}

    multiprocessing.spawn.get_preparation_data = get_preparation_data
