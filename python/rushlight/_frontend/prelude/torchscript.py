"""The functions of `torch.jit` that model code calls, and that cannot be evaluated as they stand."""

from __future__ import annotations

import sys
import types
from collections.abc import Iterable
from typing import Any

import torch

from .. import old_names
from .primitives import replaces, treat


def _find(module: str, name: str) -> Any:
    """None where this version of torch does not have it."""
    return getattr(sys.modules.get(module), name, None)


treat("replace", old_names.fork, _find("torch._C", "fork"), _find("torch.jit._async", "fork"))
treat("replace", old_names.wait, _find("torch._C", "wait"), _find("torch.jit._async", "wait"))
treat("replace", old_names.optimized_execution, _find("torch.jit", "optimized_execution"))
treat("pure", "typing.get_args", old_names.parts_of_type)
# It only warns, and compares a tensor with a list to find out whether to.
treat("constant", None, _find("torch._jit_internal", "check_empty_containers"))


@replaces(torch.futures.wait_all)
def wait_all(futures: Iterable[Any]) -> list[Any]:
    return [future.wait() for future in futures]


def successor_of(module: types.ModuleType, name: str) -> object:
    """What old code means by a name that `torch.jit` has lost. None for any other name."""
    kept = ("annotate", "fork", "is_scripting", "is_tracing", "isinstance", "wait", "Future")
    return getattr(old_names, name) if module.__name__ == "torch.jit" and name in kept else None
