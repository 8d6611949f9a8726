"""The search itself, with a formula in place of each run. tests/docs searches for real."""

import json
import math
from pathlib import Path

import pytest
import yaml

from riskdiff.evaluation.reports.runs import read_runs
from riskdiff.evaluation.reports.search_page import read_searches, search_figure
from riskdiff.runs.sweep import search

RATE = "method.optim.lr=tag(log,interval(1e-4,1))"
OPTUNA = ["-m", "hydra/sweeper=optuna"]


@pytest.fixture
def launched(monkeypatch):
    launched = []

    def launch(sweep):
        for job in (job for job in sweep.jobs if not job.finished()):
            if Path("stop").exists() and len(launched) == 3:
                raise KeyboardInterrupt
            launched.append(job)
            rate = job.config["method"]["optim"]["lr"]
            job.write("failed" if rate > 0.5 else "done")
            loss = (math.log10(rate) + 2) ** 2 + job.config["seed"]
            (job.folder / "metrics.json").write_text(json.dumps({"val_score": loss, "f8": -loss}))
            (job.folder / "samples.csv").touch()
            (job.folder / "model").touch()

    monkeypatch.setattr(search, "launch", launch)
    return launched


def rates(jobs):
    return [job.config["method"]["optim"]["lr"] for job in jobs]


def best():
    return dict(
        line.split("=") for line in yaml.safe_load(Path("runs/sweep/best.yaml").read_text())
    )


def test_an_interrupted_search_goes_on_and_can_be_lengthened(train, launched):
    command = [*OPTUNA, RATE, "hydra.sweeper.n_jobs=2", "objective=f8"]
    Path("stop").touch()
    assert train(*command, "hydra.sweeper.n_trials=4") == 130
    asked = json.loads(Path("runs/sweep/search.json").read_text())["trials"]
    Path("stop").unlink()
    train(*command, "hydra.sweeper.n_trials=6")
    tried = list(dict.fromkeys(rates(launched)))
    assert len(tried) == 6 and tried[:4] == [t["params"]["method.optim.lr"] for t in asked]
    assert all(rates(launched).count(rate) == 1 for rate in tried if rate <= 0.5)
    assert float(best()["method.optim.lr"]) == min(tried, key=lambda r: abs(math.log10(r) + 2))


def test_a_logarithmic_key_is_drawn_so_with_plain_numbers(train, launched):
    train(*OPTUNA, RATE, "method.optim.ema=interval(0,0.9)", "hydra.sweeper.n_trials=3")
    [ranking] = read_searches(Path("runs/sweep"), read_runs(Path("runs/sweep"))[0])
    panels = {axes.get_xlabel(): axes for axes in search_figure(ranking).axes}
    assert panels["method.optim.ema"].get_xscale() == "linear"
    assert "0.01" in [label.get_text() for label in panels["method.optim.lr"].get_xticklabels()]


def test_seeds_repeat_each_trial_and_ranges_keep_their_steps(train, launched, capsys):
    space = ["method.optim.lr=0.01,0.1", "backbone.width=range(8,33,8)", "seed=0,1"]
    assert train(*OPTUNA, *space, "hydra.sweeper.n_trials=2") == 0
    assert [job.config["seed"] for job in launched] == [0, 1, 0, 1]
    assert {job.config["backbone"]["width"] for job in launched} <= {8, 16, 24, 32}
    mean = 0.5 if 0.01 in rates(launched) else 1.5
    assert f"The best val_score is {mean}," in capsys.readouterr().out and "seed" not in best()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["seed=0,1"], "something to vary"),
        ([RATE, "seed=range(1000000000)"], "Split it"),
        (["sde=vp,vee"], "Did you mean ve"),
        (["method.optim.lr=tag(log,interval(0,1))"], "Cannot search"),
        (["method.optim.lr=0.01,0.1", "objective=val_los"], "Choose from: val_score, f8"),
    ],
)
def test_a_search_that_cannot_work_says_why(train, launched, overrides, message, capsys):
    assert train(*OPTUNA, *overrides, "hydra.sweeper.n_jobs=1") == 1
    assert message in capsys.readouterr().err and len(launched) <= 1


def test_a_search_from_before_val_score_goes_on_by_its_own_objective(train, launched, capsys):
    command = [*OPTUNA, "method.optim.lr=0.01,0.1", "hydra.sweeper.n_trials=1"]
    train(*command, "objective=f8")
    (launched[0].folder / "metrics.json").write_text('{"f8": 1}')
    assert train(*command) == 0
    assert capsys.readouterr().out.count("The best f8") == 2
