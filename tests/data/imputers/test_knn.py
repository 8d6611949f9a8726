import numpy as np
import pytest
import torch
from scipy.stats import median_abs_deviation
from sklearn.metrics.pairwise import nan_euclidean_distances

from riskdiff.data.imputers import knn
from riskdiff.observation.batch import Batch, Layout

NAN = torch.nan


def with_gaps(values):
    values = torch.as_tensor(values, dtype=torch.float32)
    return Batch(values.nan_to_num(0), torch.where(values.isnan(), torch.inf, 0.0))


def test_matches_neighbours_found_by_scikit_learn(monkeypatch):
    monkeypatch.setattr(knn, "CHUNK_ROWS", 32)
    values = torch.randn(200, 6).masked_fill(torch.rand(200, 6) < 0.15, NAN).numpy()
    rows = with_gaps(values)
    filled = knn.impute(rows, rows, Layout((6,)))

    distances = nan_euclidean_distances(values.astype(float))
    for row, cell in np.argwhere(np.isnan(values)):
        donors = [i for i in distances[row].argsort() if not np.isnan(values[i, cell])][:10]
        nearest = values[donors, cell]
        assert filled.x[row, cell] == pytest.approx(np.median(nearest), abs=1e-5)
        assert filled.risk[row, cell] == pytest.approx(median_abs_deviation(nearest), abs=1e-5)


def test_known_cells_and_the_input_stay_as_they_are():
    rows = Batch(torch.tensor([[1.0, 2.0, 0.0]]), torch.tensor([[0.0, 0.3, torch.inf]]))
    filled = knn.impute(rows, Batch.exact(torch.randn(20, 3)), Layout((3,)))
    assert torch.equal(filled.x[:, :2], rows.x[:, :2])
    assert torch.equal(filled.risk[:, :2], rows.risk[:, :2])
    assert rows.gaps.any() and not filled.gaps.any()


def test_a_category_gets_the_mode_and_a_risk_from_disagreement():
    levels = torch.tensor([1, 1, 0, 2] + [2] * 4)
    place = torch.tensor([0.0] * 4 + [9.0] * 4)
    donors = Batch.exact(torch.column_stack([place, torch.eye(3)[levels]]))
    rows = with_gaps([[0, NAN, NAN, NAN], [9, NAN, NAN, NAN]])
    filled = knn.impute(rows, donors, Layout((4,), ((1, 4),)), neighbours=4)
    assert filled.x[:, 1:].tolist() == [[0, 1, 0], [0, 0, 1]]
    expected = torch.tensor([[0.25, 0.5, 0.25], [0, 0, 0]]).sqrt()
    torch.testing.assert_close(filled.risk[:, 1:], expected)


def test_an_empty_row_few_donors_and_a_column_that_none_has():
    filled = knn.impute(with_gaps([[NAN, NAN]]), with_gaps([[1, NAN], [3, NAN]]), Layout((2,)))
    assert filled.x.tolist() == [[2, 0]]
    assert filled.risk.tolist() == [[1, 1]]


def test_thinned_donors_span_a_sorted_table(monkeypatch):
    monkeypatch.setattr(knn, "MAX_DONORS", 200)
    line = torch.linspace(0, 1, 5000)[:, None].repeat(1, 2)
    filled = knn.impute(with_gaps([[0.9, NAN]]), Batch.exact(line), Layout((2,)))
    assert filled.x[0, 1] == pytest.approx(0.9, abs=0.03)
