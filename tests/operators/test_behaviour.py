"""Holds each row to what the operator really does, on the samples of torch's operator database."""

import collections
import contextlib
import functools
import warnings

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils._pytree import tree_leaves, tree_map_only

from operator_samples import op_db, samples_of
from operator_table import ATTRIBUTES, ROW_OF, ROWS, spellings

SAMPLES_EACH = 16
RENAMED = {"logsigmoid": "log_sigmoid"}
Call = collections.namedtuple("Call", "function args kwargs in_place", defaults=[{}, None])


def ones(*shape):
    return torch.linspace(1, 2, torch.Size(shape).numel()).view(shape)


def cell(gates, state):
    return ones(2, 3), state, ones(4 * gates, 3), ones(4 * gates, 4), ones(4 * gates), ones(4 * gates)


def layer(gates, state):
    return ones(5, 2, 3), state, cell(gates, None)[2:], True, 1, 0.0, False, False, False


def attention_weights():
    return 4, 2, ones(12, 4), ones(12), ones(4, 4), ones(4)


X = ones(2, 3)
WINDOWS = [2, 2], [1, 1], [0, 0], [1, 1]
#: Arguments for the operators that the database lacks.
OTHERS = {
    **dict.fromkeys(
        [
            "alias",
            "cpu",
            "detach",
            "dim",
            "is_complex",
            "is_contiguous",
            "is_floating_point",
            "numel",
            "size",
            "stride",
        ],
        (X,),
    ),
    **dict.fromkeys(["requires_grad_", "zero_"], (X,)),
    **dict.fromkeys(["copy_", "type_as"], (X, X.double())),
    "fill_": (X, 2),
    "_grouped_mm": (torch.ones(8, 4), torch.ones(2, 4, 8), torch.tensor([3, 8], dtype=torch.int32)),
    "feature_dropout": (X, 0.5, False),
    "unfold": (X, 1, 2, 1),
    "im2col": (ones(1, 2, 4, 4), *WINDOWS),
    "col2im": (ones(1, 8, 9), [4, 4], *WINDOWS),
    **{f"upsample_nearest{n}d": (ones(1, 2, *[3] * n), [5] * n) for n in (1, 2, 3)},
    **{
        f"upsample_{name}{n}d": (ones(1, 2, *[3] * n), [5] * n, False)
        for name, n in (("linear", 1), ("bilinear", 2), ("bicubic", 2), ("trilinear", 3))
    },
    "tensor": ([1.0, 2.0],),
    "index": (X, [torch.tensor([1, 0])]),
    "_int_mm": (X.char(), X.char().t()),
    "_weight_int8pack_mm": (ones(2, 16), ones(3, 16).char(), ones(3)),
    "_weight_norm": (X, ones(2, 1)),
    "convolution": (ones(1, 2, 5), ones(3, 2, 2), None, [1], [0], [1], False, [0], 1),
    "lstm_cell": cell(4, (ones(2, 4), ones(2, 4))),
    "gru_cell": cell(3, ones(2, 4)),
    **dict.fromkeys(["rnn_relu_cell", "rnn_tanh_cell"], cell(1, ones(2, 4))),
    "lstm": layer(4, (ones(1, 2, 4), ones(1, 2, 4))),
    "gru": layer(3, ones(1, 2, 4)),
    **dict.fromkeys(["rnn_relu", "rnn_tanh"], layer(1, ones(1, 2, 4))),
    "_native_multi_head_attention": (*[ones(1, 3, 4)] * 3, *attention_weights()),
    "_transformer_encoder_layer_fwd": (
        *(ones(1, 3, 4), *attention_weights(), False, False, 1e-5),
        *(*[ones(4)] * 4, *[ones(4, 4), ones(4)] * 2),
    ),
}
INFOS = collections.defaultdict(list)
for info in op_db:
    short = info.name.removeprefix("nn.functional.").replace(".", "_")
    INFOS[RENAMED.get(short, short)].append(info)


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def changed(call, change):
    args, kwargs = tree_map_only(torch.Tensor, change, (call.args, call.kwargs))
    return call._replace(args=args, kwargs=kwargs)


def run(call):
    return call.function(*call.args, **call.kwargs)


def memory(tensor):
    return tensor.untyped_storage()._cdata


