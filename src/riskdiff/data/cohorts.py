"""Published clinical cohorts: where their files are, and which reader takes them."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from riskdiff.data.clinical.extraction import Cohort, FileSource, extract_cached, read_cohort
from riskdiff.data.clinical.mimic import MimicMeds, MimicTables
from riskdiff.data.clinical.physionet import Challenge2012
from riskdiff.data.clinical.signals import list_items
from riskdiff.data.clinical.wards import MedkitWards
from riskdiff.data.download import locate
from riskdiff.data.series import SeriesData
from riskdiff.errors import InputError


class CohortData(SeriesData):
    """A cohort whose extraction is cached. `signals` is an item table of conf/clinical/."""

    def __init__(
        self, root: str | None = None, signals: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self.root = root
        if signals is not None:
            self.selection = replace(self.selection, items=list_items(signals))

    @abstractmethod
    def source(self) -> FileSource:
        """Find the files, and return their reader."""

    def load(self) -> Cohort:
        return read_cohort(extract_cached(self.source(), self.selection))


class PhysioNet2012Data(CohortData):
    def __init__(self, file: str, url: str, sha256: str, **options: Any) -> None:
        super().__init__(**options)
        self.file, self.url, self.sha256 = file, url, sha256

    def source(self) -> FileSource:
        return Challenge2012(locate(self.root, self.file, self.url, self.sha256))


class WardsData(CohortData):
    def __init__(self, file: str, **options: Any) -> None:
        super().__init__(**options)
        self.file = file

    def source(self) -> FileSource:
        try:
            return MedkitWards(locate(self.root, self.file))
        except InputError as error:
            raise InputError(
                f"WARDS is a private cohort, and cannot be downloaded. {error} "
                "For real stays that are open, use data=physionet2012."
            ) from error


class MimicData(CohortData):
    """The release in the folder `path`, or else the open demo.

    `demo` has the demo's `folder`, its `url` and the hashes of its `tables`: stays, chart, lab.
    """

    def __init__(
        self,
        demo: Mapping[str, Any],
        path: str | None = None,
        private: bool | None = None,
        **options: Any,
    ) -> None:
        super().__init__(private=path is not None if private is None else private, **options)
        self.demo, self.path = demo, path

    def source(self) -> FileSource:
        tables = dict(self.demo["tables"])
        if self.path is not None:
            if source := _find_release(Path(self.path).expanduser(), list(tables)):
                return source
            raise InputError(
                f"{self.path} does not hold {', '.join(tables)} (plain or gzipped), nor MEDS "
                "Parquet files. Set data.path to the folder of the release."
            )
        try:
            source = _find_release(locate(self.root, self.demo["folder"]), list(tables))
        except InputError:
            source = None  # the lines below download the tables, or say where to put them
        return source or MimicTables(
            *(
                locate(self.root, f"{self.demo['folder']}/{name}", self.demo["url"] + name, sha256)
                for name, sha256 in tables.items()
            )
        )


def _find_release(folder: Path, tables: list[str]) -> FileSource | None:
    plain = [folder / name.removesuffix(".gz") for name in tables]
    found = [path if path.exists() else Path(f"{path}.gz") for path in plain]
    if all(path.exists() for path in found):
        return MimicTables(*found)
    shards = sorted(folder.glob("data/**/*.parquet")) or sorted(folder.glob("*.parquet"))
    return MimicMeds(shards) if shards else None
