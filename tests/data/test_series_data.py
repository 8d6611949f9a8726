import numpy as np
import pandas as pd
import pytest
import torch

from riskdiff.data.imputers.gp import Interpolator
from riskdiff.data.series import EventsData
from riskdiff.errors import InputError
from riskdiff.series.grid import Clock, to_events


@pytest.fixture(scope="module")
def events():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(60, 2, 8)).cumsum(2) + 50).round(1)
    events = to_events(np.arange(60), ["a", "b"], Clock(8), value=values)
    return events[(rng.random(len(events)) < 0.6) | (events["time"] == 0)]


def make(frame, **options):
    return EventsData(frame=frame, **{"hours": 8, **options})


def test_a_persons_stays_stay_in_one_split(events):
    person = events["id"] % 20
    data = make(events.assign(person=person, value=person))
    parts = data.splits.train, data.splits.validation, data.splits.reference
    assert [part.rows for part in parts] == [42, 6, 12]
    assert [len(part.x[:, 0].unique()) for part in parts] == [14, 2, 4]


def test_nothing_is_learnt_from_held_out_series(events):
    data = make(events)
    rows = data.codec.encode(events).x
    held_out = (rows[:, None] == data.splits.reference.x).all(2).any(1).numpy()
    assert held_out.sum() == 12
    other = make(events.assign(value=events["value"] + 30 * held_out[events["id"]]))
    assert other.codec == data.codec
    assert torch.equal(other.splits.train.x, data.splits.train.x)


def test_a_frame_a_csv_and_a_parquet_file_give_the_same_rows(events, tmp_path):
    events.to_csv(tmp_path / "events.csv", index=False)
    events.to_parquet(tmp_path / "events.parquet")
    for file in tmp_path.iterdir():
        rows = EventsData(str(file), hours=8).splits.train
        assert all(map(torch.equal, rows, make(events).splits.train))


def test_jobs_share_the_gp_and_its_interpolation(events, monkeypatch):
    first = make(events).imputed_train
    train = make(events).splits.train
    assert torch.equal(first.risk > 0, train.gaps) and first.risk.isfinite().all()
    assert (make(events, exact_readings=False).imputed_train.risk > 0).all()

    for step in ("fit", "impute"):
        monkeypatch.setattr(Interpolator, step, lambda *_: 1 / 0)
    assert all(map(torch.equal, make(events).imputed_train, first))
    other = make(events, seed=1)
    assert other.splits.train.rows  # needs no GP
    with pytest.raises(ZeroDivisionError):
        other.impute(train)


def test_the_user_is_told_what_was_left_out(events):
    early = pd.DataFrame({"id": [0, 99], "time": -1, "variable": "a", "value": 50})
    data = make(pd.concat([events, early]), hours=10, reference=0)
    assert data.splits.reference.rows == 0
    dropped, left_out, unread = data.notes
    assert "dropped 2 before hour 0" in dropped and "1 of 61 series" in left_out
    assert "2 of the 10 steps (the first is hour 8)" in unread


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": "a"}, "a count, a list"),
        ({"variables": 0}, "a count, a list"),
        ({"reference": 2}, "from 0 to 1"),
        ({"reference": 0.9}, "Only 3 of 60"),
    ],
)
def test_a_wrong_option_is_named(events, options, message):
    with pytest.raises(InputError, match=message):
        make(events, **options).split()


def test_times_in_another_unit_are_noticed(events):
    with pytest.raises(InputError, match=r"No reading can be used.*in hours"):
        make(events.assign(time=events["time"] + 1.7e9)).split()
