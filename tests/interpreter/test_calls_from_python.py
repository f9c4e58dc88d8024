import dataclasses
import enum
import gc
import types
import weakref
from collections import OrderedDict, deque, namedtuple

import pytest
import torch

from rushlight import _core

Pair = namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Point:
    x: int
    y: int


class Slotted:
    __slots__ = ("count",)


class Color(enum.Enum):
    RED = "red"


class ProblemError(ValueError):
    def __init__(self, code, *, strict):
        super().__init__(code)


CLASSES = {
    "Pair": Pair,
    "Point": Point,
    "Slotted": Slotted,
    "Color.RED": Color.RED,
    "ProblemError": ProblemError,
}
HEADER = """
    class "Pair" tuple bases ("tuple",) fields ("left", "right")
    class "Point" instance fields ("x", "y")
    class "Slotted" instance
    class "Color.RED" enum value "red"
    class "ProblemError" exception bases ("ValueError", "Exception", "BaseException")
"""


def entry(parameters, body, *, slots="", sources=(), classes=CLASSES):
    names = ", ".join("%" + parameter.split(":")[0].split()[0] for parameter in parameters)
    text = f"{HEADER} {slots} method f({', '.join(parameters)}) = @f function @f({names}) {{ {body} }}"
    return _core.Entry(_core.Program.parse(text), "f", list(sources), classes)


def identity(parameter="x", **options):
    return entry([parameter], "core::return(%x)", **options)


def test_an_argument_returns_as_itself():
    values = [torch.nn.Parameter(torch.ones(1)), [1], {"a": []}, (1, [2]), {3}, deque([1]), OrderedDict(a=1)]
    for value in [*values, Pair(1, 2), Point(1, 2), Color.RED, torch.int8, None, ...]:
        assert identity()(value) is value


def test_aliases_are_kept_and_changes_written_back_even_on_error():
    append = entry(
        ["a", "b", "i"],
        """%0 = py::method[name="append"](%a, %a)
           %1 = py::getitem(%b, %i) %n = py::len(%1) core::return(%n)""",
    )
    items = [1]
    assert append(items, {"k": items}, "k") == 2
    assert items[1] is items
    with pytest.raises(KeyError):
        append(items, {}, "k")
    assert len(items) == 3


def test_fields_are_written_back():
    store = entry(["x", "v"], """py::setattr[name="count"](%x, %v) core::return(%x)""")
    for target in (Slotted(), Point(1, 2)):
        assert store(target, 5) is target
        assert target.count == 5


MAKE_EACH = """
    %p = py::tuple[class="Pair"](%x, %x)
    %o = py::object[class="Point", fields=("x", "y")](%x, %x)
    %c = py::handle[class="Color.RED"]()
    %args = py::tuple(%x)
    %e = py::object[class="ProblemError", fields=("args",)](%args)
    %r = py::list(%p, %o, %c, %e, %o)
    core::return(%r)"""


def test_results_have_the_users_classes():
    pair, point, color, problem, again = entry(["x"], MAKE_EACH)(3)
    assert (type(pair), pair, point, color) == (Pair, (3, 3), Point(3, 3), Color.RED)
    assert (type(problem), problem.args) == (ProblemError, (3,))
    assert again is point


def test_a_loaded_file_has_stand_ins():
    pair, point, color, problem, _ = entry(["x"], MAKE_EACH, classes={})(3)
    assert (pair._fields, pair.left, color) == (("left", "right"), 3, "red")
    assert (point, point.x) == (OrderedDict(x=3, y=3), 3)
    assert type(problem) is ValueError
    field = entry(["x: object"], """%r = py::getattr[name="y"](%x) core::return(%r)""", classes={})
    assert field(Point(1, 2)) == field({"x": 1, "y": 2}) == 2
    assert identity("x: object", classes={})(Color.RED) == "red"


