import itertools
import operator
import warnings

import pytest
import torch

from interpreter.oracle import agree, node, program_of
from rushlight import _core

X = torch.arange(24.0).reshape(2, 3, 4)
M = torch.tensor([[1.0, -2.0], [3.0, 0.5]])
ONE, HALF = torch.tensor(1), torch.tensor(0.5)


def call(*args, **kwargs):
    return args, kwargs


METHODS = [
    (
        "view",
        [call(X, 6, 4), call(X, (6, -1)), call(X, 24), call(X, ONE, -1), call(X, torch.int32), call(X, 2.0)],
    ),
    (
        "view",
        [call(X, size=[4, 6]), call(X, torch.tensor([2]), -1), call(X, [ONE, 24]), call(X, 5, 5), call(X)],
    ),
    ("permute", [call(X, 2, 0, 1), call(X, dims=(2, 0, 1))]),
    ("sum", [call(X), call(X, 1), call(X, (0, 2), True), call(X, axis=1, keepdims=True), call(X, None)]),
    ("sum", [call(X, dtype=torch.int64), call(X, 0, 1), call(X, 7), call(X, ONE), call(X, bad=1)]),
    ("max", [call(X), call(X, 1), call(X, X + 1), call(X, ONE), call(X, dim=ONE), call(X, 1.5)]),
    ("std", [call(X), call(X, 0), call(X, False), call(X, 1, False), call(X, dim=1, correction=0)]),
    ("squeeze", [call(X[:1]), call(X[:1], 0), call(X[:1, :1], 0, 1), call(X[:1], (0,))]),
    (
        "add",
        [
            call(X, 1),
            call(X, X, alpha=2),
            call(X, 2, X),
            call(X.int(), 0.5),
            call(X, "a"),
            call(X, other=HALF),
        ],
    ),
    ("div", [call(X, 2, rounding_mode="floor"), call(X.long(), 2), call(X, X, rounding_mode=None)]),
    ("add_", [call(X, 1), call(X.long(), 0.5), call(X.clone().requires_grad_(), 1)]),
    ("addmm", [call(M, M, M), call(M, 2, 3, M, M), call(M, 2, M, M)]),
    ("addcmul_", [call(M, 2, M, M), call(M, M, M, value=HALF)]),
    ("where", [call(M, M > 0, 0.0), call(M, M > 0, -M)]),
    (
        "clamp",
        [call(X, 2), call(X, None, 3), call(X, max=HALF), call(X.long(), HALF), call(X, HALF, 3), call(X)],
    ),
    ("amax amin", [call(X, None), call(X, dim=None, keepdim=True), call(X, (0, 1))]),
    ("fill_", [call(X, 2), call(X, HALF)]),
    ("copy_", [call(X, 2), call(X, X + 1, non_blocking=True)]),
    ("chunk", [call(X, 2, 2)]),
    ("tensor_split", [call(X, 2), call(X, [1]), call(X, ONE), call(X, torch.tensor([1, 2]), 1)]),
    ("repeat_interleave", [call(M, 2), call(M, torch.tensor([1, 2]), dim=0)]),
    ("sort", [call(M), call(M, 0, True), call(M, stable=True, dim=0)]),
    ("size", [call(X), call(X, -1), call(X, dim=0), call(X, 3), call(X, None), call(X, ONE)]),
    ("stride", [call(X), call(X, 1)]),
    (
        "dim numel element_size storage_offset get_device tolist cpu is_floating_point",
        [call(X[1].T), call(ONE)],
    ),
    ("item", [call(ONE), call(HALF), call(ONE > 0), call(X), call(torch.tensor(1j))]),
    ("float double half bfloat16 cfloat long int short char byte bool contiguous", [call(X), call(X.mT)]),
    ("is_contiguous contiguous", [call(X[None], memory_format=torch.channels_last)]),
    ("to", [call(X), call(X, torch.float32), call(X, "cpu", torch.half), call(X, ONE), call(X, copy=True)]),
    ("to", [call(X, device="meta"), call(X, None, None), call(X[None], memory_format=torch.channels_last)]),
    ("type", [call(X), call(ONE), call(X, torch.int8), call(X, "torch.LongTensor"), call(X, "nothing")]),
    ("new_zeros new_ones", [call(X, 2, 3), call(X, (2,), dtype=torch.bool), call(X, 2, requires_grad=True)]),
    ("new_full", [call(X, (2,), 3), call(ONE, [], 2.5)]),
    ("new_tensor new", [call(X, [1, 2]), call(ONE, [[1.5]])]),
    ("nonzero", [call(M > 0), call(M > 0, as_tuple=True)]),
    ("requires_grad_", [call(X), call(X, False), call(ONE)]),
    ("normal_ uniform_ bernoulli_", [call(X), call(X, 0.25)]),
]
FUNCTIONS = [
    (
        "zeros ones rand randn",
        [call(2, 3), call((2,), dtype=torch.float64), call(()), call(2, requires_grad=True)],
    ),
    ("zeros", [call(size=[1], device="meta", layout=torch.strided, pin_memory=False), call(2, dtype=None)]),
    ("full", [call((2,), 1), call((2,), 1.0), call((2,), True), call([2], HALF), call(2, 1)]),
    (
        "arange",
        [call(3), call(1, 2.5), call(0, 6, 2), call(ONE), call(end=3), call(5, step=2), call(1, 5, step=2)],
    ),
    ("randint", [call(5, (3,)), call(1, 5, (3,), dtype=None), call(5, size=[2], dtype=torch.float32)]),
    ("randperm eye", [call(3), call(3, dtype=None)]),
    ("linspace", [call(0, 1, 3), call(HALF, 1, steps=3)]),
    ("zeros_like rand_like", [call(X.mT), call(X, requires_grad=True), call(input=X, dtype=torch.half)]),
    ("normal", [call(M, 1.0), call(0.0, 1.0, (2,)), call(mean=0.0, std=M.abs())]),
    ("add mul", [call(1, 2), call(2, X), call(M, M, out=M + 1), call(M, M, out=None), call(x1=M, x2=M)]),
    ("max", [call(M, 0, out=(torch.zeros(2), torch.zeros(2).long())), call(input=M, other=-M)]),
    ("where", [call(M > 0), call(M > 0, 1, 0.5), call(M > 0, M, 0), call(M > 0, HALF.double(), M)]),
    ("pow", [call(2, M), call(M, 2), call(HALF, HALF)]),
    (
        "cat stack",
        [call([M, M]), call((M, M), axis=1), call(tensors=[M], dim=-1), call([]), call(M), call([M, 1])],
    ),
    ("result_type", [call(ONE, 1.0), call(M, ONE)]),
    ("promote_types", [call(torch.int8, torch.half)]),
    ("equal allclose", [call(M, M)]),
    ("numel", [call(X)]),
    ("max_pool2d", [call(X, 2), call(X, (2, 2), stride=1), call(X, [2])]),
    (
        "tensor as_tensor",
        [call(1), call([]), call([[1, 2.5]]), call([True]), call(1j), call([ONE, 2]), call(M)],
    ),
    ("tensor as_tensor", [call([[1], [1, 2]]), call("a"), call(None), call([M]), call((HALF.double(), 1.0))]),
    (
        "tensor as_tensor",
        [call([1.7], dtype=torch.int8), call(300, dtype=torch.int8), call(M, dtype=torch.half)],
    ),
    ("tensor", [call(1.0, requires_grad=True), call(1, requires_grad=True), call([2], dtype=torch.bool)]),
]


