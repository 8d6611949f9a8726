"""Whether a model copies its training rows."""

from typing import Any

import numpy as np
import torch
from sklearn.metrics import pairwise_distances_argmin_min
from torch import Tensor

from riskdiff.evaluation.metrics.two_sample import TwoSampleMetric, shuffle


class NearTrain(TwoSampleMetric[Tensor]):
    """The share of generated rows nearer to a training row than to any of as many unseen rows.

    The real rows are the unseen ones, and a tie counts half. A model that copies nothing scores
    0.5. With m unseen and n > m training rows, plain copies score about 0.5 + m / 2n.
    """

    max_rows = 5000

    def __init__(self, train: Tensor, **options: Any) -> None:
        super().__init__(**options)
        self.seen = shuffle(train)[: self.max_rows]

    def compare(self, generated: np.ndarray, real: np.ndarray) -> Tensor:
        rows = min(len(self.seen), len(real))
        _, to_seen = pairwise_distances_argmin_min(generated, self.seen[:rows])
        _, to_unseen = pairwise_distances_argmin_min(generated, real[:rows])
        tied = np.isclose(to_seen, to_unseen, atol=1e-6)
        return torch.tensor(np.where(tied, 0.5, to_seen < to_unseen).mean())
