import numpy as np
import pandas as pd
import pytest
from scipy.stats import truncnorm

from riskdiff import InputError
from riskdiff.inference import sampling
from riskdiff.inference.conditions import Condition
from riskdiff.models import GenerativeModel
from riskdiff.tables.table_codec import TableCodec


def test_a_value_comes_back_exactly_and_the_rest_follow_it(model):
    rows = model.sample(1000, given={"x": 1.23456789012})
    assert (rows["x"] == 1.23456789012).all()
    assert (rows["y"].mean(), rows["y"].std()) == pytest.approx((1.23, 0.5), abs=0.1)


def test_a_level_and_a_range_together(model):
    rows = model.sample(1500, given={"group": "low", "x": (-1.5, None)})
    exact = truncnorm(0.5, np.inf, loc=-2)
    assert len(rows) == 1500
    assert set(rows["group"]) == {"low"}
    assert rows["x"].min() >= -1.5
    assert (rows["x"].mean(), rows["x"].std()) == pytest.approx(
        (exact.mean(), exact.std()), abs=0.08
    )
    assert rows["y"].mean() == pytest.approx(exact.mean(), abs=0.12)


def test_a_common_level_needs_no_approximate_conditioning(model, monkeypatch):
    monkeypatch.delattr(GenerativeModel, "sample_given")
    rows = model.sample(1500, given={"group": "low"})
    assert set(rows["group"]) == {"low"}
    assert (rows["x"].mean(), rows["x"].std()) == pytest.approx((-2, 1), abs=0.1)


def test_levels_and_whole_numbers_are_tested_and_other_values_are_evidence():
    counts = [*range(30), *range(10, 40)]
    frame = pd.DataFrame({"ok": [True, False] * 30, "n": counts, "x": np.linspace(0, 1, 60)})
    test = Condition.parse(TableCodec.fit(frame), {"ok": True, "n": 7, "x": 0.5}).as_test()
    assert test.evidence().gaps.tolist() == [[True, True, False]]
    rows = test.codec.write(test.select(test.codec.encode(frame.assign(ok=True)).x))
    assert rows.to_dict("list") == {"ok": [True], "n": [7], "x": [0.5]}


def test_a_rare_range_is_reached_in_few_draws(model, monkeypatch):
    drawn, select = [], Condition.select
    monkeypatch.setattr(Condition, "select", lambda *a: drawn.append(len(a[1])) or select(*a))
    rows = model.sample(500, given={"group": "low", "x": "2:3"})
    assert len(rows) == 500
    assert rows["x"].between(2, 3).all()
    assert rows["x"].mean() == pytest.approx(truncnorm(4, 5, loc=-2).mean(), abs=0.1)
    assert sum(drawn) < 10_000  # Rejection would need 16 million.


def test_a_condition_that_no_draw_meets_is_an_error(model, monkeypatch):
    select = Condition.select
    monkeypatch.setattr(Condition, "select", lambda self, x: select(self, x[:0]))
    monkeypatch.setattr(sampling, "PATIENCE", 100)
    with pytest.raises(InputError, match="all but impossible"):
        model.sample(5, given={"x": (0, 1)})


def test_a_value_outside_the_data_is_kept_with_a_warning(model):
    with pytest.warns(UserWarning, match="'count' is outside the data"):
        assert list(model.sample(2, given={"count": 500})["count"]) == [500, 500]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"grup": "low"}, "no column 'grup'. Choose from 'group'"),
        ({"sample_id": "S1"}, "no column 'sample_id'"),
        ({"group": "Low"}, "no level 'Low'. Choose from 'low'"),
        ({"group": ("high", "low")}, "one level"),
        ({"x": (2, 1)}, "is empty"),
        ({"x": (50, 60)}, "No value of 'x' lies in"),
        ({"count": (50.2, 50.8)}, "No value of 'count' lies in"),
        ({"count": 50.5}, "Round it"),
        ({"x": "tall"}, "must be given a number"),
        ({"x": np.nan}, "must be given a number"),
        ({"x": (1, 2, 3)}, "range of two"),
        (["x"], "must be a dict"),
    ],
)
def test_mistakes(model, given, message):
    with pytest.raises(InputError, match=message):
        model.sample(5, given=given)


def test_dates_booleans_and_codes_can_be_given_as_text():
    days = pd.date_range("2024-01-01", periods=60)
    frame = pd.DataFrame({"day": days, "ok": [True, False] * 30, 3: pd.Categorical([1, 2] * 30)})
    codec = TableCodec.fit(frame)
    condition = Condition.parse(codec, {"day": "2024-01-10:2024-01-12", "ok": "true", "3": "2"})
    rows = codec.write(condition.select(codec.encode(frame).x))
    assert rows.to_dict("list") == {"day": list(days[9:12]), "ok": [True] * 3, 3: [2] * 3}
