"""Whether an input holds arrays or a table. Nothing here loads torch."""

import math
from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from os import PathLike
from pathlib import Path

import numpy as np

from riskdiff.errors import InputError

NUMPY = (".npz", ".npy")
FITS = (".fits", ".fit", ".fts", ".fits.gz", ".fz")
IMAGES = (".png", ".tif", ".tiff")
FITS_ERRORS = ("ERR", "VAR", "IVAR")


def holds_arrays(source: object) -> bool:
    if isinstance(source, np.ndarray):
        return source.ndim > 2  # With two axes, it may as well be meant as a table.
    if not isinstance(source, str | PathLike):
        return isinstance(source, Mapping) and "x" in source
    path = Path(source).expanduser()
    if path.is_dir():
        return bool(images_in(path)) and not any(path.rglob("*.parquet"))
    name = path.name.lower()
    return name.endswith(NUMPY + IMAGES) or (name.endswith(FITS) and _has_images(path))


def check_risk(risk: object) -> float | None:
    if risk is not None and not (isinstance(risk, Real) and 0 <= float(risk) < math.inf):
        raise InputError(f"--risk must be a number of at least 0, not {risk!r}.")
    return None if risk is None else float(risk)


def images_in(folder: Path) -> list[Path]:
    """In the order of their names. Hidden files, such as macOS's `._a.png`, are none."""
    files = (file for file in folder.iterdir() if file.suffix.lower() in IMAGES)
    return sorted(file for file in files if not file.name.startswith("."))


def _has_images(path: Path) -> bool:
    """Beside a table, an image counts only if it has errors."""
    with suppress(Exception):  # The reader of tables says what is wrong with the file.
        from astropy.io import fits

        with fits.open(path) as units:
            names = {unit.name for unit in units if unit.is_image and unit.shape}
            has_table = any(not unit.is_image for unit in units)
            return bool(names & set(FITS_ERRORS) or (names and not has_table))
    return False
