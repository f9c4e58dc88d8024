"""`@rushlight.script` on module classes and plain classes, and exported methods."""

import copy
import pickle

import pytest
import torch
from torch import nn

import rushlight
from machine_code import kernel_runs
from oracle import check, reloaded

X, H = torch.rand(3, 4), torch.rand(3, 4)


@rushlight.script
class Cell(nn.Module):
    def __init__(self):
        super(Cell, self).__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x, h):
        new_h = torch.tanh(self.linear(x) + h)
        return new_h, new_h


class Doubled(Cell):
    def forward(self, x, h):
        return tuple(2 * part for part in super().forward(x, h))


@rushlight.script
class Shifted(Doubled):
    def forward(self, x, h):
        return super(Shifted, self).forward(x + 1, h)


class Inheriting(Cell):
    pass


def step(cell, x=X):
    return torch.tanh(cell.linear(x) + H)


def test_the_result_is_still_a_class():
    cell = Cell()
    assert type(cell) is Cell and isinstance(cell, nn.Module) and issubclass(Shifted, Cell)
    assert str(cell) == "Cell(\n  (linear): Linear(in_features=4, out_features=4, bias=True)\n)"
    assert list(cell.state_dict()) == ["linear.weight", "linear.bias"]
    assert rushlight.script(cell, (X, H)) is cell


@pytest.mark.parametrize(
    "cls, expected",
    [
        (Cell, step),
        (Inheriting, step),
        (Doubled, lambda m: 2 * step(m)),
        (Shifted, lambda m: 2 * step(m, X + 1)),
    ],
)
def test_each_instance_is_compiled_with_its_own_parameters(cls, expected, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "always")
    first = cls()
    first(X, H)
    for cell in (first, cls(), copy.deepcopy(first), pickle.loads(pickle.dumps(first))):
        with torch.no_grad():
            cell.linear.bias += 1
            for call in (cell, cell.forward, reloaded(cell)):
                torch.testing.assert_close(call(X, H)[0], expected(cell))
        assert kernel_runs(cell) >= 2


def test_an_instance_trains():
    cell = Cell()
    cell(X, H)[0].sum().backward()
    torch.testing.assert_close(
        cell.linear.bias.grad, torch.autograd.grad(step(cell).sum(), cell.linear.bias)[0]
    )


def test_compiled_modules_nest():
    class Stack(nn.Module):
        def __init__(self):
            super().__init__()
            self.cells = nn.ModuleList([Cell(), Shifted()])
            self.head = rushlight.script(nn.Linear(4, 2))

        def forward(self, x, h):
            for cell in self.cells:
                x, h = cell(x, h)
            return self.head(x)

    check(Stack(), (X, H), (X[:1], H[:1]))


def test_hooks_run_on_a_call_and_not_on_forward():
    cell = Cell()
    handle = cell.register_forward_hook(lambda module, inputs, output: -output[0])
    torch.testing.assert_close(cell(X, H), -step(cell))
    torch.testing.assert_close(cell.forward(X, H)[0], step(cell))
    handle.remove()
    torch.testing.assert_close(cell(X, H)[0], step(cell))


def test_a_view_and_its_original_are_one_state():
    original = nn.Sequential(nn.Linear(4, 4), nn.Dropout(1.0))
    view = rushlight.script(original, X)
    assert isinstance(view, nn.Sequential) and str(view) == str(original)
    assert not view(X).any()
    original.eval()
    view[0] = nn.Identity()
    assert not view.training and torch.equal(view(X), X) and torch.equal(original(X), X)
    for twin in (copy.deepcopy(view), pickle.loads(pickle.dumps(view))):
        assert not twin.train()(X).any() and twin.graph and not view.training


class Meter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(()))
        self.count = 0

    def forward(self, x):
        self.total += x.sum()
        self.count += x.numel()

    @rushlight.export
    def mean(self):
        return self.total / self.count

    @torch.jit.export
    def reset(self, start: int = 0):
        self.total.zero_()
        self.count = start


@rushlight.script
class CompiledMeter(Meter):
    pass


