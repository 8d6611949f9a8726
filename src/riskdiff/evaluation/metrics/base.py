"""What every metric shares: collecting two sets of rows, from any number of processes."""

from abc import abstractmethod
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from riskdiff.errors import InputError

Result = TypeVar("Result")


class TwoSampleMetric(Metric, Generic[Result]):
    """Compares the rows given to `update(x, real=False)` with those given with `real=True`.

    The result depends on the two sets alone, not on their order or on which process saw a row.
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
        return self._compare_tensors(generated, real)

    def between(self, generated: Tensor, real: Tensor) -> Any:
        """Compare two sets that this process holds whole. Scalars come back as floats."""
        result = self._compare_tensors(generated, real)
        return result.item() if isinstance(result, Tensor) else result

    def _compare_tensors(self, generated: Tensor, real: Tensor) -> Result:
        if min(len(generated), len(real)) < self.min_rows:
            raise InputError(
                f"{type(self).__name__} needs at least {self.min_rows} rows of each kind, "
                f"but has {len(generated)} generated and {len(real)} real ones."
            )
        return self.compare(shuffle(generated)[: self.max_rows], shuffle(real)[: self.max_rows])


def shuffle(x: Tensor) -> np.ndarray:
    """Return the rows in a random order that does not depend on the order they came in."""
    rows = x.detach().float().cpu().contiguous().numpy()
    by_bytes = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel().argsort()
    return rows[np.random.default_rng(0).permutation(by_bytes)].astype(np.float64)


def covariance(rows: np.ndarray) -> np.ndarray:
    return np.atleast_2d(np.cov(rows, rowvar=False))
