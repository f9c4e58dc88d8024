"""The product declares CUDA's functions and constants itself. They must be those of NVIDIA's headers."""

import re
import subprocess

import pytest

from gpu.emulation.library import from_nvidia
from programs import ROOT

HEADERS = [from_nvidia(f"include/{name}") for name in ("cuda.h", "nvrtc.h")]
pytestmark = [pytest.mark.quick, pytest.mark.skipif(None in HEADERS, reason="it needs NVIDIA's headers")]

SOURCES = [*ROOT.glob("src/jit/gpu/*.*"), *ROOT.glob("src/codegen/gpu/nvrtc.*")]
TEXT = "".join(path.read_text() for path in SOURCES)

# A handle is a pointer to a struct that is not defined, an enumeration an int, and the results are ints.
CHECKS = """
#include <cstdint>
#include <type_traits>
using Handle = void*;
template <class Ours, class Theirs> constexpr bool is_alike() {
  using Plain = std::remove_cv_t<Theirs>;
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Plain>)
    return std::is_class_v<std::remove_pointer_t<Plain>>
        ? std::is_same_v<Ours, Handle>
        : is_alike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Plain>>();
  else if constexpr (std::is_integral_v<Ours> && (std::is_integral_v<Plain> || std::is_enum_v<Plain>))
    return sizeof(Ours) == sizeof(Plain);
  else
    return std::is_same_v<std::remove_cv_t<Ours>, Plain>;
}
template <class... Ours, class Result, class... Theirs> constexpr bool takes(Result (*)(Theirs...)) {
  return is_alike<int, Result>() && (is_alike<Ours, Theirs>() && ...);
}
"""


def complaints(assertions):
    includes = "".join(f'#include "{header}"\n' for header in HEADERS)
    source = includes + CHECKS + "".join(f"static_assert({one});\n" for one in assertions)
    command = ["g++", "-std=c++20", "-fsyntax-only", "-xc++", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True).stderr


def test_prototypes():
    imported = re.findall(r'Imported<([^>]*)>\s*\w*[({]\w+,\s*"(\w+)"', TEXT)
    assert {name for _, name in imported} >= set(re.findall(r'"(cu[A-Z]\w+|nvrtcCompileProgram)"', TEXT))
    assert not complaints(f"takes<{parameters}>({name})" for parameters, name in imported)
    assert "static assertion failed" in complaints(
        ["takes<void*, int, size_t, Handle>(cuMemcpyDtoHAsync_v2)"]
    )


def test_constants():
    """The first number after each of these is the constant's."""
    marks = {name: name for name in re.findall(r"\bCU_[A-Z_]+", TEXT)}
    marks |= {
        f"kCapability{part} =": f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part.upper()}"
        for part in ("Major", "Minor")
    }
    values = {name: re.search(rf"{mark}\D*(\d+);", TEXT)[1] for mark, name in marks.items()}
    assert len(values) >= 5 and not complaints(f"{name} == {value}" for name, value in values.items())


def test_the_names_are_those_that_the_headers_would_link():
    """cuda.h turns the names of functions that it has replaced into those with a suffix."""
    names = re.findall(r'"(cu[A-Z]\w+)"', TEXT)
    renamed = re.findall(r"#\s*define (\w+)\s+(?:__CUDA_API_PT\w+\()?\1_v\d", HEADERS[0].read_text())
    assert "cuMemcpyDtoHAsync" in renamed and names and not set(names) & set(renamed)
