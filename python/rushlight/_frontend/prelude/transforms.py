"""`torch.func`. A transformed function is evaluated in line, between the opening and closing of a level."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .autograd import block_or_zeros, pull_back, tensor
from .primitives import builtin, call_with_items, replaces, treat, unsupported
from .subclass_instances import is_subclass_instance
from .trees import filled, leaves_of, map_leaves

Function = Callable[..., Any]


class _Level:
    def __init__(self, transform: str, size: int = 0, randomness: str = "error") -> None:
        self.settings = (transform, size, randomness)

    def __enter__(self) -> None:
        builtin("func.enter", *self.settings)

    def __exit__(self, *_: Any) -> None:
        builtin("func.exit")


def _wrap(leaf: Any, detail: Any) -> Any:
    if is_subclass_instance(leaf):
        unsupported("a function transform is given a subclass of Tensor", "Give it as_subclass(torch.Tensor)")
    return builtin("func.wrap", leaf, detail) if isinstance(leaf, Tensor) else leaf


def _wrap_variable(leaf: Any, detail: Any) -> Any:
    if not isinstance(leaf, Tensor):
        raise ValueError(f"Thing passed to transform API must be Tensor, got {type(leaf)}")
    return _wrap(leaf, detail)


def _unwrap(leaf: Any, detail: Any = None) -> Any:
    if not isinstance(leaf, Tensor):
        raise RuntimeError(f"Expected tensors, got unsupported type {type(leaf)}")
    return builtin("func.unwrap", leaf, detail)


def _places(argnums: Any, count: int) -> tuple[int, ...]:
    places = argnums if isinstance(argnums, tuple) else (argnums,)
    if len(places) == 0 or not all(-count <= place < count for place in places):
        raise RuntimeError(f"Got argnums={argnums}, but only {count} positional inputs")
    return tuple([place % count for place in places])


def _chosen(args: tuple[Any, ...], argnums: Any) -> Any:
    chosen = tuple([args[place] for place in _places(argnums, len(args))])
    return chosen if isinstance(argnums, tuple) else chosen[0]


def _split_aux(result: Any, has_aux: bool) -> tuple[Any, Any]:
    if not has_aux:
        return result, None
    if not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError("output of function f should be a tuple: (output, aux) if has_aux is True")
    return result[0], map_leaves(_unwrap, result[1])


def _record(func: Function, args: tuple[Any, ...], argnums: Any, has_aux: bool) -> tuple[Any, Any, Any]:
    """Inside a level: the arguments to differentiate by, the result, and the unwrapped extra result."""
    places = _places(argnums, len(args))
    wrapped = tuple(
        [map_leaves(_wrap_variable if i in places else _wrap, args[i], i in places) for i in range(len(args))]
    )
    return _chosen(wrapped, argnums), *_split_aux(func(*wrapped), has_aux)


def _gradients(outputs: Any, variables: Any, cotangents: Any, retain_graph: bool, create_graph: bool) -> Any:
    inputs = leaves_of(variables)
    found = pull_back(outputs, inputs, cotangents, retain_graph, create_graph, True)
    return filled(
        variables, [torch.zeros_like(x) if g is None else g for g, x in zip(found, inputs, strict=True)]
    )


@replaces(torch.func.grad_and_value)
def grad_and_value(func: Function, argnums: Any = 0, has_aux: bool = False) -> Function:
    return lambda *args, **kwargs: _grad_and_value(func, argnums, has_aux, args, kwargs)


@replaces(torch._functorch.eager_transforms.grad_and_value_impl)
def _grad_and_value(func: Function, argnums: Any, has_aux: bool, args: Any, kwargs: Any) -> Any:
    with _Level("grad"):
        variables, output, aux = _record(lambda *xs: func(*xs, **kwargs), args, argnums, has_aux)
        if not isinstance(output, Tensor) or output.dim() != 0:
            raise RuntimeError("grad_and_value(f)(*args): Expected f(*args) to return a scalar Tensor")
        gradients = map_leaves(_unwrap, _gradients((output,), variables, (None,), False, True))
        return gradients, (_unwrap(output), aux) if has_aux else _unwrap(output)


@replaces(torch.func.grad)
def grad(func: Function, argnums: Any = 0, has_aux: bool = False) -> Function:
    return lambda *args, **kwargs: _grad(func, argnums, has_aux, args, kwargs)


@replaces(torch._functorch.eager_transforms.grad_impl)
def _grad(func: Function, argnums: Any, has_aux: bool, args: Any, kwargs: Any) -> Any:
    gradients, value = _grad_and_value(func, argnums, has_aux, args, kwargs)
    return (gradients, value[1]) if has_aux else gradients


@replaces(torch.func.vjp)
def vjp(func: Function, *primals: Any, has_aux: bool = False) -> Any:
    with _Level("grad"):
        variables, output, aux = _record(func, primals, tuple(range(len(primals))), has_aux)
        result = map_leaves(_unwrap, output)

    def pull(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        keeps = torch.is_grad_enabled() if create_graph is None else create_graph
        ordered = leaves_of(map_leaves(lambda _, cotangent: tensor(cotangent), output, cotangents))
        return _gradients(leaves_of(output), variables, ordered, retain_graph, keeps)

    return (result, pull, aux) if has_aux else (result, pull)


@replaces(torch.func.jacrev)
def jacrev(
    func: Function, argnums: Any = 0, *, has_aux: bool = False, chunk_size: Any = None, **_: Any
) -> Function:
    def run(*args: Any) -> Any:
        def row(output: Any, _: None) -> Any:
            inputs = leaves_of(variables)
            blocks = builtin("autograd.jacobian", output, inputs, True, chunk_size is None)
            parts = [_unwrap(block_or_zeros(blocks[i], output, inputs[i])) for i in range(len(inputs))]
            return filled(variables, parts)

        with _Level("grad"):
            variables, outputs, aux = _record(func, args, argnums, has_aux)
            jacobians = map_leaves(row, outputs)
        return (jacobians, aux) if has_aux else jacobians

    return run


@replaces(torch.func.jvp)
def jvp(func: Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False) -> Any:
    if not isinstance(primals, tuple):
        raise RuntimeError(
            f"jvp(f, primals, tangents): Expected primals to be a tuple. E.g. (x,), got {type(primals)}"
        )
    with _Level("jvp"):
        duals = map_leaves(lambda x, tangent: _wrap_variable(x, tensor(tangent)), primals, tangents)
        outputs, aux = _split_aux(func(*duals), has_aux)
        pushed = map_leaves(lambda y, _: builtin("func.tangent", y, strict), outputs)
        return (
            (map_leaves(_unwrap, outputs), pushed, aux) if has_aux else (map_leaves(_unwrap, outputs), pushed)
        )


@replaces(torch.func.jacfwd)
def jacfwd(func: Function, argnums: Any = 0, has_aux: bool = False, *, randomness: str = "error") -> Function:
    def run(*args: Any) -> Any:
        places = _places(argnums, len(args))
        variables = tuple([args[place] for place in places])
        inputs = leaves_of(variables)
        starts = [sum([tensor(x).numel() for x in inputs[:i]]) for i in range(len(inputs) + 1)]

        def basis(i: int) -> Tensor:
            identity = torch.eye(starts[-1], dtype=inputs[i].dtype, device=inputs[i].device)
            return identity[:, starts[i] : starts[i + 1]].reshape(starts[-1], *inputs[i].shape)

        def with_variables(*given: Any) -> Any:
            return func(*[given[places.index(i)] if i in places else args[i] for i in range(len(args))])

        def row(pushed: Tensor, _: None) -> Any:
            whole = _unwrap(pushed, -1)
            blocks = [
                whole[..., starts[i] : starts[i + 1]].reshape(pushed.shape + inputs[i].shape)
                for i in range(len(inputs))
            ]
            parts = filled(variables, blocks)
            return parts if isinstance(argnums, tuple) else parts[0]

        bases = [basis(i) for i in range(len(inputs))]
        with _Level("vmap", starts[-1], randomness):
            tangents = filled(variables, [_wrap(one, 0) for one in bases])
            if not has_aux:
                _, pushed = jvp(with_variables, variables, tangents)
                return map_leaves(row, pushed)
            _, pushed, aux = jvp(with_variables, variables, tangents, has_aux=True)
            return map_leaves(row, pushed), map_leaves(lambda y, _: _unwrap(y, 0)[0], aux)

    return run


@replaces(torch.func.hessian)
def hessian(func: Function, argnums: Any = 0) -> Function:
    def run(*args: Any) -> Any:
        if not isinstance(_chosen(args, argnums), Tensor):
            return jacrev(jacrev(func, argnums), argnums)(*args)

        def second(output: Tensor, _: None) -> Tensor:
            if output.numel() == 1:
                whole = block_or_zeros(builtin("autograd.hessian", output, x, True, True), x, x)
                return tensor(_unwrap(whole.view(output.shape + whole.shape)))
            first = block_or_zeros(builtin("autograd.jacobian", output, (x,), True, True)[0], output, x)
            return tensor(
                _unwrap(block_or_zeros(builtin("autograd.jacobian", first, (x,), True, True)[0], first, x))
            )

        with _Level("grad"):
            x, outputs, _ = _record(func, args, argnums, False)
            return map_leaves(second, outputs)

    return run


@replaces(torch.func.vmap)
def vmap(
    func: Function, in_dims: Any = 0, out_dims: Any = 0, randomness: str = "error", *, chunk_size: Any = None
) -> Function:
    return lambda *args, **kwargs: _vmap(func, in_dims, out_dims, randomness, chunk_size, *args, **kwargs)


def _batch_size(leaf: Any, dim: Any) -> int | None:
    if dim is not None and not (isinstance(leaf, Tensor) and -leaf.dim() <= dim < leaf.dim()):
        raise ValueError(f"vmap: Got in_dim={dim} for an input that is no Tensor with that dimension")
    return None if dim is None else tensor(leaf).size(dim)


def _unbatch(leaf: Any, dim: Any) -> Any:
    if not isinstance(leaf, Tensor) and dim is not None:
        raise ValueError(f"vmap: the function must only return Tensors, got type {type(leaf)}")
    return _unwrap(leaf, dim) if isinstance(leaf, Tensor) else leaf


@replaces(torch._functorch.vmap.vmap_impl)
def _vmap(
    func: Function,
    in_dims: Any,
    out_dims: Any,
    randomness: str,
    chunk_size: Any,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    sizes = [size for size in leaves_of(map_leaves(_batch_size, args, in_dims)) if size is not None]
    if len(sizes) == 0 or any(size != sizes[0] for size in sizes):
        raise ValueError(
            f"vmap: Expected all tensors to have the same size in the mapped dimension, got {sizes}"
        )

    def run(part: Any, size: int) -> Any:
        with _Level("vmap", size, randomness):
            result = func(
                *map_leaves(lambda x, dim: x if dim is None else _wrap(x, dim), part, in_dims), **kwargs
            )
            lone = isinstance(result, Tensor) and isinstance(out_dims, tuple) and len(out_dims) == 1
            return map_leaves(_unbatch, result, out_dims[0] if lone else out_dims)

    if chunk_size is None:
        return run(args, sizes[0])

    def chunk(start: int) -> Any:
        size = min(chunk_size, sizes[0] - start)
        return run(
            map_leaves(lambda x, dim: x if dim is None else x.narrow(dim, start, size), args, in_dims), size
        )

    first = chunk(0)
    dims = leaves_of(map_leaves(lambda _, dim: dim, first, out_dims))
    columns = [[leaf] for leaf in leaves_of(first)]
    for start in range(chunk_size, sizes[0], chunk_size):
        for column, leaf in zip(columns, leaves_of(chunk(start)), strict=True):
            column.append(leaf)
    return filled(
        first, [c[0] if dim is None else torch.cat(c, dim) for c, dim in zip(columns, dims, strict=True)]
    )


def _tensor_places(module: nn.Module) -> tuple[tuple[nn.Module, str, str, tuple[str, ...]], ...]:
    """For each parameter and buffer: its module, table and key, and its name and those that it is tied to."""
    found = [
        (owner, table, key, f"{prefix}.{key}".lstrip("."), value)
        for prefix, owner in module.named_modules(remove_duplicate=False)
        for table in ("_parameters", "_buffers")
        for key, value in getattr(owner, table).items()
    ]
    return tuple(
        (
            owner,
            table,
            key,
            (name, *(other for _, _, _, other, held in found if held is value and value is not None)),
        )
        for owner, table, key, name, value in found
    )


treat("pure", "type", _tensor_places)


@replaces(torch.func.functional_call)
def functional_call(
    module: nn.Module,
    parameter_and_buffer_dicts: Any,
    args: Any = None,
    kwargs: Any = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    dicts = (
        (parameter_and_buffer_dicts,)
        if isinstance(parameter_and_buffer_dicts, dict)
        else parameter_and_buffer_dicts
    )
    places = _tensor_places(module)
    known = tuple([names[0] for _, _, _, names in places])
    for name in [name for one in dicts for name in one]:
        if name not in known:
            raise RuntimeError(
                f"functional_call is given '{name}', which is no parameter or buffer of the module"
            )

    def given(names: tuple[str, ...], own: Any) -> Any:
        for name in names if tie_weights else names[:1]:
            for one in dicts:
                if name in one:
                    return None if one[name] is None else tensor(one[name])
        if strict and own is not None:
            raise RuntimeError(f"Error(s) in reparametrizing: Missing key(s): '{names[0]}'.")
        return own

    tables = [(getattr(owner, table), key, names) for owner, table, key, names in places]
    items = tuple([(table, key, given(names, table[key])) for table, key, names in tables])
    arguments = () if args is None else args if isinstance(args, tuple) else (args,)
    return call_with_items(items, lambda: module(*arguments, **(kwargs or {})))


_MAKERS: dict[str, Callable[..., Function]] = {"jacrev": jacrev, "jacfwd": jacfwd}


def remade(function: Any) -> Function | None:
    """What stands for a result of `jacrev` or `jacfwd` that was made outside the compiled code."""
    maker = _MAKERS.get(function.__code__.co_qualname.partition(".")[0])
    if maker is None or "func" not in function.__code__.co_freevars:
        return None
    cells = dict(zip(function.__code__.co_freevars, function.__closure__, strict=True))
    return maker(
        *(cells[name].cell_contents for name in ("func", "argnums")), has_aux=cells["has_aux"].cell_contents
    )
