"""An angle is estimated, drawn and written on its circle, in tables and in series."""

import numpy as np
import pandas as pd
import pytest

import riskdiff
from riskdiff.columns.schema import Column, Schema
from riskdiff.inference.quantities import as_table
from riskdiff.tables.structured import StructuredCodec

pytestmark = [
    pytest.mark.filterwarnings("ignore:These draws"),
    pytest.mark.usefixtures("without_reports"),
]


def apart(a, b):
    return abs((a - b + 180) % 360 - 180)


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    (path := tmp_path_factory.mktemp("angles") / "schema.yaml").write_text(
        "columns: {heading: {period: 360}}"
    )
    return path


@pytest.fixture(scope="module")
def north():
    rng = np.random.default_rng(0)
    turn = rng.normal(0, 30, 500)
    return pd.DataFrame(
        {"heading": (turn % 360).round(1), "x": turn / 30 + rng.normal(0, 0.5, 500)}
    )


@pytest.fixture(scope="module")
def model(north, schema):
    return riskdiff.fit(north, schema=schema, overrides=["method=xd"])


@pytest.mark.parametrize(
    ("period", "values"),
    [
        (360, np.arange(0, 360, 0.7).round(1)),
        (360, np.arange(-180, 180)),
        (12, np.arange(60) % 12 + 1),
        (2 * np.pi, np.arange(0, 6.28, 0.01).round(2)),
    ],
)
def test_values_come_back_in_the_range_that_the_table_uses(period, values):
    frame = pd.DataFrame({"a": values, "b": 1.0})
    codec = StructuredCodec.fit(frame, Schema((Column("a", period=period),)))
    codec = StructuredCodec.from_state(codec.state())
    assert codec.decode(codec.encode(frame).x).a.tolist() == values.tolist()


def test_a_gap_has_the_circular_mean_and_error(model):
    got = model.denoise(pd.DataFrame({"heading": [np.nan, np.nan, 360.0], "x": [0.0, -1.0, 0.0]}))
    # Given x, the turn is normal with a mean of 24·x and a deviation of 30 / √5.
    assert (apart(got.heading[:2], np.array([0, -24])) < 6).all() and got.heading[2] == 360
    assert got.heading.between(0, 360).all()
    assert got.heading_err[:2].tolist() == pytest.approx([13.4, 13.4], rel=0.25)


@pytest.mark.parametrize("arc", [(350, 10), (20, 40), (100, 300)])
def test_a_given_range_may_pass_north(model, arc):
    headings = model.sample(50, {"heading": arc}).heading
    assert ((headings - arc[0]) % 360 <= (arc[1] - arc[0]) % 360 + 1e-9).all()


def test_noise_leaves_no_hole_in_a_full_circle(schema):
    rng = np.random.default_rng(0)
    truth = rng.uniform(0, 360, 3000)
    frame = pd.DataFrame({"heading": (truth + rng.normal(0, 15, 3000)) % 360, "heading_err": 15.0})
    model = riskdiff.fit(frame, schema=schema, overrides=["method=xd"])
    counts = np.histogram(model.sample(12_000).heading, 12, (0, 360))[0]
    assert abs(counts / 1000 - 1).max() < 0.25
    got = model.denoise(frame.head(600))
    assert 0.85 < (apart(got.heading, truth[:600]) < 1.645 * got.heading_err).mean() < 0.94


def test_repeats_on_both_sides_of_north_are_averaged_across_it(north, schema):
    twice = pd.concat([north.assign(heading=(north.heading + s) % 360) for s in (-3, 3)])
    twice = twice.assign(heading_err=3.0).reset_index(names="object")
    model = riskdiff.fit(twice, schema=schema, repeats="object", overrides=["method=xd"])
    assert apart(model.denoise(twice).heading[:500], north.heading).max() < 3


@pytest.mark.parametrize("long", [False, True])
def test_a_series_is_followed_across_north_from_any_direction(schema, long):
    rng = np.random.default_rng(0)
    turns = rng.uniform(0, 360, (120, 1)) + rng.normal(0, 8, (120, 6)).cumsum(axis=1)
    ids, times = np.indices(turns.shape).reshape(2, -1)
    truth = pd.DataFrame({"id": ids, "time": times, "heading": turns.round().ravel() % 360})
    seen = truth[(times != 3) | (ids % 2 == 0)]
    seen = seen.melt(["id", "time"]) if long else seen
    options = {"hours": 6} if long else {}
    model = riskdiff.fit(seen, series=True, schema=schema, overrides=["method=xd"], **options)
    got = model.denoise(seen).iloc[:, 3 if long else 2]
    assert apart(got, truth.heading).max() < 25 and got.between(0, 360).all()
    assert got[times != 3].tolist() == truth.heading[times != 3].tolist()


def test_a_column_that_looks_like_an_angle_gets_a_hint(north):
    with pytest.warns(UserWarning, match="'heading' looks like an angle.*period: 360"):
        riskdiff.fit(north, dry_run=True)
    with pytest.raises(riskdiff.InputError, match="no period"):
        StructuredCodec.fit(north.assign(x="a"), Schema((Column("x", period=360),)))


def test_quantiles_and_summaries_are_taken_around_the_circle(model, north):
    got = model.denoise(pd.DataFrame({"heading": [np.nan], "x": [0.0]}), quantiles=[0.05, 0.95])
    assert got[["heading_q0.05", "heading_q0.95"]].iloc[0].tolist() == pytest.approx(
        [338, 22], abs=6
    )
    codec = StructuredCodec.fit(north, Schema((Column("heading", period=360),)))
    headings = as_table(codec, codec.decode_values(codec.encode(north).x)).heading
    assert apart(headings.mean(), 0) < 4 and headings.std() == pytest.approx(30, abs=3)
