import json

import numpy as np
import pandas as pd
import pytest
import yaml

from riskdiff.errors import InputError
from riskdiff.evaluation.reports import sweep as report
from riskdiff.evaluation.reports.comparison import comparisons
from riskdiff.evaluation.reports.runs import Results, read_runs
from riskdiff.evaluation.reports.sweep_figures import overview

CHOICES = {"data": "abalone", "method": "standard", "sde": "vp", "backbone": "mlp"}


@pytest.fixture
def add(tmp_path):
    """Write a run folder, as `riskdiff train` would."""

    def add(value=1.0, *, seed=0, status="done", level=None, record=None, **choices):
        folder = tmp_path / f"run{len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        overrides = [f"seed={seed}", f"hydra.run.dir={folder}"]
        overrides += [f"corruption.level={level}"] if level else []
        written = {"format": 1, "status": status, "seed": seed, "overrides": overrides}
        written |= {"choices": CHOICES | choices, "message": ""} | (record or {})
        (folder / "run.json").write_text(json.dumps(written))
        (folder / "config.yaml").write_text(yaml.dump({"corruption": {"level": level or 0.5}}))
        metrics = {"wasserstein": value, "floor_wasserstein": 0.1 + 0.1 * seed}
        (folder / "metrics.json").write_text(json.dumps(metrics))
        (folder / "loss.csv").write_text("step,loss\n100,2\n200,1\n")
        (folder / "prd.csv").write_text("precision,recall,floor_precision,floor_recall\n1,0,1,0\n")
        points = pd.DataFrame(
            np.random.default_rng(0).normal(size=(30, 2)), columns=["$\\x{$", "y"]
        )
        points.insert(0, "rows", ["training", "reference", "generated"] * 10)
        points.to_csv(folder / "projection.csv", index=False)
        return folder

    return add


def table(folder):
    (found,) = comparisons(Results(read_runs(folder)[0]))
    return {
        (str(row), str(column)): f"*{cell.text}" if cell.best else cell.text
        for row, cells in found.rows.items()
        for column, cell in zip(found.columns, cells, strict=True)
    }


def test_seeds_are_averaged_and_ties_are_both_marked(add, tmp_path):
    for method, values in {"a": (1, 3), "b": (3, 3), "c": (9, 9)}.items():
        for seed, value in enumerate(values):
            add(value, seed=seed, method=method)
    assert table(tmp_path) == {
        ("a", "abalone"): "*2.000 ± 1.414",
        ("b", "abalone"): "*3.000 ± 0.000",
        ("c", "abalone"): "9.000 ± 0.000",
        ("floor (real rows)", "abalone"): "0.150 ± 0.071",
    }


def test_runs_that_differ_in_any_option_are_kept_apart(add, tmp_path):
    add(1)
    add(2, level=10)
    add(3, level=2)
    add(4, backbone="transformer")
    cells = table(tmp_path)
    assert [
        cells["standard (backbone=mlp)", f"abalone (corruption.level={level})"]
        for level in (0.5, 10, 2)
    ] == ["*1.000", "2.000", "3.000"]
    assert cells["standard (backbone=transformer)", "abalone (corruption.level=0.5)"] == "4.000"
    assert [column[-3:] for _, column in cells][:3] == [".5)", "=2)", "10)"]


def test_an_option_known_only_by_its_override_separates_runs(add, tmp_path):
    add(1)
    add(2, record={"overrides": ["corruption.noise=cauchy"]})
    assert table(tmp_path)["standard", "abalone (corruption.noise=cauchy)"] == "2.000"


def test_a_data_set_s_own_defaults_do_not_split_a_method_s_row(add, tmp_path):
    add(1)
    add(2, data="mimic3", backbone="temporal")
    assert table(tmp_path)["standard", "mimic3"] == "2.000"


def test_jobs_without_a_result_are_marked_and_their_old_metrics_ignored(add, tmp_path):
    add(1)
    add(50, seed=1, status="failed", record={"message": "The loss turned NaN."})
    add(50, method="clean_only", status="not_applicable")
    add(50, method="xd", status="running")
    (add() / "run.json").write_text("{")
    add(record={"format": 99})
    add(50).rename(tmp_path / ".superseded")

    cells = table(tmp_path)
    assert cells["standard", "abalone"] == "1.000 (1 of 2)"
    assert (cells["clean_only", "abalone"], cells["xd", "abalone"]) == ("n/a", "unfinished")
    page = report.write_report(tmp_path).read_text()
    assert all(text in page for text in ("turned NaN", "is damaged", "newer riskdiff"))
    results = pd.read_csv(tmp_path / "results.csv")
    assert list(results.status) == ["done", "failed", "not_applicable", "running"]
    assert {"data", "method", "sde", "seed"} < set(results) and results.wasserstein.count() == 1


def test_a_user_s_text_stays_text_everywhere(add, tmp_path):
    name = "<script>|$\\x{$_%/../"
    add(method=name, data=name)
    add(status="failed", record={"message": name})
    page = report.write_report(tmp_path).read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert r"\<script\>\|\$\\x{\$\_%" in (tmp_path / "results.md").read_text()
    assert r"\textbar{}\$\textbackslash{}x\{\$\_\%" in (tmp_path / "results.tex").read_text()
    assert len(list(tmp_path.glob("report-figures/*.png"))) == 2


def test_private_runs_show_no_rows_and_no_error_text(add, tmp_path):
    add(record={"private": True})
    add(seed=1, status="failed", record={"private": True, "message": "patient 10006"})
    page = report.write_report(tmp_path).read_text()
    assert page.count("<img") == 1 and "patient 10006" not in page
    assert [path.name for path in tmp_path.glob("report-figures/*")] == ["01-abalone-curves.png"]


def test_a_large_sweep_is_turned_on_its_side_and_its_figures_are_capped(add, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MAX_SECTIONS", 1)
    for level in range(1, 11):
        add(level, level=level)
    assert table(tmp_path)["abalone (corruption.level=10)", "standard"] == "10.000"
    page = report.write_report(tmp_path).read_text()
    assert page.count('<img src="data:') == 2 and "first 1 of 10" in page


def test_methods_keep_the_paper_s_order_and_others_follow(add, tmp_path):
    for method in ("mine", "xd", "risk_sensitive", "standard"):
        add(method=method)
    assert [row for row, _ in table(tmp_path)][:4] == ["standard", "risk_sensitive", "xd", "mine"]


def test_the_chart_places_each_model_at_its_mean(add, tmp_path):
    add(1)
    add(3, seed=1)
    add(5, data="mushroom")
    add(50, method="xd", status="failed")
    (axes,) = overview(Results(read_runs(tmp_path)[0]), "wasserstein").axes
    names = [label.get_text() for label in axes.get_yticklabels()]
    points = [line.get_xydata()[0] for line in axes.lines]
    assert {names[round(y)]: x for x, y in points} == {"abalone": 2, "mushroom": 5}


def test_repeated_seeds_are_pointed_out(add, tmp_path):
    add(1)
    add(2)
    assert "same options and seed" in report.write_report(tmp_path).read_text()


def test_a_folder_without_runs_is_refused_and_left_alone(tmp_path):
    with pytest.raises(InputError, match="no readable run"):
        report.write_report(tmp_path)
    assert not list(tmp_path.iterdir())
