"""Calls of `torch.ops`, and of operators that `torch.library` defines in Python.

The kernel of the latter is Python, which a saved file could not run. It is compiled in line, and so is what
the dispatcher does on the way there: the vmap rule, autocast, autograd and the choice of a kernel by device.
"""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._library import custom_ops

from ... import _core
from ..python_kernels import composite_kernel_of
from .autograd import apply_function, tensor
from .loaded import Primitive
from .primitives import builtin, call_with_items, function_value, treat, unsupported

Values = tuple[Any, ...]

#: How many vmaps over one call can have the operator's rule. A rule calls its operator again, as a rule.
_DEEPEST_VMAP = 2
#: How many vmap rules the code being evaluated is inside.
_NESTING = {"vmap": 0}


def treat_operator(name: str, overload: str | None) -> tuple[str, object, str]:
    """The fields of a `Treatment`. `overload` is None where the call does not name one."""
    if name in custom_ops.OPDEFS and not overload:
        return "replace", types.MethodType(call_custom_operator, name), ""
    if not name.startswith("aten::") and _composite(name, overload, len(torch.library._impls)) is not None:
        return "replace", functools.partial(_call_composite, name, overload), ""
    if not overload and _core.follows_default_device(name):
        return "replace", types.MethodType(_call_factory, Primitive(("function", name, ""))), ""
    is_default = overload == "" and not name.startswith("aten::")
    return "function", name, "default" if is_default else overload or ""


