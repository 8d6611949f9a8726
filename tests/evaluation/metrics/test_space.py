import pandas as pd
import pytest
import torch

from riskdiff.evaluation.metrics.space import Space

REFERENCE = pd.DataFrame(
    {
        "size": [10, 30],
        "constant": 0.1,
        "day": pd.to_datetime(["2020-01-01", "2020-01-03"]).as_unit("s"),
        "kind": pd.Categorical(["a", "b"]),
        7: [True, False],
    }
)


@pytest.mark.parametrize(
    ("column", "value", "distance"),
    [
        ("size", 40.0, 3),
        ("constant", 2.1, 2),
        ("day", pd.Timestamp("2020-01-02").as_unit("ns"), 1),
        ("kind", "b", 1),
        ("kind", "unseen", 0.5**0.5),
        (7, False, 1),
    ],
)
def test_distances_are_in_the_reference_s_deviations_and_levels(column, value, distance):
    space, row = Space(REFERENCE), REFERENCE.head(1)
    changed = row.iloc[:, ::-1].copy()
    changed[column] = value
    assert torch.dist(space(row), space(changed)) == pytest.approx(distance)


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_values_whose_squares_leave_the_floats_are_standardised(unit):
    table = pd.DataFrame({"x": [unit, 3 * unit]})
    assert Space(table)(table).flatten().tolist() == pytest.approx([-1, 1])
