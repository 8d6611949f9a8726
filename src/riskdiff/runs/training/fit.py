"""From an untrained method to one that is ready to sample."""

from collections.abc import Callable
from pathlib import Path

from lightning import Trainer

from riskdiff.data.base import RiskData
from riskdiff.diffusion.samplers import Sampler
from riskdiff.errors import DivergedError
from riskdiff.evaluation.metrics import SlicedWasserstein
from riskdiff.methods import Method
from riskdiff.seeds import seeded

TUNING_SAMPLES = 1024


def fit(
    method: Method,
    data: RiskData,
    sampler: Sampler,
    make_trainer: Callable[..., Trainer],
    *,
    steps: int,
    seed: int,
    checkpoint: Path | None = None,
) -> None:
    """Train for `steps`, going on from `checkpoint` if given, then choose any sampling options."""
    trainer = make_trainer(max_steps=steps)
    method.seed = seed
    with seeded(seed, "fit"):
        rows = data.splits.train if method.sees_gaps else data.imputed_train
        if data.rejoin and data.splits.validation.rows:
            held_out = data.splits.validation if method.sees_gaps else data.imputed_validation
            data.serve(*method.prepare_phases(rows.join(held_out), held_out.rows))
        else:
            data.serve(method.prepare(rows))
        if method.default_steps(data.splits.train.rows):
            trainer.fit(method, datamodule=data, ckpt_path=checkpoint)
    if not all(weight.isfinite().all() for weight in method.parameters()):
        raise DivergedError(
            "The loss stopped being finite, so training stopped and no model was saved. "
            "Try a lower method.optim.lr."
        )
    method.to(trainer.strategy.root_device).eval()

    def validation_error() -> float:
        # Every candidate gets the same noise, so that only the option differs.
        with seeded(seed, "tune"):
            generated = method.sample(sampler, TUNING_SAMPLES)
            return SlicedWasserstein().between(generated, data.imputed_validation.x)

    if data.splits.validation.rows:
        method.tune(validation_error)
