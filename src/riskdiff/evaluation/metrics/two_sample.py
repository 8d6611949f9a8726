"""What every metric shares: collecting two sets of rows, from any number of processes."""

import inspect
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from riskdiff.errors import InputError
from riskdiff.evaluation.catalogue import HIGHER, LOWER, NEITHER

Result = TypeVar("Result")


class TwoSampleMetric(Metric, Generic[Result]):
    """Compares the rows given to `update(x, real=False)` with those given with `real=True`.

    The result depends on the two sets alone, not on their order or on which process saw a row.
    Set `higher_is_better` to tell reports and searches which way is better. A result with several
    parts gives the metric `<name>_<part>` for each.
    """

    is_differentiable = False
    full_state_update = False

    min_rows = 2
    max_rows = 10_000
    """A larger set is thinned at random."""

    generated: list[Tensor]
    real: list[Tensor]
    cells: Tensor

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # Rows are kept flat, since a process that saw none cannot know their width.
        self.add_state("generated", [], dist_reduce_fx="cat")
        self.add_state("real", [], dist_reduce_fx="cat")
        self.add_state("cells", torch.tensor(0), dist_reduce_fx="max")

    @abstractmethod
    def compare(self, generated: np.ndarray, real: np.ndarray) -> Result:
        """Compare two float64 arrays of (rows, cells), each in random order."""

    def update(self, x: Tensor, real: bool) -> None:
        (self.real if real else self.generated).append(x.detach().float().flatten().clone())
        self.cells = self.cells.new_tensor(x.shape[1])

    def compute(self) -> Result:
        generated, real = (
            dim_zero_cat(state).view(-1, int(self.cells)) if len(state) else torch.empty(0, 0)
            for state in (self.generated, self.real)
        )
        if min(len(generated), len(real)) < self.min_rows:
            raise InputError(
                f"{type(self).__name__} needs at least {self.min_rows} rows of each kind, "
                f"but has {len(generated)} generated and {len(real)} real ones."
            )
        return self.compare(shuffle(generated)[: self.max_rows], shuffle(real)[: self.max_rows])

    def between(self, generated: Tensor, real: Tensor) -> Any:
        """Compare two sets that this process holds whole. Scalars come back as floats."""
        result = measure(self, generated, real)
        return result.item() if isinstance(result, Tensor) else result


def measure(metric: Metric, generated: Tensor, real: Tensor) -> Any:
    """Update and compute a fresh copy of any metric, in this process alone.

    If its `update` takes `real`, as FID's does, it gets each set whole. Any other is called as
    `update(generated, real)`, with equally many rows.
    """
    metric = metric.clone()
    metric.sync_on_compute = metric._to_sync = False
    metric.reset()
    if "real" in inspect.signature(metric.update).parameters:
        metric.update(generated, real=False)
        metric.update(real, real=True)
    else:
        rows = min(len(generated), len(real))
        metric.update(generated[:rows], real[:rows])
    return metric.compute()


def named_scores(
    metrics: Mapping[str, Metric], generated: Tensor, real: Tensor
) -> dict[str, float]:
    """A result with several parts gives `<name>_<key>` or `<name>_<index>` for each."""

    def parts(name: str, result: Any) -> Iterator[tuple[str, float]]:
        if isinstance(result, Tensor | np.ndarray):
            result = result.squeeze().tolist()
        if isinstance(result, Mapping | Sequence):
            for key, part in result.items() if isinstance(result, Mapping) else enumerate(result):
                yield from parts(f"{name}_{key}", part)
        else:
            yield name, float(result)

    results = {name: measure(metric, generated, real) for name, metric in metrics.items()}
    return dict(part for name, result in results.items() for part in parts(name, result))


def directions(metrics: Mapping[str, Metric], scores: Iterable[str]) -> dict[str, int]:
    """Return which way is better, for each of the `scores` that `metrics` gave."""
    signs = {True: HIGHER, False: LOWER, None: NEITHER}
    return {
        score: signs[getattr(metric, "higher_is_better", None)]
        for name, metric in metrics.items()
        for score in scores
        if f"{score}_".startswith(f"{name}_")
    }


def shuffle(x: Tensor) -> np.ndarray:
    """Return the rows in a random order that does not depend on the order they came in."""
    rows = x.detach().float().cpu().contiguous().numpy()
    by_bytes = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel().argsort()
    return rows[np.random.default_rng(0).permutation(by_bytes)].astype(np.float64)


def covariance(rows: np.ndarray) -> np.ndarray:
    return np.atleast_2d(np.cov(rows, rowvar=False))
