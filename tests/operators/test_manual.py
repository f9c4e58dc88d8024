import runpy

from programs import ROOT


def test_the_list_of_fused_operators_is_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts" / "operator_list.py"))
    assert script["PAGE"].read_text() == script["page"](), "run `python scripts/operator_list.py`"
