"""Seeding, saving and restoring torch's default generator, `torch.Generator`, and distributions."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import torch

from .primitives import builtin, replaces, treat

treat("runtime", "torch.get_rng_state", torch.get_rng_state)
treat("runtime", "torch.set_rng_state", torch.set_rng_state)
treat("setting", None, torch.accelerator.is_available, detail="torch.accelerator.is_available")
treat("setting", None, torch.accelerator.current_accelerator, detail="torch.accelerator.current_accelerator")
# Code that saves the generator's state shields it from modes and transforms, which compiled code never has.
treat("replace", contextlib.nullcontext, torch._C._DisableTorchDispatch, torch._C._DisableFuncTorch)


@replaces(torch.manual_seed)
def manual_seed(seed: Any) -> torch.Generator:
    builtin("torch.manual_seed", int(seed))
    return torch.default_generator


@replaces(torch.Generator)
def new_generator(device: Any = "cpu") -> Any:
    return builtin("generator.new", device)


def _change(name: str, generator: torch.Generator, value: Any, /) -> torch.Generator:
    builtin(name, generator, value)
    return generator


for _name in ("manual_seed", "set_state"):
    treat("replace", functools.partial(_change, f"generator.{_name}"), getattr(torch.Generator, _name))
for _name in ("seed", "initial_seed", "get_state", "clone_state"):
    treat("runtime", f"generator.{_name}", getattr(torch.Generator, _name))


@replaces(torch.distributions.kl_divergence)
def kl_divergence(p: Any, q: Any) -> Any:
    """torch's own keeps a memo of the functions that it has found, which would become state."""
    function: Any = torch.distributions.kl._dispatch_kl(type(p), type(q))
    if function is NotImplemented:
        raise NotImplementedError(
            f"No KL(p || q) is implemented for {type(p).__name__} and {type(q).__name__}"
        )
    return function(p, q)
