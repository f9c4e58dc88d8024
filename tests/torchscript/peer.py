"""TorchScript itself: the maker of archives, and the oracle for what they mean."""

import copy
import enum
import io
import warnings

import pytest
import torch

import rushlight
from rushlight._torchscript import convert

try:
    from torch.jit import _freeze, _script, _serialization, _trace
except ImportError:
    pytest.skip("this torch has no TorchScript to compare with", allow_module_level=True)

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::torch.jit.TracerWarning")
script, trace, freeze, load = _script.script, _trace.trace, _freeze.freeze, _serialization.load
interface = _script.interface


def quietly(decorator):
    """For use at import, where pytest's filters do not yet hold."""

    def decorate(target):
        with warnings.catch_warnings(action="ignore"):
            return decorator(target)

    return decorate


def saved(scripted, **options):
    file = io.BytesIO()
    _serialization.save(scripted, file, **options)
    file.seek(0)
    return file


def both(file):
    """What TorchScript loads, and what we convert."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "these methods of submodules")
        return load(io.BytesIO(file.getvalue())), convert(io.BytesIO(file.getvalue()))


def reloaded(module):
    file = io.BytesIO()
    rushlight.save(module, file)
    file.seek(0)
    return rushlight.load(file)


def assert_same(got, want):
    want = want.value if isinstance(want, enum.Enum) else want
    if isinstance(want, torch.Tensor):
        torch.testing.assert_close(got, want, equal_nan=True)
    elif isinstance(want, tuple | list):
        assert isinstance(got, tuple if isinstance(want, tuple) else list), (got, want)
        assert (len(got), getattr(got, "_fields", ())) == (len(want), getattr(want, "_fields", ()))
        for one, other in zip(got, want, strict=True):
            assert_same(one, other)
    elif isinstance(want, dict):
        assert_same(list(got.items()), list(want.items()))
    else:
        assert type(got) is type(want), (got, want)
        assert got == (pytest.approx(want, 1e-12, nan_ok=True) if isinstance(want, float | complex) else want)


def outcome(function, arguments):
    arguments = copy.deepcopy(arguments)
    torch.manual_seed(0)
    try:
        with torch.jit.optimized_execution(False):
            return function(*arguments)
    except Exception as error:
        return error


def compare(converted, original, *calls):
    """The same results, or an error from both."""
    for arguments in calls:
        got, want = outcome(converted, arguments), outcome(original, arguments)
        if isinstance(got, Exception) or isinstance(want, Exception):
            assert isinstance(got, Exception) and isinstance(want, Exception), (arguments, got, want)
        else:
            assert_same(got, want)


def check(scripted, *calls):
    """Also after a trip through a file of our own. At least the first call must not raise."""
    original, converted = both(saved(scripted))
    twin, again = load(saved(scripted)), reloaded(converted)
    assert not isinstance(first := outcome(load(saved(scripted)), calls[0]), Exception), first
    compare(converted, original, *calls)
    compare(again, twin, *calls)
    return original, converted
