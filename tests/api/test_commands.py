import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import riskdiff
from riskdiff.api import fitting
from riskdiff.cli import main

QUICK = ["method=xd", "method.max_components=2", "method.iterations=5"]


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fitting, "REPORT_ROWS", 100)


@pytest.fixture
def _saved(model, damaged):
    model.save("model")
    damaged.head(30).to_csv("table.csv", index=False)


def test_a_spreadsheet_export_gives_the_samples_of_the_clean_file(damaged, capsys):
    table = damaged.head(300)
    table.to_csv("clean.csv", index=False)
    text = table.to_csv(index=False, sep=";", decimal=",", na_rep="NA", lineterminator="\r\n")
    Path("export.csv").write_bytes(f"Survey;;;;;\r\n\r\n{text};;;;;\r\n".encode("utf-8-sig"))
    for name in ("clean", "export"):
        assert main(["fit", f"{name}.csv", "--out", name, *QUICK]) == 0
        assert main(["sample", name, "-n", "40", "--out", f"{name}_rows.csv"]) == 0
    assert Path("clean_rows.csv").read_text() == Path("export_rows.csv").read_text()
    shown = capsys.readouterr()
    assert re.search(r"y +real +0% +\d\d% +y_err", shown.out)
    assert "Not modelled" in shown.err


@pytest.mark.usefixtures("_saved")
def test_the_commands_give_what_python_gives(model, damaged):
    command = "sample model -n 20 --seed 3 --given group=low --given x=-3:-1 --out rows.parquet"
    assert main(command.split()) == 0
    expected = model.sample(20, {"group": "low", "x": (-3, -1)}, seed=3)
    pd.testing.assert_frame_equal(pd.read_parquet("rows.parquet"), expected)
    assert main(["denoise", "model", "table.csv", "--out", "clean.csv"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("clean.csv"), model.denoise(damaged.head(30)))


@pytest.mark.usefixtures("_saved")
def test_a_row_of_empty_cells_is_filled():
    Path("new.csv").write_text("sample_id,count,y,x,group\n007,40,-2,,low\n,,,,\n")
    assert main(["denoise", "model", "new.csv", "--draws", "3", "--out", "draws.csv"]) == 0
    draws = pd.read_csv("draws.csv", dtype={"sample_id": str})
    assert list(draws["sample_id"].fillna("")) == ["007", ""] * 3
    assert draws.drop(columns="sample_id").notna().all().all()
    assert draws["count"].dtype == "int64"


@pytest.mark.usefixtures("_saved")
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv --out new", "absent.csv"),
        ("fit negative.csv --out new", "negative.csv, line 3, column 'x_err'"),
        ("fit table.csv --out table.csv", "is a file"),
        ("fit table.csv --out new --noise normal", "gaussian"),
        ("fit table.csv --out new --schema absent.yaml", "absent.yaml"),
        ("fit table.csv --out new trainer.max_step=5", "max_steps"),
        ("fit table.csv --out new --series", "--id"),
        ("sample absent --out new.csv", "does not exist"),
        ("sample table.csv --out new.csv", "not a riskdiff model"),
        ("sample model -n 0 --out new.csv", "from 1 up"),
        ("sample model --out model", "not a file"),
        ("sample model --out model/model.json", "would overwrite"),
        ("sample model --out new.json", "Name a .csv"),
        ("sample model --given group --out new.csv", "COLUMN=VALUE"),
        ("sample model --given x=1 --given x=2 --out new.csv", "twice"),
        ("sample model --given x=3:1 --out new.csv", "is empty"),
        ("denoise model negative.csv --out new.csv", "lacks the column 'group'"),
        ("denoise model table.csv --draws 0 --out new.csv", "from 1 up"),
        ("denoise model table.csv --out table.csv", "would overwrite"),
    ],
)
def test_a_mistake_gets_a_short_message_and_changes_nothing(command, message, capsys):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    Path("negative.csv").write_text("x,x_err\n0.5,1\n" + "1.5,-1\n" * 20)
    before = contents()
    assert main(command.split()) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert contents() == before


def test_a_mistake_in_a_file_is_reported_before_torch_is_loaded():
    script = (
        "import sys; from riskdiff.cli import main;"
        "print(main(['fit', 'absent.csv', '--out', 'm']), 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["1", "False"]


def test_mushroom_with_its_question_marks(data_root, tiny):
    table = pd.read_csv(data_root / "uci/agaricus-lepiota.data", header=None).add_prefix("c")
    table.iloc[::40].to_csv("mushroom.csv", index=False)
    assert main(["fit", "mushroom.csv", "--out", "model", *tiny]) == 0
    assert main(["sample", "model", "-n", "300", "--out", "rows.csv"]) == 0
    rows = pd.read_csv("rows.csv")
    assert list(rows.columns) == list(table.columns)
    # No mushroom with buff gills has a known root, which reads as a question that is not asked.
    assert rows["c11"].isna().equals(rows["c9"] == "b")
    assert rows.drop(columns="c11").notna().all(axis=None)
    assert all(set(rows[name].dropna()) <= set(table[name]) - {"?"} for name in table)


def test_an_events_file_gives_every_variable_at_every_hour(tiny):
    rng = np.random.default_rng(0)
    events = {"id": np.arange(600) // 20, "time": rng.uniform(0, 6, 600).round(2)}
    events |= {"variable": rng.choice(["HR", "SBP"], 600), "value": rng.integers(60, 140, 600)}
    pd.DataFrame(events).to_csv("events.csv", index=False)
    assert main(["fit", "events.csv", "--series", "--hours", "6", "--out", "model", *tiny]) == 0
    assert main(["sample", "model", "-n", "3", "--out", "rows.csv"]) == 0
    rows = pd.read_csv("rows.csv")
    assert list(rows.columns) == list(events)
    assert len(rows.drop_duplicates(["id", "time", "variable"])) == len(rows) == 3 * 6 * 2
    assert main(["denoise", "model", "events.csv", "--out", "clean.csv"]) == 0
    assert pd.read_csv("clean.csv")["value"].count() == 30 * 6 * 2


def test_sampling_and_denoising_import_nothing_that_is_slow(damaged, tiny):
    table = damaged[:200].drop(columns="sample_id")
    table.to_csv("table.csv", index=False)
    riskdiff.fit(table, overrides=tiny).save("model")
    script = (
        "import sys; from riskdiff.cli import main;"
        "assert not main('sample model -n 10 --given group=low --out rows.csv'.split());"
        "assert not main('denoise model table.csv --out rows.csv'.split());"
        "print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    slow = "lightning torchmetrics hydra omegaconf wandb sklearn scipy matplotlib duckdb sympy"
    assert "safetensors" in done.stdout.split(), done.stderr
    assert not {*slow.split(), "torch._dynamo"} & set(done.stdout.split())
