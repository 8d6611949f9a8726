"""The boundary between a user's units and a model's cells."""

from typing import Any, Protocol, Self

import pandas as pd
from torch import Tensor

from riskdiff.observation.batch import Batch, Layout


class Codec(Protocol):
    """Fitted on training rows alone, and holds none of them."""

    @property
    def layout(self) -> Layout: ...

    def encode(self, frame: pd.DataFrame) -> Batch:
        """Return float32 cells of about unit scale, with risks carried through and gaps kept."""

    def decode(self, x: Tensor) -> pd.DataFrame:
        """Return valid rows in the data's own columns and units."""

    def flatten(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a line for each example, of numbers, dates and text, for metrics to compare."""

    def state(self) -> dict[str, Any]:
        """Return everything that `from_state` needs, as JSON values."""

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self: ...
