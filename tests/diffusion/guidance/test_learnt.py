"""The experiment's trained networks beside the exact posterior of its mixture."""

import runpy
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from riskdiff.methods import Posterior, Standard

SCRIPT = Path(__file__).parents[3] / "experiments" / "conditioning.py"


@pytest.fixture(scope="module")
def experiment():
    return SimpleNamespace(**runpy.run_path(str(SCRIPT)))


@pytest.fixture(scope="module")
def networks(experiment):
    steps = {Standard: 300, Posterior: 500, experiment.Classifier: 300, experiment.Labelled: 300}
    return [experiment.trained(kind, count, Counter()) for kind, count in steps.items()]


@pytest.mark.parametrize(
    ("name", "tolerance"), [("x = 0.8 ± 0.3", 0.25), ("x > 1.5", 0.45)], ids=["noisy", "range"]
)
def test_every_approximation_nears_the_posterior(experiment, networks, distance, name, tolerance):
    exact = experiment.CONDITIONS[name].posterior(1000)
    errors = {
        label: distance(experiment.SAMPLER(score, experiment.SDE, torch.randn(1000, 2)), exact)
        for label, score in experiment.approximations(name, networks)
    }
    assert errors.pop("Condition ignored") > 3 * tolerance
    assert max(errors.values()) < tolerance, errors


def test_the_script_prints_a_table_and_draws_the_paths(experiment, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["conditioning.py", "--small", f"--figure={tmp_path}/a.png"])
    experiment.main()
    amortised = next(line for line in capsys.readouterr().out.split("\n") if "Amortised" in line)
    assert amortised.endswith("| 32 + 0 |")
    assert (tmp_path / "a.png").stat().st_size > 10_000
