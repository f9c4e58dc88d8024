"""Translates statements. An archive's code is printed from SSA form, so few kinds of them occur."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence

from . import coercion, expressions, members, operators, respelling, sequences, slots
from . import type_system as ts
from .definitions import Function, dotted, plain
from .errors import UnconvertibleError, past_limit
from .program import Context, Program, Receivers, Translation, Translator, Types
from .writer import PURE, RAISES, VARIES, Node, Value

#: TorchScript gives these classes their meaning by name, and their own `__enter__` does nothing.
_AUTOCAST = "amp.autocast_mode.autocast"
#: For all of a function's loops together, since an inner one is written again with each around it.
_MOST_WIDENINGS = 100


def translate_pending(program: Program) -> None:
    while program.pending:
        _translate(program, *program.pending.popleft())


def _translate(
    program: Program, translation: Translation, function: Function, receivers: Receivers, types: Types
) -> None:
    cx = Context(program, translation, function)
    types = types or tuple(parameter.type for parameter in function.parameters)
    for parameter, modules, given in zip(function.parameters, receivers, types, strict=True):
        if modules is not None and len(modules) == 1:
            cx.variables[parameter.name] = members.module_value(cx, modules[0])
            continue
        value = cx.w.new_value(given, parameter.name)
        cx.w.body.parameters.append(value)
        cx.variables[parameter.name] = dataclasses.replace(value, modules=modules)
    if program.restores:
        slots.spend(cx, cx.w.constant(1))
    translate_body(cx)


def translate_body(cx: Context) -> None:
    _run(cx, [*cx.function.node.body, ast.Return(None, lineno=cx.function.node.lineno)])


def inline(cx: Context, result: ts.Type | None = None) -> Value:
    """Writes the body of `cx.function` in place. It may return only at its end."""
    *statements, last = cx.function.node.body
    returned = last.value if isinstance(last, ast.Return) else None
    cx.may_return = False
    start = cx.w.position()
    if _run(cx, statements if isinstance(last, ast.Return) else [*statements, last]):
        return expressions.evaluate(cx, returned, result) if returned else cx.w.constant(None)
    # It always raises, and the expression around it has to go on all the same.
    cx.w.enclose(start)
    return cx.w.undefined(result or ts.UNKNOWN)


TRANSLATOR = Translator(expressions.evaluate, inline, translate_pending)


def _run(cx: Context, statements: Sequence[ast.stmt]) -> bool:
    """False if control never comes out at the end."""
    for statement in statements:
        if cx.is_restated:
            goes_on = _statement(cx, statement)
        else:
            cx.w.location = cx.program.location(cx.function, statement.lineno, cx.translation.module)
            try:
                goes_on = _statement(cx, statement)
            except UnconvertibleError as error:
                cx.variables.update(dict.fromkeys(_assigned(statement), cx.report(error)))
                goes_on = not isinstance(statement, ast.Return)
        if not goes_on:
            return False
    return True


def _assigned(statement: ast.stmt) -> list[str]:
    names = (one for one in ast.walk(statement) if isinstance(one, ast.Name))
    return list(dict.fromkeys(plain(one.id) for one in names if isinstance(one.ctx, ast.Store)))


def _statement(cx: Context, statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign([target], source):
            _assign(cx, target, source)
        case ast.AnnAssign(ast.Name() as target, annotation, ast.expr() as source):
            declared = cx.type_of(annotation)
            _store(cx, target, coercion.pass_on(cx, expressions.evaluate(cx, source, declared), declared))
        case ast.Expr(ast.Call(callee, arguments)) if dotted(callee) == "ops.prim.RaiseException":
            operators.raise_exception(cx, [expressions.evaluate(cx, one) for one in arguments])
            return False
        case ast.Expr(source):
            expressions.evaluate(cx, source)
        case ast.Return(source) if cx.may_return:
            result = cx.function.result
            value = expressions.evaluate(cx, source, result) if source else cx.w.constant(None)
            _return(cx, value, result)
            return False
        case ast.If():
            return _branch(cx, statement)
        case ast.For(ast.Name(counter), ast.Call(ast.Name("range"), [count], []), _, []):
            if cx.is_restated and cx.translation.cells and ast.unparse(count) == "len(cells)":
                return _run(cx, respelling.written_out(statement, cx.translation.cells))
            _loop(cx, statement, plain(counter), expressions.evaluate_as(cx, count, ts.INT))
        case ast.While(_, _, []):
            _loop(cx, statement, "", None)
        case ast.With([item], _):
            return _with(cx, statement, item)
        case ast.FunctionDef(name):
            cx.closures[plain(name)] = Function(statement, cx.function.source, cx.function.scope)
        case ast.Pass():
            pass
        case _:
            raise UnconvertibleError(f"this {type(statement).__name__} statement is none that torch writes")
    return True


def _return(cx: Context, value: Value, declared: ts.Type) -> None:
    if cx.translation.result is None:
        value = coercion.coerce(cx, value, declared)
    else:
        value = coercion.pass_on(cx, value, declared)
        cx.translation.result = ts.unify(cx.translation.result, value.type)
    cx.w.node("core::return", [value])


def _assign(cx: Context, target: ast.expr, source: ast.expr) -> None:
    if (
        isinstance(target, ast.Tuple)
        and isinstance(source, ast.Tuple)
        and len(target.elts) == len(source.elts)
    ):
        values = [expressions.evaluate(cx, one) for one in source.elts]
        for one, value in zip(target.elts, values, strict=True):
            _store(cx, one, value)
    else:
        _store(cx, target, expressions.evaluate(cx, source))


def _store(cx: Context, target: ast.expr, value: Value) -> None:
    match target:
        case ast.Name(name):
            cx.variables[plain(name)] = value.stored()
        case ast.Attribute(owner, name):
            members.set_attribute(cx, expressions.evaluate(cx, owner), plain(name), value)
        case ast.Tuple(targets):
            for one, item in zip(targets, sequences.unpack(cx, value, len(targets)), strict=True):
                _store(cx, one, item)
        case _:
            raise UnconvertibleError("this assignment is none that torch writes")


@contextlib.contextmanager
def _scope(cx: Context) -> Iterator[None]:
    outer, location = cx.variables, cx.w.location
    cx.variables = outer.new_child()
    try:
        yield
    finally:
        cx.variables, cx.w.location = outer, location


def _arm(cx: Context, whole: ast.stmt, body: Sequence[ast.stmt]) -> Callable[[], Mapping[str, Value] | None]:
    """One way through `whole`, which gives the variables that may be read afterwards."""
    end = whole.end_lineno or whole.lineno
    last_reads = cx.function.last_reads
    wanted = [name for name in _assigned(whole) if name in cx.variables or last_reads.get(name, 0) > end]

    def run() -> dict[str, Value] | None:
        with _scope(cx):
            if not _run(cx, body):
                return None
            return {name: cx.variables[name] for name in wanted if name in cx.variables}

    return run


def _branch(cx: Context, statement: ast.If) -> bool:
    condition = expressions.evaluate_condition(cx, statement.test)
    if condition.constant is not VARIES:
        return _run(cx, statement.body if condition.constant else statement.orelse)
    arms = [_arm(cx, statement, body) for body in (statement.body, statement.orelse)]
    merged = cx.w.join(cx.w.open("core::if", [condition]), arms)
    cx.variables.update(merged or {})
    return merged is not None


def _loop(cx: Context, statement: ast.For | ast.While, counter: str, count: Value | None) -> None:
    """A variable's type at the head may prove too narrow at the end, and then the loop is written again."""
    names = [name for name in _assigned(statement) if name in cx.variables and name != counter]
    initial = [cx.variables[name] for name in names]
    types = [value.type for value in initial]
    while True:
        loop = cx.w.open("core::loop", initial if count is None else [cx.w.constant(0), *initial])
        carried = {name: cx.w.new_value(one, name) for name, one in zip(names, types, strict=True)}
        ends = _turn(cx, loop, statement, carried, counter, count)
        if all(ts.fits(end.type, one) for end, one in zip(ends, types, strict=True)):
            loop.outputs = [cx.w.new_value(value.type) for value in carried.values()]
            cx.variables.update(zip(names, loop.outputs, strict=True))
            return
        types = [ts.unify(one, end.type) for end, one in zip(ends, types, strict=True)]
        cx.w.discard(loop)
        cx.translation.widenings += not cx.is_restated
        if cx.translation.widenings > _MOST_WIDENINGS:
            raise past_limit(f"the variables of the loops in {cx.function.name} keep changing their types")


