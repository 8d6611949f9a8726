"""The examples in the pages on runs, searches, clusters and extending."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from riskdiff.cli import main

DOCS = Path(__file__).parents[3] / "docs"
SHORT = ["trainer.max_steps=5", "backbone.width=16", "samples=60", "trainer.accelerator=cpu"]


def blocks(page, languages):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(rf"```(?:{languages})\n(.*?)```", text, flags=re.DOTALL)


def lines(page):
    return "".join(blocks(page, "bash")).replace("\\\n", "").splitlines()


def arguments(line):
    """As a shell expands them, with the files that exist by now."""
    script = 'riskdiff() { printf "%s\\n" "$@"; }; ' + line
    return subprocess.check_output(["bash", "-c", script], text=True).splitlines()


def write_files(page, languages="python|yaml"):
    """Write each example into the file that its first line names."""
    for block in blocks(page, languages):
        name, content = block.removeprefix("# ").split("\n", 1)
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with Path(name).open("a") as file:
            file.write(content)


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delitem(sys.modules, "my_pieces", raising=False)


def test_a_users_backbone_and_corruption_make_a_run():
    write_files("extending.md")
    assert main([*arguments(lines("extending.md")[1]), *SHORT]) == 0
    found = json.loads(Path("runs/coarse/metrics.json").read_text())
    assert found["parameters"] == (3 + 1) * 32 + (16 + 1) * 2
    assert found["noise_rms"] == pytest.approx(0.5 / 12**0.5 / 1.25**0.5, rel=0.2)
    assert {"val_score", "restoration_rmse", "cpu_seconds"} <= found.keys()


def test_a_users_em_method_trains_in_rounds():
    write_files("extending.md")
    [line] = (line for line in lines("extending.md") if "method=em" in line)
    assert main([*arguments(line), *SHORT, "trainer.max_steps=9", "sampler.steps=4"]) == 0
    found = json.loads(Path("runs/em/metrics.json").read_text())
    assert [found[f"round{number}_steps"] for number in (1, 2, 3)] == [3, 3, 3]


def test_a_users_data_set_method_metric_and_noise_join_a_sweep(runs):
    write_files("extending.md")
    line = lines("extending.md")[0]
    assert main([*arguments(line), *SHORT]) == 0
    own, built_in = (run["folder"] for run in runs())
    assert json.loads((own / "metrics.json").read_text())["kept_rows"] == 650 / 2
    assert {"wasserstein", "spread_error"} <= {*json.loads((built_in / "metrics.json").read_text())}
    config = yaml.safe_load((own / "config.yaml").read_text())
    assert config["data"]["corruption"]["noise"] == {"_target_": "my_pieces.Logistic"}
    assert main(["report", "runs/sweep"]) == 0
    assert pd.read_csv("runs/sweep/results.csv").wasserstein.notna().tolist() == [True, True]


def test_a_users_method_goes_from_a_search_to_a_report(runs):
    write_files("research.md")
    small = [*SHORT, "data.rows=80", "data.private=true"]  # private rows get fewer figures
    shorter = {"n_trials=12": "n_trials=2", "samples=10000": "samples=40"}
    for line in lines("research.md"):
        for long, short in shorter.items():
            line = line.replace(long, short)
        command = arguments(line)
        if command[0] == "evaluate":
            trained = {path: path.stat().st_mtime_ns for path in Path().rglob("last.ckpt")}
        assert main([*command, *small * (command[0] == "train")]) == 0

    trials = pd.read_csv("runs/search/results.csv").sort_values("val_score")
    assert trials["method.share"].nunique() == 2
    assert "2 trials" in Path("runs/search/report.html").read_text()
    results = pd.read_csv("runs/study/results.csv")
    assert results.groupby("method").seed.agg(set).to_dict() == {
        method: {1, 2, 3} for method in ("tempered", "standard", "risk_sensitive")
    }
    assert set(results["method.share"].dropna()) == {trials["method.share"].iloc[0]}
    assert set(results.sampler) == {"ode"} and results.tail_error.nunique() == 9
    assert {len(pd.read_csv(run["folder"] / "samples.csv")) for run in runs("runs/study")} == {40}
    assert [path.stat().st_mtime_ns for path in trained] == list(trained.values())
    assert "## tail_error\n\nLower is better." in Path("runs/study/results.md").read_text()
    assert pd.read_csv("rows.csv").shape == (1000, 2)


@pytest.mark.filterwarnings("ignore")
def test_a_plain_trainer_takes_ten_lines_and_then_a_stream():
    plain, stream = blocks("lightning.md", "python")
    assert len(plain.splitlines()) <= 10
    exec(plain, names := {})
    assert names["trainer"].callback_metrics["val_loss"] == names["best"].best_model_score
    assert names["samples"].shape == (1000, 11) and names["samples"].notna().all(axis=None)
    exec(stream, names)
    assert names["rows"].std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    "line",
    [
        line
        for page in ("sweeps.md", "training.md", "clusters.md")
        for line in lines(page)
        if line.startswith("riskdiff train")
    ],
)
def test_every_command_composes(line):
    if "hydra/launcher=submitit_slurm" in line:
        pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    write_files("sweeps.md", "yaml")
    assert main([*shlex.split(line)[1:], "--dry-run"]) == 0
    assert not Path("runs").exists()