@functools.cache
def calls_of(name):
    if name in OTHERS:
        if name == "index":  # The method of that name is another function.
            return [Call(torch.ops.aten.index, OTHERS[name])]
        owner = next(
            one for one in (torch, torch.Tensor, torch.ops.aten) if callable(getattr(one, name, None))
        )
        return [Call(getattr(owner, name), OTHERS[name])]
    calls = [Call(torch.pow, (X, 3))] if name == "pow" else []
    for info in INFOS[name]:
        dtypes = info.supported_dtypes("cpu")
        dtype = next((one for one in (torch.float32, torch.int64) if one in dtypes), None)
        samples = samples_of(info, dtype, 10 * SAMPLES_EACH) if dtype else []
        for sample in samples[:: len(samples) // SAMPLES_EACH + 1]:
            call = Call(info.op, (sample.input, *sample.args), sample.kwargs, info.inplace_variant)
            # With these, a function of torch.nn calls another operator than its namesake.
            is_other = sample.kwargs.get("inplace") or sample.kwargs.get("max_norm")
            if not is_other and all(tensor.layout == torch.strided for tensor in tensors_in(call)):
                calls.append(call)
    return calls


def operators(is_wanted):
    """Each check goes through all its operators, and names every one that fails."""

    def decorate(check):
        def test():
            failures = {}
            names = [name for row in ROWS if is_wanted(row) for name in spellings(row)]
            assert names
            for name in names:
                try:
                    with warnings.catch_warnings(action="ignore"):
                        assert calls_of(name), "it has no samples"
                        check(name, ROW_OF[name], [changed(call, torch.clone) for call in calls_of(name)])
                except AssertionError as error:
                    failures[name] = str(error).splitlines()[0]
            assert not failures, "\n".join(f"{name}: {why}" for name, why in failures.items())

        return test

    return decorate


@contextlib.contextmanager
def unchanged(tensors):
    """By their elements, since a norm updates its statistics without counting a version."""
    before = [(tensor.clone(), tensor.stride()) for tensor in tensors]
    yield
    for tensor, (copy, strides) in zip(tensors, before, strict=True):
        assert tensor.stride() == strides and tensor.nan_to_num().equal(copy.nan_to_num()), (
            "an argument changed"
        )


@operators(lambda row: row.result in ("New", "View") and not row.names[0].endswith("_"))
def test_mutation_and_aliasing(name, row, calls):
    for call in calls:
        if "UpdatesInTraining" in row.traits and call.kwargs.get("training"):
            continue
        inputs = tensors_in(call)
        with unchanged(inputs):
            results = {memory(result) for result in tensors_in(run(call))}
        if row.result == "New":
            assert results.isdisjoint(map(memory, inputs)), "it shares memory with an argument"
        else:
            assert results <= {memory(inputs[0])}, "it is no view"


@operators(lambda row: "FusedInPlace" in row.traits)
def test_in_place_it_is_the_operator_and_then_a_write(name, row, calls):
    for call in calls:
        first, want = call.args[0], run(call)
        if call.in_place and isinstance(want, torch.Tensor) and want.shape == getattr(first, "shape", None):
            with unchanged(tensors_in((call.args[1:], call.kwargs))):
                assert call.in_place(*call.args, **call.kwargs) is first
            torch.testing.assert_close(first, want.to(first.dtype), equal_nan=True)


def assert_reads_only_metadata(read, result):
    other = ones(3, 2).T * 5 if result == "Sizes" else ones(4, 1)
    assert read(X) == read(other)


@operators(lambda row: row.result in ("Sizes", "Kind"))
def test_questions_read_no_elements_or_strides(name, row, calls):
    assert_reads_only_metadata(calls[0].function, row.result)


@pytest.mark.parametrize(
    "row", [row for row in ATTRIBUTES if row.result != "Unknown"], ids=lambda r: r.names[0]
)
def test_attributes(row):
    for name in row.names:
        if row.result == "View":
            assert memory(getattr(X, name)) == memory(X)
        else:
            assert_reads_only_metadata(lambda tensor, name=name: getattr(tensor, name), row.result)


def as_images(tensor):
    return tensor.flatten()[torch.randint(tensor.numel(), (2, 3, 4, 5))]


def reversed_layout(tensor):
    backwards = list(range(tensor.dim()))[::-1]
    return tensor.permute(backwards).contiguous().permute(backwards)


@operators(lambda row: row.layout != "Unknown")
def test_result_strides(name, row, calls):
    if row.layout == "Contiguous":
        for call in calls:
            try:
                results = tensors_in(run(changed(call, reversed_layout)))
            except RuntimeError as error:
                raise AssertionError(f"it takes only some layouts: {error}") from error
            assert all(result.is_contiguous() for result in results), "it is not contiguous"
        return
    if row.family == "Pointwise":
        calls = [changed(call, as_images) for call in calls if all(t.numel() for t in tensors_in(call))]
    calls = [call for call in calls if getattr(call.args[0], "ndim", 0) == 4]
    assert calls, "it has no images"
    for call in calls:
        # The database asks `max_pool2d` for its indices, which is another operator.
        call = call._replace(kwargs={k: v for k, v in call.kwargs.items() if k != "return_indices"})
        plain = run(changed(call, torch.Tensor.contiguous))
        last = run(changed(call, lambda tensor: tensor.contiguous(memory_format=torch.channels_last)))
        assert plain.is_contiguous() and last.is_contiguous(memory_format=torch.channels_last), (
            "it does not follow"
        )
        torch.testing.assert_close(last, plain, equal_nan=True)


USUAL_FORMS = {
    "pad": lambda _, amounts, mode="constant", value=None: mode == "constant",
    "pow": lambda _, exponent: not isinstance(exponent, torch.Tensor),
}


def assert_saves_no_more(row, call, tracked):
    call = changed(call, lambda tensor: tensor.detach().clone())
    inputs = [tensor for tensor in tensors_in(call) if tensor.is_floating_point()]
    for place in tracked:
        inputs[place].requires_grad_()
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t.detach(), lambda t: t):
        try:
            results = {memory(result) for result in tensors_in(run(call))}
        except RuntimeError as error:
            assert "not differentiable" in str(error) or "not implemented" in str(error), error
            return
    kept = {memory(tensor) for tensor in saved if tensor.is_floating_point() and tensor.numel()}
    spared = inputs if row.saves in ("NoFloats", "Result") else []
    if len(tracked) == 1 and (row.saves == "Others" or (row.saves == "OthersAndDivisor" and tracked == [0])):
        spared = [inputs[tracked[0]]]
    assert kept.isdisjoint(map(memory, spared)), "it saves an input"
    assert row.saves == "Result" or kept.isdisjoint(results - set(map(memory, inputs))), "it saves its result"


