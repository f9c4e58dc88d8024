"""The state that torch keeps in Python, as a compiled call needs it. src/bindings/thread_state.cpp asks."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._device import DeviceContext

from .. import _core


def default_device(loaded: bool) -> torch.device | None:
    """Raises under any function mode but that of the default device.

    A mode sees which Python function was called, such as `F.relu`, and the program has only the operators.
    """
    device = None
    # `make_fx` has a mode that only takes notes for the graph, which it builds with a dispatch mode.
    taking_notes = getattr(
        sys.modules.get("torch.fx.experimental.proxy_tensor"), "TorchFunctionMetadataMode", None
    )
    for mode in torch.overrides._get_current_function_mode_stack():
        if type(mode) is DeviceContext:
            device = mode.device
        elif type(mode) is not taking_notes:
            raise (RuntimeError if loaded else _core.CompileError)(
                f"compiled code is called under {type(mode).__name__}, a torch function mode, and makes no "
                "calls of torch's Python functions for that to see. Call it outside the mode, or write the "
                "mode as a TorchDispatchMode."
            )
    return device


def call_on(device: str, function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    with torch.device(device):
        return function(*args, **kwargs)


def has_replaced_kernels() -> bool:
    """Whether Python has registered a kernel that one of torch's own operators reaches on the CPU."""
    keys = ("", "CPU", "Autograd", "AutogradCPU", "CompositeExplicitAutograd", "CompositeImplicitAutograd")
    names = (name.split("/") for name in list(torch.library._impls))
    return any(parts[0] == "aten" and parts[-1] in keys for parts in names)


@contextlib.contextmanager
def forked_generators() -> Iterator[None]:
    """For a trial run. It also puts back the modes and flags that compiled code has left changed."""
    kind = torch.accelerator.current_accelerator()
    backend: Any = None if kind is None else getattr(torch, kind.type, None)

    def devices() -> range:
        # Asking for a generator's state would initialise its device.
        in_use = hasattr(backend, "get_rng_state") and getattr(backend, "is_initialized", lambda: True)()
        return range(backend.device_count() if in_use else 0)

    on_cpu, elsewhere = torch.get_rng_state(), [backend.get_rng_state(index) for index in devices()]
    try:
        with _core.KeptModes():
            yield
    finally:
        torch.set_rng_state(on_cpu)
        for index, state in enumerate(elsewhere):
            backend.set_rng_state(state, index)
        if not elsewhere and devices():
            # The run was the first to use the device, so its generators go back to their start.
            for generator in getattr(backend, "default_generators", ()):
                generator.manual_seed(generator.initial_seed())
