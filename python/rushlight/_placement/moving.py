"""`place_like` and `colocate`."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, MutableMapping, MutableSequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from .._common.calls import example_call
from .._common.classes import on_subclass
from .._common.copies import copy_with_tensors, without_effects
from .._core import PlacementError
from .finding import (
    Named,
    common_device,
    common_dtype,
    describe_groups,
    device_of,
    dtype_of,
    group_by_device,
    group_by_dtype,
    parts_of,
    plain_attributes,
    plain_tensors,
    registered_tensors,
    tensors_in,
)

M = TypeVar("M", bound=nn.Module)
ModuleOrClass = TypeVar("ModuleOrClass", bound=nn.Module | type[nn.Module])


def _memory_of(tensor: Tensor) -> tuple[int, torch.dtype] | None:
    """Equal for views of one storage that can be made again from a moved copy of it."""
    if type(tensor) not in (Tensor, nn.Parameter) or tensor.layout is not torch.strided:
        return None
    if tensor.is_nested or tensor.is_quantized or tensor.is_conj() or tensor.is_neg():
        return None
    return tensor.untyped_storage()._cdata, tensor.dtype


def _laid_out_like(view: Tensor, memory: Tensor) -> Tensor:
    return memory.as_strided(view.shape, view.stride(), view.storage_offset())


class _Rebuilt(NamedTuple):
    #: Holding it keeps its id from being used again.
    old: Any
    new: Any


class _Move:
    """Moves each tensor of a module once, so that what was one tensor or one storage still is."""

    def __init__(self, root: nn.Module, device: torch.device, dtype: torch.dtype | None) -> None:
        self.root, self.device, self.dtype = root, device, dtype
        # Holding the originals keeps their ids and storages' addresses from being used again.
        self.originals = {id(tensor): tensor for _, tensor in registered_tensors(root) + plain_tensors(root)}
        memories = {key: _memory_of(tensor) for key, tensor in self.originals.items()}
        sharers = collections.Counter(memories.values())
        # Everything is copied before anything is replaced, in case the device runs out of memory.
        wholes: dict[object, Tensor] = {}
        self.moved: dict[int, Tensor] = {}
        for key, tensor in self.originals.items():
            memory = memories[key]
            if memory is None or sharers[memory] == 1 or self.stays(tensor):
                self.moved[key] = self.convert(tensor)
                continue
            if memory not in wholes:
                length = tensor.untyped_storage().nbytes() // tensor.element_size()
                wholes[memory] = self.convert(tensor.detach().as_strided((length,), (1,), 0))
            self.moved[key] = _laid_out_like(tensor, wholes[memory]).detach()
        self.rebuilt: dict[int, _Rebuilt] = {}

    def dtype_for(self, tensor: Tensor) -> torch.dtype:
        return self.dtype if self.dtype is not None and tensor.is_floating_point() else tensor.dtype

    def stays(self, tensor: Tensor) -> bool:
        return tensor.device == self.device and tensor.dtype == self.dtype_for(tensor)

    def convert(self, tensor: Tensor) -> Tensor:
        with torch.no_grad():
            return tensor.to(self.device, self.dtype_for(tensor))

    def run(self) -> None:
        modules = list(self.root.modules())
        places = [(m._parameters, name, id(p)) for m in modules for name, p in m._parameters.items()]
        # `_apply` is how `to` moves a module, and some classes add to it.
        self.root._apply(lambda one: self.moved[id(one)] if id(one) in self.moved else self.convert(one))
        parameters: dict[int, Any] = {}
        for table, name, key in places:
            table[name] = parameters.setdefault(key, table[name])
        self.moved.update(parameters)
        for key, tensor in self.originals.items():
            if key not in parameters and tensor.requires_grad and self.moved[key] is not tensor:
                self.restore_gradient(key, tensor)
        for module in modules:
            for name, value in plain_attributes(module):
                vars(module)[name] = self.replace_in(value)

    def restore_gradient(self, key: int, tensor: Tensor) -> None:
        """A view of a parameter passes gradients to it again. Any other history is left behind."""
        moved = self.moved[key]
        base = self.moved.get(id(tensor._base))
        if tensor.is_leaf:
            moved.requires_grad_()
        elif base is not None and _memory_of(base) is not None and _memory_of(base) == _memory_of(moved):
            with torch.enable_grad():
                self.moved[key] = _laid_out_like(moved, base)

    def replace_in(self, value: Any) -> Any:
        """Changes a container in place where it can, so that whatever else holds it sees the move."""
        if isinstance(value, Tensor):
            return self.moved.get(id(value), value)
        if id(value) in self.rebuilt:
            return self.rebuilt[id(value)].new
        self.rebuilt[id(value)] = _Rebuilt(value, value)
        parts = [(key, part, self.replace_in(part)) for key, part in parts_of(value)]
        changes = [(key, new) for key, old, new in parts if new is not old]
        if changes and isinstance(value, tuple):
            make = getattr(value, "_make", type(value))
            self.rebuilt[id(value)] = _Rebuilt(value, make(new for _, _, new in parts))
            return self.rebuilt[id(value)].new
        for key, new in changes:
            if isinstance(value, (MutableMapping, MutableSequence)):
                value[key] = new
            else:
                object.__setattr__(value, key, new)
        return value


def _output_of(base: nn.Module, example_inputs: Any) -> Named:
    """Calls a copy that shares the weights, so that statistics, caches and the example stay as they are."""
    call = example_call(example_inputs, None)
    assert call is not None
    buffers = {id(buffer) for buffer in base.buffers()}
    weights = [tensor for _, tensor in registered_tensors(base) if id(tensor) not in buffers]
    twin, args = copy_with_tensors((base, call.args), kept=weights)
    with torch.no_grad(), without_effects():
        output = twin(*args)
    parts = parts_of(output) or [("output", output)]
    tensors = [named for key, part in parts for named in tensors_in(part, str(key))]
    if not tensors:
        raise PlacementError(f"the output of {base._get_name()} has no tensors, so it is on no device")
    return tensors


def _placement_of(base: nn.Module | Tensor, example_inputs: Any) -> tuple[torch.device, torch.dtype | None]:
    if isinstance(base, Tensor):
        if example_inputs is not None:
            raise TypeError("example_inputs is for a base that is a module, not a tensor")
        return base.device, base.dtype if base.is_floating_point() else None
    if not isinstance(base, nn.Module):
        raise TypeError(f"the base must be a module or a tensor, not {type(base).__name__}")
    if example_inputs is None:
        try:
            return device_of(base), dtype_of(base, default=None)
        except PlacementError as error:
            problem = str(error).partition("; pass")[0]
            raise PlacementError(
                f"{problem}\nPass place_like example_inputs=, to go by its output."
            ) from None
    output = _output_of(base, example_inputs)
    dtypes = list(group_by_dtype(registered_tensors(base)))
    subject = f"the output of {base._get_name()}"
    return common_device(output, subject), dtypes[0] if len(dtypes) == 1 else common_dtype(output, subject)


def place_like(new: M, base: nn.Module | Tensor, example_inputs: Any = None) -> M:
    """Moves the module `new` to the device and floating dtype of `base`, and returns it.

    With `example_inputs`, the device is that of the base's output, as is the dtype if it has several.
    Unlike `to`, it moves plain tensor attributes too, and keeps tied weights tied.
    """
    if not isinstance(new, nn.Module):
        raise TypeError(f"rushlight.place_like moves a module, not {type(new).__name__}")
    _Move(new, *_placement_of(base, example_inputs)).run()
    return new


def _colocate_after(initializer: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(initializer)
    def initialize(self: nn.Module, *args: Any, **kwargs: Any) -> None:
        initializer(self, *args, **kwargs)
        colocate(self)

    return initialize


def _decorate(cls: Any) -> None:
    def inherited_initializer(self: nn.Module, *args: Any, **kwargs: Any) -> None:
        super(cls, self).__init__(*args, **kwargs)

    def wrap_own_initializer(subclass: Any) -> None:
        if "__init__" in vars(subclass):
            subclass.__init__ = _colocate_after(subclass.__init__)

    cls.__init__ = _colocate_after(vars(cls).get("__init__", inherited_initializer))
    on_subclass(cls, wrap_own_initializer)


def colocate(model: ModuleOrClass) -> ModuleOrClass:
    """Moves the parts of a module that are still on the CPU to its one other device, and returns it.

    As a class decorator, it does so at the end of `__init__`, and of each subclass's. Two other devices are a
    PlacementError, and nothing is moved.
    """
    if isinstance(model, type) and issubclass(model, nn.Module):
        _decorate(model)
        return model
    if not isinstance(model, nn.Module):
        raise TypeError(f"rushlight.colocate takes a module or a module class, not {model!r}")
    groups = group_by_device(registered_tensors(model) + plain_tensors(model))
    others = [device for device in groups if device.type != "cpu"]
    if len(others) > 1:
        raise PlacementError(
            f"cannot colocate {type(model).__name__}, which is on more than one device beside the CPU:"
            f"{describe_groups(groups)}\nPlace each new part with rushlight.place_like."
        )
    if others:
        _Move(model, others[0], None).run()
    return model
