"""What `fit` asks of a datamodule, to tell the user how their data were read and learnt."""

from abc import abstractmethod

import pandas as pd

from riskdiff.columns.column_codec import ColumnCodec, Readings
from riskdiff.data.datamodule import RiskData


class OwnData(RiskData):
    unit = "rows"
    """What its examples are called."""

    notes: list[str]
    """What the user should know about the data. Complete once `splits` is."""

    @property
    @abstractmethod
    def codec(self) -> ColumnCodec: ...

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """Return what was understood of each column."""

    @abstractmethod
    def readings(self, most: int) -> Readings:
        """Return some real examples in their own units, in random order.

        A risk tells only whether its cell is exact.
        """
