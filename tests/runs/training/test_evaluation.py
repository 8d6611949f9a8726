import numpy as np
import pandas as pd
import pytest
import torch

from riskdiff.data.benchmark import BenchmarkData
from riskdiff.data.corruption import Missing, RowNoise
from riskdiff.data.datamodule import RiskData, Splits
from riskdiff.data.imputers import knn
from riskdiff.data.mixture import Mixture
from riskdiff.errors import DivergedError
from riskdiff.evaluation.scoring import evaluate
from riskdiff.observation.noise import Cauchy, Gaussian

NAME = r"$\broken{ <b>"


class Lines(BenchmarkData):
    def load(self):
        rng = np.random.default_rng(0)
        x = rng.normal(50, 10, 600)
        kind = np.where(x > 50, r"$\high{$", "low")
        return pd.DataFrame({NAME + "$": x, "y": x + rng.normal(0, 1, 600), "kind": kind})


class WithoutCleanRows(RiskData):
    def __init__(self, held_out):
        super().__init__()
        self.held_out = held_out

    def split(self):
        splits = Lines(Missing(0.1)).splits
        none, held_out, train = map(splits.train.take, np.s_[:0, : self.held_out, 150:])
        return Splits(splits.codec, train, none, held_out)

    def impute(self, rows):
        return knn.impute(rows, self.splits.train, self.splits.codec.layout)


class Replays:
    """Stands in for a trained method whose samples are known."""

    noise = Gaussian()

    def __init__(self, x):
        self.x = x

    def sample(self, sampler, n):
        return self.x[torch.arange(n) % len(self.x)]


def score(x, data, folder):
    return evaluate(Replays(x), data, None, folder, samples=len(x), seed=0)


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    data, folder = Lines(Missing(0.1)), tmp_path_factory.mktemp("run")
    return score(data.splits.clean_train.x, data, folder), data, folder


def test_clean_rows_score_their_floor_and_are_seen_to_be_copies(copied):
    scores, _, _ = copied
    for metric in ("wasserstein", "sliced_wasserstein", "frechet", "mmd", "auc", "f8", "f1_8"):
        assert scores[metric] == pytest.approx(scores[f"floor_{metric}"], abs=0.07)
    assert scores["near_train"] > 0.63
    assert scores["floor_near_train"] == pytest.approx(0.5, abs=0.15)
    assert all(type(value) is float for value in scores.values())


def test_samples_are_written_in_the_data_s_own_units_with_figures(copied):
    _, data, folder = copied
    samples = pd.read_csv(folder / "samples.csv")
    assert list(samples) == list(data.load())
    assert samples.y.mean() == pytest.approx(data.tables.clean_train.y.mean(), abs=0.1)
    assert {path.stem for path in folder.glob("figures/*.png")} == {"samples", "marginals", "prd"}
    assert pd.read_csv(folder / "projection.csv").notna().all(axis=None)


def test_noisy_rows_score_badly_on_a_scale_that_the_corruption_does_not_move(copied, tmp_path):
    data = Lines(RowNoise(noise=Cauchy(), share=0.9, level=1))
    scores = score(data.splits.train.x, data, tmp_path)
    assert scores["auc"] > 0.85
    assert scores["wasserstein"] > 2 * scores["floor_wasserstein"]
    floors = {name: value for name, value in scores.items() if name.startswith("floor_")}
    assert floors.items() <= copied[0].items()


def test_private_data_leave_no_real_row_and_a_data_set_adds_its_own_metrics(tmp_path):
    data = Mixture(rows=200, private=True)
    origin = data.splits.codec.encode(pd.DataFrame({"x": np.zeros(50), "y": 0.0}))
    scores = score(origin.x, data, tmp_path)
    assert {path.name for path in tmp_path.rglob("*.*")} == {"samples.csv", "prd.csv", "prd.png"}
    assert scores["outside"] == 1 and scores["floor_outside"] < 0.05


def test_held_out_rows_with_gaps_are_imputed(tmp_path):
    data = WithoutCleanRows(held_out=150)
    scores = score(data.imputed_train.x, data, tmp_path)
    assert scores["wasserstein"] == pytest.approx(scores["floor_wasserstein"])
    assert np.isfinite(list(scores.values())).all()


def test_dates_written_as_text_are_measured_and_ids_are_left_out(tmp_path):
    class Visits(BenchmarkData):
        def load(self):
            days = pd.date_range("2020-01-01", periods=200).strftime("%d.%m.%Y")
            return pd.DataFrame({"visit_id": range(200), "day": days})

    data = Visits(Missing(0.1))
    earliest = data.splits.clean_train.x.min().expand(50, 1)
    # A uniform column's mean lies √3 deviations from its end.
    assert score(earliest, data, tmp_path)["wasserstein"] == pytest.approx(3**0.5, abs=0.3)


def test_without_held_out_rows_only_samples_are_written(tmp_path):
    data = WithoutCleanRows(held_out=0)
    assert score(data.imputed_train.x, data, tmp_path) == {}
    assert [path.name for path in tmp_path.iterdir()] == ["samples.csv"]


def test_samples_that_are_not_finite_write_nothing(tmp_path):
    with pytest.raises(DivergedError):
        score(torch.full((50, 2), torch.nan), Mixture(rows=200), tmp_path)
    assert not list(tmp_path.iterdir())
