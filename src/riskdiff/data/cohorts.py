"""Published clinical cohorts: where their files are, and which reader takes them."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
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
    """`medkit_file` is where Medkit itself keeps the file. It stands in for that in `wards/`."""

    def __init__(self, file: str, medkit_file: str | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.file, self.medkit_file = file, medkit_file

    def source(self) -> FileSource:
        try:
            return MedkitWards(locate(self.root, self.file))
        except InputError as error:
            if self.medkit_file and self.file == f"wards/{Path(self.medkit_file).name}":
                with suppress(InputError):
                    return MedkitWards(locate(self.root, self.medkit_file))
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
        newborns: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(private=path is not None if private is None else private, **options)
        self.demo, self.path, self.newborns = demo, path, newborns

    def source(self) -> FileSource:
        tables = dict(self.demo["tables"])
        if self.path is not None:
            if source := _find_release(Path(self.path).expanduser(), list(tables), self.newborns):
                return source
            raise InputError(
                f"{self.path} does not hold {', '.join(tables)} (plain or gzipped), nor MEDS "
                "Parquet files. Set data.path to the folder of the release."
            )
        try:
            source = _find_release(
                locate(self.root, self.demo["folder"]), list(tables), self.newborns
            )
        except InputError:
            source = None  # the lines below download the tables, or say where to put them
        if source:
            return source
        stays, chart, lab = (
            locate(self.root, f"{self.demo['folder']}/{name}", self.demo["url"] + name, sha256)
            for name, sha256 in tables.items()
        )
        return MimicTables(stays, chart, lab, self.newborns)


def _find_release(folder: Path, tables: list[str], newborns: bool) -> FileSource | None:
    plain = [folder / name.removesuffix(".gz") for name in tables]
    stays, chart, lab = (path if path.exists() else Path(f"{path}.gz") for path in plain)
    if stays.exists() and chart.exists() and lab.exists():
        return MimicTables(stays, chart, lab, newborns)
    shards = sorted(folder.glob("data/**/*.parquet")) or sorted(folder.glob("*.parquet"))
    return MimicMeds(shards, newborns) if shards else None
