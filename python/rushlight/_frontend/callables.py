"""Tells the evaluator what to do with a callable whose source it does not simply read.

Anything that is written in C and not listed here is refused: the evaluator cannot see what it does.
"""

from __future__ import annotations

import collections
import enum
import fractions
import functools
import inspect
import itertools
import operator
import re
import types
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn

from .. import _core
from .._common.classes import package_of
from .._common.tensor_subclasses import is_subclass
from . import loaded_source, prelude, twins
from .objects import IMMUTABLE, SCALARS, describe
from .prelude import autograd, custom_operators, flex_attention, functional, numpy_calls, transforms
from .prelude.generated import stand_in
from .prelude.loaded import Primitive
from .pruning import pruned

# The evaluator looks it up here too.
__all__ = ["stand_in"]


class Treatment(NamedTuple):
    """`how` is one of these.

    function, method  the operator `target`, with the overload `detail` if there is one
    constant          gives `target`
    replace           calls `target` instead
    split             calls `target` with two tuples: the arguments whose number is known now, and the rest
    intrinsic         the evaluator's own `target`
    pure              runs now on constants. Otherwise the first argument's special method `detail`
                      is called, or else `target`: a function, the name of a run-time built-in, or None for
                      the callable's own source
    cached            is under `functools.lru_cache`, and `target` is its `Cache`
    runtime           always the run-time built-in `target`
    setting           runs now behind a guard. With a name in `detail`, it is listed as an assumption
    container         the method `target` of a built-in class
    generated         has no source, and `stand_in` writes some
    refuse            for the reason `target`, with the way out `detail`
    """

    how: str
    target: object = None
    detail: str = ""


_C_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_C_BOUND_METHODS = (types.BuiltinMethodType, types.MethodWrapperType)
_CONTAINERS: tuple[type, ...] = (list, dict, set, tuple, torch.Size, *SCALARS)
_CONTAINERS += (collections.deque, collections.OrderedDict, collections.defaultdict)
#: Their functions give the same result for the same constants, and change nothing.
_PURE_MODULES = {
    "math",
    "cmath",
    "re",
    "typing",
    "inspect",
    "fractions",
    "string",
    "textwrap",
    "keyword",
    "unicodedata",
    "packaging",
    "base64",
    "binascii",
    "_struct",
}
_UNREPEATABLE_MODULES = {
    "random",
    "_random",
    "time",
    "datetime",
    "secrets",
    "uuid",
    "os",
    "posix",
    "io",
    "_io",
    "linecache",
    "traceback",
}
_LOOK_AT_FRAMES = ("currentframe", "stack", "trace")
#: CPython must not be asked these, since the evaluator's bound methods are all of one class.
_TEST_A_CLASS = ("ismethod", "isbuiltin", "ismethodwrapper", "isroutine")
#: Each looks only at its argument's class, and searches the loaded Python modules the first time.
_ASK_A_TENSORS_CLASS = {"einops._backends.get_backend"}
_OPERATOR_HOMES = tuple(
    getattr(torch._C, name)
    for name in ("_VariableFunctions", "_nn", "_linalg", "_fft", "_special", "_sparse")
)


def treatment_of(callee: Any) -> Treatment | None:
    """None for the usual: a function is evaluated, a class is instantiated, an object is called."""
    listed = prelude.TREATMENTS.get(id(callee))
    if listed is not None:
        _, fields = listed
        return Treatment(*fields)
    if (into_numpy := numpy_calls.treatment_of(callee)) is not None:
        return Treatment(*into_numpy)
    if isinstance(callee, types.FunctionType):
        treatment = _treat_function(callee)
        return Treatment("replace", twin) if not treatment and (twin := pruned(callee)) else treatment
    if isinstance(callee, _C_METHODS):
        return _treat_method(callee)
    if isinstance(callee, _C_BOUND_METHODS):
        return _treat_builtin(callee)
    if isinstance(callee, type):
        return _treat_class(callee)
    return _treat_object(callee)


def _pure(callee: object) -> Treatment:
    owner = getattr(callee, "__module__", None)
    return Treatment(
        "pure",
        f"{owner}.{callee.__name__}"
        if owner and owner != "builtins" and hasattr(callee, "__name__")
        else describe(callee).strip("`"),
    )


