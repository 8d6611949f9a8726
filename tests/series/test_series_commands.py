"""Series through the real commands."""

import json
import runpy
import sys
import tarfile
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from riskdiff.cli import main
from riskdiff.runs.config import compose
from riskdiff.series.grid import Clock, to_events

ROOT = Path(__file__).parents[2]
SHORT = ["trainer.max_steps=5", "backbone.width=8", "backbone.depth=1", "sampler.steps=4"]
POSTERIOR = [*SHORT, "method.mixture_steps=5"]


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
        yield events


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


def test_the_gap_experiment_runs(series_gaps, data_root, monkeypatch, no_report):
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
