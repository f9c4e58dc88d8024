"""What TorchScript's compiler takes, converted and compared with TorchScript."""

import enum
import math
import warnings
from typing import Any, NamedTuple

import pytest
import torch
from torch import Tensor, nn

from rushlight._torchscript import convert
from torchscript import peer
from torchscript.peer import check, pytestmark, script  # noqa: F401

X = torch.tensor([[1.0, -2.0], [3.0, 4.0]])


def test_loops_and_early_exits():
    def f(x: Tensor, n: int) -> tuple[Tensor, int]:
        total = 0
        if n < 0:
            return x, -1
        for i in range(n, 0, -2):
            if i == 4:
                continue
            for j, row in enumerate(x):
                total += i * j + int(row.sum())
                if total > 40:
                    return row, total
        while x.abs().sum() < 100:
            x = x * 2
            if x.max() > 30:
                break
        return x, total

    check(script(f), (X, 3), (X, -1), (X, 6), (X, 20), (X, 0))


def test_optionals_unions_and_isinstance():
    def f(a: Tensor | None, b: int | str | list[int] | list[Tensor], c: Any) -> tuple[Tensor | None, str]:
        cache: Tensor | None = None
        for _ in range(3):
            if a is not None:
                cache = a if cache is None else cache + a
        if isinstance(b, int):
            text = str(b + 1)
        elif isinstance(b, str):
            text = b.upper()
        elif torch.jit.isinstance(b, list[int]):
            text = f"ints {b}"
        else:
            text = "tensors"
        if isinstance(c, float):
            text += f" {c}"
        elif torch.jit.isinstance(c, dict[str, int]):
            text += f" {c['k']}"
        elif torch.jit.isinstance(c, tuple[int, str]):
            text += c[1]
        return cache, text

    check(
        script(f),
        (X, 1, 2.0),
        (None, "a", {"k": 3}),
        (X, [1], (1, "s")),
        (X, [X], (1, 2)),
        (X, 0, {"k": "s"}),
    )


class Pair(NamedTuple):
    left: Tensor
    count: int


class Colour(enum.Enum):
    RED = "r"
    BLUE = "b"


def test_containers_named_tuples_and_enums():
    def f(p: Pair, table: dict[str, list[Tensor]], colour: Colour):
        rows = [p.left * p.count]
        for name, tensors in table.items():
            rows += [t * len(name) for t in tensors]
        first, rest = rows[0], rows[1:]
        sizes = {str(i): list(t.shape) for i, t in enumerate(rows)}
        whole = (first, 2, "é", 4.5)
        other = Colour.RED if colour == Colour.BLUE else Colour.BLUE
        return Pair(first, len(rest)), sizes, whole[1:3], other, other.name + colour.value, f"{colour}"

    check(script(f), (Pair(X, 2), {"ab": [X, X]}, Colour.RED), (Pair(X, 1), {}, Colour.BLUE))


class Counter:
    def __init__(self, start: int):
        self.count = start
        self.seen: list[float] = []

    def add(self, x: Tensor, times: int = 2) -> Tensor:
        self.count += times
        self.seen.append(float(x.sum()))
        return x * self.count

    @property
    def double(self) -> int:
        return 2 * self.count

    @staticmethod
    def zero() -> "Counter":
        return Counter(0)

    def __lt__(self, other: "Counter") -> bool:
        return self.count < other.count

    def __eq__(self, other: "Counter") -> bool:
        return self.count == other.count

    def __enter__(self) -> int:
        self.count += 100
        return self.count

    def __exit__(self, kind: Any, value: Any, traceback: Any) -> None:
        self.count -= 1


def test_classes():
    def f(x: Tensor, starts: list[int]):
        counters = [Counter(start) for start in starts] + [Counter.zero()]
        alias = counters[0]
        y = alias.add(x) + counters[0].add(x, times=1)
        with alias as inside:
            y = y + inside
        counters.sort(reverse=True)
        ascending = [one.count for one in sorted(counters)]
        return (
            y,
            [one.double for one in counters],
            ascending,
            alias.seen,
            alias == Counter(3),
            alias is counters[0],
        )

    check(script(f), (X, [3, 200, -1, 7, 7]), (X, []))


def test_an_object_as_an_argument_and_a_result():
    def f(counter: Counter, x: Tensor):
        counter.add(x)
        return counter

    converted = convert(peer.saved(script(f)))
    assert converted(converted(Counter(1), X), X).count == 5


class Holder(nn.Module):
    pair: Pair

    def __init__(self):
        super().__init__()
        self.counter = Counter(1)
        self.pair = Pair(X, 3)
        self.colour = Colour.BLUE
        self.history: list[Tensor] = [X]
        self.table = {1: (2.0, "a")}
        self.place = torch.device("cpu")
        self.phase = 1 + 2j

    def forward(self, x: Tensor, fail: bool):
        with self.counter:
            self.history.append(self.counter.add(x).to(self.place))
            if fail:
                raise ValueError(f"failed at {self.counter.count}")
        self.pair = Pair(self.history[-1], self.pair.count + 1)
        return self.pair, len(self.history), self.colour.name, self.table[1], self.phase


