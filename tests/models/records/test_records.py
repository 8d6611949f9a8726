"""Whole records through the Python interface and the commands."""

import numpy as np
import pandas as pd
import pytest

import riskdiff
from riskdiff import InputError
from riskdiff.cli import main
from riskdiff.data.series import EventsData

pytestmark = pytest.mark.usefixtures("without_reports")
SMALL = ["method.discrete_width=16", "backbone.width=16", "backbone.depth=2", "data.validation=0"]
TINY = [*SMALL, "trainer.max_steps=2"]
WIDE = {"series": True, "id": "patient", "time": "day"}


@pytest.fixture(scope="module")
def visits():
    """Those who die have a higher marker and leave after three visits. Only one arm gets a dose."""
    rng, count = np.random.default_rng(0), 400
    died, treated = rng.random((2, count, 1)) < np.array([0.3, 0.5])[:, None, None]
    marker = 10 + 4 * died + rng.normal(size=(count, 1)) + 0.3 * rng.normal(size=(count, 6))
    columns = {
        "patient": np.array([f"p{i:03}" for i in range(count)])[:, None],
        "day": 30 * np.arange(6),
        "arm": np.where(treated, "drug", "placebo"),
        "marker": marker.round(1),
        "dose": treated * (np.arange(6) > 0) * rng.choice([5, 10], (count, 1)),
        "pain": np.array(["none", "mild", "bad"])[rng.choice(3, (count, 6), p=[0.6, 0.3, 0.1])],
        "died": died.astype(int),
    }
    frame = pd.DataFrame({k: np.broadcast_to(v, (count, 6)).ravel() for k, v in columns.items()})
    return frame[(frame["died"] == 0) | (frame["day"] < 90)]


@pytest.fixture(scope="module")
def model(visits):
    return riskdiff.fit(visits, overrides=[*SMALL, "trainer.max_steps=250"], **WIDE)


@pytest.fixture(scope="module")
def events(visits):
    some = visits[visits["patient"] < "p040"].rename(columns={"patient": "id"})
    long = some.assign(time=some["day"] // 30).melt(["id", "time"], ["marker", "dose", "pain"])
    return long, some.drop_duplicates("id")[["id", "arm", "died", "marker"]]


def test_samples_are_visits_that_keep_attributes_ends_levels_and_doses(model, visits):
    made = model.sample(600, gaps=True)
    assert made.dtypes[1:].equals(visits.dtypes[1:])
    patients = made.groupby("patient")
    assert len(patients) == 600 and (patients[["arm", "died"]].nunique() == 1).all(axis=None)
    by_outcome = patients.agg({"died": "first", "day": "max", "marker": "mean"}).groupby("died")
    assert by_outcome.size()[1] / 600 == pytest.approx(0.3, abs=0.07)
    assert by_outcome["day"].median().tolist() == [150, 60]
    assert by_outcome["marker"].mean().tolist() == pytest.approx([10, 14], abs=0.7)
    assert set(made["dose"]) == {0, 5, 10}
    assert (made.query("arm == 'placebo'")["dose"] == 0).mean() > 0.95
    assert made["pain"].value_counts(normalize=True).tolist() == pytest.approx(
        [0.6, 0.3, 0.1], abs=0.05
    )


def test_a_biased_classifier_cannot_change_how_common_an_outcome_is(model, monkeypatch):
    attributes = model._saved.model.attributes
    forward = attributes.forward

    def gloomy(shown, evidence, at):
        law, gap = forward(shown, evidence, at)
        return law._replace(centre=law.centre + 2 * evidence.any()), gap

    monkeypatch.setattr(attributes, "forward", gloomy)
    statics = model.sample(600, gaps=True, statics_out=True)[1]
    assert statics["died"].mean() == pytest.approx(0.3, abs=0.07)


def test_a_sample_of_one_is_drawn_as_one_of_many_is(model):
    """The outcomes are revised within a pool, which must not shrink with the sample."""
    one, many = (model.sample(n, gaps=True, statics_out=True) for n in (1, 200))
    assert one[0].equals(many[0][: len(one[0])]) and one[1].equals(many[1][:1])


def test_the_chance_of_an_outcome_does_not_depend_on_the_other_records(model, visits):
    some = visits[visits["patient"] < "p009"].assign(died=None, died_err=None)
    others = some.assign(died=(some["patient"] > "p000") / 1, died_err=0.5)
    others.loc[others["patient"] == "p000", "died"] = None
    chances = [model.denoise(rows, statics_out=True)[1]["died"][0] for rows in (some, others)]
    assert chances[0] == pytest.approx(chances[1], abs=1e-3)


def test_each_backbone_gives_a_model_of_its_own_that_can_be_saved(visits, tmp_path):
    made = set()
    for backbone in ("temporal", "transformer", "mlp"):
        options = [*SMALL, "trainer.max_steps=4", f"backbone={backbone}"]
        model = riskdiff.fit(visits.drop(columns=["arm", "died"]), overrides=options, **WIDE)
        model.save(tmp_path / backbone)
        made.add(text := model.sample(9).to_csv())
        assert riskdiff.load(tmp_path / backbone).sample(9).to_csv() == text
    assert len(made) == 3


def test_weights_shift_the_population(visits):
    rows = visits[["patient", "day", "marker"]].assign(w=1 + 6 * visits["died"])
    model = riskdiff.fit(rows, weight="w", overrides=[*SMALL, "trainer.max_steps=60"], **WIDE)
    first = model.sample(600).query("day == 0")["marker"]
    assert (first > 12).mean() == pytest.approx(0.74, abs=0.07)


def test_a_given_outcome_shapes_complete_samples(model):
    made, statics = model.sample(100, {"died": 1, "arm": "drug"}, statics_out=True)
    assert len(made) == 600 and made.notna().all(axis=None)
    assert statics.drop(columns="patient").drop_duplicates().to_numpy().tolist() == [["drug", 1]]
    assert made["marker"].mean() == pytest.approx(14, abs=0.8)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("wish", [14.5, "14:15", "15.9:16"], ids=["value", "range", "rare"])
def test_a_given_reading_shapes_the_later_ones_and_the_outcome(model, wish, gaps):
    made = model.sample(60, {"marker@0": wish, "pain@30:60": "bad"}, gaps=gaps)
    ends = np.array(str(wish).split(":"), dtype=float)
    first, later = made.query("day == 0"), made.query("day in (30, 60)")
    assert len(first) == 60 and first["marker"].between(ends[0], ends[-1]).all()
    assert len(later) == 120 and set(later["pain"]) == {"bad"} and first["pain"].nunique() == 3
    assert later["marker"].mean() == pytest.approx(ends.mean(), abs=1)
    assert first["died"].mean() > 0.7 and (len(made) < 300) == gaps


def test_a_signal_with_no_time_is_given_at_every_step(model):
    made = model.sample(20, {"marker": (None, 9.5), "dose": 0})
    assert len(made) == 120 and made["marker"].max() <= 9.5 and not made["dose"].any()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"marker@900": 10}, "The grid has 6 steps"),
        ({"marker@noon": 10}, "comes a time"),
        ({"arm@0": "drug"}, "no signal 'arm'"),
        ({"markr": 10}, "no signal or attribute 'markr'"),
        ({"marker": "11:", "marker@0": 10}, "leave it no value"),
    ],
)
def test_a_condition_that_no_series_can_meet_is_refused(model, given, message):
    with pytest.raises(InputError, match=message):
        model.sample(1, given)


