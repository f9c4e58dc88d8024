"""Each restated operator beside TorchScript's own."""

import itertools
import math

import pytest
import torch

from torchscript import peer
from torchscript.archives import function_archive
from torchscript.peer import pytestmark  # noqa: F401

INTS = [0, 1, -1, 2, 7, -7, 40]
FLOATS = [0.0, 0.1, -0.5, 1.0, 2.5, -3.5, 1e-20, 800.0, 3e12, math.inf, math.nan]
X = torch.arange(12.0).reshape(3, 4) - 4


def check_each(expressions, signature, calls, version=10):
    """Expressions are spelled as in an archive, and separated by semicolons."""
    for expression in filter(str.strip, expressions.split(";")):
        file = function_archive(f"{signature}) -> Any", f"return {expression.strip()}", version=version)
        original, converted = peer.both(file)
        assert any(not isinstance(peer.outcome(original, call), Exception) for call in calls), expression
        for call in calls:
            try:
                peer.compare(converted, original, call)
            except AssertionError as error:
                raise AssertionError(f"{expression.strip()} on {call}") from error


def calls_of(names, arguments):
    return "".join(f"{'' if '.' in name else 'torch.'}{name}({arguments});" for name in names.split())


@pytest.mark.parametrize(("first", "second"), list(itertools.product(["int", "float"], repeat=2)))
def test_arithmetic(first, second):
    values = {"int": [0, -1, 2, -7], "float": [0.0, -0.5, 800.0, math.inf, math.nan]}
    names = "add sub mul div floordiv remainder pow fmod eq ne lt le gt ge atan2 copysign mathremainder"
    names += " ops.prim.min ops.prim.max"
    calls = list(itertools.product(values[first], values[second]))
    # An integer remainder by zero crashes TorchScript.
    calls = [(a, b) for a, b in calls if b or "float" in (first, second)]
    check_each(calls_of(names, "a, b"), f"a: {first}, b: {second}", calls)


def test_integers():
    pairs = list(itertools.product(INTS, repeat=2))
    check_each(calls_of("__and__ __or__ __xor__ gcd divmod", "a, b"), "a: int, b: int", pairs)
    check_each("torch.__range_length(a, 5, b); torch.__derive_index(a, 5, b)", "a: int, b: int", pairs)
    check_each(calls_of("__round_to_zero_floordiv", "a, b"), "a: int, b: int", [(7, -2), (-7, 2), (7, 2)])
    check_each(calls_of("__lshift__ __rshift__", "a, 3"), "a: int", [(a,) for a in INTS])
    names = "bin oct hex neg ops.prim.abs ops.prim.NumToTensor round floor tensor"
    check_each(calls_of(names, "a") + "bool(a); float(a); str(a)", "a: int", [(a,) for a in INTS])


def test_functions_of_a_float():
    names = (
        "sqrt log log10 log1p exp expm1 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc"
    )
    names += " fabs degrees radians lgamma round neg isnan isinf isfinite ops.prim.abs frexp modf"
    names += " ops.prim.NumToTensor tensor as_tensor"
    check_each(
        calls_of(names, "a") + "bool(a); str(a); str(-a if a == a else a)", "a: float", [(a,) for a in FLOATS]
    )
    finite = [(a,) for a in FLOATS[1:-2]]
    check_each(calls_of("floor ceil", "a") + "int(a); torch.log(a, 2); torch.ldexp(a, 3)", "a: float", finite)


def test_complex_numbers():
    names = "sqrt exp log sin tanh neg angle isnan ops.prim.abs"
    check_each(
        calls_of(names, "a") + "-2.j; a * 2 + (1.+2.j); a / a; torch.pow(a, 2.)", "a: complex", [(1 - 2j,)]
    )


