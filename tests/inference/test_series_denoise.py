import numpy as np
import pandas as pd
import pytest

from riskdiff.columns.scale import Scale
from riskdiff.diffusion.samplers import Multistep
from riskdiff.errors import InputError
from riskdiff.inference import denoising
from riskdiff.series.grid import Clock
from riskdiff.series.series_codec import SeriesCodec

CODEC = SeriesCodec(
    {"HR": Scale(80, 10, None, 0, 200, 0), "Temp": Scale(37, 1, None, 30, 44, 1)}, Clock(6)
)
EVENTS = pd.DataFrame(
    [("b", 0.5, "HR", 60.25, 0), ("a", 1, "HR", 250, 0), ("b", 2, "Temp", 39, 1)],
    columns=["id", "time", "variable", "value", "value_err"],
)


@pytest.fixture
def run(gaussian):
    def run(events=EVENTS, draws=None, model=None):
        task = denoising.Denoising(CODEC, model or gaussian(CODEC), Multistep(8), events)
        return pd.concat(task.draws(draws) if draws else task.means(), ignore_index=True)

    return run


def test_means_and_errors_are_the_posteriors_in_the_datas_units(run, monkeypatch):
    monkeypatch.setattr(denoising, "DRAWS_FOR_A_MEAN", 4000)
    with pytest.warns(UserWarning, match="1 of 2 rows lie far outside"):
        result = run().set_index(["id", "time", "variable"])
    assert len(result) == 2 * 6 * 2
    assert result.loc["b", 0, "HR"].tolist() == [60.25, 0]
    assert result.loc["a", 1, "HR"].tolist() == [250, 0]
    assert result.loc["b", 2, "Temp"].tolist() == pytest.approx([38, 0.5**0.5], abs=0.05)
    assert result.loc["b", 5, "HR"].tolist() == pytest.approx([80, 10], abs=0.5)


@pytest.mark.parametrize("chunk_cells", [1, 10**6])
def test_draws_are_complete_copies_that_each_follow_their_own_series(
    run, gaussian, monkeypatch, chunk_cells
):
    monkeypatch.setattr(denoising, "CELLS_AT_ONCE", chunk_cells)

    def carry_lowest(_, evidence, __):
        return evidence.x.min(1, keepdim=True).values.expand_as(evidence.x)

    model = gaussian(CODEC)
    model.draw_given = carry_lowest
    result = run(EVENTS.replace(250, 190), draws=3, model=model)
    assert result.groupby(["_draw", "id"]).size().tolist() == [12] * 6
    last = result.query("time == 5 and variable == 'HR'").groupby("id")["value"].agg(list)
    assert last.to_dict() == {"a": [80] * 3, "b": [60] * 3}
    assert result.query("id == 'b' and time == 0 and variable == 'HR'")["value"].eq(60.25).all()


def test_a_series_without_readings_is_filled_too(run):
    result = run(pd.DataFrame({"id": [4], "time": np.nan, "variable": None, "value": np.nan}))
    assert result["id"].tolist() == [4] * 12 and (result["value_err"] > 0).all()


def test_readings_that_the_model_cannot_use_are_counted(run):
    events = EVENTS.assign(time=[0, 6, 1], variable=["HR", "HR", "pH"])
    with pytest.warns(UserWarning) as caught:
        run(events)
    assert [str(warning.message) for warning in caught] == [
        "Left out 1 readings of variables not in the model: pH.",
        "Left out 1 readings before hour 0, or at or after hour 6.",
    ]


def test_a_file_of_other_variables_is_refused(run):
    with pytest.raises(InputError, match="knows HR, Temp"):
        run(EVENTS.assign(variable="pulse"))
