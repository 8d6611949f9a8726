"""A program's settings of torch change no result, and no call changes them."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Trainer

import riskdiff
from riskdiff.host import default_dtype

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("without_reports"),
]
QUICK = ["trainer.max_steps=3", "sampler.steps=2", "trainer.enable_progress_bar=false"]
SETTINGS = {
    "float64, no_grad": lambda: (default_dtype(torch.float64), torch.no_grad(), nullcontext()),
    "others": lambda: (torch.inference_mode(), torch.autocast("cpu"), torch.device("meta")),
}


@pytest.fixture(scope="module", params=["table", "series"])
def work(request, tmp_path_factory):
    """Return a function that fits, saves, loads and uses a model, and its result."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=60), "x_err": 0.3, "y": rng.normal(size=60)})
    options = {"overrides": [*QUICK, "method.mixture_steps=3", "method.discrete_steps=3"]}
    if request.param == "series":
        frame = frame.assign(id=np.arange(60) // 3, time=np.arange(60) % 3)
        options = {"overrides": [*QUICK, "backbone.depth=1"], "series": True}

    def work():
        riskdiff.fit(frame, **options).save(folder := tmp_path_factory.mktemp("model"))
        model = riskdiff.load(folder)
        return pd.concat([model.sample(5), model.denoise(frame[:3])])

    return work, work()


def state():
    streams = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
    modes = torch.is_grad_enabled(), torch.is_autocast_enabled("cpu"), torch.get_default_device()
    return *streams, *modes, torch.get_default_dtype()


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_setting_changes_no_result_and_is_kept(work, setting):
    first, second, third = SETTINGS[setting]()
    with first, second, third:
        before = state()
        assert work[0]().equals(work[1])
        assert state() == before


def test_threads_get_what_one_thread_would(work):
    before = state()
    with ThreadPoolExecutor(2) as threads:
        results = [threads.submit(work[0]) for _ in range(2)]
    assert all(result.result().equals(work[1]) for result in results)
    assert state() == before


@pytest.mark.parametrize("name", ["risk_sensitive", "posterior"])
def test_a_trainer_of_ones_own_works_in_float64_and_keeps_the_random_state(name):
    with default_dtype(torch.float64):
        data, method = riskdiff.build([f"method={name}", "data.rows=200", "backbone.depth=1"])
        before = state()
        quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
        Trainer(max_steps=12, accelerator="cpu", **quiet).fit(method, data)
        assert state() == before


def test_every_public_call_is_isolated():
    methods = [call for name, call in vars(riskdiff.Model).items() if not name.startswith("_")]
    calls = [*filter(callable, methods), riskdiff.fit, riskdiff.load, riskdiff.build]
    assert [call.__name__ for call in calls if not hasattr(call, "__wrapped__")] == []