def test_numbers_whose_type_only_the_data_tells():
    expressions = calls_of("add mul div floordiv remainder lt ops.prim.max", "torch.item(x), torch.item(y)")
    values = [torch.tensor(7), torch.tensor(-2), torch.tensor(2.5)]
    check_each(
        expressions + "str(torch.item(x))", "x: Tensor, y: Tensor", list(itertools.product(values, values))
    )


def test_lists():
    expressions = """
        a[i]; torch.slice(a, i); torch.slice(a, 0, 9223372036854775807, 2); torch.slice(a, None, i, -1);
        torch.add(a, [i]); torch.mul(a, i + 1); torch.eq(a, [3, 1, 2]); torch.ne(a, [1]);
        torch.__contains__(a, i); torch.count(a, i); torch.index(a, i); sorted(a); torch.sum(a);
        torch.any(a); torch.all(a); ops.prim.min(a); ops.prim.max(a, [3, 2]); str(a); torch.len(a);
        torch.list(a); torch.tensor(a); (torch.append(a, i), a)[1]; (torch.extend(a, [i]), a)[1];
        (torch.insert(a, i, 9), a)[1]; (torch.pop(a, i), a); (torch.remove(a, i), a)[1];
        (torch.reverse(a), a)[1]; (torch.sort(a, True), a)[1]; (torch._set_item(a, i, 9), a)[1];
        (torch.Delete(a, i), a)[1]; (torch.add_(a, [i]), a); (torch.clear(a), a)[1]
    """
    check_each(
        expressions, "a: List[int], i: int", list(itertools.product([[3, 1, 2], [0], []], [-1, 0, 1, 5]))
    )


def test_dicts():
    expressions = """
        d[k]; torch.keys(d); torch.values(d); torch.items(d); torch.get(d, k); torch.get(d, k, 9.5); str(d);
        torch.__contains__(d, k); (torch.pop(d, k), d); (torch.pop(d, k, 0.), d); (torch.popitem(d), d);
        (torch.setdefault(d, k, 1.), d); (torch._set_item(d, k, 4.), d)[1]; (torch.Delete(d, k), d)[1];
        (torch.update(d, {k: 0.}), d)[1]; torch.copy(d); torch.dict([(k, 1)]); torch.len(d)
    """
    check_each(
        expressions, "d: Dict[str, float], k: str", list(itertools.product([{"b": 1.0, "a": 0.1}, {}], "ac"))
    )


def test_strings():
    names = (
        "upper lower capitalize title swapcase isalnum isalpha isdigit isdecimal isnumeric islower isupper"
    )
    names += (
        " isspace istitle isprintable isidentifier strip lstrip rstrip split splitlines expandtabs list len"
    )
    texts = [("Ab cd",), ("  a\tb\n",), ("A1",), ("12",), ("-3",), ("a,b,,a",), ("ab",), ("",)]
    expressions = calls_of(names, "s")
    expressions += calls_of(
        "find rfind index count startswith endswith split rsplit partition rpartition", 's, "a"'
    )
    expressions += calls_of("add eq lt ge strip", 's, "ab"') + calls_of("ljust rjust center zfill", "s, 5")
    expressions += """
        torch.find(s, "b", 0, -2); torch.replace(s, "a", "xy"); torch.join(s, ["1", "2"]); s[1]; int(s);
        float(s); torch.slice(s, 1, -1); torch.split(s, ",", 1); torch.ord(s[0]);
        torch.format(torch.add(s, "{}"), 1.)
    """
    check_each(expressions, "s: str", texts)


def test_text():
    expressions = """
        torch.format("{} and {} {x}", n, [1.5, 2.]); str((n, "a", None, True)); str((n,)); str(["a", "b"]);
        torch.percentFormat("%d%% %s %f", (3, 2., 0.125)); str(torch.device("cpu"))
    """
    check_each(expressions, "n: Optional[float]", [(None,), (2.0,)])


