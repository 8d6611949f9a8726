from functools import partial

import pytest

from riskdiff.data.datamodule import RiskData
from riskdiff.diffusion.sde import VP
from riskdiff.networks import MLP
from riskdiff.observation.batch import Layout
from riskdiff.observation.noise import Gaussian
from riskdiff.runs.training.trainer import make_trainer, tamed_lightning
from riskdiff.seeds import seeded


class Served(RiskData):
    """Holds only what `serve` is given."""

    split = impute = None


@pytest.fixture(scope="session")
def make():
    def make(kind, cells=2, **options):
        small = {"sde": VP(), "noise": Gaussian(), "backbone": partial(MLP, width=48, depth=2)}
        with seeded("init"):
            return kind(layout=Layout((cells,)), **small | options)

    return make


@pytest.fixture(scope="session")
def train():
    def train(method, rows, steps, callbacks=(), **options):
        data = Served(batch_size=256)
        with tamed_lightning(), seeded("train"):
            data.serve(method.prepare(rows))
            options = {"accelerator": "cpu", "enable_progress_bar": False} | options
            trainer = make_trainer(max_steps=steps, **options)
            trainer.callbacks += callbacks
            trainer.fit(method, datamodule=data)
        return method.eval()

    return train
