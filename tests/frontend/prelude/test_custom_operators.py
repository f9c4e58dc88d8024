"""A custom operator is all that is registered for it."""

import pytest
import torch
from torch import Tensor

import machine_code
import rushlight
from oracle import check, reloaded
from rushlight._frontend.rehearsal import Rehearsal

X = torch.arange(12.0).view(3, 4)


@pytest.fixture
def custom_op():
    """Defines operators for one test."""
    made = []

    def define(function=None, *, mutates_args=(), **options):
        if function is None:
            return lambda function: define(function, mutates_args=mutates_args, **options)
        name = f"rushlight_custom::{function.__name__}"
        made.append(torch.library.custom_op(name, function, mutates_args=mutates_args, **options))
        return made[-1]

    yield define
    for one in made:
        one._lib._destroy()


@pytest.fixture
def bump(custom_op):
    @custom_op
    def bump(x: Tensor) -> Tensor:
        return x + 1

    return bump


def test_kernels_are_followed_as_they_are_registered_and_disabled(bump):
    compiled = rushlight.script(lambda x: bump(x) + torch.ops.rushlight_custom.bump(x), X)
    assert torch.equal(compiled(X), 2 * X + 2)
    bump.register_kernel("cuda", lambda x: x + 5)
    assert torch.equal(compiled(X), 2 * X + 2)
    bump.register_kernel("cpu", lambda x: x + 2)
    assert torch.equal(compiled(X), 2 * X + 4)
    with bump.set_kernel_enabled("cpu", False):
        assert torch.equal(compiled(X), 2 * X + 2)
    assert torch.equal(reloaded(compiled)(X), 2 * X + 4)


def test_a_kernel_from_another_library(bump):
    compiled = rushlight.script(lambda x: bump(x), X)
    with torch.library._scoped_library("rushlight_custom", "IMPL") as library:
        library.impl("bump", lambda x: x + 7, "CPU")
        assert torch.equal(compiled(X), X + 7)
    assert torch.equal(compiled(X), X + 1)


def test_devices_with_no_kernel(custom_op, bump):
    @custom_op(device_types="cuda")
    def elsewhere(x: Tensor) -> Tensor:
        return x + 1

    with pytest.raises(NotImplementedError, match="elsewhere"):
        rushlight.script(lambda x: elsewhere(x), X)(X)
    compiled = rushlight.script(lambda x: bump(x), X)
    with pytest.raises(RuntimeError, match="no fake impl"):
        compiled(X.to("meta"))
    bump.register_fake(lambda x: x.new_empty(7))
    assert reloaded(compiled)(X.to("meta")).shape == (7,)


def test_autocast_rule(custom_op):
    @custom_op
    def square(x: Tensor, others: list[Tensor]) -> Tensor:
        return x @ x.T + others[0].sum().to(x.dtype)

    square.register_autocast("cpu", torch.float16)

    def program(x):
        return square(x, [x]), x @ x.T

    compiled = rushlight.script(program, X)
    for subject in (compiled, reloaded(compiled)):
        for x in (X, X.double()):
            machine_code.assert_same(subject(x), program(x))
            with torch.autocast("cpu"):
                machine_code.assert_same(subject(x), program(x))


def test_arguments_are_converted_as_the_schema_says(custom_op):
    @custom_op
    def scale(
        x: Tensor, by: float, sizes: list[int], bias: Tensor | None = None, *, n: int = 2
    ) -> list[Tensor]:
        return [x * by, x.new_ones(sizes + [n]) if bias is None else bias + 1]

    check(lambda x: (scale(x.long(), 2, (1, 2)), scale(x, sizes=x.shape, by=0.5, bias=x, n=3)), X)


def test_no_gradient_without_a_formula(bump):
    x = X.clone().requires_grad_()
    result = rushlight.script(lambda x: bump(x) * 2, X)(x)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        result.sum().backward()


def test_registered_backward(custom_op):
    @custom_op
    def blend(x: Tensor, others: list[Tensor], by: float = 2.0) -> tuple[Tensor, Tensor]:
        return x * others[0] * by, others[1] + 1

    def setup(ctx, inputs, output):
        ctx.save_for_backward(inputs[0], output[1])
        ctx.by = inputs[2]

    def backward(ctx, first, second):
        x, result = ctx.saved_tensors
        return first * ctx.by * 10 if ctx.needs_input_grad[0] else None, [first * x, second * result], None

    blend.register_autograd(backward, setup_context=setup)

    def gradients(subject):
        x, y = X.clone().requires_grad_(), (X / 3).requires_grad_()
        return torch.autograd.grad(sum(subject(x, y)).sum(), (x, y))

    def program(x, y):
        return blend(x, [y, x * 2], 3.0)

    compiled = rushlight.script(program, (X, X))
    for subject in (compiled, reloaded(compiled)):
        torch.testing.assert_close(gradients(subject), gradients(program))


