"""The kinetic energy of learnt wave functions, beside torch.func and JAX with folx."""

import argparse
import importlib.util
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

import rushlight
from timing import empty_caches, hold_on_to_memory, race

Program = Callable[[Tensor], Tensor]
#: The most coordinates for which folx keeps a Jacobian sparse: those of a pair, as its manual advises.
SPARSITY_THRESHOLD = 6


class Orbitals(nn.Module):
    """From each electron's features to the logarithm of a sum of determinants."""

    def __init__(self, electrons: int, width: int, nuclei: int, determinants: int) -> None:
        super().__init__()
        self.up, self.down = (nn.Linear(width, determinants * electrons) for _ in range(2))
        self.decay = nn.Parameter(0.2 + 0.2 * torch.rand(nuclei, determinants * electrons))
        self.share = nn.Parameter(torch.full((nuclei, determinants * electrons), 1 / nuclei))
        # Untrained orbitals are nearly dependent, which would leave no digits to compare.
        self.lean = nn.Parameter(4 * torch.eye(electrons))

    def forward(self, h: Tensor, distances: Tensor) -> Tensor:
        n = h.shape[0]
        envelopes = (self.share * torch.exp(-distances * self.decay)).sum(1)
        values = torch.cat([self.up(h[: n // 2]), self.down(h[n // 2 :])]) * envelopes
        signs, logarithms = torch.linalg.slogdet(values.view(n, -1, n).transpose(0, 1) + self.lean)
        peak = logarithms.max().detach()
        total: Tensor = (signs * torch.exp(logarithms - peak)).sum().abs().log() + peak
        return total


class TwoStreams(nn.Module):
    """As FermiNet: features of electrons and of pairs, which meet in means over each spin."""

    def __init__(self, electrons: int, width: int = 64, pair_width: int = 16, depth: int = 3) -> None:
        super().__init__()
        self.nuclei = nn.Parameter(torch.randn(2, 3))
        ones, twos = [8] + [width] * depth, [4] + [pair_width] * depth
        self.singles = nn.ModuleList(nn.Linear(3 * ones[k] + 2 * twos[k], width) for k in range(depth))
        self.pairs = nn.ModuleList(nn.Linear(twos[k], pair_width) for k in range(depth - 1))
        self.orbitals = Orbitals(electrons, width, 2, 4)

    def forward(self, flat: Tensor) -> Tensor:
        x = flat.view(-1, 3)
        n = x.shape[0]
        offsets, gaps = x[:, None] - self.nuclei, x[:, None] - x[None]
        distances = offsets.norm(dim=-1, keepdim=True)
        eye = torch.eye(n, dtype=x.dtype)[..., None]
        h = torch.cat([offsets, distances], -1).flatten(1)
        g = torch.cat([gaps, (gaps + eye).norm(dim=-1, keepdim=True) * (1 - eye)], -1)
        for k, single in enumerate(self.singles):
            means = [part.mean(0).expand_as(h) for part in (h[: n // 2], h[n // 2 :])]
            mixed = torch.cat([h, *means, g[:, : n // 2].mean(1), g[:, n // 2 :].mean(1)], -1)
            h = single(mixed).tanh() + h if k > 0 else single(mixed).tanh()
            if k < len(self.pairs):
                g = self.pairs[k](g).tanh() + g if k > 0 else self.pairs[k](g).tanh()
        logarithm: Tensor = self.orbitals(h, distances)
        return logarithm


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width)
        self.merge, self.dense = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, h: Tensor) -> Tensor:
        n = h.shape[0]
        q, k, v = self.project(self.norm(h)).view(n, 3, self.heads, -1).permute(1, 2, 0, 3)
        # torch has no second derivative of its fused attention.
        weights = (q @ k.transpose(1, 2) / q.shape[-1] ** 0.5).softmax(-1)
        h = h + self.merge((weights @ v).transpose(0, 1).reshape(n, -1))
        result: Tensor = h + self.dense(h).tanh()
        return result


class SelfAttention(nn.Module):
    """As Psiformer: attention among the electrons, and a Jastrow factor over their pairs."""

    def __init__(self, electrons: int, width: int = 64, heads: int = 4, depth: int = 2) -> None:
        super().__init__()
        self.nuclei = nn.Parameter(torch.randn(2, 3))
        self.embed = nn.Linear(8, width)
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(depth)))
        self.orbitals = Orbitals(electrons, width, 2, 4)

    def forward(self, flat: Tensor) -> Tensor:
        x = flat.view(-1, 3)
        offsets = x[:, None] - self.nuclei
        distances = offsets.norm(dim=-1, keepdim=True)
        features = torch.cat([offsets, distances], -1) * torch.log1p(distances) / distances
        first, second = torch.triu_indices(x.shape[0], x.shape[0], 1)
        jastrow = (-0.25 / (1 + (x[first] - x[second]).norm(dim=-1))).sum()
        logarithm: Tensor = self.orbitals(self.blocks(self.embed(features.flatten(1))), distances) + jastrow
        return logarithm


def kinetic_energy(log_psi: Program) -> Program:
    """As people type it."""

    def program(walkers: Tensor) -> Tensor:
        energies = []
        for walker in walkers:
            slope = torch.autograd.functional.jacobian(log_psi, walker)
            curvature = torch.autograd.functional.hessian(log_psi, walker).trace()
            energies.append(-0.5 * (curvature + slope.square().sum()))
        return torch.stack(energies)

    return program


def vectorised(log_psi: Program) -> Program:
    def one(walker: Tensor) -> Tensor:
        def twice(x: Tensor) -> tuple[Tensor, Tensor]:
            slope = torch.func.grad(log_psi)(x)
            return slope, slope

        second, slope = torch.func.jacrev(twice, has_aux=True)(walker)
        energy: Tensor = -0.5 * (second.diagonal().sum() + slope.square().sum())
        return energy

    batched: Program = torch.func.vmap(one)
    return batched


def twin_in_jax(model: nn.Module) -> Callable[[Any], Any]:
    """The same function of the same weights."""
    import jax
    import jax.numpy as jnp
    import numpy as np

    weights = {name: jnp.asarray(value.numpy()) for name, value in model.state_dict().items()}

    def linear(name: str, x: Any) -> Any:
        return x @ weights[name + ".weight"].T + weights[name + ".bias"]

    def length(x: Any) -> Any:
        return jnp.sqrt((x * x).sum(-1, keepdims=True))

    def orbitals(h: Any, distances: Any) -> Any:
        n = len(h)
        envelopes = (weights["orbitals.share"] * jnp.exp(-distances * weights["orbitals.decay"])).sum(1)
        values = jnp.concatenate([linear("orbitals.up", h[: n // 2]), linear("orbitals.down", h[n // 2 :])])
        matrices = (values * envelopes).reshape(n, -1, n).transpose(1, 0, 2) + weights["orbitals.lean"]
        signs, logarithms = jnp.linalg.slogdet(matrices)
        peak = jax.lax.stop_gradient(logarithms.max())
        return jnp.log(jnp.abs((signs * jnp.exp(logarithms - peak)).sum())) + peak

    def two_streams(flat: Any) -> Any:
        assert isinstance(model, TwoStreams)
        x = flat.reshape(-1, 3)
        n = len(x)
        offsets, gaps = x[:, None] - weights["nuclei"], x[:, None] - x[None]
        eye = jnp.eye(n, dtype=x.dtype)[..., None]
        h = jnp.concatenate([offsets, length(offsets)], -1).reshape(n, -1)
        g = jnp.concatenate([gaps, length(gaps + eye) * (1 - eye)], -1)
        for k in range(len(model.singles)):
            means = [jnp.broadcast_to(part.mean(0), h.shape) for part in (h[: n // 2], h[n // 2 :])]
            mixed = jnp.concatenate([h, *means, g[:, : n // 2].mean(1), g[:, n // 2 :].mean(1)], -1)
            h = jnp.tanh(linear(f"singles.{k}", mixed)) + (h if k > 0 else 0)
            if k < len(model.pairs):
                g = jnp.tanh(linear(f"pairs.{k}", g)) + (g if k > 0 else 0)
        return orbitals(h, length(offsets))

    def self_attention(flat: Any) -> Any:
        assert isinstance(model, SelfAttention)
        x = flat.reshape(-1, 3)
        n = len(x)
        offsets = x[:, None] - weights["nuclei"]
        distances = length(offsets)
        features = jnp.concatenate([offsets, distances], -1) * jnp.log1p(distances) / distances
        h = linear("embed", features.reshape(n, -1))
        for number, block in enumerate(model.blocks):
            name = f"blocks.{number}."
            centred = h - h.mean(-1, keepdims=True)
            normal = centred / jnp.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)
            normal = normal * weights[name + "norm.weight"] + weights[name + "norm.bias"]
            q, k, v = linear(name + "project", normal).reshape(n, 3, block.heads, -1).transpose(1, 2, 0, 3)
            mixed = jax.nn.softmax(q @ k.transpose(0, 2, 1) / q.shape[-1] ** 0.5, -1) @ v
            h = h + linear(name + "merge", mixed.transpose(1, 0, 2).reshape(n, -1))
            h = h + jnp.tanh(linear(name + "dense", h))
        first, second = np.triu_indices(n, 1)
        return orbitals(h, distances) + (-0.25 / (1 + length(x[first] - x[second]))).sum()

    return two_streams if isinstance(model, TwoStreams) else self_attention


def with_folx(log_psi: Callable[[Any], Any], walkers: Tensor) -> Callable[[], Any]:
    import folx
    import jax

    def one(walker: Any) -> Any:
        result = folx.forward_laplacian(log_psi, sparsity_threshold=SPARSITY_THRESHOLD)(walker)
        return -0.5 * (result.laplacian + (result.jacobian.dense_array**2).sum())

    energies = jax.jit(jax.vmap(one))
    given = jax.numpy.asarray(walkers.numpy())
    return lambda: energies(given).block_until_ready()


MODELS: dict[str, Callable[[int], nn.Module]] = {"two streams": TwoStreams, "self-attention": SelfAttention}
#: Each with its number of walkers.
ELECTRONS = {8: 64, 24: 16}


def problem(name: str, electrons: int, dtype: torch.dtype = torch.float32) -> tuple[nn.Module, Tensor]:
    torch.manual_seed(0)
    model = MODELS[name](electrons).requires_grad_(False).to(dtype)
    return model, torch.randn(ELECTRONS[electrons], 3 * electrons, dtype=dtype)


def beside_peers(name: str, electrons: int, dtype: torch.dtype) -> None:
    model, walkers = problem(name, electrons, dtype)
    ours, expert = rushlight.script(kinetic_energy(model)), vectorised(model)
    jobs: dict[str, Callable[[], Any]] = {
        "rushlight": lambda: ours(walkers),
        "torch.func": lambda: expert(walkers),
    }
    if importlib.util.find_spec("folx"):
        import jax

        jax.config.update("jax_enable_x64", dtype == torch.float64)
        jobs["JAX with folx"] = with_folx(twin_in_jax(model), walkers)
    seconds, wanted = race(jobs), expert(walkers)
    for contender, job in jobs.items():
        torch.testing.assert_close(torch.tensor(job().tolist(), dtype=dtype), wanted, rtol=1e-2, atol=1e-2)
        ratio = seconds[contender] / seconds["rushlight"]
        print(f"  {contender:14} {seconds[contender] * 1e3:9.2f} ms   {ratio:6.1f} x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=list(MODELS), help="only this one")
    parser.add_argument("--electrons", type=int, choices=list(ELECTRONS), help="only so many")
    parser.add_argument("--double", action="store_true", help="in float64")
    options = parser.parse_args()
    hold_on_to_memory()
    with empty_caches():
        for name in [options.model] if options.model else MODELS:
            for electrons in [options.electrons] if options.electrons else ELECTRONS:
                print(f"{name}, {electrons} electrons, {ELECTRONS[electrons]} walkers")
                beside_peers(name, electrons, torch.float64 if options.double else torch.float32)


if __name__ == "__main__":
    main()
