"""A user's own Trainer."""

from functools import partial

import lightning
import pytest
import torch
from lightning.pytorch.accelerators import MPSAccelerator
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import riskdiff
from riskdiff.diffusion.samplers import Multistep
from riskdiff.errors import InputError
from riskdiff.methods import CleanOnly, Posterior, RiskSensitive, RiskVariable, Standard
from riskdiff.networks import MLP, Temporal, Transformer
from riskdiff.runs.training.trainer import make_trainer

pytestmark = pytest.mark.filterwarnings("ignore")

SMALL = ["data.rows=400", "data.batch_size=64", "backbone.width=16", "backbone.depth=1"]
CHEAP = {
    "xd": ["method.max_components=2", "method.iterations=5"],
    "posterior": ["method.mixture_steps=5"],
    "risk_regressor": ["method.scales=[1]"],  # its guide differentiates
}


def build(name, *more):
    return riskdiff.build(
        [*SMALL, "sampler.steps=3", f"method={name}", *CHEAP.get(name, ()), *more]
    )


def trainer(*callbacks, **options):
    saves = any(isinstance(callback, ModelCheckpoint) for callback in callbacks)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(
        accelerator="cpu", callbacks=list(callbacks), enable_checkpointing=saves, **quiet | options
    )


def weights(method):
    return parameters_to_vector(method.parameters()).detach()


def loader(x, risk):
    return DataLoader(TensorDataset(x, risk), batch_size=50)


@pytest.mark.parametrize(
    "name", ["risk_sensitive", "risk_variable", "risk_regressor", "posterior", "xd"]
)
def test_a_checkpoint_validates_tests_and_predicts_as_the_fitted_method(name, tmp_path):
    data, method = build(name)
    fitter = trainer(saved := ModelCheckpoint(tmp_path), max_epochs=2)
    fitter.fit(method, data)
    assert fitter.global_step == (1 if name == "xd" else 2 * 5)  # 260 rows, 64 in a batch
    during = fitter.callback_metrics["val_loss"].item()

    loaded = type(method).load_from_checkpoint(saved.best_model_path)
    assert_close(loaded.state_dict(), method.state_dict())
    assert trainer().validate(loaded, data, verbose=False) == [{"val_loss": during}]
    [tested] = trainer().test(loaded, data, verbose=False)
    assert tested["test_loss"] == pytest.approx(during, rel=0.5)
    loaded.predict_sampler = Multistep(3)
    x, risk = data.splits.train
    clean = torch.cat(trainer().predict(loaded, data))
    assert (clean == x).equal(risk == 0)
    assert trainer().predict(loaded, DataLoader([7], batch_size=None))[0].shape == (7, 2)


def test_both_stages_of_a_cascade_load_and_resume(tmp_path):
    overrides = ["data=breast_cancer", "method=posterior", "method.discrete_steps=5"]
    overrides += ["method.discrete_width=16", "backbone.width=16", *CHEAP["posterior"]]
    (data, method), (_, resumed) = riskdiff.build(overrides), riskdiff.build(overrides)
    assert method.discrete and method.continuous
    fitter = trainer(ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1), max_epochs=2)
    fitter.fit(method, data)
    loaded = Posterior.load_from_checkpoint(tmp_path / "epoch=1.ckpt")
    [validated] = trainer().validate(loaded, data, verbose=False)
    assert validated["val_loss"] == fitter.callback_metrics["val_loss"]
    trainer(max_epochs=2).fit(resumed, data, ckpt_path=tmp_path / "epoch=0.ckpt")
    assert_close(resumed.state_dict(), method.state_dict(), rtol=0, atol=0)


def test_max_epochs_sets_the_schedule_and_prepare_runs():
    data, method = build("clean_only", "optimizer=adamw")
    rates = []
    record = LambdaCallback(
        on_train_batch_end=lambda t, *_: rates.append(t.optimizers[0].param_groups[0]["lr"])
    )
    fitter = trainer(record, max_epochs=20)
    fitter.fit(method, data)
    assert isinstance(fitter.optimizers[0], torch.optim.AdamW)
    assert len(rates) == 100 and rates[49] == pytest.approx(0.003) and min(rates) == rates[-1] == 0
    assert method.facts["exact_rows"] == data.served.rows < data.splits.train.rows


def test_validating_and_resuming_leave_the_training_as_it_was(tmp_path):
    data, plain = build("standard")
    trainer(max_epochs=4, limit_val_batches=0).fit(plain, data)
    _, validated = build("standard")
    each = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    trainer(each, max_epochs=4).fit(validated, data)
    _, resumed = build("standard")
    trainer(max_epochs=4).fit(resumed, data, ckpt_path=tmp_path / "epoch=1.ckpt")
    assert weights(plain).equal(weights(validated)) and weights(plain).equal(weights(resumed))


