"""Read arrays from NumPy's files, from FITS, or from a folder of images."""

import math
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from riskdiff.arrays import mapped
from riskdiff.arrays.recognising import FITS, FITS_ERRORS, IMAGES, images_in
from riskdiff.errors import InputError

MOST_CELLS = 2**20
"""Of one array."""
MOST_BYTES = 2**36
"""Of a file, once it is unpacked."""

Fields = dict[str, np.ndarray]


def read_fields(path: Path) -> Fields:
    """Return `x`, and whatever else the file has. Large ones are mapped, and not loaded."""
    name = path.name.lower()
    if path.is_file() and name.endswith(IMAGES):
        raise InputError(f"{path} is one image. Name the folder that holds them all.")
    reader = _images if path.is_dir() else _fits if name.endswith(FITS) else _numpy
    try:
        return reader(path)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # A damaged file can fail in any way in the library that reads it.
        cause = str(getattr(error, "strerror", None) or error).strip().partition("\n")[0]
        raise InputError(f"Cannot read {path}: {cause[:200].rstrip('.')}.") from error


def check_size(shape: tuple[int, ...], name: object) -> None:
    if (cells := math.prod(shape)) > MOST_CELLS:
        raise InputError(
            f"Each array of {name} has {cells:,} cells, and the limit is {MOST_CELLS:,}. "
            "Cut them into tiles."
        )


def _check_bytes(size: int, path: Path) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{path} unpacks to {size / 2**30:,.0f} GiB, and the limit is {MOST_BYTES >> 30}."
        )


def _numpy(path: Path) -> Fields:
    if not zipfile.is_zipfile(path):
        _check_bytes(path.stat().st_size, path)
        return {"x": _map(path, path)}
    fields = {}
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        _check_bytes(sum(member.file_size for member in members), path)
        # A mapped file outlives its name, except on Windows, where it is left behind.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for number, member in enumerate(members):
                name, unpacked = member.filename.removesuffix(".npy"), Path(folder, str(number))
                with archive.open(member) as packed, unpacked.open("wb") as file:
                    shutil.copyfileobj(packed, file)
                fields[name] = _map(unpacked, f"{name!r} in {path}")
    return {"x": fields["arr_0"]} if list(fields) == ["arr_0"] else fields


def _map(path: Path, name: object) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        if "Python objects" not in str(error):
            raise
        raise InputError(
            f"{name} holds pickled Python objects, which are never loaded. Save arrays of numbers "
            "that all have one shape."
        ) from None


def _fits(path: Path) -> Fields:
    from astropy.io import fits

    with warnings.catch_warnings(action="ignore"), fits.open(path) as units:
        images = [unit for unit in units if unit.is_image and unit.shape]
        _check_bytes(sum(4 * math.prod(unit.shape) for unit in images), path)
        first = next((unit for unit in images if unit.name not in FITS_ERRORS), None)
        if first is None:
            raise InputError(f"{path} has errors, but no image that they belong to.")
        first = next((unit for unit in images if unit.name in ("SCI", "FLUX")), first)
        kind = next((unit.name for unit in images if unit.name in FITS_ERRORS), None)

        def stacked(name: str) -> np.ndarray:
            """Extensions of one name are an array each."""
            same = [unit for unit in images if unit.name == name]
            if len(same) == 1:
                return _blanked(same[0])
            return _stack(
                [f"{name} {i + 1}" for i in range(len(same))], lambda i: _blanked(same[i])
            )

        fields = {"x": stacked(first.name)}
        if kind:
            fields["err"] = _deviations(stacked(kind), kind)
    if unread := {unit.name for unit in images} - {first.name, kind}:
        names = ", ".join(sorted(name or "one with no name" for name in unread))
        warnings.warn(f"Of {path}, these extensions are not read: {names}.", stacklevel=1)
    return fields


def _blanked(unit: Any) -> np.ndarray:
    """astropy leaves the nulls of unsigned integers as values."""
    data, header = unit.data, unit.header
    if data.dtype.kind == "f" or "BLANK" not in header:
        return data
    return np.where(data == header["BLANK"] + header.get("BZERO", 0), np.nan, data)


def _deviations(stated: np.ndarray, kind: str) -> np.ndarray:
    """The sign stays, so that a negative variance is refused as a negative error is."""
    power = {"ERR": 1, "VAR": 0.5, "IVAR": -0.5}[kind]
    deviations = mapped.empty(stated.shape)
    for part in mapped.parts(stated):
        values = stated[part].astype(float)
        with np.errstate(divide="ignore"):
            deviations[part] = np.where(values < 0, -1, 1) * abs(values) ** power
    return deviations


def _images(folder: Path) -> Fields:
    from PIL import Image, ImageOps

    files = images_in(folder)

    def pixels(number: int) -> np.ndarray:
        with Image.open(files[number]) as image:
            check_size((len(image.getbands()), *image.size), folder)
            if getattr(image, "n_frames", 1) > 1:
                raise InputError(f"{files[number]} has several frames. Save one to a file.")
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith(("I", "F")):
                return np.asarray(upright)
            colours = np.asarray(upright.convert("RGBA")).transpose(2, 0, 1)
            if colours[3].min() < 255:
                raise InputError(
                    f"{files[number]} has transparent pixels. Fill them, or give arrays with NaN."
                )
            return colours[:3]

    x = _stack([file.name for file in files], pixels, folder)
    is_grey = x.ndim == 4 and all((x[at] == x[at][:, :1]).all() for at in mapped.parts(x))
    return {"x": x[:, 0] if is_grey else x}


def _stack(names: list[str], load: Callable[[int], np.ndarray], path: Path = Path()) -> np.ndarray:
    first = load(0)
    _check_bytes(len(names) * first.nbytes, path)
    stack = mapped.empty((len(names), *first.shape), first.dtype.newbyteorder("="))
    for number, name in enumerate(names):
        one = load(number)
        if one.shape[-2:] != first.shape[-2:]:
            sizes = ["×".join(map(str, each.shape[-2:])) for each in (one, first)]
            raise InputError(
                f"{name} is {sizes[0]}, but {names[0]} is {sizes[1]}. All must have one size."
            )
        if one.shape != first.shape or not np.can_cast(one.dtype, stack.dtype):
            raise InputError(f"{name} has another bit depth than {names[0]}. Save them alike.")
        stack[number] = one
    return stack