@operators(lambda row: row.saves != "InputsAndResult" and row.fusion != "None" and row.names[0][-1] != "_")
def test_what_autograd_saves(name, row, calls):
    if "SavesMoreByForm" in row.traits:  # test_saving.py has the other forms.
        calls = [call for call in calls if USUAL_FORMS[name](*call.args)]
    assert calls
    for call in calls:
        places = list(range(sum(tensor.is_floating_point() for tensor in tensors_in(call))))
        for tracked in [places, *([place] for place in places[:3])]:
            assert_saves_no_more(row, call, tracked)


@contextlib.contextmanager
def autocast(device):
    """`torch.autocast` switches itself off where there is no GPU."""
    torch.set_autocast_enabled(device, True)
    try:
        yield
    finally:
        torch.set_autocast_enabled(device, False)
        torch.clear_autocast_cache()


def is_changed_by_autocast(call, device, dtype):
    def moved(tensor):
        return torch.ones(
            tensor.shape, dtype=dtype if tensor.is_floating_point() else tensor.dtype, device=device
        )

    with FakeTensorMode(allow_non_fake_inputs=True) if device == "cuda" else contextlib.nullcontext():
        call = changed(
            call, moved if device == "cuda" else lambda t: t.to(dtype) if t.is_floating_point() else t
        )
        try:
            without = [result.dtype for result in tensors_in(run(call))]
        except RuntimeError:
            return False  # It needs real elements, or has no kernel for this dtype.
        with autocast(device):
            return without != [result.dtype for result in tensors_in(run(call))]


@operators(
    lambda row: (
        row.autocast != "Unknown" and row.family not in ("Factory", "Query") and row.names[0][-1] != "_"
    )
)
def test_autocast(name, row, calls):
    call = max(calls, key=lambda call: min((t.numel() for t in tensors_in(call)), default=0) > 1)
    narrows = any(is_changed_by_autocast(call, device, torch.float32) for device in ("cuda", "cpu"))
    assert narrows == (row.autocast == "Narrows"), "it narrows" if narrows else "it does not narrow"
    if row.autocast == "Nothing":
        assert not is_changed_by_autocast(call, "cpu", torch.bfloat16), "it widens on the CPU"
        assert not is_changed_by_autocast(call, "cuda", torch.float16), "it widens on CUDA"


@operators(lambda row: "LinearLayer" in row.traits)
def test_a_layer_is_linear_in_each_row_of_its_weight(name, row, calls):
    calls = [call for call in calls if call.args[0].dim() == call.args[1].dim() >= 2 and call.args[1].numel()]
    assert calls
    for call in calls:
        x, weight = call.args[:2]
        scale = ones(len(weight), *[1] * (weight.dim() - 1))
        plain, scaled = (
            run(call._replace(args=(x, w, None, *call.args[3:]))) for w in (weight, weight * scale)
        )
        torch.testing.assert_close(scaled, plain * scale.transpose(0, 1), rtol=1e-3, atol=1e-2)