def _refused(callee: object) -> Treatment:
    owner = type(getattr(callee, "__self__", None))
    if {package_of(callee), package_of(owner)} & {*_UNREPEATABLE_MODULES, "inspect"}:
        return Treatment(
            "refuse",
            f"{describe(callee)} gives what only the running Python process knows",
            "Call it outside the compiled code and pass its result in; for random numbers, use torch's",
        )
    return Treatment(
        "refuse",
        f"{describe(callee)} is not written in Python and is no torch operator, "
        "so it cannot run without Python",
        "Write it with tensor operations, or call it outside the compiled code and pass its result in",
    )


def _only_steers_torch_compile(function: types.FunctionType, module: str) -> bool:
    """Whether it is a wrapper that `torch.compile` or `torch.compiler.disable` made."""
    marks = vars(function)
    marked = module.startswith("torch._") and "_torchdynamo_orig_callable" in marks
    return "__wrapped__" in marks and (marked or module == "torch._compile")


def _treat_hint(name: str) -> Treatment | None:
    """These tell `torch.compile` about a tensor or a function, and change neither."""
    if re.match(r"(maybe_|cudagraph_)?mark_|graph_break", name):
        return Treatment("constant")
    if name in ("disable", "allow_in_graph", "assume_constant_result", "nested_compile_region"):
        return Treatment("replace", functional.undecorated)
    return None


def _treat_function(function: types.FunctionType) -> Treatment | None:
    module = function.__globals__.get("__name__") or ""
    if module == flex_attention.MODULE and function.__qualname__ in flex_attention.RESTATED:
        return Treatment("replace", flex_attention.RESTATED[function.__qualname__])
    # By name, since importing torch.onnx would slow down `import rushlight`.
    if module.startswith("torch.onnx") and function.__name__ == "is_in_onnx_export":
        return Treatment("constant", False)
    if module == "torch.autograd.function" and "once_differentiable" in function.__code__.co_qualname:
        backward = vars(function)["__wrapped__"]
        return Treatment("replace", types.MethodType(autograd.once_differentiable, backward))
    if module == "torch._functorch.eager_transforms" and (remade := transforms.remade(function)):
        return Treatment("replace", remade)
    if module == "inspect" and function.__name__ in _LOOK_AT_FRAMES:
        return _refused(function)
    if module == "inspect" and function.__name__ in _TEST_A_CLASS:
        return None
    if module in ("inspect", "typing"):
        return Treatment("pure")
    if module in ("torch._dynamo.decorators", "torch.compiler") and (hint := _treat_hint(function.__name__)):
        return hint
    # Once `torch.compile` has been used, every new module reports to it.
    if module == "torch._dynamo.mutation_guard" and function.__name__ == "tag":
        return Treatment("constant")
    if module.partition(".")[0] in _PURE_MODULES:
        return _pure(function)
    guards_a_repr = module == "reprlib" and "__wrapped__" in vars(function)
    if guards_a_repr or _only_steers_torch_compile(function, module):
        return Treatment("replace", functools.partial(vars(function)["__wrapped__"]))
    if module in _UNREPEATABLE_MODULES:
        return _refused(function)
    if module == "functools" and function.__code__.co_qualname == "singledispatch.<locals>.dispatch":
        registry = inspect.getclosurevars(function).nonlocals["registry"]
        return Treatment("replace", functools.partial(functional.dispatch_on_class, function, registry))
    if f"{module}.{function.__name__}" in _ASK_A_TENSORS_CLASS:
        return Treatment("replace", types.MethodType(prelude.tensors.ask_about_tensors, function))
    if module == "logging" and function.__name__ in ("debug", "info", "warning", "error", "log"):
        return Treatment("constant")
    if function.__code__.co_filename == "<string>" and (
        module.startswith("namedtuple_") or "__create_fn__" in function.__code__.co_qualname
    ):
        return Treatment("generated")
    if module == "dataclasses" and function.__name__ == "__repr__":
        return Treatment("generated")
    return None


def _treat_method(method: Any) -> Treatment:
    owner, name = method.__objclass__, method.__name__
    if owner is torch._C.TensorBase and not (name.startswith("__") and name.endswith("__")):
        return Treatment("method", f"aten::{name}")
    if name == "__init__" and issubclass(owner, BaseException):
        return Treatment("replace", prelude.objects.initialize_exception)
    if owner in _CONTAINERS or owner is torch._C.TensorBase:
        return Treatment("container", name)
    return (
        _pure(method)
        if issubclass(owner, IMMUTABLE) or owner in (object, type, property)
        else _refused(method)
    )


