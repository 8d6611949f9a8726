"""Validation, callbacks and loggers in `riskdiff train`."""

import json
from pathlib import Path

import pandas as pd
import pytest
import torch

import riskdiff
from riskdiff.methods import Standard


def metrics():
    return json.loads(Path("one/metrics.json").read_text())


def curve(name):
    points = pd.read_csv("one/validation.csv")
    return points[points.name == name].set_index("step").value


def test_a_run_stops_early_and_ends_on_its_best_weights(train):
    pytest.importorskip("tensorboard")
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    watch = "callbacks=[early_stopping,best_checkpoint,sample_metrics]"
    options = ["callbacks.early_stopping.patience=2", "+trainer.val_check_interval=10"]
    options += ["callbacks.sample_metrics.every=10", "callbacks.sample_metrics.samples=20"]
    # 26 rows are soon learnt by heart.
    options += ["method=standard", "backbone.width=64", "trainer.max_steps=1500"]
    assert train(watch, *options, "logger=[tensorboard,csv]", "hydra.run.dir=one") == 0
    found, losses = metrics(), curve("val_loss")
    assert found["steps"] == losses.index[-1] == losses.idxmin() + 20 < 1500
    assert found["best_step"] == losses.idxmin()
    assert found["val_loss"] == pytest.approx(losses.min())
    assert list(curve("val_sliced_wasserstein").index[:2]) == [10, 20]
    distance = curve("val_sliced_wasserstein")
    assert found["val_sliced_wasserstein"] == pytest.approx(distance[found["best_step"]])
    best = Standard.load_from_checkpoint("one/best.ckpt").model.state_dict()
    torch.testing.assert_close(riskdiff.load("one/model")._saved.model.state_dict(), best)

    board = EventAccumulator("one/tensorboard").Reload()
    assert [event.value for event in board.Scalars("val_loss")][:-1] == pytest.approx(list(losses))
    logged = pd.read_csv("one/csv/version_0/metrics.csv")
    assert logged.steps.dropna().tolist() == [found["steps"]]


def test_a_run_out_of_time_records_the_steps_that_it_took(train):
    run = ["trainer.max_steps=100000", "+trainer.max_time={microseconds:1}", "hydra.run.dir=one"]
    assert train(*run) == 0
    assert metrics()["steps"] == torch.load("one/last.ckpt")["global_step"] == 1


def test_epochs_and_accumulation_are_counted_in_steps_and_a_logger_can_be_added(train):
    run = ["trainer.max_steps=null", "+trainer.max_epochs=3", "data.batch_size=7"]
    run += ["+trainer.accumulate_grad_batches=2", "hydra.run.dir=one"]
    assert train(*run) == 0
    assert metrics()["steps"] == curve("val_loss").index[-1] == 3 * 2  # 26 rows
    assert train(*run, "logger=csv") == 0
    assert len(Path("start-0-rank0").read_text().splitlines()) == 1
    logged = pd.read_csv("one/csv/version_0/metrics.csv")["train/loss"].dropna()
    assert logged.tolist() == pytest.approx(pd.read_csv("one/loss.csv").loss.tolist())
