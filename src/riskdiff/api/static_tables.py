"""Series come with attributes, which go to a table of their own."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from riskdiff.codec import Codec
from riskdiff.columns.column_codec import NO_STATICS, ColumnCodec
from riskdiff.errors import InputError
from riskdiff.files import check_writable
from riskdiff.tables.writer import check_name, write_table

StaticsOut: TypeAlias = str | PathLike[str] | bool | None
"""A file to write the attributes to, or True to have them returned."""


class Statics:
    """Takes the attributes out of a model's results, and keeps them if they are wanted."""

    def __init__(self, codec: Codec, out: StaticsOut) -> None:
        self.codec, self.out = codec, out
        self.path = Path(out) if isinstance(out, str | PathLike) else None
        self.parts: list[pd.DataFrame] = []
        if out and not codec.layout.attributes:
            raise InputError(NO_STATICS)
        if self.path:
            check_name(self.path)
            check_writable(self.path.parent)

    def take_from(self, parts: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Yield the rest of each part. Any file is written after the last."""
        for part in parts:
            if isinstance(self.codec, ColumnCodec):
                part, statics = self.codec.separate(part)
                self.parts += [statics] if self.out else []
            yield part
        if self.path:
            write_table(self.parts, self.path)

    def beside(self, rows: pd.DataFrame) -> pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]:
        return (rows, pd.concat(self.parts, ignore_index=True)) if self.out is True else rows
