"""torch's own samples of the operators that fuse on a GPU, many to a kernel, beside eager there."""

import copy
import dataclasses
import re

import pytest
import torch
import torch.nn.functional as F

from devices import DEVICE
from machine_code import assert_same, function_from, layout, report, script, tensors_in
from operator_samples import op_db, samples_of

pytestmark = pytest.mark.filterwarnings("ignore")

#: Each line is one program.
OPERATORS = """
    add sub rsub mul div true_divide floor_divide remainder fmod pow float_power hypot lerp addcdiv addcmul
    abs neg sign sgn copysign square reciprocal sqrt rsqrt deg2rad rad2deg floor ceil trunc round frac
    maximum minimum fmax fmin heaviside clamp clamp_max clamp_min where masked_fill nan_to_num isclose
    eq ne lt le gt ge logical_and logical_not logical_or logical_xor isfinite isinf isnan signbit
    bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift
    exp exp2 expm1 log log10 log1p log2 logaddexp logaddexp2 xlogy special.xlog1py special.entr logit sigmoid
    sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh sinc
    erf erfc erfinv special.erfcx special.ndtr special.log_ndtr special.ndtri lgamma digamma i0 special.i1e
    F.relu F.relu6 F.leaky_relu F.prelu F.elu F.selu F.celu F.gelu F.glu F.silu F.mish F.softplus F.logsigmoid
    F.hardshrink F.softshrink F.hardsigmoid F.hardswish F.hardtanh F.threshold
    bool byte char short int long half bfloat16 float double clone
    arange linspace logspace eye full zeros ones scalar_tensor full_like ones_like new_full tril_indices
    cat stack hstack vstack dstack column_stack block_diag cartesian_prod repeat tile repeat_interleave
    flip roll rot90 fft.fftshift tril triu diag diag_embed select_scatter diagonal_scatter
    F.pad constant_pad_nd F.unfold F.pixel_shuffle F.pixel_unshuffle sum_to_size narrow_copy
    gather index_select take F.embedding F.one_hot bucketize searchsorted isin
    index_add index_copy index_fill index_put scatter scatter_add scatter_reduce
    sum prod mean nansum nanmean trace any all count_nonzero logsumexp softmax log_softmax
    amax amin aminmax argmax argmin max min var std var_mean std_mean
    cumsum cumprod trapezoid cumulative_trapezoid gradient
    norm linalg.norm linalg.vector_norm linalg.matrix_norm dist cdist F.pairwise_distance F.cosine_similarity
    matmul mm bmm mv dot outer inner kron tensordot einsum cross linalg.vecdot
    addmm addmv addr addbmm baddbmm F.linear F.bilinear F.scaled_dot_product_attention linalg.multi_dot
    F.conv1d F.conv2d F.conv3d F.conv_transpose1d F.conv_transpose2d F.conv_transpose3d
    F.layer_norm F.rms_norm F.group_norm F.batch_norm F.instance_norm
    F.max_pool1d F.max_pool2d F.max_pool3d F.avg_pool1d F.avg_pool2d F.avg_pool3d F.adaptive_avg_pool2d
    F.mse_loss F.l1_loss F.smooth_l1_loss F.huber_loss F.soft_margin_loss F.kl_div F.poisson_nll_loss
    F.nll_loss F.cross_entropy F.binary_cross_entropy F.binary_cross_entropy_with_logits
    F.margin_ranking_loss F.hinge_embedding_loss F.cosine_embedding_loss F.triplet_margin_loss
"""
GROUPS = [pytest.param(line.split(), id=line.split()[0]) for line in OPERATORS.strip().splitlines()]
LEFT_TO_LIBTORCH = r"dropout_p=float\('0\.[1-9]|return_indices=True|max_norm=|sorter=\{|num_classes=-1"
SAMPLES_SEEN = 200
LARGEST = 3000
#: The line of a program's first call.
FIRST_LINE = 6


@dataclasses.dataclass
class Call:
    name: str
    #: `{}` stands for each tensor.
    text: str
    tensors: list


def spell(value, tensors):
    """Raises ValueError for what no region takes."""
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided or not 0 < value.numel() <= LARGEST or value.dim() > 5:
            raise ValueError
        tensors.append(value.detach().to(DEVICE))
        return "{}"
    if isinstance(value, (list, tuple)):
        items = "".join(spell(item, tensors) + ", " for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, float):
        return f"float('{value}')"
    if value is None or isinstance(value, (int, str, torch.dtype, torch.layout, torch.memory_format)):
        return repr(value)
    raise ValueError


