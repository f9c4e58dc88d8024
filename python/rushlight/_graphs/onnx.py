"""`rushlight.to_onnx`. torch's exporter translates the operators, and each opaque node gets a function."""

from __future__ import annotations

import contextlib
import io
import logging
import os
import pathlib
import re
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any
from unittest import mock

import onnx
import onnx_ir as ir
import torch
from onnxscript import rewriter
from onnxscript.rewriter.rules.common import _no_op
from torch import fx, nn
from torch.export._patches import (
    register_gru_while_loop_decomposition,
    register_lstm_while_loop_decomposition,
)
from torch.fx import traceback as fx_traceback
from torch.fx.experimental import _config as symbolic_config
from torch.fx.experimental import symbolic_shapes
from torch.onnx._internal.exporter._torchlib.ops.hop import call_op
from torch.utils._sympy.symbol import make_symbol

from .. import _core
from .._common.compilation import Compilation
from . import examples
from .context import graph_for
from .exporter import fingerprint
from .guesses import is_free
from .onnx_checks import PREFIX, add_checks
from .onnx_operators import translations
from .onnx_walker import OPAQUE, Export, OnnxWalker, OpaqueCall, first_line
from .operations import parts_of
from .size_guards import SizeGuards
from .symbolic import Template, pooled_size

DOMAIN = "rushlight.opaque"
#: Protobuf holds 2 GiB. Past this, the weights go in a file beside the model.
_LARGEST_EMBEDDED = 1536 << 20


def to_onnx(
    compilation: Compilation, f: str | os.PathLike[str] | IO[bytes] | None, opset_version: int | None
) -> onnx.ModelProto:
    with _quietly(), torch.no_grad():
        model = _convert(compilation, opset_version)
    proto: onnx.ModelProto = ir.to_proto(model)
    if isinstance(f, (str, os.PathLike)):
        _save(model, pathlib.Path(f))
    elif f is not None:
        f.write(proto.SerializeToString())
    return proto


def _convert(compilation: Compilation, opset_version: int | None) -> ir.Model:
    """Tries each form of the program that gives the same results, and reports why the whole one failed.

    A trace comes after its whole program, since ONNX cannot check assumptions. With gradients on, torch's
    layers leave out fast paths that have no translation.
    """
    failures = {}
    for form in (compilation.whole(), compilation)[: 2 if compilation.running is not None else 1]:
        for grad_enabled in (False, True):
            with Export(grad_enabled=grad_enabled) as export:
                try:
                    return _Converter(export, opset_version).convert(form)
                except _core.CompileError as error:
                    failures[form.program] = error
            if not export.grad_mode_matters:
                break
    raise failures[compilation.whole().program]


def _save(model: ir.Model, path: pathlib.Path) -> None:
    size = sum(
        one.const_value.nbytes for one in model.graph.initializers.values() if one.const_value is not None
    )
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        beside = f"{path.name}.data" if size > _LARGEST_EMBEDDED else None
        ir.save(model, pathlib.Path(folder, path.name), format="protobuf", external_data=beside)
        for name in filter(None, (beside, path.name)):
            os.replace(pathlib.Path(folder, name), path.with_name(name))


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter reports on modules and options of ours, which the user has never seen."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def _symbol_that_may_be_zero(*args: Any, positive: bool | None = None, **assumptions: Any) -> Any:
    """Or `len(x) == 0` would be false before anything is asked."""
    if positive:
        assumptions["nonnegative"] = True
    return make_symbol(*args, **assumptions)


@contextlib.contextmanager
def _keeping_sizes_dynamic() -> Iterator[None]:
    """Otherwise a size that is 1 in the example would be fixed, and so would a sequence's length."""
    with (
        symbolic_config.patch(backed_size_oblivious=True),  # type: ignore[attr-defined]
        mock.patch.object(torch._meta_registrations, "pooling_output_shape_pad_lr", pooled_size),
        mock.patch.object(symbolic_shapes, "make_symbol", _symbol_that_may_be_zero),
        register_gru_while_loop_decomposition(),
        register_lstm_while_loop_decomposition(),
    ):
        yield


