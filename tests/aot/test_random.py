"""A library draws what eager draws after the same seed. tests/lowering/test_random.py has each operator."""

import pytest
import torch
import torch.nn.functional as F
from torch import distributions, nn

from machine_code import USES_MKL
from standalone import LibraryError, check

pytestmark = pytest.mark.skipif(USES_MKL, reason="eager has MKL draw some of these")


def test_sizes_that_depend_on_the_data(tmp_path, target):
    def program(x):
        kept = x[x > 0]
        return (
            torch.randn_like(kept),
            F.dropout(kept),
            torch.randperm(len(kept)),
            torch.randint(len(x) + 1, (2,)),
        )

    calls = [(torch.randn(size),) for size in (9, 900)] + [(-torch.ones(3),), (torch.ones(16),)]
    check(program, ["float32[n]"], calls, tmp_path, target=target)


def test_seeds_and_generators_of_its_own(tmp_path):
    class Seeded(nn.Module):
        def __init__(self):
            super().__init__()
            self.stream = torch.Generator().manual_seed(5)

        def forward(self, seed: int):
            first = torch.rand(2)
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(seed)
                second = torch.randn(3)
            local = torch.Generator().manual_seed(seed + 1)
            return (
                first,
                second,
                torch.rand(2, generator=local),
                torch.randn(3, generator=self.stream),
                torch.rand(2),
            )

    check(Seeded(), ["int"], [(3,), (2**40,), (-1,)], tmp_path)


def test_distributions_with_their_validation(tmp_path):
    def program(x, scale):
        kinds = (
            distributions.Normal(x, scale),
            distributions.Categorical(logits=x),
            distributions.Gamma(x.exp(), 2.0),
            distributions.Laplace(x, 1.0),
        )
        samples = [kind.sample() for kind in kinds]
        return (
            distributions.kl_divergence(kinds[0], kinds[3]),
            samples,
            [kind.log_prob(sample) for kind, sample in zip(kinds, samples, strict=True)],
        )

    calls = [(torch.randn(3, 4), torch.rand(4)), (torch.randn(3, 4), -torch.rand(4))]
    library = check(program, ["float32[3,4]", "float32[4]"], calls, tmp_path)
    assert isinstance(library.seen[1], LibraryError)


def test_sampling_token_by_token(tmp_path):
    def program(logits):
        tokens = [torch.zeros(1, dtype=torch.int64)]
        while len(tokens) < 2 or tokens[-1] != 0:
            tokens.append(logits[tokens[-1]][0].softmax(0).multinomial(1))
        return torch.cat(tokens), logits.exp().multinomial(3)

    check(program, ["float32[9,9]"], [(torch.randn(9, 9),) for _ in range(3)], tmp_path)


def test_dropout_inside_layers_and_under_vmap(tmp_path):
    class Training(nn.Module):
        def __init__(self):
            super().__init__()
            self.attention = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.2)
            self.recurrent = nn.LSTM(4, 3, 2, dropout=0.2)

        def forward(self, x):
            return (
                self.recurrent(self.attention(x))[0],
                torch.vmap(lambda row: F.dropout(row) + torch.rand(4), randomness="different")(x),
                torch.vmap(lambda row: row + torch.rand(4), randomness="same")(x),
            )

    check(Training(), ["float32[5,2,4]"], [(torch.randn(5, 2, 4),)] * 2, tmp_path)
