"""`riskdiff train -m`, in real processes."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file


def starts():
    return {path.name: path.read_text().splitlines() for path in Path().glob("start-*")}


def assert_same_result(a, b):
    for name in ("samples.csv", "loss.csv"):
        assert (a / name).read_text() == (b / name).read_text()
    weights = [load_file(next(folder.glob("model/*.safetensors"))) for folder in (a, b)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_a_failed_job_stops_no_other_and_a_rerun_does_only_what_is_missing(train, runs, capsys):
    Path("raise-1").touch()
    assert train("-m", "seed=0,1,2") == 1
    assert [run["status"] for run in runs()] == ["done", "failed", "done"]
    assert "seed=1: RuntimeError: out of luck" in capsys.readouterr().err
    assert "Traceback" in (runs()[1]["folder"] / "log.txt").read_text()

    Path("raise-1").unlink()
    assert train("-m", "seed=3,2,1,0") == 0
    assert [run["status"] for run in runs()] == ["done"] * 4
    assert [len(lines) for _, lines in sorted(starts().items())] == [1, 2, 1, 1]


def test_a_changed_config_replaces_its_runs_until_it_is_changed_back(train, runs):
    train("-m")
    [first] = runs()
    train("-m", "trainer.max_steps=7")
    [second] = runs()
    assert second["hash"] != first["hash"]
    train("-m")
    assert runs() == [first]
    assert len(starts()["start-0-rank0"]) == 2


def test_a_method_that_cannot_apply_is_no_failure(train, runs, capsys):
    sweep = ["-m", "method=clean_only,standard", "corruption=rows", "corruption.share=1"]
    assert train(*sweep) == 0
    assert [run["status"] for run in runs()] == ["not_applicable", "done"]
    assert train(*sweep) == 0
    assert "0 of 2 jobs to run" in capsys.readouterr().err


def test_a_killed_job_resumes_and_ends_as_an_unbroken_one(train, runs):
    sweep = ["-m", "trainer.max_steps=160", "trainer.log_every_n_steps=20"]
    Path("kill-0").touch()
    assert train(*sweep) == 1
    assert "Killed" in runs()[0]["message"]
    Path("kill-0").unlink()
    assert train(*sweep) == 0
    assert [line.split()[0] for line in starts()["start-0-rank0"]] == ["0", "100"]
    assert train(*sweep, "hydra.sweep.dir=unbroken") == 0
    assert_same_result(runs()[0]["folder"], runs("unbroken")[0]["folder"])


def test_a_killed_sweep_takes_its_jobs_and_their_workers_with_it(project, runs):
    command = "-m riskdiff train -m --config-dir conf data=points method=probe"
    arguments = [*command.split(), "trainer.accelerator=cpu", "trainer.devices=2"]
    # As under nohup or `&`, the SIGINT with which torch would stop the workers is ignored.
    with subprocess.Popen(
        [sys.executable, *arguments, "trainer.max_steps=100000"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),
    ) as sweep:
        while len(starts()) < 2:
            assert sweep.poll() is None
            time.sleep(0.1)
        sweep.send_signal(signal.SIGKILL)
    for held in (runs()[0]["folder"] / ".lock", "alive-rank0", "alive-rank1"):
        with FileLock(held, timeout=60):
            assert runs()[0]["status"] == "running"


def test_each_job_gets_its_own_gpu_and_share_of_threads(train, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-made-up,GPU-invented")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("riskdiff.runs.sweep.local.usable_cores", lambda: 6)
    assert train("-m", "seed=0,1", "trainer.accelerator=auto") == 0
    assert starts() == {"start-0-rank0": ["0 3 GPU-made-up"], "start-1-rank0": ["0 3 GPU-invented"]}


def test_a_job_of_a_sweep_spans_two_processes(train, runs):
    assert train("-m", "trainer.devices=1,2") == 0
    assert [len(lines) for _, lines in sorted(starts().items())] == [2, 1]
    (rows0, noise0), (rows1, noise1) = (torch.load(f"draws-rank{rank}") for rank in (0, 1))
    assert not torch.equal(rows0, rows1)
    assert not torch.equal(noise0, noise1)
    for run in runs():
        assert len((run["folder"] / "samples.csv").read_text().splitlines()) == 1 + 60
        assert len((run["folder"] / "loss.csv").read_text().splitlines()) == 1 + 1
        log = (run["folder"] / "log.txt").read_text().splitlines()
        assert sum(line.startswith("Training: Step 5 of 5") for line in log) == 1
        assert all(line.startswith(("Training", "The samples were not")) for line in log)


def test_submitit_runs_what_is_missing(train, runs):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    assert train("-m", "seed=0") == 0
    assert train("-m", "seed=0,1", "hydra/launcher=submitit_local") == 0
    assert [run["status"] for run in runs()] == ["done", "done"]
    assert [len(lines) for lines in starts().values()] == [1, 1]
    assert len(list(Path("runs/sweep/.submitit").rglob("*_result.pkl"))) == 1
