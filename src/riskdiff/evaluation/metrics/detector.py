"""How well a classifier tells generated rows from real ones."""

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from torch import Tensor

from riskdiff.evaluation.metrics.base import TwoSampleMetric, covariance


class DetectorAUC(TwoSampleMetric[Tensor]):
    """The cross-validated AUC of boosted trees, for cells of about unit scale. Chance is 0.5."""

    higher_is_better = False
    min_rows = 10
    max_rows = 3000
    folds = 3
    jitter = 0.02
    """Without it, the trees would win on how values are rounded."""

    def compare(self, generated: np.ndarray, real: np.ndarray) -> Tensor:
        rows = np.concatenate([generated, real])
        is_real = np.repeat([False, True], [len(generated), len(real)])
        rows += np.random.default_rng(0).normal(0, self.jitter, rows.shape)
        scores = []
        for learn, test in StratifiedKFold(self.folds).split(rows, is_real):
            # Trees cut along axes, and a thin direction of the real rows is where fakes show.
            # The axes come from the fold's own rows: test rows would look thinner along theirs.
            _, axes = np.linalg.eigh(covariance(rows[learn][is_real[learn]]))
            trees = HistGradientBoostingClassifier(
                max_iter=60,
                learning_rate=0.15,
                max_leaf_nodes=16,
                max_bins=63,
                min_samples_leaf=min(20, len(learn) // 10 + 1),
                early_stopping=False,
                random_state=0,
            ).fit(rows[learn] @ axes, is_real[learn])
            scores.append(roc_auc_score(is_real[test], trees.decision_function(rows[test] @ axes)))
        return torch.tensor(np.mean(scores))
