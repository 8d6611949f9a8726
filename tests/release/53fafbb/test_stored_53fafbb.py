"""What release 53fafbb stored opens whole, and gives what it gave. `freeze_53fafbb.py` wrote it."""

import json
from pathlib import Path

import lightning
import numpy as np
import pandas as pd
import pytest
import torch

import riskdiff
from riskdiff.cli import main
from riskdiff.data.clinical.extraction import read_cohort
from riskdiff.methods import Posterior

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TABLES = {
    "rules": "orders.csv",
    "limits": "assays.csv",
    "ensemble": "assays.csv",
    "blunders": "stars.csv",
    "no_cascade": "assays.csv",
    "xd": "stars.csv",
    "xd_limits": "assays.csv",
    "repeats": "repeats.csv",
}
SERIES = {"long": "events.csv", "wide": "visits.csv"}
MODELS = TABLES | SERIES
WITH_GAPS = sorted(path.stem for path in (Path(__file__).parent / "frozen/gaps").iterdir())


def load(name):
    return riskdiff.load(f"models/{name}")


def as_stored(frame):
    frame.to_csv("new.csv", index=False, float_format="%.7g")
    return pd.read_csv("new.csv")


def overrides_of(run):
    return json.loads(Path(run, "run.json").read_text())["overrides"]


def assert_the_same_rows(new, path):
    """Another processor rounds otherwise, which moves numbers a little and flips a few levels."""
    new, old = as_stored(new), pd.read_csv(path)
    assert list(new) == list(old) and len(new) == len(old)
    for name in old:
        same = (new[name] == old[name]) | (new[name].isna() & old[name].isna())
        if pd.api.types.is_float_dtype(old[name]):
            signal = old.get("variable", np.zeros(len(old)))
            spread = old[name].groupby(signal).transform("std")
            same |= (new[name] - old[name]).abs() <= 0.05 * spread
        assert same.mean() >= 0.85, name


def assert_the_same_estimates(new, path):
    """A mean of draws moves with their random stream, by a small share of their spread."""
    new, old = as_stored(new), pd.read_csv(path)
    assert set(old) <= set(new) and len(new) == len(old)
    for name in old.columns[~old.columns.str.contains("_err")]:
        error = old.get(f"{name}_err", pd.Series(0, old.index))
        unsure = error > 0
        if not pd.api.types.is_float_dtype(old[name]):
            assert (new[name] == old[name])[~unsure].mean() >= 0.9, name
        elif not unsure.all():
            slack = 0.05 if "_p_" in name or name.endswith(("_blunder", "died")) else 1e-4
            assert np.isclose(new[name], old[name], 0, slack, True)[~unsure].mean() >= 0.9, name
        if unsure.any():
            assert ((new[name] - old[name]).abs() / error)[unsure].median() < 0.3, name
            assert 0.75 < (new[f"{name}_err"] / error)[unsure].median() < 1.33, name


@pytest.mark.parametrize("name", MODELS)
def test_a_model_samples_the_rows_that_it_did_also_when_saved_again(name):
    model, n = load(name), 6 if name in SERIES else 40
    rows = model.sample(n, seed=1)
    assert_the_same_rows(rows, f"samples/{name}.csv")
    if name in WITH_GAPS:
        assert_the_same_rows(model.sample(n, seed=1, gaps=True), f"gaps/{name}.csv")
    model.save(f"models/{name}")
    assert load(name).sample(n, seed=1).equals(rows)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_the_estimates_that_it_did(name):
    clean = load(name).denoise(pd.read_csv(MODELS[name]).head(40))
    assert_the_same_estimates(clean, f"denoised/{name}.csv")


@pytest.mark.parametrize("name", TABLES)
def test_a_model_gives_the_likelihoods_that_it_did(name):
    new = load(name).log_likelihood(pd.read_csv(TABLES[name]).head(40))
    old = pd.read_csv(f"likelihoods/{name}.csv").ln_p
    assert np.median(np.abs(new.to_numpy() - old)) < 0.2


def test_a_model_keeps_its_rules():
    rows = load("rules").sample(200, seed=2, given={"region": "north"})
    placed, sent = pd.to_datetime(rows.placed), pd.to_datetime(rows.sent)
    assert np.allclose(rows.net + rows.tax, rows.total) and (rows.loan % 1000 == 0).all()
    assert (placed <= sent).all() and (placed.dt.day_of_week < 5).all()
    assert set(rows.town) == {"Ayr", "Bath"}


