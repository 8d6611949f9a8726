"""Every experiment composes, and the scripts run from end to end on a tiny budget."""

import io
import re
import runpy
import sys
from importlib import import_module

import pandas as pd
import pytest
import torch
import yaml
from PIL import Image

from riskdiff import cli
from riskdiff.diffusion.sde import VP
from riskdiff.runs.config import Composer, compose
from riskdiff.runs.config.locator import EXPERIMENTS

TINY = ["trainer.max_steps=5", "samples=100", "sampler.steps=4", "backbone.width=16"]


@pytest.fixture(scope="module", autouse=True)
def _in_a_folder_of_their_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("experiments"))
        patch.syspath_prepend(EXPERIMENTS)
        yield


def script(name, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXPERIMENTS / f"{name}.py"), run_name="__main__")


def is_drawn(name):
    with Image.open(f"docs/figures/{name}.png") as image:
        return len(image.getcolors()) > 10


SWEEPS = [file for file in sorted(EXPERIMENTS.glob("*.yaml")) if b"sweeper" in file.read_bytes()]


@pytest.mark.parametrize("file", SWEEPS, ids=lambda file: file.stem)
def test_every_value_of_an_experiment_composes_and_it_has_strong_baselines(file):
    params = yaml.safe_load(file.read_bytes())["hydra"]["sweeper"]["params"]
    axes = {key: str(values).split(",") for key, values in params.items()}
    rivals = {"ambient", "diffem"} if file.stem == "arrays" else {"xd"}
    assert {"standard", "risk_sensitive", *rivals} <= set(axes["method"])
    composer, budgets = Composer(), set()
    for index in range(max(map(len, axes.values()))):
        point = [f"{key}={values[index % len(values)]}" for key, values in axes.items()]
        cfg = composer.compose([f"experiment={file.stem}", *point]).cfg
        budgets.add((cfg.trainer.max_steps, cfg.data.batch_size, cfg.samples))
    assert len(budgets) == 1


def test_the_manual_s_own_train_commands_compose():
    manual = (EXPERIMENTS.parent / "docs/benchmarks.md").read_text(encoding="utf-8")
    commands = re.findall(r"^riskdiff (train [^#\n]*)", manual, re.MULTILINE)
    assert commands
    assert not any(cli.main([*command.split(), "--dry-run"]) for command in commands)


def test_a_grid_s_budget_reaches_xd():
    assert compose(["experiment=robustness", "method=xd"]).method.max_components == 8


def test_corruption_cauchy_is_injected_and_assumed():
    cfg = compose(["data=abalone", "corruption=cauchy"])
    assert (
        cfg.data.corruption.noise
        == cfg.method.noise
        == {"_target_": "riskdiff.observation.noise.Cauchy"}
    )


def test_figure_2_simulates_the_forward_sde():
    figure2, sde = import_module("figure2"), VP()
    states = figure2.simulate(sde, torch.full((4000, 1), 3.0), torch.ones(1, 1))
    t = torch.tensor(figure2.TIMES)
    assert [x.mean() for x in states] == pytest.approx((3 * sde.u(t)).tolist(), abs=0.05)
    assert [x.std() for x in states] == pytest.approx(sde.v(t, 1.0).tolist(), abs=0.05)


@pytest.mark.parametrize("name", ["figure2", "instability"])
def test_a_figure_that_needs_no_training(name):
    script(name)
    assert is_drawn(name)


@pytest.mark.parametrize("name", ["figure3", "figure4"])
def test_a_figure_of_the_mixture(name):
    script(name, *TINY, "data.rows=400", "method=risk_sensitive")
    assert is_drawn(name)


def test_the_recovery_chart_and_its_report():
    script("recovery", *TINY, "data=breast_cancer", "corruption=none,all", "method=clean_only")
    assert is_drawn("recovery")
    assert cli.main(["report", "runs/recovery"]) == 0
    results = pd.read_csv("runs/recovery/results.csv", index_col="corruption")
    assert results.status.to_dict() == {"none": "done", "all": "not_applicable"}


def test_figure_5_and_table_1_share_their_runs(data_root, capsys):
    script("figure5", *TINY, f"data.root={data_root}", "method=standard", "sde=ve", "seed=0")
    assert is_drawn("figure5")
    capsys.readouterr()
    script("table", "runs/table1", "frechet", "--paper")
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    table = pd.read_csv(io.StringIO("\n".join(lines)), sep=r"\s*\|\s*", engine="python")
    standard = table.iloc[1]
    assert standard.paper == "8.140" and float(standard.telemonitoring) > 0
