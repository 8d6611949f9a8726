"""`riskdiff evaluate`, and jobs that share one training."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from riskdiff.cli import main

IN_THIS_PROCESS = "hydra/launcher=basic"


def trainings():
    return sum(len(path.read_text().splitlines()) for path in Path().glob("start-*"))


def test_evaluate_gives_what_train_would_have_and_train_gives_its_own_back(train):
    run, other = Path("one"), ["sampler=ode", "sampler.steps=3", "samples=30"]
    assert train("hydra.run.dir=one") == train("hydra.run.dir=two", *other) == 0
    first, checkpoint = (run / "samples.csv").read_text(), (run / "last.ckpt").stat()
    facts = json.loads((run / "metrics.json").read_text())
    with Path("conf/probes.py").open("a") as file:
        file.write("# a new metric's class would go here")

    assert main(["evaluate", "one", *other]) == 0
    assert (run / "samples.csv").read_text() == Path("two/samples.csv").read_text() != first
    expected = json.loads(Path("two/metrics.json").read_text())
    expected |= {name: facts[name] for name in ("train_seconds", "cpu_seconds")}
    assert json.loads((run / "metrics.json").read_text()) == expected != facts
    record = json.loads((run / "run.json").read_text())
    assert set(other) <= set(record["overrides"]) and "samples=60" not in record["overrides"]
    assert record["choices"]["sampler"] == "ode"

    Path("conf/probes.py").write_text(Path("conf/probes.py").read_text().rpartition("#")[0])
    assert train("hydra.run.dir=one") == 0
    assert (run / "samples.csv").read_text() == first
    assert trainings() == 2 and (run / "last.ckpt").stat().st_mtime_ns == checkpoint.st_mtime_ns


def test_a_mistake_or_changed_data_leaves_the_results_as_they_are(train, capsys):
    rows = pd.DataFrame({"x": range(40), "y": [n % 7 / 2 for n in range(40)]})
    rows.to_csv("rows.csv", index=False)
    assert train("data.file=rows.csv", "hydra.run.dir=one") == 0
    before = {path: path.read_bytes() for path in Path("one").glob("*.*")}
    for override, message in [
        ("method.optim.lr=1", "needs a new training"),
        ("sampler=ode,multistep", "one value"),
        ("sampler.step=3", "no option sampler.step"),
        ("samples=3", "at least 20"),
        ("+metrics.auc._target_=torchmetrics.MeanSquaredError", "name of a built-in"),
    ]:
        assert main(["evaluate", "one", override]) == 1
        assert message in capsys.readouterr().err
    rows[1:].to_csv("rows.csv", index=False)
    assert main(["evaluate", "one"]) == 1
    assert "not those that it trained on" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in before} == before


def test_jobs_that_differ_only_in_their_scoring_train_once(train, runs):
    assert train("-m", "sampler=multistep,ode", IN_THIS_PROCESS) == 0
    assert train("-m", "sampler=ode", "samples=25,60", IN_THIS_PROCESS) == 0
    assert trainings() == 1
    samples = [(run["folder"] / "samples.csv").read_text() for run in runs()]
    assert len(set(samples)) == 3
    assert len({(run["folder"] / "loss.csv").read_text() for run in runs()}) == 1
    assert train("sampler=ode", "samples=25", "hydra.run.dir=alone") == 0
    assert Path("alone/samples.csv").read_text() in samples


def test_a_training_that_fails_is_tried_once_for_all_its_jobs(train, runs):
    Path("raise-0").touch()
    assert train("-m", "samples=25,30", IN_THIS_PROCESS) == 1
    assert [run["message"] for run in runs()] == ["RuntimeError: out of luck"] * 2
    assert trainings() == 1


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_sweep_of_the_first_release_is_scored_again(project, monkeypatch):
    monkeypatch.delenv("RISKDIFF_DATA", raising=False)
    frozen = Path(__file__).parents[2] / "release/frozen/sweep"
    [run] = [shutil.copytree(path, Path(path.name)) for path in frozen.glob("*-posterior-*")]
    old = json.loads((run / "metrics.json").read_text())
    assert main(["evaluate", str(run), "samples=35"]) == 0
    new = json.loads((run / "metrics.json").read_text())
    assert len(pd.read_csv(run / "samples.csv")) == 35 and new["mmd"] != old["mmd"]
    assert (new["steps"], new["train_seconds"]) == (60, old["train_seconds"])
    assert not (run / "last.ckpt").exists()
