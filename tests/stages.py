"""Takes a few lines of IR through the compiler's stages, with `rushlight-opt`."""

import re

from programs import opt


def ir_of(parameters, body):
    """A function with this body. A literal in braces, such as `{-1}`, stands for a constant."""
    literals = list(dict.fromkeys(re.findall(r"\{([^{}\s]+)\}", body)))
    constants = "".join(f"%k{i} = core::constant[value={one}]\n" for i, one in enumerate(literals))
    body = re.sub(r"\{([^{}\s]+)\}", lambda found: f"%k{literals.index(found[1])}", body)
    return f"function @f({', '.join('%' + name for name in parameters)}) {{\n{constants}{body}\n}}"


def stage(last, body, *flags, **signature):
    """The text after stage `last`, for AVX2. Each keyword is a parameter, with its form."""
    inputs = [word for form in signature.values() for word in ("--input", form)]
    return opt(ir_of(signature, body), "--stop-after", last, "--vectors", "avx2", *inputs, *flags)


def main_of(primitives):
    """The lines after the prologue and the guards."""
    return [line.strip() for line in primitives.partition("} guards(")[2].splitlines()[1:-1]]


def names_in(primitives):
    """Those of the primitives after the prologue, in order."""
    return [found[1] for line in main_of(primitives) if (found := re.search(r"(\w+)\(", line))]


def lines_of(text, first_word):
    return [line.strip() for line in text.splitlines() if line.split()[:1] == [first_word]]
