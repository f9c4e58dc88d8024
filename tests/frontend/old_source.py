"""Programs as they were written for TorchScript. test_old_source.py also reads them with another prefix."""

import enum
import warnings
from typing import Any, Dict, List, NamedTuple, Optional, Tuple, Union

import numpy as np
import torch
from torch import Tensor, nn

X = torch.linspace(-1, 1, 6).view(2, 3)
#: For each program: how to make it, and its calls.
PROGRAMS = {}


def program(*calls):
    def register(one):
        PROGRAMS[one.__name__] = (one if isinstance(one, type) else lambda: one), calls
        return one

    return register


@program((X, 2, None), (X, 0, [X, X + 1]))
def type_comment(x, n, others):
    # type: (Tensor, int, Optional[List[Tensor]]) -> Tensor
    for other in others if others is not None else [x]:
        x = x + other * n
    return x


@program((X, "neg", (1, 2.5)), (X, "same", (0, 1.0)))
def type_comment_for_each_parameter(
    x,  # type: Tensor
    mode,  # type: str
    pair,  # type: Tuple[int, float]
):
    # type: (...) -> Tensor
    return (-x if mode == "neg" else x).sum(pair[0]) * pair[1]


@program((X, {"a": 2.0}, True), (X, {}, False))
class TypeCommentOnAMethod(nn.Module):
    def forward(self, x, gains, double):
        """The comment may follow this."""
        # type: (Tensor, Dict[str, float], bool) -> Tensor
        return x * gains.get("a", 1.0) * (2 if double else 1)


@program((X, 3), (X, 0))
def annotated_values(x, n: int):
    rows = torch.jit.annotate(List[Tensor], [])
    sizes = torch.jit.annotate(Dict[str, int], {})
    last = torch.jit.annotate(Optional[Tensor], None)
    for i in range(n):
        last = x * i
        rows.append(x + i)
        sizes[str(i)] = i
    if n > 0:
        x = torch.jit._unwrap_optional(last)
    return x, rows, sizes, torch.jit.annotate(List[float], x[0].tolist())


@program(*[(one,) for one in (X, [X, X], [1, 2], {"a": X}, {"a": [1]}, (2, X), (X, X), 3, "text", None)])
def container_tests(value: Any):
    if torch.jit.isinstance(value, List[Tensor]):
        return torch.stack(value).sum()
    if torch.jit.isinstance(value, List[int]):
        return torch.tensor(sum(value))
    if torch.jit.isinstance(value, Dict[str, Tensor]):
        return value["a"].relu()
    if torch.jit.isinstance(value, Dict[str, List[int]]):
        return torch.ones(len(value))
    if torch.jit.isinstance(value, Tuple[int, Tensor]):
        return value[1] * value[0]
    if torch.jit.isinstance(value, Tensor):
        return value.t()
    if torch.jit.isinstance(value, Optional[int]):
        return torch.tensor(-1 if value is None else value)
    return torch.tensor(torch.jit.isinstance(value, (str, float)))


@program((X, 2), (X, [1.0, 2.0, 3.0]))
def union_argument(x, by: Union[int, List[float]]):
    if isinstance(by, int):
        return x * by
    return x * torch.tensor(by)


def scaled(x, by: float = 1.0):
    return x * by


@program((X, 3), (X, 0))
class Ensemble(nn.Module):
    def __init__(self):
        super().__init__()
        self.members = nn.ModuleList([nn.Linear(3, 3) for _ in range(2)])

    def forward(self, x, n: int):
        futures = torch.jit.annotate(List[torch.jit.Future[Tensor]], [])
        for member in self.members:
            futures.append(torch.jit.fork(member, x))
        for i in range(n):
            futures.append(torch.jit._fork(scaled, x, by=float(i)))
        return torch.stack([torch.jit.wait(future) for future in futures]) + futures[0].wait()


@torch.jit.script_if_tracing
def first_rows(x, n: int):
    return x[:n]


