"""A sequence that is no tuple is one index, unless it is short and holds more than numbers."""

import collections

import pytest
import torch

import rushlight
from oracle import check

pytestmark = pytest.mark.filterwarnings("ignore")
X = torch.arange(27.0).view(3, 3, 3)

INDICES = {
    "range": lambda n: range(2),
    "run_time_range": lambda n: range(n - 1, 0, -1),
    "empty_range": lambda n: range(0),
    "ranges_in_a_tuple": lambda n: (range(n), range(3)),
    "ranges_in_a_list": lambda n: [range(n), range(3)],
    "list": lambda n: [0, n - 1],
    "run_time_list": lambda n: list(range(n)),
    "nested_list": lambda n: [[0, 1], [n - 1, 0]],
    "long_nested_list": lambda n: [[0, n - 1]] * 32,
    "list_with_a_slice": lambda n: [slice(1), n - 1],
    "list_of_tensors": lambda n: [torch.tensor(0), torch.tensor(n - 1)],
    "list_of_bools": lambda n: [True, n > 5, True],
    "deque": lambda n: collections.deque([0, n - 1]),
    "nested_deque": lambda n: collections.deque([[0, 1], [n - 1, 0]]),
    "size": lambda n: torch.Size([0, n - 1]),
    "tuple_in_a_tuple": lambda n: ((0, n - 1),),
}


@pytest.mark.parametrize("native", ["off", "always"])
@pytest.mark.parametrize("name", INDICES)
def test_sequence_as_an_index(name, native, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", native)
    index = INDICES[name]

    def program(x):
        picked = x[index(len(x))] * 2 + 1
        x[index(len(x))] = -1
        x[index(len(x))] += 3
        return picked

    check(program, X, saved=False)


def test_an_object_as_an_index_is_refused():
    class Last:
        def __index__(self):
            return -1

    with pytest.raises(rushlight.CompileError, match="indexed with a Last"):
        rushlight.script(lambda x: x[Last()], X)(X)


def test_a_number_is_stored_by_the_operator_that_eager_uses():
    def program(x):
        x[3:][[0]] = 2

    with pytest.raises((IndexError, RuntimeError)) as eager:
        program(X.clone())
    with pytest.raises(eager.type):
        rushlight.script(program)(X.clone())