def call_of(name, sample):
    tensors = []
    # The samples of these two put what is differentiated first.
    given = (
        (*sample.args, sample.input) if name in ("einsum", "F.embedding") else (sample.input, *sample.args)
    )
    parts = [spell(value, tensors) for value in given]
    parts += [
        f"{key}={repr(str(DEVICE)) if key == 'device' else spell(value, tensors)}"
        for key, value in sample.kwargs.items()
    ]
    if name.startswith("F."):
        return Call(name, f"{name}({', '.join(parts)})", tensors)
    if "." in name or callable(getattr(torch, name, None)) and name != "where":
        return Call(name, f"torch.{name}({', '.join(parts)})", tensors)
    return Call(name, f"{parts[0]}.{name}({', '.join(parts[1:])})", tensors)


def result_of(call):
    text = call.text.format(*[f"t[{i}]" for i in range(len(call.tensors))])
    return eval(text, {"torch": torch, "F": F, "t": copy.deepcopy(call.tensors)})


def usable_calls(name, dtype):
    for info in op_db:
        if info.name != name.replace("F.", "nn.functional.") or dtype not in info.supported_dtypes("cuda"):
            continue
        for sample in samples_of(info, dtype, SAMPLES_SEEN):
            try:
                call = call_of(name, sample)
            except ValueError:
                continue
            if not re.search(LEFT_TO_LIBTORCH, call.text):
                yield call


def chosen_calls(name, dtype, count):
    """Those with the most elements from each part of the samples, of the ones that eager takes."""
    calls = list(usable_calls(name, dtype))
    for part in range(count):
        some = calls[part * len(calls) // count : (part + 1) * len(calls) // count]
        for call in sorted(some, key=lambda call: -sum(tensor.numel() for tensor in call.tensors)):
            try:
                results = tensors_in(result_of(call))
            except (AssertionError, RuntimeError, TypeError, ValueError, IndexError):
                continue
            if results and all(one.numel() and not one.is_complex() for one in results):
                yield call
                break


@torch.no_grad()
def check_calls(calls, folder, **tolerance):
    """Gives the names of those that ran in a kernel."""
    tensors = [tensor for call in calls for tensor in call.tensors]
    names = iter(f"t{i}" for i in range(len(tensors)))
    lines = [call.text.format(*[next(names) for _ in call.tensors]) for call in calls]
    parameters = ", ".join(f"t{i}" for i in range(len(tensors)))
    body = "".join(f"        {line},\n" for line in lines)
    program = function_from(f"def program({parameters}):\n    return (\n{body}    )\n", folder)
    compiled = script(program, tuple(tensors))
    results = zip(lines, compiled(*copy.deepcopy(tensors)), program(*copy.deepcopy(tensors)), strict=True)
    for line, ours, eagers in results:
        try:
            assert_same(ours, eagers, **tolerance)
            assert layout(tensors_in(ours))[0] == layout(tensors_in(eagers))[0], "its strides differ"
        except AssertionError as error:
            raise AssertionError(f"{line}: {error}") from error
    regions = [region for region in report(compiled).regions if any(one.runs for one in region.kernels)]
    assert all(kernel.failures == 0 for region in regions for kernel in region.kernels)
    fused = {int(one.place.rpartition(":")[2]) for region in regions for one in region.operators}
    return {call.name for line, call in enumerate(calls, FIRST_LINE) if line in fused}


@pytest.mark.parametrize("names", GROUPS)
def test_each_fuses_and_gives_what_eager_does(names, tmp_path):
    calls = [
        call
        for name in names
        for call in list(chosen_calls(name, torch.float32, 4)) or chosen_calls(name, torch.int64, 4)
    ]
    assert check_calls(calls, tmp_path, rtol=1e-4, atol=1e-4) == set(names)


@pytest.mark.parametrize("names", GROUPS)
def test_other_dtypes(names, tmp_path):
    dtypes = [torch.float16, torch.bfloat16, torch.float64, torch.int32, torch.uint8, torch.bool]
    calls = [call for dtype in dtypes for name in names for call in chosen_calls(name, dtype, 1)]
    assert check_calls(calls, tmp_path, rtol=3e-2, atol=3e-2)


def gradients_of(call):
    """A call for the gradient of a weighted sum of the result by the first tensor, if there is one."""
    result = result_of(call)
    if not call.tensors or not isinstance(result, torch.Tensor) or result.dtype != torch.float64:
        return []
    total = f"(lambda y: (y * y.detach().cos()).sum())({call.text.replace('{}', 'x', 1)})"
    tensors = [*call.tensors[1:], call.tensors[0]]
    gradient = Call(call.name, f"torch.func.grad(lambda x: {total})({{}}).contiguous()", tensors)
    try:
        result_of(gradient)
    except RuntimeError:
        return []
    return [gradient]


@pytest.mark.parametrize("names", [one for one in GROUPS if one.id not in ("eq", "bitwise_and", "arange")])
def test_derivatives(names, tmp_path):
    calls = [
        one for name in names for call in chosen_calls(name, torch.float64, 1) for one in gradients_of(call)
    ]
    assert check_calls(calls, tmp_path, rtol=1e-6, atol=1e-6)