def test_tensors():
    flags = (
        "dtype layout device is_cuda is_cpu is_sparse is_vulkan requires_grad data grad abs itemsize nbytes"
    )
    expressions = calls_of(" ".join(f"ops.prim.{flag}" for flag in flags.split()), "x")
    expressions += calls_of("size stride dim numel len element_size storage_offset is_contiguous cpu mT", "x")
    expressions += """
        torch.to(x, 7); torch.to(x, torch.device("cpu"), 4); torch.to(x, torch.ones([1], dtype=5));
        torch.to(x, dtype=3, layout=0, device=torch.device("cpu")); torch.to(x, None); torch.to(x, n);
        torch.to(x, ops.prim.dtype(torch.gt(x, 0))); torch.zeros([2], dtype=n); torch.result_type(x, 1.5);
        torch.contiguous(torch.t(x), memory_format=0); torch.add(x, 1, 2); torch.sub(x, x, alpha=2);
        torch.index(x, annotate(List[Optional[Tensor]], [None, torch.tensor([0, 2])]));
        torch.split(x, [1, 2]); torch.index(x, [torch.tensor(1)]); torch.copy_(x, 2); torch.chunk(x, 2, -1);
        torch.sum(x, 1); annotate(List[List[float]], torch.to(x, 7).tolist()); int(torch.sum(x));
        annotate(float, torch.max(x)); torch.narrow(x, 0, annotate(int, torch.tensor(1)), 1);
        torch.mul(x, annotate(number, torch.tensor(2))); torch.tensor([[1.5], [2.]], dtype=n);
        torch.as_tensor([1.5]); torch.as_tensor(x, dtype=n); torch.std(x, False);
        torch._infer_size([3, 1], torch.size(x)); torch.randint(0, 5, [3], dtype=None);
        torch.randperm(4, dtype=None); torch.rand([2]);
        torch.histogramdd(torch.to(x, 6), torch.mul([2], torch.size(x, 1)));
        torch.floor_divide(x, 3); torch.norm(x, 2, [1]);
        torch.where(torch.gt(x, 0))
    """
    check_each(expressions, "x: Tensor, n: Optional[int]", [(X, None), (X.t().long(), 7), (X, 11)])


def test_interpolation():
    expressions = """
        torch.__interpolate(x, 5, None, "nearest", None);
        torch.__interpolate(x, [5, 3], None, "bilinear", True);
        torch.__interpolate(x, None, 1.7, "bilinear", False);
        torch.__interpolate(x, None, [2., 1.7], "nearest");
        torch.__interpolate(x, None, 1.7, "bicubic", False, True); torch.__interpolate(x, 2, None, "area");
        torch.__interpolate(x, None, 1.7, "bilinear", False, False);
        torch.__interpolate(torch.select(x, 0, 0), 7, None, "linear"); torch.__upsample_nearest(x, None, 2);
        torch.__upsample_bilinear(x, [5, 6]); torch.__upsample(x, None, 2)
    """
    check_each(expressions, "x: Tensor", [(X[None, None],)])


@pytest.mark.parametrize("version", range(3, 11))
def test_operators_whose_meaning_changed(version):
    expressions = """
        torch.div(x, 3); torch.div(x, 3.); torch.div(x, torch.tensor(-3)); torch.div(x, torch.tensor(3.));
        torch.div_(x, 3); torch.div(x, x, out=torch.empty_like(x)); torch.div(x, 3, rounding_mode="floor");
        torch.div(7, 2); torch.full([2], 3); torch.full([2], True); torch.full([2], 3, dtype=4);
        torch.linspace(0, 1, 3); torch.logspace(0, 1, 3, 2.); torch.gelu(torch.to(x, 6))
    """
    expressions += ";torch.linspace(0, 1); torch.linspace(0, 1, None, out=torch.empty([0]))" * (version < 8)
    expressions += ";torch.logspace(0, 1); torch.logspace(0, 1, None, 2., dtype=7)" * (version < 9)
    check_each(expressions, "x: Tensor", [(X + 20,), (X.long() - 20,)], version)
