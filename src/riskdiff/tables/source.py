"""A file to read, with what the user said about it."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from riskdiff.columns.sizes import MIN_ROWS
from riskdiff.errors import InputError
from riskdiff.tables import compression


@dataclass(frozen=True)
class Source:
    path: Path
    decimal: str | None = None
    header_line: int | None = None
    no_header: bool = False
    encoding: str | None = None
    sheet: str | int | None = None

    def __str__(self) -> str:
        return str(self.path)

    @cached_property
    def suffix(self) -> str:
        return compression.content_suffix(self.path)

    def head(self) -> bytes:
        with compression.open_bytes(self.path, "rb") as file:
            return file.read(2**16)

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        is_utf8 = (self.encoding or "utf-8").lower() in ("utf-8", "utf8")
        with compression.open_bytes(self.path, "rb") as file:
            yield io.TextIOWrapper(file, "utf-8-sig" if is_utf8 else self.encoding, newline="")

    def seekable(self) -> str | IO[bytes]:
        """Return the path or, of a compressed file, the content, for a library to read."""
        if not compression.is_compressed(self.path):
            return str(self.path)
        with compression.open_bytes(self.path, "rb") as file:
            return io.BytesIO(file.read())

    def library(self, module: str, extra: str) -> Any:
        try:
            return import_module(module)
        except ImportError:
            raise InputError(
                f"Reading {self} needs {module.partition('.')[0]}. Install riskdiff with its "
                f"`{extra}` extra: pip install '.[{extra}]' in its folder."
            ) from None

    def choose(self, names: Sequence[str], shapes: Sequence[tuple[int, int]]) -> int:
        """Return which of a file's sheets or tables to read: by default, the first large one."""
        if not names:
            raise InputError(f"{self} holds no table.")
        listed = ", ".join(f"{i} {name!r}" for i, name in enumerate(names[:20], 1))
        if self.sheet is not None:
            wanted = str(self.sheet).casefold()
            for known in ([name.casefold() for name in names], map(str, range(1, len(names) + 1))):
                if wanted in (known := list(known)):
                    return known.index(wanted)
            raise InputError(f"{self} has no sheet {self.sheet!r}. It has {listed}.")
        tables = [i for i, (rows, columns) in enumerate(shapes) if rows > 1 and columns > 1]
        large = [i for i in tables if shapes[i][0] >= MIN_ROWS]
        chosen = (
            large or tables or [max(range(len(names)), key=lambda i: shapes[i][0] * shapes[i][1])]
        )[0]
        if set(tables) - {chosen}:
            warnings.warn(
                f"{self} has the sheets {listed}. Reading {chosen + 1} {names[chosen]!r}; "
                "for another, pass --sheet.",
                stacklevel=1,
            )
        return chosen
