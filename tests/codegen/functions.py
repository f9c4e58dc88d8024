"""The functions of the vector maths: their error bounds, inputs that try them, and exact results."""

import itertools
import math

import mpmath
import numpy
import torch

# docs/speed.md states these.
UNITS_IN_LAST_PLACE = {
    name: bound
    for bound, names in [
        (0, "fmod floor ceil trunc round"),
        (1, "pow"),
        (1.5, "exp log log1p acos"),
        (2, "atan sinh cosh erf"),
        (2.5, "sin cos asin atan2 log2 log10"),
        (3, "expm1 tanh"),
        (4, "tan"),
    ]
    for name in names.split()
}
BINARY = ("pow", "fmod", "atan2")
NUMPY_NAMES = {"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "pow": "power"}


def edges(dtype):
    limits = torch.finfo(dtype)
    sizes = [
        0,
        limits.tiny * limits.eps,
        limits.tiny / 3,
        limits.tiny,
        limits.eps,
        0.5,
        1,
        1.5,
        2,
        2.5,
        3,
        10,
    ]
    sizes += [1 - limits.eps / 2, 1 + limits.eps, 1 / limits.eps - 0.5, 1 / limits.eps + 1, 2 / limits.eps]
    sizes += [math.log(limits.max) + 0.6, limits.max, math.inf, math.nan]
    return torch.tensor([sign * size for size in sizes for sign in (1.0, -1.0)], dtype=dtype)


def samples(name, dtype, count):
    """The operands: floats of every exponent, many more of ordinary size, and those that are hard for it."""
    torch.manual_seed(0)

    def spread():
        bits = torch.randint(-(2**63), 2**63 - 1, (count,)).view(dtype)[:count]
        return torch.cat([bits, *(torch.randn(count, dtype=dtype) * scale for scale in (0.3, 2, 40, 400))])

    if name not in BINARY:
        turns = torch.cat([torch.arange(count // 2), (2 ** (torch.rand(count).double() * 50)).long()])
        # The floats that come closest to a multiple of pi / 2.
        closest = 6381956970095103 * 2.0**797 if dtype == torch.float64 else 16367173 * 2.0**72
        angles = torch.cat([turns.double() * (math.pi / 2), torch.tensor([closest], dtype=torch.float64)])
        return (
            torch.cat([spread(), edges(dtype), angles.to(dtype), torch.rand(count, dtype=dtype) * 2 - 1]),
        )
    x, y = torch.cartesian_prod(edges(dtype), edges(dtype)).unbind(1)
    bases = torch.rand(count, dtype=dtype) * 2
    # Powers all over the range, which magnify the error of a logarithm.
    exponents = (torch.rand(count, dtype=dtype) * 2.3 - 1.2) * math.log(torch.finfo(dtype).max) / bases.log()
    return (
        torch.cat([x, bases, spread(), spread(), spread()]),
        torch.cat([y, exponents, spread(), spread().flip(0), spread().round()]),
    )


def exact_result(name, operands):
    """In at least 64 bits."""
    wide = [operand.numpy().astype(numpy.longdouble) for operand in operands]
    assert numpy.finfo(numpy.longdouble).nmant >= 63
    if name != "erf":
        return getattr(numpy, NUMPY_NAMES.get(name, name))(*wide)
    exact = operands[0].double().erf().numpy().astype(numpy.longdouble)
    if operands[0].dtype == torch.float64:
        with mpmath.workprec(80):
            for i in numpy.flatnonzero((abs(wide[0]) > 1e-200) & (abs(wide[0]) < 7)):
                exact[i] += float(mpmath.erf(float(wide[0][i])) - float(exact[i]))
    return exact


@numpy.errstate(all="ignore")
def worst_error(name, operands, got):
    """In units in the last place. NaNs, infinities and signs must be right."""
    got, exact = got.numpy(), exact_result(name, operands)
    rounded = exact.astype(got.dtype)
    wrong = numpy.where(
        numpy.isnan(rounded),
        ~numpy.isnan(got),
        (numpy.signbit(got) != numpy.signbit(rounded)) | (numpy.isfinite(got) != numpy.isfinite(rounded)),
    )
    assert not wrong.any(), (name, [one.numpy()[wrong][:5] for one in operands], got[wrong][:5])
    finite = numpy.isfinite(rounded)
    unit = numpy.spacing(numpy.minimum(abs(rounded), numpy.finfo(got.dtype).max * 0.75))
    return float((abs(got - exact) / unit)[finite].max())


def exact_cases(dtype):
    """Operands whose results are floats, and which people rely on getting exactly."""
    digits = 24 if dtype == torch.float32 else 53
    powers = [(b, e) for b, e in itertools.product(range(-40, 200), range(30)) if abs(b) ** e < 2**digits]
    tens = [n for n in range(23) if 5**n < 2**digits]
    cases = {
        "pow": [(b, e, b**e) for b, e in powers] + [(b * b, 0.5, b) for b in range(2000)],
        "log2": [(2.0**n, n) for n in range(-149, 128)],
        "log10": [(10.0**n, n) for n in tens],
        "cos": [(0, 1), (math.pi, -1), (2 * math.pi, 1)],
        "sin": [(0, 0), (math.pi / 2, 1)],
        "cosh": [(0, 1)],
        "acos": [(1, 0), (0, math.pi / 2), (-1, math.pi)],
        "asin": [(1, math.pi / 2)],
        "atan2": [(1, 0, math.pi / 2), (0, -1, math.pi)],
    }
    return {
        name: torch.tensor(rows, dtype=torch.float64).to(dtype).T.contiguous() for name, rows in cases.items()
    }
