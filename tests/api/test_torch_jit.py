import copy
import io
import pickle
import warnings
import zlib
from typing import NamedTuple
from unittest import mock

import pytest
import torch
from torch import nn

import rushlight
from oracle import reloaded
from rushlight import _core
from rushlight._api import torch_jit

pytestmark = pytest.mark.filterwarnings("error")
X = torch.tensor([[1.0, -2.0, 3.0]])


@pytest.fixture(autouse=True)
def replaced():
    with mock.patch.dict(vars(torch.jit), __all__=list(torch.jit.__all__)):
        rushlight.replace_torch_jit()
        yield


@pytest.fixture
def compilations():
    with mock.patch.object(_core, "compile", wraps=_core.compile) as spy:
        yield spy


def twice(x):
    return x * 2


def digest(x):
    """zlib is written in C."""
    return x + zlib.crc32(str(x.tolist()).encode()) % 7


class Net(nn.Module):
    def __init__(self, finish=twice):
        super().__init__()
        self.mix, self.finish = nn.Linear(3, 3), finish

    def forward(self, x):
        return self.finish(self.mix(x))

    def bias_times(self, n):
        return self.mix.bias * n


def warnings_of(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        action()
    return caught


def test_a_second_call_changes_nothing():
    before = dict(vars(torch.jit), __all__=list(torch.jit.__all__))
    rushlight.replace_torch_jit()
    assert vars(torch.jit) == before


def test_a_torch_with_none_of_the_names_gets_them_all():
    names = set(torch.jit.__all__) - {"CompilationUnit", "export_opnames"}
    assert names > {"script", "trace", "fork", "wait", "script_method", "interface", "set_fusion_strategy"}
    for name in names:
        delattr(torch.jit, name)
    rushlight.replace_torch_jit()
    assert [name for name in names if not hasattr(torch.jit, name)] == []
    with torch.jit.fuser("none"), torch.jit.optimized_execution(False):
        assert torch.jit.wait(torch.jit.fork(twice, 2)) == 4


def test_nothing_is_compiled_until_it_is_called(compilations):
    net = Net()
    made = [torch.jit.script(net), torch.jit.trace(net, X), torch.jit.trace(net.forward, (X,))]
    made += [torch.jit.trace_module(net, {"forward": X}), torch.jit.script(net, example_inputs=[(X,)])]
    function = torch.jit.script(twice)
    assert compilations.call_count == 0
    for module in made * 2:
        torch.testing.assert_close(module(X), net(X))
        assert isinstance(module, torch.jit.ScriptModule) and isinstance(module, rushlight.ScriptModule)
    assert function(X).equal(X * 2) and isinstance(function, torch.jit.ScriptFunction)
    assert compilations.call_count == len(made) + 1
    assert not isinstance(net, torch.jit.ScriptModule) and not isinstance(twice, torch.jit.ScriptFunction)


def test_classes_and_containers_are_left_as_they_are():
    class Pair(NamedTuple):
        a: int

    class Box:
        def get(self):
            return 1

    method, items = Box.get, {"a": 1}
    assert [torch.jit.script(one) for one in (Pair, Box, items)] == [Pair, Box, items]
    assert Box.get is method


def test_a_scripted_function_in_a_class_takes_no_self():
    class Holder(nn.Module):
        helper = torch.jit.script(twice)

        def forward(self, x):
            return self.helper(x)

    assert Holder()(X).equal(X * 2) and reloaded(rushlight.script(Holder()))(X).equal(X * 2)


@pytest.mark.parametrize("make", ["script", "trace", "freeze"])
def test_what_cannot_be_compiled_runs_as_python_with_one_warning(make):
    net, results = Net(digest).eval(), []
    module = torch.jit.trace(net, X) if make == "trace" else torch.jit.script(net)
    module = torch.jit.freeze(module) if make == "freeze" else module
    [warning] = warnings_of(lambda: results.extend(module(X * n) for n in (1, 2, 3)))
    assert "runs Net.forward as Python" in str(warning.message) and "zlib.crc32" in str(warning.message)
    assert warning.filename == __file__
    torch.testing.assert_close(results, [net(X * n) for n in (1, 2, 3)])
    with pytest.raises(rushlight.CompileError):
        torch.jit.save(module, io.BytesIO())


def test_a_function_with_no_source_runs_as_python():
    function = torch.jit.script(eval("lambda x: x + 1"))
    assert len(warnings_of(lambda: [function(X), function(X)])) == 1
    assert function(X).equal(X + 1)


def test_a_path_that_was_not_compiled_is_taken_in_python():
    function = torch.jit.script(lambda x: digest(x) if x.sum() > 5 else -x)
    assert function(X).equal(-X)
    with pytest.warns(UserWarning, match="as Python"):
        assert function(X * 9).equal(digest(X * 9))


def writes_then_strays(x):
    x.add_(1)
    return digest(x) if x.sum() > 9 else x


def draws_then_strays(x):
    x = x + torch.rand(3)
    return digest(x) if x.sum() > 9 else x


def strays_on_a_later_turn(x):
    for _ in range(len(x[0])):
        if x.sum() > 20:
            return digest(x)
        x += 1
    return x


@pytest.mark.parametrize("plain", [writes_then_strays, draws_then_strays, strays_on_a_later_turn])
def test_no_effect_happens_twice(plain):
    def observe(function):
        torch.manual_seed(0)
        return [(function(x), x, torch.rand(1)) for x in (X.clone(), X * 9)]

    with pytest.warns(UserWarning, match="as Python") as caught:
        torch.testing.assert_close(observe(torch.jit.script(plain)), observe(plain))
    assert len(caught) == 1


def test_errors_are_pythons_own_and_give_no_warning():
    def checked(x):
        if x.sum() < 0:
            raise ValueError("negative")
        return x

    function = torch.jit.script(checked)
    with pytest.raises(ValueError, match="negative"):
        function(-X)
    with pytest.raises(TypeError, match="positional argument"):
        function(X, X)
    assert function(X) is X


def test_compiling_again_and_again_ends():
    function = torch.jit.script(lambda x, f: f(x))

    def call_with_new_functions():
        for n in range(40):
            assert function(X, lambda x, n=n: x + n).equal(X + n)

    assert len(warnings_of(call_with_new_functions)) == 1


def test_torch_still_scripts_its_own_derivative_rules():
    with warnings.catch_warnings(action="ignore"):
        _, slope = torch.func.jvp(lambda x: torch.nn.functional.logsigmoid(x).trace(), (X,), (X,))
    torch.testing.assert_close(slope, torch.sigmoid(-X[0, 0]))


def test_torchs_own_calls_reach_torchscript_where_it_is_still_there():
    theirs = mock.Mock()
    with mock.patch.dict(torch_jit._THEIRS, script=theirs):
        scope = {"__name__": "torch.inner", "torch": torch, "twice": twice}
        assert eval("torch.jit.script(twice)", scope) is theirs.return_value
        assert isinstance(torch.jit.script(twice), rushlight.ScriptFunction)


def test_fx_traces_through():
    function = torch.jit.script(twice)
    assert torch.fx.symbolic_trace(lambda x: function(x) + 1)(X).equal(X * 2 + 1)


def test_rushlights_own_script_never_runs_python():
    for lenient in (torch.jit.script(digest), torch.jit.script(Net(digest)), Net(torch.jit.script(digest))):
        with pytest.raises(rushlight.CompileError, match="crc32"):
            rushlight.script(lenient)(X)


@pytest.mark.parametrize("finish", [twice, digest])
def test_a_subclass_of_script_module(finish):
    class Old(torch.jit.ScriptModule):
        def __init__(self):
            super().__init__()
            self.calls = torch.jit.Attribute(0, int)
            self.register_buffer("shift", torch.ones(3), persistent=False)

        @torch.jit.script_method
        def forward(self, x):
            self.calls += 1
            return finish(x) + self.shift

        @torch.jit.script_method
        def count(self):
            return self.calls

    old, results = Old(), []

    def call_with_and_without_a_hook():
        results.append(old(X))
        old.register_forward_hook(lambda module, args, result: -result)
        results.extend([-old(X), old.forward(X)])

    assert len(warnings_of(call_with_and_without_a_hook)) == (finish is digest)
    assert all(one.equal(finish(X) + 1) for one in results) and old.count() == 3
    assert isinstance(old, Old) and not isinstance(torch.jit.script(Net()), Old)


def outer_model():
    graph = torch.fx.symbolic_trace(nn.Linear(3, 3))
    frozen = torch.jit.freeze(torch.jit.script(Net().eval()))
    parts = [torch.jit.script(Net()), torch.jit.trace(Net(), X), torch.jit.script(graph), frozen]
    return nn.Sequential(*parts, Net(torch.jit.script(twice)))


def through_torch_save(model):
    file = io.BytesIO()
    torch.save(model, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model)), through_torch_save]
)
def test_parts_of_a_larger_model_are_copied_and_compiled_with_it(duplicate):
    model = outer_model()
    want = model(X)
    twin = duplicate(model)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.zero_()
    assert all(isinstance(part, torch.jit.ScriptModule) for part in twin[:4])
    assert twin[0]._rushlight_unit.may_run_python
    for version in (twin, rushlight.script(twin), reloaded(rushlight.script(twin))):
        torch.testing.assert_close(version(X), want)


