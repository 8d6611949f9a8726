from functools import partial

import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

from riskdiff.diffusion.samplers import Multistep
from riskdiff.errors import InputError
from riskdiff.methods import (
    Optim,
    Posterior,
    RiskConditional,
    RiskRegressor,
    RiskSensitive,
    RiskVariable,
    Standard,
)
from riskdiff.networks import MLP, Temporal, Transformer
from riskdiff.observation.batch import Batch
from riskdiff.observation.noise import Laplace

METHODS = [Standard, RiskSensitive, RiskVariable, RiskConditional, RiskRegressor, Posterior]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture
def rows():
    return Batch(torch.randn(100, 2), torch.rand(100, 2))


def weights(method):
    return parameters_to_vector(method.parameters()).detach()


def after_each_step(record):
    return [LambdaCallback(on_train_batch_end=lambda _, method, *__: record(method))]


def test_training_ends_on_the_moving_average_of_the_weights(make, train, rows):
    method, history = make(Standard, optim=Optim(ema=0.6)), []
    average = weights(method)
    train(method, rows, 30, after_each_step(lambda method: history.append(weights(method))))
    for step, latest in enumerate(history, 1):
        decay = min(0.6, step / (step + 10))
        average = decay * average + (1 - decay) * latest
    assert_close(weights(method), average, atol=1e-6, rtol=0)
    assert not torch.allclose(average, history[-1], atol=1e-5)


def test_the_rate_warms_up_and_then_falls_to_zero(make, train, rows):
    rates = []
    record = after_each_step(lambda method: rates.append(method.lr_schedulers().get_last_lr()[0]))
    train(make(Standard, optim=Optim(lr=0.01)), rows, 100, record)
    assert rates[0] < rates[1] < rates[2] == pytest.approx(0.01, rel=0.04)
    assert rates[49] == pytest.approx(0.005)
    assert rates[-1] == 0


def test_the_seed_decides_the_weights(make, train, rows):
    def trained(seed):
        method = make(RiskSensitive)
        method.seed = seed
        return weights(train(method, rows, 5))

    assert trained(1).equal(trained(1))
    assert not trained(1).equal(trained(2))


@pytest.mark.parametrize("spoiler", [torch.nan, torch.inf])
def test_a_loss_that_is_not_finite_stops_training_and_marks_the_weights(make, train, rows, spoiler):
    class Spoilt(Standard):
        def loss(self, batch):
            return super().loss(batch) + spoiler

    method = train(make(Spoilt), rows, 100, log_every_n_steps=5)
    assert method.trainer.global_step == 5
    assert not weights(method).isfinite().all()


@pytest.mark.parametrize("options", [{"lr": 0}, {"ema": 1}, {"ema": -0.1}])
def test_impossible_optimiser_options_are_refused(options):
    with pytest.raises(InputError, match=r"method\.optim\."):
        Optim(**options)


@pytest.mark.parametrize("backbone", [MLP, Temporal, Transformer])
@pytest.mark.parametrize("kind", METHODS)
def test_no_loss_reads_a_value_from_the_device(make, rows, kind, backbone):
    """The meta device holds no values, so it refuses whatever would make a host wait for a GPU."""
    method = make(kind, noise=Laplace(), backbone=partial(backbone, width=8, depth=1)).to("meta")
    method.loss(rows.to(torch.device("meta"))).backward()
    assert all(weight.grad.is_meta for weight in method.network.parameters())


@needs_gpu
@pytest.mark.parametrize("kind", METHODS)
def test_no_step_waits_for_the_gpu_between_two_logs(make, train, rows, kind):
    def forbid_waiting(method):
        torch.cuda.set_sync_debug_mode("error" if 3 <= method.global_step < 15 else "default")

    try:
        train(make(kind), rows, 20, after_each_step(forbid_waiting), accelerator="cuda")
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_gpu
@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
def test_a_gpu_learns_and_denoises_a_gaussian(make, train, mode):
    method = make(RiskSensitive, optim=Optim(lr=0.01))
    method.accelerate(mode)
    rows = Batch.exact(0.5 * torch.randn(4000, 2))
    train(method, rows, 400, accelerator="cuda", precision="bf16-mixed" if mode else "32-true")
    evidence = Batch(torch.ones(2000, 2), torch.full((2000, 2), 0.5))
    assert method.cuda().sample(Multistep(32), 2000).std() == pytest.approx(0.5, abs=0.05)
    assert method.sample_given(Multistep(32), evidence).mean() == pytest.approx(0.5, abs=0.07)
