"""Write arrays that arrive in parts."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from riskdiff.arrays import mapped
from riskdiff.arrays.array_codec import ArrayCodec
from riskdiff.errors import InputError
from riskdiff.files import atomic

Fields = dict[str, np.ndarray]
SHOWN = 4.0
"""An image of numbers with no bound spans so many standard deviations on each side."""


def joined(parts: Iterable[Fields], rows: int) -> Fields:
    whole: Fields = {}
    start = 0
    for part in parts:
        for name, field in part.items():
            if name not in whole:
                whole[name] = mapped.empty((rows, *field.shape[1:]), field.dtype)
            whole[name][start : start + len(field)] = field
        start += len(part["x"])
    return whole


def write_arrays(parts: Iterable[Fields], rows: int, path: Path) -> None:
    if path.suffix.lower() != ".npz":
        raise InputError(f"Arrays are written as .npz, so {path} needs that suffix.")
    with atomic(path) as written, written.open("wb") as file:
        np.savez(file, **joined(parts, rows))  # type: ignore[arg-type]


def write_images(
    parts: Iterable[Fields], rows: int, folder: Path, codec: ArrayCodec
) -> tuple[float, float]:
    """Write a PNG file for each array, and return the values of black and white."""
    from PIL import Image

    channels = codec.layout.shape[0]
    if len(codec.shape) == 1 or channels not in (1, 3):
        raise InputError(f"Arrays of shape {codec.shape} are no images. Name an .npz file.")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Choose another path.")
    black, white = _range(codec)
    dtype = np.uint16 if codec.bits == 16 and channels == 1 else np.uint8
    with atomic(folder) as written:
        written.mkdir()
        for number, x in enumerate(x for part in parts for x in part["x"]):
            shares = ((x - black) / (white - black)).clip(0, 1)
            pixels = (shares * np.iinfo(dtype).max).round().astype(dtype)
            pixels = pixels.transpose(1, 2, 0) if channels == 3 else pixels.reshape(x.shape[-2:])
            Image.fromarray(pixels).save(written / f"{number:0{len(str(rows - 1))}}.png")
    return black, white


def _range(codec: ArrayCodec) -> tuple[float, float]:
    if codec.bits:
        return 0, 2**codec.bits - 1
    low = (codec.centres - SHOWN * codec.scales).min() if codec.low is None else codec.low
    high = (codec.centres + SHOWN * codec.scales).max() if codec.high is None else codec.high
    return (low, high) if low < high else (low, low + 1)
