"""The calls that `quantize` makes on the user's inputs."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from .. import _core
from .._common.calls import as_arguments
from .._common.copies import copy_with_tensors, without_effects
from .._common.progress import Activity
from .loaded import LoadedModule, rebuild

#: Trials repeat the first calls, until those have so many elements (four photographs) or are so many.
_ENOUGH_ELEMENTS, _ENOUGH_CALLS = 500_000, 8


class _Sample(NamedTuple):
    inputs: Any
    random_state: Tensor
    results: list[Tensor]


def _call(module: LoadedModule, inputs: Any) -> list[Tensor]:
    """The floats among the results, as copies."""
    args, kwargs = ((), inputs) if isinstance(inputs, Mapping) else (as_arguments(inputs), {})
    results: list[Any] = []
    with torch.no_grad():
        # Machine code would be built for nothing.
        _core.trial_run(lambda: results.extend(tree_leaves(module(*args, **kwargs))), sys.maxsize)
    floats = [one for one in results if isinstance(one, Tensor) and one.is_floating_point()]
    return [
        one.detach().to_dense().to("cpu", torch.float32, copy=True) for one in floats if not one.is_nested
    ]


class Calibrator:
    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self._samples: list[_Sample] = []
        self._trials = 0

    def run(self, observed: _core.Model, calibration: Iterable[Any]) -> None:
        module = rebuild(observed)
        if "forward" not in module._rushlight_code.program.method_names:
            raise ValueError("calibration calls `forward`, and the module has none")
        elements = 0
        for count, inputs in enumerate(calibration, start=1):
            self._activity.text = f"calibrating on input {count}"
            is_sample = elements < _ENOUGH_ELEMENTS and count <= _ENOUGH_CALLS
            try:
                kept = copy_with_tensors(inputs, kept=()) if is_sample else None
                random_state = torch.get_rng_state()
                results = _call(module, inputs)
            except Exception as error:
                error.add_note(f"This came of calibration input {count}.")
                raise
            if is_sample:
                self._samples.append(_Sample(kept, random_state, results))
                elements += sum(one.numel() for one in tree_leaves(kept) if isinstance(one, Tensor))
        if not self._samples:
            raise ValueError("the calibration has no inputs; give at least one tuple of arguments, or None")

    def trial(self, model: _core.Model) -> float:
        """The most change to a result, over its spread. One with another shape says nothing."""
        self._trials += 1
        self._activity.text = f"finding the inputs that need more bits, trial {self._trials}"
        module = rebuild(model)
        pairs: dict[int, list[Tensor]] = {}
        with without_effects():
            for sample in self._samples:
                torch.set_rng_state(sample.random_state)
                results = _call(module, copy_with_tensors(sample.inputs, kept=()))
                for place, (got, want) in enumerate(zip(results, sample.results, strict=False)):
                    if got.shape == want.shape:
                        pairs.setdefault(place, []).append(torch.stack([got, want])[:, want.isfinite()])
        changes = []
        for found in pairs.values():
            got, want = torch.cat(found, 1).double()
            spread = float((want - want.mean()).norm())
            if spread > 0:
                changes.append(float((got - want).norm().nan_to_num(math.inf)) / spread)
        return max(changes, default=0.0)