def _turn(
    cx: Context,
    loop: Node,
    statement: ast.For | ast.While,
    carried: dict[str, Value],
    counter: str,
    count: Value | None,
) -> list[Value]:
    """Writes a loop's region, and gives what the carried variables hold at its end."""
    w = cx.w
    indices = [] if count is None else [w.new_value(ts.INT, counter)]

    def leave() -> None:
        w.jump("core::exit", loop, list(carried.values()))

    with w.inside(loop, [*indices, *carried.values()]), _scope(cx):
        cx.variables.update(carried)
        if isinstance(statement, ast.While):
            goes_on = expressions.evaluate_condition(cx, statement.test)
        else:
            assert count is not None
            cx.variables[counter] = indices[0]
            goes_on = w.emit("py::lt", [indices[0], count], ts.BOOL, PURE)
        w.join(w.open("core::if", [goes_on]), [dict, leave])
        if cx.program.restores:
            slots.spend(cx, w.constant(1))
        if not _run(cx, statement.body):
            return list(carried.values())
        ends = [cx.variables[name] for name in carried]
        following = [w.emit("py::add", [index, w.constant(1)], ts.INT, RAISES) for index in indices]
        w.jump("core::repeat", loop, [*following, *ends])
        return ends


def _with(cx: Context, statement: ast.With, item: ast.withitem) -> bool:
    manager = expressions.evaluate(cx, item.context_expr)
    entered = members.call_method(cx, manager, "__enter__", [], {})
    if item.optional_vars is not None:
        _store(cx, item.optional_vars, entered)
    casts = manager.type.of is not None and manager.type.of.name.endswith(_AUTOCAST)
    before = operators.call(cx, "restated::enter_autocast", [manager]) if casts else None
    exception = cx.w.new_value(ts.Type("Object"))

    def leave() -> None:
        if before is not None:
            operators.call(cx, "restated::leave_autocast", [before])
        members.call_method(cx, manager, "__exit__", [cx.w.constant(None)] * 3, {})

    def handler() -> None:
        leave()
        cx.w.node("core::raise", [exception])

    body = _arm(dataclasses.replace(cx, may_return=False), statement, statement.body)
    merged = cx.w.join(cx.w.open("core::try"), [body, handler], [(), [exception]])
    if merged is None:
        return False
    cx.variables.update(merged)
    leave()
    return True