def test_objects_in_the_state_keep_their_changes_even_through_an_error():
    _, converted = check(script(Holder()), (X, False), (X, True), (X, False))
    assert converted.counter.count == 1 + 3 * 101
    assert converted.pair.count == 5


@peer.quietly(peer.interface)
class Scaler:
    def scale(self, x: Tensor) -> Tensor:
        pass


class Twice:
    def __init__(self):
        pass

    def scale(self, x: Tensor) -> Tensor:
        return 2 * x


class Shifted:
    def __init__(self, by: float):
        self.by = by

    def scale(self, x: Tensor) -> Tensor:
        return x + self.by


def apply_scaler(scaler: Scaler, x: Tensor) -> Tensor:
    return scaler.scale(x)


def test_interfaces_of_classes():
    def f(x: Tensor, twice: bool):
        return apply_scaler(Twice(), x) if twice else apply_scaler(Shifted(0.5), x)

    check(script(f), (X, True), (X, False))


@peer.quietly(peer.interface)
class Layer(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        pass


class Picker(nn.Module):
    last: Layer
    other: Layer

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2)])
        self.heads = nn.ModuleDict({"lambda": nn.Sigmoid(), "a-b": nn.Linear(2, 1), "from": nn.ReLU()})
        self.last = nn.Softplus()
        self.other = nn.Linear(2, 2)

    def forward(self, x: Tensor, index: int, name: str):
        layer: Layer = self.layers[index]
        head: Layer = self.heads[name]
        every = [each(x) for each in self.heads.values()]
        x = layer.forward(x)
        chosen = self.last if index > 0 else self.other
        return head.forward(chosen.forward(x)), every


def test_modules_that_are_picked_at_run_time():
    check(script(Picker()), (X, 0, "a-b"), (X, 2, "lambda"), (X, 1, "from"), (X, 3, "from"), (X, 0, "none"))


class Forking(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(2, 2), nn.Linear(2, 2)])

    def forward(self, x: Tensor):
        futures: list[torch.jit.Future[Tensor]] = []
        for layer in self.layers:
            futures.append(torch.jit._fork(layer, x))
        return [torch.jit._wait(future) for future in futures]


def test_fork_and_wait():
    check(script(Forking()), (X,))


def test_grad_modes_and_derivatives():
    def f(x: Tensor):
        y = x.detach().requires_grad_(True)
        with torch.no_grad():
            z = y * 2
        with torch.autograd.profiler.record_function("energy"):
            energy = (y**3).sum()
        (force,) = torch.autograd.grad([energy], [y], create_graph=True)
        assert force is not None
        force.sum().backward()
        return z.requires_grad, torch.is_grad_enabled(), force.detach(), y.grad

    check(script(f), (X,))


def test_autocast():
    def f(x: Tensor):
        with torch.autocast("cpu", torch.bfloat16):
            y = torch.mm(x, x)
        return y, torch.mm(x, x)

    original, converted = peer.both(peer.saved(script(f)))
    peer.assert_same(converted(X), original(X))
    assert converted(X)[0].dtype == torch.bfloat16


class CustomError(Exception):
    pass


def test_exceptions_keep_their_class_and_message():
    def f(n: int):
        assert n != 0, f"zero {n}"
        if n == 1:
            raise KeyError(f"one {n / 2}")
        if n == 2:
            raise CustomError("two")
        return n

    converted = convert(peer.saved(script(f)))
    for n, kind, text in [
        (0, AssertionError, "zero 0"),
        (1, KeyError, "one 0.5"),
        (2, RuntimeError, "Error: two"),
    ]:
        with pytest.raises(kind, match=text):
            converted(n)
    with pytest.raises(KeyError, match=r"(?s)code/__torch__.*RaiseException"):
        converted(1)


def test_print_and_warnings(capsys):
    def f(x: Tensor):
        print("sizes", x.shape, 1.0, (None, math.inf))
        warnings.warn("careful", stacklevel=2)

    with pytest.warns(UserWarning, match="careful"):
        convert(peer.saved(script(f)))(X)
    assert capsys.readouterr().out == "sizes [2, 2] 1. (None, inf)\n"


class Defaults(nn.Module):
    def forward(
        self,
        x: Tensor = X,
        scale: float = 2.0,
        sizes: list[int] = (4,),
        dtype: torch.dtype = torch.float64,
        mask: Tensor | None = X,
        device: torch.device = torch.device("cpu"),  # noqa: B008
    ):
        return (x * scale).reshape(sizes + [1]).to(device, dtype), scale, mask


def test_arguments_are_taken_as_torchscript_takes_them():
    original, converted = check(
        script(Defaults()), (), (X, 3, (2, 2), torch.int32, None, torch.device("cpu"))
    )
    peer.assert_same(converted(mask=None, scale=1), original(mask=None, scale=1))
    with pytest.raises(TypeError, match="argument 'scale'"):
        converted(X, "big")


def test_indexing_and_writes():
    def f(x: Tensor, i: Tensor):
        y = x.clone()
        y[0] = 5
        y[:, 1] += x[..., 0]
        y[y > 4] = -1.0
        y[i, i] *= 2
        top = y.topk(1)
        return y[None, ::2], y[i], y.T[-1], top.indices, 2 / y, 1 - y, y // 2, y @ y, y.max(0)[0]

    check(script(f), (X, torch.tensor([1, 0])))
