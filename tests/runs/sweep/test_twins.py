"""Jobs whose options cannot matter run once, and are reported once."""

import json
import shutil
from pathlib import Path

import pandas as pd

from riskdiff.cli import main
from riskdiff.evaluation.reports.comparison import compare
from riskdiff.evaluation.reports.runs import Results, read_runs

HERE = "hydra/launcher=basic"


def cells(metric="val_score"):
    table = compare(Results(read_runs(Path("runs/sweep"))[0]), metric)
    return {
        (str(row), str(column)): cell.text
        for row, found in table.rows.items()
        for column, cell in zip(table.columns, found, strict=True)
    }


def test_a_sweep_names_idle_options_first_and_gives_each_result_once(train, runs, capsys):
    sweep = [
        "-m",
        "method=xd,standard",
        "sde=vp,ve",
        "corruption=none",
        "noise=gaussian,laplace",
    ]
    sweep += ["+xd.iterations=1", "+xd.max_components=1"]
    assert train(*sweep, HERE) == 0
    said = capsys.readouterr()
    first = said.err.partition("jobs to run")[0]
    assert "sde=ve, in place of sde=vp, has no effect on method=xd" in first
    assert (
        "noise=gaussian, has no effect on method=standard on data=points with corruption=none"
        in first
    )
    assert "3 done, 5 twin" in said.out
    samples = [path.read_text() for path in Path().rglob("samples.csv")]
    assert len(samples) == len(set(samples)) == 3

    assert list(cells()) == [
        (row, "points") for row in ("standard (sde=ve)", "standard (sde=vp)", "xd")
    ]


def test_a_twin_takes_over_when_its_original_is_gone(train, runs):
    assert train("-m", "corruption=none", "noise=gaussian,laplace") == 0
    [original] = [run for run in runs() if run["status"] == "done"]
    assert original["choices"]["noise"] == "gaussian"
    assert train("-m", "corruption=none", "noise=laplace") == 0
    assert len(runs()) == 2 and len(Path("start-0-rank0").read_text().splitlines()) == 1
    shutil.rmtree(original["folder"])
    assert train("-m", "corruption=none", "noise=laplace", HERE) == 0
    assert [(run["status"], run.get("same_as")) for run in runs()] == [("done", None)]


def test_twins_that_show_only_in_training_keep_one_result(train, runs, capsys):
    assert (
        train(
            "-m",
            HERE,
            "method.forced_probability=0.0,0.5",
            "method=probe,risk_sensitive",
            "corruption=cells",
        )
        == 0
    )
    assert "probability=0.0, had no effect on method=probe" in capsys.readouterr().err
    assert len(list(Path().rglob("samples.csv"))) == 3
    assert main(["report", "runs/sweep"]) == 0
    assert "had no effect on method=probe" in Path("runs/sweep/report.html").read_text()
    results = pd.read_csv("runs/sweep/results.csv")
    assert results.val_score.isna().equals(results.same_as.notna())
    assert len(cells()) == 3 and ("probe", "points") in cells()
    assert len(list(Path("runs/sweep/report-figures").glob("*-costs.png"))) == 1


def test_twins_of_an_earlier_release_are_shown_once(train):
    for name, noise in [("a", "gaussian"), ("b", "laplace")]:
        assert train(f"noise={noise}", "corruption=none", f"hydra.run.dir=runs/sweep/{name}") == 0
    assert list(cells()) == [("probe", "points")]
    # Where the option matters to another method, both cells stay, and one names the other.
    for name, score in [("a", 1), ("b", 2)]:
        copy = shutil.copytree(f"runs/sweep/{name}", f"runs/sweep/{name}2")
        record = json.loads(Path(copy, "run.json").read_text())
        record["choices"]["method"] = "other"
        Path(copy, "run.json").write_text(json.dumps(record))
        Path(copy, "metrics.json").write_text(json.dumps({"val_score": score}))
    assert cells()["probe", "points (noise=laplace)"] == "as noise=gaussian"


def test_a_search_gives_a_twin_the_score_of_its_original(train, runs, capsys):
    search = [
        "-m",
        HERE,
        "hydra/sweeper=optuna",
        "hydra.sweeper.n_jobs=1",
        "hydra.sweeper.n_trials=2",
    ]
    assert train(*search, "method=xd", "backbone.width=int(interval(8,999))") == 0
    assert sorted(run["status"] for run in runs()) == ["done", "twin"]
    assert "The best val_score" in capsys.readouterr().out


def test_a_single_run_warns_of_the_idle_options_that_were_typed(train, capsys):
    assert train("method=xd", "corruption=missing", "noise=laplace", "method.iterations=1") == 0
    [warning] = [line for line in capsys.readouterr().err.splitlines() if "effect" in line]
    idle = "trainer.max_steps backbone.width backbone.depth sampler.steps noise"
    assert warning.startswith(f"warning: {' and '.join(idle.split())} cannot")
    assert train("corruption=cells", "noise=laplace", "corruption.level=1") == 0
    assert "effect" not in capsys.readouterr().err


def test_a_backbone_whose_stage_was_skipped_gives_one_result(train, runs, capsys):
    """A Gaussian copula fits these rows, so the network never trains."""
    short = ["method=posterior", "trainer.max_steps=null", "method.mixture_steps=5"]
    assert train("-m", HERE, *short, "corruption=none", "backbone.depth=1,2") == 0
    assert "backbone.depth=1, had no effect on method=posterior" in capsys.readouterr().err
    assert [run["trained"]["continuous_steps"] for run in runs()] == [0, 0]
    assert list(cells()) == [("posterior", "points")]
