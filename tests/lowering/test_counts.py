"""Sizes that the data give, inside a region."""

import torch

from machine_code import assert_wholly_native, compare, kernel_runs, kernels, reasons, script


def forces(positions, molecules):
    positions = positions.detach().requires_grad_(True)
    offsets = positions[:, None] - positions[None]
    squares = offsets.square().sum(-1)
    near = (squares < 1) & (molecules[:, None] == molecules) & (squares > 0)
    i, _ = near.nonzero(as_tuple=True)
    energies = positions.new_zeros(int(molecules[-1]) + 1).index_add(0, molecules[i], (-squares[near]).exp())
    return energies.detach(), torch.autograd.grad(energies.sum(), positions)[0], i


def cloud(atoms, molecules=1, side=1.5):
    return torch.rand(atoms, 3) * side, torch.arange(atoms) * molecules // atoms


def test_neighbours_are_found_inside_the_kernel():
    torch.manual_seed(0)
    calls = [cloud(20), cloud(20), cloud(31), cloud(30, 3), cloud(25), cloud(24, 2)]
    compiled = script(forces, calls[0])
    for arguments in calls:
        compare(compiled, forces, arguments, repeats=1)
    assert_wholly_native(compiled, len(calls))
    # One for a single molecule, and one for several.
    assert len(kernels(compiled)) == 2
    compare(compiled, forces, calls[0], repeats=9)
    assert kernel_runs(compiled, fixed_sizes=True) > 0
    compare(compiled, forces, calls[1], repeats=1)
    assert_wholly_native(compiled, len(calls) + 10)


def test_nothing_may_be_selected():
    torch.manual_seed(0)
    for calls in ([cloud(20), cloud(20, side=1e3), cloud(20)], [cloud(20, side=1e3), cloud(20)]):
        compiled = script(forces, calls[0])
        for arguments in calls:
            compare(compiled, forces, arguments, repeats=1)


def test_the_counting_comes_before_the_products():
    def layer(x, weight, edges):
        x = x @ weight
        edges = edges[:, edges[0] != edges[1]]
        return x.index_add(0, edges[1], x[edges[0]])

    arguments = (torch.randn(9, 16), torch.randn(16, 16), torch.randint(9, (2, 50)))
    compiled = script(layer, arguments)
    compare(compiled, layer, arguments, repeats=1)
    assert_wholly_native(compiled, 1)
    text = kernels(compiled)[0].program()
    assert text.index("yield") < text.index("contract")
    arguments[2][:, 0] = torch.tensor([0, 9])
    compare(compiled, layer, arguments, repeats=1)


def test_a_mask_of_much_work_is_left_to_the_library():
    def program(x, weight, rows):
        y = (x @ weight).tanh()
        kept = y[:, 0] > 0
        return x.index_add(0, rows[kept], y[kept])

    arguments = (torch.randn(30, 16), torch.randn(16, 16), torch.randint(30, (30,)))
    compiled = script(program, arguments)
    compare(compiled, program, arguments, repeats=1)
    assert "a size depends on much that the region computes" in reasons(compiled)


def test_an_input_with_a_history_is_counted_for():
    def program(positions, scaled, molecules):
        totals = scaled.new_zeros(int(molecules.max()) + 1, 3).index_add(0, molecules, scaled.sin() * 2)
        return torch.autograd.grad(totals.exp().tanh().sum(), positions)[0]

    positions, molecules = cloud(9, 2)
    positions.requires_grad_()
    compiled = script(program, (positions, positions.detach().requires_grad_(), molecules))
    got, want = (each(positions, positions * 3, molecules) for each in (compiled, program))
    torch.testing.assert_close(got, want)
    assert [kernel.runs for kernel in kernels(compiled)] == [1, 1]
