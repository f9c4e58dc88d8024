"""Finds the Python function that `torch.library` has registered as all there is to an operator.

Only the dispatcher holds it. So the operator is called on placeholders, and stopped as it enters it.
"""

from __future__ import annotations

import gc
import inspect
import sys
import types
from typing import Any

import torch

_C: Any = torch._C
_COMPOSITE = "CompositeImplicitAutograd"
#: torch's operators for quantized graphs are Python too. Their key only hides that from `torch.export`.
_QUANTIZING = "quantized_decomposed::"


class _EnteredError(Exception):
    def __init__(self, frame: types.FrameType) -> None:
        self.code, self.variables = frame.f_code, dict(frame.f_locals)


def composite_kernel_of(operator: Any) -> types.FunctionType | None:
    """None unless the operator's only kernel is a plain function that spells it in other operators."""
    name = operator.name()
    prefix = name.replace("::", "/")
    is_quantizing = name.startswith(_QUANTIZING)
    key = "CompositeExplicitAutograd" if is_quantizing else _COMPOSITE
    if not {f"{prefix}/{key}", f"{prefix}/"} & torch.library._impls:
        return None
    registered = [line for line in _C._dispatch_dump(name).splitlines() if " :: " in line]
    registered = [line for line in registered if not (is_quantizing and line.startswith("Meta"))]
    if len(registered) != 1 or not registered[0].startswith(key):
        return None
    required = [one for one in operator._schema.arguments if not one.has_default_value()]
    args = [_placeholder(one) for one in required if not one.kwarg_only]
    kwargs = {one.name: _placeholder(one) for one in required if one.kwarg_only}
    entered = _first_frame(operator._op, args, kwargs)
    if entered is None:
        return None
    functions = [one for one in gc.get_referrers(entered.code) if isinstance(one, types.FunctionType)]
    fitting = [one for one in functions if _gives_frame(one, args, kwargs, entered.variables)]
    return fitting[0] if len(fitting) == 1 else None


def _placeholder(argument: Any) -> Any:
    spelled = str(argument.real_type)
    if spelled.startswith(("Optional", "List")):
        return None if spelled.startswith("Optional") else []
    values = {"Tensor": torch.empty(0, device="cpu"), "str": "", "bool": False, "ScalarType": torch.float32}
    return {**values, "float": 0.0, "Device": torch.device("cpu")}.get(spelled, 0)


def _first_frame(call: Any, args: list[Any], kwargs: dict[str, Any]) -> _EnteredError | None:
    def stop(frame: types.FrameType, event: str, _: Any) -> None:
        if event == "call":
            raise _EnteredError(frame)

    before = sys.gettrace()
    with _C.DisableTorchFunction(), _C._DisableTorchDispatch():
        sys.settrace(stop)
        try:
            call(*args, **kwargs)
        except _EnteredError as entered:
            return entered
        except (RuntimeError, TypeError):
            pass
        finally:
            sys.settrace(before)
    return None


def _gives_frame(function: Any, args: list[Any], kwargs: dict[str, Any], variables: dict[str, Any]) -> bool:
    """Whether that call of it starts with these variables. A partial or a method would have added some."""
    try:
        bound = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        free = {name: cell.cell_contents for name, cell in cells}
    except (TypeError, ValueError):
        return False
    bound.apply_defaults()
    same_arguments = all(repr(variables.get(name)) == repr(value) for name, value in bound.arguments.items())
    return same_arguments and all(variables.get(name) is value for name, value in free.items())
