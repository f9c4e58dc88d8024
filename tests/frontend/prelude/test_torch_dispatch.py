import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_map_only

import rushlight
from oracle import check_built, reloaded

aten = torch.ops.aten


class Scaled(Tensor):
    """`held * scale`. It notes each operator that it is told of."""

    def __new__(cls, held, scale, told):
        return Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), dtype=held.dtype, device=held.device
        )

    def __init__(self, held, scale, told):
        self.held, self.scale, self.told = held, scale, told

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        first = args[0]
        if func in (
            aten.t.default,
            aten.detach.default,
            aten.slice.Tensor,
            aten.select.int,
            aten.clone.default,
        ):
            view = Scaled(func(first.held, *args[1:]), first.scale, first.told + " " + func.__name__)
            return return_and_correct_aliasing(func, args, kwargs, view)
        if func is aten.mul_.Tensor:
            first.scale = first.scale * args[1]
            return first
        args, kwargs = tree_map_only(Scaled, lambda one: one.held * one.scale, (args, kwargs))
        return func(*args, **kwargs)


def described(value):
    if isinstance(value, (tuple, list)):
        return [described(item) for item in value]
    return (value.held * value.scale, value.told) if isinstance(value, Scaled) else value


USES = {
    "operators": lambda s, x: (
        s + 1,
        x * s,
        s.sum(dim=1, keepdim=True),
        torch.cat([x, s], 1),
        s.view(-1, 1),
        s == x,
    ),
    "products": lambda s, x: (F.linear(x, s), F.linear(x[None], s, x[:, 0]), x @ s.t(), s.mm(x.T)),
    "items": lambda s, x: (s[0], s[:, 1:], s[..., -1], s[x[:, 0] > 0], s[None], float(s[0, 0])),
    "facts": lambda s, x: (
        s.shape,
        s.size(-1),
        len(s),
        s.dtype,
        s.t().is_contiguous(),
        s.is_floating_point(),
    ),
    "conversions": lambda s, x: (s.float(), s.double(), s.to(x), s.contiguous(), s.data),
    "writes": lambda s, x: (s.mul_(3) is s, s),
}


@pytest.mark.parametrize("name", USES)
def test_a_wrapper_that_is_made_inside(name):
    def use(x):
        return described(USES[name](Scaled(x * 1, 0.5, ""), x))

    check_built(lambda: (use, [(torch.randn(2, 3),), (torch.randn(4, 2),)]), modes=(None,))


def scaled_layer():
    layer = nn.Linear(3, 2)
    layer.weight = nn.Parameter(Scaled(torch.randn(2, 3), torch.tensor(0.5), ""), requires_grad=False)
    return layer


def test_a_wrapper_as_a_weight():
    layer, x = scaled_layer(), torch.randn(5, 4, 3)
    with torch.no_grad():
        compiled = rushlight.script(layer, x[0])
        layer.weight.held.add_(1)
        torch.testing.assert_close([compiled(x), reloaded(compiled)(x)], [layer(x)] * 2)
    with pytest.raises(rushlight.CompileError, match="recorded for autograd"):
        compiled(x)


def test_a_wrapper_as_an_argument_and_a_result():
    compiled = rushlight.script(lambda s: (s.t(), s * 2), Scaled(torch.ones(2, 2), 1.0, ""))
    given = Scaled(torch.randn(2, 3), 0.5, "given")
    turned, doubled = compiled(given)
    assert type(turned) is Scaled and turned.shape == (3, 2) and turned.told == "given t.default"
    torch.testing.assert_close([turned + 0, doubled], [given.t() + 0, given * 2])
    torch.testing.assert_close(reloaded(compiled)(given)[1], doubled)


def test_a_function_that_torch_spells_in_others_is_refused():
    with pytest.raises(rushlight.CompileError, match="which operators `softmax` hands"):
        rushlight.script(lambda x: Scaled(x, 2.0, "").softmax(0), torch.ones(2))
