import json
from pathlib import Path

import pandas as pd
import pytest

import riskdiff
from riskdiff.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MODELS = sorted(path.name for path in (Path(__file__).parent / "frozen/models").iterdir())
SERIES = [name for name in MODELS if name.startswith("series")]
TABLES = [name for name in MODELS if name not in SERIES]


def load(name):
    return riskdiff.load(f"models/{name}", trust=name == "own")


def overrides_of(run):
    return json.loads(Path(run, "run.json").read_text())["overrides"]


def assert_nearly_the_same_rows(new, old):
    """Another processor rounds otherwise, which moves numbers a little and flips a few levels."""
    assert list(new) == list(old) and len(new) == len(old)
    if "variable" in old:
        assert new.drop(columns="value").equals(old.drop(columns="value"))
        new, old = (
            rows.pivot(index=["id", "time"], columns="variable", values="value")
            for rows in (new, old)
        )
    for name in old:
        a, b = (pd.to_datetime(x[name]) if name == "day" else x[name] for x in (new, old))
        same = a == b if pd.api.types.is_string_dtype(b) else (a - b).abs() <= 0.1 * b.std()
        assert same.mean() >= 0.85, name


@pytest.mark.parametrize("name", MODELS)
def test_a_model_samples_the_rows_that_it_did(name):
    n, trust = ("4" if name in SERIES else "30"), ["--trust"] * (name == "own")
    assert not main(["sample", f"models/{name}", "-n", n, "--seed", "1", "--out", "x.csv", *trust])
    assert_nearly_the_same_rows(pd.read_csv("x.csv"), pd.read_csv(f"samples/{name}.csv"))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_saved_again_is_the_same_model(name):
    model = load(name)
    model.save(f"models/{name}")
    assert load(name).sample(3).equals(model.sample(3))


def assert_near_the_released_means(clean, released, column):
    """A mean of draws moves with their random stream, by a small share of their spread."""
    uncertain = released[f"{column}_err"] > 0
    shift = (clean[column] - released[column]).abs() / released[f"{column}_err"]
    assert uncertain.any() and shift[uncertain].median() < 0.6


@pytest.mark.parametrize("name", TABLES)
def test_a_model_denoises_a_table(name):
    rows, released = pd.read_csv("table.csv").head(20), pd.read_csv(f"denoised/{name}.csv")
    clean = load(name).denoise(rows)
    assert set(released) <= set(clean) and clean[list(rows)].notna().all(axis=None)
    exact = rows.assign(length=rows.length.where(rows.length_err == 0)).drop(columns="length_err")
    for column in exact:
        assert (clean[column] == exact[column])[exact[column].notna()].all(), column
    for column in ("length", "weight"):
        assert_near_the_released_means(clean, released, column)


@pytest.mark.parametrize("name", SERIES)
def test_a_model_denoises_series(name):
    events, released = pd.read_csv("events.csv").head(20), pd.read_csv(f"denoised/{name}.csv")
    clean = load(name).denoise(events)
    assert clean[["id", "time", "variable"]].equals(released[["id", "time", "variable"]])
    measured = released.value_err == 0
    assert measured.sum() == 20 and (clean.value == released.value)[measured].all()
    assert_near_the_released_means(clean, released, "value")


@pytest.mark.parametrize("name", ["standard", "posterior", "xd"])
def test_a_model_samples_under_a_condition(name):
    rows = load(name).sample(5, given={"site": "east", "visits": (20, None), "length": 10.5})
    assert len(rows.query("site == 'east' and visits >= 20 and length == 10.5")) == 5


def test_a_users_own_class_still_needs_trust():
    with pytest.raises(riskdiff.InputError, match="trust"):
        riskdiff.load("models/own")


def test_a_schema_is_read_and_obeyed():
    schema = Path("models/xd/schema.yaml")
    schema.write_text(schema.read_text().replace("kind: integer", "kind: ignore", 1))
    model = riskdiff.fit("table.csv", schema=schema, overrides=["method=xd", "method.iterations=2"])
    assert list(model.sample(2)) == ["site", "smoker", "grade", "dose", "day", "length", "weight"]


@pytest.mark.parametrize("name", ["risk_sensitive", "posterior"])
def test_a_run_goes_on_from_its_checkpoint(name):
    run = Path("halfway", name)
    assert not main(["train", *overrides_of(run), f"hydra.run.dir={run}"])
    assert not (run / ".superseded").exists()
    # It was stopped just before it logged step 100, which only a fresh start would pass again.
    assert pd.read_csv(run / "loss.csv").step.tolist() == [200]
    assert riskdiff.load(run / "model").sample(5).notna().all(axis=None)
    metrics = json.loads((run / "metrics.json").read_text())
    distances = {"wasserstein", "sliced_wasserstein", "frechet", "mmd"}
    assert distances | {"auc", "f8", "f1_8", "near_train", "train_seconds"} <= set(metrics)
    if name == "risk_sensitive":
        unbroken = pd.read_csv("samples/unbroken.csv")
        assert_nearly_the_same_rows(pd.read_csv(run / "samples.csv"), unbroken)


def test_a_finished_sweep_is_done_and_is_reported(capsys):
    runs = sorted(Path("sweep").glob("*/"))
    metrics = [(run / "metrics.json").read_text() for run in runs]
    settings = [line for line in overrides_of(runs[0]) if not line.startswith("method=")]
    assert not main(
        ["train", "-m", "method=standard,posterior,xd", *settings, "hydra.sweep.dir=sweep"]
    )
    assert "0 of 3 jobs to run" in capsys.readouterr().err
    assert [(run / "metrics.json").read_text() for run in runs] == metrics
    assert all(len(riskdiff.load(run / "model").sample(2)) == 2 for run in runs)

    assert not main(["report", "sweep"])
    results = pd.read_csv("sweep/results.csv").sort_values("method")
    assert results.status.eq("done").all()
    assert results.auc.tolist() == pytest.approx([json.loads(text)["auc"] for text in metrics])
    assert all(
        Path("sweep", name).exists() for name in ("report.html", "results.md", "results.tex")
    )


def test_unfinished_runs_are_reported():
    assert not main(["report", "."])
    assert pd.read_csv("results.csv").status.eq("done").value_counts().to_dict() == {
        True: 3,
        False: 2,
    }
