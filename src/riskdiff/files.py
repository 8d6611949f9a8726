"""Writing that is all or nothing, and where caches go."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from riskdiff.errors import InputError

SCRATCH = ".riskdiff-"
"""The start of the names of folders that are still being written."""
LOCK = f"{SCRATCH}lock"
PENDING = f"{SCRATCH}next"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it replaces `path` only if the block succeeds."""
    try:
        with _scratch(path.parent) as scratch:
            written = scratch / path.name
            yield written
            if written.is_dir() and path.is_dir():
                # A rename cannot replace a folder that has files in it.
                path.rename(scratch / f"{SCRATCH}old")
            written.replace(path)
    except OSError as error:
        if error.errno and (not error.filename or SCRATCH in str(error.filename)):
            error.filename = str(path.parent if path.name == PENDING else path)
        raise


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Like `atomic` for a folder of files, with no moment at which a kill leaves neither version.

    No rename swaps two folders on every file system. So the new files arrive all at once, as the
    subfolder `PENDING`, and then move up one by one. `current_file` looks there first.
    """
    replacing, pending = folder.is_dir(), folder / PENDING
    _move_up(pending)
    with atomic(pending if replacing else folder) as written:
        written.mkdir()
        yield written
        names = {file.name for file in written.iterdir()}
    _move_up(pending)
    for file in folder.iterdir():
        if file.is_file() and file.name not in names:
            file.unlink()


def current_file(folder: Path, name: str) -> Path:
    """Return where a file of `atomic_folder` is, even if the writing was cut short."""
    pending = folder / PENDING / name
    return pending if pending.is_file() else folder / name


def check_writable(folder: Path) -> None:
    """Try to write where a folder is to be, since permissions do not tell of disks and quotas."""
    nearest = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    try:
        with _scratch(nearest) as scratch:
            (scratch / (folder.name or "probe")).write_bytes(bytes(4096))
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}. Choose another path.") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Delete it, and train again.") from None


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    """Yield a temporary folder, after removing those that killed processes have left beside it."""
    parent.mkdir(parents=True, exist_ok=True)
    for left in parent.glob(f"{SCRATCH}*"):
        # Release 0.1.0 could be killed while a model's only copy was in there, as <name>.old.
        if left.name != PENDING and not any(left.glob("*.old")):
            with suppress(OSError, NotImplementedError), FileLock(left / LOCK, timeout=0):
                shutil.rmtree(left)
    scratch = Path(tempfile.mkdtemp(dir=parent, prefix=SCRATCH))
    lock = FileLock(scratch / LOCK)
    try:
        with suppress(NotImplementedError):  # Some clusters' file systems have no locks.
            lock.acquire()
        yield scratch
    finally:
        lock.release()
        shutil.rmtree(scratch, ignore_errors=True)


def _move_up(pending: Path) -> None:
    if pending.is_dir():
        for file in list(pending.iterdir()):
            file.replace(pending.parent / file.name)
        pending.rmdir()


def cache_dir() -> Path:
    """Return `$RISKDIFF_CACHE`, or the user's cache folder."""
    import pooch

    return Path(os.environ.get("RISKDIFF_CACHE") or pooch.os_cache("riskdiff"))
