"""How well a classifier tells generated rows from real ones."""

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from torch import Tensor

from riskdiff.evaluation.metrics.two_sample import TwoSampleMetric


class DetectorAUC(TwoSampleMetric[Tensor]):
    """The cross-validated AUC of boosted trees, which see the cells as written. Chance is 0.5.

    Trees cut along axes and are slow to see a slanted relation, so they are also shown the rows
    along their principal axes.
    """

    higher_is_better = False
    min_rows = 10
    folds = 3

    def compare(self, generated: np.ndarray, real: np.ndarray) -> Tensor:
        """In sets of one size, the rows at one place fall into the same fold."""
        rows = np.concatenate([generated, real])
        is_real = np.repeat([False, True], [len(generated), len(real)])
        numbers = rows[:, [len(np.unique(cells)) > 2 for cells in rows.T]]
        views = np.hstack([rows, _along_axes(numbers)]) if numbers.shape[1] > 1 else rows
        scores = []
        for learn, test in StratifiedKFold(self.folds).split(rows, is_real):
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


def _along_axes(rows: np.ndarray) -> np.ndarray:
    """The axes are those of all the rows, whatever their set or fold.

    Rows lie flat along axes that were fitted to them, so the trees would learn which rows those
    were. With more cells than rows, that is all they would learn.
    """
    left, sizes, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    return np.asarray((left * sizes)[:, sizes > 1e-10 * sizes[0]])