@program((X, False), (X * 2, False))
class Marked(nn.Module):
    __constants__ = ["repeats"]
    __jit_unused_properties__ = ["width"]
    gain: torch.jit.Final[float]
    history: List[Tensor]

    def __init__(self):
        super().__init__()
        self.repeats, self.gain, self.history = 2, 0.5, []

    @property
    def width(self):
        return np.size(self.history)

    @torch.jit.unused
    @property
    def summary(self):
        return repr(self)

    @torch.jit.unused
    def debug(self, x):
        return through_numpy(x)

    @torch.jit.ignore(drop=False)
    def describe(self):
        return f"{len(self.history)} calls"

    with warnings.catch_warnings(action="ignore"):

        @torch.jit.ignore(drop=True)
        def plot(self, x):
            return through_numpy(x)

    @torch.jit.ignore
    def report(self):
        return np.stack(self.history)

    @torch.jit.export
    def count(self) -> int:
        return len(self.history)

    def forward(self, x, debug: bool):
        if debug:
            return self.debug(x) if x.dim() == 2 else self.plot(x)
        if not torch.jit.is_scripting() and torch.jit.is_tracing():
            x = x.clone()
        with torch.autograd.profiler.record_function("scaling"):
            for _ in range(self.repeats):
                x = x * self.gain
        self.history.append(x)
        return first_rows(x, self.count())


def through_numpy(x):
    return torch.from_numpy(np.sinc(x.numpy()))


@torch.jit.interface
class Activation(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        pass


@program((X, "tanh", 0), (X, "relu", 1))
class PickedAtRunTime(nn.Module):
    last: Activation

    def __init__(self):
        super().__init__()
        self.named = nn.ModuleDict({"tanh": nn.Tanh(), "relu": nn.ReLU()})
        self.listed = nn.ModuleList([nn.Sigmoid(), nn.Linear(3, 2)])
        self.last = nn.Softplus()

    def forward(self, x, name: str, index: int):
        first: Activation = self.named[name]
        second: Activation = self.listed[index]
        return self.last.forward(second.forward(first.forward(x)))


class State(NamedTuple):
    hidden: Tensor
    steps: int


@program((X, State(X, 1)), (X, State(X * 2, 5)))
def named_tuple_argument(x, state: State):
    return State(state.hidden + x, state.steps + 1)


class Direction(enum.Enum):
    UP = 1
    DOWN = 2


class Interval:
    def __init__(self, low: float, high: float):
        self.low, self.high = low, high

    def clamp(self, x):
        return x.clamp(self.low, self.high)


@program((X, 0.5), (X, 0.25))
def classes_and_enums(x, limit: float):
    direction = Direction.UP if limit > 0.3 else Direction.DOWN
    return Interval(-limit, limit).clamp(x) * direction.value


class Band(NamedTuple):
    interval: Interval
    gain: float

    def apply(self, x):
        return self.interval.clamp(x) * self.gain


@program((X, [Band(Interval(0.0, 0.5), 2.0), Band(Interval(-1.0, 0.0), 3.0)]), (X, []))
def objects_inside_an_argument(x, bands: List[Band]):
    for band in bands:
        x = x + band.apply(x)
    return x


@program((X,), (X, 2))
class Overloaded(nn.Module):
    @torch.jit._overload_method
    def step(self, x: Tensor) -> Tensor:
        pass

    @torch.jit._overload_method
    def step(self, x: int) -> int:  # noqa: F811
        pass

    def step(self, x):  # noqa: F811
        return x + 1

    def forward(self, x, n: int = 1):
        return self.step(x) * self.step(n)


@program((X,), (X,))
class SavesItsOwnState(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    @torch.jit.export
    def __getstate__(self):
        return self.calls, self.training

    @torch.jit.export
    def __setstate__(self, state: Tuple[int, bool]):
        self.calls = state[0]
        self.training = state[1]

    def forward(self, x):
        self.calls += 1
        return x * self.calls
