"""Potentials, graph networks and an equation, as people type them."""

from collections.abc import Callable
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from potentials import CUTOFF, ELEMENTS, periodic_box
from programs import Benchmark

SIMULATIONS: dict[str, Callable[[int], Benchmark]] = {}


def simulation(make: Callable[[int], Benchmark]) -> Callable[[int], Benchmark]:
    SIMULATIONS[make.__name__] = make
    return make


def perceptron(*widths: int, activation: type[nn.Module] = nn.SiLU) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), activation()]
    return nn.Sequential(*layers[:-1])


def slope_of(total: Tensor, variable: Tensor, keeps_graph: bool = False) -> Tensor:
    slope = torch.autograd.grad([total], [variable], create_graph=keeps_graph)[0]
    assert slope is not None
    return slope


def gaussians(lengths: Tensor, centres: Tensor, cutoff: float) -> Tensor:
    fade = 0.5 + 0.5 * torch.cos(lengths * (torch.pi / cutoff))
    return fade[:, None] * torch.exp(-2 * (lengths[:, None] - centres) ** 2)


def monomials(directions: Tensor) -> Tensor:
    """The ten of degree two or less."""
    x, y, z = directions[:, 0], directions[:, 1], directions[:, 2]
    return torch.stack([torch.ones_like(x), x, y, z, x * x, y * y, z * z, x * y, y * z, z * x], 1)


def sparse_coupling() -> Tensor:
    return torch.randn(10, 10, 10) * (torch.rand(10, 10, 10) < 0.1)


