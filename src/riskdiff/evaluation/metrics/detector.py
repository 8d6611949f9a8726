"""How well a classifier tells generated rows from real ones."""

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from torch import Tensor

from riskdiff.evaluation.metrics.two_sample import TwoSampleMetric, covariance


class DetectorAUC(TwoSampleMetric[Tensor]):
    """The cross-validated AUC of boosted trees, which see the cells as written. Chance is 0.5.

    Trees cut along axes and are slow to see a slanted relation, so they are also shown the rows
    along the real ones' principal axes.
    """

    higher_is_better = False
    min_rows = 10
    folds = 3

    def compare(self, generated: np.ndarray, real: np.ndarray) -> Tensor:
        """In sets of one size, the rows at one place fall into the same fold."""
        rows = np.concatenate([generated, real])
        is_real = np.repeat([False, True], [len(generated), len(real)])
        numbers = rows[:, [len(np.unique(cells)) > 2 for cells in rows.T]]
        scores = []
        for learn, test in StratifiedKFold(self.folds).split(rows, is_real):
            views = rows
            if numbers.shape[1] > 1:
                # From the fold's own rows: test rows would look thinner along their own axes.
                _, axes = np.linalg.eigh(covariance(numbers[learn][is_real[learn]]))
                views = np.hstack([rows, numbers @ axes])
            trees = HistGradientBoostingClassifier(
                max_iter=60,
                learning_rate=0.15,
                max_leaf_nodes=16,
                min_samples_leaf=min(20, len(learn) // 10 + 1),
                early_stopping=False,
                random_state=0,
            ).fit(views[learn], is_real[learn])
            scores.append(roc_auc_score(is_real[test], trees.decision_function(views[test])))
        return torch.tensor(np.mean(scores))
