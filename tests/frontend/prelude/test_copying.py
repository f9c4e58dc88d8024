"""`copy.copy` and `copy.deepcopy`."""

import collections
import copy

import pytest
import torch
from torch import nn

import rushlight
from oracle import check

X = torch.arange(12.0).view(3, 4)
Pair = collections.namedtuple("Pair", "first second")


def test_views_of_one_storage_stay_together():
    def program(x):
        whole, (row, same), column = copy.deepcopy([x, Pair(x[1], x), x[:, 2].view(torch.int32)])
        whole.mul_(2)
        return whole, row, column, same is whole, column.stride(), row.storage_offset(), x

    check(program, X)


def test_a_copy_has_the_layout_of_its_original():
    def program(x):
        twins = copy.deepcopy(x[1:, ::2]), copy.deepcopy(x[0].expand(2, 4)), copy.deepcopy((x * 1j).conj())
        return [(twin + 0, twin.stride(), twin.storage_offset(), twin.is_conj()) for twin in twins]

    check(program, X)


def test_gradients_are_copied_with_tensors_and_not_with_parameters():
    class Holder(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(X.clone())
            self.weight.grad = X + 1

        def forward(self, x):
            weight, twin = copy.deepcopy([self.weight, x])
            return weight.grad is None, weight.requires_grad, twin.grad.sum().item(), twin.grad is x.grad

    x = X.clone().requires_grad_()
    x.grad = X * 2
    assert rushlight.script(Holder())(x) == Holder()(x)
    with pytest.raises(RuntimeError, match="graph leaves"):
        rushlight.script(Holder())(x * 2)


def test_containers_keep_their_classes():
    def program(x):
        ordered = collections.OrderedDict(a=x, b=collections.deque([x[0]], maxlen=2))
        deep, shallow = copy.deepcopy(ordered), copy.copy(ordered)
        deep["a"].zero_()
        deep.move_to_end("a")
        return deep, deep["b"].maxlen, shallow["a"] is x, copy.deepcopy({"rows": list(x)})

    check(program, X)


def test_a_shallow_copy_of_a_tensor_shares_only_its_memory():
    def program(x):
        twin = copy.copy(x)
        version = x._version
        twin.add_(1)
        return twin, x._version - version, twin._is_view()

    check(program, X)


class Stack(list):
    pass


class Forgetful:
    def __getstate__(self):
        return {}


@pytest.mark.parametrize("copier", [copy.copy, copy.deepcopy])
@pytest.mark.parametrize("made", [Stack, Forgetful])
def test_classes_with_ways_of_their_own_are_refused(copier, made):
    with pytest.raises(rushlight.CompileError, match="way of its own"):
        rushlight.script(lambda x: (copier(made()), x)[1], X)
