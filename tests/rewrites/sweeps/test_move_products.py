"""Linear layers on a graph's edges are applied to its nodes where they can be."""

import re

import pytest
import torch
from torch import nn

from machine_code import check, kernels

NODES, EDGES = 50, 1203


def edge_products(program, *arguments):
    """The columns and the terms of each product that is taken for every edge."""
    compiled = check(program, arguments, rtol=1e-4, atol=1e-4)
    (kernel,) = (one for one in kernels(compiled) if one.has_fixed_sizes)
    found = re.findall(rf"space=\[(?:{EDGES}|%\d+), (\d+), (\d+)\]", kernel.program())
    return sorted((int(columns), int(terms)) for columns, terms in found)


def graph():
    # The last node has no edges.
    return torch.randn(NODES, 32), torch.randn(EDGES, 3), torch.randint(NODES - 1, (2, EDGES))


def test_joined_rows_are_multiplied_before_their_gathers_both_ways():
    layer = nn.Linear(67, 24).requires_grad_(False)

    def slopes(h, e, edges):
        with torch.enable_grad():
            h, e = h.detach().requires_grad_(), e.detach().requires_grad_()
            return torch.autograd.grad(
                layer(torch.cat([h[edges[0]], h[edges[1]], e.cos()], 1)).sin().sum(), [h, e]
            )

    assert all(3 in sizes for sizes in edge_products(slopes, *graph()))


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("weight", [0.5, torch.inf])
def test_a_last_layer_is_applied_after_the_sum(bias, weight):
    first, last = nn.Linear(3, 16), nn.Linear(16, 32, bias)
    last.weight.data[0, 0] = weight

    def messages(h, e, edges):
        return h.index_add(0, edges[1], last(first(e).sigmoid()))

    assert edge_products(messages, *graph()) == [(16, 3)]


def test_a_large_table_is_not_multiplied():
    layer = nn.Linear(32, 24)
    rows = torch.randint(5000, (EDGES,))
    assert edge_products(lambda table, rows: layer(table[rows]), torch.randn(5000, 32), rows) == [(24, 32)]
