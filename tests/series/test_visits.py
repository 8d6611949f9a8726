"""What comes back of a user's visits, and what the user is told of the rest."""

import numpy as np
import pandas as pd
import pytest

import riskdiff
from riskdiff.data.series import EventsData

pytestmark = pytest.mark.usefixtures("without_reports")
TINY = ["method=xd", "method.max_components=1", "method.iterations=1"]


def visits(times=lambda i: range(4), ids=30):
    frame = pd.DataFrame([(i, t) for i in range(ids) for t in times(i)], columns=["id", "time"])
    x, y = np.random.default_rng(0).normal(size=(2, len(frame))).round(2)
    return frame.assign(pulse=x, y=y, arm=np.where(frame["id"] % 2, "a", "b"))


def months(day, every=1, jitter=0):
    def times(i):
        first = pd.Timestamp("2019-11-01") + pd.DateOffset(months=i)
        late = pd.to_timedelta(np.random.default_rng(i).integers(jitter + 1, size=5), "D")
        return [first + pd.DateOffset(months=every * k, day=day(i)) + late[k] for k in range(5)]

    return times


SCHEDULES = {
    "first": months(lambda i: 1),
    "last": months(lambda i: 31),
    "own day": months(lambda i: 2 + i),
    "quarters": months(lambda i: 15, every=3),
    "years": months(lambda i: 2 + i, every=12),
    "about monthly": months(lambda i: 10, jitter=2),
}


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_monthly_visits_come_back_on_their_own_dates(schedule, tmp_path):
    frame = visits(SCHEDULES[schedule])
    riskdiff.fit(frame, series=True, overrides=TINY).save(tmp_path / "model")
    model, own = riskdiff.load(tmp_path / "model"), frame[["id", "time", "pulse"]]
    for result in (model.denoise(own), model.denoise(own, draws=1)):
        assert len(result) == len(result.merge(own)) == len(own)
    if schedule in ("first", "last", "quarters"):
        skipped = model.denoise(own[own.index % 5 != 2])
        assert skipped["time"].tolist() == own["time"].tolist()
        made = model.sample(20)["time"].dt
        assert made.is_month_end.all() if schedule == "last" else made.day.nunique() == 1


@pytest.mark.parametrize(("days", "step"), [(30, None), (28, None), (1, None), (None, 10)])
def test_even_days_and_a_stated_step_count_in_days(days, step):
    even = visits(lambda i: pd.date_range(f"2020-01-{i + 1}", periods=3, freq=f"{days or 1}D"))
    frame = even if days else visits(SCHEDULES["first"])
    clock = EventsData(frame=frame, hours=None, step=step).codec.clock
    assert (clock.unit, clock.step) == ("day", days or step)


@pytest.fixture(scope="module")
def model():
    return riskdiff.fit(visits(), series=True, overrides=TINY)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.rename(columns={"pulse": "Pulze"}), r"'Pulze' \(is it 'pulse'\?\)"),
        (lambda f: f.assign(pulse_err=0.1, site=1), "lacks them: 'site'.$"),
        (lambda f: f.assign(arm=list("abbb")), "'arm' is an attribute, but changes within 1 ids"),
        (lambda f: f.assign(time=[0, 1, 2, 9]), "2 readings before time 0, or at or after time 4"),
        (lambda f: f.assign(time=[0, 1, 2, 2.5]), "2 readings that share a step"),
    ],
)
def test_denoise_names_what_it_does_not_use(model, change, message):
    with pytest.warns(UserWarning, match=message):
        model.denoise(change(visits(ids=1)))


def test_a_column_of_the_statics_that_the_model_lacks_is_named(model):
    statics = pd.DataFrame({"id": [0], "arm": "a", "age": 3})
    with pytest.warns(UserWarning, match="lacks them: 'age'"):
        model.denoise(visits(ids=1).drop(columns="y"), statics=statics)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (visits(), {"length": 3, "step": 1}, "dropped 60 at or after time 3"),
        (visits(lambda i: [0, 1, 1.5, 2]), {"step": 1}, "60 readings that share a step"),
        (visits().assign(arm=["b"] + ["a"] * 119), {}, "'arm' changes within only 1 of 30 ids"),
    ],
)
def test_fit_names_what_it_does_not_use(frame, options, message):
    with pytest.warns(UserWarning, match=message):
        riskdiff.fit(frame, series=True, dry_run=True, **options)
