"""Compares machine code with eager PyTorch, and asserts that machine code is what ran."""

import copy
import importlib.util
import os
from unittest import mock

import torch

import rushlight
from rushlight._api.function_values import callee_programs
from rushlight._files.compiled import compilation_of

# Enough calls for the general kernel to be followed by one for the sizes seen.
REPEATS = 5
VECTORS = ["portable", "avx2", "avx512"][
    : 1 + ["AVX2", "AVX512"].index(capability) + 1
    if (capability := torch.backends.cpu.get_cpu_capability()) in ("AVX2", "AVX512")
    else 1
]


def _uses_mkl():
    """Some builds of torch seed MKL for `bernoulli_`, where others take a double for each element."""
    drawn = torch.empty(64).bernoulli_(0.5, generator=torch.Generator())
    return not drawn.equal((torch.rand(64, dtype=torch.float64, generator=torch.Generator()) < 0.5).float())


USES_MKL = _uses_mkl()


def script(program, example, *, mode="always", vectors="", freeze=False):
    with mock.patch.dict(os.environ, RUSHLIGHT_NATIVE=mode, RUSHLIGHT_VECTORS=vectors):
        compiled = rushlight.script(program, copy.deepcopy(example))
        return rushlight.freeze(compiled) if freeze else compiled


def function_from(source, directory):
    """The function `program` of a module with this source."""
    path = directory / f"generated_{len(os.listdir(directory))}.py"
    path.write_text("import math\nimport torch\nimport torch.nn.functional as F\n" + source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.program


def report(compiled):
    """What `explain` puts in words: see src/jit/report.h. Callables passed at run time count too."""
    program = compilation_of(compiled, "report").whole().program
    made = program.report()
    for _, callee in callee_programs(program):
        made.regions += callee.report().regions
        made.interpreted += callee.report().interpreted
    for kernel in (one for region in made.regions for one in region.kernels):
        for one in (kernel, *kernel.backwards):
            assert one.state != "failed", one.reason
    return made


def kernels(compiled):
    return [kernel for region in report(compiled).regions for kernel in region.kernels]


def kernel_runs(compiled, *, fixed_sizes=None):
    return sum(one.runs for one in kernels(compiled) if fixed_sizes in (None, one.has_fixed_sizes))


def backward_runs(compiled):
    return sum(backward.runs for kernel in kernels(compiled) for backward in kernel.backwards)


def failures(compiled):
    return sum(kernel.failures for kernel in kernels(compiled))


def is_compiling(compiled):
    return any(
        one.state == "compiling" for kernel in kernels(compiled) for one in (kernel, *kernel.backwards)
    )


def obstacles(compiled):
    """The nodes that were interpreted or ended a region, each with its reason."""
    made = report(compiled)
    return made.interpreted + [region.obstacle for region in made.regions if region.obstacle]


def reasons(compiled):
    return {obstacle.reason for obstacle in obstacles(compiled)}


def assert_wholly_native(compiled, calls):
    assert not report(compiled).interpreted, rushlight.explain(compiled)
    assert kernel_runs(compiled) == calls, rushlight.explain(compiled)


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    return [t for item in value for t in tensors_in(item)] if isinstance(value, (tuple, list)) else []


def layout(tensors):
    """The strides that matter, and which tensors are one object or share memory."""
    return (
        [
            [stride for size, stride in zip(t.shape, t.stride(), strict=True) if size > 1]
            for t in tensors
            if t.numel()
        ],
        [[a is b for a in tensors] for b in tensors],
        [[a.untyped_storage()._cdata == b.untyped_storage()._cdata for a in tensors] for b in tensors],
    )


def assert_same(got, want, **tolerance):
    assert type(got) is type(want), f"{got!r} is not {want!r}"
    if isinstance(want, (tuple, list)):
        for g, w in zip(got, want, strict=True):
            assert_same(g, w, **tolerance)
    elif isinstance(want, (torch.Tensor, float)):
        torch.testing.assert_close(got, want, equal_nan=True, **tolerance)
    else:
        assert got == want


def observe(program, arguments):
    arguments = copy.deepcopy(arguments)
    try:
        return program(*arguments), arguments
    except (ArithmeticError, IndexError, RuntimeError, TypeError, ValueError) as error:
        return type(error), arguments


def compare(compiled, program, arguments, repeats=REPEATS, **tolerance):
    """Results, exceptions, writes to the arguments, strides and aliasing must all be eager's."""
    want = observe(program, arguments)
    for _ in range(repeats):
        got = observe(compiled, arguments)
        assert_same(got, want, **tolerance)
        assert layout(tensors_in(got)) == layout(tensors_in(want))


@torch.no_grad()
def check(program, *calls, whole=True, vectors="", freeze=False, **tolerance):
    """With `whole`, each call must be one kernel."""
    compiled = script(program, calls[0], vectors=vectors, freeze=freeze)
    for arguments in calls:
        compare(compiled, program, arguments, **tolerance)
    if whole:
        assert_wholly_native(compiled, REPEATS * len(calls))
    else:
        assert kernel_runs(compiled) > 0, rushlight.explain(compiled)
    return compiled