def _optimize(program: torch.onnx.ONNXProgram) -> None:
    """Without the rules for `x + 0` and `x * 1`, which take any number near those, such as an epsilon."""
    rules, inexact = rewriter._DEFAULT_REWRITE_RULES, list(_no_op.rules)
    with mock.patch.object(rewriter, "_DEFAULT_REWRITE_RULES", [one for one in rules if one not in inexact]):
        program.optimize()


class _Function(nn.Module):
    def __init__(self, run: Callable[..., Sequence[Any]], state: Sequence[torch.Tensor] = ()) -> None:
        super().__init__()
        self._run = run
        self.guards = SizeGuards()
        self._names = {id(tensor): f"state_{number}" for number, tensor in enumerate(state)}
        for tensor in state:
            self.register_buffer(
                self._names[id(tensor)], tensor.detach().requires_grad_(tensor.requires_grad)
            )

    def stand_in(self, tensor: torch.Tensor) -> Any:
        return getattr(self, self._names[id(tensor)]) if id(tensor) in self._names else tensor

    def forward(self, *operands: Any) -> tuple[Any, ...]:
        self.guards.watch(torch._guards.detect_fake_mode(operands).shape_env)  # type: ignore[union-attr]
        with fx_traceback.preserve_node_meta():
            outputs = tuple(self._run(self, operands))
        self.guards.place = ""
        return outputs


