"""`quantize` as it is called, and what can be done with its result."""

import copy
import io
import time

import pytest
import torch
from torch import nn

import rushlight
import standalone
from devices import CPU, DEVICE, HAS_DATA
from files import metadata
from machine_code import assert_same, assert_wholly_native
from quantizing.layers import LAYERS, WIDTH, Residual, Tied, error_of, layers_of, quantized, saved
from rushlight._common import progress

pytestmark = pytest.mark.usefixtures("no_grad")
TOKENS = torch.tensor([[3, 1, 4, 1, 5]])


@pytest.fixture
def compiled(monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "off")
    return rushlight.script(Tied().eval(), (TOKENS,))


def reloaded(module, **options):
    return rushlight.load(io.BytesIO(saved(module)), **options)


@pytest.mark.parametrize("name", ["tied by a view", "conv2d", "attention", "lstm", "subscript"])
def test_compiled_frozen_and_loaded_modules_give_the_same(name, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "off")
    make, make_input, _ = LAYERS[name]
    x = make_input()
    compiled = rushlight.script(make().eval(), (x,))
    frozen, want = rushlight.freeze(compiled), rushlight.quantize(compiled, "int8")
    for source in (frozen, reloaded(compiled), reloaded(frozen)):
        before, small = source(x), rushlight.quantize(source, "int8")
        assert_same(small(x), want(x), rtol=0, atol=0)
        assert_same(source(x), before, rtol=0, atol=0)
        assert [one.bytes for one in layers_of(small).values()] == [
            one.bytes for one in layers_of(want).values()
        ]


def test_weights_that_machine_code_has_packed_are_read_back(monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "always")
    frozen = rushlight.freeze(rushlight.script(Tied().eval(), (TOKENS,)))
    first = saved(rushlight.quantize(frozen, "int4"))
    frozen(TOKENS)
    small = rushlight.quantize(frozen, "int4")
    small(TOKENS)
    assert_wholly_native(small, 1)
    assert saved(small) == first


def test_a_preserved_attribute_stays_state(compiled):
    small = rushlight.quantize(rushlight.freeze(compiled, ["mix"]), "int8")
    assert [layer.precision for layer in layers_of(small).values()] == ["int8", "float32", "int8"]
    before = small(TOKENS)
    small.mix.weight.zero_()
    assert not small(TOKENS).equal(before)


@pytest.mark.parametrize(
    ("keep", "kept"),
    [
        (["mix"], ["mix"]),
        (("back.weight", "mix"), ["mix", "back"]),
        (["table"], ["table"]),
        (["table", "mix", "back"], ["table", "mix", "back"]),
    ],
)
@pytest.mark.parametrize(
    "source", [lambda one: one, reloaded, rushlight.freeze], ids=["compiled", "loaded", "frozen"]
)
def test_keep(compiled, source, keep, kept):
    small = rushlight.quantize(source(compiled), "int4", keep=keep)
    stayed = [layer for layer in rushlight.quantization_report(small) if layer.precision == "float32"]
    assert [(one.name, one.reason, one.error) for one in stayed] == [
        (one, "named in keep", 0) for one in kept
    ]
    assert (error_of(small(TOKENS), compiled(TOKENS)) < 1e-6) == (len(kept) == 3)


def test_a_tied_weight_is_kept_by_either_name(compiled):
    assert layers_of(rushlight.quantize(compiled, "int8", keep=["head"]))["table"].precision == "float32"


def test_keep_covers_the_submodules_of_one_and_their_inputs():
    x = torch.randn(1, 3, 8, 8)
    small = quantized(Residual(), (x,), "int8", keep=["blocks.1"], calibration=[(x,)])
    for name, layer in layers_of(small).items():
        is_kept = name.startswith("blocks.1.")
        assert (layer.precision == "float32") == is_kept
        assert (layer.activation_error is None) == (is_kept or name == "head")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"precision": "int3"}, ValueError, "'int8' or 'int4', not 'int3'"),
        ({"precision": torch.int8}, TypeError, "not torch.int8"),
        ({"keep": ["mixx"]}, ValueError, "cannot keep 'mixx'"),
        ({"keep": "mix"}, TypeError, r"write \['mix'\]"),
        ({"keep": [nn.ReLU()]}, TypeError, "takes names"),
        ({"calibration": []}, ValueError, "has no inputs"),
        ({"calibration": TOKENS}, TypeError, "iterable of argument tuples"),
        ({"calibration": [(TOKENS, 2)]}, TypeError, "argument"),
    ],
)
def test_wrong_arguments(compiled, arguments, error, message):
    with pytest.raises(error, match=message):
        rushlight.quantize(compiled, **({"precision": "int8"} | arguments))


