import json
import sys
from pathlib import Path

import pytest

from riskdiff.cli import main

TINY = ["backbone.width=16", "backbone.depth=1", "samples=60", "sampler.steps=4"]

PIECES = '''
import dataclasses, fcntl, os
from pathlib import Path

import pandas as pd
import torch

from riskdiff.data.benchmark import BenchmarkData
from riskdiff.methods import Diffusion


class Points(BenchmarkData):
    """Too few rows to be compared with held-out ones, which keeps a run short."""

    def __init__(self, file=None, **options):
        super().__init__(**options)
        self.file = file

    def load(self):
        if self.file:
            return pd.read_csv(self.file)
        return pd.DataFrame(torch.randn(40, 2).numpy(), columns=["x", "y"])

    def split(self):
        splits = super().split()
        return dataclasses.replace(splits, reference=splits.reference.take(slice(9)))


class Probe(Diffusion):
    """Reports what its process was given, and fails as a file in the working directory says."""

    def on_train_start(self):
        super().on_train_start()
        if self.trainer.world_size > 1:
            self.held = open(f"alive-rank{self.global_rank}", "w")
            fcntl.flock(self.held, fcntl.LOCK_EX)
        gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
        with open(f"start-{self.seed}-rank{self.global_rank}", "a") as file:
            print(self.global_step, torch.get_num_threads(), gpus, file=file)

    def loss(self, batch):
        if self.global_step == 0:
            torch.save((batch.x, torch.rand(3)), f"draws-rank{self.global_rank}")
        if Path(f"raise-{self.seed}").exists():
            raise RuntimeError("out of luck")
        if self.global_step == 130 and (order := Path(f"kill-{self.seed}")).exists():
            os.kill(os.getpid(), int(order.read_text() or 9))
        return super().loss(batch) * (torch.nan if Path(f"nan-{self.seed}").exists() else 1)
'''

POINTS = """
_target_: probes.Points
file: null
corruption: ${corruption}
seed: ${seed}
batch_size: 32
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A working directory with a data set and a method of the user's own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    files = {
        "probes.py": PIECES,
        "data/points.yaml": POINTS,
        "method/probe.yaml": "{defaults: [standard, _self_], _target_: probes.Probe}",
    }
    for name, text in files.items():
        path = Path("conf", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path


@pytest.fixture
def train(project):
    def train(*arguments):
        own = ["--config-dir", "conf", "data=points", "method=probe", "trainer.max_steps=5"]
        return main(["train", *own, "trainer.accelerator=cpu", *TINY, *arguments])

    return train


@pytest.fixture
def runs():
    def runs(folder="runs/sweep"):
        """Each run's record, with its folder, in the order of the folders' names."""
        paths = sorted(Path(folder).glob("*/run.json"))
        return [json.loads(path.read_text()) | {"folder": path.parent} for path in paths]

    return runs
