"""Code that was written for TorchScript: as it stands, and with `rushlight` in place of `torch.jit`."""

import copy
import importlib.util
import io
import pickle
import sys
import types
from pathlib import Path
from typing import Any, Dict, List, Optional, Tuple, Union

import pytest
import torch
from torch import Tensor, nn

import rushlight
from oracle import assert_same, check, reloaded, snapshot

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

SOURCE = Path(__file__).with_name("old_source.py").read_text()
NAMES = [part.split("\n")[1].split()[1].partition("(")[0] for part in SOURCE.split("\n@program")[1:]]
#: Newer versions of torch keep these only in the modules that define them.
DROPPED = {"fork": torch.jit._async, "wait": torch.jit._async, "interface": torch.jit._script}
X = torch.linspace(-1, 1, 6).view(2, 3)


@pytest.fixture(scope="module", params=["torch.jit", "rushlight"])
def old(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("old") / f"old_{request.param.replace('.', '_')}.py"
    path.write_text("import rushlight\n" + SOURCE.replace("torch.jit", request.param))
    specification = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(specification)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, path.stem, module)
        for name, home in DROPPED.items():
            patch.setattr(torch.jit, name, getattr(home, name), raising=False)
        specification.loader.exec_module(module)
        yield module


def fresh(make):
    torch.manual_seed(0)
    return make()


def results(program, calls):
    return [snapshot(program(*call)) for call in calls]


@pytest.mark.parametrize("name", NAMES)
def test_it_is_saved_with_no_example_and_matches_eager(old, name):
    make, calls = old.PROGRAMS[name]
    want = results(fresh(make), calls)
    assert_same(results(reloaded(rushlight.script(fresh(make))), calls), want)
    assert_same(results(rushlight.script(fresh(make)), calls), want)


def test_an_unused_body_that_cannot_be_compiled_is_an_error_only_if_reached(old):
    compiled = rushlight.script(old.Marked())
    loaded = reloaded(compiled)
    assert "is not reached" in rushlight.explain(loaded)
    with pytest.raises(RuntimeError, match="breaks an assumption"):
        loaded(X, True)
    with pytest.raises(rushlight.CompileError, match="through_numpy"):
        compiled(X, True)
    compiled(X, False)
    assert (compiled.count(), compiled.describe(), compiled.report().shape) == (1, "1 calls", (1, 2, 3))


@pytest.mark.parametrize("jit", [torch.jit, rushlight])
def test_ignored_and_unused_bodies_are_compiled(jit):
    class Checked(nn.Module):
        @jit.ignore
        def double(self, x):
            return x * 2

        @property
        @jit.unused
        def offset(self):
            return 3

        def forward(self, x):
            return x if jit.is_scripting() else self.double(x) + self.offset

    check(Checked(), X)


def test_functions_that_torch_has_dropped_still_compile(monkeypatch):
    for name in DROPPED:
        monkeypatch.delattr(torch.jit, name, raising=False)

    def forked(x):
        return torch.jit.wait(torch.jit.fork(torch.neg, x)), hasattr(torch.jit, "fork")

    assert_same(rushlight.script(forked)(X), (-X, False))
    with pytest.raises(AttributeError, match="spoon"):
        rushlight.script(lambda x: torch.jit.spoon(x))(X)


def test_futures():
    def chained(x):
        futures = [rushlight.fork(torch.mul, x, other=2).then(lambda done: done.value() + 1)]
        return torch.futures.wait_all(futures), futures[0].done()

    assert_same(rushlight.script(chained)(X), ([X * 2 + 1], True))
    assert rushlight.wait(torch._C.fork(abs, -2)) == 2


@pytest.mark.parametrize(
    "target, matching, others",
    [
        (List[int], [[], [1, 2]], [[1, 2.0], (1,), None]),
        (list[list[Tensor]], [[[X], []]], [[X], [[1]]]),
        (Dict[str, Optional[float]], [{"a": None, "b": 1.0}], [{1: 1.0}, {"a": "b"}]),
        (Tuple[int, Any], [(1, "a")], [(1,), ("a", 1), [1, 2]]),
        (tuple[int, ...], [(), (1, 2, 3)], [(1, None)]),
        (Union[List[int], List[str]], [[1], ["a"]], [None, [1, "a"]]),
        ((int | None, List), [1, None, [X]], [X, "a"]),
    ],
    ids=str,
)
def test_isinstance_looks_into_containers(target, matching, others):
    def test(value: Any):
        return rushlight.isinstance(value, target)

    for version in (test, reloaded(rushlight.script(test))):
        assert [version(one) for one in matching + others] == [True] * len(matching) + [False] * len(others)


