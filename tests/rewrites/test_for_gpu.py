from stages import names_in, stage


def names(body, **signature):
    return names_in(stage("primitives", body, "--gpu", **signature))


def test_only_small_products_become_sums():
    def product(rows, terms):
        return names(
            "%y = aten::matmul(%x, %w)\ncore::return(%y)",
            x=f"float32[n={rows},{terms}]",
            w=f"float32[{terms},64]",
        )

    assert "contract" not in product(100, 64) and "reduce" in product(100, 64)
    assert "contract" not in product(1_000_000, 6)
    assert "contract" in product(10_000, 64)


def test_total_of_rows_waits_for_the_other_work_on_them():
    body = """
        %rows = aten::sum(%x, {1})
        %total = aten::sum(%rows)
        %twice = aten::mul(%total, {2})
        %y = aten::tanh(%rows)
        %both = py::tuple(%twice, %y)
        core::return(%both)
    """
    made = [name for name in names(body, x="float32[n,64]") if name in ("reduce", "tanh", "mul")]
    assert made == ["reduce", "tanh", "reduce", "mul"]
