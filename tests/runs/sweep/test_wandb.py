"""The real W&B client, offline or against a server of our own."""

import json
import socket
import subprocess
import sys
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from wandb_workspaces.reports.v2 import ScatterPlot

from riskdiff.cli import main
from riskdiff.evaluation.reports.runs import Results, read_runs
from riskdiff.runs.training.dashboard import comparison
from riskdiff.runs.training.losses import read_losses

MADE_UP_KEY = "0" * 40


class StandIn(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        view = {"id": "1", "name": "nw-saved-v", "updatedAt": "2026-01-01T00:00:00"}
        viewer = {"id": "1", "entity": "team", "username": "me", "teams": {"edges": []}}
        body = json.dumps({"data": {"viewer": viewer, "upsertView": {"view": view}}}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Leave the client no login, and no address but this one."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), StandIn)
    server.requests = []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    for name in ("WANDB_API_KEY", "WANDB_MODE", "WANDB_IDENTITY_TOKEN_FILE"):
        monkeypatch.delenv(name, raising=False)
    for name in ("NETRC", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR", "WANDB_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    yield server
    server.shutdown()
    server.server_close()


def read_back(folder):
    """The records of a folder's latest offline run, by type."""
    [file] = Path(folder).glob("wandb/latest-run/*.wandb")
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", str(file)]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    records = defaultdict(list)
    for record in map(json.loads, lines.splitlines()):
        records[record["type"]].append(record[record["type"]])
    return records


def curve(records):
    rows = [row["item"] for row in records["history"] if "train/loss" in row["item"]]
    return {row["trainer/global_step"] + 1: row["train/loss"] for row in rows}


def test_each_job_is_a_run_that_has_what_the_workspace_shows(train, runs, server, capsys):
    sweep = ["-m", "data=mixture", "data.rows=400", "method.optim.lr=0.01,0.02", "seed=1"]
    sweep += ["hydra.sweep.dir=grid", "+metrics.gap._target_=torchmetrics.MeanSquaredError"]
    assert train(*sweep, "logger=wandb", "trainer.log_every_n_steps=2") == 0
    assert "wandb sync grid/*/wandb/latest-run" in capsys.readouterr().out
    assert not server.requests
    assert len({run["wandb"] for run in runs("grid")}) == 2

    job = runs("grid")[1]
    records = read_back(job["folder"])
    run, [artifact] = records["run"][0], records["artifact"]
    config = run["config"]["update"]
    assert (run["run_id"], run["run_group"], config["seed"]) == (job["wandb"], "grid", 1)
    assert curve(records) == read_losses(job["folder"])
    assert list(curve(records)) == [2, 4, 5]
    logged = {key: value for row in records["history"] for key, value in row["item"].items()}
    assert json.loads((job["folder"] / "metrics.json").read_text()).items() <= logged.items()
    saved = {path.name for path in (job["folder"] / "model").iterdir()}
    assert {file["path"] for file in artifact["manifest"]["contents"]} == saved

    # wandb-workspaces accepts any name.
    workspace = comparison("team", "riskdiff", "grid", Results(read_runs(Path("grid"))[0]))
    shown = [
        name
        for section in workspace.sections
        for panel in section.panels
        if not isinstance(panel, ScatterPlot)
        for field in ("metrics", "y", "media_keys")
        for name in getattr(panel, field, ())
    ]
    assert {"auc", "gap", "floor_gap", "val_loss", "train/loss", "figures/prd"} <= set(shown)
    [cost] = [p for s in workspace.sections for p in s.panels if isinstance(p, ScatterPlot)]
    assert {cost.x.name, cost.y.name} <= logged.keys()
    assert set(shown) <= {key.partition(".")[0] for key in logged}
    assert [key.name for key in workspace.runset_settings.groupby] == ["method.optim.lr"]
    assert [config[key.name] for key in comparison("team", "riskdiff").runset_settings.groupby] == [
        "mixture",
        "gaussian",
        "probe",
    ]


def test_a_killed_job_keeps_its_id_and_its_whole_curve(train, runs):
    sweep = ["-m", "logger=wandb", "trainer.max_steps=160", "trainer.log_every_n_steps=20"]
    Path("kill-0").touch()
    assert train(*sweep) == 1
    [killed] = runs()
    Path("kill-0").unlink()
    assert train(*sweep) == 0
    records = read_back(killed["folder"])
    assert records["run"][0]["run_id"] == killed["wandb"]
    assert curve(records) == read_losses(killed["folder"])
    assert list(curve(records)) == list(range(20, 161, 20))


def test_a_finished_private_run_is_logged_without_training_rows_or_model(train):
    run = ["data=mixture", "data.rows=400", "data.private=true", "hydra.run.dir=one"]
    assert train(*run) == 0
    assert train(*run, "logger=wandb") == 0
    assert len(Path("start-0-rank0").read_text().splitlines()) == 1
    records = read_back("one")
    assert any("wasserstein" in row["item"] for row in records["history"])
    assert not records["artifact"]
    assert not list(Path("one/wandb").rglob("*.png"))


def test_a_private_run_tells_nothing_of_its_machine_command_or_paths(train, project, monkeypatch):
    monkeypatch.setenv("WANDB_HOST", "ward-computer")
    monkeypatch.setattr(sys, "argv", ["train-on-the-ward"])  # A worker's own, -c, is in any text.
    rows = project / "ward" / "patients.csv"
    rows.parent.mkdir()
    rows.write_text("x,y\n" + "".join(f"{n / 7},{n % 9 / 3}\n" for n in range(40)))
    run = [f"data.file={rows}", "+data.private=true", "logger=wandb", "hydra.run.dir=one"]
    assert train(*run) == 0
    [file] = Path("one").glob("wandb/latest-run/*.wandb")
    recorded = file.read_bytes()
    assert b"val_loss" in recorded and b"probes.Points" in recorded
    secrets = ["ward-computer", "patients", project.name, sys.executable, sys.argv[0]]
    assert not [secret for secret in secrets if secret.encode() in recorded]
    assert not [path for path in Path("one").glob("wandb/latest-run/files/*") if path.is_file()]


def test_with_a_login_but_no_network_the_run_goes_on_offline(train, monkeypatch, capsys):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("WANDB_API_KEY", MADE_UP_KEY)
        assert train("logger=wandb", "hydra.run.dir=one") == 0
    assert "wandb sync" in capsys.readouterr().err
    assert list(curve(read_back("one"))) == [5]


def test_the_workspace_needs_a_login(server, capsys):
    assert main(["workspace", "team"]) == 1
    assert "wandb login" in capsys.readouterr().err
    assert not server.requests


def test_the_workspace_is_saved_on_the_server(server, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_API_KEY", MADE_UP_KEY)
    assert main(["workspace", "team", "--project", "tables", "--group", "grid"]) == 0
    assert "/team/tables?nw=saved" in capsys.readouterr().out
    [saved] = [each["variables"] for each in server.requests if "upsertView" in each["query"]]
    assert (saved["entityName"], saved["projectName"]) == ("team", "tables")
    assert all(name in saved["spec"] for name in ('"grid"', "method_name", "floor_auc"))