def test_first_visits_give_a_forecast_and_the_chance_of_an_outcome(model):
    first = pd.DataFrame(
        {"patient": ["well", "ill"], "day": 0, "marker": [9.5, 14.5], "arm": "drug"}
    )
    filled, statics = model.denoise(first, statics_out=True)
    well, ill = statics["died"]
    assert well < 0.15 and ill > 0.7 and statics["arm_p_drug"].tolist() == [1, 1]
    assert filled.query("day == 0")["marker"].tolist() == [9.5, 14.5]
    forecast = filled.query("day == 30")
    assert forecast["marker"].tolist() == pytest.approx([9.5, 14.5], abs=0.8)
    assert forecast["marker_err"].between(0.2, 1.3).all()


def test_a_vague_reading_and_a_limit_give_way_to_their_neighbours(model):
    marker = ["10", "10", "12", "10", "<10.1", "10"]
    rows = {
        "patient": 1,
        "day": 30 * np.arange(6),
        "marker": marker,
        "marker_err": [0, 0, 3, 0, 0, 0],
    }
    draws = model.denoise(pd.DataFrame(rows), draws=50).groupby("day")["marker"]
    assert draws.mean()[60] == pytest.approx(10, abs=0.5)
    assert draws.max()[120] < 10.1 and draws.median()[120] > 9.3