def test_wrong_modules(compiled):
    with pytest.raises(TypeError, match="script"):
        rushlight.quantize(Tied().eval(), "int8")
    with pytest.raises(ValueError, match="quantized already"):
        rushlight.quantize(rushlight.quantize(compiled, "int8"), "int4")
    with pytest.raises(ValueError, match="meta device"):
        rushlight.quantize(reloaded(compiled, map_location="meta"), "int8")
    with pytest.raises(RuntimeError, match=r"call eval\(\) first"):
        rushlight.quantize(rushlight.script(Tied(), (TOKENS,)), "int8")
    with pytest.raises(TypeError, match="takes the module that"):
        rushlight.quantization_report(compiled)
    with pytest.warns(UserWarning, match="nothing was quantized"):
        quantized(nn.ReLU(), (TOKENS,), "int8")


def test_progress(compiled, monkeypatch, capsys):
    def calls():
        yield (TOKENS,)
        while "calibrating on input 1" not in capsys.readouterr().err:
            assert time.monotonic() < deadline
            time.sleep(0.01)

    monkeypatch.setattr(progress, "FIRST_REPORT", 0.01)
    monkeypatch.setattr(progress, "NEXT_REPORT", 0.01)
    deadline = time.monotonic() + 60
    rushlight.quantize(compiled, "int8", calibration=calls())


@pytest.mark.parametrize(
    ("precision", "version"), [("bfloat16", 1), ("float16", 1), ("int8", 2), ("int4", 2)]
)
def test_a_file_has_the_oldest_version_that_holds_it(compiled, precision, version):
    assert metadata(saved(rushlight.quantize(compiled, precision)))["rushlight.version"] == str(version)


@pytest.mark.parametrize("precision", ["float16", "int8", "int4"])
@pytest.mark.parametrize("make", [Tied, Residual])
def test_moving_and_casting(make, precision):
    x = TOKENS if make is Tied else torch.randn(2, 3, 8, 8)
    small = quantized(make(), (x,), precision, calibration=[(x,)])
    want = small(x)
    for moved in (copy.deepcopy(small).to(DEVICE), reloaded(small, map_location=DEVICE)):
        assert (moved.device, moved.dtype) == (DEVICE, torch.float32)
        rushlight.check_placement(moved, (x.to(DEVICE),))
        got = moved(x.to(DEVICE))
        assert (got.device, got.shape) == (DEVICE, want.shape)
        assert not HAS_DATA or error_of(got.to(CPU), want) < 2e-3
        if make is Residual:
            with pytest.raises(rushlight.PlacementError):
                rushlight.check_placement(moved, (x,))
    wide = copy.deepcopy(small).double()
    got = wide(x.double() if x.is_floating_point() else x)
    assert got.dtype == wide.dtype == torch.float64 and error_of(got, want) < 5e-3


class Writer(nn.Module):
    """Its weights are read in a loop whose turns depend on the data."""

    def __init__(self):
        super().__init__()
        self.model = Tied()

    def forward(self, tokens, count: int):
        for _ in range(count):
            tokens = torch.cat([tokens, self.model(tokens[:, -1:]).argmax(-1)], 1)
        return tokens


def test_a_loop_of_calls():
    native, interpreted = (
        quantized(module, (TOKENS, 2), "int8", mode=mode)
        for module in [Writer()]
        for mode in ("always", "off")
    )
    assert [layer.precision for layer in layers_of(native).values()] == ["int8"] * 3
    assert native(TOKENS, 6).equal(interpreted(TOKENS, 6))


@pytest.mark.parametrize(("precision", "share"), [("bfloat16", 0.55), ("int8", 0.3), ("int4", 0.2)])
def test_a_standalone_library_keeps_the_weights_packed(precision, share, tmp_path):
    module = nn.Sequential(nn.Embedding(512, WIDTH), nn.Linear(WIDTH, 512), nn.ReLU(), nn.Linear(512, 512))
    small = quantized(module, (TOKENS,), precision)
    rushlight.build(small, tmp_path, ["int64[1,n<=8]"], name="net", weights="outside")
    (weights,) = tmp_path.glob("*.weights")
    assert weights.stat().st_size < share * sum(one.nbytes for one in module.parameters())
    with standalone.Library(tmp_path).start() as model:
        model.use_weights(weights.read_bytes())
        assert error_of(model(TOKENS), small(TOKENS)) < 2e-3
