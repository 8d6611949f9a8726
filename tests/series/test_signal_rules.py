import numpy as np
import pandas as pd
import pytest

import riskdiff

pytestmark = pytest.mark.usefixtures("without_reports")
TINY = ["trainer.max_steps=2", "backbone.depth=1", "method.discrete_width=8", "data.validation=0"]


@pytest.fixture(scope="module")
def visits():
    rng, ids = np.random.default_rng(0), np.arange(80).repeat(4)
    eye, verbal, low = rng.integers(1, 30, (3, 320))
    born = rng.integers(1930, 2000, 80)[ids]
    frame = {"id": ids, "time": np.arange(320) % 4, "eye": eye, "verbal": verbal, "low": low}
    frame |= {"total": eye + verbal, "high": low + rng.integers(0, 9, 320)}
    return pd.DataFrame(frame | {"born": born, "age": 2020 - born})


@pytest.fixture(scope="module")
def model(visits, tmp_path_factory):
    gappy = visits.assign(eye=visits["eye"].mask(visits.index % 5 == 0))
    fitted = riskdiff.fit(gappy, series=True, overrides=TINY)
    fitted.save(folder := tmp_path_factory.mktemp("model"))
    return riskdiff.load(folder)


def assert_keeps_the_rules(rows):
    rows = rows.astype(float)
    assert not (abs(rows["eye"] + rows["verbal"] - rows["total"]) > 0.01).any()
    assert not (rows["low"] > rows["high"]).any() and (rows["born"] + rows["age"] == 2020).all()


@pytest.mark.parametrize("options", [{}, {"gaps": True}, {"given": {"total@1": 30, "low": "5:25"}}])
@pytest.mark.filterwarnings("ignore:The model finds")
def test_samples_keep_the_rules_of_signals_and_of_attributes(model, options):
    made = model.sample(40, **options)
    assert_keeps_the_rules(made)
    assert made["eye"].isna().any() == ("gaps" in options)
    if "given" in options:
        assert set(made["total"][1::4]) == {30} and made["low"].between(5, 25).all()


@pytest.mark.parametrize("draws", [None, 3])
def test_a_reading_that_the_others_fix_is_filled_exactly(model, visits, draws):
    known = visits[:12]
    filled = model.denoise(known[known["time"] < 3].drop(columns=["eye", "high"]), draws=draws)
    assert_keeps_the_rules(filled)
    assert len(filled.astype(float).merge(known[["id", "time", "eye"]].query("time < 3"))) == 9 * (
        draws or 1
    )


@pytest.mark.parametrize(
    ("rule", "message"),
    [("{order: [low, age]}", "only signals, or only"), ("{scaled: low, by: eye}", "tables alone")],
)
def test_a_rule_that_series_cannot_keep_is_refused(visits, tmp_path, rule, message):
    (schema := tmp_path / "schema.yaml").write_text(f"rules: [{rule}]")
    with pytest.raises(riskdiff.InputError, match=message):
        riskdiff.fit(visits, series=True, schema=schema, dry_run=True)
