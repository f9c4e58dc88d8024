"""CUDA's autocast for "hostmem", from the lists of operators in torch's own header.

Including that header would take the library twice as long to compile.
"""

import functools
import re
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

_KEY = "AutocastPrivateUse1"


def _is_eligible(value):
    is_ours = isinstance(value, torch.Tensor) and value.device.type == "hostmem"
    return is_ours and value.is_floating_point() and value.dtype != torch.float64


def _cast(dtype, arguments):
    return tree_map_only(torch.Tensor, lambda x: x.to(dtype) if _is_eligible(x) else x, arguments)


def _narrow(operator, args, kwargs):
    return _cast(torch.get_autocast_dtype("hostmem"), (args, kwargs))


def _wide(operator, args, kwargs):
    return _cast(torch.float32, (args, kwargs))


def _widest(operator, args, kwargs):
    is_wide = any(_is_eligible(x) and x.dtype == torch.float32 for x in tree_leaves((args, kwargs)))
    return (_wide if is_wide else _narrow)(operator, args, kwargs)


def _wide_result(operator, args, kwargs):
    place = [argument.name for argument in operator._schema.arguments].index("dtype")
    is_open = _is_eligible(args[0]) and len(args) <= place and kwargs.get("dtype") is None
    return args, kwargs | {"dtype": torch.float32} if is_open else kwargs


_POLICIES = {
    "LOWER_PRECISION_FP": _narrow,
    "FP32": _wide,
    "PROMOTE": _widest,
    "FP32_SET_OPT_DTYPE": _wide_result,
}


def _call(policy, operator, *args, **kwargs):
    with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, _KEY))):
        args, kwargs = policy(operator, args, kwargs)
        return operator(*args, **kwargs)


@functools.cache
def register():
    """Gives the registrations, which last as long as the cache holds them."""
    others, aten = (torch.library.Library(name, "IMPL", _KEY) for name in ("_", "aten"))
    others.fallback(torch.library.fallthrough_kernel)
    header = (Path(torch.__file__).parent / "include/ATen/autocast_mode.h").read_text()
    for listed, policy in _POLICIES.items():
        rows = header.partition(f"#define AT_FORALL_{listed}(_)")[2].partition("\n\n")[0]
        for name, overload in re.findall(r"_\((\w+)(?:, (\w+))?\)", rows):
            operator = getattr(getattr(torch.ops.aten, name), overload or "default")
            aten.impl(operator, functools.partial(_call, policy, operator))
    return others, aten
