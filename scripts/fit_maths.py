"""Derives the constants of the vector maths, and prints src/codegen/cpu/maths/coefficients.h.

python scripts/fit_maths.py | clang-format-19 > src/codegen/cpu/maths/coefficients.h
"""

from collections.abc import Callable

import mpmath
from mpmath import mp, mpf, pi, sqrt

Function = Callable[[mpf], mpf]
SINGLE, DOUBLE = 24, 53
NODES = 120
mp.prec = 1400


def rounded(value: mpf, bits: int) -> mpf:
    with mp.workprec(bits):
        return +value


def fit(
    function: Function, weight: Function, ends: tuple[float, float], terms: int, bits: int
) -> tuple[list[mpf], mpf]:
    """Weighted least squares at Chebyshev nodes, with its worst error.

    The coefficients are rounded one at a time, and those that are left make up for it.
    """
    with mp.workprec(400):
        low, high = map(mpf, ends)
        nodes = [
            low + (high - low) * (1 - mpmath.cospi(mpf(2 * i + 1) / (2 * NODES))) / 2 for i in range(NODES)
        ]
        columns = [[weight(x) for x in nodes]]
        wanted = [function(x) * w for x, w in zip(nodes, columns[0], strict=True)]
        while len(columns) < terms:
            columns.append([c * x for c, x in zip(columns[-1], nodes, strict=True)])
        gram = mpmath.matrix([[mpmath.fdot(a, b) for a in columns] for b in columns])
        found = []
        for power in range(terms):
            right = mpmath.matrix([mpmath.fdot(column, wanted) for column in columns[power:]])
            found.append(rounded(mpmath.lu_solve(gram[power:, power:], right)[0], bits))
            wanted = [w - found[-1] * c for w, c in zip(wanted, columns[power], strict=True)]
        return found, max(map(abs, wanted))


def print_array(name: str, values: list[mpf]) -> None:
    print(f"inline constexpr double k{name}[] = {{{', '.join(repr(float(one)) for one in values)}}};")


def print_fit(
    name: str, function: Function, weight: Function, ends: tuple[float, float], terms: int, bits: int
) -> None:
    coefficients, error = fit(function, weight, ends, terms, bits)
    print(f"// Within 2^{float(mpmath.log(error, 2)):.1f}.")
    print_array(name, coefficients)


def print_odd(name: str, function: Function, end: float, single: int, double: int) -> None:
    for suffix, terms, bits in ("OfFloat", single, SINGLE), ("OfDouble", double, DOUBLE):
        print_fit(
            name + suffix,
            lambda z: (function(sqrt(z)) / sqrt(z) - 1) / z,
            lambda z: z * sqrt(z) / function(sqrt(z)),
            (0, end**2),
            terms,
            bits,
        )


def parts(value: mpf, *widths: int) -> list[mpf]:
    found: list[mpf] = []
    for bits in widths:
        found.append(rounded(value - sum(found), bits))
    return found


def main() -> None:
    print("#pragma once\n\n#include <cstdint>\n")
    print("// Written by scripts/fit_maths.py. Polynomials have their lowest power first.\n")
    print("namespace rushlight::codegen::maths {\n")

    # The nearest multiple of pi / 2 is found only roughly.
    eighth_turn = 1.02 * float(pi) / 4
    print("// --- (f(x) / x - 1) / x^2 in x^2: sin up to pi / 4, asin up to 1/2, and atan and sinh up to 1.")
    print_odd("Sin", mpmath.sin, eighth_turn, 3, 6)
    print_odd("Asin", mpmath.asin, 0.5, 5, 12)
    print_odd("Atan", mpmath.atan, 1, 9, 20)
    print_odd("Sinh", mpmath.sinh, 1, 4, 7)

    print("\n// --- (cos(x) - 1) / x^2 in x^2, up to pi / 4.")
    for name, terms, bits in ("CosOfFloat", 4, SINGLE), ("CosOfDouble", 7, DOUBLE):
        print_fit(
            name, lambda z: (mpmath.cos(sqrt(z)) - 1) / z, lambda z: z, (0, eighth_turn**2), terms, bits
        )

    print("\n// --- erf(x) / x - 1 in x^2 up to 1, and log(erfc(1 + t)) in t up to 5.")
    print_fit(
        "ErfNearZeroOfDouble", lambda z: mpmath.erf(sqrt(z)) / sqrt(z) - 1, lambda _: 1, (0, 1), 13, DOUBLE
    )
    print_fit(
        "LogErfcOfDouble",
        lambda t: mpmath.log(mpmath.erfc(1 + t)),
        lambda t: mpmath.erfc(1 + t),
        (0, 5),
        17,
        DOUBLE,
    )

    print(
        "\n// --- For pow, with L(s) = log((1 + s) / (1 - s)) and |s| <= 3 - sqrt(8): L(s) / (s log(2)) and"
    )
    print("// (L(s) - 2s - 2s^3 / 3) / s^5 in s^2, and (2^r - 1) / r for |r| <= 1/2.")
    squares = (0, float(3 - sqrt(8)) ** 2)

    def ratio(z: mpf) -> mpf:
        return 2 * mpmath.atanh(sqrt(z)) / sqrt(z)

    print_fit(
        "Log2Ratio", lambda z: ratio(z) / mpmath.ln2, lambda z: mpmath.ln2 / ratio(z), squares, 5, DOUBLE
    )
    print_fit("LogTail", lambda z: (ratio(z) - 2 - 2 * z / 3) / z**2, lambda z: z**2 / 2, squares, 8, DOUBLE)
    print_fit("Exp2", lambda r: (2**r - 1) / r, lambda r: r / 2**r, (-0.5, 0.5), 6, DOUBLE)

    print("\n// --- Constants as sums. A short part gives an exact product with a small integer.")
    for name, value in ("HalfPi", pi / 2), ("Log2OfE", 1 / mpmath.ln2), ("Log10OfE", 1 / mpmath.ln10):
        count = 3 if name == "HalfPi" else 2
        print_array(name + "InFloats", parts(value, *[SINGLE] * count))
        print_array(name + "InDoubles", parts(value, *[DOUBLE] * count))
    print_array("HalfPiInShortDoubles", parts(pi / 2, 33, 33, 33, DOUBLE))
    print_array("Log10Of2InShortFloats", parts(mpmath.log10(2), 15, SINGLE))
    print_array("Log10Of2InShortDoubles", parts(mpmath.log10(2), 40, DOUBLE))
    print_array("TwoThirds", parts(mpf(2) / 3, DOUBLE, DOUBLE))

    print("\n/// 2 / pi in base 2^32, with two digits before the point.")
    digits = [int(mpmath.ldexp(2 / pi, 32 * place)) % 2**32 for place in range(-1, 38)]
    print(f"inline constexpr uint32_t kTwoOverPi[] = {{{', '.join(f'{one:#010x}' for one in digits)}}};")
    print("\n}  // namespace rushlight::codegen::maths")


if __name__ == "__main__":
    main()
