"""Compressed files, known by their suffix."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from riskdiff.errors import InputError


def _open_zstd(path: Path, mode: str) -> Any:
    if mode == "wb":
        return pa.output_stream(path, "zstd")
    return io.BufferedReader(pa.input_stream(path, "zstd"))


@contextmanager
def _open_zip(path: Path, mode: str) -> Iterator[IO[bytes]]:
    if mode == "rb":
        with zipfile.ZipFile(path) as archive, archive.open(_member(path)) as file:
            yield file
    else:
        name = path.stem if "." in path.stem else f"{path.stem}.csv"
        with (
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open(name, "w", force_zip64=True) as file,
        ):
            yield file


OPENERS: dict[str, Callable[[Path, str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstd,
    ".zip": _open_zip,
}


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in OPENERS


def open_bytes(path: Path, mode: str) -> IO[bytes]:
    """Open a file as "rb" or "wb", through the compression that its name states."""
    return OPENERS.get(path.suffix.lower(), open)(path, mode)


def inner_suffix(path: Path) -> str:
    """Return the suffix that names the format: `.csv` for `rows.csv.gz`."""
    return (Path(path.stem) if is_compressed(path) else path).suffix.lower()


def content_suffix(path: Path) -> str:
    """Like `inner_suffix`, for a file that exists: an archive knows the name of what it holds."""
    return inner_suffix(Path(_member(path)) if path.suffix.lower() == ".zip" else path)


def _member(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        files = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
    # macOS adds hidden files of its own.
    names = [name for name in files if not Path(name).name.startswith(".")]
    if len(names) != 1:
        raise InputError(
            f"{path} holds {len(names)} files ({', '.join(names[:5])}). Unpack it, and name one."
        )
    return names[0]
