"""Series through the real commands, starting with the examples in docs/series.md."""

import json
import re
import runpy
import shlex
import sys
import tarfile
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import riskdiff
from riskdiff.cli import main
from riskdiff.data.imputers.gp import Interpolator
from riskdiff.runs.config import compose
from riskdiff.series.grid import Clock, to_events

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/series.md").read_text(encoding="utf-8")
COMMANDS = [shlex.split(line) for line in re.findall(r"^riskdiff (.*)", PAGE, re.MULTILINE)]
SHORT = ["trainer.max_steps=5", "backbone.width=8", "backbone.depth=1", "sampler.steps=4"]
POSTERIOR = [*SHORT, "method.mixture_steps=5"]
CELL = ["id", "time", "variable"]


@pytest.fixture(scope="module", autouse=True)
def events(tmp_path_factory):
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(70, 2, 48)).cumsum(2)
    values = np.stack([(80 + 2 * walks[:, 0]).round(), (37 + walks[:, 1] / 8).round(1)], 1)
    ids = np.array([f"{i:03}" for i in range(70)])
    events = to_events(ids, ["HR", "Temp $_$"], Clock(48), value=values)
    events = events[rng.random(len(events)) < 0.4]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("series"))
        events.assign(time=events["time"] + 0.5).to_csv("events.csv", index=False)
        events[events["id"] < "002"].to_csv("new_events.csv", index=False)
        statics = pd.DataFrame({"id": ids, "died": (walks[:, 0, -1] > 0).astype(int)})
        statics.to_csv("statics.csv", index=False)
        statics[:2].to_csv("new_statics.csv", index=False)
        visits = events.pivot(index=["id", "time"], columns="variable", values="value")
        visits.query("time < 6").rename_axis(["patient", "day"]).to_csv("visits.csv")
        yield events


@pytest.fixture(scope="module")
def outputs(events):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Interpolator, "__init__", lambda *_: pytest.fail("posterior needs no GP"))
        for command in (command for command in COMMANDS if command[0] != "train"):
            assert main([*command, *POSTERIOR * (command[0] == "fit")]) == 0
    return {file.stem: pd.read_csv(file, dtype={"id": str}) for file in Path().glob("*.csv")}


def test_samples_have_every_variable_at_every_hour_at_the_datas_precision(outputs, events):
    samples = outputs["samples"]
    assert list(samples) == [*CELL, "value"]
    grid = samples.pivot(index="id", columns=["variable", "time"], values="value")
    assert grid.shape == (20, 2 * 48) and grid.notna().all(axis=None)
    for (name, real), decimals in zip(events.groupby("variable")["value"], [0, 1], strict=True):
        made = grid[name].stack()
        reach = (real.max() - real.min()) / 2
        assert made.between(real.min() - reach, real.max() + reach).all() and made.nunique() > 10
        assert made.equals(made.round(decimals))


def test_denoise_keeps_the_readings_and_fills_the_rest(outputs):
    filled, copies, given = (outputs[name] for name in ("filled", "copies", "new_events"))
    assert len(filled) == 2 * 2 * 48 and set(filled["id"]) == {"000", "001"}
    exact = filled[filled["value_err"] == 0].drop(columns="value_err")
    pd.testing.assert_frame_equal(exact.reset_index(drop=True), given)
    assert len(copies) == 20 * len(filled)
    assert len(copies.merge(given)) == 20 * len(given)


def test_the_report_scores_the_gaps_and_the_outcome(outputs):
    page = Path("model/report.html").read_text(encoding="utf-8")
    assert all(name in page for name in ("gaps_auc", "readings_ratio", "floor_outcome_auroc"))
    assert len(outputs["synthetic"]) / (300 * 2 * 48) == pytest.approx(0.4, abs=0.05)


def test_the_python_example_gives_each_real_stay_a_risk(monkeypatch):
    monkeypatch.setattr(riskdiff, "fit", partial(riskdiff.fit, overrides=POSTERIOR))
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    assert len(names["risks"]) == 70 and ((names["risks"] > 0) & (names["risks"] < 1)).all()


@pytest.mark.parametrize("command", [c for c in COMMANDS if c[0] == "train"], ids=" ".join)
def test_every_train_example_composes(command):
    assert main([*command, "--dry-run"]) == 0


@pytest.mark.parametrize(
    ("options", "hidden"),
    [
        (["data=wards", "data.root=.", "data.variables=2"], {"gp_band", "samples"}),
        (["data=events", "data.path=events.csv", "data.private=false"], set()),
    ],
)
def test_a_run_scores_its_samples_and_shows_real_series_only_if_allowed(events, options, hidden):
    Path("wards").mkdir(exist_ok=True)
    events.to_csv("wards/ward_temporal_train_data_eav.csv.gz", index=False)
    run = Path(options[0].removeprefix("data=") + "_run")
    assert main(["train", *options, *SHORT, "samples=30", f"hydra.run.dir={run}"]) == 0
    metrics = json.loads((run / "metrics.json").read_text())
    assert {"wasserstein", "observed_auc", "roughness"} <= metrics.keys()
    assert metrics["gap_share"] == pytest.approx(0.6, abs=0.02)
    assert metrics["gp_coverage_90"] > 0.75
    assert len(pd.read_csv(run / "samples.csv")) == 30 * 2 * 48
    figures = {"trajectories", "readings", "autocorrelation", "prd", "gp_band", "samples"}
    assert {file.stem for file in run.glob("figures/*")} == figures - hidden


@pytest.mark.parametrize("data", ["mimic3", "mimic4", "physionet2012", "wards", "events"])
def test_xd_stays_small_on_series(data):
    assert compose([f"data={data}", "method=xd"]).method.max_components == 2


@pytest.fixture
def series_gaps(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "experiments")
    return runpy.run_path(str(ROOT / "experiments/series_gaps.py"))


def test_the_gap_scores_of_a_true_gaussian_have_their_closed_forms(series_gaps):
    rng = np.random.default_rng(0)
    scores = series_gaps["scores"](rng.normal(size=(19, 50_000)), rng.normal(size=50_000))
    expected = {"mae": (2 / np.pi * 20 / 19) ** 0.5, "crps": np.pi**-0.5, "coverage_90": 0.9}
    assert {name: each.mean() for name, each in scores.items()} == pytest.approx(expected, abs=0.01)


def test_the_gap_experiment_runs(series_gaps, data_root, monkeypatch):
    Path("physionet2012").mkdir()
    with (
        tarfile.open(data_root / "physionet2012/set-a.tar.gz") as whole,
        tarfile.open("physionet2012/set-a.tar.gz", "w:gz") as part,
    ):
        for member in islice(whole, 120):
            part.addfile(member, whole.extractfile(member))
    monkeypatch.setenv("RISKDIFF_DATA", ".")
    monkeypatch.setattr(sys, "argv", ["series_gaps", "--stays=20", "--draws=4", *POSTERIOR])
    series_gaps["main"]()
    results = pd.read_csv("runs/series_gaps/results.csv", header=[0, 1], index_col=0)
    assert results.loc["all", ("gp", "coverage_90")] == pytest.approx(0.9, abs=0.06)
    assert results["riskdiff"].notna().all(axis=None)
    assert Path("docs/figures/series_gaps.png").exists()
