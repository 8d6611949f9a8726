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
    utility_target = "rings"

    def load(self) -> pd.DataFrame:
        sizes = ["length", "diameter", "height"]
        weights = ["whole_weight", "shucked_weight", "viscera_weight", "shell_weight"]
        dtypes = {"sex": "category", **dict.fromkeys(sizes + weights, "float"), "rings": "int"}
        return self.read(names=list(dtypes), dtype=dtypes)


class Telemonitoring(UciTable):
    """Recordings of 42 people, too few to split by person. Their number is left out."""

    utility_target = "total_UPDRS"

    def load(self) -> pd.DataFrame:
        return self.read(usecols=range(1, 22), dtype={"sex": "category"})


class Mushroom(UciTable):
    """Only categories. The `?` of `stalk_root` becomes the level `unknown`, not a gap."""

    utility_target = "class"

    def load(self) -> pd.DataFrame:
        names = """
            class cap_shape cap_surface cap_color bruises odor gill_attachment gill_spacing
            gill_size gill_color stalk_shape stalk_root stalk_surface_above_ring
            stalk_surface_below_ring stalk_color_above_ring stalk_color_below_ring veil_type
            veil_color ring_number ring_type spore_print_color population habitat
        """
        return self.read(names=names.split()).replace("?", "unknown").astype("category")


class Adult(UciTable):
    """Census records. A `?` becomes the level `unknown`, not a gap."""

    utility_target = "income"

    def load(self) -> pd.DataFrame:
        names = """
            age workclass fnlwgt education education_num marital_status occupation relationship
            race sex capital_gain capital_loss hours_per_week native_country income
        """
        table = self.read(names=names.split(), skipinitialspace=True).replace("?", "unknown")
        return table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))


class Shoppers(UciTable):
    """Visits to a web shop. Four of its categories are coded as numbers."""

    utility_target = "Revenue"

    def load(self) -> pd.DataFrame:
        names = "Month OperatingSystems Browser Region TrafficType VisitorType Weekend Revenue"
        text = self.read(dtype=dict.fromkeys(names.split(), str))
        return text.astype(dict.fromkeys(names.split(), "category"))


class Magic(UciTable):
    """Simulated images of air showers in a gamma-ray telescope."""

    utility_target = "class"

    def load(self) -> pd.DataFrame:
        names = "length width size conc conc1 asym m3_long m3_trans alpha dist class"
        return self.read(names=names.split(), dtype={"class": "category"})


class BreastCancer(BenchmarkData):
    """Wisconsin diagnoses and their ten mean measurements. scikit-learn ships them."""

    utility_target = "diagnosis"

    def load(self) -> pd.DataFrame:
        bunch = load_breast_cancer(as_frame=True)
        diagnosis = pd.Categorical.from_codes(bunch.target, bunch.target_names)
        return bunch.data.filter(like="mean").assign(diagnosis=diagnosis)
