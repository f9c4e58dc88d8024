"""`quantize`, and the report on what it did."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from .. import _core
from .._common.progress import progress
from .._common.text import printable
from .calibrating import Calibrator
from .compiled import model_of
from .loaded import LoadedModule, rebuild


@dataclasses.dataclass(frozen=True)
class QuantizedLayer:
    """One weight of a quantized module. Tied weights are one."""

    #: `keep` takes it.
    name: str
    shape: tuple[int, ...]
    #: "int8", "int4" or a dtype's name.
    precision: str
    #: How many elements share a scale. None for a scale for each channel, and for floats.
    block: int | None
    bytes: int
    #: The norm of the change to the weight, over the weight's.
    error: float
    #: How many bits calibration gave a convolution's input, and that input's error.
    activation_bits: int | None
    activation_error: float | None
    #: Why it or its input has more bits than were asked for.
    reason: str | None


class QuantizationReport(tuple[QuantizedLayer, ...]):
    """The layers in the order in which the program uses them. It prints as a table."""

    __slots__ = ()

    def __str__(self) -> str:
        has_inputs = any(layer.activation_bits for layer in self)
        rows = [["layer", "shape", "precision", "bytes", "error", "input" * has_inputs, ""]]
        rows += [
            [
                printable(layer.name),
                "x".join(map(str, layer.shape)),
                layer.precision + (f"/{layer.block}" if layer.block else ""),
                f"{layer.bytes:,}",
                f"{layer.error:.2%}",
                f"{layer.activation_bits} bits, {layer.activation_error:.2%}"
                if layer.activation_bits
                else "",
                layer.reason or "",
            ]
            for layer in self
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width).rstrip()
            for row in rows
        )


def _describe(layer: _core.QuantizedLayer) -> QuantizedLayer:
    return QuantizedLayer(
        layer.name,
        tuple(layer.shape),
        layer.precision,
        layer.block or None,
        layer.bytes,
        layer.error,
        layer.activation_bits or None,
        layer.activation_error if layer.activation_bits else None,
        layer.reason or None,
    )


def quantize(
    compiled: object,
    precision: str,
    *,
    calibration: Iterable[Any] | None = None,
    keep: Iterable[str] = (),
) -> LoadedModule:
    """A frozen copy of a compiled module in eval mode, whose weights have fewer bits.

    `precision` is "bfloat16", "float16", "int8" or "int4". `calibration` is an iterable of argument tuples
    that are like the real ones. With it, convolutions take 8-bit inputs too, and 4-bit weights are fitted to
    their inputs. `keep` names submodules that stay as they are. `quantization_report` says what was done.
    """
    if not isinstance(precision, str):
        raise TypeError(f"the precision is 'bfloat16', 'float16', 'int8' or 'int4', not {precision!r}")
    if isinstance(keep, str):
        raise TypeError(f"keep is a list of names; write [{keep!r}]")
    names = list(keep or ())
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"keep takes names, such as 'encoder.fc', not {type(name).__name__}")
    if isinstance(calibration, torch.Tensor | Mapping) or not isinstance(calibration, Iterable | None):
        raise TypeError(
            "calibration is an iterable of argument tuples, such as [(x,), (y,)], "
            f"not {type(calibration).__name__}"
        )
    model = model_of(compiled, "quantize")
    with progress("freezing") as activity:
        quantizer = _core.Quantizer(model, precision, names)
        calibrator = Calibrator(activity)
        if calibration is not None:
            calibrator.run(quantizer.observed(), calibration)

        def advance(done: int, count: int) -> None:
            activity.text = f"quantizing layer {min(done + 1, count)} of {count}"

        model, layers = quantizer.finish(advance, calibrator.trial)
    if not layers:
        warnings.warn(
            "nothing was quantized: no product, convolution or embedding has a constant weight", stacklevel=2
        )
    module = rebuild(model)
    vars(module)["_rushlight_quantization"] = QuantizationReport(map(_describe, layers))
    return module


def quantization_report(quantized: object) -> QuantizationReport:
    """Each layer of a result of `quantize`, with its precision and its error. A file does not keep this."""
    report = getattr(quantized, "__dict__", {}).get("_rushlight_quantization")
    if report is None:
        raise TypeError("rushlight.quantization_report takes the module that rushlight.quantize returned")
    return report  # type: ignore[no-any-return]
