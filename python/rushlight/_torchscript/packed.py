"""Quantized tensors and packed weights, as an archive's pickles hold them."""

from __future__ import annotations

import dataclasses
import warnings
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .._torch_ao import unpacking
from .errors import damaged, past_limit

RECORDS = tuple({record for _, record in unpacking.PACKED_CLASSES.values()})
#: The operators with which a `__setstate__` packs weights, each with the class that it makes.
PACKERS = {
    f"quantized::{operator}": f"__torch__.torch.classes.quantized.{name}PackedParamsBase"
    for name, operators in {
        "Linear": "linear_prepack linear_prepack_fp16",
        "Conv2d": "conv1d_prepack conv2d_prepack conv_transpose1d_prepack conv_transpose2d_prepack",
        "Conv3d": "conv3d_prepack conv_transpose3d_prepack",
    }.items()
    for operator in operators.split()
}
CODE_DTYPES = {torch.qint8: torch.int8, torch.quint8: torch.uint8, torch.qint32: torch.int32}
#: Unpacking copies, and a pickle can name one storage many times.
_COPIES_OF_A_BYTE = 8


@dataclasses.dataclass(eq=False)
class Packed:
    """An object of one of `PACKED_CLASSES`. It has a record once the pickle has given it its state."""

    name: str
    record: Any = None


class Unpacker:
    def __init__(self, stored_bytes: int, device: torch.device | None) -> None:
        self.device = device
        self.is_used = False
        self._left = _COPIES_OF_A_BYTE * stored_bytes

    def _spend(self, value: object, depth: int = 2) -> None:
        self.is_used = True
        self._left -= value.numel() if isinstance(value, Tensor) else 1
        if self._left < 0:
            raise past_limit("its quantized weights are far larger than what it stores")
        for part in value if depth and isinstance(value, list | tuple) else ():
            self._spend(part, depth - 1)

    def tensor(self, codes: Tensor, parameters: list[Any]) -> Tensor:
        """`parameters` are a scale and a zero point, or a tensor of each and their dimension."""
        self._spend([codes, parameters])
        try:
            with warnings.catch_warnings(action="ignore"):
                match parameters:
                    case [float(scale), int(zero_point)]:
                        return torch._make_per_tensor_quantized_tensor(codes.cpu(), scale, zero_point)
                    case [Tensor(ndim=1) as scales, Tensor(ndim=1) as zero_points, int(axis)] if (
                        0 <= axis < codes.dim() and len(scales) == len(zero_points) == codes.size(axis)
                    ):
                        return torch._make_per_channel_quantized_tensor(
                            codes.cpu(), scales.cpu(), zero_points.cpu(), axis
                        )
        except RuntimeError as error:
            raise damaged(f"a quantized tensor cannot be made ({error})") from None
        raise damaged("a quantized tensor's scales do not match its sizes")

    def record(self, name: str, state: object) -> Any:
        """Raises a ValueError for weights that cannot be converted."""
        self._spend(state)
        match state:
            case (*first, [Packed() as from_input, Packed() as from_state]):
                state = (*first, [from_input.record, from_state.record])
        try:
            record = unpacking.PACKED_CLASSES[name][0](state)
        except RuntimeError as error:
            raise ValueError(str(error)) from None
        return record if self.device is None else tree_map_only(Tensor, lambda x: x.to(self.device), record)

    def record_from_call(self, call: tuple[Any, ...]) -> Any:
        """`call` is one of `PACKERS` and its arguments, which is all that it gives in a `__setstate__`."""
        match call:
            case (str(operator), *arguments) if operator in PACKERS:
                try:
                    state = (
                        unpacking.convolution_state(operator, arguments) if "conv" in operator else arguments
                    )
                except TypeError as error:
                    raise ValueError(str(error)) from None
                return self.record(PACKERS[operator], state)
        raise ValueError("nothing has packed them")


def holds_record(value: object, depth: int = 3) -> bool:
    parts = value if depth and isinstance(value, list | tuple) else ()
    return isinstance(value, RECORDS) or any(holds_record(part, depth - 1) for part in parts)