@pytest.mark.parametrize(
    "make", [CompiledMeter, lambda: rushlight.script(Meter()), lambda: reloaded(rushlight.script(Meter()))]
)
def test_exported_methods_share_one_state(make):
    meter = make()
    meter(torch.ones(3))
    meter(torch.zeros(1))
    assert meter.mean() == 0.75 and reloaded(meter).mean() == 0.75
    meter.reset(start=2)
    assert (meter.total, meter.count) == (0, 2)


class Named:
    def name(self):
        return type(self).__name__.lower()


@rushlight.script
class Shape(Named):
    sides = 0

    def __init__(self, size):
        self.size = size

    @property
    def diameter(self):
        return 2 * self.size

    @diameter.setter
    def diameter(self, value):
        self.size = value / 2

    @classmethod
    def unit(cls):
        return cls(1.0)

    @staticmethod
    def zero():
        return 0

    def area(self):
        return 3 * self.size**2

    def grow(self, by):
        self.diameter += by
        return self

    def __add__(self, other):
        return type(self)(self.size + other.size) if isinstance(other, Shape) else NotImplemented

    def __rmul__(self, scale):
        return type(self)(self.size * scale)

    def __lt__(self, other):
        return self.area() < other.area()


class Square(Shape):
    sides = 4

    def area(self):
        return super().area() / 3


def test_a_plain_class_is_compiled_with_its_subclasses():
    square = Square(torch.tensor(2.0))
    assert isinstance(square, Shape) and square.grow(2) is square
    assert (square.size, square.area(), Shape(2).area(), square.name()) == (3, 9, 12, "square")
    assert "py::truediv" in str(Square.area.graph)


def test_dispatch_follows_the_run_time_class():
    def survey(x, n):
        shapes = [Square(x[i]) if x[i] > 0 else Shape(x[i]) for i in range(n)]
        total = Square.unit()
        for shape in shapes:
            total = 2 * shape.grow(1) + total
        facts = [(s.area(), s.sides, s.name(), isinstance(s, Square), s.zero()) for s in sorted(shapes)]
        return facts, total.area(), total.name()

    check(survey, *[(torch.tensor([1.0, -2.0, 3.0]), n) for n in (2, 0, 3)])


def test_an_argument_may_be_of_any_subclass():
    compiled = rushlight.script(lambda shape: (shape.area(), shape.sides))
    assert [compiled(shape) for shape in (Shape(2), Square(2), Shape(1))] == [(12, 0), (4, 4), (3, 0)]


def test_slots_descriptors_and_protocols():
    class Positive:
        def __set_name__(self, owner, name):
            self.name = "_" + name

        def __get__(self, instance, owner):
            return getattr(instance, self.name)

        def __set__(self, instance, value):
            setattr(instance, self.name, max(value, 0))

    class Countdown:
        __slots__ = ("_left",)
        left = Positive()

        def __init__(self, start):
            self.left = start  # noqa: PLE0237

        def __iter__(self):
            return self

        def __next__(self):
            if not self:
                raise StopIteration
            self.left -= 2
            return self.left

        def __bool__(self):
            return self.left > 0

        def __getattr__(self, name):
            return name * 2

    check(lambda n: (list(Countdown(n)), Countdown(n).ab), 5, -1, 2)


def test_objects_with_their_own_equality_as_keys():
    class Key:
        def __init__(self, number):
            self.number = number

        def __eq__(self, other):
            return self.number == other.number

        def __hash__(self):
            return self.number

    def distinct(n):
        return len({Key(i % 2) for i in range(n)})

    def search(n):
        keys = [Key(i) for i in range(n)]
        return Key(1) in keys, keys == [Key(0)], keys.count(Key(0)), (Key(n), 1) == (Key(2), 1)

    check(search, 4, 1, 2)
    with pytest.raises(rushlight.CompileError, match="__eq__"):
        rushlight.script(distinct, (4,))


def test_a_loaded_file_takes_back_the_objects_that_it_made():
    class Keeper(nn.Module):
        def __init__(self):
            super().__init__()
            self.shape = None

        def forward(self, size):
            if self.shape is None:
                self.shape = Square(size)
            return self.shape.grow(size).area()

    check(Keeper(), 2.0, 4.0, 1.0)