def test_a_declared_write_is_seen_by_autograd(custom_op):
    @custom_op(mutates_args=["x"])
    def clear(x: Tensor) -> None:
        x.data.zero_()

    def program(weight, x):
        result = weight * x
        clear(x)
        return result

    weight, x = X.clone().requires_grad_(), X.clone()
    result = rushlight.script(program, (X, X))(weight, x)
    assert not x.any()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


@pytest.mark.parametrize("mode", ["off", "always"])
def test_a_result_may_not_alias_an_input(custom_op, mode):
    @custom_op
    def dense(x: Tensor) -> Tensor:
        return x.contiguous().view(-1)

    compiled = machine_code.script(lambda x: dense(x) * 2 + 1, (X.T,), mode=mode)
    assert torch.equal(compiled(X.T), X.T.flatten() * 2 + 1)
    with pytest.raises(RuntimeError, match="may not alias"):
        compiled(X)


def test_vmap_rule(bump):
    bump.register_vmap(lambda info, dims, x: (bump(x.movedim(dims[0], 0)) * info.batch_size, 0))

    def plain(x):
        return bump(x)

    check(lambda x: (torch.vmap(plain, in_dims=1)(x), torch.vmap(torch.vmap(plain))(x), plain(x)), X)
    assert torch.equal(torch.vmap(rushlight.script(plain, X))(X), torch.vmap(plain)(X))


def test_another_library_goes_away_while_compiling(bump, monkeypatch):
    others = [torch.library.Library("rushlight_passing", "DEF")]
    others[0].define("same(Tensor x) -> Tensor")
    others[0].impl("same", torch.clone, "CPU")
    rehearse = Rehearsal.check

    def collect_and_rehearse(rehearsal):
        while others:
            others.pop()._destroy()
        rehearse(rehearsal)

    monkeypatch.setattr(Rehearsal, "check", collect_and_rehearse)
    assert torch.equal(rushlight.script(lambda x: bump(x), X)(X), X + 1) and not others


def test_a_kernel_knows_nothing_of_the_default_device(custom_op):
    @custom_op
    def padded(x: Tensor) -> Tensor:
        return torch.cat([x, torch.zeros(1, 4)])

    def program(x):
        with torch.device("meta"):
            return padded(x), torch.zeros(1).is_meta

    check(program, X)


def test_the_kernel_is_fused_with_its_caller(bump):
    machine_code.check(lambda x: (bump(x * 2) * 3).tanh(), (X,))


def test_export(bump):
    compiled = rushlight.script(lambda x: bump(x) * 2, X)
    assert torch.equal(rushlight.to_fx(compiled)(X), X * 2 + 2)


def test_an_operator_of_a_library_that_is_defined_again():
    def program(x):
        return torch.ops.rushlight_passing.twice(x), torch.zeros(1).is_meta

    for schema, kernel, want in (
        ("twice(Tensor x) -> Tensor", lambda x: x * 2 + torch.zeros(4), X * 2),
        ("twice(Tensor x, int n=3) -> Tensor", lambda x, n=3: x * n, X * 3),
    ):
        with torch.library._scoped_library("rushlight_passing", "DEF") as library:
            library.define(schema)
            library.impl("twice", kernel, "CPU")
            loaded = reloaded(rushlight.script(program, X))
            with torch.device("meta"):
                machine_code.assert_same(loaded(X), (want, True))
        with pytest.raises(RuntimeError, match="has been removed"):
            loaded(X)


def test_an_operator_that_is_only_a_python_function_is_compiled_in_line():
    def scaled_by(factor):
        def kernel(x, repeats, dtype=None, *, shift=0.5):
            return (x * factor + shift).repeat(repeats).to(dtype or x.dtype), isinstance(shift, float)

        return kernel

    def use(x):
        return torch.ops.spelled.twice(
            x, (len(x),), torch.float64, shift=1
        ), torch.ops.spelled.thrice.default(x, [2])

    x = torch.randn(3)
    with torch.library._scoped_library("spelled", "FRAGMENT") as library:
        for name, factor in (("twice", 2), ("thrice", 3)):
            library.define(
                f"{name}(Tensor x, int[] repeats, ScalarType? dtype=None, *, float shift=0.5) "
                "-> (Tensor, bool)"
            )
            library.impl(name, scaled_by(factor), "CompositeImplicitAutograd")
        check(use, x, torch.randn(2))
        compiled, want = rushlight.script(use, x), use(x)
        assert "spelled::" not in str(compiled.inlined_graph)
        loaded = reloaded(compiled)
    torch.testing.assert_close(loaded(x), want)