def test_what_cannot_be_converted_is_named():
    class Special(torch.Tensor):
        pass

    with pytest.raises(TypeError, match=r"Special.*subclass of Tensor"):
        identity()([torch.ones(1).as_subclass(Special)])
    with pytest.raises(TypeError, match="Forgiving"):
        identity()(type("Forgiving", (dict,), {"__missing__": lambda self, key: 0})())
    with pytest.raises(TypeError, match="bytes"):
        identity()(b"")
    with pytest.raises(OverflowError):
        identity()(2**63)
    with pytest.raises(TypeError, match=r"argument 'x'.*float.*compiled for int"):
        identity("x: int")(1.0)


def test_arguments_bind_as_in_python():
    both = entry(["a positional", "b = 2", "c = (3,) keyword"], "%r = py::tuple(%a, %b, %c) core::return(%r)")
    assert both(1) == (1, 2, (3,))
    assert both(1, c=5, b=4) == (1, 4, 5)
    for args, kwargs in [((), {}), ((1, 2, 3), {}), ((), {"a": 1}), ((1, 2), {"b": 2}), ((1,), {"d": 1})]:
        with pytest.raises(TypeError):
            both(*args, **kwargs)


def test_state_is_read_and_written_where_python_keeps_it():
    attributes, cell = {"step": 2}, types.CellType(10)
    advance = entry(
        [],
        """%s = core::load[slot=0] %t = core::load[slot=1] %u = py::add(%t, %s) core::store[slot=1](%u)
           core::store[slot=2](%t) %r = py::floordiv(%u, %s) core::return(%r)""",
        slots='slot 0 "step": int slot 1 "total": int slot 2 "last": int|Unbound',
        sources=[(attributes, "step"), (cell, None), (attributes, "last")],
    )
    assert (advance(), cell.cell_contents, attributes["last"]) == (6, 12, 10)
    attributes["step"] = 0
    with pytest.raises(ZeroDivisionError):
        advance()
    assert attributes["last"] == 12
    del attributes["step"]
    with pytest.raises(TypeError, match="'step' is missing"):
        advance()


@pytest.mark.parametrize("swapping", [False, True])
def test_a_changed_weight_is_seen(swapping, request):
    request.addfinalizer(lambda: torch.__future__.set_swap_module_params_on_conversion(False))
    torch.__future__.set_swap_module_params_on_conversion(swapping)
    layer = torch.nn.Linear(2, 2)
    body = "%w = core::load[slot=0] %r = py::neg(%w) core::return(%r)"
    negated = entry([], body, slots='slot 0 "weight": Tensor', sources=[(layer._parameters, "weight")])
    for change in (layer.reset_parameters, layer.double, lambda: layer.__setattr__("weight", layer.bias)):
        negated()
        change()
        torch.testing.assert_close(negated().detach(), -layer.weight.detach())


def test_a_dispatcher_compiles_only_on_a_miss():
    misses = []

    def on_miss(args, kwargs):
        misses.append((args, kwargs))
        return identity("x: " + type([*args, *kwargs.values()][0]).__name__.replace("bytes", "str"))

    dispatcher = _core.Dispatcher(on_miss)
    assert [dispatcher(1), dispatcher(x="a"), dispatcher(2), dispatcher("b")] == [1, "a", 2, "b"]
    assert misses == [((1,), {}), ((), {"x": "a"})]
    for _ in range(10):
        with pytest.raises(TypeError, match="bytes"):
            dispatcher(b"")
    assert len(dispatcher.entries) == 8


def test_an_instance_calls_through_to_its_dispatcher_and_is_collected():
    class Compiled:
        __slots__ = ("__dict__", "__weakref__", "_dispatcher")
        __call__ = _core.CallThrough("_dispatcher")

    instance = Compiled()
    instance.offset = 5
    instance._dispatcher = _core.Dispatcher(None)
    body = "%o = core::load[slot=0] %r = py::add(%x, %o) core::return(%r)"
    instance._dispatcher.entries.append(
        entry(["x"], body, slots='slot 0 "offset": int', sources=[(vars(instance), "offset")])
    )
    assert instance(1) == instance.__call__(x=1) == 6
    instance.itself = instance
    reference = weakref.ref(instance)
    del instance
    gc.collect()
    assert reference() is None
