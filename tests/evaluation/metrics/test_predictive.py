import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import zscore

from riskdiff.data import corruption
from riskdiff.data.benchmark import BenchmarkData
from riskdiff.evaluation.metrics.predictive import BLURS, predictive_score
from riskdiff.observation.batch import Batch
from riskdiff.observation.noise import Cauchy, Gaussian
from riskdiff.tables.table_codec import TableCodec


def population(rows, width=1.0, tie=0.9, seed=0):
    x, y = zscore(np.random.default_rng(seed).standard_normal((2, rows)), axis=1)
    return width * pd.DataFrame({"x": x, "y": tie * x + math.sqrt(1 - tie**2) * y})


class Given(BenchmarkData):
    def __init__(self, table, damage):
        super().__init__(damage)
        self.table = table

    def load(self):
        return self.table


def score(data, samples, noise=Gaussian()):  # noqa: B008
    codec = data.splits.codec
    return predictive_score(codec.encode(samples).x, data.splits.validation, codec, noise)


def test_it_is_the_entropy_of_a_gaussian_with_its_noise_and_blur():
    codec = TableCodec.fit(population(50))
    rows = Batch(math.hypot(1, 0.5) * torch.randn(1200, 2), torch.full((1200, 2), 0.5))
    entropy = np.log(2 * np.pi * np.e * (1.25 + np.square(BLURS))).mean() / 2
    found = predictive_score(torch.randn(1000, 2), rows, codec, Gaussian())
    assert found == pytest.approx(entropy, abs=0.04)


NOISE = {"share": 0.7, "level": 0.7, "noise": Gaussian()}


@pytest.mark.parametrize(
    "damage",
    [
        corruption.Missing(0.3),
        corruption.CellNoise(**NOISE),
        corruption.CellNoise(**NOISE | {"noise": Cauchy()}),
        corruption.CorrelatedNoise(**NOISE | {"share": 1}, correlation=-0.9),
        corruption.DetectionLimits(0.4),
        corruption.Selection(0.1),
        corruption.Threshold(**NOISE | {"share": 1, "level": 0.3}, lost=0.3),
    ],
    ids=["gaps", "gaussian", "cauchy", "correlated", "limits", "selected", "cut"],
)
def test_the_clean_population_beats_the_damaged_rows_and_its_own_neighbours(damage):
    data, noise = Given(population(5000), damage), damage.noise or Gaussian()
    rivals = [population(300, **change, seed=1) for change in ({"width": 0.7}, {"tie": 0.5})]
    rivals += [population(300, width=1.4, seed=1)]
    if not isinstance(damage, corruption.Missing):
        rivals.append(data.tables.train[["x", "y"]].head(300))
    best = score(data, population(300, seed=1), noise)
    scores = [score(data, rival, noise) for rival in rivals]
    assert best < min(scores), scores


def test_smooth_samples_do_not_win_in_many_dimensions():
    codec = TableCodec.fit(pd.DataFrame(torch.randn(50, 60).numpy()))
    rows, samples = Batch.exact(torch.randn(100, 60)), torch.randn(1000, 60)
    narrow, right = (predictive_score(s * samples, rows, codec, Gaussian()) for s in (0.7, 1))
    assert right < narrow


def test_it_sees_levels_and_does_not_depend_on_a_methods_codec():
    def table(seed):
        rows = population(600, seed=seed).round(2)
        return rows.assign(y=rows.y.clip(lower=0), kind=pd.cut(rows.x, [-9, -1, 1, 9]).astype(str))

    plain, structured = (Given(table(0), corruption.CellNoise(**NOISE)) for _ in range(2))
    structured.structured = True
    assert plain.splits.codec.layout.cells != structured.splits.codec.layout.cells
    assert score(plain, table(1)) == pytest.approx(score(structured, table(1)))
    assert score(plain, table(1)) < score(plain, table(1).assign(kind=table(2).kind)) - 0.05
