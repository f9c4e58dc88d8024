"""The attributes of lists, dicts and sets that exist at run time."""

import collections
import copy

import pytest
import torch
from torch import nn

import rushlight
from oracle import Programs, check, reloaded

program = Programs()


class Steps(list):
    label = "default"


class Output(collections.OrderedDict):
    extra = None

    def __setattr__(self, name, value):
        if value is not None:
            super().__setitem__(name, value)
        super().__setattr__(name, value)


def output_of(x, extra=None):
    output = Output()
    output.main, output.extra = x, extra
    return output


@program
def outputs_in_a_growing_list(x, n):
    outputs = [output_of(x * i, x if i % 2 else None) for i in range(n)]
    return [(one.main, one.extra, list(one), hasattr(one, "other")) for one in outputs]


@program
def an_attribute_is_set_through_another_value(x, n):
    first = Steps()
    all_steps = [first, *[Steps() for _ in range(n)]]
    all_steps[n // 2].label = "set"
    all_steps[-1].count_ = n
    if n > 3:
        del all_steps[-1].count_
    return first.label, [(steps.label, getattr(steps, "count_", -1)) for steps in all_steps]


@program
def an_attribute_holds_its_own_container(x, n):
    ring = [Steps() for _ in range(n + 1)]
    for steps in ring:
        steps.me = steps
    return ring[n].me is ring[-1]


@program
def an_attribute_hides_a_method(x, n):
    all_steps = [Steps() for _ in range(n + 1)]
    all_steps[n].count = x
    return torch.is_tensor(all_steps[-1].count), torch.is_tensor(all_steps[0].count)


class Plain:
    shared = 1


@program
def the_dict_of_a_run_time_object(x, n):
    objects = [Plain() for _ in range(n + 1)]
    table = vars(objects[n])
    table["a"] = x
    table.update(b=2)
    table.setdefault("b", 3)
    found = "shared" in table, table.get("c"), table.pop("b"), table.pop("b", None)
    return objects[-1].a, found, "a" in objects[0].__dict__


@pytest.mark.parametrize("name", program)
def test_program_matches_eager(name):
    program.check(name)


def labelled(x, n: int):
    fixed, grown = Steps([x]), Steps()
    fixed.label, grown.label = "fixed", x * n
    for _ in range(n):
        grown.append(x)
    return fixed, grown


def test_a_result_has_its_attributes():
    fixed, grown = rushlight.script(labelled)(torch.ones(2), 3)
    assert (type(fixed), fixed.label, len(grown), grown.label.tolist()) == (Steps, "fixed", 3, [3, 3])


def test_an_argument_brings_its_attributes_and_takes_changes_back():
    def relabel(steps):
        steps.label += "!"
        return steps.label

    example, other = Steps(), Steps()
    example.label = "given"
    compiled = rushlight.script(relabel, (example,))
    assert (compiled(example), example.label) == ("given!", "given!")
    assert (compiled(other), other.label) == ("default!", "default!")
    assert reloaded(compiled)(other) == "default!!"


class Remembers(nn.Module):
    def __init__(self):
        super().__init__()
        self.last = output_of(torch.zeros(2))

    def forward(self, x):
        total = self.last.main + (0 if self.last.extra is None else self.last.extra)
        self.last = output_of(x + total, x if x.sum() > 0 else None)
        return total


def test_state_keeps_its_attributes_in_a_file():
    check(Remembers(), torch.ones(2), -torch.ones(2), torch.ones(2))
    model = Remembers()
    compiled = rushlight.script(copy.deepcopy(model))
    for version in (model, compiled):
        version(torch.ones(2))
    torch.testing.assert_close(reloaded(reloaded(compiled))(torch.ones(2)), model(torch.ones(2)))


def test_a_loaded_module_with_such_containers_compiles_into_a_larger_one():
    class Inner(nn.Module):
        def forward(self, x, n: int):
            return outputs_in_a_growing_list(x, n)[-1][0], labelled(x, n)[0]

    loaded = reloaded(rushlight.script(Inner(), (torch.ones(2), 2)))
    last, fixed = rushlight.script(lambda x, n: loaded(x + 1, n))(torch.ones(2), 3)
    assert (last.tolist(), fixed[0].tolist()) == ([4, 4], [2, 2])


def test_a_plain_dict_is_not_taken_to_have_the_defaults():
    class Config(dict):
        gain = 1

    config = Config()
    config.gain = 2
    loaded = reloaded(rushlight.script(lambda given: given.gain, (config,)))
    assert loaded(config) == 2
    with pytest.raises(RuntimeError, match="not compiled for|items alone"):
        loaded({})


def test_listing_the_attributes_of_a_run_time_object_is_refused():
    with pytest.raises(rushlight.CompileError, match="lists the attributes"):
        rushlight.script(lambda n: list(vars([Plain() for _ in range(n)][0])), (1,))


def test_the_dict_of_an_object_with_slots_is_refused():
    class Slotted:
        __slots__ = ("__dict__", "size")

    with pytest.raises(rushlight.CompileError, match="__dict__ of this object"):
        rushlight.script(lambda n: "size" in vars([Slotted() for _ in range(n)][0]), (1,))
