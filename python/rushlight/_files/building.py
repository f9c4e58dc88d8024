"""`rushlight.build`"""

from __future__ import annotations

import os
import platform
import warnings
from collections.abc import Mapping, Sequence
from typing import Literal

from .. import _core
from .compiled import model_of


def build(
    compiled: object,
    directory: str | os.PathLike[str],
    inputs: Sequence[str] | Mapping[str, Sequence[str]],
    *,
    method: str = "forward",
    target: str | None = None,
    name: str | None = None,
    weights: Literal["inside", "outside"] = "inside",
    capacity: int | None = None,
) -> None:
    """Writes a C library that runs a compiled, frozen or loaded module, and needs no libtorch.

    `inputs` has a string for each argument of `method`: a dtype with sizes, as "float32[n<=512,48]", or
    "int", "float" or "bool", or a callable's, as "(int) -> bool". For several methods over one state, it maps
    each name to such a list.
    `name` begins each file and symbol. By default it is the stem of the module's file, or else "model".
    `capacity` bounds what grows by an amount that the inputs do not, such as a list in a `while` loop.
    """
    methods = dict(inputs) if isinstance(inputs, Mapping) else {method: inputs}
    for spellings in methods.values():
        if isinstance(spellings, str) or not all(isinstance(one, str) for one in spellings):
            raise TypeError(
                'inputs is a list with a string for each argument, such as ["float32[n,48]", "float"]'
            )
    if weights not in ("inside", "outside"):
        raise ValueError(f"weights is 'inside' or 'outside', not {weights!r}")
    model = model_of(compiled, "build")
    for wanted in methods:
        if reason := model.omitted_methods.get(wanted):
            raise ValueError(_core.omitted_method_message(wanted, reason))
    if name is None:
        name = getattr(compiled, "_rushlight_stem", None) or "model"
    pairs = [(wanted, list(spellings)) for wanted, spellings in methods.items()]
    target = target or f"{platform.machine()}-linux"
    for warning in _core.build(model, directory, pairs, name, target, weights == "outside", capacity):
        warnings.warn(warning, stacklevel=2)