@pytest.fixture(autouse=True)
def _quiet():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@pytest.mark.parametrize(("names", "calls"), METHODS, ids=[names for names, _ in METHODS])
def test_methods(names, calls):
    for name, (args, kwargs) in itertools.product(names.split(), calls):
        agree(node(f"aten::{name}", method=True), getattr(torch.Tensor, name), *args, **kwargs)


@pytest.mark.parametrize(("names", "calls"), FUNCTIONS, ids=[names for names, _ in FUNCTIONS])
def test_functions(names, calls):
    for name, (args, kwargs) in itertools.product(names.split(), calls):
        agree(node(f"aten::{name}"), getattr(torch, name), *args, **kwargs)


def test_spread_and_named_overloads():
    agree(node("aten::view", method=True, spread=(1,)), lambda x, head, n: x.view(*head, n), X, [2, 3], 4)
    agree(node("aten::sum", overload="dim_IntList"), torch.ops.aten.sum.dim_IntList, X, [1])
    agree(node("aten::unbind", overload="int"), torch.ops.aten.unbind.int, M)
    agree(node("aten::sort", overload="default"), torch.ops.aten.sort.default, M)


def test_custom_operators_and_their_errors():
    @torch.library.custom_op("rushlight_test::scale", mutates_args=())
    def scale(x: torch.Tensor, by: float) -> torch.Tensor:
        if by == 0:
            raise ZeroDivisionError("by zero")
        return x * by

    for by in (2.0, 0.0):
        agree(node("rushlight_test::scale"), torch.ops.rushlight_test.scale, M, by)
    with pytest.raises(_core.CompileError, match="no operator nowhere::nothing"):
        node("nowhere::nothing")(M)


