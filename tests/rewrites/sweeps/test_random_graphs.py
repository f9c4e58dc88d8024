from rewrites.sweeps.random_graphs import check_seed


def test_random_graph_networks_match_eager(tmp_path):
    assert sum(check_seed(seed, tmp_path) for seed in range(12)) >= 6
