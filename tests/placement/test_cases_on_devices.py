"""The conformance cases, with their modules and arguments on the device."""

import pytest
import torch
from torch import nn

import rushlight
from conformance.test_cases import CASES
from devices import DEVICE, HAS_DATA, LIBRARY
from oracle import check_built, observe

# It retries after any RuntimeError, and makes a tensor on the CPU, so on another device eager never returns.
ENDLESS = ["language.try_except_retries_a_factorization"]


def moved(build):
    both = nn.Module()
    both.program, both.calls = build()
    rushlight.place_like(both, torch.empty(0, dtype=torch.int64, device=DEVICE))
    return both.program, both.calls


if HAS_DATA:

    @pytest.mark.filterwarnings("ignore")
    @pytest.mark.parametrize("name", [name for name in CASES if name not in ENDLESS])
    def test_case_matches_eager(name):
        outcomes = observe(*moved(CASES[name]), grad=False)
        if not any("result" in outcome for outcome in outcomes):
            pytest.skip(f"eager fails on {DEVICE}: {str(outcomes[0]['error'])[:100]}")
        check_built(lambda: moved(CASES[name]), modes=(False,) if LIBRARY else (False, True))
