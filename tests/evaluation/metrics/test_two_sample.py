"""Each metric against a closed form or an independent library, and what all of them promise."""

import math
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.linalg import sqrtm
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.stats import chi2, norm, wasserstein_distance
from torch import distributed

from riskdiff.errors import InputError
from riskdiff.evaluation.metrics import (
    MMD,
    PRD,
    DetectorAUC,
    Frechet,
    NearTrain,
    ShapeError,
    SlicedWasserstein,
    TrendError,
    Wasserstein,
)

TRAIN = torch.randn(60, 3, generator=torch.Generator().manual_seed(1))
METRICS = [Wasserstein, SlicedWasserstein, Frechet, MMD, PRD, DetectorAUC]
METRICS += [partial(NearTrain, TRAIN)]


def test_wasserstein_matches_scipy_s_best_matching():
    a, b = torch.randn(150, 4), 2 * torch.rand(150, 4)
    cost = cdist(a.numpy(), b.numpy())
    assert Wasserstein().between(a, b) == pytest.approx(cost[linear_sum_assignment(cost)].mean())


def test_wasserstein_of_a_shift_is_its_length():
    a = torch.randn(100, 2)
    assert Wasserstein().between(a, a + torch.tensor([3, 4])) == pytest.approx(5)


def test_sliced_wasserstein_matches_scipy_on_a_line_with_unequal_counts():
    a, b = torch.randn(333, 1), torch.rand(100, 1)
    assert SlicedWasserstein().between(a, b) == pytest.approx(wasserstein_distance(*a.T, *b.T))


def test_sliced_wasserstein_of_a_unit_shift_in_the_plane_is_the_mean_cosine():
    a = torch.randn(100, 2)
    distance = SlicedWasserstein().between(a, a + torch.tensor([1, 0]))
    assert distance == pytest.approx(2 / math.pi, rel=0.07)


def test_frechet_matches_scipy():
    a, b = torch.randn(300, 3) @ torch.randn(3, 3), torch.randn(200, 3) @ torch.randn(3, 3) + 1
    s, t = np.cov(a.T.numpy()), np.cov(b.T.numpy())
    expected = (a.mean(0) - b.mean(0)).square().sum().item() + np.trace(s + t - 2 * sqrtm(s @ t))
    assert Frechet().between(a, b) == pytest.approx(expected, rel=1e-5)


def test_mmd_matches_the_closed_form_for_two_gaussians():
    h2 = 2 * chi2(2).median()
    expected = 2 * h2 / (h2 + 2) * (1 - math.exp(-4 / (2 * (h2 + 2))))
    shifted = torch.randn(2000, 2) + torch.tensor([2, 0])
    assert MMD().between(shifted, torch.randn(2000, 2)) == pytest.approx(expected, rel=0.06)


def test_mmd_is_unbiased_on_few_rows():
    values = [MMD().between(torch.randn(10, 2), torch.randn(10, 2)) for _ in range(200)]
    assert np.mean(values) == pytest.approx(0, abs=0.015)  # The biased estimate gives 0.08.


def test_prd_tells_a_dropped_mode_from_an_invented_one():
    one, two = torch.zeros(100, 1), torch.arange(100.0)[:, None] % 2
    dropped, invented = PRD().between(one, two), PRD().between(two, one)
    assert dropped.precision.max() == pytest.approx(1)
    assert dropped.recall.max() == pytest.approx(0.5)
    assert dropped.f_score(8) == pytest.approx(65 * 0.5 / 64.5, abs=0.005)
    assert dropped.f_score(1 / 8) == pytest.approx(65 * 0.5 / 33, abs=0.005)
    assert invented.f_score(8) == pytest.approx(dropped.f_score(1 / 8))


@pytest.mark.parametrize("shift", [0, 2])
def test_detector_nears_the_bayes_auc(shift):
    auc = DetectorAUC().between(
        torch.randn(1500, 2) + torch.tensor([shift, 0]), torch.randn(1500, 2)
    )
    assert auc == pytest.approx(norm.cdf(shift / math.sqrt(2)), abs=0.03)


def test_detector_sees_a_thin_direction_that_marginals_hide():
    def line(width):
        return torch.randn(600, 1) + width * torch.randn(600, 8)

    assert DetectorAUC().between(line(0.1), line(0.03)) > 0.95


def test_detector_sees_a_missing_spike():
    real = torch.randn(1500, 4)
    real[:750, 0] = 0
    blurred = real[:, :1] + 0.01 * torch.randn(1500, 1)
    # Half of the real rows give themselves away.
    auc = DetectorAUC().between(torch.hstack([blurred, torch.randn(1500, 3)]), real)
    assert auc > 0.75