class _Converter:
    def __init__(self, export: Export, opset_version: int | None) -> None:
        self._export = export
        self._opset_version = opset_version
        self._functions: dict[tuple[str, str, str], ir.Function] = {}
        #: The function for each body and type of inputs, and for each text that those translate to.
        self._by_source: dict[str, ir.Function] = {}
        self._by_text: dict[str, ir.Function] = {}

    def convert(self, compilation: Compilation) -> ir.Model:
        graph = graph_for(compilation, inlined=True)
        state: dict[int, tuple[str, torch.Tensor]] = {}
        for slot, name in enumerate(compilation.program.slot_names):
            if isinstance(tensor := compilation.slot(slot, None), torch.Tensor):
                state.setdefault(id(tensor), (name, tensor))
        device = next((tensor.device for _, tensor in state.values()), None)
        arguments = _example_for(compilation, graph, device)
        inputs = Template(tuple(arguments.values()))

        def run(module: _Function, operands: Sequence[Any]) -> Sequence[Any]:
            walker = OnnxWalker(compilation, self._export, module.stand_in)
            result = walker.as_result(walker.result_of(graph, inputs.fill(operands)))
            walker.finish()
            outputs = Template(result).leaves
            if not outputs:
                walker.fail(graph.nodes()[-1], "a result that has no tensors")
            return outputs

        module = _Function(run, [tensor for _, tensor in state.values()])
        sizes = [dict.fromkeys(range(leaf.dim()), torch.export.Dim.AUTO) for leaf in inputs.leaves]
        names = {f"state_{number}": name for number, (name, _) in enumerate(state.values())}
        model = self._translate_module(module, inputs.leaves, sizes, names)
        _name_ends(model.graph, arguments)
        for function in self._functions.values():
            model.functions[function.identifier()] = function
            for domain, version in function.opset_imports.items():
                model.opset_imports.setdefault(domain, version)
        model.producer_name, model.producer_version = "rushlight", _core.__version__
        return model

    def _translate_module(
        self, module: _Function, operands: Sequence[Any], sizes: list[Any], names: dict[str, str]
    ) -> ir.Model:
        shapes = (tuple(sizes),) if sizes else None
        self._export.guards = module.guards
        with _keeping_sizes_dynamic():
            try:
                program = torch.onnx.export(
                    torch.export.export(module, tuple(operands), dynamic_shapes=shapes, strict=False),
                    custom_translation_table={**translations(), OPAQUE: self._translate_call},
                    opset_version=self._opset_version,
                    optimize=False,
                    verbose=False,
                )
            except _core.CompileError:
                raise
            except Exception as error:
                raise _explain(error) from error
        assert program is not None
        graph = program.model.graph
        for old, new in names.items():
            if old in graph.initializers and new not in graph.initializers:
                graph.initializers[old].name = new
        _optimize(program)
        add_checks(graph, module.guards)
        for node in graph.all_nodes():
            node.doc_string = node.metadata_props.get("pkg.torch.onnx.stack_trace")
            node.metadata_props.clear()
            if node.domain == DOMAIN:
                self._attach(node)
                program.model.opset_imports[DOMAIN] = 1
        graph.metadata_props.clear()
        return program.model

    def _translate_call(
        self, tensors: Sequence[ir.Value], numbers: Sequence[ir.Value], call: int
    ) -> Sequence[ir.Value]:
        found = self._export.by_number[call]
        assert found.results is not None
        numbers = [call_op("Constant", value_int=n)[0] if isinstance(n, int) else n for n in numbers]
        name = found.node.kind().removeprefix("opaque::")
        return list(
            call_op(
                name, *tensors, *numbers, _num_outputs=len(found.results.leaves), _domain=DOMAIN, call=call
            )
        )

    def _attach(self, node: ir.Node) -> None:
        """Gives the node its settings and its function."""
        call = self._export.by_number[node.attributes.pop("call").as_int()]
        settings = {
            name: value for name, value in call.node.attributes().items() if not isinstance(value, complex)
        }
        for attribute in ir.convenience.convert_attributes(
            {k: int(v) if isinstance(v, bool) else v for k, v in settings.items()}
        ):
            node.attributes[attribute.name] = attribute
        operands = [call.inputs.leaves[position] for position in call.passed]
        types = [_type_of(operand) for operand in operands]
        input_forms, slot_forms = call.inputs.form
        slots = list(slot_forms)
        body = fingerprint(call.node.callee(), lambda slot: slots.index(slot) if slot in slots else None)  # type: ignore[arg-type]
        key = repr(
            (
                node.op_type,
                list(settings),
                body,
                types,
                call.places,
                input_forms,
                list(slot_forms.values()),
            )
        )
        if key not in self._by_source:
            self._by_source[key] = self._define(node, call, operands)
        node.overload, node.version = self._by_source[key].overload, 1
        node.name = f"{call.node.module_path() or node.op_type}/{node.name}"

    def _define(self, node: ir.Node, call: OpaqueCall, operands: list[Any]) -> ir.Function:
        made = [_example_of(operand) for operand in operands]
        sizes = [_dynamic_sizes(operand) for operand in operands]
        graph = (
            model := self._translate_module(
                _Function(lambda _, given: call.run(self._export, given)), made, sizes, {}
            )
        ).graph
        for value in list(graph.initializers.values()):
            del graph.initializers[value.name]
            constant = ir.node("Constant", [], {"value": value.const_value})
            graph.insert_before(graph[0], constant)
            ir.convenience.replace_all_uses_with(value, constant.outputs[0], replace_graph_outputs=True)
        _number_values(graph)
        attributes = [ir.Attr(name, attribute.type, None) for name, attribute in node.attributes.items()]
        function = ir.Function(DOMAIN, node.op_type, graph=graph, attributes=attributes)
        graph.opset_imports.update(model.opset_imports)
        text = ir.to_proto(function).SerializeToString().hex()
        if text not in self._by_text:
            others = sum(name == node.op_type for _, name, _ in self._functions)
            function.overload = str(others + 1) if others else ""
            self._by_text[text] = self._functions[function.identifier()] = function
        return self._by_text[text]


def _example_for(compilation: Compilation, graph: _core.Graph, device: torch.device | None) -> dict[str, Any]:
    given = examples.rebuild(
        compilation.example, lambda *args, **kwargs: torch.zeros(*args, **kwargs, device=device)
    )
    if graph.inputs() and not compilation.example:
        raise ValueError("rushlight.to_onnx needs the dtypes and ranks of the inputs; pass it example_inputs")
    given = graph._defaults() | given
    arguments = {value.name(): given.get(value.name(), examples.UNKNOWN) for value in graph.inputs()}
    for name, value in arguments.items():
        if any(part is examples.UNKNOWN for part in parts_of(value)):
            raise _core.CompileError(
                f"ONNX cannot express the argument '{name}'. Pass dense tensors, numbers, strings, "
                "or tuples, lists and dicts of them."
            )
    return arguments