def test_torch_errors_and_warnings_keep_their_class():
    agree(node("aten::linalg_inv"), torch.linalg.inv, torch.zeros(2, 2))
    with pytest.warns(UserWarning, match="degrees of freedom"):
        node("aten::std")(HALF)


PARTS = [0, -1, None, ..., True, False, slice(None), slice(1, None, 2), slice(None, ONE)]
PARTS += [[0, 1], [], [True, False], (1, 0), ONE, torch.tensor([[1], [0]]), torch.tensor([False, True])]
FAULTY = [5, (0, 5), 1.5, HALF, "a", slice(None, None, -1), slice(0.5), [9], (0, 0, 0, 0)]


def test_indexing():
    for index in [
        *PARTS,
        *FAULTY,
        *itertools.product(PARTS, PARTS),
        X > 5,
        (),
        [[0, 1], [1, 2]],
        [slice(None), 0],
    ]:
        agree(node("py::getitem"), operator.getitem, X, index)
        for item in (7, 0.5, HALF.double(), torch.ones(1, 4), [1.0], None):
            agree(node("py::setitem"), operator.setitem, X, index, item)


def test_a_basic_index_gives_a_view():
    for index in (0, ..., slice(None), (slice(None), slice(None)), ()):
        x = X.clone()
        assert node("py::getitem")(x, index)._base is x


def test_attributes():
    names = (
        "shape dtype device layout ndim T mT data grad requires_grad is_leaf is_cuda real imag nbytes nothing"
    )
    for name, x in itertools.product(names.split(), [M, M * 1j, M.clone().requires_grad_()]):
        agree(node("py::getattr", name=name), operator.attrgetter(name), x)
    for name, value in [("data", M + 1), ("requires_grad", True), ("grad", X), ("shape", (4,))]:
        agree(node("py::setattr", name=name), lambda x, value, name=name: setattr(x, name, value), M, value)
    for dtype, name in itertools.product([torch.half, torch.float64], ["eps", "min", "max", "tiny", "bits"]):
        assert getattr(node("py::builtin", name="torch.finfo")(dtype), name) == getattr(
            torch.finfo(dtype), name
        )
    assert node("py::builtin", name="torch.iinfo")(torch.int64)[1:3] == (2**63 - 1, -(2**63))


def test_mapping_a_function_over_elements():
    program = _core.Program.parse("""
        method f(x, y, k) = @f
        function @f(%x, %y, %k) {
          %g = core::closure[callee="g"](%k)
          %r = aten::map_[method=True](%x, %y, %g)
          core::return(%r)
        }
        function @g(%k, %a, %b) { %c = py::floordiv(%a, %b) %d = py::mul(%c, %k) core::return(%d) }
    """)
    pairs = [
        (M.T, M[0]),
        (M.long(), ONE + 1),
        (M, M * 0),
        (M, M.double()),
        (M[0], M),
        (M.clone().requires_grad_(), M),
    ]
    for (x, y), k in itertools.product(pairs, [3, 0.5]):
        agree(
            lambda *args: program.run("f", args), lambda x, y, k: x.map_(y, lambda a, b: a // b * k), x, y, k
        )


def test_schemas_and_their_drift():
    schemas = _core.schemas(program_of("aten::add", 2))
    add = "aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor"
    assert add in schemas
    assert [_core.schema_drift(schema) for schema in schemas] == [None] * len(schemas)
    assert _core.schema_drift("aten::add.Tensor(Tensor self, Tensor other) -> Tensor") is None
    assert "is now" in _core.schema_drift(add.replace("alpha=1", "alpha=2"))
    assert "is now" in _core.schema_drift(add.replace("-> Tensor", "-> int"))
    assert "no operator aten::gone" in _core.schema_drift("aten::gone(Tensor self) -> Tensor")
