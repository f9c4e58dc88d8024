import pytest

from loops.random_programs import check_seed


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("first", range(0, 80, 10))
def test_random_programs_match_eager(first, tmp_path):
    assert sum(check_seed(seed, tmp_path) > 0 for seed in range(first, first + 10)) >= 7
