"""Holds each row to what torch declares of the operator."""

import pytest
import torch
from torch.utils._device import _device_constructors

from operator_table import ROW_OF
from rushlight import _core

#: An older torch lacks some of the operators that the table names.
HAS_EVERY_OPERATOR = torch.__version__ >= "2.16"
DISPATCHED = {
    name.removeprefix("aten::").split(".")[0]
    for name in torch._C._dispatch_get_all_op_names()
    if name.startswith("aten::")
}


def schemas(name):
    """Those that the dispatcher has, less the ones with `out`."""
    return [
        schema
        for schema in torch._C._jit_get_schemas_for_operator(f"aten::{name}")
        if torch._C._dispatch_has_kernel(f"aten::{name}.{schema.overload_name}".rstrip("."))
        and not any(argument.is_out for argument in schema.arguments)
    ]


def having(trait):
    return {name for name, row in ROW_OF.items() if trait in row.traits}


def writes(name, *kinds):
    return _core.summarize(name, "", list(kinds), [], False)["writes"]


@pytest.mark.skipif(not HAS_EVERY_OPERATOR, reason="this torch is older than the table")
def test_every_name_is_an_operator():
    assert [name for name in ROW_OF if _core.summarize(f"aten::{name}", "", [], [], False) is None] == []


def test_an_operator_with_no_row_is_a_barrier():
    assert "_neg_view" not in ROW_OF and not schemas("_neg_view")[0].is_mutable
    assert writes("aten::_neg_view", "Tensor") and not writes("aten::neg", "Tensor")


def test_results_are_as_the_schemas_say():
    for name, row in ROW_OF.items():
        for schema in schemas(name) if not name.endswith("_") else []:
            aliases = [result.alias_info is not None for result in schema.returns]
            if row.result in ("New", "View", "Sizes", "Kind"):
                assert not schema.is_mutable, schema
            if row.result == "New":
                assert not any(aliases), schema
            # Autograd is not told of the views that `unsafe_chunk` makes.
            if row.result == "View" and not name.startswith("unsafe_"):
                assert schema.arguments[0].alias_info is not None, schema


def test_in_place_only_the_first_argument_changes():
    reaching = set()
    for name in ROW_OF:
        for schema in schemas(name if name.endswith("_") else name + "_"):
            if any(other.alias_info and other.alias_info.is_write for other in schema.arguments[1:]):
                reaching.add(name)
    # No schema says that `set_` makes two tensors share memory.
    private = {name for name in reaching if name.startswith("_")}
    assert (reaching - private) | {"set_"} == having("ReachesOthers")


def test_what_draws_random_numbers_is_neither_folded_nor_batched():
    for name, row in ROW_OF.items():
        overloads = [
            getattr(getattr(torch.ops.aten, name), s.overload_name or "default") for s in schemas(name)
        ]
        if any(torch.Tag.nondeterministic_seeded in overload.tags for overload in overloads):
            assert "Folds" not in row.traits and row.batching == "Unknown", name


def test_what_is_folded_is_pure_and_keeps_float32_under_autocast():
    for name in having("Folds"):
        assert (
            ROW_OF[name].autocast in ("Nothing", "Widens") and "HiddenEffects" not in ROW_OF[name].traits
        ), name


def test_each_backward_pass_may_leave_results_out():
    assert having("FirstMayBeNone") == {name for name in ROW_OF if "backward" in name}


def test_the_default_device_is_followed_where_torch_follows_it():
    theirs = {function.__name__ for function in _device_constructors()} - {"nested_tensor"}
    ours = {name for name, row in ROW_OF.items() if row.placement == "Default"}
    assert ours == theirs if HAS_EVERY_OPERATOR else ours >= theirs


def test_numbers_stand_for_tensors_where_the_binding_lets_them():
    theirs = {name for name in ROW_OF if torch._C._should_allow_numbers_as_tensors(name)}
    # Ours is written by hand, and takes its numbers itself.
    assert having("NumbersAsTensors") == theirs - {"to"}