def test_detector_sees_a_sum_that_is_slightly_off():
    def rows(slack):
        parts = torch.randn(600, 3)
        return torch.hstack([parts, parts.sum(1, keepdim=True) + slack * torch.randn(600, 1)])

    assert DetectorAUC().between(rows(0.005), rows(0)) > 0.95
    assert DetectorAUC().between(rows(0), rows(0)) == pytest.approx(0.5, abs=0.06)


def test_detector_sees_wide_rows_that_are_too_smooth():
    def rows(detail):
        return torch.randn(60, 4) @ modes + detail * torch.randn(60, 150)

    modes = torch.randn(4, 150)
    assert DetectorAUC().between(rows(0), rows(0.3)) > 0.95


def prd_loss(beta):
    return lambda generated, real: 1 - PRD().between(generated, real).f_score(beta)


@pytest.mark.parametrize("cells", [2, 100], ids=["narrow", "wide"])
@pytest.mark.parametrize(
    ("loss", "alike", "apart"),
    [
        (DetectorAUC().between, (0.35, 0.65), 0.98),
        (MMD().between, (-0.04, 0.04), 0.9),
        (prd_loss(8), (0, 0.2), 0.95),
        (prd_loss(1 / 8), (0, 0.2), 0.95),
        (ShapeError().between, (0, 25), 95),
        (TrendError().between, (0, 70), 90),
    ],
    ids=["auc", "mmd", "f8", "f1_8", "shape", "trend"],
)
def test_a_bounded_metric_tells_like_sets_from_distant_ones(loss, alike, apart, cells):
    generated, real = torch.randn(2, 60, cells)
    assert alike[0] <= loss(generated, real) <= alike[1]
    assert loss(generated + 6, real) >= apart


@pytest.mark.parametrize("cells", [2, 100], ids=["narrow", "wide"])
def test_a_distance_grows_by_the_shift_between_two_sets(cells):
    generated, real = torch.randn(2, 60, cells)
    length, mean_cosine = 6 * cells**0.5, math.sqrt(2 / math.pi / cells)
    for make, expected in [
        (Wasserstein, length),
        (SlicedWasserstein, length * mean_cosine),
        (Frechet, length**2),
    ]:
        assert make().between(generated, real) < 0.25 * expected
        assert make().between(generated + 6, real) == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("cells", [2, 300], ids=["narrow", "wide"])
def test_near_train_tells_copies_from_new_rows(cells):
    train, unseen, new = torch.randn(3, 200, cells)
    assert NearTrain(train).between(new, unseen) == pytest.approx(0.5, abs=0.12)
    assert NearTrain(train).between(train, unseen) == 1


def test_near_train_rises_with_copying_alone():
    train, unseen = torch.randn(2000, 4), torch.randn(1000, 4)
    assert NearTrain(train).between(torch.randn(2000, 4), unseen) == pytest.approx(0.5, abs=0.04)
    assert NearTrain(train).between(train, unseen) == pytest.approx(0.75, abs=0.03)


def test_near_train_counts_a_tie_as_half():
    rows = torch.eye(3).repeat(10, 1)
    assert NearTrain(rows).between(rows, rows) == 0.5


@pytest.mark.parametrize("make", METRICS)
def test_batches_order_and_earlier_use_do_not_matter(make):
    generated, real = torch.randn(70, 3) + 0.5, torch.randn(50, 3)
    metric = make()
    metric.max_rows = 40
    metric.update(torch.randn(30, 5), real=True)
    metric.reset()
    for rows, is_real in ((generated, False), (real, True)):
        for batch in rows.flip(0).split(16):
            metric.update(batch, real=is_real)
    np.testing.assert_allclose(metric.compute(), metric.between(generated, real))


@pytest.mark.parametrize("make", METRICS)
def test_constant_cells_give_finite_values(make):
    assert np.isfinite(make().between(torch.ones(30, 3), torch.ones(30, 3))).all()


@pytest.mark.parametrize("make", METRICS)
def test_a_missing_set_is_named(make):
    metric = make()
    metric.update(torch.randn(30, 3), real=False)
    with pytest.raises(InputError, match="30 generated and 0 real"):
        metric.compute()


def test_two_processes_with_unequal_shares_agree_with_one(tmp_path):
    ranks = [subprocess.Popen([sys.executable, __file__, str(rank), tmp_path]) for rank in (0, 1)]
    try:
        assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


def check_as_rank(rank, folder):
    distributed.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=2)
    torch.manual_seed(0)
    generated, real = torch.randn(70, 3) + 0.5, torch.randn(50, 3)
    for make in METRICS:
        metric = make()
        metric.update(generated.tensor_split([25])[rank], real=False)
        if rank == 1:
            metric.update(real, real=True)
        np.testing.assert_allclose(metric.compute(), make().between(generated, real))
    distributed.destroy_process_group()


if __name__ == "__main__":
    check_as_rank(int(sys.argv[1]), Path(sys.argv[2]))
