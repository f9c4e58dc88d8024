import pytest

from schedule.random_narrow_layers import check_seed


@pytest.mark.parametrize("seed", range(40))
def test_random_narrow_layers_match_eager(seed):
    check_seed(seed)
