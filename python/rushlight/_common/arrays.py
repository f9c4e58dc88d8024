"""What the evaluator and the bindings ask about NumPy's own objects. See src/frontend/numpy_arrays.h."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

ARRAY = np.ndarray
#: NumPy's dtypes that torch has too.
DTYPES: dict[np.dtype[Any], torch.dtype] = {
    np.dtype(code): getattr(torch, np.dtype(code).name) for code in "dfl?ihbBeDFHIL"
}


def is_value(value: object) -> bool:
    return type(value) is ARRAY or isinstance(value, (np.generic, np.dtype, np.finfo, np.iinfo))


def is_lasting_dtype(value: object) -> bool:
    return any(value is dtype for dtype in DTYPES)


def fits_a_tensor(value: Any) -> bool:
    return (type(value) is ARRAY or isinstance(value, np.generic)) and value.dtype in DTYPES


def owner_of(array: Any) -> Any:
    """The array that a view was first taken of."""
    owner = array
    while (array := getattr(array, "base", None)) is not None:
        owner = array if isinstance(array, ARRAY) else owner
    return owner


def is_view_of_a_tensor(array: Any) -> bool:
    return isinstance(owner_of(array).base, torch.Tensor)


def snapshot(array: Any) -> tuple[object, ...]:
    return array.shape, array.strides, array.dtype.str, array.tobytes()


def fields_of(value: Any) -> dict[str, object]:
    array = np.asarray(value)
    if not array.flags.writeable or any(stride % array.itemsize for stride in array.strides):
        array = array.copy()
    backwards = tuple(axis for axis, stride in enumerate(array.strides) if stride < 0)
    # A tensor that is made in inference mode could not be saved for a backward pass.
    with torch.inference_mode(False):
        tensor = torch.from_numpy(np.flip(array, backwards) if backwards else array)
        places = (
            torch.arange(array.size, device="cpu").view(array.shape).flip(backwards) if backwards else None
        )
    return {"_tensor": tensor, "_places": places, "_scalar": isinstance(value, np.generic)}


def from_fields(fields: dict[str, Any]) -> Any:
    array = fields["_tensor"].numpy(force=True)
    if fields["_places"] is not None:
        array = np.take(array, fields["_places"].numpy(force=True))
    return array[()] if fields["_scalar"] and array.ndim == 0 else array
