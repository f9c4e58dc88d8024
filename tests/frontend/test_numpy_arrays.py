"""NumPy's arrays: constants under guards, their memory, and the ways to and from tensors."""

import functools

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from oracle import Programs, check, reloaded

program = Programs()


@program
def a_constant_is_a_tensor_in_every_way(x, n):
    table = np.polyval([1, 0, 2], np.hanning(4))
    tensors = (
        torch.tensor(table),
        torch.as_tensor(table + 1),
        x.new_tensor(table),
        torch.tensor([table, table]),
    )
    return tensors, torch.from_numpy(table.astype(np.float32)), x.sum() * table[1], x[:1].sum(0) + table


@program
def a_constant_steers_the_compiler(x, n):
    sizes = np.cumsum([1, 2])
    name = ("sin", "cos", "tan", "exp")[sizes[-1]]
    limits = np.finfo(np.float32).eps, np.iinfo(np.int8).max
    return getattr(torch, name)(x), [int(size) for size in sizes], float(limits[0]), limits[1], f"{sizes}"


@program
def each_call_changes_a_copy_of_its_own(x, n):
    counts = np.zeros(4, dtype=int)
    tail = counts[1:]
    tail += 1
    counts[n % 4] += n
    torch.from_numpy(counts)[0] -= 5
    return tail.tolist(), counts.tolist()


@program
def a_reversed_view_shares_its_memory(x, n):
    forwards = np.arange(n + 4)
    backwards = forwards[::-1]
    forwards[0] = 50
    backwards[1::2][:1] = 70
    backwards[[0, 2]] *= 2
    return forwards.tolist(), backwards.tolist(), backwards[::-2].reshape(-1, 1).tolist()


@program
def an_array_shares_the_memory_of_its_tensor(x, n):
    y = x.detach().clone()
    view, copy = y.numpy(), np.array(y)
    first = view[:1].sum()
    view *= 2
    y += 1
    return y, view.tolist(), copy.tolist(), float(first)


@program
def branches_loops_and_lists_carry_arrays(x, n):
    weights, seen = np.ones(2) if n > 1 else np.arange(3), []
    for turn in range(n):
        weights = weights * 2
        seen.append(weights[0] + turn)
    return weights.tolist(), torch.tensor(seen), np.array(seen).tolist(), float(sum(seen))


@program
def a_scalar_is_a_number_to_torch_and_to_python(x, n):
    values = np.linspace(1, 2, n + 2, dtype=np.float32)
    count, y = np.arange(n + 2)[-1], x.detach().clone()
    same = y
    y *= values[1]
    tests = [isinstance(one, float) for one in (values[0], values.astype(float)[0], values)]
    tests += [isinstance(one, np.ndarray) for one in (values[0], values[0:1], values.sum(), values[0, ...])]
    made = torch.zeros(count), torch.tensor(values[1]), values[1] - x, x[:count]
    return (
        same,
        tests,
        made,
        [0] * count,
        list(range(count)),
        type(count) is np.int64,
        f"{count} {values[1]:.2f}",
    )


@program
def an_array_is_an_index(x, n):
    rows, grid = np.arange(n)[::-1].copy(), x.detach()[:, None].repeat(1, 3)
    grid[rows % 2 == 0, np.array([1], dtype=np.int32)] = 0
    return x[rows], grid[..., np.array([2, 0])], grid[rows, rows % 3]


@pytest.mark.filterwarnings("ignore:Creating a tensor from a list")
@pytest.mark.parametrize("name", program)
def test_program_matches_eager(name):
    program.check(name)


class Table(nn.Module):
    def __init__(self):
        super().__init__()
        self.values = np.arange(4.0)
        self.order = np.array([1, 0])

    def forward(self, x):
        return x[self.order] * float(np.median(self.values)) + torch.tensor(self.values[1:3])


def test_a_change_in_place_between_calls_is_seen():
    module, x = Table(), torch.tensor([1.0, 2.0])
    compiled = rushlight.script(module, x)
    loaded, before = reloaded(compiled), Table.forward(module, x)
    for array, place in ((module.values, 2), (module.order, 0)):
        array[place] = 0
        torch.testing.assert_close(compiled(x), Table.forward(module, x))
    torch.testing.assert_close(loaded(x), before)


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.counts = np.zeros(3)
        self.tail = self.counts[1:]
        self.latest = np.ones(1)

    def forward(self, x):
        before = float(self.tail.sum() + self.latest[0])
        self.counts[1] += len(x)
        self.latest = np.arange(len(x), 0, -1.0)
        return x * before + float(self.tail[0])


def test_a_write_reaches_pythons_array_and_its_other_views():
    module, eager = Counter(), Counter()
    compiled = rushlight.script(module, torch.ones(2))
    for size in (2, 3, 1):
        torch.testing.assert_close(compiled(torch.ones(size)), eager(torch.ones(size)))
        for name in ("counts", "tail", "latest"):
            np.testing.assert_array_equal(getattr(module, name), getattr(eager, name), strict=True)


def test_arrays_and_scalars_are_arguments_and_results():
    def scale(values, factor):
        values[0] = 9
        return values, values * factor, values.sum()

    compiled = rushlight.script(scale, (np.ones(2), np.float32(2)))
    for version in (compiled, reloaded(compiled)):
        given = np.arange(3, dtype=np.int32)[::-1]
        same, scaled, total = version(given, np.float32(0.5))
        assert same is given
        np.testing.assert_array_equal(scaled, np.array([4.5, 0.5, 0]), strict=True)
        assert (type(total), total) == (np.int64, 10)


def test_a_tensor_with_a_gradient_raises_as_in_eager():
    check(lambda x: torch.from_numpy(x.numpy() * 2), torch.ones(2))
    with pytest.raises(RuntimeError, match="requires grad"):
        rushlight.script(lambda x: np.tanh(x))(torch.ones(2, requires_grad=True))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda n: np.random.rand(2), "random numbers"),
        (lambda n: np.random.default_rng(0).normal(), "random numbers"),
        (lambda n: np.load("absent.npy"), "running Python process"),
        (lambda n: np.hanning(n), "`hanning`"),
        (lambda n: np.add(n, 1, where=True), "with these arguments"),
        (lambda n: np.copyto(np.zeros(2), 1), "`copyto`"),
        (lambda n: np.array(["a"])[n], "no such dtype"),
    ],
)
def test_what_is_refused(function, words):
    with pytest.raises(rushlight.CompileError, match=words):
        rushlight.script(function)(0)


def test_a_function_that_wraps_one_of_numpys_is_evaluated():
    @functools.wraps(np.hanning)
    def doubled(x):
        return x * 2

    check(lambda x: doubled(x), torch.ones(2))
