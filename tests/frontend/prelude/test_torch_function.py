import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import machine_code
import rushlight
from oracle import check, check_built, reloaded


class Plain(Tensor):
    pass


class Measured(Tensor):
    """Keeps a unit through sums, and loses it in all else."""

    unit = "none"

    def __new__(cls, data, unit):
        made = data.as_subclass(cls)
        made.unit = unit
        return made

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        if func is torch.tanh:
            return NotImplemented
        result = super().__torch_function__(func, types, args, kwargs)
        if func in (Tensor.add, torch.add):
            result.unit = "+".join(one.unit if isinstance(one, Measured) else "1" for one in args)
        return result

    def __rmul__(self, other):
        return Measured(self * other, "scaled")


def described(value):
    if isinstance(value, (tuple, list)):
        return [described(item) for item in value]
    if not isinstance(value, Tensor):
        return value
    return type(value).__name__, getattr(value, "unit", None), value.as_subclass(Tensor) * 1


USES = {
    "arithmetic": lambda m, x: (m + x, x + m, 2 + m, x * m, 1 - m, -m, m**2, m @ x, m > x, x == m),
    "functions": lambda m, x: (F.relu(m), torch.cat([x, m]), torch.add(m, m), torch.einsum("i,i", x, m)),
    "items": lambda m, x: (m[1:], m[0], x[m > 0], m.split(2), m.max(0).indices, [2 * one for one in m[:2]]),
    "facts": lambda m, x: (
        len(m),
        m.shape,
        m.dtype,
        m.ndim,
        bool(m[0]),
        int(m[1]),
        m.tolist(),
        m.mT if m.ndim > 1 else 0,
    ),
    "identity": lambda m, x: (
        m.float(),
        m.double(),
        m.contiguous(),
        m.clone(),
        torch.as_tensor(m),
        m.detach().mul_(1),
    ),
    "declined": lambda m, x: torch.tanh(m) if len(x) > 3 else m,
    "classes": lambda m, x: (
        Plain(x) * 2,
        Plain([1, 2]),
        isinstance(m, Plain),
        torch.is_tensor(m),
        isinstance(x, Measured),
    ),
}


@pytest.mark.parametrize("name", USES)
def test_an_instance_that_is_made_inside(name):
    check(lambda x: described(USES[name](Measured(x, "m"), x)), torch.randn(3), torch.randn(4))


def test_an_error_is_caught_with_the_class_still_in_charge():
    def attempt(x, y):
        m = Measured(x, "m")
        try:
            total = m + y
        except RuntimeError:
            total = m + m
        return described(total)

    check(attempt, (torch.ones(2), torch.ones(2)), (torch.ones(2), torch.ones(3)))


def test_writes_in_place_keep_the_instance():
    def accumulate(x):
        total = Measured(x * 0, "m")
        same = total
        total += x
        total[0] = 5
        x[1:] = total[:-1]
        return described(total), total is same

    check_built(lambda: (accumulate, [(torch.randn(3),), (torch.randn(5),)]), modes=(None,))


def test_branches_and_loops_carry_instances():
    def walk(x, n: int):
        value = Measured(x, "m") if n > 1 else x
        for _ in range(n):
            value = value + x
        return described(value.sin() + torch.stack([value, x]))

    check(walk, *[(torch.randn(3), n) for n in (2, 0, 1, 4)])


def test_arguments_and_results_keep_their_class_and_attributes():
    def shift(m, x):
        m.seen = True
        return m + x, m

    x = torch.randn(3)
    compiled = rushlight.script(shift, (Measured(x, "m"), x))
    given = Measured(torch.randn(3), "kg")
    result, same = compiled(given, x)
    assert same is given and vars(given) == {"unit": "kg", "seen": True}
    assert type(result) is Measured and vars(result) == {"unit": "kg+1"}
    torch.testing.assert_close(result, given + x)
    assert type(compiled(Plain(x), x)[0]) is Plain


def test_a_loaded_file_takes_an_instance_and_gives_a_plain_tensor():
    x = torch.randn(3)
    loaded = reloaded(rushlight.script(lambda m: (m + m, (m + 1).unit), Measured(x, "m")))
    doubled, unit = loaded(Measured(x, "s"))
    assert type(doubled) is Tensor and torch.equal(doubled, x * 2) and unit == "s+1"
    with pytest.raises(TypeError, match="subclass of Tensor"):
        loaded(Plain(x))


class Halved(Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **(kwargs or {}))
        return result * args[1].factor if func is F.linear else result


def test_a_parameter_is_followed_through_changes():
    layer = nn.Linear(3, 2)
    weight = layer._parameters["weight"] = Tensor._make_subclass(Halved, layer.weight, True)
    weight.factor = 0.5
    x = torch.randn(4, 3)
    compiled = rushlight.script(layer, x)
    torch.testing.assert_close(*(torch.autograd.grad(one(x).sum(), weight) for one in (compiled, layer)))
    with torch.no_grad():
        for change in (lambda: weight.mul_(2), lambda: setattr(weight, "factor", 3.0), layer.double):
            change()
            given = x.to(layer.bias.dtype)
            torch.testing.assert_close([compiled(given), reloaded(compiled)(given)], [layer(given)] * 2)


def test_the_class_costs_nothing_at_run_time():
    machine_code.check(lambda x: (Plain(x).sin() * 2).as_subclass(Tensor) + 1, (torch.randn(9),))


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2


def test_a_custom_function_that_is_not_differentiated():
    check(lambda x: described(Doubled.apply(Plain(x))), torch.ones(2))


@pytest.mark.parametrize(
    ("use", "reason"),
    [
        (lambda x: vars(Measured(x, "m")), "__dict__"),
        (lambda x: torch.stack([Plain(row) for row in x]), "known only at run time"),
        (lambda x: Doubled.apply(Plain(x).requires_grad_()), "custom Function is differentiated"),
        (lambda x: torch.vmap(torch.sin)(Plain(x)), "function transform"),
    ],
)
def test_what_is_refused(use, reason):
    with pytest.raises(rushlight.CompileError, match=reason):
        rushlight.script(use, torch.ones(2, 2))
