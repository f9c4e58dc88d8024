"""Finds how far an interatomic potential looks, by running it in eager on chains and pairs of atoms."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

CHAINS = 12
#: In edges. A model that sees to the end of a chain is taken to see everything.
CHAIN_LENGTH = 12


class Atoms(NamedTuple):
    species: Tensor
    edge_index: Tensor
    vectors: Tensor
    counted: Tensor

    def with_edges(self, kept: Tensor) -> Atoms:
        return self._replace(edge_index=self.edge_index[:, kept], vectors=self.vectors[kept])


Potential = Callable[[Tensor, Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]


def chains(elements: int, lengths: Tensor) -> Atoms:
    """A chain for each row of `lengths`, with random species and angles. Only its first atom is counted."""
    random = torch.Generator().manual_seed(0)
    rows, links = lengths.shape
    atoms = torch.arange(rows * (links + 1), device="cpu").view(rows, links + 1)
    forwards = torch.stack([atoms[:, :-1].flatten(), atoms[:, 1:].flatten()])
    steps = torch.randn(rows * links, 3, dtype=torch.float64, device="cpu", generator=random)
    steps *= (lengths.flatten() / steps.norm(dim=1))[:, None]
    edge_index = torch.cat([forwards, forwards.flip(0)], dim=1)
    by_centre = edge_index[0].argsort(stable=True)
    species = torch.randint(elements, (atoms.numel(),), device="cpu", generator=random)
    counted = atoms.flatten() % (links + 1) == 0
    return Atoms(species, edge_index, torch.cat([steps, -steps]), counted).with_edges(by_centre)


def long_chains(elements: int, cutoff: float) -> Atoms:
    """Some are tight, since a model may have a shorter cutoff for some pairs of elements."""
    spacings = torch.linspace(0.15, 0.7, CHAINS, dtype=torch.float64, device="cpu") * cutoff
    return chains(elements, spacings[:, None].expand(CHAINS, CHAIN_LENGTH))


def rounding_of(energies: Tensor) -> Tensor:
    """A model may compute in float32 whatever it takes and gives."""
    return 1e-5 * (energies.abs() + energies.abs().mean())


def count_layers(potential: Potential, atoms: Atoms) -> int:
    """An atom's energy depends on the edges of atoms that are fewer hops away than this."""
    energies, gradient = potential(*atoms)
    if not (energies.isfinite().all() and gradient.isfinite().all()):
        raise ValueError("the model's energies or their gradient are not finite, for a chain of atoms")
    hops = atoms.edge_index[0] % (CHAIN_LENGTH + 1)
    layers = 1 + max(hops[gradient.any(dim=1)].tolist(), default=0)
    # A dependence on the number of atoms or edges has no gradient, so try the first half of the chains alone.
    half = len(atoms.species) // 2
    near = atoms.with_edges((hops < layers) & (atoms.edge_index[0] < half))
    alone, _ = potential(*near._replace(species=near.species[:half], counted=near.counted[:half]))
    if layers > CHAIN_LENGTH or ((alone - energies[:half]).abs() > rounding_of(alone)).any():
        raise ValueError(
            "the model is not local: an atom's energy depends on atoms that no short path of edges leads to, "
            "so its forces would depend on how LAMMPS divides the box"
        )
    return int(layers)


def jump_at_cutoff(potential: Potential, elements: int, cutoff: float) -> float:
    """By how much an atom's energy changes as a neighbour leaves, or zero if that is negligible."""
    lengths = torch.tensor([[0.5 * cutoff], [cutoff]], dtype=torch.float64, device="cpu").repeat(CHAINS, 1)
    pairs = chains(elements, lengths * (1 - 1e-6))
    is_close = pairs.edge_index[0] // 2 % 2 == 0
    together, _ = potential(*pairs)
    without_far, without_close = (potential(*pairs.with_edges(kept))[0] for kept in (is_close, ~is_close))
    jumps = (together - without_far).abs()
    negligible = 1e-3 * (together - without_close).abs().max() + rounding_of(together)
    return float(jumps.where(jumps > negligible, 0).max())
