"""Compares a compiled program with eager PyTorch: results, errors, mutations, aliasing and gradients."""

import copy
import dataclasses
import enum
import io
from collections import deque
from collections.abc import Mapping

import torch

import rushlight


def snapshot(value):
    """`value` in built-in types, as a loaded file gives it."""
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return {snapshot(key): snapshot(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return {field.name: snapshot(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, (tuple, list, deque)):
        return (tuple if isinstance(value, tuple) else list)(snapshot(item) for item in value)
    return value


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    if dataclasses.is_dataclass(value):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, Mapping):
        value = list(value.values())
    return (
        [tensor for item in value for tensor in tensors_in(item)] if isinstance(value, (tuple, list)) else []
    )


def sharing(tensors):
    """For each tensor, the first that is the same object, and the first that has the same storage."""
    storages = [tensor.untyped_storage()._cdata for tensor in tensors]
    identities = [id(tensor) for tensor in tensors]
    return [
        (identities.index(id(tensor)), storages.index(storage))
        for tensor, storage in zip(tensors, storages, strict=True)
    ]


def gradients(results, leaves):
    terms = [
        (r * torch.linspace(1, 2, r.numel(), device=r.device).view(r.shape)).sum()
        for r in results
        if r.requires_grad and r.is_floating_point()
    ]
    leaves = [leaf for leaf in leaves if leaf.requires_grad]
    if not terms or not leaves:
        return []
    try:
        return list(torch.autograd.grad(sum(terms), leaves, allow_unused=True, retain_graph=True))
    except RuntimeError:
        return "backward raises"


def observe(program, calls, *, grad):
    """What each call does. `grad` is None for no_grad, else whether the arguments require grad."""
    seen = []
    for args in copy.deepcopy(calls):
        inputs = tensors_in(args)
        for tensor in inputs:
            tensor.requires_grad_(bool(grad) and tensor.is_floating_point())
        torch.manual_seed(1)
        try:
            with torch.set_grad_enabled(grad is not None):
                result = program(*args)
        except Exception as error:
            builtin = next(base for base in type(error).__mro__ if base.__module__ == "builtins")
            seen.append({"raised": builtin.__name__, "arguments": snapshot(args), "error": error})
            continue
        results = tensors_in(result)
        parameters = list(program.parameters()) if isinstance(program, torch.nn.Module) else []
        seen.append(
            {
                "result": snapshot(result),
                "arguments": snapshot(args),
                "requires_grad": [tensor.requires_grad for tensor in results],
                "sharing": sharing(inputs + results),
                "gradients": gradients(results, inputs + parameters),
                "random": torch.rand(1),
            }
        )
    return seen


def assert_same(got, want, where="result"):
    assert type(got) is type(want), f"{where}: {got!r} is not {want!r}"
    if isinstance(want, dict):
        assert list(got) == list(want), f"{where}: {got!r} is not {want!r}"
        for key in want:
            assert_same(got[key], want[key], f"{where}[{key!r}]")
    elif isinstance(want, (list, tuple)):
        assert len(got) == len(want), f"{where}: {got!r} is not {want!r}"
        for index, pair in enumerate(zip(got, want, strict=True)):
            assert_same(*pair, f"{where}[{index}]")
    elif isinstance(want, (torch.Tensor, float)):
        torch.testing.assert_close(
            got, want, rtol=1e-4, atol=1e-5, equal_nan=True, msg=lambda text: f"{where}: {text}"
        )
    else:
        assert got == want, f"{where}: {got!r} is not {want!r}"


def assert_same_calls(got, want, what):
    for number, (ours, eager) in enumerate(zip(got, want, strict=True)):
        if "error" in ours and ours["raised"] != eager.get("raised"):
            raise ours["error"]
        ours, eager = ({key: value for key, value in one.items() if key != "error"} for one in (ours, eager))
        assert_same(ours, eager, f"{what}, call {number}")


def reloaded(compiled):
    file = io.BytesIO()
    rushlight.save(compiled, file)
    file.seek(0)
    return rushlight.load(file)


def check_built(build, *, saved=True, modes=(None, False, True)):
    """`build` gives a program and its calls. It is compiled for the first call, and must match on all.

    Gives what was compiled for each mode.
    """
    made = []
    for grad in modes:

        def fresh():
            torch.manual_seed(0)
            return build()

        program, calls = fresh()
        want = observe(program, calls, grad=grad)
        # A program that differentiates inside may need grad.
        assert grad is not False or any("result" in call for call in want), want[0]["error"]
        program, calls = fresh()
        compiled = rushlight.script(program, copy.deepcopy(calls[0]))
        loaded = reloaded(compiled) if saved else None
        assert_same_calls(observe(compiled, calls, grad=grad), want, f"compiled with grad={grad}")
        if saved:
            assert_same_calls(observe(loaded, calls, grad=grad), want, f"loaded with grad={grad}")
        made.append(compiled)
    return made


def check(program, *calls, saved=True):
    """As `check_built`, for a function with no state or a module. A call of one argument needs no tuple."""
    calls = [call if type(call) is tuple else (call,) for call in calls]
    check_built(lambda: (copy.deepcopy(program), calls), saved=saved, modes=(None, False))


class Programs(dict):
    """A decorator that collects functions of a vector and its length, by name."""

    def __call__(self, function):
        self[function.__name__] = function
        return function

    def check(self, name):
        check(self[name], *[(torch.arange(1.0, n + 1), n) for n in (3, 0, 1, 6)])
