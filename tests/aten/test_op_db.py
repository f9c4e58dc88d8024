"""Every sample of torch's own operator database whose function is written in C, as an operator node."""

import inspect
import warnings

import pytest
import torch
from torch.utils._pytree import tree_leaves

from interpreter.oracle import assert_same, clone, kind_of, node
from operator_samples import op_db, samples_of

SAMPLES_EACH = 12
UNINITIALIZED = ("empty", "resize_", "resize_as_")


def function_named(name):
    found = torch
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def variants():
    for info in op_db:
        label = f"{info.name}.{info.variant_test_name}".rstrip(".")
        spellings = {
            "function": function_named(info.name),
            "method": getattr(torch.Tensor, info.name, None),
            "inplace": getattr(torch.Tensor, info.name + "_", None),
        }
        for spelling, function in spellings.items():
            in_c = inspect.isbuiltin(function) or inspect.ismethoddescriptor(function)
            if in_c and not function.__name__.startswith("__"):
                yield pytest.param(info, function, spelling != "function", id=f"{label}-{spelling}")


def outcome(function, args, kwargs):
    torch.default_generator.manual_seed(0)
    try:
        return function(*clone(args), **clone(kwargs))
    except (RuntimeError, TypeError, ValueError, IndexError) as error:
        return type(error)


@pytest.mark.parametrize(("info", "function", "method"), list(variants()))
def test_operator(info, function, method):
    dtypes = info.supported_dtypes("cpu")
    dtype = torch.float32 if torch.float32 in dtypes else min(dtypes, key=str, default=None)
    if dtype is None:
        pytest.skip("not for the CPU")
    compiled = node(f"aten::{function.__name__}", method=method)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for sample in samples_of(info, dtype, SAMPLES_EACH):
            args = (sample.input, *sample.args)
            if "Any" in map(kind_of, tree_leaves((args, sample.kwargs))):
                continue
            if method and not isinstance(sample.input, torch.Tensor):
                continue
            expected = outcome(function, args, sample.kwargs)
            values = not any(word in info.name for word in UNINITIALIZED)
            assert_same(outcome(compiled, args, sample.kwargs), expected, values)
