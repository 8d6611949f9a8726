import numpy as np
import pytest
from scipy import stats

from riskdiff.series.simultaneous import combined

X = np.linspace(-20, 30, 100_001)


def reading(value, up=0.0, down=None, side=0):
    down = up if down is None else down
    return value, (up + down) / 2 if not side else 1, up, down, side


def one(*readings):
    return combined(np.zeros(len(readings), int), *np.array(readings, float).T)[:, 0].tolist()


@pytest.mark.parametrize(
    ("limit", "likelihood"),
    [
        (reading(4, side=1), X < 4),
        (reading(6, side=-1), X > 6),
        (reading(4, 1.5, side=1), stats.norm.cdf((4 - X) / 1.5)),
        (reading(400, side=1), 1),
    ],
)
def test_a_limit_narrows_a_measurement_by_bayes_rule(limit, likelihood):
    weights = stats.norm.pdf(X, 5, 2) * likelihood
    mean = np.average(X, weights=weights)
    deviation = np.average((X - mean) ** 2, weights=weights) ** 0.5
    for readings in [(reading(5, 2), limit), (limit, reading(5, 2))]:
        assert one(*readings) == pytest.approx([mean, *[deviation] * 3, 0], abs=1e-3)


def test_an_exact_reading_prevails_over_limits_and_lopsided_errors():
    assert one(reading(3), reading(9, side=1), reading(5, 4, 1)) == [3, 0, 0, 0, 0]


def test_of_limits_alone_the_tightest_stands_and_two_sides_leave_an_interval():
    assert one(reading(2, side=1), reading(5, side=1)) == list(reading(2, side=1))
    assert one(reading(2, side=-1), reading(5, side=-1)) == list(reading(5, side=-1))
    assert one(reading(2, side=-1), reading(8, side=1))[:2] == pytest.approx([5, 3**0.5])


def test_a_lopsided_error_counts_by_its_moments():
    weights = stats.norm.pdf(X / np.where(X > 0, 3, 1))
    assert one(reading(0, 3, 1), reading(0, 1e4))[0] == pytest.approx(
        np.average(X, weights=weights)
    )
