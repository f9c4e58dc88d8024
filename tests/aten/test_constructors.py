"""The functions that make a tensor from data infer dtypes and devices as torch's Python binding does."""

import pytest
import torch

import rushlight

pytestmark = pytest.mark.filterwarnings("ignore")
STARTS, PLACES = torch.tensor([0, 1, 2]), torch.tensor([1, 0])

CALLS = {
    "coo": lambda v: torch.sparse_coo_tensor(PLACES[None], v, (3,)),
    "coo_without_size": lambda v: torch.sparse_coo_tensor([[0, 2]], v, check_invariants=True),
    "coo_from_lists": lambda v: torch.sparse_coo_tensor([[0, 2]], v.tolist(), is_coalesced=True, size=[4]),
    "coo_with_int32": lambda v: torch.sparse_coo_tensor(PLACES[None].int(), v, dtype=torch.float16),
    "coo_empty": lambda v: torch.sparse_coo_tensor(size=(2, 3)),
    "coo_out_of_range": lambda v: torch.sparse_coo_tensor([[0, 9]], v, (3,), check_invariants=True),
    "csr": lambda v: torch.sparse_csr_tensor(STARTS, PLACES, v, (2, 2)),
    "csr_from_lists": lambda v: torch.sparse_csr_tensor([0, 1, 2], [1, 0], v.tolist()),
    "csc": lambda v: torch.sparse_csc_tensor(STARTS, PLACES, v, requires_grad=v.is_floating_point()),
    "bsr": lambda v: torch.sparse_bsr_tensor(STARTS, PLACES, v[:, None, None], size=(2, 2)),
    "bsc": lambda v: torch.sparse_bsc_tensor(STARTS, PLACES, v[:, None, None], dtype=torch.complex64),
    "compressed": lambda v: torch.sparse_compressed_tensor(STARTS, PLACES, v, layout=torch.sparse_csc),
    "wrong_layout": lambda v: torch.sparse_csr_tensor(STARTS, PLACES, v, layout=torch.sparse_csc),
    "tensor_of_a_range": lambda v: torch.tensor(range(len(v))),
    "tensor_of_tensors": lambda v: torch.tensor([v[0], 1.5]),
    "as_tensor": lambda v: torch.as_tensor(v),
    "asarray": lambda v: torch.asarray(v),
    "asarray_copy": lambda v: torch.asarray(v, copy=True),
    "asarray_of_a_list": lambda v: torch.asarray(v.tolist(), dtype=torch.int8),
    "asarray_cannot_share": lambda v: torch.asarray(v, dtype=torch.int8, copy=False),
    "new_tensor": lambda v: v.new_tensor([[1.5, 2]]),
    "new_tensor_elsewhere": lambda v: v.to("meta").new_tensor(v),
    "new_from_a_tensor": lambda v: v.new(v),
    "new_from_another_dtype": lambda v: v.new(v.half()),
    "new_with_a_device": lambda v: v.new([1, 2], device="cpu"),
    "new_on_another_device": lambda v: v.new(2, device="meta"),
    "new_of_sizes": lambda v: v.new(2, 3).zero_(),
    "new_from_an_index_tensor": lambda v: v.new(PLACES[0]),
    "range": lambda v: torch.range(0, len(v)),
    "arange": lambda v: torch.arange(v[0], v[1] + 2),
    "full": lambda v: torch.full((2,), v[0].item()),
    "scalar_tensor": lambda v: torch.scalar_tensor(len(v)),
    "linspace": lambda v: torch.linspace(v[0], v[1], 3),
    "randint_like": lambda v: torch.randint_like(v, 1),
}


def outcome(program, values):
    try:
        made = program(values)
    except (RuntimeError, TypeError, ValueError) as error:
        return type(error)
    facts = made.dtype, made.layout, made.device, made.shape, made.requires_grad, made is values
    return facts, None if made.is_meta else made.detach().to_dense().tolist()


@pytest.mark.parametrize("name", CALLS)
def test_constructor(name, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "off")
    program = CALLS[name]
    compiled = rushlight.script(program, torch.ones(2))
    for dtype in (torch.float64, torch.int64):
        values = torch.tensor([1, 2], dtype=dtype)
        assert outcome(compiled, values) == outcome(program, values)
