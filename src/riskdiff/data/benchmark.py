"""A clean table, damaged on purpose so that the truth is known."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from riskdiff.data.base import RiskData, Splits, Tables
from riskdiff.data.corruption import Corruption
from riskdiff.data.imputers import knn
from riskdiff.errors import InputError
from riskdiff.observation.batch import Batch
from riskdiff.seeds import seeded
from riskdiff.tables.codec import TableCodec
from riskdiff.tables.structured import StructuredCodec

TRAIN_SHARE = 0.65
VALIDATION_SHARE = 0.1
MIN_ROWS = 40
SHOWN_ROWS = 1500


class BenchmarkData(RiskData):
    """Splits a clean table by row and damages the training part. A subclass writes `load`."""

    def __init__(
        self,
        corruption: Corruption | None = None,
        batch_size: int = 512,
        seed: int = 0,
        private: bool = False,
    ) -> None:
        super().__init__(batch_size, seed)
        self.corruption = corruption
        self.private = private or self.private

    @abstractmethod
    def load(self) -> pd.DataFrame:
        """Return a complete table. Columns of a numeric dtype are numbers, the rest categories."""

    @cached_property
    def tables(self) -> Tables:
        with seeded(self.seed, "load"):
            table = self.load()
        self._check(table)
        with seeded(self.seed, "split"):
            table = table.iloc[torch.randperm(len(table)).numpy()]
        a, b = round(TRAIN_SHARE * len(table)), round((TRAIN_SHARE + VALIDATION_SHARE) * len(table))
        clean, validation, reference = (
            table.iloc[part].reset_index(drop=True) for part in np.s_[:a, a:b, b:]
        )
        with seeded(self.seed, "corruption"):
            damaged = self.corruption(clean) if self.corruption else clean
        return Tables(damaged, clean, validation, reference)

    def split(self) -> Splits:
        tables = self.tables
        codec = (StructuredCodec if self.structured else TableCodec).fit(tables.train)
        return Splits(
            codec,
            train=codec.encode(tables.train),
            validation=codec.encode(tables.validation),
            reference=codec.encode(tables.reference),
            clean_train=codec.encode(tables.clean_train),
        )

    def impute(self, rows: Batch) -> Batch:
        return knn.impute(rows, self.splits.train, self.splits.codec.layout)

    def complete_tables(self, most: int) -> Tables:
        """The damaged rows are only drawn. Decoding them would round them and clip them."""
        guesses = self.splits.codec.decode(self.impute(self.splits.train.take(slice(SHOWN_ROWS))).x)
        shown = self.tables.train.head(SHOWN_ROWS)[guesses.columns].fillna(guesses)
        return self.tables._replace(train=shown)

    def _check(self, table: pd.DataFrame) -> None:
        source = f"{type(self).__name__}.load()"
        if not isinstance(table, pd.DataFrame):
            raise InputError(f"{source} must return a DataFrame, not {type(table).__name__}.")
        if len(table) < MIN_ROWS:
            raise InputError(f"{source} gave {len(table)} rows. A benchmark needs {MIN_ROWS}.")
        for name, column in table.items():
            if column.isna().any() or column.isin([np.inf, -np.inf]).any():
                raise InputError(
                    f"{source} gave empty or infinite cells in column {name!r}. A benchmark needs "
                    "a clean table: drop those rows, or use data=table, which takes gaps."
                )
