"""The conformance cases, with the GPU as the default device."""

import pytest
import torch

import rushlight
from conformance.test_cases import CASES
from devices import DEVICE
from gpu.harness import gpu_runs
from oracle import assert_same_calls, check_built, observe

#: Eager has `map_` only for the CPU.
REFUSED = [name for name in CASES if name.startswith("founding.map_with_")]
#: Their arguments of this dtype are lengths, which must stay on the CPU.
WITH_LENGTHS = {"models.lstm_over_packed_sequences": torch.int64}
#: These have no tensor work, or single operators between work on containers. All others must launch kernels.
WITHOUT_KERNELS = [name for name in CASES if name.startswith("containers.")] + [
    "control_flow.recursion_on_values",
    "control_flow.queue_of_pending_work",
    "language.lambda_looked_up_by_name",
    "language.set_operations_on_token_ids",
    "language.formatted_strings_as_keys_and_labels",
    "language.axes_named_in_a_pattern_string",
    "language.round_floor_and_truncate_of_sizes",
    "language.sorted_zip_map_and_reversed",
    "modules.no_grad_and_autocast_regions",
    "tensors.squeeze_can_leave_no_dimensions",
]
QUICK = ["founding.cell"]

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def _compiled_at_once(monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "always")


def built(name):
    program, calls = CASES[name]()
    if name in WITH_LENGTHS:
        calls = [tuple(x.cpu() if x.dtype == WITH_LENGTHS[name] else x for x in call) for call in calls]
    return program, calls


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.quick] * (name in QUICK))
        for name in CASES
        if name not in REFUSED
    ],
)
def test_a_case_matches_eager(name, tally):
    with torch.device(DEVICE):
        compiled = check_built(lambda: built(name))
    assert tally("shared cases", any(map(gpu_runs, compiled))) or name in WITHOUT_KERNELS


@pytest.mark.parametrize("name", REFUSED)
def test_a_case_that_eager_refuses_raises_the_same(name, tally):
    with torch.device(DEVICE):
        program, calls = built(name)
        want = observe(program, calls, grad=None)
        assert all("only implemented on CPU" in str(call["error"]) for call in want)
        assert_same_calls(observe(rushlight.script(program, calls[0]), calls, grad=None), want, "compiled")
    tally("shared cases", False)
