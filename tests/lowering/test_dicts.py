"""Dicts that a region is given, makes and changes."""

from collections import OrderedDict

import pytest
import torch

from machine_code import assert_wholly_native, kernel_runs, script


def assert_same_dicts(got, want):
    assert list(got) == list(want)
    torch.testing.assert_close(got, want)


def enrich(data):
    made = {"twice": data["x"] * 2, "shift": data.get("shift")}
    if "y" in data:
        data["x"] = data["x"].sin() + data.pop("y")
    data["total"] = made["twice"].sum() + len(data)
    made.update(data)
    del made["shift"]
    return made


@pytest.mark.parametrize("mode", ["always", "background"])
def test_a_region_reads_changes_and_makes_dicts(mode):
    calls = [
        {"x": torch.randn(5), "y": torch.randn(5), "z": 1},
        {"y": torch.randn(3), "x": torch.randn(3)},
        {"x": torch.randn(4)},
    ]
    compiled = script(enrich, (calls[0],), mode=mode)
    for data in calls:
        runs = kernel_runs(compiled)
        while kernel_runs(compiled) == runs:
            ours, eagers = dict(data), dict(data)
            made = compiled(ours)
            assert_same_dicts(made, enrich(eagers))
            assert_same_dicts(ours, eagers)
            assert made["total"] is ours["total"]
    assert_wholly_native(compiled, len(calls))


def test_a_failed_call_leaves_the_dict_as_eager_does():
    def program(data):
        data["before"] = data["x"].exp() + 1
        data["after"] = data["x"][data["i"]] * 2

    compiled = script(program, ({"x": torch.randn(3), "i": torch.tensor([0, 1])},))
    compiled({"x": torch.randn(3), "i": torch.tensor([0, 1])})
    assert kernel_runs(compiled) == 1
    data = {"x": torch.randn(3), "i": torch.tensor([0, 7])}
    with pytest.raises(IndexError):
        compiled(data)
    assert list(data) == ["x", "i", "before"]
    with pytest.raises(KeyError):
        compiled({"x": torch.randn(3)})


def test_one_dict_under_two_names():
    def program(a, b):
        a["x"] = a["x"].exp() + 1
        return b["x"].sin() * 2

    x = torch.randn(4)
    compiled = script(program, ({"x": x}, {"x": x}))
    torch.testing.assert_close(compiled({"x": x}, {"x": x}), x.sin() * 2)
    assert_wholly_native(compiled, 1)
    for both in ({"x": x}, OrderedDict(x=x)):
        torch.testing.assert_close(compiled(both, both), (x.exp() + 1).sin() * 2)


def test_a_dict_that_changes_on_one_path():
    def program(data, x):
        y = x.sin() * data["x"]
        if y.sum() > 0:
            data["x"] = y.exp() + 1
        return data["x"].cos() * 2

    compiled = script(program, ({"x": torch.ones(3)}, torch.ones(3)))
    for sign in (1, -1):
        ours, eagers = {"x": torch.ones(3)}, {"x": torch.ones(3)}
        torch.testing.assert_close(
            compiled(ours, sign * torch.ones(3)), program(eagers, sign * torch.ones(3))
        )
        assert_same_dicts(ours, eagers)


def test_gradients_go_through_dicts():
    def program(data):
        data["y"] = (data["x"].sin() * data["x"]).exp().tanh()
        return {"z": data["w"].cos().square().sigmoid()}

    def gradients(function, **options):
        data = {"x": torch.linspace(0, 1, 5).requires_grad_(), "w": torch.ones(5, requires_grad=True)}
        leaves = list(data.values())
        z = function(data)["z"]
        data["x"] = None
        return torch.autograd.grad((data["y"] * z).sum(), leaves, **options)

    compiled = script(program, ({"x": torch.ones(5), "w": torch.ones(5)},))
    for keeps_graph in (False, True):
        torch.testing.assert_close(gradients(compiled, create_graph=keeps_graph), gradients(program))
    assert_wholly_native(compiled, 2)
