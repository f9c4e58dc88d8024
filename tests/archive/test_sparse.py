import pytest
import torch
from torch import nn

import rushlight
from oracle import reloaded

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")
DENSE = torch.arange(24.0).view(4, 6) % 3
MATRICES = {
    "coo": lambda: DENSE.to_sparse(),
    "uncoalesced": lambda: torch.sparse_coo_tensor([[1, 1, 0], [2, 2, 5]], [1.0, 2, 3], (4, 6)),
    "hybrid": lambda: DENSE.to_sparse(1),
    "empty": lambda: torch.zeros(4, 6).to_sparse(),
    "csr": lambda: DENSE.to_sparse_csr(),
    "csc": lambda: DENSE.to_sparse_csc(),
    "bsr": lambda: DENSE.to_sparse_bsr((2, 3)),
    "bsc": lambda: DENSE.to_sparse_bsc((2, 2)),
}


class Links(nn.Module):
    def __init__(self, matrix):
        super().__init__()
        self.register_buffer("matrix", matrix)
        self.tied = matrix
        self.weight = nn.Parameter(DENSE.to_sparse())

    def forward(self, x):
        return (self.matrix.to_dense() + self.tied.to_dense()) @ x + torch.sparse.mm(self.weight, x)


@pytest.mark.parametrize("name", MATRICES)
def test_each_layout_is_saved(name):
    module = Links(MATRICES[name]()).eval()
    compiled = rushlight.script(module, torch.ones(6, 2))
    loaded, x = reloaded(compiled), torch.randn(6, 3)
    for version in (compiled, loaded, reloaded(rushlight.freeze(compiled))):
        torch.testing.assert_close(version(x), module(x))
    torch.testing.assert_close(loaded.matrix, module.matrix)
    assert loaded.tied is loaded.matrix and loaded.weight.requires_grad
    assert not loaded.matrix.is_sparse or loaded.matrix.is_coalesced() == module.matrix.is_coalesced()


@pytest.mark.parametrize("name", ["coo", "csr"])
def test_an_index_out_of_range_is_found_when_loading(name):
    module = Links(MATRICES[name]())
    compiled = rushlight.script(module, torch.ones(6, 2))
    (module.matrix._indices() if name == "coo" else module.matrix.col_indices()).add_(100)
    with pytest.raises(rushlight.ArchiveError, match="a sparse tensor is malformed"):
        reloaded(compiled)