def test_state_dicts_and_functional_calls_are_the_plain_modules():
    plain, scripted = Net(), torch.jit.script(Net())
    torch.testing.assert_close(torch.func.functional_call(scripted, plain.state_dict(), X), plain(X))
    scripted.load_state_dict(plain.state_dict())
    torch.testing.assert_close(scripted.state_dict(), plain.state_dict())
    torch.testing.assert_close(scripted(X), plain(X))


def test_compiled_code_may_script_and_ask_about_classes():
    part = torch.jit.script(Net())

    def program(x):
        return torch.jit.script(twice)(x) if isinstance(part, torch.jit.ScriptModule) else x

    assert rushlight.script(program)(X).equal(X * 2)


def test_a_trace_is_saved_for_its_examples(tmp_path):
    net = Net()
    traced = torch.jit.trace_module(net, {"forward": (X,), "bias_times": (2,)})
    torch.jit.save(traced, tmp_path / "net.pt", _extra_files={"note": "a"})
    files = {"note": ""}
    loaded = torch.jit.load(tmp_path / "net.pt", "cpu", files)
    torch.testing.assert_close([loaded(X), loaded.bias_times(3)], [net(X), net.bias_times(3)])
    assert files == {"note": b"a"} and isinstance(loaded, torch.jit.RecursiveScriptModule)


def test_freezing_takes_a_snapshot():
    net = Net()
    with pytest.raises(RuntimeError, match="eval"):
        torch.jit.freeze(torch.jit.script(net))
    frozen, want = torch.jit.optimize_for_inference(torch.jit.script(net)), net(X)
    nn.init.zeros_(net.mix.weight)
    torch.testing.assert_close(frozen(X), want)
    assert list(frozen.parameters()) == []


def test_torchscripts_own_modules_and_files(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        theirs = pytest.importorskip("torch.jit._script").script(nn.Linear(3, 2))
    assert isinstance(theirs, torch.jit.ScriptModule) and torch.jit.script(theirs) is theirs
    theirs.save(str(tmp_path / "old.rush"))
    torch.jit.save(theirs, tmp_path / "new.pt")
    for path in (tmp_path / "old.rush", tmp_path / "new.pt"):
        for source in (path, io.BytesIO(path.read_bytes())):
            torch.testing.assert_close(torch.jit.load(source)(X), theirs(X))
    with pytest.raises(ValueError, match="no file"):
        torch.jit.load(tmp_path / "absent.pt")
    with pytest.raises(rushlight.ArchiveError):
        torch.jit.load(io.BytesIO(b"neither kind of file"))
