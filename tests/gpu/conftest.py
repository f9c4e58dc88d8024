"""These tests need a GPU, real or emulated: see devices.py. On any other device, only the file that starts them."""

from pathlib import Path

import pytest

from devices import IS_EMULATED, IS_GPU
from gpu.emulation.records import counting, reset

_STARTER = "test_quick_selection.py"
collect_ignore = [
    path.name for path in Path(__file__).parent.glob("test_*.py") if (path.name == _STARTER) == IS_GPU
]


@pytest.fixture(autouse=IS_EMULATED)
def _nothing_that_cuda_forbids():
    with counting() as counts:
        yield
        error = reset()
    assert not counts.mistakes, "\n".join(counts.mistakes)
    assert not error, counts.assertions
