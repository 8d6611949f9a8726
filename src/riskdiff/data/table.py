"""A user's own table, with its gaps and error bars as they are."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from riskdiff.columns import cells
from riskdiff.columns.column_codec import Readings
from riskdiff.columns.schema import MEASURED, Column, Name, Schema, find
from riskdiff.columns.sizes import FEWEST_ROWS
from riskdiff.data.datamodule import Splits
from riskdiff.data.error_model import ErrorModel
from riskdiff.data.imputers import knn
from riskdiff.data.own import OwnData
from riskdiff.errors import InputError
from riskdiff.observation.batch import Batch
from riskdiff.observation.noise import Gaussian, Noise
from riskdiff.seeds import mix, seeded
from riskdiff.tables.reader import read_table
from riskdiff.tables.structured import StructuredCodec
from riskdiff.tables.summary import summarise
from riskdiff.tables.table_codec import TableCodec

MAX_VALIDATION = 200
MAX_REFERENCE = 10_000
KEPT_PER_LEVEL = 5
"""So many rows of each level, and so many values of each column, are never held out."""


class TableData(OwnData):
    """Reads `path`, or takes `frame`. Its held-out rows are as noisy as the rest."""

    def __init__(
        self,
        path: str | Path | None = None,
        schema: str | Path | None = None,
        decimal: str | None = None,
        header_line: int | None = None,
        validation: float = 0.1,
        reference: float = 0.2,
        private: bool = False,
        batch_size: int = 512,
        seed: int = 0,
        frame: pd.DataFrame | None = None,
        no_header: bool = False,
        encoding: str | None = None,
        sheet: str | int | None = None,
        target: Name | None = None,
        errors: str = "stated",
        blunders: bool = False,
        weight: Name | None = None,
        repeats: Name | None = None,
        noise: Noise | None = None,
        cut: Mapping[Name, Any] | None = None,
    ) -> None:
        super().__init__(batch_size, seed)
        self.shares = validation, reference
        if not all(isinstance(s, int | float) and 0 <= s <= 0.4 for s in self.shares):
            raise InputError("data.validation and data.reference must be shares from 0 to 0.4.")
        if frame is None and path is None:
            raise InputError("data=table needs a file: add data.path=table.csv.")
        self.stated = None if schema is None else Schema.read(Path(str(schema)))
        reading = decimal, header_line, no_header, encoding, sheet
        frame = read_table(str(path), *reading) if frame is None else frame
        self.error_model = ErrorModel(errors, blunders, weight, repeats, noise or Gaussian(), cut)
        self.frame, self.schema = self.error_model.arrange(frame, self.stated)
        self.private = private
        self.target = target
        self.notes = []
        self._columns = pd.DataFrame()

    @property
    def codec(self) -> TableCodec:
        return cast(TableCodec, self.splits.codec)

    def split(self) -> Splits:
        parts = self._assign()
        train, validation, reference = (self.frame.iloc[part] for part in parts)
        learnt = self.frame.iloc[np.sort(np.concatenate(parts[:2]))] if self.rejoin else train
        with seeded(self.seed, "errors"):
            learnt, self.schema = self.error_model.learn(learnt, self.schema)
        codec = (
            StructuredCodec.fit(learnt, self.schema, self.error_model.noise)
            if self.structured
            else TableCodec.fit(learnt, self.schema)
        )
        splits = Splits(codec, *(codec.encode(part) for part in (train, validation, reference)))
        target = list(codec.coders)[-1] if self.target is None else self.target
        self.utility_target = find(
            target, codec.coders, f"data.target is {target!r}, which is no modelled column."
        )
        self._columns, self.notes = summarise(self.frame, codec)
        for note in self.notes:
            warnings.warn(note, stacklevel=1)
        return splits

    def _assign(self) -> list[np.ndarray]:
        """Return the positions of the training, validation and reference rows."""
        groups = pd.DataFrame(
            {c.name: _groups(self.frame[c.name], c) for c in self.schema.modelled}
        )
        groups = groups.dropna(how="all")
        if len(groups) < FEWEST_ROWS:
            raise InputError(f"A model needs {FEWEST_ROWS} rows with values, not {len(groups)}.")
        groups = groups.sample(frac=1, random_state=mix(self.seed, "split"))
        order, kept = groups.index.to_numpy(), np.zeros(len(groups), dtype=bool)
        for _, group in groups.items():
            kept |= (group.groupby(group).cumcount() < KEPT_PER_LEVEL).to_numpy()
        # Rows that rejoin are not lost, and more of them show a long fit's slow gains.
        caps = max(MAX_VALIDATION, self.rejoin * min(len(order) // 25, 5000)), MAX_REFERENCE
        sizes = [min(int(s * len(order)), cap) for s, cap in zip(self.shares, caps, strict=True)]
        validation, reference, rest = np.split(order[~kept], np.cumsum(sizes))
        return [np.sort(np.concatenate([order[kept], rest])), validation, reference]

    def impute(self, rows: Batch) -> Batch:
        return knn.impute(rows, self.splits.train, self.codec.layout)

    def readings(self, most: int) -> Readings:
        return self.codec.read(self.frame.sample(min(len(self.frame), most), random_state=0))

    def summary(self) -> pd.DataFrame:
        """Return what was understood of each column. Like `notes`, it follows `splits`."""
        return self._columns


def _groups(series: pd.Series, column: Column) -> np.ndarray:
    """Number a category's levels, give all measured values one number, and a gap NaN."""
    if column.kind in MEASURED:
        codes = np.where(cells.is_filled(series, column.missing), 0, -1)
    else:
        codes = pd.factorize(cells.labels(series, column.missing))[0]
    return np.where(codes < 0, np.nan, codes).astype(np.float32)
