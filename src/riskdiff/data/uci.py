"""Tables from the UCI Machine Learning Repository."""

import logging
from typing import Any

import pandas as pd
import pooch
from sklearn.datasets import load_breast_cancer

from riskdiff.data.benchmark import BenchmarkData
from riskdiff.data.download import locate
from riskdiff.errors import InputError

log = logging.getLogger(__name__)


class UciTable(BenchmarkData):
    """A comma-separated file, found under `root` or downloaded."""

    def __init__(
        self, file: str, url: str, sha256: str, root: str | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self.file, self.url, self.sha256, self.root = file, url, sha256, root

    def read(self, **options: Any) -> pd.DataFrame:
        path = locate(self.root, self.file, self.url, self.sha256)
        try:
            table = pd.read_csv(path, **options)
        except (ValueError, OSError) as error:
            raise InputError(
                f"{path} cannot be read ({error}). Replace it with {self.url}."
            ) from error
        if pooch.file_hash(path) != self.sha256:
            log.warning("%s differs from %s, and gave %d rows.", path, self.url, len(table))
        return table


class Abalone(UciTable):
    def load(self) -> pd.DataFrame:
        sizes = ["length", "diameter", "height"]
        weights = ["whole_weight", "shucked_weight", "viscera_weight", "shell_weight"]
        dtypes = {"sex": "category", **dict.fromkeys(sizes + weights, "float"), "rings": "int"}
        return self.read(names=list(dtypes), dtype=dtypes)


class Telemonitoring(UciTable):
    """Recordings of 42 people, too few to split by person. Their number is left out."""

    def load(self) -> pd.DataFrame:
        return self.read(usecols=range(1, 22), dtype={"sex": "category"})


class Mushroom(UciTable):
    """Only categories. The `?` of `stalk_root` becomes the level `unknown`, not a gap."""

    def load(self) -> pd.DataFrame:
        names = """
            class cap_shape cap_surface cap_color bruises odor gill_attachment gill_spacing
            gill_size gill_color stalk_shape stalk_root stalk_surface_above_ring
            stalk_surface_below_ring stalk_color_above_ring stalk_color_below_ring veil_type
            veil_color ring_number ring_type spore_print_color population habitat
        """
        return self.read(names=names.split()).replace("?", "unknown").astype("category")


class BreastCancer(BenchmarkData):
    """Wisconsin diagnoses and their ten mean measurements. scikit-learn ships them."""

    def load(self) -> pd.DataFrame:
        bunch = load_breast_cancer(as_frame=True)
        diagnosis = pd.Categorical.from_codes(bunch.target, bunch.target_names)
        return bunch.data.filter(like="mean").assign(diagnosis=diagnosis)
