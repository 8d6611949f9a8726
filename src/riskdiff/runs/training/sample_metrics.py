"""Metrics of samples, during training."""

from collections.abc import Mapping
from typing import Any

from lightning import Callback, Trainer
from torchmetrics import Metric

from riskdiff.data.datamodule import RiskData
from riskdiff.diffusion.samplers import Sampler
from riskdiff.evaluation.metrics import SlicedWasserstein
from riskdiff.evaluation.metrics.predictive import predictive_score
from riskdiff.evaluation.metrics.space import Space
from riskdiff.evaluation.metrics.two_sample import named_scores
from riskdiff.evaluation.scoring import comparable
from riskdiff.methods.method import Method, outside_training
from riskdiff.runs.config.mistakes import check_count
from riskdiff.seeds import seeded


class SampleMetrics(Callback):
    """Runs in the first validation, in the last, and in one for `every` steps between.

    The weights are the averaged ones and the noise is always the same, so the curve is smooth.
    """

    def __init__(
        self,
        sampler: Sampler,
        every: int = 500,
        samples: int = 1000,
        metrics: Mapping[str, Metric | None] | None = None,
    ) -> None:
        check_count("callbacks.sample_metrics.every", every, least=1)
        check_count("callbacks.sample_metrics.samples", samples, least=20)
        self.sampler, self.every, self.samples = sampler, every, samples
        own = {name: metric for name, metric in (metrics or {}).items() if metric is not None}
        self.metrics = {"sliced_wasserstein": SlicedWasserstein()} | own
        self.last: int | None = None
        self.space: Space | None = None

    def on_validation_epoch_end(self, trainer: Trainer, method: Any) -> None:
        period = trainer.global_step // self.every
        if trainer.sanity_checking or (period == self.last and not trainer.should_stop):
            return
        self.last = period
        scores = self.measure(method, trainer.datamodule)  # type: ignore[attr-defined]
        method.log_dict(scores, sync_dist=True)

    def measure(self, method: Method, data: RiskData) -> dict[str, float]:
        codec = data.splits.codec
        if self.space is None:
            with outside_training(), seeded("validation rows"):
                table = comparable(codec.decode(data.imputed_validation.x), codec)
            self.space = Space(table)
            self.real = self.space(table)
        with outside_training(), seeded("sample metrics"):
            made = codec.decode(method.sample(self.sampler, self.samples))
            scores = named_scores(self.metrics, self.space(comparable(made, codec)), self.real)
            held_out = data.splits.validation
            scores["score"] = predictive_score(codec.encode(made).x, held_out, codec, method.noise)
        return {f"val_{name}": score for name, score in scores.items()}
