"""What derivatives are made of: a few lines of IR in, and primitives out."""

from stages import lines_of, main_of, names_in, stage

MATRIX = "float32[n,8]"


def gradient(lines, last="primitives", **others):
    """Of the sum of `%y` by `%v`, which stands for `%x`."""
    body = f"""
        %v = py::builtin[name="autograd.fork"](%x, {{False}})
        {lines}
        %total = aten::sum(%y)
        %outputs = py::tuple(%total)
        %inputs = py::tuple(%v)
        %seeds = py::tuple({{None}})
        %g = py::builtin[name="autograd.grad"](%outputs, %inputs, %seeds, {{False}}, {{False}}, {{False}})
        core::return(%g)"""
    return stage(last, body, "--grad", x=MATRIX, **others)


def transformed(enter, wrap, lines, leave, last="primitives", **signature):
    body = f"""
        %0 = py::builtin[name="func.enter"]({enter}, {{"error"}})
        %v = py::builtin[name="func.wrap"](%x, {wrap})
        {lines}
        %r = py::builtin[name="func.{leave}
        %1 = py::builtin[name="func.exit"]()
        core::return(%r)"""
    return stage(last, body, **signature)


def test_a_value_that_only_its_gradient_needs_is_not_computed():
    assert names_in(gradient("%y = aten::sin(%v)")) == ["cos", "output"]


def test_the_slope_of_tanh_comes_from_its_value():
    assert main_of(gradient("%y = aten::tanh(%v)"))[:3] == [
        "%9: float32[%0, 8] = tanh(%8)",
        "%10: float32[%0, 8] = mul(%9, %9)",
        "%11: float32[%0, 8] = sub(float32(1.0), %10)",
    ]


def test_a_product_goes_back_through_one_product():
    names = names_in(gradient("%y = aten::mm(%v, %w)", w="float32[8,16]"))
    assert names == ["view", "contract", "output"]


def test_a_gather_goes_back_through_a_scatter():
    text = gradient("%y = aten::index_select(%v, {0}, %i)", i="int64[m]")
    assert "combine=add" in next(line for line in main_of(text) if "scatter(" in line)
    assert "gather" not in names_in(text)


def test_forward_and_backward_of_a_pointwise_chain_are_one_nest():
    text = gradient("%a = aten::exp(%v)\n%b = aten::sin(%a)\n%y = aten::mul(%a, %b)", "schedule")
    assert len(lines_of(text, "nest")) == len(lines_of(text, "store")) == 1


def test_forward_mode_stores_nothing_for_later():
    text = transformed(
        '{"jvp"}, {None}', "%t", "%y = aten::exp(%v)", 'tangent"](%y, {False})', x=MATRIX, t=MATRIX
    )
    assert names_in(text) == ["exp", "mul", "output"]


def test_a_batch_of_vector_products_is_one_matrix_product():
    lines = "%y = aten::matmul(%v, %w)"
    text = transformed(
        '{"vmap"}, {5}', "{0}", lines, 'unwrap"](%y, {0})', x="float32[5,8]", w="float32[8,16]"
    )
    assert [line.split(": ")[1].split(" =")[0] for line in main_of(text) if "contract" in line] == [
        "float32[5, 1, 16]"
    ]


def test_the_trace_of_a_hessian_never_makes_the_matrix():
    body = """
        %v = py::builtin[name="autograd.fork"](%x, {False})
        %s = aten::sin(%v)
        %y = aten::sum(%s)
        %h = py::builtin[name="autograd.hessian"](%y, %v, {False}, {True})
        %r = aten::TAKE(%h)
        core::return(%r)"""
    whole, trace = (
        stage("schedule", body.replace("TAKE", name), "--grad", x="float32[100]") for name in ("neg", "trace")
    )
    assert "strides=[100, 1]" in whole and "strides=[100, 1]" not in trace
