"""Reads `rushlight._torch_ao`, which is written in Python, as definitions in the language of an archive."""

from __future__ import annotations

import ast
import dataclasses
import functools
import inspect

import torch

from .. import _torch_ao
from .._torch_ao.records import Quantized
from .._torch_ao.unpacking import PACKED_CLASSES
from .definitions import Class, Definitions, Function, Source, dotted
from .enumerations import MEMBERS
from .type_system import Type

_MOST_TURNS = 16
_NUMBERED = {member: number for members in MEMBERS.values() for number, member in enumerate(members)}


def _call(path: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.parse(path, mode="eval").body, list(arguments), [])


def _annotation(node: ast.expr) -> ast.expr:
    def generic(name: str, *items: ast.expr) -> ast.expr:
        return ast.Subscript(ast.Name(name, ast.Load()), ast.Tuple([_annotation(item) for item in items]))

    match node:
        case ast.BinOp(first, ast.BitOr(), second):
            return generic("Union", first, second)
        case ast.Subscript(ast.Name("tuple"), ast.Tuple([item, ast.Constant()])) | ast.Subscript(
            ast.Name("list"), item
        ):
            return generic("List", item)
        case ast.Subscript(ast.Name("tuple"), ast.Tuple(items)):
            return generic("Tuple", *items)
    return ast.Name("int", ast.Load()) if dotted(node) == "torch.dtype" else node


class _Respeller(ast.NodeTransformer):
    def __init__(self, functions: set[str]) -> None:
        self.functions = functions
        #: The variables that a test around this place has shown not to be None.
        self.present: list[str] = []

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        for parameter in node.args.args:
            parameter.annotation = parameter.annotation and _annotation(parameter.annotation)
        node.returns = node.returns and _annotation(node.returns)
        node.body = [self.visit(one) for one in node.body[ast.get_docstring(node) is not None :]]
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.annotation = _annotation(node.annotation)
        return node if isinstance(node.value, ast.List) else self.generic_visit(node)

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        assert isinstance(node.exc, ast.Call)
        kind = ast.Constant(f"builtins.{dotted(node.exc.func)}")
        return ast.copy_location(ast.Expr(_call("ops.prim.RaiseException", *node.exc.args, kind)), node)

    def visit_If(self, node: ast.If | ast.IfExp) -> ast.AST:
        node.test = self.visit(node.test)
        for field, proof in (("body", ast.IsNot), ("orelse", ast.Is)):
            known = len(self.present)
            match node.test:
                case ast.Compare(ast.Name(name), [test], [ast.Constant(None)]) if isinstance(test, proof):
                    self.present.append(name)
            arm = getattr(node, field)
            setattr(node, field, list(map(self.visit, arm)) if isinstance(arm, list) else self.visit(arm))
            del self.present[known:]
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        return self.visit_If(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return _call("present", node) if node.id in self.present else node

    def visit_List(self, node: ast.List) -> ast.AST:
        return (
            self.generic_visit(node) if node.elts else ast.parse("annotate(List[int], [])", mode="eval").body
        )

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if dotted(node.value) in ("torch", "aten"):
            member = vars(torch).get(node.attr)
            is_numbered = isinstance(member, torch.dtype | torch.memory_format)
            return (
                ast.Constant(_NUMBERED[member])
                if is_numbered
                else ast.Attribute(ast.Name("torch", ast.Load()), node.attr)
            )
        self.generic_visit(node)
        return _call(f"ops.prim.{node.attr}", node.value) if node.attr in ("dtype", "device") else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id in (*self.functions, "round"):
            space = "torch" if node.func.id == "round" else "ops.ao"
            node.func = _call(f"{space}.{node.func.id}").func
        return node


def written_out(loop: ast.For, turns: int) -> list[ast.stmt]:
    """The same loop over `cells`, with its first turns apart, so that kernels can pack their weights."""
    counter, turns = ast.unparse(loop.target), min(turns, _MOST_TURNS)
    text = "".join(f"{counter} = {turn}\nif {turn} < len(cells): pass\n" for turn in range(turns))
    text += f"for rest in range(len(cells) - {turns}):\n  {counter} = rest + {turns}"
    statements = ast.parse(text).body
    for node in (inner for one in statements for inner in ast.walk(one)):
        ast.copy_location(node, loop)
    for statement in statements:
        if isinstance(statement, ast.If | ast.For):
            statement.body += loop.body
    return statements


@functools.cache
def definitions() -> Definitions:
    """Its functions and its records, by their bare names."""
    scope = Definitions(restated=True)
    texts = {module.__name__: inspect.getsource(module) for module in _torch_ao.MODULES}
    sources = [Source(name, text.splitlines(), ast.parse(text).body) for name, text in texts.items()]
    found = [(node, source) for source in sources for node in source.body]
    respeller = _Respeller({node.name for node, _ in found if isinstance(node, ast.FunctionDef)})
    for node, source in found:
        if isinstance(node, ast.FunctionDef):
            assert node.name not in scope.functions
            scope.functions[node.name] = Function(
                ast.fix_missing_locations(respeller.visit(node)), source, scope
            )
        elif isinstance(node, ast.ClassDef):
            node.body = [respeller.visit(one) for one in node.body if isinstance(one, ast.AnnAssign)]
            record = scope.classes[node.name] = Class(node.name, node, source, scope)
            record.type = dataclasses.replace(record.type, name="Record", items=())
    return scope


def record_type(record: type) -> Type:
    return definitions().classes[record.__name__].type


def quantized_type() -> Type:
    return record_type(Quantized)


def packed_type(name: str) -> Type | None:
    """For the name of one of torch's classes of packed weights."""
    return record_type(PACKED_CLASSES[name][1]) if name in PACKED_CLASSES else None
