import numpy as np
import pytest
from scipy.sparse import csr_array

from tabgraph.recommend import candidates


@pytest.mark.parametrize("seed", range(3))
def test_links_match_a_dense_search(seed, monkeypatch):
    monkeypatch.setattr(candidates, "CELLS_AT_A_TIME", 200)
    has = np.random.default_rng(seed).random((40, 30)) < np.linspace(0, 0.3, 30)
    shared = has.T.astype(float) @ has
    np.fill_diagonal(shared, 0)
    similarity = shared / np.sqrt(has.sum(0) + candidates.SHRINKAGE)
    links = candidates.candidate_links(csr_array(has), 8)
    for item, row in enumerate(links):
        assert similarity[item, row] == pytest.approx(np.sort(similarity[item])[::-1][:8])
        assert (row[similarity[item, row] == 0] == item).all()


def test_a_crawler_links_only_a_sample_of_its_items(monkeypatch):
    monkeypatch.setattr(candidates, "LONGEST_HISTORY", 20)
    has = csr_array(np.ones((1, 500), bool))
    linked = candidates.candidate_links(has, 1)[:, 0] != np.arange(500)
    assert 5 < linked.sum() < 40
    assert has.nnz == 500
