import pytest
import torch
from torch.backends import opt_einsum

import machine_code
from oracle import check

EQUATIONS = {
    "bi,ij,bj->b": [(5, 3), (3, 4), (5, 4)],
    "...i,ij,...j": [(2, 1, 3), (3, 4), (5, 4)],
    "ab,cd,bc,de -> ae": [(2, 3), (4, 5), (3, 4), (5, 1)],
    "ii,Aj,ji": [(3, 3), (2, 4), (4, 3)],
    "...i,i,->i": [(2, 3), (1,), ()],
    "i,j,k->kij": [(2,), (3,), (4,)],
}


@pytest.mark.parametrize("reorders", [False, True])
@pytest.mark.parametrize("equation", EQUATIONS)
def test_many_operands(equation, reorders, monkeypatch):
    monkeypatch.setattr(opt_einsum.m, "enabled", reorders)
    operands = tuple(torch.randn(shape) for shape in EQUATIONS[equation])
    check(lambda *given: torch.einsum(equation, *given), operands, tuple(one.double() for one in operands))


def test_sublists_and_a_list_of_operands():
    def forms(a, b):
        return (
            torch.einsum(a, [..., 0], b, [0, 30], b, [1, 30], [..., 1]),
            torch.einsum(b, [0, 1], b, [1, 2]),
            torch.einsum("ij,jk,kl", [b, b, b]),
        )

    check(forms, (torch.randn(2, 3), torch.randn(3, 3)), (torch.randn(4), torch.randn(4, 4)))


def test_an_equation_and_a_count_that_are_known_only_at_run_time():
    square = torch.randn(3, 3)
    check(
        lambda equation, operands: torch.einsum(equation, *operands),
        ("ij,jk,kl->il", [square] * 3),
        ("ij,ij,ij,ij", [square] * 4),
    )


def test_pairs_become_machine_code():
    def bilinear(x, w):
        return torch.einsum("bi,ij,bj->b", x, w, x)

    machine_code.check(
        bilinear, (torch.randn(5, 3), torch.randn(3, 3)), (torch.randn(9, 3), torch.randn(3, 3))
    )
