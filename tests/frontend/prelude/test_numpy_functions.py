"""NumPy's functions on arrays that are known only at run time, against NumPy."""

import itertools
import warnings

import numpy as np
import pytest
import torch

import rushlight
from rushlight._frontend.prelude.numpy_values import MAPPED

DTYPES = [np.float64, np.float32, np.int64, np.int32, np.uint8, np.bool_]
GRID = np.array([[3.5, -1.25, 0], [2.5, 7, 1]])


def outcome(function, arguments):
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(*[one.copy() if isinstance(one, np.ndarray) else one for one in arguments])
    except (ArithmeticError, IndexError, TypeError, ValueError) as error:
        return next(base for base in type(error).__mro__ if base.__module__ == "builtins")


def assert_alike(got, want, note):
    assert type(got) is type(want), note
    if isinstance(want, (tuple, list)):
        assert len(got) == len(want), note
        for place, pair in enumerate(zip(got, want, strict=True)):
            assert_alike(*pair, (note, place))
    elif isinstance(want, (np.ndarray, np.generic, torch.Tensor)):
        got, want = np.asarray(got), np.asarray(want)
        share = np.finfo(want.dtype).eps * 8 if want.dtype.kind == "f" else 0
        np.testing.assert_allclose(got, want, rtol=share, atol=share, strict=True, err_msg=str(note))
    else:
        assert got == want, note


def compare(function, calls):
    compiled = rushlight.script(function)
    for arguments in calls:
        assert_alike(outcome(compiled, arguments), outcome(function, arguments), arguments)


def grids(dtypes=DTYPES):
    return [(abs(GRID) if dtype is np.uint8 else GRID).astype(dtype) for dtype in dtypes]


UFUNCS = [one for one in MAPPED if isinstance(one, np.ufunc) and one is not np.matmul]


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_a_universal_function_has_numpys_dtypes_and_values(ufunc):
    on_bools = ufunc not in (np.positive, np.sign, np.left_shift, np.right_shift)
    arrays = grids(DTYPES if on_bools else DTYPES[:-1])
    if ufunc.nin == 1:
        compare(lambda x: ufunc(x), [(one,) for one in (*arrays, arrays[1][0, 0])])
    else:
        others = [one[::-1] for one in arrays] + [2, 0.5, np.float64(2)]
        compare(lambda x, y: ufunc(x, y), itertools.product(arrays, others))


OF_AN_ARRAY = {
    "reductions": lambda a: (
        a.sum(),
        np.sum(a, 0),
        a.prod(-1, keepdims=True),
        a.mean((0, 1)),
        a.std(1, ddof=1),
    ),
    "extremes": lambda a: (a.max(), np.amin(a, 0), a.argmax(), a.argmin(1), a.any(0), np.all(a), np.var(a)),
    "running": lambda a: (
        a.cumsum(),
        np.cumprod(a, 1),
        np.diff(a),
        np.linalg.norm(a),
        np.linalg.norm(a, axis=0),
    ),
    "shapes": lambda a: (
        a.T,
        a.reshape(3, -1),
        a.ravel(),
        a[None].squeeze(),
        np.expand_dims(a, -1),
        a.flatten(),
    ),
    "attributes": lambda a: (a.shape, a.ndim, a.size, a.dtype == np.float32, len(a), np.zeros(2, a.dtype)),
    "joins": lambda a: (
        np.concatenate([a[0], [1.5]]),
        np.stack([a, a], 1),
        np.hstack([a, a]),
        np.append(a, 1),
    ),
    "copies": lambda a: (
        np.tile(a, 2),
        a.repeat(2),
        a.repeat(2, 0),
        np.roll(a, 1),
        np.flip(a),
        np.flip(a, -1),
    ),
    "alike": lambda a: (
        np.zeros_like(a),
        np.full_like(a, 2),
        np.ones_like(a, float),
        np.triu(a),
        a.astype(int),
    ),
    "order": lambda a: (
        np.sort(a),
        a.argsort(kind="stable"),
        np.unique(a, True, return_counts=True),
        a.nonzero(),
    ),
    "choices": lambda a: (np.where(a > 1, a, 0), np.where(a), a.clip(max=2), np.clip(a, 0.5, 2), 7 in a),
    "slices": lambda a: (a[0], a[1, -1], a[..., 1], a[:, None], a[::-1, 2:0:-1], a[:, -9::-2], a[0, 0, ...]),
    "gathers": lambda a: (a[a > 1], a[[1, 0]], a[[0, 1], [2, 1]], a[None][0, :, [1, 2]], a[::-1][[0], ::-1]),
    "bad index": lambda a: a[2],
    "bad shape": lambda a: a.reshape(4),
    "truth": lambda a: bool(a),
    "in place": lambda a: a.__iadd__(0.5),
    "too large": lambda a: a + 300,
    "with tensors": lambda a: (
        torch.ones(3) * a,
        np.exp(torch.ones(2)),
        a / torch.ones(3),
        np.array(torch.ones(1)),
    ),
    "of a tensor": lambda a: [
        f(torch.tensor(a)) for f in (np.cumsum, np.cumprod, np.argmax, np.argmin, np.sort)
    ],
    "before a tensor": lambda a: a * torch.ones(3),
}
OF_NUMBERS = {
    "products": lambda a: (a @ a.T, np.dot(a[0], a[1]), np.outer(a[0], a[1]), np.einsum("ij,j->i", a, a[0])),
    "rounding": lambda a: (
        a.round(),
        np.round(a, 1),
        round(a[0, 0]),
        int(a[0, 0]),
        a[0, 1].item(),
        a.tolist(),
    ),
    "search": lambda a: (
        np.searchsorted([0, 2.5, 4], a),
        np.interp(a, [0, 1, 3], [5, -1, 2]),
        np.allclose(a, a),
    ),
    "rounding a tensor": lambda a: (np.round(torch.tensor(a)), np.clip(torch.tensor(a), 0, 2)),
    "grids": lambda a: (np.meshgrid(a[0], a[:, 0]), np.meshgrid(a[0], a[:, 0], indexing="ij")),
}


@pytest.mark.parametrize("name", [*OF_AN_ARRAY, *OF_NUMBERS])
def test_functions_of_an_array(name):
    dtypes = DTYPES if name in OF_AN_ARRAY else DTYPES[:4]
    compare((OF_AN_ARRAY | OF_NUMBERS)[name], [(one,) for one in grids(dtypes)])


def test_evenly_spaced_numbers_are_numpys_to_the_last_bit():
    def spaced(n):
        whole = np.linspace(0, 999, n).round()[::-1].astype(np.int64), np.linspace(0, 50, n, dtype=int)
        ramps = np.arange(1000, 0, -1000 / (n + 1)), np.arange(n), np.arange(1, n, 0.3, dtype=np.float32)
        return *whole, *ramps, np.linspace(0.1, 7, n, False), np.linspace(1, 0, n, dtype=np.float32)

    compiled = rushlight.script(spaced)
    for n in range(60):
        for got, want in zip(compiled(n), spaced(n), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def test_functions_of_run_time_numbers():
    def of_numbers(n):
        made = np.array([n, 0.5]), np.array([[n], [True]]), np.full((n, 2), n), np.eye(n), np.array([])
        return made, np.maximum(n, 2), np.float32(n) / 3, np.abs(-n), np.clip(n, 1, 2), np.sqrt(n).astype(int)

    compare(of_numbers, [(0,), (3,)])