@pytest.mark.parametrize("jit", [torch.jit, rushlight])
def test_an_attribute_can_be_set_in_a_loaded_file(jit):
    class Repeat(nn.Module):
        def __init__(self):
            super().__init__()
            self.times = jit.Attribute(2, int)
            self.names = jit.Attribute({}, Dict[str, int])
            self.shift = jit.Attribute(None, Optional[Tensor])
            self.gain = jit.Attribute(torch.tensor(2.0), Optional[Tensor])

        def forward(self, x):
            x = x if self.gain is None else x * self.gain
            x = x + self.shift if isinstance(self.shift, Tensor) else x
            return x.repeat(self.times, 1) + len(self.names)

    compiled = rushlight.script(Repeat())
    for version in (reloaded(compiled), compiled):
        assert_same(version(X), (X * 2).repeat(2, 1))
        version.times, version.names, version.shift, version.gain = 3, {"a": 1}, X[0], None
        assert_same(version(X), (X + X[0]).repeat(3, 1) + 1)


def test_types_that_torchscript_knew_with_no_import():
    def pool(x: "Tensor", size: torch._jit_internal.BroadcastingList2[int], device):
        # type: (Tensor, List[int], Optional[Device]) -> Tensor
        return nn.functional.avg_pool2d(x[None].to(device), size)

    loaded = reloaded(rushlight.script(pool))
    for call in [(X, 2, None), (X, [1, 3], torch.device("cpu"))]:
        assert_same(loaded(*call), pool(*call))


class Counter(rushlight.ScriptModule):
    def __init__(self):
        super().__init__()
        self.count = rushlight.Attribute(0, int)
        self.start = self.count

    @rushlight.script_method
    def forward(self, x):
        self.count += 1
        return x * self.count

    @rushlight.script_method
    def reset(self):
        self.count = self.start


def test_a_subclass_of_script_module_is_compiled():
    for counter in (Counter(), reloaded(Counter()), copy.deepcopy(Counter())):
        assert_same([counter(X), counter(X), counter.reset(), counter(X)], [X, X * 2, None, X])
        assert "self.count" in counter.code


def test_what_counts_as_a_script_module():
    plain = nn.Linear(3, 3).eval()
    scripted, function = rushlight.script(plain), rushlight.script(torch.neg)
    compiled = [
        scripted,
        rushlight.trace(plain, X),
        rushlight.freeze(scripted),
        reloaded(scripted),
        Counter(),
    ]
    assert all(isinstance(one, rushlight.ScriptModule) for one in compiled)
    assert not any(isinstance(one, rushlight.ScriptModule) for one in (plain, function))
    assert isinstance(function, rushlight.ScriptFunction) and not isinstance(scripted, Counter)


def test_script_takes_the_classes_that_torchscript_took(old):
    classes = types.SimpleNamespace(
        **{name: rushlight.script(getattr(old, name)) for name in ("State", "Direction", "Interval")}
    )

    def clamped(x, interval: classes.Interval, state: Optional[classes.State]):
        return interval.clamp(x if state is None else state.hidden) * classes.Direction.DOWN.value

    loaded = reloaded(rushlight.script(clamped))
    for call in [(X, old.Interval(0.0, 0.5), None), (X, old.Interval(-1.0, 0.0), old.State(X * 3, 1))]:
        assert_same(loaded(*call), clamped(*call))


def test_extra_files_are_filled_as_torch_fills_them(tmp_path):
    compiled, file = rushlight.script(nn.ReLU()), io.BytesIO()
    compiled.save(tmp_path / "m.rush", _extra_files={"a": "é", "b": b"\xff"})
    rushlight.save(compiled, file, _extra_files={"a": "é", "b": b"\xff"})
    assert file.getvalue() == (tmp_path / "m.rush").read_bytes()
    asked, nothing = {"a": "", "absent": "stale"}, {}
    for files in (asked, nothing):
        rushlight.load(tmp_path / "m.rush", map_location="cpu", _extra_files=files)
    assert (asked, nothing) == ({"a": "é".encode(), "absent": b""}, {})


class Coder(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(3, 2)

    def forward(self, x):
        return self.encode(x, 1).sum()

    def encode(self, x, times):
        return self.mix(x) * times


def test_trace_module_makes_entry_points_of_plain_methods():
    coder = Coder()
    traced = rushlight.trace_module(coder, {"forward": X, "encode": (X, 2)})
    for version in (traced, reloaded(traced), reloaded(pickle.loads(pickle.dumps(traced)))):
        assert_same([version(X[0]), version.encode(X, 3)], [coder(X[0]), coder.encode(X, 3)])
    with pytest.raises(AttributeError, match="decode"):
        rushlight.trace_module(coder, {"decode": X})


def test_optimize_for_inference_freezes():
    model = nn.Sequential(nn.Linear(3, 3), nn.Dropout())
    once = rushlight.optimize_for_inference(rushlight.script(model))
    with rushlight.optimized_execution(False):
        for frozen in (once, rushlight.optimize_for_inference(once)):
            assert_same(frozen(X), model[0](X).detach())
            assert not list(frozen.parameters())
