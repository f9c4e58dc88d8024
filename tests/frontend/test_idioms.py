"""PyTorch as it is written in the wild, old habits included."""

import collections
import dataclasses
import functools
import logging
import math
import os
import types
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from oracle import check

LOG = logging.getLogger(__name__)
SETTINGS = types.SimpleNamespace(sizes=np.int64(2), gain=np.float32(0.5))


@dataclasses.dataclass
class Output(collections.OrderedDict):
    value: object = None

    def __post_init__(self):
        self["value"] = self.value


def timed_out(x):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return x + 1


def logs(x):
    LOG.info("size %s", x.shape)
    logging.getLogger("other").debug(f"{x.shape}")
    return x


def reads_a_field_of_a_result(x):
    best = x.max(dim=0)
    values, indices = torch.sort(x, descending=True)
    return best.values, best.indices, best[0], values[0], x.topk(1).indices


def assigns_through_data(x):
    y = x.clone()
    y.data.clamp_(0, 0.5)
    y[..., 0] += 1
    y[y > 1] = 0
    y.T[0] *= 2
    return y


def loops_over_tensors(x):
    total = sum(a * b for a, b in zip(x, x.flip(0)))
    return total, [row.item() for row in x[:, 0]], max(x[:, 0]), x[0, 0] in x, list(reversed(x))


IDIOMS = {
    "layers made on the spot": lambda x: nn.Softmax(dim=1)(x) + nn.MSELoss()(x, x * 2) + nn.ReLU()(x),
    "a sequence made on the spot": lambda x: nn.Sequential(nn.Tanh(), nn.Flatten(0))(x),
    "numpy on sizes": lambda x: x.view(np.prod(x.shape)) / np.sqrt(x.shape[-1]) + np.log(2 * np.pi),
    "numpy rounding": lambda x: x.new_ones(int(np.ceil(x.size(0) / 2)), int(np.floor(np.log2(x.numel())))),
    "numpy scalars": lambda x: x.repeat(SETTINGS.sizes, 1) * SETTINGS.gain,
    "typed constructors": lambda x: (
        torch.FloatTensor([len(x), 2]),
        torch.LongTensor(len(x), 2).zero_(),
        torch.Tensor([[1, 2]]),
        torch.Tensor(x.size()).fill_(1),
        torch.BoolTensor([True]),
    ),
    "typed casts": lambda x: (x.type(torch.LongTensor), x.type_as(x.double()), x.type("torch.IntTensor")),
    "variables": lambda x: torch.autograd.Variable(x.data.new(len(x)).zero_()),
    "sizes": lambda x: (x.shape[:-1] + (2,), x.size()[1:].numel(), math.prod(x.shape), x.view(*x.shape, 1)),
    "devices": lambda x: (x.to(x.device), str(x.device), x.device == torch.device("cpu"), x.is_cuda),
    "limits": lambda x: x.masked_fill(x > 0.5, torch.finfo(x.dtype).min) + float("-inf") * -1,
    "type tests": lambda x: (torch.is_tensor(x), torch.is_floating_point(x), type(x) is torch.Tensor),
    "unbound methods": lambda x: functools.reduce(torch.Tensor.add, map(torch.Tensor.abs, x)),
    "reflected operators": lambda x: (2**x, 1 - x, 3 // (x + 1), 2 % (x + 1), ~(x > 0), x.__rsub__(1)),
    "functional layers": lambda x: F.interpolate(F.pad(x[None], (1, 1), mode="reflect"), scale_factor=1.5),
    "distributions": lambda x: torch.distributions.Normal(x, 1.0).log_prob(x * 2),
    "formatting": lambda x: f"{x.sum():.2f} {x.mean().item():.1e} {tuple(x.shape)}",
    "environment": lambda x: x + int(os.environ.get("RUSHLIGHT_TEST_UNSET", "3")),
    "generators": lambda x: torch.rand(x.shape, generator=None),
    "a mapping of ones own": lambda x: Output(x * 2).value,
    "jit annotations": lambda x: torch.jit.annotate(list[torch.Tensor], []) + [x],
    "checks": lambda x: (torch._assert(x.dim() == 2, "rank"), torch._check(len(x) > 0)),
    "trees": lambda x: torch.utils._pytree.tree_map(torch.neg, {"a": [x], "b": (x, x)}),
    "partial": lambda x: isinstance(functools.partial(torch.add, x), functools.partial),
}
IDIOMS |= {
    function.__name__: function
    for function in (timed_out, logs, reads_a_field_of_a_result, assigns_through_data, loops_over_tensors)
}


@pytest.mark.parametrize("name", IDIOMS)
def test_idiom_matches_eager(name):
    check(IDIOMS[name], torch.rand(2, 3), torch.rand(5, 4))


def test_a_graph_module_is_read_like_any_other():
    generated = torch.fx.symbolic_trace(nn.Sequential(nn.Linear(3, 2), nn.Tanh()))
    for module in (generated, nn.Sequential(generated)):
        check(module, torch.rand(2, 3), torch.rand(5, 3), torch.rand(5, 4))
