import torch
from torch import nn

import rushlight
from handwritten import Handwritten
from oracle import reloaded


def named(graph):
    values = [*graph.inputs(), *(value for node in graph.find_nodes() for value in node.outputs())]
    return {value.name(): (value.dtype(), value.shape()) for value in values}


def test_values_have_the_examples_dtypes_and_shapes():
    model = rushlight.script(nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)), torch.ones(2, 3, 8, 8))
    for graph in (model.graph, model.inlined_graph, reloaded(model).graph):
        (result,) = graph.outputs()
        assert (result.dtype(), result.shape(), result.type()) == (torch.float32, (2, 4, 6, 6), "Tensor")
        assert "float32[2, 4, 6, 6]" in repr(result) and "float32[2, 3, 8, 8]" in str(graph)
    assert model[1].num_batches_tracked == 0


def test_what_depends_on_data_is_unknown():
    def program(x):
        print("never")
        mask = x > torch.rand(3)
        chosen = x[mask]
        same = x + 1 if mask.any() else x - 1
        either = x[:1] if mask.all() else x
        rows = []
        for i in range(x.shape[0]):
            head = x[: i + 1]
            rows.append(head.sum(0))
        stacked = torch.stack(rows)
        while same.sum() > 1:
            rows.append(same[0])
            same = same / 2
        longer = torch.stack(rows)
        return chosen, same.sum(), either, stacked, longer

    generator = torch.get_rng_state()
    found = named(rushlight.script(program, torch.ones(2, 3)).graph)
    assert found["mask"] == (torch.bool, (2, 3)) and found["head"] == (torch.float32, (None, 3))
    assert found["same"] == found["stacked"] == (torch.float32, (2, 3))
    assert found["chosen"] == found["either"] == found["longer"] == (None, None)
    assert torch.equal(generator, torch.get_rng_state())


def test_with_no_example_only_the_state_is_known():
    (linear,) = rushlight.script(nn.Linear(2, 5)).graph.find_nodes("aten::linear")
    assert [value.shape() for value in linear.inputs()] == [None, (5, 2), (5,)]


def test_a_files_names_reach_only_what_the_run_time_has():
    program = Handwritten(
        """
        slot 0 "weight"
        method forward() = @f
        function @f() {
          %w = core::load[slot=0]
          %0 = py::getattr[name="__class__"](%w)
          %made = py::method[name="rename_"](%w)
          core::return(%made)
        }""",
        nn.Linear(1, 1),
    )
    assert named(program.graph)["made"] == (None, None) != named(program.graph)["w"]
