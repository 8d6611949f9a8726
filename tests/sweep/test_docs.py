"""The examples in docs/sweeps.md and docs/extending.md."""

import json
import re
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from riskdiff.cli import main

DOCS = Path(__file__).parents[2] / "docs"
SHORT = ["trainer.max_steps=5", "backbone.width=16", "samples=60", "trainer.accelerator=cpu"]


def blocks(page, languages):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(rf"```(?:{languages})\n(.*?)```", text, flags=re.DOTALL)


def commands(page):
    return [shlex.split(line)[1:] for block in blocks(page, "bash") for line in block.splitlines()]


@pytest.fixture(autouse=True)
def _example_files(tmp_path, monkeypatch):
    """Write each example into the file that its first line names."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for block in blocks("extending.md", "python|yaml") + blocks("sweeps.md", "yaml"):
        name, content = block.removeprefix("# ").split("\n", 1)
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with Path(name).open("a") as file:
            file.write(content)


def test_a_users_data_set_method_and_noise_join_a_sweep(runs):
    [command] = commands("extending.md")
    assert main([*command, *SHORT]) == 0
    own, built_in = (run["folder"] for run in runs())
    assert json.loads((own / "metrics.json").read_text())["kept_rows"] == 650 / 2
    assert "wasserstein" in json.loads((built_in / "metrics.json").read_text())
    config = yaml.safe_load((own / "config.yaml").read_text())
    assert config["data"]["corruption"]["noise"] == {"_target_": "my_pieces.Logistic"}


def test_the_first_sweep_ends_in_a_report():
    _, sweep, report = commands("sweeps.md")[:3]
    assert main([*sweep, *SHORT]) == 0
    assert main(report) == 0
    results = pd.read_csv("runs/grid/results.csv")
    assert len(results.drop_duplicates(["data", "method"])) == len(results) == 4
    assert results.wasserstein.notna().all()


@pytest.mark.parametrize(
    "command", [line for line in commands("sweeps.md") if line[0] == "train"], ids=" ".join
)
def test_every_command_composes(command):
    if "hydra/launcher=submitit_slurm" in command:
        pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    assert main([*command, "--dry-run"]) == 0
    assert not Path("runs").exists()