def test_accumulated_batches_draw_their_own_rows_and_noise_and_average_once(monkeypatch):
    data, method = build("standard")
    draws, history, loss = [], {}, method.loss
    method.loss = lambda batch: (
        draws.append((batch.x.sum().item(), torch.rand(()).item())) or loss(batch)
    )
    record = LambdaCallback(
        on_train_batch_end=lambda t, m, *_: history.update({t.global_step: weights(m)})
    )
    trainer(record, max_epochs=2, accumulate_grad_batches=3).fit(method, data)
    assert [len(set(column)) for column in zip(*draws, strict=True)] == [10, 10]
    average = history.pop(0)
    for step, latest in history.items():
        average = average.lerp(latest, 10 / (step + 10))
    assert list(history) == [1, 2, 3, 4]
    assert_close(weights(method), average)


class Stream(IterableDataset):
    def __iter__(self):
        for _ in range(300):
            risk = 0.5 * (torch.rand(256, 1) < 0.7).double().expand(-1, 2)
            yield 0.5 * torch.randn(256, 2) + risk * torch.randn(256, 2), risk


@pytest.mark.parametrize(("kind", "spread"), [(Standard, 0.65), (RiskSensitive, 0.5)])
def test_rows_stream_in_from_a_loader_of_unknown_length(make, kind, spread):
    method = make(kind)
    trainer(max_epochs=1).fit(method, DataLoader(Stream(), batch_size=None))
    assert method.sample(Multistep(32), 2000).std() == pytest.approx(spread, abs=0.06)
    assert (method.low < -2).all() and (method.low > -5).all()


def test_a_streamed_batch_may_have_no_exact_row(make):
    method, risk = make(CleanOnly), (torch.arange(200) < 100).float()[:, None].expand(-1, 2)
    trainer(max_epochs=2, log_every_n_steps=1).fit(
        method, loader(torch.rand(200, 2) + 9 * risk, risk)
    )
    assert weights(method).isfinite().all() and method.high.max() < 1


@pytest.mark.parametrize(
    ("kind", "x", "risk", "message"),
    [
        (Posterior, torch.zeros(9, 2), torch.zeros(9, 2), "needs a first pass"),
        (RiskVariable, torch.zeros(9, 2), torch.full((9, 2), torch.inf), "takes no gaps"),
        (Standard, torch.zeros(9, 3), torch.zeros(9, 3), "has 2 cells"),
        (Standard, torch.full((9, 2), torch.nan), torch.zeros(9, 2), "must be finite"),
    ],
)
def test_a_stream_that_cannot_work_is_refused(make, kind, x, risk, message):
    with pytest.raises(InputError, match=message):
        trainer(max_epochs=1).fit(make(kind), loader(x, risk))


def test_an_argument_that_a_checkpoint_cannot_hold_is_asked_for(make, tmp_path):
    def backbone(*arguments):
        return MLP(*arguments, width=8)

    method, fitter = make(Standard, backbone=backbone), trainer(max_epochs=1)
    fitter.fit(method, loader(torch.randn(50, 2), torch.zeros(50, 2)))
    fitter.save_checkpoint(path := tmp_path / "a.ckpt")
    with pytest.raises(InputError, match="backbone="):
        Standard.load_from_checkpoint(path)
    assert weights(Standard.load_from_checkpoint(path, backbone=backbone)).equal(weights(method))


@pytest.mark.parametrize("backbone", [MLP, Temporal, Transformer])
def test_mixed_precision_clips_gradients_and_spares_the_first_and_last_layers(make, backbone):
    method = make(Standard, backbone=partial(backbone, width=8, depth=1))
    network, types = method.network.backbone, []
    for layer in (network.level, network):
        layer.register_forward_hook(lambda *call: types.append(call[2].dtype))
    fitter = trainer(max_epochs=1, precision="bf16-mixed", gradient_clip_val=1)
    fitter.fit(method, loader(torch.randn(50, 2), torch.zeros(50, 2)))
    assert types == [torch.float32] * 2


def test_a_mac_trains_on_its_cpu(monkeypatch):
    monkeypatch.setattr(MPSAccelerator, "is_available", lambda: True)
    assert make_trainer(accelerator="auto").strategy.root_device.type == "cpu"
    with pytest.raises(InputError, match="float64"):
        make_trainer(accelerator="mps")
