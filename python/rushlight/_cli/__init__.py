"""The `rushlight` command. Each subcommand is a module with `declare` and `run`."""

from __future__ import annotations

import argparse
import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import torch

from .. import _core
from .._common.progress import note
from .._common.text import printable
from . import bench, build, convert, draw, inspect, python, quantize
from .terminal import CommandError

_FAILED, _MISUSED = 1, 2
_FRAME = re.compile(r"(?P<file>.*)\", line (?P<line>\d+)(?:, in \S+ of (?P<module>'.*'))?")
_TORCHS = re.compile(r"-packages/torch/|^<eval_with_key>")
_NEGATIVE_NUMBER = re.compile(r"-(\d[\d.eE+-]*|Infinity)")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_MISUSED, f"{self.prog}: {printable(message)} (see `{self.prog} --help`)\n")


def _parser() -> _Parser:
    parser = _Parser(
        prog="rushlight",
        description="Looks into, converts, quantizes, builds, draws and times model files, "
        "and runs scripts that use torch.jit.",
        epilog="exit status: 0 on success, 1 if the work fails, 2 for a wrong command line",
    )
    commands = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")
    for module in (inspect, convert, quantize, build, draw, bench, python):
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.declare(command)
        command.add_argument(
            "--library",
            action="append",
            default=[],
            metavar="PATH",
            help="a shared library of custom operators, to load first",
        )
        command.set_defaults(run=module.run)
    parser.add_argument("--version", action="version", version=f"rushlight {_core.__version__}")
    return parser


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = _parser()
    if words and words[0] == "python":
        own = 1 + python.count_own_words(list(words[1:]))
        options = parser.parse_args(words[:own])
        options.arguments = words[own:]
        return options
    # argparse takes `-1e-3` for an option unless it has a space, and leaves over the ARGs after an option.
    options, rest = parser.parse_known_args(
        [f" {word}" if _NEGATIVE_NUMBER.fullmatch(word) else word for word in words]
    )
    if rest and ("arguments" not in options or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        options.arguments = [*options.arguments, *rest]
    return options


def _one_line(error: BaseException) -> str:
    """Of a compiled program's traceback, only the innermost line that is not torch's is kept."""
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    message, *frames = "\n".join([str(error), *getattr(error, "__notes__", ())]).split('\n  File "')
    line = " ".join(part.strip() for part in message.split("\n"))
    if not isinstance(error, CommandError | OSError | _core.ArchiveError | _core.CompileError):
        line = f"{type(error).__name__}: {line}"
    places = [place for frame in frames if (place := _FRAME.match(frame))]
    if not places:
        return line
    place = next((one for one in reversed(places) if not _TORCHS.search(one["file"])), places[-1])
    submodule = next((f" in {one['module']}" for one in reversed(places) if one["module"]), "")
    return f"{line} ({place['file']}:{place['line']}{submodule})"


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    heading, *items = str(message).split("\n  - ")
    note(f"warning: {heading}")
    for item in items:
        note(f"  {item}")


def _load_library(path: str) -> None:
    try:
        torch.ops.load_library(path)
    except OSError as error:
        raise CommandError(f"cannot load the library {path}: {error.__cause__ or error}") from None


def main(words: Sequence[str] | None = None) -> int:
    """Runs a command line, by default the process's own, and gives its exit status."""
    try:
        options = _parse(sys.argv[1:] if words is None else words)
    except SystemExit as leaving:
        return int(leaving.code or 0)
    if options.command == "python":
        return _run_script(options)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            for path in options.library:
                _load_library(path)
            options.run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        note("interrupted")
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_output()
        return 128 + signal.SIGPIPE
    except BaseException as error:  # A program in a file may raise SystemExit too.
        note(_one_line(error))
        try:
            sys.stdout.flush()
        except OSError:
            _discard_output()
        return _FAILED
    return 0


def _run_script(options: argparse.Namespace) -> int:
    """Its warnings, errors and exit status are its own."""
    try:
        for path in options.library:
            _load_library(path)
        return python.run(options)
    except (CommandError, OSError) as error:
        note(_one_line(error))
        return _FAILED


def _discard_output() -> None:
    """Python would otherwise try to write it again as it exits, and fail with a traceback."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
