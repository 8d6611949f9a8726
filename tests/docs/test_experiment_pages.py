"""The pages on runs, sweeps and extending."""

import json
from pathlib import Path

import pandas as pd
import pytest
import yaml

from riskdiff.cli import main


def metrics(run):
    return json.loads(Path("runs", run, "metrics.json").read_text())


def test_a_users_method_goes_from_a_search_to_a_report(page):
    shorter = [
        ("seed=1,2", "seed=1"),
        ("n_trials=8", "n_trials=2"),
        (" trainer.cpu_seconds=10", ""),
        ("(train|evaluate) .*", r"\g<0> hydra/launcher=basic"),  # It imports torch only once.
    ]
    page("research.md").run("data.private=true", shorter=shorter)  # Private rows get fewer figures.

    trials = pd.read_csv("runs/search/results.csv").sort_values("val_score")
    assert trials["method.share"].nunique() == 2
    assert "2 trials" in Path("runs/search/report.html").read_text()
    results = pd.read_csv("runs/sweep/results.csv")
    assert sorted(results.method) == ["posterior", "risk_sensitive", "standard", "tempered"]
    assert set(results["method.share"].dropna()) == {trials["method.share"].iloc[0]}
    assert set(results.sampler) == {"ode"} and results.wasserstein.nunique() == 4
    assert pd.read_csv("rows.csv").shape == (1000, 11)


def test_a_users_data_set_method_metric_and_noise_make_a_run(page):
    page("extending.md").run(only="runs/mine")
    assert metrics("mine")["kept_rows"] == 650 / 2
    config = yaml.safe_load(Path("runs/mine/config.yaml").read_text())
    assert config["data"]["corruption"]["noise"] == {"_target_": "my_pieces.Logistic"}
    assert main(["report", "runs"]) == 0
    assert "## spread_error\n\nLower is better." in Path("runs/results.md").read_text()


def test_a_users_backbone_and_corruption_make_a_run(page):
    page("extending.md").run(only="runs/coarse")
    found = metrics("coarse")
    assert found["parameters"] == (3 + 1) * 32 + (16 + 1) * 2
    assert found["noise_rms"] == pytest.approx(0.5 / 12**0.5 / 1.25**0.5, rel=0.2)
    assert {"val_score", "restoration_rmse", "cpu_seconds"} <= found.keys()


def test_a_users_em_method_trains_in_rounds(page):
    page("extending.md").run(only="runs/em")
    assert [metrics("em")[f"round{number}_steps"] for number in (1, 2, 3)] == [3, 3, 3]


def test_a_users_kind_of_error_is_simulated_and_fitted(page):
    exec(page("extending.md").blocks[-1][1], names := {"__name__": __name__})
    seen, clean = names["seen"], names["clean"]
    assert (seen.log_prob(clean) == 0).all() and seen.log_prob(clean + 2).isinf().all()
    assert seen.x.std() > 1.1
    assert names["method"].model.covariances.item() == pytest.approx(1, abs=0.1)


@pytest.mark.filterwarnings("ignore")
def test_a_plain_trainer_takes_ten_lines_and_then_a_stream(page):
    (_, plain), (_, stream) = page("lightning.md").blocks
    assert len(plain.splitlines()) <= 10
    exec(plain, names := {})
    assert names["trainer"].callback_metrics["val_loss"] == names["best"].best_model_score
    assert names["samples"].shape == (1000, 11) and names["samples"].notna().all(axis=None)
    exec(stream, names)
    assert names["rows"].std() == pytest.approx(1, abs=0.1)


def test_the_guides_meet_their_conditions(page):
    assert len(page("conditioning.md").run()["rows"]) == 200  # The page asserts the rest.


@pytest.mark.parametrize("name", ["sweeps.md", "training.md", "clusters.md", "cohorts.md"])
def test_every_command_of_a_reference_page_composes(page, name):
    assert page(name).commands
    page(name).run("--dry-run", shorter=[(r"=(\w+,)+", "=")])  # The last of each list of values.
    assert not Path("runs").exists()
