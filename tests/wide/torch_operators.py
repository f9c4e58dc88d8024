"""Every float32 entry of torch's own `op_db`, on a spread of its samples."""

import functools
import itertools
import linecache

import torch
from torch.testing._internal.common_methods_invocations import op_db

TITLE = "Operators (`op_db`, float32)"
TARGET = 0.95
MOST_SAMPLES = 6

_serials = itertools.count()


def spread(samples):
    samples = list(samples)
    count = min(len(samples), MOST_SAMPLES)
    return [samples[index * (len(samples) - 1) // max(count - 1, 1)] for index in range(count)]


def program_for(op, sample):
    """The call as a person would write it: tensors are arguments, and all else is a constant."""
    tensors, constants = {}, {"op": op.op}

    def spell(value):
        if type(value) in (list, tuple):
            items = "".join(f"{spell(item)}, " for item in value)
            return f"[{items}]" if type(value) is list else f"({items})"
        if type(value) in (bool, int, str, type(None)):
            return repr(value)
        table = tensors if isinstance(value, torch.Tensor) else constants
        name = f"v{len(tensors) + len(constants)}"
        table[name] = value
        return name

    arguments = [spell(value) for value in (sample.input, *sample.args)]
    arguments += [f"{keyword}={spell(value)}" for keyword, value in sample.kwargs.items()]
    # What `empty` and its kin return is whatever the memory held.
    finish = ".zero_()" if op.has_nondeterministic_output or "empty" in op.name else ""
    source = f"def program({', '.join(tensors)}):\n    return op({', '.join(arguments)}){finish}\n"
    file = f"<sample {next(_serials)} of {op.name}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), constants)
    return constants["program"], [tuple(tensors.values())]


def build(op):
    return [program_for(op, sample) for sample in spread(op.sample_inputs("cpu", torch.float32))]


def entries():
    for op in op_db:
        if torch.float32 in op.supported_dtypes("cpu"):
            yield ".".join(filter(None, (op.name, op.variant_test_name))), functools.partial(build, op)
