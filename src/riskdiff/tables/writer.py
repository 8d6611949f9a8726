"""Write a table a part at a time, and all of it or nothing."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from riskdiff.errors import InputError
from riskdiff.files import atomic
from riskdiff.tables import compression
from riskdiff.tables.formats import astro, delimited, excel, parquet, stats

WRITERS: dict[str, Callable[[Iterable[pd.DataFrame], Path], None]] = {
    ".tsv": partial(delimited.write, delimiter="\t"),
    ".xlsx": excel.write,
    ".ecsv": astro.write_ecsv,
    **dict.fromkeys(parquet.SUFFIXES, parquet.write),
}
OTHER_FORMATS = {*excel.SUFFIXES, *stats.SUFFIXES, *astro.SUFFIXES} - WRITERS.keys() | {
    *(".json", ".jsonl", ".ndjson", ".xml", ".vot", ".votable", ".html", ".htm", ".yaml", ".yml"),
    *(".feather", ".arrow", ".orc", ".avro", ".h5", ".hdf", ".hdf5", ".nc", ".db", ".sqlite"),
    *(".pkl", ".pickle", ".npy", ".npz", ".pt", ".mat", ".rds", ".rda", ".rdata", ".duckdb"),
    *(".pdf", ".doc", ".docx", ".numbers", ".png", ".tar", ".tgz", ".7z", ".rar", ".lz4"),
}
"""A CSV file under one of these names would not open."""


def check_name(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file. Name one, such as rows.csv.")
    if compression.inner_suffix(path) in OTHER_FORMATS:
        raise InputError(f"Cannot write {path}. Name a .csv, .tsv, .parquet, .xlsx or .ecsv file.")


def write_table(parts: Iterable[pd.DataFrame], path: Path) -> int:
    """Write the format that the name states, and otherwise CSV. Return the number of rows."""
    check_name(path)
    is_tsv = ".tsv" in map(str.lower, path.suffixes)
    write = WRITERS.get(
        compression.inner_suffix(path), WRITERS[".tsv"] if is_tsv else delimited.write
    )
    sizes = []

    def counted() -> Iterator[pd.DataFrame]:
        for part in parts:
            sizes.append(len(part))
            yield part

    with atomic(path.resolve()) as written:
        write(counted(), written)
        if compression.is_compressed(written):
            plain = written.rename(written.with_suffix(".plain"))
            with plain.open("rb") as content, compression.open_bytes(written, "wb") as file:
                shutil.copyfileobj(content, file)
    return sum(sizes)