def _call_factory(factory: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Unlike `torch.zeros`, `torch.ops.aten.zeros` knows nothing of the default device."""
    if kwargs.get("device") is None and "out" not in kwargs and not _has_tensor(args):
        kwargs["device"] = "cpu"
    return factory(*args, **kwargs)


def _has_tensor(args: Values) -> bool:
    return any(isinstance(one, Tensor) for one in args)


class _Parameter(NamedTuple):
    name: str
    #: As the schema spells it, without "Optional": "Tensor", "List[Tensor]", "float".
    type: str
    by_keyword: bool
    is_written: bool
    #: Empty, or else the one default.
    default: Values


class _Schema(NamedTuple):
    name: str
    parameters: tuple[_Parameter, ...]
    results: tuple[str, ...]
    gives_aliases: bool


def _spelled(annotation: Any) -> str:
    text = str(annotation)
    while "Optional[" in text:
        text = text.replace("Optional[", "", 1).replace("]", "", 1)
    return text


def _schema_of(name: str) -> _Schema:
    defined = custom_ops.OPDEFS[name]
    return _described(name, defined._opoverload._schema, defined._init_fn)


def _described(name: str, schema: Any, kernel: Callable[..., Any]) -> _Schema:
    written = inspect.signature(kernel).parameters

    def default(argument: Any) -> Values:
        if not argument.has_default_value():
            return ()
        # A schema has only a number for a dtype.
        own = written[argument.name].default if argument.name in written else inspect.Parameter.empty
        value = argument.default_value if own is inspect.Parameter.empty else own
        return (tuple(value) if isinstance(value, list) else value,)

    return _Schema(
        name,
        tuple(
            _Parameter(one.name, _spelled(one.type), one.kwarg_only, one.is_write, default(one))
            for one in schema.arguments
        ),
        tuple(_spelled(one.type) for one in schema.returns),
        any(one.alias_info is not None for one in schema.returns),
    )


def _dispatcher_call(name: str, _registrations: int) -> Primitive | None:
    """For an operator to which another library has added kernels, which only the dispatcher knows."""
    prefix = name.replace("::", "/") + "/"
    registered = {key for key in torch.library._impls if key.startswith(prefix)}
    return _primitive(name) if registered - custom_ops.OPDEFS[name]._lib._op_impls else None


@functools.cache
def _primitive(name: str) -> Primitive:
    return Primitive(("function", name, "default"))


def _composite(name: str, overload: str | None, _registrations: int) -> tuple[_Schema, Any] | None:
    """For an operator that is nothing but a Python function, which `Library.impl` has registered."""
    library, _, short = name.partition("::")
    packet = getattr(getattr(torch.ops, library), short)
    overloads = packet.overloads() if overload is None else [overload or "default"]
    operator = getattr(packet, overloads[0])
    kernel = _kernel_of(operator, _registrations) if len(overloads) == 1 else None
    return None if kernel is None else (_described(name, operator._schema, kernel), kernel)


@functools.lru_cache(maxsize=256)
def _kernel_of(operator: Any, _registrations: int) -> Any:
    return composite_kernel_of(operator)


_count_registrations = functools.partial(len, torch.library._impls)
treat("setting", None, _count_registrations)
treat("pure", "type", _schema_of, _dispatcher_call, _composite)


def _call_composite(name: str, overload: str | None, /, *args: Any, **kwargs: Any) -> Any:
    """Autograd, autocast and vmap see only the operators inside it."""
    composite: Any = _composite(name, overload, _count_registrations())
    schema, kernel = composite
    values = _bind(schema, args, kwargs)
    builtin("library.enter")
    try:
        results = _each_result(schema, kernel(*_positional(schema, values), **_keywords(schema, values)))
    finally:
        builtin("library.exit")
    return _one_result(tuple([_converted(one, results[i], name) for i, one in enumerate(schema.results)]))


def call_custom_operator(name: str, /, *args: Any, **kwargs: Any) -> Any:
    defined: Any = custom_ops.OPDEFS.get(name)
    if (through_dispatcher := _dispatcher_call(name, _count_registrations())) is not None:
        return through_dispatcher(*args, **kwargs)  # type: ignore[operator]
    schema = _schema_of(name)
    values = _bind(schema, args, kwargs)
    if defined._vmap_fn is not None and builtin("library.is_batched", _inputs(schema, values)):
        return _under_vmap(defined._vmap_fn, schema, values)
    return _under_autocast(_autocast_rules(defined), defined, schema, values)


# --- Arguments and results.


def _converted(spelled: str, value: Any, name: str) -> Any:
    """As it comes out of the dispatcher, which has only the schema's types."""
    if value is None:
        return None
    if spelled.startswith("List["):
        return [_converted(spelled[5:-1], item, name) for item in value]
    if spelled == "Tensor" and not isinstance(value, Tensor):
        raise RuntimeError(f"{name}() Expected a value of type 'Tensor' but instead found another type.")
    if spelled == "float":
        return float(value)
    if spelled == "bool":
        return bool(value)
    return torch.device(value) if spelled == "Device" else value


def _bind(schema: _Schema, args: Values, kwargs: dict[str, Any]) -> Values:
    """One value for each parameter."""
    values = []
    used = 0
    for index, parameter in enumerate(schema.parameters):
        if parameter.name in kwargs:
            value, used = kwargs[parameter.name], used + 1
        elif index < len(args) and not parameter.by_keyword:
            value, used = args[index], used + 1
        elif parameter.default:
            value = parameter.default[0]
        else:
            raise RuntimeError(f"{schema.name}() is missing value for argument '{parameter.name}'.")
        values.append(_converted(parameter.type, value, schema.name))
    if used != len(args) + len(kwargs):
        raise RuntimeError(f"{schema.name}() is given an argument that it does not take.")
    return tuple(values)


def _positional(schema: _Schema, values: Values) -> Values:
    return tuple([values[i] for i, parameter in enumerate(schema.parameters) if not parameter.by_keyword])


def _keywords(schema: _Schema, values: Values) -> dict[str, Any]:
    return {
        parameter.name: values[i] for i, parameter in enumerate(schema.parameters) if parameter.by_keyword
    }


def _types(schema: _Schema) -> tuple[str, ...]:
    return tuple([parameter.type for parameter in schema.parameters])


def _lengths(spelled: tuple[str, ...], values: Values) -> Values:
    """That of each list of tensors, and None for any other value."""
    return tuple(
        [
            len(values[i]) if one == "List[Tensor]" and values[i] is not None else None
            for i, one in enumerate(spelled)
        ]
    )


def _flat(lengths: Values, values: Values) -> Values:
    flat: Values = ()
    for index, length in enumerate(lengths):
        flat += (values[index],) if length is None else tuple(values[index])
    return flat


def _grouped(lengths: Values, flat: Values) -> Values:
    values: Values = ()
    start = 0
    for length in lengths:
        values += (flat[start] if length is None else [flat[start + i] for i in range(length)],)
        start += 1 if length is None else length
    return values


def _tensors(spelled: tuple[str, ...], values: Values) -> Values:
    """Flat, with None in the place of each value that is no tensor."""
    only = tuple([values[i] if "Tensor" in one else None for i, one in enumerate(spelled)])
    return _flat(_lengths(spelled, values), only)


def _inputs(schema: _Schema, values: Values) -> Values:
    return _tensors(_types(schema), values)


def _each_result(schema: _Schema, result: Any) -> Values:
    count = len(schema.results)
    return (result,) if count == 1 else tuple([result[i] for i in range(count)])


def _one_result(results: Values) -> Any:
    return None if not results else results[0] if len(results) == 1 else results


def _is_on(device: str, tensors: Values) -> bool:
    """As the dispatcher sees a call: any other device comes before the CPU."""
    present = [one.device.type == device for one in tensors if one is not None]
    return all(present) if device == "cpu" else any(present)


# --- vmap.


class _VmapInfo(NamedTuple):
    batch_size: int
    randomness: str


def _under_vmap(rule: Callable[..., Any], schema: _Schema, values: Values) -> Any:
    spelled = _types(schema)
    lengths, inputs = _lengths(spelled, values), _inputs(schema, values)
    if "List[Tensor]" in schema.results:
        unsupported(f"{schema.name} gives a list under a vmap rule of its own", "Call it outside the vmap")

    def apply(whole: Any, dims: Any, batch_size: int, randomness: str) -> Any:
        tensors = _grouped(
            lengths, tuple([None if x is None else tensor(whole[i]) for i, x in enumerate(inputs)])
        )
        given = tuple([tensors[i] if "Tensor" in one else values[i] for i, one in enumerate(spelled)])
        in_dims = _positional(schema, _grouped(lengths, tuple([dims[i] for i in range(len(inputs))])))
        info = _VmapInfo(batch_size, randomness)
        result, out_dims = rule(info, in_dims, *_positional(schema, given), **_keywords(schema, given))
        results = _each_result(schema, result)
        return results, tuple(out_dims) if isinstance(out_dims, (tuple, list)) else (out_dims,) * len(results)

    depth = _NESTING["vmap"]
    if depth == _DEEPEST_VMAP:
        unsupported(
            f"{schema.name} has a vmap rule, and is under more than {depth} vmaps", "Merge the batches"
        )
    function = call_with_items(((_NESTING, "vmap", depth + 1),), lambda: function_value(apply, 4))
    results = builtin("library.apply_vmap_rule", inputs, function)
    return _one_result(
        tuple([tensor(results[i]) if one == "Tensor" else results[i] for i, one in enumerate(schema.results)])
    )


# --- Autocast.


def _autocast_rules(defined: Any) -> Values:
    if hasattr(defined, "_autocast_dtype"):
        rules = list(defined._autocast_dtype.items())
    else:
        rules = [("cpu", defined._autocast_cpu_dtype), ("cuda", defined._autocast_cuda_dtype)]
    return tuple([(device, dtype) for device, dtype in rules if dtype is not None])


def _under_autocast(rules: Values, defined: Any, schema: _Schema, values: Values) -> Any:
    if not rules:
        return _under_autograd(defined, schema, values)
    device, dtype = rules[0]
    enabled = torch.is_autocast_enabled(device)
    applies = enabled and any(x is not None and x.device.type == device for x in _inputs(schema, values))

    def cast(value: Any) -> Any:
        if isinstance(value, list):
            return [cast_one(item) for item in value]
        return cast_one(value)

    def cast_one(x: Any) -> Any:
        fits = applies and x is not None and x.is_floating_point() and x.device.type == device
        return x.to(dtype) if fits and x.dtype != torch.float64 else x

    values = tuple(
        [cast(values[i]) if "Tensor" in one else values[i] for i, one in enumerate(_types(schema))]
    )
    torch.set_autocast_enabled(device, enabled and not applies)
    try:
        return _under_autocast(rules[1:], defined, schema, values)
    finally:
        torch.set_autocast_enabled(device, enabled)


# --- Autograd.


class _Recorded(torch.autograd.Function):
    """Gives a history to the results of a kernel that has run."""

    @staticmethod
    def forward(ctx: Any, *args: Any) -> Values:
        schema, values, results = args[-1]
        defined: Any = custom_ops.OPDEFS.get(schema.name)
        lengths = _lengths(_types(schema), values)
        ctx._call = schema.name, lengths, _lengths(schema.results, results)
        if defined._setup_context_fn is not None:
            ctx.needs_input_grad = _positional(schema, _grouped(lengths, ctx.needs_input_grad))
            keywords = _keywords(schema, values)
            more = {"keyword_only_inputs": keywords} if keywords else {}
            defined._setup_context_fn(
                ctx=ctx, inputs=_positional(schema, values), output=_one_result(results), **more
            )
        _, _, result_lengths = ctx._call
        return _flat(result_lengths, results)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Values:
        name, lengths, result_lengths = ctx._call
        defined: Any = custom_ops.OPDEFS.get(name)
        if defined._backward_fn is None:
            raise RuntimeError(
                f"Trying to backward through {name.replace('::', '.')}.default but no autograd formula was "
                "registered. Please use register_autograd to add one."
            )
        schema = _schema_of(name)
        ctx.needs_input_grad = _positional(schema, _grouped(lengths, ctx.needs_input_grad))
        given = defined._backward_fn(ctx, *_grouped(result_lengths, gradients))
        given = given if isinstance(given, tuple) else (given,)
        # The parameters that have defaults may be left out.
        required = len([one for one in schema.parameters if not one.default and not one.by_keyword])
        if not required <= len(given) <= len(ctx.needs_input_grad):
            raise RuntimeError(f"The backward formula for {name} returned an incorrect number of gradients")
        flat: Values = ()
        for index, length in enumerate(lengths):
            gradient = given[index] if index < len(given) else None
            flat += (
                (gradient,) if length is None else (None,) * length if gradient is None else tuple(gradient)
            )
        return (*flat, None)


def _under_autograd(defined: Any, schema: _Schema, values: Values) -> Any:
    inputs = _inputs(schema, values)
    records = builtin("library.records" if defined._backward_fn is None else "autograd.records", inputs)
    results = _run_kernel(defined, schema, values)
    if not results or not records:
        return _one_result(results)
    recorded = apply_function(_Recorded, *inputs, (schema, values, results))
    return _one_result(_grouped(_lengths(schema.results, results), recorded))


# --- The kernel.


def _run_kernel(defined: Any, schema: _Schema, values: Values) -> Values:
    written = tuple([one.type if one.is_written else "" for one in schema.parameters])
    if any(written):
        builtin("library.note_writes", _tensors(written, values))
    builtin("library.enter")
    try:
        with torch.no_grad():
            results = _each_result(schema, _call_for_device(defined, schema, values))
    finally:
        builtin("library.exit")
    results = tuple([_converted(one, results[i], schema.name) for i, one in enumerate(schema.results)])
    if results and not schema.gives_aliases:
        builtin(
            "library.require_new", schema.name, _inputs(schema, values), _tensors(schema.results, results)
        )
    return results


def _call_for_device(defined: Any, schema: _Schema, values: Values) -> Any:
    args, kwargs = _positional(schema, values), _keywords(schema, values)
    inputs, kernels = _inputs(schema, values), defined._backend_fns
    takes_tensors = any("Tensor" in one for one in _types(schema))
    named = [
        values[i] for i, one in enumerate(schema.parameters) if (one.name, one.type) == ("device", "Device")
    ]
    for device in kernels:
        if device is None:
            continue
        if _is_on(device, inputs) if takes_tensors else named[0].type == device:
            return kernels[device](*args, **kwargs)
    if takes_tensors and builtin("library.is_on_meta", inputs):
        if defined._abstract_fn is not None:
            return defined._abstract_fn(*args, **kwargs)
        if not schema.results:
            return None
        if not schema.gives_aliases:
            raise RuntimeError(f"There was no fake impl registered for {schema.name}. Use `register_fake`.")
    if not takes_tensors and any(device is not None for device in kernels):
        raise RuntimeError(f"{schema.name} does not have a kernel registered for {named[0].type}.")
    if None not in kernels:
        raise NotImplementedError(f"Could not run '{schema.name}': it has no kernel for this device.")
    return kernels[None](*args, **kwargs)
