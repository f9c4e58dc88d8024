"""Work on each of many rows goes into sweeps, whose tensors have only a block of them."""

import re

import pytest
import torch
from torch import nn

import standalone
from machine_code import backward_runs, check, compare, kernels, script
from programs import opt

CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def graph(nodes=60, edges=3001, width=32):
    return torch.randn(nodes, width), torch.randn(edges, 8), torch.randint(nodes, (2, edges))


def programs_of(compiled):
    return [one.program() for one in kernels(compiled) if one.runs > 0]


def sweeps_in(program):
    """Each one's line, and its body."""
    return re.findall(r"^ *(.* = sweep\(.*) \{\n((?:.*\n)*?) *\}", program, re.MULTILINE)


def stored_widths(compiled):
    """The floats in a row of each result that has a row for each of a sweep's."""
    (kernel,) = (one for one in kernels(compiled) if one.has_fixed_sizes)
    widths = []
    for head, _ in sweeps_in(kernel.program()):
        rows = re.search(r"sweep\((\d+)", head)[1]
        widths += [int(width or 1) for width in re.findall(rf"float32\[{rows}(?:, (\d+))?\]", head)]
    return widths


class Messages(nn.Module):
    def __init__(self, layers=2):
        super().__init__()
        self.filters = nn.ModuleList(
            nn.Sequential(nn.Linear(8, 16), nn.SiLU(), nn.Linear(16, 32)) for _ in range(layers)
        )
        self.requires_grad_(False)

    def forward(self, h, e, edges):
        for network in self.filters:
            h = (torch.zeros_like(h).index_add(0, edges[1], h[edges[0]] * network(e)) / 20).tanh()
        return h


class Slopes(Messages):
    def forward(self, h, e, edges):
        with torch.enable_grad():
            e = e.detach().requires_grad_()
            energy = super().forward(h, e, edges).square().sum()
            return energy.detach(), torch.autograd.grad(energy, e)[0]


def test_no_tensor_has_a_row_for_each_edge():
    for program in programs_of(check(Messages(), graph(), graph(45, 2500), **CLOSE)):
        assert len(sweeps_in(program)) == 2
        assert program.count("bucket(") == 1
        assert not re.search(r"float32\[(3001|2500)", program.partition("guards(")[2])
        assert program.count("contract(") == sum(body.count("contract(") for _, body in sweeps_in(program))


def test_the_backward_pass_recomputes_what_is_wide():
    compiled = check(Slopes(), graph(), **CLOSE)
    assert {len(sweeps_in(program)) for program in programs_of(compiled)} == {4}
    assert set(stored_widths(compiled)) == {8}


def test_the_backward_pass_stores_what_is_costly():
    network = Slopes(1)
    wide = [nn.Linear(8, 128), nn.Tanh(), nn.Linear(128, 128), nn.Tanh(), nn.Linear(128, 32)]
    network.filters[0] = nn.Sequential(*wide).requires_grad_(False)

    def program(h, e, edges):
        with torch.enable_grad():
            h = h.detach().requires_grad_()
            return torch.autograd.grad(Messages.forward(network, h, e, edges).square().sum(), h)[0]

    compiled = check(program, graph(), **CLOSE)
    assert stored_widths(compiled) == [32]
    for text in programs_of(compiled):
        assert "contract(" not in sweeps_in(text)[1][1]


def lone_sum(h, e, edges):
    return h.index_add(0, edges[1], h[edges[0]] * e[:, :1])


@pytest.mark.parametrize("targets", ["random", "sorted", "one", "few"])
def test_each_node_takes_its_edges_in_their_order_on_any_threads(targets):
    h, e, edges = graph(edges=20000)
    edges[1] = {"random": edges[1], "sorted": edges[1].sort()[0], "one": 7, "few": edges[1] % 3}[targets]
    want = h.clone()
    for target, message in zip(edges[1].tolist(), h[edges[0]] * e[:, :1], strict=True):
        want[target] += message
    compiled, before = script(lone_sum, (h, e, edges)), torch.get_num_threads()
    try:
        for threads in (1, 2, 5):
            torch.set_num_threads(threads)
            assert compiled(h, e, edges).equal(want)
    finally:
        torch.set_num_threads(before)
    assert all(len(sweeps_in(program)) == 1 for program in programs_of(compiled))


