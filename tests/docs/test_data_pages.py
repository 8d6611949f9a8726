"""The pages on a user's own tables and series."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from riskdiff.data.imputers.gp import Interpolator

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.usefixtures("no_report")
def test_each_of_the_three_jobs_goes_from_a_file_to_the_truth_and_a_figure(page):
    page("estimates.md").run()
    for job, figure, truth in [
        ("line", "regression", {"coef(x)": 2, "scatter(y)": 1}),
        ("trials", "forest-1-log_rr", {"mean(log_rr)": -0.5, "sd(log_rr)": 0.4}),
        ("water", "distribution-1-lead", {"mean(lead)": 3.3, "q0.5(lead)": 2}),
    ]:
        found = pd.read_csv(f"{job}_result/summary.csv", index_col=0).loc[list(truth)]
        assert ((found.estimate - pd.Series(truth)).abs() < 3 * found.standard_error).all()
        assert Path(f"{job}_result/{figure}.pdf").exists()


@pytest.mark.usefixtures("no_report")
def test_the_page_on_tables(page):
    names = page("tables.md").run()
    assert set(names["samples"].sex) == {"F"} and names["clean"].notna().all(axis=None)
    assert {"length_q0.05", "length_above"} <= set(pd.read_csv("intervals.csv"))
    assert "risk: 5%" in Path("second_model/schema.yaml").read_text()


@pytest.mark.usefixtures("no_report")
def test_the_page_on_errors(page):
    pooled = page("errors.md").run()["pooled"]
    assert pooled.low < pd.read_csv("shells.csv").length.mean() < pooled.high
    assert pd.read_csv("listed.csv").flux.min() < 1
    assert {"consistent", "faults"} <= json.loads(Path("check/check.json").read_text()).keys()


def test_the_stated_formula_is_taken(page, capsys):
    page("rules.md").run()
    assert "total = `unit price` * count" in capsys.readouterr().out


@pytest.mark.usefixtures("no_report")
def test_the_kepler_example(page, data_root):
    lines = (data_root / "errorbars/kepler_koi_cumulative.csv").read_text().splitlines()
    Path("koi.csv").write_text("\n".join(lines[:200]))
    slope = page("kepler.md").run()["result"].loc["coef(log_temperature)"]
    assert slope.low < slope.high
    assert Path("check/report.html").exists() and Path("result/regression.svg").exists()


def test_patient_records_go_from_files_to_an_outcome_model(page, monkeypatch):
    monkeypatch.setattr(Interpolator, "__init__", lambda *_: pytest.fail("posterior needs no GP"))
    for file in Path().glob("*events.csv"):  # Matplotlib would take this name for mathematics.
        file.write_text(file.read_text().replace("Temp", "Temp $_$"))
    risks = page("records.md").run()["risks"]
    assert len(risks) == 300 and ((risks > 0) & (risks < 1)).all()
    files = {file.stem: pd.read_csv(file, dtype={"id": str}) for file in Path().glob("*.csv")}

    report = Path("cohort/report.html").read_text(encoding="utf-8")
    assert all(name in report for name in ("gaps_auc", "readings_ratio", "floor_outcome_auroc"))
    assert len(files["synthetic"]) / (300 * 2 * 24) == pytest.approx(0.4, abs=0.05)

    assert list(files["deaths"]) == ["id", "time", "variable", "value"]
    grid = files["deaths"].pivot(index="id", columns=["variable", "time"], values="value")
    assert grid.shape == (20, 2 * 24) and grid.notna().all(axis=None)
    for decimals, (name, real) in enumerate(files["events"].groupby("variable")["value"]):
        made, reach = grid[name].stack(), (real.max() - real.min()) / 2
        assert made.between(real.min() - reach, real.max() + reach).all() and made.nunique() > 10
        assert made.equals(made.round(decimals))

    filled, copies, given = (files[name] for name in ("filled", "copies", "new_events"))
    assert len(filled) == 5 * 2 * 24 and set(filled.id) == set(given.id)
    exact = filled[filled.value_err == 0].drop(columns="value_err")
    pd.testing.assert_frame_equal(exact.reset_index(drop=True), given)
    assert len(copies) == 20 * len(filled) and len(copies.merge(given)) == 20 * len(given)
    assert files["risks"].died.between(0, 1, inclusive="neither").all()


@pytest.mark.usefixtures("no_report")
def test_visits_come_back_in_their_own_form(page):
    page("series.md").run()
    made, real = pd.read_csv("synthetic_visits.csv"), pd.read_csv("visits.csv")
    assert list(made) == list(real) and set(made.day) == set(real.day)


@pytest.mark.usefixtures("no_report")
def test_the_page_on_arrays(page):
    finer = page("arrays.md").run("method.e_steps=2", "method.draws=16")["finer"]
    assert finer.shape == np.load("restored.npz")["err"].shape == (500, 32)
    assert np.load("sampled.npz")["x"].shape == (100, 32)
