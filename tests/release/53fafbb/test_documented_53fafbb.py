"""A program of the functions, import paths, flags and config keys that 53fafbb documented."""

import inspect
import json
from pathlib import Path
from pkgutil import resolve_name

import lightning
import pandas as pd
import pytest
import torch
from omegaconf import OmegaConf
from torch.utils.data import DataLoader, IterableDataset

import riskdiff
from riskdiff.cli import main
from riskdiff.diffusion.sde import VP
from riskdiff.methods import RiskSensitive
from riskdiff.networks import MLP
from riskdiff.observation.noise import Gaussian
from riskdiff.runs.config import Composer
from riskdiff.runs.sweep.plan import plan_sweep

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

INTERFACE = json.loads((Path(__file__).parent / "frozen/interface.json").read_text())
TINY = ["backbone.width=8", "backbone.depth=1", "sampler.steps=8", "data.batch_size=32"]
POSTERIOR = ["method=posterior", "method.mixture_steps=5", "method.mixtures=1"]
POSTERIOR += ["method.components=2", "method.factors=2", "method.guess_weight=0.1"]
POSTERIOR += ["method.evidence_share=0.5", "method.discrete_steps=5", "method.discrete_width=8"]
XD = ["method=xd", "method.max_components=1", "method.iterations=2"]
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
IMPORTED_BY_SCRIPTS = {
    "api.arguments": "configure",
    "data.base": "RiskData Splits",
    "data.benchmark": "Tables",
    "data.clinical.physionet": "Challenge2012",
    "data.corruption": "CellNoise Missing",
    "data.imputers.gp": "TIME_UNIT Interpolator",
    "data.mixture": "CENTRES DEVIATION Mixture",
    "diffusion.samplers": "EulerMaruyama Multistep Sampler",
    "diffusion.score": "Score",
    "evaluation.metrics.columns": "column_metrics",
    "evaluation.metrics.space": "Space",
    "evaluation.reports.check": "calibration",
    "evaluation.reports.comparison": "Cell Comparison compare",
    "evaluation.reports.figures": "draw_prd_floor",
    "evaluation.reports.runs": "Label Results Run read_runs",
    "evaluation.reports.style": "GENERATED REAL TRAINING canvas plain_text",
    "evaluation.reports.sweep_figures": "overview",
    "methods.ema": "AfterSteps",
    "mixtures.deconvolution": "em_step log_likelihood",
    "progress": "hidden",
    "runs.config": "make",
    "runs.training.fit": "fit",
    "runs.training.trainer": "make_trainer tamed_lightning",
    "series.codec": "SeriesCodec",
    "series.grid": "Clock to_events to_grid",
    "store": "Saved",
}


def run(command, *more):
    assert main([*command.split(), *more]) == 0