def test_the_commands_keep_a_long_file_and_its_statics_apart(events, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, frame in zip(("events.csv", "statics.csv"), events, strict=True):
        frame.to_csv(name, index=False)
    fit = "fit events.csv --series --length 6 --statics statics.csv --blunders --out model"
    assert main([*fit.split(), "data.variables=[marker,pain]", *TINY]) == 0
    assert "--step 1 --length 6" in capsys.readouterr().out
    sample = "sample model -n 7 --gaps --given marker=9:11 --out e.parquet --statics-out s.csv"
    assert main(sample.split()) == 0
    made, statics = pd.read_parquet("e.parquet"), pd.read_csv("s.csv")
    assert list(made) == ["id", "time", "variable", "value"] and list(statics) == list(events[1])
    assert set(made.query("variable == 'pain'")["value"]) <= {"none", "mild", "bad"}
    assert len(statics) == 7 and statics["marker"].between(9, 11).all()

    events[1].assign(died=None).to_csv("known.csv", index=False)
    denoise = "denoise model events.csv --statics known.csv --draws 2 --out d.csv --statics-out"
    assert main([*denoise.split(), "known.csv"]) == 1
    assert main([*denoise.split(), "s.csv"]) == 0
    drawn = pd.read_csv("s.csv")
    assert len(drawn.merge(events[1][["id", "arm", "marker"]])) == 80 and set(drawn["died"]) == {
        0,
        1,
    }


def test_dates_count_from_each_first_visit_and_come_back_as_dates(visits, tmp_path):
    start = pd.Timestamp("2020-01-20") + pd.to_timedelta(visits["patient"].str[1:].astype(int), "D")
    dated = visits.assign(day=(start + pd.to_timedelta(visits["day"], "D")).dt.strftime("%d/%m/%Y"))
    riskdiff.fit(dated, overrides=TINY, **WIDE).save(tmp_path / "model")
    model = riskdiff.load(tmp_path / "model")
    days = pd.to_datetime(model.sample(2)["day"], format="%d/%m/%Y")
    assert days.diff().dt.days[1:6].tolist() == [30] * 5 and days.dt.year.between(2020, 2021).all()
    own = dated[dated["patient"] == "p011"]
    assert len(model.denoise(own, draws=1).merge(own)) == len(own)


@pytest.mark.parametrize(
    ("times", "options", "grid"),
    [
        ([0, 2, 4, 8, 16], {}, (0, 2, 9)),
        ([1990, 1991, 1995], {}, (1990, 1, 6)),
        ([-14, 0, 28], {}, (-14, 14, 4)),
        ([0, 0.25, 0.75], {}, (0, 0.25, 4)),
        ([0, 200, 395], {"step": 90}, (0, 90, 5)),
        ([0, 200, 395], {"length": 4}, (0, 100, 4)),
        ([0, 200, 395], {"step": 90, "length": 40}, (0, 90, 40)),
    ],
)
@pytest.mark.filterwarnings("ignore:The grid")
def test_a_wide_file_gets_a_grid_that_suits_its_times(times, options, grid):
    frame = pd.DataFrame(
        [(i, t, i + t) for i in range(30) for t in times], columns=["ID", "Time", "x"]
    )
    clock = EventsData(frame=frame, **{"hours": None, "step": None} | options).codec.clock
    assert (clock.start, clock.step, clock.steps) == grid


@pytest.mark.parametrize(("factor", "cause"), [(60, "minutes"), (1 / 24, "days")])
def test_times_in_another_unit_get_their_likely_cause(events, factor, cause):
    long = events[0].query("variable == 'marker'")
    with pytest.warns(UserWarning, match=cause):
        riskdiff.fit(long.assign(time=long["time"] * factor), series=True, dry_run=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda statics: pd.concat([statics, statics[:1]]), "two rows"),
        (lambda statics: statics.assign(id=range(40)), "Spell them alike"),
        (lambda statics: statics.drop(columns="id"), "Statics need exactly one column named 'id'"),
    ],
)
def test_statics_that_do_not_fit_the_series_are_refused(events, change, message):
    long = events[0].query("variable == 'marker'")
    with pytest.raises(InputError, match=message):
        riskdiff.fit(long, series=True, length=6, statics=change(events[1]), dry_run=True)


@pytest.mark.parametrize(
    "options",
    [
        "method=xd method.max_components=1 method.iterations=1",
        "method=standard trainer.max_steps=2 sampler.steps=2",
    ],
)
def test_other_methods_take_attributes_and_given_readings(visits, options):
    model = riskdiff.fit(
        visits[["patient", "day", "marker", "died"]], overrides=options.split(), **WIDE
    )
    made = model.sample(2, {"marker@30": 12.5})
    assert "died" in made and made.query("day == 30")["marker"].tolist() == [12.5, 12.5]


def test_no_visit_comes_after_the_end_of_follow_up(visits):
    last = visits.groupby("patient")["day"].transform("max")
    followed = visits.assign(until=last + visits["patient"].str[-1].astype(int))
    made = riskdiff.fit(followed, overrides=TINY, **WIDE).sample(200, gaps=True)
    assert (made["day"] <= made["until"]).all() and made["day"].max() == 150


def test_a_model_of_records_gives_likelihoods_and_can_be_checked(model, visits, monkeypatch):
    monkeypatch.setattr("riskdiff.models.generative.MIMICKED_ROWS", 1500)
    monkeypatch.setattr("riskdiff.models.generative.MIMICKING_STEPS", 120)
    some = visits[visits["patient"] < "p030"]
    odd = some.assign(marker=some["marker"] + 4 * (some["patient"] == "p007") * (some["day"] == 30))
    assert model.log_likelihood(odd).idxmin() == 7
    assert model.check(some)["columns"]["marker"]["coverage"] > 0.75
