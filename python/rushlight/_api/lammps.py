"""`rushlight.to_lammps`"""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .._files import LoadedModule, freeze, save
from .._files.potential_library import c_compiler, write_library
from .potential_probes import count_layers, jump_at_cutoff, long_chains
from .script import script

UNITS = ("metal", "real", "lj", "si", "cgs", "electron", "micro", "nano")

Energies = Callable[[Any, Tensor, Tensor, Tensor], Tensor]


def call_model(model: nn.Module, species: Tensor, edge_index: Tensor, vectors: Tensor) -> Any:
    return model(species, edge_index, vectors)


class EdgePotential(nn.Module):
    """The energy of each counted atom, and the gradient of their sum by the edges' vectors, in float64."""

    def __init__(self, model: nn.Module, energies: Energies, vector_dtype: torch.dtype) -> None:
        super().__init__()
        self.model, self.energies, self.vector_dtype = model, energies, vector_dtype

    def forward(
        self, species: Tensor, edge_index: Tensor, vectors: Tensor, counted: Tensor
    ) -> tuple[Tensor, Tensor]:
        # Sizes of 0 and 1 would each need the whole model compiled again.
        if species.shape[0] < 2 or vectors.shape[0] < 2:
            raise ValueError("a potential takes at least two atoms and two edges")
        with torch.enable_grad():
            vectors = vectors.to(self.vector_dtype).detach().requires_grad_()
            energies = self.energies(self.model, species, edge_index, vectors)
            energies = torch.where(counted, energies.reshape(species.shape[0]), 0)
            (gradient,) = torch.autograd.grad(energies.sum(), vectors)
        return energies.detach().double(), gradient.double()

    def check_result(self, species: Tensor, edge_index: Tensor, vectors: Tensor) -> None:
        vectors = vectors.to(self.vector_dtype).detach().requires_grad_()
        result: object = self.energies(self.model, species, edge_index, vectors)
        if not isinstance(result, Tensor):
            raise TypeError(
                f"the model gives a {type(result).__name__}, and not a tensor with each atom's energy: "
                "pass a function that calls it, as `energies`"
            )
        if result.shape not in ((len(species),), (len(species), 1)):
            raise ValueError(
                f"the energies of {len(species)} atoms have the shape {list(result.shape)}: "
                "give one for each atom"
            )
        if (
            not result.requires_grad
            or torch.autograd.grad(result.sum(), vectors, allow_unused=True)[0] is None
        ):
            raise ValueError("the energies have no gradient by `vectors`")


@contextlib.contextmanager
def in_eval_mode(module: nn.Module) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, mode in modes:
            part.training = mode


def floating_dtype(model: nn.Module) -> torch.dtype:
    tensors = itertools.chain(model.parameters(), model.buffers())
    return next((one.dtype for one in tensors if one.is_floating_point()), torch.float64)


def check_elements(elements: Sequence[str]) -> None:
    if isinstance(elements, str) or not all(isinstance(name, str) for name in elements):
        raise TypeError('elements is a list of names, such as ["H", "O"]')
    if len(elements) == 0 or len(set(elements)) != len(elements):
        raise ValueError(f"elements must name each species once, and is {list(elements)}")
    for name in elements:
        if name.split() != [name] or not name.isprintable() or name == "NULL":
            raise ValueError(f"pair_coeff could not name the element {name!r}")


def to_lammps(
    model: nn.Module,
    path: str | os.PathLike[str],
    *,
    cutoff: float,
    elements: Sequence[str],
    energies: Energies | None = None,
    units: str = "metal",
    layers: int | None = None,
    dtype: torch.dtype | None = None,
    target: str | None = None,
) -> LoadedModule:
    """Writes an interatomic potential for `pair_style rushlight`, and gives the frozen module that it holds.

    `path` ends in .rush, or in .so for a standalone library, which may be for another `target`.
    `model(species, edge_index, vectors)` gives each atom's energy, or else `energies` does, which takes the
    model first. `species` are places in `elements`. `vectors` go from the atoms `edge_index[0]` to their
    neighbours `edge_index[1]`, and have the `dtype` of the model's first parameter unless one is given.
    `layers` is how many cutoffs away an atom can change another's energy, and is measured by default.
    """
    path, cutoff = Path(path), float(cutoff)
    if not isinstance(model, nn.Module):
        raise TypeError(f"to_lammps takes a module, not a {type(model).__name__}")
    if path.suffix not in (".rush", ".so"):
        raise ValueError(f"the path must end in .rush or .so, and is {str(path)!r}")
    if not path.absolute().parent.is_dir():
        raise FileNotFoundError(f"there is no folder {str(path.parent)!r}")
    if path.suffix == ".so":
        c_compiler()
    elif target is not None:
        raise ValueError("a .rush file runs on any processor: only a .so has a target")
    if not 0 < cutoff < math.inf:
        raise ValueError(f"the cutoff must be positive and finite, and is {cutoff}")
    if units not in UNITS:
        raise ValueError(f"units is one of {', '.join(UNITS)}, not {units!r}")
    if layers is not None and type(layers) is not int:
        raise TypeError(f"layers is an int, not a {type(layers).__name__}")
    check_elements(elements)
    if devices := {
        one.device for one in model.state_dict().values() if isinstance(one, Tensor) and not one.is_cpu
    }:
        raise ValueError(
            f"the pair style runs on the CPU, and the model is on {devices.pop()}: call its cpu()"
        )

    potential = EdgePotential(model, energies or call_model, dtype or floating_dtype(model))
    with in_eval_mode(potential), torch.inference_mode(False), torch.enable_grad():
        example = long_chains(len(elements), cutoff)
        potential.check_result(example.species, example.edge_index, example.vectors)
        measured = count_layers(potential, example)
        if layers is not None and layers < measured:
            raise ValueError(
                f"layers is {layers}, but an atom's energy depends on atoms {measured} edges away"
            )
        if jump := jump_at_cutoff(potential, len(elements), cutoff):
            warnings.warn(
                f"an atom's energy jumps by {jump:.3g} as a neighbour crosses the cutoff of {cutoff:g}, so a "
                "simulation will not conserve energy. Is that the model's own cutoff?",
                stacklevel=2,
            )
        frozen = freeze(script(potential, tuple(example)))

    description = (
        f"cutoff {cutoff!r}\nlayers {layers or measured}\nunits {units}\nelements {' '.join(elements)}\n"
    )
    if path.suffix == ".so":
        write_library(frozen, path, description, target)
    else:
        save(frozen, path, {"potential": description})
    return frozen
