"""Archives written from text, so that these tests need no TorchScript."""

import io
import math
import zipfile

import pytest
import torch

import rushlight
from torchscript.archives import Object, archive, function_archive, old_entries, zipped


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_an_archive_of_pytorch_1_5(compression):
    files = {}
    module = rushlight.convert(zipped(old_entries(), compression), extra_files=files)
    halves, nothing = module(torch.tensor([-1.0, 1.0]), times=1)
    assert (halves.tolist(), halves.dtype, nothing) == ([1, 2], torch.int64, None)
    assert (module.calls, files) == (1, {"note.txt": b"kept"})
    assert [name for name, _ in module.named_parameters()] == ["gain", "inner.weight"]
    module.names = {"half": [-2]}
    assert module(torch.tensor([-1.0, 1.0]), 1)[0].tolist() == [-1, -2]
    with pytest.raises(RuntimeError, match="Exception"):
        module(torch.ones(1, 2))


def test_load_says_to_convert():
    with pytest.raises(rushlight.ArchiveError, match=r"rushlight\.convert"):
        rushlight.load(zipped(old_entries()))


@pytest.mark.parametrize(
    ("expression", "changed", "old", "new"),
    [
        ("torch.div(x, 2)", 4, [-3], [-3.5]),
        ("torch.div_(torch.to(x, 6), 2)", 4, [-3.5], [-3.5]),
        ("torch.full([1], 3)", 5, [3.0], [3]),
        ("torch.size(torch.linspace(0, 1))", 8, [100], None),
        ("torch.size(torch.logspace(0, 1, None))", 9, [100], None),
        ("torch.gelu(torch.zeros([1]))", 10, [0.0], [0.0]),
    ],
)
def test_the_version_decides_the_meaning(expression, changed, old, new):
    def run(version):
        result = rushlight.convert(
            function_archive("x: Tensor) -> Any", f"return {expression}", version=version)
        )(torch.tensor([-7]))
        return repr(result.tolist() if torch.is_tensor(result) else result)

    assert run(changed - 1) == repr(old)
    if new is None:
        with pytest.raises(rushlight.ArchiveError, match="space has no counterpart"):
            run(changed)
    else:
        assert run(changed) == repr(new)


def test_the_spellings_that_python_lacks():
    code = """
        class M(Module):
          __parameters__ = []
          lambda : float
          __annotations__["a b"] = str
          def forward(self: __torch__.M, from: int) -> Tuple[float, str, str, List[float]]:
            return (torch.mul(self.lambda, from), getattr(self, "a b"), "caf\\303\\251 from", [-inf, 1e-05])
    """
    module = rushlight.convert(archive(code, Object("M", {"lambda": 1.5, "a b": "text"})))
    assert module(**{"from": 2}) == (3.0, "text", "café from", [-math.inf, 1e-5])


def test_a_big_endian_archive():
    entries = old_entries()
    swapped = {
        name: torch.tensor(list(content), dtype=torch.uint8).view(-1, 4).flip(1).numpy().tobytes()
        for name, content in entries.items()
        if name.startswith(("data/", "constants/"))
    }
    module = rushlight.convert(zipped({**entries, **swapped, "byteorder": b"big"}))
    assert module.gain.tolist() == [2.0, 3.0]


def test_inference_mode_leaves_the_weights_trainable():
    with torch.inference_mode():
        module = rushlight.convert(zipped(old_entries()))
    assert module.gain.requires_grad and not module.gain.is_inference()


def test_a_submodule_method_that_the_root_never_calls_may_be_left_out():
    code = """
        class M(Module):
          inner : __torch__.Inner
          def forward(self: __torch__.M) -> int:
            return (self.inner).good()
        class Inner(Module):
          def good(self: __torch__.Inner) -> int:
            return 1
          def bad(self: __torch__.Inner) -> int:
            return ops.missing.thing()
    """
    with pytest.warns(UserWarning, match="inner.bad: the operator missing::thing"):
        module = rushlight.convert(archive(code, Object("M", {"inner": Object("Inner", {})})))
    assert (module(), module.inner.good(), hasattr(module.inner, "bad")) == (1, 1, False)


def test_what_it_takes_for_a_file(tmp_path):
    with pytest.raises(FileNotFoundError):
        rushlight.convert(tmp_path / "none.pt")
    with pytest.raises(TypeError, match="binary"):
        rushlight.convert(io.StringIO())
    with pytest.raises(TypeError, match="not int"):
        rushlight.convert(3)
