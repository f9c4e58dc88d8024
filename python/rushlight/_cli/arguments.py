"""Reads a method's arguments from the command line, by the rules of tools/run/values.cpp."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import torch

from .terminal import CommandError


def read_arguments(
    words: Sequence[str], parameters: Sequence[tuple[str, int, str, object]], device: str | None
) -> list[Any]:
    """`parameters` is as `_core.signatures` gives it."""
    arguments = []
    for index, word in enumerate(words):
        name, _, kinds, _ = parameters[index] if index < len(parameters) else ("", 0, "Any", None)
        try:
            arguments.append(_read(word, kinds.split("|"), device))
        except (RecursionError, RuntimeError, ValueError) as error:
            label = f" ('{name}')" if name else ""
            raise CommandError(f"argument {index + 1}{label}: {error}") from None
    return arguments


def _read(word: str, kinds: list[str], device: str | None) -> Any:
    if word.endswith(".npy"):
        return _read_tensor(word, device)
    try:
        literal = json.loads(word)
    except json.JSONDecodeError:
        raise ValueError(
            f"{word} is neither an .npy file nor a JSON literal; a string needs its quotes: '\"{word}\"'"
        ) from None
    if isinstance(literal, str) and "str" not in kinds:
        if "dtype" in kinds and isinstance(dtype := vars(torch).get(literal), torch.dtype):
            return dtype
        if "device" in kinds:
            return torch.device(literal)
    return _with_tensors(literal, device)


def _with_tensors(literal: Any, device: str | None) -> Any:
    if isinstance(literal, list):
        return [_with_tensors(item, device) for item in literal]
    if isinstance(literal, dict):
        return {key: _with_tensors(item, device) for key, item in literal.items()}
    if isinstance(literal, int) and not -(2**63) <= literal < 2**63:
        raise ValueError(f"{literal} does not fit in 64 bits")
    return _read_tensor(literal, device) if isinstance(literal, str) and literal.endswith(".npy") else literal


def _read_tensor(path: str, device: str | None) -> torch.Tensor:
    try:
        from numpy.lib.format import read_array
    except ImportError:
        raise ValueError(f"reading {path} needs NumPy: pip install numpy") from None
    try:
        with open(path, "rb") as file:
            array = read_array(file, allow_pickle=False)
        return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), copy=False)).to(device)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except (MemoryError, TypeError, ValueError) as error:
        raise ValueError(f"cannot read {path}: {error}") from None
