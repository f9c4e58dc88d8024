"""`torch.autograd`: derivatives of the tape, custom functions and hooks."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.autograd import functional

from .primitives import builtin, function_value, replaces, treat, unsupported
from .subclass_instances import body_of, is_subclass_instance

Function = Callable[..., Any]


def tensor(value: Any) -> Tensor:
    """Tells the evaluator what a run-time value is."""
    if not isinstance(value, Tensor):
        raise TypeError(f"expected a Tensor, but got {type(value).__name__}")
    return value


def _tensor_or_none(value: Any) -> Tensor | None:
    return None if value is None else tensor(value)


def grad_fn_of(value: Any) -> None:
    """`value.grad_fn`, which libraries ask for to see whether there is any."""
    if not isinstance(value, Tensor) or not value.is_leaf:
        unsupported("the attribute 'grad_fn' of a run-time value exists only in Python", "Test its is_leaf")


def _as_tuple(tensors: Any) -> tuple[Any, ...]:
    if isinstance(tensors, Tensor):
        return (tensors,)
    return tuple(tensors.values() if isinstance(tensors, Mapping) else tensors)


def _cotangents(given: Any, count: int) -> tuple[Any, ...]:
    return (None,) * count if given is None else _as_tuple(given)


def pull_back(
    outputs: Any, inputs: Any, cotangents: Any, retain_graph: bool, create_graph: bool, lenient: bool
) -> tuple[Any, ...]:
    """With `lenient`, an output that does not require grad is passed over."""
    gradients = builtin("autograd.grad", outputs, inputs, cotangents, retain_graph, create_graph, lenient)
    return tuple([_tensor_or_none(gradients[i]) for i in range(len(inputs))])


def _pull_back_batch(outputs: Any, inputs: Any, cotangents: Any, *options: bool) -> tuple[Any, ...]:
    builtin("func.enter", "vmap", len(tensor(cotangents[0])), "error")
    try:
        each = pull_back(outputs, inputs, tuple([builtin("func.wrap", c, 0) for c in cotangents]), *options)
        return tuple([None if one is None else builtin("func.unwrap", one, 0) for one in each])
    finally:
        builtin("func.exit")


@replaces(torch.autograd.grad)
def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    if materialize_grads and allow_unused is False:
        raise ValueError("Expected allow_unused to be True or not passed when materialize_grads=True")
    outputs, wanted = _as_tuple(outputs), _as_tuple(inputs)
    if len(wanted) == 0:
        raise RuntimeError("`inputs` argument to `grad()` cannot be empty.")
    for one in wanted:
        # From here on the evaluator knows it for a tensor, though it came out of a caller's dict.
        if not isinstance(one, Tensor):
            raise RuntimeError("all inputs have to be Tensors or GradientEdges")
    retain = create_graph if retain_graph is None else retain_graph
    sweep = _pull_back_batch if is_grads_batched else pull_back
    gradients = sweep(outputs, wanted, _cotangents(grad_outputs, len(outputs)), retain, create_graph, False)

    def settle(gradient: Any, of: Tensor) -> Any:
        if gradient is None and materialize_grads:
            return torch.zeros_like(of, requires_grad=create_graph)
        if gradient is None and not allow_unused:
            raise RuntimeError(
                "One of the differentiated Tensors appears to not have been used in the graph. "
                "Set allow_unused=True if this is the desired behavior."
            )
        return gradient

    gradients = tuple([settle(gradients[i], wanted[i]) for i in range(len(wanted))])
    return dict(zip(inputs, gradients, strict=True)) if isinstance(inputs, Mapping) else gradients


@replaces(torch.autograd.backward)
def backward(
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    grad_variables: None = None,
    inputs: Any = None,
    **_: Any,
) -> None:
    outputs, wanted = _as_tuple(tensors), () if inputs is None else _as_tuple(inputs)
    if inputs is not None and len(wanted) == 0:
        raise RuntimeError("`inputs` argument to `backward()` cannot be empty.")
    cotangents = _cotangents(grad_variables if grad_tensors is None else grad_tensors, len(outputs))
    retain = create_graph if retain_graph is None else retain_graph
    builtin("autograd.backward", outputs, wanted, cotangents, retain, create_graph)


# torch's own vjp, jvp, vhp and hvp are evaluated, with these two in place of their helpers.
@replaces(functional._grad_preprocess)
def _fork_all(inputs: Any, create_graph: bool, need_graph: bool) -> tuple[Any, ...]:
    if not need_graph:
        return tuple([x if create_graph else x.detach() for x in inputs])
    return tuple([builtin("autograd.fork", x, create_graph) for x in inputs])


@replaces(functional._autograd_grad)
def _lenient_grad(
    outputs: Any, inputs: Any, grad_outputs: Any = None, create_graph: bool = False, retain_graph: Any = None
) -> tuple[Any, ...]:
    retain = create_graph if retain_graph is None else retain_graph
    return pull_back(outputs, inputs, _cotangents(grad_outputs, len(outputs)), retain, create_graph, True)


def block_or_zeros(block: Any, output: Tensor, of: Tensor, strict: bool = False) -> Tensor:
    if block is not None:
        return tensor(block)
    if strict:
        raise RuntimeError("An output of the function is independent of an input, which strict mode forbids.")
    return of.new_zeros(output.shape + of.shape)


def _only_if(is_tuple: bool, items: tuple[Any, ...]) -> Any:
    return items if is_tuple else items[0]


def _check_options(create_graph: bool, strict: bool, vectorize: bool, strategy: str) -> None:
    """`vectorize` and `strategy` choose eager's method, and change no result."""
    assert strategy in ("forward-mode", "reverse-mode"), "Expected 'forward-mode' or 'reverse-mode'"
    if strategy == "forward-mode" and (create_graph or not vectorize):
        raise NotImplementedError("forward mode needs vectorize=True and create_graph=False")
    if strict and vectorize:
        raise RuntimeError("`strict=True` and `vectorize=True` are not supported together.")


