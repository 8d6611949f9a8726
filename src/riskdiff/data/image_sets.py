"""Public images, with values from 0 to 1."""

import gzip
import tarfile
from typing import Any

import numpy as np

from riskdiff.data.array_data import ArrayData
from riskdiff.data.download import locate
from riskdiff.errors import InputError


class PublicImages(ArrayData):
    def __init__(self, root: str | None, file: str, url: str, sha256: str, **options: Any) -> None:
        super().__init__(**options)
        self.place = root, file, url, sha256

    def load(self) -> np.ndarray:
        path = locate(*self.place)
        try:
            return self.pixels(str(path)) / np.float32(255)
        except (OSError, EOFError, ValueError, tarfile.TarError) as error:
            raise InputError(f"Cannot read {path}: {error}.") from error

    def pixels(self, path: str) -> np.ndarray:
        raise NotImplementedError


class FashionMNIST(PublicImages):
    def pixels(self, path: str) -> np.ndarray:
        with gzip.open(path) as file:
            shape = np.frombuffer(file.read(16), ">u4")[1:]
            return np.frombuffer(file.read(), np.uint8).reshape(shape)


class CIFAR10(PublicImages):
    """The training batches of the binary release, which unlike the Python one holds no pickles."""

    def pixels(self, path: str) -> np.ndarray:
        with tarfile.open(path) as archive:
            files = {m.name: archive.extractfile(m) for m in archive if "data_batch_" in m.name}
            records = b"".join(file.read() for _, file in sorted(files.items()) if file)
        return np.frombuffer(records, np.uint8).reshape(-1, 3073)[:, 1:].reshape(-1, 3, 32, 32)