def _treat_builtin(function: Any) -> Treatment:
    name, receiver = function.__name__, function.__self__
    if name != "__new__" and any(getattr(home, name, None) is function for home in _OPERATOR_HOMES):
        return Treatment("function", f"aten::{name}")
    if name == "__new__":
        made = receiver in (object, property, types.SimpleNamespace, *_CONTAINERS)
        if issubclass(receiver, BaseException) or (made and receiver not in SCALARS):
            return Treatment("replace", types.MethodType(prelude.objects.new_object, receiver))
        return _refused(function)
    if receiver is not None and not isinstance(receiver, types.ModuleType):
        unbound = getattr(type(receiver), name, None)
        if isinstance(unbound, _C_METHODS) and not isinstance(receiver, type):
            return Treatment("replace", types.MethodType(unbound, receiver))
        if isinstance(receiver, type) and issubclass(receiver, torch.autograd.Function):
            return Treatment("replace", types.MethodType(autograd.apply_function, receiver))
        if receiver is itertools.chain:
            return Treatment("replace", prelude.iteration.chain_from)
        if isinstance(receiver, type) and name == "fromkeys":
            return Treatment("replace", types.MethodType(prelude.dicts.from_keys, receiver))
        if isinstance(receiver, type) and issubclass(receiver, IMMUTABLE):
            return _pure(function)
    if package_of(function) in _PURE_MODULES:
        return _pure(function)
    if (
        package_of(function) == "torch"
        and re.match(r"_?(get|is|has)_", name)
        and "rng" not in name
        and name not in prelude.PER_TENSOR_GETTERS
    ):
        return Treatment("setting", None, f"torch._C.{name}")
    return _refused(function)


def _treat_class(cls: type) -> Treatment | None:
    if is_subclass(cls):
        return None
    if issubclass(cls, torch.Tensor) or isinstance(cls, type(torch.FloatTensor)):
        return Treatment(
            "refuse",
            f"compiled code cannot make a {cls.__name__} by calling its class",
            "Use torch.tensor or torch.empty, or make it in __init__",
        )
    if issubclass(cls, (str, int, float, bytes, fractions.Fraction)) and not issubclass(cls, enum.Enum):
        return _pure(cls)
    if cls is inspect.BoundArguments:
        return None
    if package_of(cls) in _PURE_MODULES:
        return _pure(cls)
    written_in_c = (
        isinstance(cls.__new__, types.BuiltinFunctionType) and _treat_builtin(cls.__new__).how == "refuse"
    )
    return _refused(cls) if written_in_c else None


def _treat_object(callee: Any) -> Treatment | None:
    if isinstance(callee, Primitive):
        return Treatment(*callee.treatment)
    if twins.is_scripted(callee):
        return Treatment("replace", twins.replacement_for(callee))
    if (spelled := loaded_source.replacement_for(callee)) is not None:
        return Treatment("replace", spelled)
    if isinstance(callee, torch._ops.OpOverloadPacket):
        return _treat_operator(callee._qualified_op_name, None)
    if isinstance(callee, torch._ops.OpOverload):
        return _treat_operator(callee._schema.name, callee._schema.overload_name)
    if isinstance(callee, torch._library.custom_ops.CustomOpDef):
        return _treat_operator(callee._qualname, "")
    if isinstance(callee, functools.partial):
        return Treatment("replace", types.MethodType(functional.call_partial, callee))
    if isinstance(callee, _core.CallThrough):
        return Treatment("replace", nn.Module.__call__)
    if issubclass(type(callee), weakref.ref):
        return Treatment("setting")
    if isinstance(callee, functools._lru_cache_wrapper):
        return Treatment("cached", prelude.caches.Cache.of(callee))
    if isinstance(callee, (operator.itemgetter, operator.attrgetter)):
        maker, arguments = tuple(callee.__reduce__())[:2]
        return Treatment("replace", types.MethodType(functional.call_getter, (maker, arguments)))
    if hasattr(type(callee), "_stands_for"):
        return Treatment("replace", callee._stands_for())
    if (
        isinstance(callee, nn.Module)
        or not callable(callee)
        or isinstance(type(callee).__call__, types.FunctionType)
    ):
        return None
    return _refused(callee)


def _treat_operator(name: str, overload: str | None) -> Treatment:
    return Treatment(*custom_operators.treat_operator(name, overload))


def module_call(module: nn.Module) -> Callable[..., Any]:
    """The `__call__` that a compiled module had before it was compiled."""
    calls = (vars(base).get("__call__") for base in type(module).__mro__)
    return next(call for call in calls if isinstance(call, types.FunctionType))