@pytest.mark.parametrize(("name", "released"), INTERFACE["arguments"].items())
def test_each_function_and_target_takes_its_arguments(name, released):
    parameters = inspect.signature(resolve_name(name)).parameters.values()
    positional = [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
    assert positional[: len(released)] == released[: len(positional)]
    passes_on = any(p.kind == p.VAR_KEYWORD for p in parameters)
    assert passes_on or set(released) <= {p.name for p in parameters}


def test_what_the_experiments_imported_can_be_imported():
    for module, names in IMPORTED_BY_SCRIPTS.items():
        assert all(resolve_name(f"riskdiff.{module}:{name}") is not None for name in names.split())


@pytest.mark.parametrize("config", INTERFACE["configs"], ids=lambda config: config["name"])
def test_each_option_has_its_keys_and_names_the_same_run(config):
    (job,) = plan_sweep(Composer(), config["choices"]).jobs
    # Series ignored the corruption that each of these names, so their old runs must not count.
    assert (job.name == config["name"]) != ("hours" in job.cfg.data)
    keys = [line.partition("=")[0] for line in config["keys"]]
    assert not [key for key in keys if OmegaConf.select(job.cfg, key, default=...) is ...]


@pytest.mark.parametrize("method", ["posterior", "xd"])
def test_restating_each_default_and_target_names_the_same_run(method):
    config = next(c for c in INTERFACE["configs"] if f"method={method}" in c["choices"])
    keys = [line for line in config["keys"] if not line.startswith("objective=")]  # a search's
    (job,) = plan_sweep(Composer(), [*config["choices"], *keys]).jobs
    assert job.name == config["name"]


@pytest.mark.parametrize(("command", "flags"), INTERFACE["flags"].items())
def test_each_command_has_its_flags(command, flags, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    with pytest.raises(SystemExit):
        run(f"{command} --help")
    offered = capsys.readouterr().out
    assert not [flag for flag in flags if flag not in offered]


def test_errors_intervals_and_the_check():
    run("fit stars.csv --out model --dry-run")
    damage = "--errors stated --weight stands_for --ensemble 2 --device cpu"
    run(f"fit stars.csv --schema model/schema.yaml {damage} --out model", *XD)
    run("denoise model stars.csv --draws 4 --out draws.csv")
    copies = pd.read_csv("draws.csv").groupby("_draw")["radius"]
    pooled = riskdiff.pool(copies.mean(), copies.var() / copies.count(), level=0.9)
    row = pooled[["estimate", "standard_error", "low", "high", "missing_information"]].squeeze()
    assert row.low < row.estimate < row.high and row.estimate == pytest.approx(8, abs=0.3)
    run("denoise model stars.csv --out clean.xlsx")
    assert pd.read_excel("clean.xlsx", engine="calamine").age_err.gt(0).all()
    run("check model stars.csv --out check")
    assert {"consistent", "faults"} <= set(json.loads(Path("check/check.json").read_text()))
    assert Path("check/report.html").exists()


def test_the_default_method_on_a_file_with_options():
    table = pd.read_csv("assays.csv").rename(columns={"site": "région"})
    table.to_csv("mine.txt", sep="\t", index=False, encoding="cp1252")
    assert len(riskdiff.fit("mine.txt", encoding="cp1252", dry_run=True)) >= 5
    options = [*POSTERIOR, *TINY, "trainer.max_steps=10", "data.encoding=cp1252"]
    model = riskdiff.fit("mine.txt", overrides=options, minutes=5, device="cpu")
    rows = model.sample(200, given={"région": "mine", "visits": (2, None)}, gaps=True)
    assert rows.iron.isna().any() and set(rows["région"].dropna()) == {"mine"}
    assert len(model.log_likelihood("mine.txt", encoding="cp1252")) == len(table)


def test_the_commands_on_records():
    options = [*POSTERIOR, "trainer.max_steps=5"]
    run("fit events.csv --series --step 2 --length 3 --statics statics.csv --out model", *options)
    run("sample model -n 5 --gaps --given died=1 --out made.csv --statics-out made_statics.csv")
    assert pd.read_csv("made_statics.csv").died.tolist() == [1] * 5
    run("denoise model events.csv --out filled.csv --statics-out estimated.csv")
    assert len(pd.read_csv("filled.csv").dropna(subset="value_err")) == 40 * 2 * 3
    assert pd.read_csv("estimated.csv").died.between(0, 1).all()


@pytest.mark.parametrize("options", [["method=risk_sensitive"], POSTERIOR], ids=lambda o: o[0])
def test_a_plain_trainer(options):
    data, method = riskdiff.build(["data=table", "data.path=assays.csv", *options, *TINY])
    best = lightning.pytorch.callbacks.ModelCheckpoint(monitor="val_loss")
    trainer = lightning.Trainer(max_epochs=3, callbacks=[best], accumulate_grad_batches=2, **QUIET)
    trainer.fit(method, data)
    method = type(method).load_from_checkpoint(best.best_model_path)
    assert "val_loss" in trainer.validate(method, data)[0]
    assert "test_loss" in trainer.test(method, data)[0]
    assert sum(map(len, trainer.predict(method, data))) == data.splits.train.rows
    samples = data.splits.codec.decode(method.sample(method.predict_sampler, 10))
    assert list(samples) == ["site", "lead", "zinc", "iron", "visits"] and len(samples) == 10


def test_a_stream():
    class Stream(IterableDataset):
        def __iter__(self):
            while True:
                risk = 0.5 * (torch.rand(64, 1) < 0.7).expand(-1, 3)
                yield torch.randn(64, 3) + risk * torch.randn(64, 3), risk

    method = RiskSensitive(riskdiff.Layout((3,)), VP(), Gaussian(), backbone=MLP)
    lightning.Trainer(max_steps=5, **QUIET).fit(method, DataLoader(Stream(), batch_size=None))
    assert method.sample(method.predict_sampler, 7).shape == (7, 3)


def test_callbacks_an_optimiser_and_a_logger():
    options = "callbacks=[early_stopping,best_checkpoint,sample_metrics] logger=csv samples=20"
    options += " callbacks.early_stopping.patience=3 callbacks.sample_metrics.every=10"
    options += " optimizer=adamw optimizer.weight_decay=0.1 method.optim.lr=0.003"
    options += " trainer.max_steps=20 +trainer.val_check_interval=10 data.rows=200"
    run(f"train {options} hydra.run.dir=run", *TINY)
    found = json.loads(Path("run/metrics.json").read_text())
    assert {"best_step", "steps", "val_loss", "val_sliced_wasserstein"} <= set(found)
    assert all(Path("run", name).exists() for name in ("best.ckpt", "loss.csv", "validation.csv"))
