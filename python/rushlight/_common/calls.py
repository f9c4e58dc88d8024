"""The arguments of one call, and the ways in which users spell an example of one."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch


@dataclasses.dataclass(frozen=True)
class Call:
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]


def example_call(example_inputs: Any, example_kwargs: Mapping[str, Any] | None) -> Call | None:
    if example_inputs is None:
        return None if example_kwargs is None else Call((), example_kwargs)
    if isinstance(example_inputs, torch.Tensor):
        return Call((example_inputs,), example_kwargs or {})
    if not isinstance(example_inputs, tuple):
        raise TypeError(
            f"example_inputs must be a tuple of arguments or one tensor, not {type(example_inputs).__name__}"
        )
    return Call(example_inputs, example_kwargs or {})


def as_arguments(inputs: Any) -> tuple[Any, ...]:
    """As `torch.jit.trace` reads them: a tuple or list holds the arguments, and anything else is the one."""
    if inputs is None:
        return ()
    return (
        tuple(inputs)
        if isinstance(inputs, (tuple, list)) and not isinstance(inputs, torch.Size)
        else (inputs,)
    )
