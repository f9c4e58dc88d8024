import pytest
import torch

from rushlight import _core


@pytest.fixture(autouse=True, scope="session")
def _kernel_cache_of_our_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield


@pytest.fixture(autouse=True)
def _flags_may_be_set(monkeypatch):
    """Importing torch's operator database forbids that, for the whole process."""
    monkeypatch.setattr(torch.backends.m, "__allow_nonbracketed_mutation_flag", True)


@pytest.fixture(autouse=True)
def _same_numbers_in_any_order():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _kernels_are_equally_fast():
    """Which kernel runs must not depend on the machine's load."""
    _core.pretend_kernel_times([1], [1])
