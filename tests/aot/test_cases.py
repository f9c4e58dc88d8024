"""Builds whole programs, with a name for each size that differs between their calls, and compares with eager.

`make test-targets` takes every case on every target. `make test` takes some.
"""

import copy
import os

import pytest
import torch

import rushlight
import standalone
from aot.planning import cases as own
from conformance.test_cases import CASES as GENERAL

IS_LONG = "RUSHLIGHT_TEST_TARGETS" in os.environ
OWN = {name.removeprefix("case_"): make for name, make in vars(own).items() if name.startswith("case_")}
#: Their results are no tensors or numbers, or they need lists of lists that grow.
REFUSED = {
    "language.set_operations_on_token_ids",
    "language.formatted_strings_as_keys_and_labels",
    "language.grouping_with_defaultdict_and_counter",
    "models.beam_search",
    "models.viterbi_decoding",
}


def kinds_of(call):
    return [(one.dtype, one.dim()) if isinstance(one, torch.Tensor) else type(one) for one in call]


def inputs_for(calls):
    names = {}

    def spell(place, argument):
        if not isinstance(argument, torch.Tensor):
            return type(argument).__name__
        sizes = zip(*(call[place].shape for call in calls), strict=True)
        spelled = [
            str(each[0]) if len(set(each)) == 1 else names.setdefault(each, f"n{len(names)}")
            for each in sizes
        ]
        return f"{str(argument.dtype).removeprefix('torch.')}[{','.join(spelled)}]"

    return [spell(place, argument) for place, argument in enumerate(calls[0])]


def check(make, target, folder):
    torch.manual_seed(0)
    program, calls = make()
    calls = [call for call in calls if kinds_of(call) == kinds_of(calls[0])]
    compiled = rushlight.script(program, copy.deepcopy(calls[0]))
    library = standalone.build(compiled, inputs_for(calls), folder, target=target)
    torch.manual_seed(0)
    eager, _ = make()
    with library.start() as model:
        seen = standalone.compare(
            model, eager, [tuple(map(copy.deepcopy, call)) for call in calls], grad=True
        )
    assert not all(isinstance(one, Exception) for one in seen)
    return library


def on_targets(names, is_quick):
    return [
        (name, target)
        for place, name in enumerate(names)
        for target in standalone.TARGETS
        if IS_LONG or is_quick(place, target)
    ]


@pytest.mark.parametrize(("name", "where"), on_targets(OWN, lambda _, target: target == standalone.HOST))
def test_a_program_is_covered_whole(name, where, tmp_path):
    assert check(OWN[name], where, tmp_path).description["warnings"] == []


def takes_tensors_and_numbers(make):
    return all(isinstance(one, torch.Tensor | int | float) for one in make()[1][0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "where"),
    on_targets(
        [name for name in GENERAL if name not in REFUSED and not name.startswith("containers.")],
        lambda place, target: place % 8 == 0 and target == "aarch64-linux",
    ),
)
def test_a_general_case_builds(name, where, tmp_path):
    if not takes_tensors_and_numbers(GENERAL[name]):
        pytest.skip("it takes a value that C cannot pass")
    check(GENERAL[name], where, tmp_path)