@pytest.mark.parametrize("row", [0, 1])
@pytest.mark.parametrize("index", [60, -61, 1 << 40])
def test_a_bad_index_is_eagers_error(row, index):
    h, e, edges = graph()
    compiled = check(lone_sum, (h, e, edges), **CLOSE)
    edges[row, 1234] = index
    compare(compiled, lone_sum, (h, e, edges), repeats=1)


@pytest.mark.parametrize("is_weight", [False, True])
def test_a_row_that_the_data_pick_is_checked_before_a_sweep_reads_it(is_weight):
    def program(h, e, edges, tables, which):
        messages = (e @ tables[0, :8]).tanh()
        sums = h.index_add(0, edges[1], messages).exp()
        if is_weight:
            return h.index_add(0, edges[1], messages @ tables[int(which)])
        return sums, (messages * tables[int(which), 0]).sum(0)

    arguments = (*graph(), torch.randn(3, 32, 32) / 30)
    compiled = check(program, (*arguments, torch.tensor(1)), **CLOSE)
    assert all(map(sweeps_in, programs_of(compiled)))
    compare(compiled, program, (*arguments, torch.tensor(1 << 40)), repeats=1)


def test_a_softmax_over_edges_sorts_them_once():
    def attend(h, e, edges):
        source, target = edges
        logits = e[:, :4] + h[source, :4]
        top = h.new_zeros(len(h), 4).scatter_reduce(
            0, target[:, None].expand(-1, 4), logits, "amax", include_self=False
        )
        weights = (logits - top[target]).exp()
        weights = weights / torch.zeros_like(top).index_add(0, target, weights)[target]
        return h.new_zeros(len(h), 4, 8).index_add(0, target, weights[..., None] * h.view(-1, 4, 8)[source])

    for program in programs_of(check(attend, graph(), **CLOSE)):
        assert (len(sweeps_in(program)), program.count("bucket(")) == (3, 1)


def test_a_loop_has_sweeps_in_its_body():
    def settle(h, e, edges):
        while h.abs().max() > 0.01:
            h = torch.zeros_like(h).index_add(0, edges[1], h[edges[0]] * e[:, :1]) / 100
        return h

    for program in programs_of(check(settle, graph(), **CLOSE)):
        assert program.index("loop(") < program.index("sweep(")


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.u = nn.Sequential(nn.Linear(2, 48), nn.Tanh(), nn.Linear(48, 48), nn.Tanh(), nn.Linear(48, 1))

    def forward(self, points):
        points = points.detach().requires_grad_()
        (slope,) = torch.autograd.grad(self.u(points).sum(), points, create_graph=True)
        (curvature,) = torch.autograd.grad(slope[:, 0].sum(), points, create_graph=True)
        return slope[:, 1] - curvature[:, 0] + self.u(points)[:, 0]


def test_training_on_derivatives_is_one_sweep_each_way():
    model, points = Residual(), torch.rand(4001, 2)
    compiled = script(model, (points,))
    got, want = (
        torch.autograd.grad(one(points).square().mean(), list(model.parameters()))
        for one in (compiled, model)
    )
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-6)
    assert backward_runs(compiled) == 1
    (kernel,) = kernels(compiled)
    assert [len(sweeps_in(one.program())) for one in (kernel, *kernel.backwards)] == [1, 1]


def test_few_rows_and_large_weights_are_left_alone():
    for width, rows in ((32, 64), (1024, 1024)):
        layers = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, width)).eval()
        assert not any(map(sweeps_in, programs_of(check(layers, (torch.randn(rows, width),), **CLOSE))))


def test_sweeps_go_through_text():
    program = programs_of(check(Slopes(), graph(), **CLOSE))[0]
    assert opt(program, "--stop-after", "primitives") == program
    loops = opt(program, "--stop-after", "loops")
    assert opt(loops, "--stop-after", "loops") == loops
    assert "deposit" in opt(program, "--stop-after", "schedule")


def test_a_library_sweeps_within_its_bounds(tmp_path):
    inputs = ["float32[n<=100,32]", "float32[m<=4000,8]", "int64[2,m]"]
    calls = [graph(), graph(100, 4000), graph(1, 1), graph(5, 2)]
    assert standalone.check(Slopes(), inputs, calls, tmp_path).is_bounded