@replaces(functional.jacobian)
def jacobian(
    func: Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    _check_options(create_graph, strict, vectorize, strategy)
    several = isinstance(inputs, tuple)

    def row(output: Tensor) -> Any:
        blocks = builtin("autograd.jacobian", output, points, create_graph, vectorize)
        filled = [block_or_zeros(blocks[i], output, points[i], strict) for i in range(len(points))]
        return _only_if(several, tuple(filled))

    with torch.enable_grad():
        points = _fork_all(inputs if several else (inputs,), create_graph, True)
        outputs = func(*points)
        return (
            tuple([row(tensor(y)) for y in outputs]) if isinstance(outputs, tuple) else row(tensor(outputs))
        )


def _one_number(value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise RuntimeError("The function given to hessian should return a single Tensor")
    if value.numel() != 1:
        raise RuntimeError(
            "The Tensor returned by the function given to hessian should contain a single element"
        )
    return value


@replaces(functional.hessian)
def hessian(
    func: Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    _check_options(create_graph, strict, vectorize, outer_jacobian_strategy)
    if isinstance(inputs, tuple):

        def gradients(*points: Tensor) -> Any:
            return jacobian(lambda *xs: _one_number(func(*xs)).squeeze(), points, True)

        return jacobian(gradients, inputs, create_graph, strict, vectorize)
    with torch.enable_grad():
        point = builtin("autograd.fork", inputs, create_graph)
        second = builtin("autograd.hessian", _one_number(func(point)), point, create_graph, vectorize)
        return block_or_zeros(second, point, point, strict)


class Context:
    """The `ctx` of a custom Function."""

    saved_tensors: tuple[Any, ...] = ()
    _dirty: tuple[Any, ...] = ()
    _constant: tuple[Any, ...] = ()
    _materializes = True

    def __init__(self, needs_input_grad: Any) -> None:
        self.needs_input_grad = needs_input_grad

    def save_for_backward(self, *tensors: Any) -> None:
        self.saved_tensors = tensors

    def save_for_forward(self, *tensors: Any) -> None:
        pass

    def mark_dirty(self, *tensors: Any) -> None:
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Any) -> None:
        self._constant = tensors

    def set_materialize_grads(self, value: bool) -> None:
        self._materializes = value


def _tensors_or_none(values: Any) -> tuple[Any, ...]:
    return tuple([value if isinstance(value, Tensor) else None for value in values])


def _overrides(cls: type, name: str) -> bool:
    return getattr(cls, name) is not getattr(torch.autograd.Function, name)


def _defaults_after(cls: Any, count: int) -> tuple[Any, ...]:
    """Those of `forward` for the parameters that a call with `count` arguments leaves out."""
    missing = cls.forward.__code__.co_argcount - count
    return tuple(cls.forward.__defaults__ or ())[-missing:] if missing > 0 else ()


treat("pure", "type", _overrides, _defaults_after)


def _backward_of(cls: Any, ctx: Context, outputs: tuple[Any, ...]) -> Any:
    """It must not hold on to the saved tensors, some of which may hold on to it."""
    private = ("saved_tensors", "_dirty", "_constant", "needs_input_grad")
    fields = tuple([(name, value) for name, value in vars(ctx).items() if name not in private])
    saved_kinds = tuple([one is not None for one in ctx.saved_tensors])
    gradient_kinds = tuple([one is not None and ctx._materializes for one in outputs])
    method = cls.vjp if _overrides(cls, "vjp") and not _overrides(cls, "backward") else cls.backward

    def narrowed(values: Any, kinds: tuple[bool, ...]) -> tuple[Any, ...]:
        return tuple([tensor(values[i]) if kinds[i] else values[i] for i in range(len(kinds))])

    def run(saved: Any, gradients: Any, needed: Any) -> Any:
        again = Context(needed)
        for name, value in fields:
            setattr(again, name, value)
        again.saved_tensors = narrowed(saved, saved_kinds)
        results = method(again, *narrowed(gradients, gradient_kinds))
        return results if isinstance(results, tuple) else (results,)

    return function_value(run, 3)


def _plain(value: Any) -> Any:
    """For an instance of a subclass of Tensor, a plain one that requires grad if that does."""
    if not is_subclass_instance(value):
        return value
    body = body_of(value)
    return body if isinstance(body, Tensor) else torch.empty(0, requires_grad=body[-1])


def apply_function(cls: Any, /, *args: Any) -> Any:
    return _apply((cls, *args), ())


def _apply(leading: tuple[Any, ...], rest: tuple[Any, ...]) -> Any:
    """`rest` are the arguments whose number is known only at run time. Joined to them, the others would
    have to exist at run time too.
    """
    cls, args = leading[0], leading[1:]
    inputs = _tensors_or_none(tuple([_plain(one) for one in args])) + _tensors_or_none(rest)
    records = builtin("autograd.records", inputs)
    if any(is_subclass_instance(one) for one in args) and records:
        unsupported(
            "a custom Function is differentiated, and is given an instance of a subclass of Tensor",
            "Give it as_subclass(torch.Tensor), or call it under torch.no_grad()",
        )
    ctx = Context(tuple([one is not None and one.requires_grad for one in inputs]))
    with torch.no_grad():
        if _overrides(cls, "setup_context"):
            args += rest
            result = cls.forward(*args)
            cls.setup_context(ctx, args + _defaults_after(cls, len(args)), result)
            inputs += (None,) * len(_defaults_after(cls, len(args)))
        else:
            result = cls.forward(ctx, *args, *rest)
    if not records:
        return result
    results = result if isinstance(result, tuple) else (result,)
    outputs = _tensors_or_none(results)
    roles = tuple(
        [
            0 if any(y is c for c in ctx._constant) else 2 if any(y is d for d in ctx._dirty) else 1
            for y in outputs
        ]
    )
    recorded = builtin(
        "autograd.attach",
        inputs,
        outputs,
        ctx.saved_tensors,
        roles,
        ctx._materializes,
        _backward_of(cls, ctx, outputs),
    )
    merged = tuple([results[i] if outputs[i] is None else tensor(recorded[i]) for i in range(len(outputs))])
    return _only_if(isinstance(result, tuple), merged)


# Some versions of torch write `apply` in Python. _frontend/callables.py finds the others.
treat("split", _apply, apply_function, getattr(torch.autograd.Function.apply, "__func__", None))


def once_differentiable(backward: Function, /, *args: Any) -> Any:
    """Its results are cut off from the graph. A second derivative through them must fail, and not be zero."""

    def fail(*_: Any) -> None:
        raise RuntimeError(
            "trying to differentiate twice a function that was marked with @once_differentiable"
        )

    with torch.no_grad():
        result = backward(*args)
    outputs = _tensors_or_none(result if isinstance(result, tuple) else (result,))
    roles = (1,) * len(outputs)
    return builtin(
        "autograd.attach", _tensors_or_none(args), outputs, (), roles, False, function_value(fail, 3)
    )


class HookHandle:
    def __init__(self, remove: Function) -> None:
        self.remove = remove

    def __enter__(self) -> "HookHandle":
        return self

    def __exit__(self, *_: Any) -> None:
        self.remove()


@replaces(Tensor.register_hook)
def register_hook(self: Tensor, hook: Function) -> HookHandle:
    function = function_value(lambda gradient: hook(tensor(gradient)), 1, True)
    return HookHandle(builtin("autograd.register_hook", self, function))
