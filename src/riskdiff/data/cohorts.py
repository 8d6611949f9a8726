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

OUTCOMES = "Outcomes-a.txt", "2613ea60ccda29f87571a7d6b09ad130858a8ccd66325bd073365925026883c2"
HOSPITAL = {
    "ICUSTAYS.csv": {
        "PATIENTS.csv": "f65803a46bcb88127574bfd0b70d78d4123783d05bb411e70d4c9629edd7b703",
        "ADMISSIONS.csv": "487e0b87cc81472cc2eb9ee911b3493c39e15d32e8230cec559907060c009b1c",
    },
    "icu/icustays.csv.gz": {
        "hosp/patients.csv.gz": "59dcc6cd8450ddf03ad32cc7d76e41caa4c9633541715987f590c74835cf6fae",
        "hosp/admissions.csv.gz": (
            "910b9f160ffdf1e08ea673585393f347c773ccc87d66875c627584a903ae8493"
        ),
    },
}
"""By MIMIC's table of stays, the tables that attributes come from, with the demo's hashes."""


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
    def __init__(
        self, file: str, url: str, sha256: str, statics: bool = False, **options: Any
    ) -> None:
        super().__init__(**options)
        self.file, self.url, self.sha256, self.statics = file, url, sha256, statics

    def source(self) -> FileSource:
        archive, (name, sha256) = locate(self.root, self.file, self.url, self.sha256), OUTCOMES
        if not self.statics:
            return Challenge2012(archive)
        file, url = Path(self.file).with_name(name), f"{self.url.rpartition('/')[0]}/{name}"
        return Challenge2012(archive, locate(self.root, file.as_posix(), url, sha256))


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
        statics: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(private=path is not None if private is None else private, **options)
        self.demo, self.path, self.newborns, self.statics = demo, path, newborns, statics

    def source(self) -> FileSource:
        tables = dict(self.demo["tables"])
        tables |= HOSPITAL[next(iter(tables))] if self.statics else {}
        if self.path is not None:
            if source := self._find_release(Path(self.path).expanduser(), list(tables)):
                return source
            raise InputError(
                f"{self.path} does not hold {', '.join(tables)} (plain or gzipped), nor MEDS "
                "Parquet files. Set data.path to the folder of the release."
            )
        try:
            source = self._find_release(locate(self.root, self.demo["folder"]), list(tables))
        except InputError:
            source = None  # the lines below download the tables, or say where to put them
        if source:
            return source
        stays, chart, lab, *hospital = (
            locate(self.root, f"{self.demo['folder']}/{name}", self.demo["url"] + name, sha256)
            for name, sha256 in tables.items()
        )
        return MimicTables(stays, chart, lab, self.newborns, tuple(hospital))

    def _find_release(self, folder: Path, tables: list[str]) -> FileSource | None:
        plain = [folder / name.removesuffix(".gz") for name in tables]
        paths = [path if path.exists() else Path(f"{path}.gz") for path in plain]
        if all(path.exists() for path in paths):
            stays, chart, lab, *hospital = paths
            return MimicTables(stays, chart, lab, self.newborns, tuple(hospital))
        shards = sorted(folder.glob("data/**/*.parquet")) or sorted(folder.glob("*.parquet"))
        return MimicMeds(shards, self.newborns, self.statics) if shards else None
