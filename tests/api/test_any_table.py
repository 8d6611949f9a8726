"""What holds for every table that `fit` accepts, on generated tables of every kind of column."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import riskdiff
from riskdiff.columns import cells, dates
from riskdiff.tables.reader import read_table
from riskdiff.tables.writer import write_table

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]


def times(rng, n, unit="s"):
    seconds = pd.to_timedelta(rng.integers(0, 10**8, n), "s")
    return (pd.Timestamp("2019-03-01") + seconds).floor(unit)


def zoned(rng, n):
    return times(rng, n).tz_localize("UTC").tz_convert("America/New_York")


COLUMNS = {
    "real": lambda rng, n: rng.normal(size=n),
    "rounded": lambda rng, n: rng.normal(50, 9, n).round(1),
    "float32": lambda rng, n: rng.normal(size=n).astype("float32"),
    "skewed": lambda rng, n: rng.lognormal(0, 4, n),
    "huge": lambda rng, n: 10 ** rng.uniform(295, 305, n),
    "one huge": lambda rng, n: np.r_[1e300, rng.normal(size=n - 1)],
    "tiny": lambda rng, n: 1e-200 * rng.normal(size=n),
    "far from 0": lambda rng, n: 2_459_000 + rng.random(n).round(6),
    "many zeros": lambda rng, n: rng.lognormal(size=n).round(2) * (rng.random(n) < 0.4),
    "constant": lambda rng, n: np.full(n, 2.5),
    "count": lambda rng, n: rng.poisson(3, n),
    "steps": lambda rng, n: 500 * rng.integers(-20, 20, n),
    "byte": lambda rng, n: pd.array(rng.integers(0, 256, n), dtype="UInt8"),
    "Arrow number": lambda rng, n: pd.array(rng.normal(size=n), dtype="float64[pyarrow]"),
    "Decimal": lambda rng, n: [Decimal(int(cents)) / 100 for cents in rng.integers(0, 999, n)],
    "money": lambda rng, n: [f"${x:,.2f}" for x in rng.uniform(1, 5000, n)],
    "level": lambda rng, n: rng.choice(["a", "NA", "=1", "é", "東京"], n),
    "one level": lambda rng, n: ["only"] * n,
    "many levels": lambda rng, n: [f"t{i}" for i in rng.integers(0, n // 3, n)],
    "Categorical": lambda rng, n: pd.Categorical(rng.choice([1, 5], n), [1, 3, 5], ordered=True),
    "code": lambda rng, n: rng.choice(["007.1", "038.9", "250.00"], n),
    "long number": lambda rng, n: pd.array(10**18 + rng.integers(1, 4, n), dtype="Int64"),
    "answer": lambda rng, n: rng.choice(["0", "1", "2+"], n),
    "boolean": lambda rng, n: rng.random(n) < 0.3,
    "yes or no": lambda rng, n: rng.choice(["Yes", "No"], n),
    "timestamp": times,
    "zoned": zoned,
    "Arrow time": lambda rng, n: pd.Series(zoned(rng, n)).convert_dtypes(dtype_backend="pyarrow"),
    "date": lambda rng, n: times(rng, n).date,
    "spelt date": lambda rng, n: times(rng, n).strftime("%d-%b-%y"),
    "date in digits": lambda rng, n: times(rng, n).strftime("%Y%m%d").astype(int),
    "offset": lambda rng, n: [time.isoformat() for time in zoned(rng, n)],
    "duration": lambda rng, n: pd.to_timedelta(rng.integers(1, 5, n), "D"),
    "row_id": lambda rng, n: [f"K{i}" for i in range(n)],
    "empty": lambda rng, n: np.full(n, np.nan),
}
NOISY = ("real", "rounded", "skewed", "count", "many zeros", "timestamp")
TABLES = 6


def generated(seed):
    """Each run of `TABLES` seeds has every kind of column once."""
    kinds = np.random.default_rng(seed // TABLES).permutation(list(COLUMNS))
    rng = np.random.default_rng(seed)
    n, table = rng.choice([30, 150]), pd.DataFrame()
    for kind in map(str, kinds[seed % TABLES :: TABLES]):
        column, gaps = pd.Series(COLUMNS[kind](rng, n)), rng.random(n) < rng.choice([0, 0.2])
        table[kind] = column.mask(gaps) if gaps.any() else column
        if kind in NOISY and rng.random() < 0.7:
            table[f"{kind}_err"] = 0.3 * (rng.random(n) < 0.5)
    return table


def meaning(series, column):
    """Return what the cells say, however they are typed."""
    if column.kind == "date":
        return pd.Series(dates.read(series, column))
    if column.kind in ("real", "integer"):
        return pd.Series(cells.numbers(series))
    return cells.labels(series).reset_index(drop=True)


@pytest.mark.parametrize("seed", range(TABLES))
def test_samples_are_valid_and_exact_cells_stay(seed, tiny, tmp_path, no_report):
    table = source = generated(seed)
    if seed % 3 == 2:
        write_table([table], source := tmp_path / f"table.{['csv', 'xlsx'][seed // 3 % 2]}")
        table = read_table(source).reset_index(drop=True)
    untouched = table.copy()
    overrides = tiny if seed % 2 else ["method=xd", "method.max_components=2"]
    model = riskdiff.fit(source, overrides=overrides, seed=seed)
    schema = model._saved.codec.schema

    samples = model.sample(60)
    assert list(samples) == [column.name for column in schema.modelled]
    for column in schema.modelled:
        made, seen = meaning(samples[column.name], column), meaning(table[column.name], column)
        assert made.notna().all(), column
        if column.kind in ("category", "boolean"):
            assert made.isin(seen).all(), column
        elif not column.risk and column.kind == "date":
            assert made.between(seen.min(), seen.max()).all(), column
        elif not column.risk:  # A tail may go on past the range, but not across zero.
            assert made.between(seen.min(), seen.max()).mean() > 0.5, column
            assert seen.min() < 0 or made.min() >= 0, column
        assert column.kind != "integer" or not (made % 1).any(), column
        if table[column.name].dtype.kind in "biufM":
            assert samples[column.name].dtype == table[column.name].dtype, column

    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(riskdiff.load(tmp_path / "model").sample(60), samples)
    for suffix in ("csv", "parquet", "xlsx", "ecsv"):
        assert write_table([samples, samples], tmp_path / f"samples.{suffix}") == 120

    for result in (model.denoise(source), model.denoise(source, draws=1)):
        for column in schema.columns:
            after, before = (
                meaning(result[column.name], column),
                meaning(table[column.name], column),
            )
            exact = before.notna()
            if column.risk:
                exact &= cells.numbers(table[column.risk[0]]) == 0
            assert list(after[exact]) == list(before[exact]), column
            assert column.kind == "ignore" or after.notna().all(), column
    pd.testing.assert_frame_equal(table, untouched)