class Potential(nn.Module):
    """Energy and forces, from the energy that a subclass gives for the offsets between neighbours."""

    centres: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.cutoff = CUTOFF
        self.embed = nn.Embedding(len(ELEMENTS), channels)
        self.register_buffer("centres", torch.linspace(0.5, CUTOFF, 12))

    def energy(self, kinds: Tensor, offsets: Tensor, centre: Tensor, neighbour: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(
        self, positions: Tensor, kinds: Tensor, pairs: Tensor, shifts: Tensor
    ) -> tuple[Tensor, Tensor]:
        positions = positions.detach().requires_grad_(True)
        centre, neighbour = pairs[0], pairs[1]
        energy = self.energy(kinds, positions[neighbour] + shifts - positions[centre], centre, neighbour)
        return energy.detach(), -slope_of(energy, positions)


class ClusterExpansion(Potential):
    """Each atom's density of neighbours, and the products of two and of three of its moments."""

    coupling: Tensor

    def __init__(self, channels: int = 48) -> None:
        super().__init__(channels)
        self.register_buffer("coupling", sparse_coupling())
        self.radials = nn.ModuleList(perceptron(12, 48, channels) for _ in range(2))
        self.updates = nn.ModuleList(nn.Linear(2 * channels, channels) for _ in range(2))
        self.output = perceptron(channels, 24, 1)

    def energy(self, kinds: Tensor, offsets: Tensor, centre: Tensor, neighbour: Tensor) -> Tensor:
        lengths = torch.linalg.vector_norm(offsets, dim=1)
        angular, radial = monomials(offsets / lengths[:, None]), gaussians(lengths, self.centres, self.cutoff)
        features = self.embed(kinds)
        for network, update in zip(self.radials, self.updates):  # noqa: B905 (TorchScript takes no `strict`)
            sent = torch.einsum("ec,em->emc", network(radial) * features[neighbour], angular)
            density = sent.new_zeros(len(kinds), 10, sent.shape[2]).index_add_(0, centre, sent) / 16
            paired = torch.einsum("lmk,alc,amc->akc", self.coupling, density, density)
            features = features + update(torch.cat([paired[:, 0], (paired * density).sum(1)], 1))
        total: Tensor = self.output(features).sum()
        return total


class PairEnergies(Potential):
    """Strictly local, as Allegro is: each edge's features are coupled with its centre's surroundings."""

    coupling: Tensor

    def __init__(self, channels: int = 16, width: int = 64) -> None:
        super().__init__(channels)
        self.register_buffer("coupling", sparse_coupling())
        self.first = perceptron(2 * channels + 12, width, width)
        self.spread = nn.Linear(width, channels)
        self.weights = nn.ModuleList(nn.Linear(width, channels) for _ in range(2))
        self.latents = nn.ModuleList(perceptron(width + channels, width, width) for _ in range(2))
        self.output = nn.Linear(width, 1)

    def energy(self, kinds: Tensor, offsets: Tensor, centre: Tensor, neighbour: Tensor) -> Tensor:
        lengths = offsets.norm(p=2, dim=1)
        angular, radial = monomials(offsets / lengths[:, None]), gaussians(lengths, self.centres, self.cutoff)
        ends = self.embed(kinds)
        latent = self.first(torch.cat([ends[centre], ends[neighbour], radial], 1))
        tensors = self.spread(latent)[:, :, None] * angular[:, None]
        for weigh, network in zip(self.weights, self.latents):  # noqa: B905
            sent = weigh(latent)[:, :, None] * angular[:, None]
            index = centre[:, None, None].expand_as(sent)
            around = sent.new_zeros(len(kinds), sent.shape[1], 10).scatter_add(0, index, sent) / 7
            tensors = torch.einsum("eui,euj,ijk->euk", tensors, around[centre], self.coupling)
            latent = latent + network(torch.cat([latent, tensors[:, :, 0]], 1))
        total: Tensor = (self.output(latent)[:, 0] * radial.sum(1)).sum()
        return total / 45


def in_boxes(potential: Potential, atoms: int) -> Benchmark:
    boxes = [periodic_box(atoms, seed=seed) for seed in range(2)]
    calls = [(box.positions, box.kinds, box.pairs, box.images @ box.cell) for box in boxes]
    return Benchmark(potential.requires_grad_(False), calls, grad=True)


@simulation
def cluster_expansion(scale: int) -> Benchmark:
    return in_boxes(ClusterExpansion(), 160 * scale)


@simulation
def pair_energies(scale: int) -> Benchmark:
    return in_boxes(PairEnergies(), 96 * scale)


class EquivariantNetwork(nn.Module):
    """An EGNN, which finds its own neighbours."""

    def __init__(self, width: int = 64, reach: float = CUTOFF) -> None:
        super().__init__()
        self.reach = reach
        self.embed = nn.Embedding(len(ELEMENTS), width)
        self.messages = nn.ModuleList(perceptron(2 * width + 1, width, width) for _ in range(3))
        self.pulls = nn.ModuleList(nn.Linear(width, 1) for _ in range(3))
        self.updates = nn.ModuleList(perceptron(2 * width, width, width) for _ in range(3))

    def forward(self, positions: Tensor, kinds: Tensor) -> tuple[Tensor, Tensor]:
        positions = positions.detach().requires_grad_(True)
        squares = (positions[:, None] - positions[None]).square().sum(-1)
        pairs = ((squares < self.reach**2) & (squares > 0)).nonzero()
        i, j = pairs[:, 0], pairs[:, 1]
        h, x = self.embed(kinds), positions
        for message, pull, update in zip(self.messages, self.pulls, self.updates):  # noqa: B905
            offsets = x[i] - x[j]
            sent = F.silu(message(torch.cat([h[i], h[j], offsets.square().sum(1, keepdim=True) / 25], 1)))
            x = x.index_add(0, i, offsets * pull(sent) / 30)
            h = h + update(torch.cat([h, torch.zeros_like(h).index_add(0, i, sent) / 30], 1))
        energy = h.mean(1).sum()
        return energy.detach(), -slope_of(energy, positions)


@simulation
def equivariant_network(scale: int) -> Benchmark:
    boxes = [periodic_box(200 * scale, seed=seed) for seed in range(2)]
    return Benchmark(EquivariantNetwork().requires_grad_(False), [box[:2] for box in boxes], grad=True)


class GraphTransformer(nn.Module):
    def __init__(self, width: int = 96, heads: int = 6) -> None:
        super().__init__()
        self.heads = heads
        self.projections = nn.ModuleList(nn.Linear(width, 3 * width) for _ in range(2))

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        sender, receiver = edges[0], edges[1]
        for projection in self.projections:
            parts = projection(x).view(len(x), 3, self.heads, -1)
            scores = (parts[:, 0][receiver] * parts[:, 1][sender]).sum(2) / 4
            peaks = scores.new_full((len(x), self.heads), -1e30)
            peaks = peaks.scatter_reduce(0, receiver[:, None].expand_as(scores), scores, "amax")
            shares = torch.exp(scores - peaks[receiver])
            totals = torch.zeros_like(peaks).index_add_(0, receiver, shares)
            sent = (shares / totals[receiver])[:, :, None] * parts[:, 2][sender]
            x = x + torch.zeros_like(x).index_add_(0, receiver, sent.flatten(1)).relu()
        return x


@simulation
def graph_transformer(scale: int) -> Benchmark:
    sizes = (4000 * scale, 5000 * scale)
    calls = [(torch.randn(nodes, 96), torch.randint(nodes, (2, 16 * nodes))) for nodes in sizes]
    return Benchmark(GraphTransformer().eval(), calls)


class AllenCahn(nn.Module):
    """How far a network of x, y and t is from solving that equation, squared, at each point."""

    def __init__(self) -> None:
        super().__init__()
        self.field = perceptron(3, 40, 40, 40, 1, activation=nn.Tanh)

    def forward(self, points: Tensor) -> Tensor:
        points = points.detach().requires_grad_(True)
        u = self.field(points).squeeze(1)
        slopes = slope_of(u.sum(), points, True)
        curvature = slope_of(slopes[:, 0].sum(), points, True)[:, 0]
        curvature = curvature + slope_of(slopes[:, 1].sum(), points, True)[:, 1]
        residual: Tensor = slopes[:, 2] - 0.05 * curvature - 4 * (u - u**3)
        return residual.square()


@simulation
def allen_cahn_training(scale: int) -> Benchmark:
    return Benchmark(AllenCahn(), [(torch.rand(6000 * scale, 3),)], trains=True)