def _hint(size: Any) -> int:
    """A size that depends on data has none, and any will do."""
    hint = size.node.hint if isinstance(size, torch.SymInt) else size
    return 2 if hint is None else int(hint)


def _type_of(operand: Any) -> Any:
    if not isinstance(operand, torch.Tensor):
        return None if is_free(operand) else _hint(operand)
    return operand.dtype, [None if is_free(size) else _hint(size) for size in operand.shape]


def _example_of(operand: Any) -> Any:
    if not isinstance(operand, torch.Tensor):
        return _hint(operand)
    return torch.empty([_hint(size) for size in operand.shape], dtype=operand.dtype, device=operand.device)


def _dynamic_sizes(operand: Any) -> Any:
    if not isinstance(operand, torch.Tensor):
        return torch.export.Dim.AUTO
    return {axis: torch.export.Dim.AUTO for axis, size in enumerate(operand.shape) if is_free(size)}


def _values_of(graph: ir.Graph) -> list[ir.Value]:
    inner = [value for subgraph in graph.subgraphs() for value in subgraph.inputs]
    return [*graph.inputs, *inner, *(value for node in graph.all_nodes() for value in node.outputs)]


def _number_values(graph: ir.Graph) -> None:
    """Takes out what is particular to one call, so that equal bodies are one function."""
    for number, value in enumerate(_values_of(graph)):
        value.name, value.shape, value.type = f"v{number}", None, None
        value.metadata_props.clear()
    for node in graph.all_nodes():
        node.name = node.doc_string = None
        for attribute in node.attributes.values():
            if attribute.type is ir.AttributeType.TENSOR:
                attribute.value.name = None


def _name_ends(graph: ir.Graph, arguments: dict[str, Any]) -> None:
    """Inputs are named after the parameters, and their dynamic sizes after them: `x`, `x_0`."""
    names = []
    for name, value in arguments.items():
        count = len(Template(value).leaves)
        names += (
            [name] if isinstance(value, torch.Tensor) else [f"{name}.{number}" for number in range(count)]
        )
    outputs = ["output"] if len(graph.outputs) == 1 else [f"output.{n}" for n in range(len(graph.outputs))]
    taken = {*names, *outputs}
    for value in [*_values_of(graph), *graph.initializers.values()]:
        if value.name in taken:
            value.name = f"{value.name}/inner"
    symbols: dict[str, str] = {}
    for value, name in (*zip(graph.outputs, outputs, strict=True), *zip(graph.inputs, names, strict=True)):
        value.name = name
    for value in graph.inputs:
        for axis, size in enumerate(value.shape or ()):
            if isinstance(size, ir.SymbolicDim) and size.value and size.value.isidentifier():
                symbols.setdefault(size.value, re.sub(r"\W", "_", f"{value.name}_{axis}"))

    def respell(text: str) -> str:
        return re.sub(r"\w+", lambda word: symbols.get(word[0], word[0]), text)

    def rename(size: Any) -> Any:
        if not isinstance(size, ir.SymbolicDim) or not size.value:
            return size
        # The exporter spells a size that turned out to be fixed as a name, which no run time would check.
        text = respell(size.value)
        return int(text) if text.isdigit() else text

    for node in graph:
        if node.name and node.name.startswith(PREFIX):
            node.name = respell(node.name)
    for value in _values_of(graph):
        value.metadata_props.clear()
        if value.shape is not None:
            value.shape = ir.Shape([rename(size) for size in value.shape])


def _explain(error: BaseException) -> _core.CompileError:
    """The exporter names the FX node that failed only in prose, so it is looked for in the frames."""
    culprit, cause = None, error
    while True:
        if isinstance(cause, _core.CompileError):
            return cause
        for frame, _ in traceback.walk_tb(cause.__traceback__):
            nodes = (one for one in frame.f_locals.values() if isinstance(one, fx.Node) and one.stack_trace)
            culprit = next(nodes, culprit)
        if cause.__cause__ is None:
            break
        cause = cause.__cause__
    what = f"`{culprit.target}`" if culprit is not None else "this program"
    return _core.CompileError(
        f"ONNX cannot express {what} ({first_line(cause)})\n{culprit.stack_trace if culprit else ''}".rstrip()
    )
