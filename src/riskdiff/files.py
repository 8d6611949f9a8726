"""Writing that is all or nothing, and where caches go."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pooch

RUN_FORMAT = 1
"""The version of a run's folder, which sweeps write and reports read."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".riskdiff-") as scratch:
        written = Path(scratch, path.name)
        yield written
        if written.is_dir() and path.is_dir():
            # A rename cannot replace a folder that has files in it.
            path.rename(Path(scratch, f"{path.name}.old"))
        written.replace(path)


def cache_dir() -> Path:
    """Return `$RISKDIFF_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("RISKDIFF_CACHE") or pooch.os_cache("riskdiff"))
