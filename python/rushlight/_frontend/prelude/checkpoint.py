"""`torch.utils.checkpoint`. The activations are kept, so the function runs again only where that shows."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch.utils.checkpoint
from torch import Tensor

from .autograd import tensor
from .primitives import builtin, call_and_foresee_repeating, function_value, replaces, treat, unsupported

_checkpoint: Any = torch.utils.checkpoint


def _no_contexts(*_: Any, **__: Any) -> tuple[Any, Any]:
    return contextlib.nullcontext(), contextlib.nullcontext()


# These only choose what is kept.
treat("replace", _no_contexts, getattr(_checkpoint, "create_selective_checkpoint_contexts", None))


def _tensors_among(values: Any) -> tuple[Any, ...]:
    return tuple([value if isinstance(value, Tensor) else None for value in values])


def _is_on_cpu(values: Any) -> bool:
    return all(one.is_cpu for one in values if isinstance(one, Tensor))


def _may_have_drawn(generator_state: Tensor, args: Any) -> bool:
    if not torch.is_grad_enabled():
        return False
    return not _is_on_cpu(args) or not torch.equal(generator_state, torch.get_rng_state())


def _before_backward(result: Any, action: Callable[[], None]) -> Any:
    """`result` again. A backward pass through it calls `action` first."""
    if not isinstance(result, Tensor) and type(result) not in (tuple, list):
        if torch.is_grad_enabled():
            unsupported(
                "a checkpointed function has to run again in the backward pass, and gives no tensor or tuple",
                "Return a tuple of tensors from it",
            )
        return result
    values = (result,) if isinstance(result, Tensor) else tuple(result)
    outputs = _tensors_among(values)
    if not builtin("autograd.records", outputs):
        return result

    def backward(saved: Any, gradients: Any, needed: Any) -> Any:
        action()
        return gradients

    roles = tuple([1 if one is not None and one.requires_grad else 0 for one in outputs])
    marked = builtin("autograd.attach", outputs, outputs, (), roles, False, function_value(backward, 3))
    merged = [values[i] if outputs[i] is None else tensor(marked[i]) for i in range(len(values))]
    return merged[0] if isinstance(result, Tensor) else type(result)(merged)


def _failing(reason: str) -> Callable[[], None]:
    def fail() -> None:
        raise RuntimeError(
            f"compiled code cannot run this checkpointed function again as eager does: {reason}"
        )

    return fail


def _repeating(run: Callable[[], Any], generator_state: Any, args: Any) -> Callable[[], None]:
    """Runs the function under the autocast of now, and from `generator_state` if there is one."""
    casts_on_cpu, cpu_dtype = torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
    casts_on_cuda, cuda_dtype = torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda")
    is_repeatable = generator_state is None or _is_on_cpu(args)

    def repeat() -> None:
        if not is_repeatable:
            _failing("it changes state, and may draw random numbers on a device")()
        state = torch.get_rng_state()
        if generator_state is not None:
            torch.set_rng_state(generator_state)
        with (
            torch.enable_grad(),
            torch.autocast("cpu", cpu_dtype, casts_on_cpu),
            torch.autocast("cuda", cuda_dtype, casts_on_cuda),
        ):
            run()
        torch.set_rng_state(state)

    return repeat


@replaces(torch.utils.checkpoint.checkpoint)
def checkpoint(
    function: Any,
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Any = _checkpoint.noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    respect_saved_tensors_hooks: bool | None = None,
    **keywords: Any,
) -> Any:
    if use_reentrant is None:
        warnings.warn(
            "torch.utils.checkpoint: the use_reentrant parameter should be passed explicitly.", stacklevel=2
        )
    reentrant = use_reentrant is None or use_reentrant
    context: Any = contextlib.nullcontext()
    if not reentrant:
        context = context_fn()[0]
    elif keywords:
        raise ValueError("Unexpected keyword arguments: " + ",".join(keywords))
    elif context_fn is not _checkpoint.noop_context_fn or debug:
        raise ValueError("Passing `context_fn` or `debug` is only supported when use_reentrant=False.")
    else:
        # As for any custom Function, no gradient reaches the weights unless an argument asks for one.
        context = torch.set_grad_enabled(builtin("autograd.records", _tensors_among(args)))

    def run() -> Any:
        return function(*args, **keywords)

    with context:
        result, changes_state, changes_state_last, draws, generator_state = call_and_foresee_repeating(run)
    if draws and not preserve_rng_state and _may_have_drawn(generator_state, args):
        return _before_backward(
            result, _failing("it would draw other random numbers; set preserve_rng_state")
        )
    if changes_state_last and early_stop and not reentrant:
        return _before_backward(result, _failing("it changes state at its end; do that outside it"))
    if changes_state:
        return _before_backward(result, _repeating(run, generator_state if draws else None, args))
    return result
