"""Where the modules of a user's own classes are looked for, after Python's own path."""

import sys
from collections.abc import Sequence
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
