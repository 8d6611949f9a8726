import numpy as np
import pandas as pd
import pytest
import torch

from riskdiff.columns.scale import Scale
from riskdiff.errors import InputError
from riskdiff.series import denoise
from riskdiff.series.codec import SeriesCodec
from riskdiff.series.grid import Clock

CODEC = SeriesCodec(
    {"HR": Scale(80, 10, None, 0, 200, 0), "Temp": Scale(37, 1, None, 30, 44, 1)}, Clock(6)
)
EVENTS = pd.DataFrame(
    [("b", 0.5, "HR", 60.25, 0), ("a", 1, "HR", 250, 0), ("a", 2, "Temp", 39, 1)],
    columns=["id", "time", "variable", "value", "value_err"],
)


def independent_gaussian(evidence):
    """The exact posterior under a standard normal prior."""
    shrink = 1 / (1 + evidence.risk.square())
    return shrink * evidence.x + (1 - shrink).sqrt() * torch.randn_like(evidence.x)


def run(events=EVENTS, draws=None, draw=independent_gaussian):
    return pd.concat(denoise.denoise_series(CODEC, draw, events, draws), ignore_index=True)


def test_means_and_errors_are_the_posteriors_in_the_datas_units(monkeypatch):
    monkeypatch.setattr(denoise, "DRAWS_FOR_A_MEAN", 4000)
    result = run().set_index(["id", "time", "variable"])
    assert len(result) == 2 * 6 * 2
    assert result.loc["b", 0, "HR"].tolist() == [60.25, 0]
    assert result.loc["a", 1, "HR"].tolist() == [250, 0]
    assert result.loc["a", 2, "Temp"].tolist() == pytest.approx([38, 0.5**0.5], abs=0.05)
    assert result.loc["b", 5, "HR"].tolist() == pytest.approx([80, 10], abs=0.5)


@pytest.mark.parametrize("chunk_cells", [1, 10**6])
def test_draws_are_complete_copies_that_each_follow_their_own_series(monkeypatch, chunk_cells):
    monkeypatch.setattr(denoise, "CHUNK_CELLS", chunk_cells)

    def carry_lowest(evidence):
        return evidence.x.min(1, keepdim=True).values.expand_as(evidence.x)

    result = run(draws=3, draw=carry_lowest)
    assert result.groupby(["_draw", "id"]).size().tolist() == [12] * 6
    last = result.query("time == 5 and variable == 'HR'").groupby("id")["value"].agg(list)
    assert last.to_dict() == {"a": [80] * 3, "b": [60] * 3}
    assert result.query("id == 'b' and time == 0 and variable == 'HR'")["value"].eq(60.25).all()


def test_a_series_without_readings_is_filled_too():
    result = run(pd.DataFrame({"id": [4], "time": np.nan, "variable": None, "value": np.nan}))
    assert result["id"].tolist() == [4] * 12 and (result["value_err"] > 0).all()


def test_readings_that_the_model_cannot_use_are_counted():
    events = EVENTS.assign(time=[0, 6, 1], variable=["HR", "HR", "pH"])
    with pytest.warns(UserWarning) as caught:
        run(events)
    assert [str(warning.message) for warning in caught] == [
        "Left out 1 readings of variables not in the model: pH.",
        "Left out 1 readings before hour 0, or at or after hour 6.",
    ]


def test_a_file_of_other_variables_is_refused():
    with pytest.raises(InputError, match="knows HR, Temp"):
        run(EVENTS.assign(variable="pulse"))
