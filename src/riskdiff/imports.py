"""Where the modules of a user's own classes are looked for, and how slow ones are imported."""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from riskdiff.errors import InputError


def code_dirs(config_dir: Path | None) -> list[Path]:
    if config_dir is None:
        return []
    if not config_dir.is_dir():
        raise InputError(f"--config-dir {config_dir} is not a folder.")
    return [config_dir.resolve(), Path.cwd()]


def add_code_dirs(folders: Sequence[Path]) -> None:
    sys.path += [str(folder) for folder in folders if str(folder) not in sys.path]


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Spare a command's imports the garbage collector, which takes a fifth of their time.

    It would search their objects again and again, and twice more at exit, and free none.
    """
    if "torch" in sys.modules or not gc.isenabled():
        yield  # Then this is someone else's process.
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
