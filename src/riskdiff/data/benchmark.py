"""A clean table, damaged on purpose so that the truth is known."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from riskdiff.data.corruption import Corruption
from riskdiff.data.datamodule import RiskData, Splits, Tables
from riskdiff.data.error_model import ErrorModel
from riskdiff.data.imputers import knn
from riskdiff.errors import InputError
from riskdiff.observation.batch import Batch
from riskdiff.seeds import seeded
from riskdiff.tables.error_bars import passing
from riskdiff.tables.structured import StructuredCodec
from riskdiff.tables.table_codec import TableCodec

TRAIN_SHARE = 0.65
VALIDATION_SHARE = 0.1
MIN_ROWS = 40
SHOWN_ROWS = 1500


class BenchmarkData(RiskData):
    """Splits a clean table by row and damages all but the reference. A subclass writes `load`."""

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
        """Its validation rows are the clean ones, which serve a floor alone."""
        with seeded(self.seed, "load"):
            table = self.load()
        self._check(table)
        with seeded(self.seed, "split"):
            table = table.iloc[torch.randperm(len(table)).numpy()]
        a, b = round(TRAIN_SHARE * len(table)), round((TRAIN_SHARE + VALIDATION_SHARE) * len(table))
        clean, validation, reference = (
            table.iloc[part].reset_index(drop=True) for part in np.s_[:a, a:b, b:]
        )
        return Tables(self._damaged(clean, "corruption"), clean, validation, reference)

    def split(self) -> Splits:
        tables, corruption = self.tables, self.corruption
        stated = corruption.options_for(tables.train) if isinstance(corruption, Corruption) else {}
        errors = ErrorModel(**stated or getattr(corruption, "options", {}))
        self._train, schema = errors.arrange(tables.train, None)
        validation = self._damaged(tables.validation, "validation")
        validation, _ = errors.arrange(validation[passing(validation, schema.columns)], schema)
        with seeded(self.seed, "errors"):
            mended, schema = errors.learn(self._train, schema)
        codec = (
            StructuredCodec.fit(mended, schema, errors.noise)
            if self.structured
            else TableCodec.fit(mended, schema)
        )

        def exact(clean: pd.DataFrame) -> Batch:
            rows = codec.encode(clean)
            return Batch(rows.x, rows.risk.where(rows.gaps, 0))

        damaged, clean = (self._train, validation), (tables.reference, tables.clean_train)
        return Splits(codec, *map(codec.encode, damaged), *map(exact, clean))

    def impute(self, rows: Batch) -> Batch:
        return knn.impute(rows, self.splits.train, self.splits.codec.layout)

    def complete_tables(self, most: int) -> Tables:
        """The damaged rows are only drawn. Decoding them would round them and clip them."""
        guesses = self.splits.codec.decode(self.impute(self.splits.train.take(slice(SHOWN_ROWS))).x)
        shown = self._train[guesses.columns].head(SHOWN_ROWS).reset_index(drop=True).fillna(guesses)
        return self.tables._replace(train=shown)

    def _damaged(self, clean: pd.DataFrame, stream: str) -> pd.DataFrame:
        with seeded(self.seed, stream):
            return self.corruption(clean) if self.corruption else clean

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
