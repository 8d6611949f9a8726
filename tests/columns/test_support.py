import numpy as np
import pandas as pd
import pytest

from riskdiff.columns.schema import Column, Schema
from riskdiff.tables.table_codec import TableCodec

RNG = np.random.default_rng(0)


def scale_of(values, **stated):
    table = values if isinstance(values, pd.DataFrame) else pd.DataFrame({"x": values})
    return TableCodec.fit(table, Schema((Column("x", **stated),))).coders["x"].scale


def test_samples_may_pass_the_ends_of_a_tail():
    values = RNG.standard_normal(300)
    low, high = scale_of(values).decode(np.array([-9.0, 9.0]))
    assert low < values.min() - 1 and high > values.max() + 1
    assert scale_of(values, min=-3.5, max=3.7).support == (-3.5, 3.7)


@pytest.mark.parametrize(
    "values",
    [RNG.uniform(20, 60, 500), RNG.integers(18, 91, 500), RNG.normal(0, 2, 500).clip(-3, 3)],
)
def test_values_that_crowd_against_a_bound_keep_it(values):
    assert scale_of(values).support == pytest.approx((values.min(), values.max()))


def test_a_column_keeps_its_sign_its_whole_and_its_type():
    assert scale_of(RNG.gamma(9, 1, 500)).support[0] > 0
    assert scale_of(-RNG.gamma(9, 1, 500)).support[1] < 0
    assert scale_of(100 * RNG.beta(20, 6, 500)).support[1] == 100
    assert scale_of(RNG.normal(80, 14, 500).astype("int8")).support[1] == 127


def test_a_small_censored_concentration_gets_a_log_scale():
    def is_log(truth):
        limit = RNG.choice([0.5, 1, 2], 150)
        table = pd.DataFrame({"x": np.maximum(truth, limit), "x_lim": 1 * (truth < limit)})
        return scale_of(table).pivot is not None

    assert np.mean([is_log(RNG.lognormal(0, 1, 150).round(3)) for _ in range(20)]) >= 0.95
    assert np.mean([is_log(RNG.normal(2, 0.6, 150).round(3)) for _ in range(10)]) <= 0.1