@pytest.mark.parametrize("name", ["limits", "ensemble", "xd_limits"])
def test_draws_keep_their_limits(name):
    rows = pd.read_csv("assays.csv").head(40)
    draws = load(name).denoise(rows, draws=4).join(rows.add_prefix("seen_"), on="_row")
    below = draws.lead[draws.seen_lead == "<8"]
    assert len(below) and (below <= 8).all()


@pytest.mark.parametrize("name", ["ensemble", "xd"])
def test_an_ensemble_keeps_its_members(name):
    """Each copy comes from a member, so the copies repeat only if the members do."""
    rows = pd.read_csv(TABLES[name]).head(20)
    model = load(name)
    model.save("again")
    assert riskdiff.load("again").denoise(rows, draws=4).equals(model.denoise(rows, draws=4))
    size = [Path(f, "weights.safetensors").stat().st_size for f in (f"models/{name}", "again")]
    assert size[1] > 0.9 * size[0]


def test_a_model_of_series_keeps_its_attributes():
    model = load("long")
    assert_the_same_rows(model.sample(30, seed=1, statics_out=True)[1], "samples/long_statics.csv")
    estimated = model.denoise(pd.read_csv("events.csv").head(80), statics_out=True)[1]
    assert_the_same_estimates(estimated, "denoised/long_statics.csv")


@pytest.mark.parametrize("name", ["rules", "limits", "repeats"])
def test_a_schema_is_read_and_obeyed(name):
    schema, xd = f"models/{name}/schema.yaml", ["method=xd", "method.iterations=2"]
    model = riskdiff.fit(TABLES[name], schema=schema, overrides=[*xd, "method.max_components=1"])
    assert list(model.sample(2)) == list(pd.read_csv(f"samples/{name}.csv"))


def test_a_finished_run_is_done_and_is_reported():
    run = Path("runs/finished")
    metrics = (run / "metrics.json").read_text()
    assert not main(["train", *overrides_of(run), f"hydra.run.dir={run}"])
    assert (run / "metrics.json").read_text() == metrics and not (run / ".superseded").exists()
    assert_the_same_rows(riskdiff.load(run / "model").sample(40, seed=1), "samples/finished.csv")
    assert not main(["report", "runs"])
    results = pd.read_csv("runs/results.csv").query("status == 'done'")
    assert results.auc.tolist() == pytest.approx([json.loads(metrics)["auc"]])


def test_a_finished_run_is_scored_again():
    assert not main(["evaluate", "runs/finished", "samples=25"])
    assert len(pd.read_csv("runs/finished/samples.csv")) == 25


def test_an_unfinished_run_goes_on_from_its_checkpoint():
    run = Path("runs/halfway")
    assert not main(["train", *overrides_of(run), f"hydra.run.dir={run}"])
    assert not (run / ".superseded").exists()
    # It was stopped just before it logged step 100, which only a fresh start would pass again.
    assert pd.read_csv(run / "loss.csv").step.min() > 100
    new, unbroken = (riskdiff.load(f"runs/{name}/model") for name in ("halfway", "finished"))
    new, unbroken = (model.sample(500).select_dtypes("number") for model in (new, unbroken))
    assert ((new.mean() - unbroken.mean()).abs() < 0.25 * unbroken.std()).all()
    finished = json.loads(Path("runs/finished/metrics.json").read_text())
    assert {"auc", "val_loss", "steps"} <= set(finished) & set(
        json.loads((run / "metrics.json").read_text())
    )


def test_a_lightning_checkpoint_loads_samples_and_validates():
    data, _ = riskdiff.build(["method=posterior", "data=table", "data.path=complete.csv"])
    method = Posterior.load_from_checkpoint("posterior.ckpt")
    torch.manual_seed(1)
    rows = data.splits.codec.decode(method.sample(method.predict_sampler, 40))
    assert_the_same_rows(rows, "samples/checkpoint.csv")
    trainer = lightning.Trainer(logger=False, enable_progress_bar=False)
    assert np.isfinite(trainer.validate(method, data, verbose=False)[0]["val_loss"])


def test_the_cache_of_series_gives_what_it_did(monkeypatch):
    monkeypatch.setenv("RISKDIFF_CACHE", "cache")
    options = ["data=events", "data.path=events.csv", "data.hours=6", "method=risk_sensitive"]
    data, _ = riskdiff.build(options)
    filled = data.impute(data.splits.train).x.flatten(1)
    np.testing.assert_allclose(filled, pd.read_csv("denoised/interpolated.csv"), atol=0.02)
    (cohort,) = Path("cache/series").glob("cohort-*")
    assert_the_same_rows(read_cohort(cohort).events, "samples/cohort.csv")
