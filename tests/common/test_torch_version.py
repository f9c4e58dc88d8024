import pytest
import torch

from rushlight._common import torch_version


def test_another_torch_says_how_to_rebuild(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.1.0+cpu")
    with pytest.raises(ImportError, match=r"2\.1\.0\+cpu is installed.*Rebuild"):
        torch_version.check()
