"""Every stage of `posterior` under a plain Trainer."""

import lightning
import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

import riskdiff
from riskdiff.api.arguments import configure
from riskdiff.methods import Posterior
from riskdiff.methods.schedule import allot
from riskdiff.runs.config import build, train

pytestmark = pytest.mark.filterwarnings("ignore")

SMALL = ["backbone.width=8", "backbone.depth=1", "method.discrete_width=8", "method.components=2"]
SMALL += ["data.batch_size=64", "trainer.enable_progress_bar=false"]
STAGES = ["mixture", "discrete", "refit", "gap", "continuous"]


class Mine(Posterior):
    def on_train_batch_end(self, *_):
        """It does not call the base class's."""


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    frame = pd.DataFrame({"x": x, "y": np.maximum(x**2, 0.2), "kind": np.where(x > 0, "a", "b")})
    frame = frame.mask(rng.random((200, 3)) < 0.1)
    return frame.assign(x_err=rng.uniform(0.1, 0.3, 200), y_lim=1 * (frame.y == 0.2))


def configured(*overrides):
    return configure("gaussian", 0, [*SMALL, *overrides], None, False, None)


def fitted(table, *callbacks, overrides=(), ckpt_path=None, **options):
    data, method, _ = build(configured(*overrides), frame=table)
    saves = any(isinstance(callback, ModelCheckpoint) for callback in callbacks)
    options = {"max_steps": 60, "limit_val_batches": 0, "logger": False} | options
    quiet = {"enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        accelerator="cpu", callbacks=[*callbacks], enable_checkpointing=saves, **quiet | options
    )
    trainer.fit(method, data, ckpt_path=ckpt_path)
    return method


def test_every_optimiser_step_is_a_step_of_the_trainer_and_moves_one_stage(table):
    optimisers, moved, last = [], {}, {}

    def before(_, method, *__):
        last.update({name: weight.clone() for name, weight in method.model.named_parameters()})

    def after(_, method, *__):
        weights = method.model.named_parameters()
        parts = {name.split(".")[0] for name, weight in weights if not weight.equal(last[name])}
        moved.setdefault(method.stage.name, set()).update(parts)

    watch = LambdaCallback(on_train_batch_start=before, on_train_batch_end=after)
    with register_optimizer_step_post_hook(lambda optimiser, *_: optimisers.append(optimiser)):
        method = fitted(table, watch, overrides=["optimizer=adamw"])
    assert len(optimisers) == 60 == sum(method.facts[f"{name}_steps"] for name in STAGES)
    assert {type(optimiser) for optimiser in optimisers} == {torch.optim.AdamW}
    parts = ["mixture", "discrete", "discrete", "gap_model", "continuous"]
    assert moved == {name: {part} for name, part in zip(STAGES, parts, strict=True)}


def test_a_run_resumes_in_any_stage_as_if_unbroken(table, tmp_path):
    saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1)
    whole = fitted(table, saver)
    ends = np.cumsum([whole.facts[f"{name}_steps"] for name in STAGES])
    for step in [*(ends - 2), ends[1]]:
        resumed = fitted(table, ckpt_path=tmp_path / f"step={step}.ckpt")
        assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_a_run_that_is_stopped_early_samples_from_what_it_has(table):
    def stop(trainer, *_):
        trainer.should_stop = trainer.global_step == 3

    method = fitted(table, LambdaCallback(on_train_batch_end=stop))
    assert (method.facts["mixture_steps"], method.facts["continuous_steps"]) == (3, 0)
    assert method.sample(method.predict_sampler, 50).isfinite().all()


def test_a_subclass_gets_the_same_model(table):
    mine = fitted(table, overrides=[f"method._target_={__name__}.Mine"], max_steps=15)
    assert isinstance(mine, Mine)
    assert_close(mine.state_dict(), fitted(table, max_steps=15).state_dict(), rtol=0, atol=0)


def test_mixed_precision_accumulation_and_clipping_reach_every_stage(table):
    options = {"precision": "bf16-mixed", "accumulate_grad_batches": 2, "gradient_clip_val": 1}
    method = fitted(table, max_steps=12, **options)
    assert all(method.facts[f"{name}_steps"] for name in STAGES)
    assert method.sample(method.predict_sampler, 50).isfinite().all()


def test_prepared_rows_may_come_from_any_loader(table):
    data, method, _ = build(configured(), frame=table.drop(columns="y_lim"))
    loader = DataLoader(TensorDataset(*method.prepare(data.splits.train)), batch_size=32)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(max_steps=12, accelerator="cpu", **quiet).fit(method, loader)
    assert all(method.facts[f"{name}_steps"] for name in STAGES)


def test_two_processes_train_every_stage(table):
    cfg = configured("trainer.devices=2", "trainer.accelerator=cpu", "trainer.max_steps=20")
    pieces = build(cfg, frame=table.assign(share=np.arange(1, 201)), weight="share")
    before = {name: weight.clone() for name, weight in pieces.method.model.named_parameters()}
    train(cfg, pieces)
    after = pieces.method.model.named_parameters()
    moved = {name.split(".")[0] for name, weight in after if not weight.equal(before[name])}
    assert moved == {"mixture", "discrete", "gap_model", "continuous"}
    assert sum(pieces.method.facts[f"{name}_steps"] for name in STAGES) == 20


def test_rows_that_a_hook_serves_are_trained_on_at_once():
    data, method = riskdiff.build(["data.rows=200", "method=standard", *SMALL[:2]])
    means = []

    def watch(trainer, _, batch, __):
        means.append(batch.x.mean().item())
        if trainer.global_step == 2:
            data.serve(riskdiff.Batch.exact(torch.full((9, 2), 7.0)))

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    callbacks = [LambdaCallback(on_train_batch_start=watch)]
    endless = {"max_epochs": -1, "check_val_every_n_epoch": None, "limit_val_batches": 0}
    lightning.Trainer(max_steps=8, callbacks=callbacks, **quiet, **endless).fit(method, data)
    assert max(means[:3]) < 1 and means[4:] == [7] * 4


@pytest.mark.parametrize(
    ("left", "stretches", "steps"),
    [(1000, False, 100), (40, False, 10), (5000, False, 100), (5000, True, 4100), (1, False, 1)],
)
def test_steps_are_shared_among_the_stages(left, stretches, steps):
    assert allot([100, 900], left, stretches) == steps
