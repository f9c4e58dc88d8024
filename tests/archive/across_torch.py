"""Carries the conformance cases from one version of torch to another.

`across_torch.py save FOLDER` writes each file with its results. `across_torch.py check FOLDER`, under the
other torch, loads the files and compares.
"""

import copy
import sys
import warnings
from pathlib import Path

import torch

import rushlight
from conformance.test_cases import CASES
from oracle import assert_same_calls, observe


def results_of(path, calls):
    return observe(rushlight.load(path), calls, grad=False)


def save(name, path):
    torch.manual_seed(0)
    program, calls = CASES[name]()
    rushlight.save(rushlight.script(program, copy.deepcopy(calls[0])), path)
    torch.save((calls, results_of(path, calls)), path.with_suffix(".results"))


def check(name, path):
    calls, results = torch.load(path.with_suffix(".results"), weights_only=False)
    assert_same_calls(results_of(path, calls), results, name)


if __name__ == "__main__":
    action, folder = {"save": save, "check": check}[sys.argv[1]], Path(sys.argv[2])
    folder.mkdir(exist_ok=True)
    warnings.simplefilter("ignore")
    for case in CASES:
        action(case, folder / f"{case}.rush")
    print(f"{sys.argv[1]}: {len(CASES)} cases, under torch {torch.__version__}")
