"""A catalogue that lists only what was measured above a threshold."""

import json

import numpy as np
import pandas as pd
import pytest

import riskdiff
from riskdiff.cli import main

XD = ["method=xd", "method.max_components=1", "method.iterations=20"]
RNG = np.random.default_rng(0)
TRUTH = pd.DataFrame(
    RNG.multivariate_normal([2, 0], [[1, 0.7], [0.7, 1]], 3000), columns=["x", "y"]
)
ERRORS = RNG.uniform(0.2, 0.7, 3000)
EVERYTHING = TRUTH.assign(x=TRUTH["x"] + ERRORS * RNG.standard_normal(3000), x_err=ERRORS)
TABLE = EVERYTHING.query("x > 1.8")


@pytest.mark.filterwarnings("default::UserWarning")
def test_a_cut_goes_through_fit_sample_and_check(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("table.csv", index=False)
    assert main(["fit", "table.csv", *XD, "--cut", "x=1.8:", "--out", "model"]) == 0
    assert "extrapolated" in capsys.readouterr().err
    assert main(["sample", "model", "-n", "8000", "--cut", "--out", "listed.csv"]) == 0
    listed, model = pd.read_csv("listed.csv"), riskdiff.load("model")
    for figure in ("mean", "std"):
        wanted = TRUTH.loc[TABLE.index].agg(figure).tolist()
        assert listed.agg(figure).tolist() == pytest.approx(wanted, abs=0.04)
    assert model.sample(8000).mean().tolist() == pytest.approx([2, 0], abs=0.2)
    assert main(["check", "model", "table.csv", "--out", "check"]) == 0
    assert json.loads((tmp_path / "check/check.json").read_text())["faults"] == []
    with pytest.raises(riskdiff.InputError, match="does not pass the cut"):
        model.check(EVERYTHING)


def test_check_takes_a_cut_that_the_model_did_not_have(monkeypatch):
    monkeypatch.setattr("riskdiff.inference.error_scales.STEPS", 20)
    model = riskdiff.fit(EVERYTHING, overrides=XD)
    assert model.check(TABLE, cut={"x": (1.8, None)})["consistent"]
    assert any("mean of 'x' is too low" in fault for fault in model.check(TABLE)["faults"])
    with pytest.raises(riskdiff.InputError, match="without --cut"):
        model.sample(5, cut=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cut": "x=1:"}, "must be a dict"),
        ({"cut": {"x": (2, 1)}}, "must be a range"),
        ({"cut": {"x": (None, None)}}, "must be a range"),
        ({"cut": {"z": (1, None)}}, "no column of values"),
        ({"cut": {"kind": (1, None)}}, "column of numbers"),
        ({"cut": {"x": (2, None)}}, "does not pass the cut"),
        ({"cut": {"x": (1.8, None)}, "errors": "learn"}, "sharp edge"),
    ],
)
def test_mistakes_in_a_cut(options, message):
    with pytest.raises(riskdiff.InputError, match=message):
        riskdiff.fit(TABLE.assign(kind="a"), dry_run=True, **options)


def test_a_cut_is_a_corruption():
    splits = riskdiff.build(["data=mixture", "data.rows=1000", "corruption=cut", "method=xd"])[
        0
    ].splits
    (cut,) = splits.train.kinds
    assert splits.train.rows == 455 and cut.passes(splits.train.x).all()
    assert (splits.clean_train.x[:, 0] < cut.low[0, 0]).any()
