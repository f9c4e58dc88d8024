"""torch's own database of operators, and their samples."""

import importlib.util
import itertools
import sys
import types
import unittest

import torch

# The database's module derives a class from this package, which torch does not bring and a GPU host may lack.
if importlib.util.find_spec("expecttest") is None:
    sys.modules["expecttest"] = types.SimpleNamespace(TestCase=unittest.TestCase)

from torch.testing._internal.common_methods_invocations import op_db

__all__ = ["op_db", "samples_of"]

# That import forbids setting the flags of torch.backends, which modules that are collected later do.
setattr(torch.backends.m, "__allow_nonbracketed_mutation_flag", True)


def samples_of(info, dtype, count):
    """Not through `info.sample_inputs`, which takes a tenth of a second to find out which test calls it."""
    torch.default_generator.manual_seed(0)
    return list(itertools.islice(info.sample_inputs_func(info, "cpu", dtype, False), count))
