import math

import numpy as np
import pandas as pd
import pytest
import torch
from hydra.utils import instantiate
from scipy import stats

from riskdiff.data.benchmark import BenchmarkData
from riskdiff.data.corruption import CellNoise, Missing
from riskdiff.data.error_model import ErrorModel
from riskdiff.data.mixture import Mixture
from riskdiff.errors import InputError
from riskdiff.observation.noise import Gaussian
from riskdiff.runs import config
from riskdiff.runs.config.locator import CONF


class Given(BenchmarkData):
    def __init__(self, table, **options):
        super().__init__(**options)
        self.table = table

    def load(self):
        return self.table


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"a": rng.normal(size=400), "kind": rng.choice(["p", "q", "r"], 400)})


def build(*overrides):
    return instantiate(config.compose(list(overrides)).data)


def test_splits_partition_the_table_and_only_the_reference_stays_clean(table):
    data = Given(table, corruption=Missing(0.2))
    parts = data.tables.clean_train, data.tables.validation, data.tables.reference
    assert [len(part) for part in parts] == [260, 40, 100]
    assert sorted(pd.concat(parts).a) == sorted(table.a)
    assert data.splits.train.gaps.float().mean() == pytest.approx(0.2, abs=0.05)
    assert data.splits.validation.gaps.float().mean() == pytest.approx(0.2, abs=0.1)
    assert not data.splits.reference.risk.any()
    x, risk = next(iter(data.train_dataloader()))
    assert x.isfinite().all() and risk.isfinite().all() and risk.any()


def test_the_seed_alone_decides_the_split_and_the_caller_s_stream_is_untouched(table):
    state = torch.get_rng_state()
    noisy = Given(table, corruption=CellNoise(noise=Gaussian(), share=0.5, level=1)).tables
    assert noisy.reference.equals(Given(table, corruption=Missing(0.2)).tables.reference)
    assert not noisy.reference.equals(Given(table, seed=1).tables.reference)
    assert torch.equal(torch.get_rng_state(), state)


def test_held_out_rows_do_not_reach_the_codec(table):
    data = Given(table)
    moved = table.assign(a=table.a.mask(table.a.isin(data.tables.reference.a), 1e6))
    assert Given(moved).splits.codec.state() == data.splits.codec.state()


def test_a_level_that_only_held_out_rows_have_is_no_obstacle(table):
    rare = table.a == Given(table).tables.reference.a[0]
    data = Given(table.assign(kind=table.kind.mask(rare, "rare")))
    assert data.splits.reference.rows == 100


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.head(10), "10 rows"),
        (lambda table: table.assign(a=table.a.where(table.a > 0)), "column 'a'"),
        (lambda table: table.assign(a=np.inf), "column 'a'"),
        (lambda table: table.to_numpy(), "DataFrame"),
    ],
)
def test_an_unusable_table_is_refused(table, spoil, message):
    with pytest.raises(InputError, match=message):
        Given(spoil(table)).split()


@pytest.mark.parametrize(
    ("overrides", "law"),
    [
        ([], "norm"),
        (["noise=cauchy"], "cauchy"),
        (["noise=cauchy", "corruption.noise=laplace"], "laplace"),
    ],
)
def test_the_mixture_follows_the_paper_s_protocol(overrides, law):
    train, clean, *_ = build("data=mixture", *overrides).tables
    hit, upper_right = train.x_err > 0, (clean > 0).all(axis=1)
    assert len(train) > 10_000 and upper_right.mean() == pytest.approx(0.25, abs=0.01)
    assert hit[upper_right].mean() == pytest.approx(0.95, abs=0.015)
    assert hit[~upper_right].mean() == pytest.approx(0.2, abs=0.015)
    assert set(train.y_err) == {0, 1}
    assert stats.kstest((train.x - clean.x)[hit], law).pvalue > 0.001


def test_the_mixture_s_own_metrics():
    data = Mixture()
    assert data.extra_metrics(data.load())["outside"] == pytest.approx(math.exp(-4.5), abs=0.003)
    samples = pd.DataFrame({"x": [4, 5.4, -4, 5.2], "y": [4, 4, 4, 5.2]})
    assert data.extra_metrics(samples) == pytest.approx(
        {
            "outside": 1 / 4,
            "share_upper_right": 2 / 3,
            "share_upper_left": 1 / 3,
            "share_lower_left": 0,
            "share_lower_right": 0,
        }
    )


@pytest.mark.parametrize("corruption", ["none", "missing", "missing30", "rows", "cells", "all"])
def test_every_corruption_composes_with_an_injected_family(corruption):
    data = build("data=breast_cancer", f"corruption={corruption}", "corruption.noise=student_t")
    assert bool(data.splits.train.risk.any()) == (corruption != "none")
    assert bool(data.splits.train.gaps.any()) == corruption.startswith("missing")


OF_TABLES = [f.stem for f in (CONF / "corruption").iterdir() if b"array_" not in f.read_bytes()]


@pytest.mark.parametrize("name", sorted(OF_TABLES))
def test_validation_rows_are_damaged_as_the_training_rows_are(name, monkeypatch):
    monkeypatch.setattr(ErrorModel, "learn", lambda _, *unchanged: unchanged)  # It is slow.
    splits = build("data=mixture", "data.rows=600", f"corruption={name}").splits
    shares = [
        torch.stack([(rows.risk == 0).float().mean(), rows.gaps.float().mean()])
        for rows in (splits.train, splits.validation)
    ]
    torch.testing.assert_close(*shares, atol=0.15, rtol=0)
    assert [kind.name for kind in splits.validation.kinds] == [k.name for k in splits.train.kinds]
    assert (splits.validation.weight is None) == (splits.train.weight is None)


@pytest.mark.parametrize(
    ("name", "rows", "columns", "numbers"),
    [
        ("abalone", 4177, 9, 8),
        ("telemonitoring", 5875, 21, 20),
        ("mushroom", 8124, 23, 0),
        ("adult", 32561, 15, 6),
        ("shoppers", 12330, 18, 10),
        ("magic", 19020, 11, 10),
    ],
)
def test_the_uci_tables_are_read_whole(data_root, name, rows, columns, numbers):
    data = build(f"data={name}", f"data.root={data_root}")
    table = data.load()
    assert table.shape == (rows, columns) and table.select_dtypes("number").shape[1] == numbers
    assert data.tables.train.isna().mean(axis=None) == pytest.approx(0.05, abs=0.005)
    assert list(data.complete_tables(10).train) == list(table) and data.utility_target in table


def test_a_file_that_is_not_the_published_one_is_used_with_a_warning(tmp_path, caplog):
    (tmp_path / "uci").mkdir()
    (tmp_path / "uci/abalone.data").write_text("M,0.4,0.3,0.1,0.5,0.2,0.1,0.15,15\n" * 3)
    assert len(build("data=abalone", f"data.root={tmp_path}").load()) == 3
    assert "differs from" in caplog.text


def test_a_wrong_file_is_named(tmp_path):
    (tmp_path / "uci").mkdir()
    (tmp_path / "uci/abalone.data").write_text("M,not,the,table\n")
    with pytest.raises(InputError, match=r"abalone\.data cannot be read"):
        build("data=abalone", f"data.root={tmp_path}").load()
