"""`riskdiff train` without -m."""

import json
import shutil
import signal
from pathlib import Path

import pandas as pd
import pytest
import yaml

import riskdiff
from riskdiff.cli import main
from riskdiff.runs.config.locator import CONF


def read(name, folder="one"):
    return Path(folder, name).read_text()


def attempts(seed=0):
    """The step at which each attempt began."""
    return [int(line.split()[0]) for line in Path(f"start-{seed}-rank0").read_text().splitlines()]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # as Python does outside pytest
def test_a_run_leaves_its_folder_and_a_table_of_metrics(train, capsys):
    assert train("data=mixture", "data.rows=400", "method=risk_sensitive", "hydra.run.dir=one") == 0
    metrics, printed = json.loads(read("metrics.json")), capsys.readouterr()
    row = next(line.split() for line in printed.out.splitlines() if " wasserstein" in line)
    assert row[1:] == [f"{metrics[name]:.4g}" for name in ("wasserstein", "floor_wasserstein")]
    assert "Step 5 of 5" in printed.err
    assert "warning" not in printed.err
    assert metrics["train_seconds"] > 0
    assert pd.read_csv("one/samples.csv").shape == (60, 2)
    assert pd.read_csv("one/loss.csv").step.tolist() == [5]
    assert yaml.safe_load(read("config.yaml"))["method"]["backbone"]["width"] == 16
    assert json.loads(read("run.json"))["status"] == "done"
    assert Path("one/last.ckpt").exists()
    assert list(riskdiff.load("one/model").sample(3)) == ["x", "y"]

    # Every file is one that a changed config moves aside.
    before = {path.name for path in Path("one").glob("[!.]*")}
    assert train("hydra.run.dir=one") == 0
    assert {path.name for path in Path("one").glob(".superseded/*/*")} == before


def test_the_seed_alone_decides_the_samples(train):
    for folder, seed in [("a", 0), ("b", 1), ("c", 0)]:
        assert train(f"seed={seed}", f"hydra.run.dir={folder}") == 0
    assert read("samples.csv", "a") == read("samples.csv", "c") != read("samples.csv", "b")


def test_a_changed_config_runs_anew_and_loses_nothing(train):
    train("hydra.run.dir=one")
    first = read("samples.csv")
    train("hydra.run.dir=one")
    assert attempts() == [0]
    train("hydra.run.dir=one", "trainer.max_steps=9")
    assert attempts() == [0, 0]
    assert read("samples.csv") != first
    train("hydra.run.dir=one")
    assert attempts() == [0, 0]
    assert read("samples.csv") == first


def test_deleted_results_are_made_again_without_training(train):
    train("hydra.run.dir=one")
    first = read("samples.csv")
    Path("one/samples.csv").unlink()
    assert train("hydra.run.dir=one") == 0
    assert read("samples.csv") == first
    shutil.rmtree("one/model")
    assert train("hydra.run.dir=one") == 0
    assert read("samples.csv") == first
    assert attempts().count(0) == 1


def test_truncated_metrics_are_named_and_scored_again(train, capsys):
    train("hydra.run.dir=one")
    whole = read("metrics.json")
    Path("one/metrics.json").write_text(whole[:20])
    for command in (lambda: train("hydra.run.dir=one"), lambda: main(["report", "one"])):
        assert command() == 1
        assert "metrics.json is damaged" in capsys.readouterr().err
    assert main(["evaluate", "one"]) == 0
    assert read("metrics.json") == whole


def test_a_damaged_checkpoint_is_named(train, capsys):
    train("hydra.run.dir=one")
    shutil.rmtree("one/model")
    Path("one/last.ckpt").write_text("cut short")
    assert train("hydra.run.dir=one") == 1
    assert "last.ckpt is damaged" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["config.yaml", "run.json"])
def test_someone_elses_files_are_not_overwritten(train, name, capsys):
    Path("one").mkdir()
    Path("one", name).write_text("mine")
    assert train("hydra.run.dir=one") == 1
    assert name in capsys.readouterr().err
    assert read(name) == "mine"


def test_a_nan_loss_stops_the_run_and_saves_no_model(train, capsys):
    Path("nan-0").touch()
    assert (
        train("hydra.run.dir=one", "trainer.max_steps=100000", "trainer.log_every_n_steps=2") == 1
    )
    assert "finite" in capsys.readouterr().err
    assert json.loads(read("run.json"))["status"] == "failed"
    assert not Path("one/model").exists()
    assert not Path("one/metrics.json").exists()
    assert not Path("one/last.ckpt").exists()


def test_a_terminated_run_says_so_and_resumes(train, capsys):
    run = ["hydra.run.dir=one", "trainer.max_steps=140"]
    Path("kill-0").write_text(str(signal.SIGTERM.value))
    assert train(*run) == 130
    assert "interrupted" in capsys.readouterr().err
    Path("kill-0").unlink()
    assert train(*run) == 0
    assert attempts() == [0, 100]


CHEAP = {
    "xd": ["method.max_components=2", "method.iterations=5"],
    "posterior": ["method.mixture_steps=5"],
}


@pytest.mark.parametrize("method", sorted(file.stem for file in CONF.glob("method/*.yaml")))
def test_every_method_leaves_a_model_that_samples(train, method):
    assert train(f"method={method}", *CHEAP.get(method, ()), "hydra.run.dir=one") == 0
    assert pd.read_csv("one/samples.csv").nunique().min() > 10
    assert riskdiff.load("one/model").sample(3).notna().all(axis=None)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["method=clean_only", "corruption=rows", "corruption.share=1"], "needs exact rows"),
        (["trainer.strategy=none"], "trainer options cannot be used"),
    ],
)
def test_a_run_that_cannot_train_says_why(train, overrides, message, capsys):
    assert train(*overrides) == 1
    assert message in capsys.readouterr().err


def test_a_missing_data_file_leaves_no_folder(train, capsys):
    assert train("data.file=absent.csv") == 1
    assert "absent.csv" in capsys.readouterr().err
    assert not Path("runs").exists()


def test_a_terminal_gets_a_progress_bar(train, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert train() == 0
    assert "5/5" in capsys.readouterr().err
