"""Irregular series as rows of (variables × steps) cells."""

import logging
import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save_file

from riskdiff.columns.codec import Readings, Values
from riskdiff.data.base import Splits
from riskdiff.data.clinical.cache import cached
from riskdiff.data.clinical.extraction import Cohort, Selection, extract
from riskdiff.data.imputers.gp import Interpolator
from riskdiff.data.own import OwnData
from riskdiff.errors import InputError
from riskdiff.observation.batch import Batch
from riskdiff.seeds import mix
from riskdiff.series.codec import SeriesCodec
from riskdiff.series.events import EventsFrame, read_events
from riskdiff.series.grid import Clock
from riskdiff.tables.reader import read_table

log = logging.getLogger(__name__)

MIN_TRAINING_PEOPLE = 5
SERIES_AT_ONCE = 2000


class SeriesData(OwnData):
    """Splits a cohort by person. A step without a reading is a gap, which a GP can fill."""

    unit = "series"

    def __init__(
        self,
        hours: float = 48,
        step: float = 1,
        variables: int | Sequence[str] | None = None,
        min_share: float = 0.8,
        validation: float = 0.05,
        reference: float = 0.2,
        exact_readings: bool = True,
        private: bool = True,
        batch_size: int = 128,
        seed: int = 0,
    ) -> None:
        super().__init__(batch_size, seed)
        shares = {"min_share": min_share, "validation": validation, "reference": reference}
        for name, share in shares.items():
            if not isinstance(share, int | float) or not 0 <= share <= 1:
                raise InputError(f"data.{name} must be a share from 0 to 1, not {share!r}.")
        self.selection = Selection(Clock(hours, step), _checked(variables), min_share)
        self.held_out = validation, reference
        self.exact_readings = exact_readings
        self.private = private
        self.step_times = self.selection.clock.times
        self.notes = []

    @abstractmethod
    def load(self) -> Cohort:
        """Return the readings that `self.selection` asks for."""

    @property
    def codec(self) -> SeriesCodec:
        return cast(SeriesCodec, self.splits.codec)

    def split(self) -> Splits:
        cohort = self.load()
        events, clock = cohort.events, self.selection.clock
        starts = np.flatnonzero(~events["id"].duplicated())
        part = self._assign(events["person"].iloc[starts])
        learnt = part < 2 if self.rejoin else part == 0
        training = np.repeat(learnt, np.diff(starts, append=len(events)))
        codec = SeriesCodec.fit(events[["variable", "value"]][training], cohort.variables, clock)
        # All at once, the full MIMIC's readings would take a gigabyte more.
        blocks = pairwise([*starts[::SERIES_AT_ONCE], len(events)])
        encoded = (codec.encode(events.iloc[start:stop]) for start, stop in blocks)
        rows = Batch(*map(torch.cat, zip(*encoded, strict=True)))

        self.notes = [*cohort.notes]
        if unseen := [name for name in cohort.variables if name not in codec.names]:
            self.notes.append(f"Left out {', '.join(unseen)}: no training series has a reading.")
        if (unread := rows.gaps.view(-1, clock.steps).all(0).numpy()).any():
            self.notes.append(
                f"No series has a reading at {unread.sum()} of the {clock.steps} steps (the first "
                f"is hour {clock.times[unread][0]:g}), so samples there rest on no data. "
                "Check the number of hours and data.step."
            )
        for note in self.notes:
            log.info("%s", note)
        train, validation, reference = (rows.take(torch.from_numpy(part == i)) for i in range(3))
        return Splits(codec, train, validation, reference)

    def _assign(self, person: pd.Series) -> np.ndarray:
        """Return 0 for each training series, 1 for validation and 2 for reference."""
        index, people = pd.factorize(person)
        held_out = [max(2, round(share * len(people))) if share else 0 for share in self.held_out]
        training = len(people) - sum(held_out)
        if training < MIN_TRAINING_PEOPLE:
            raise InputError(
                f"Only {max(training, 0)} of {len(people)} series (or people) are left to train "
                f"on, and {MIN_TRAINING_PEOPLE} are needed. Give more series, or lower "
                "data.validation and data.reference."
            )
        parts = np.repeat([0, 1, 2], [training, *held_out])
        return np.random.default_rng(mix(self.seed, "split")).permutation(parts)[index]

    @cached_property
    def interpolator(self) -> Interpolator:
        """The GP of the training series. The jobs of a sweep fit it once between them."""
        interpolator, train = Interpolator(self.codec.layout), self.splits.train

        def fit(path: Path) -> None:
            log.info("Fitting a Gaussian process for each variable. Later runs reuse it.")
            interpolator.fit(train)
            save_file(interpolator.state_dict(), path)

        interpolator.load_state_dict(load_file(cached("gp", [self.codec.layout.shape, train], fit)))
        return interpolator

    def impute(self, rows: Batch) -> Batch:
        def interpolate(path: Path) -> None:
            save_file(self.interpolator.impute(rows, self.exact_readings)._asdict(), path)

        inputs = [self.interpolator.state_dict(), rows, self.exact_readings]
        return Batch(**load_file(cached("interpolation", inputs, interpolate)))

    @cached_property
    def facts(self) -> dict[str, float]:
        coverage = self.interpolator.coverage(self.splits.reference)
        gaps = {"gap_share": self.splits.train.gaps.float().mean().item()}
        return gaps if math.isnan(coverage) else {**gaps, "gp_coverage_90": coverage}

    def courses(self, rows: Batch, rounded: bool = True) -> Values:
        gaps = rows.gaps.unflatten(1, self.codec.layout.shape).numpy()
        values = np.where(gaps, np.nan, self.codec.in_units(rows.x, rounded))
        return dict(zip(self.codec.names, values.swapaxes(0, 1), strict=True))

    def readings(self, most: int) -> Readings:
        rows = self.splits.train.take(torch.randperm(self.splits.train.rows)[:most])
        risks = rows.risk.unflatten(1, self.codec.layout.shape).numpy().swapaxes(0, 1)
        pairs = zip(self.courses(rows).items(), risks, strict=True)
        return {name: (values, risk) for (name, values), risk in pairs}

    def summary(self) -> pd.DataFrame:
        """Return what was understood of each variable, from the training series."""
        read = ~self.splits.train.gaps.unflatten(1, self.codec.layout.shape)
        return pd.DataFrame(
            {
                "variable": name,
                "series with it": f"{read[:, i].any(1).float().mean():.0%}",
                "steps read": f"{read[:, i].float().mean():.0%}",
                "range": f"{scale.low:g} to {scale.high:g}",
                "decimals": scale.decimals,
                "scale": "linear" if scale.pivot is None else "log",
            }
            for i, (name, scale) in enumerate(self.codec.scales.items())
        )


class EventsData(SeriesData):
    """A user's own `id, time, variable, value`, from a file or a DataFrame."""

    def __init__(
        self,
        path: str | None = None,
        frame: pd.DataFrame | None = None,
        decimal: str | None = None,
        header_line: int | None = None,
        no_header: bool = False,
        encoding: str | None = None,
        sheet: str | int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if frame is None and path is None:
            raise InputError("data=events needs a file: add data.path=events.csv.")
        self.path, self.frame = path, frame
        self.reading = decimal, header_line, no_header, encoding, sheet

    def load(self) -> Cohort:
        frame = self.frame
        if frame is None:
            frame = read_table(str(self.path), *self.reading)
        return extract(EventsFrame(read_events(frame)), self.selection)


def _checked(variables: object) -> int | list[str] | None:
    if variables is None or (type(variables) is int and variables > 0):
        return cast(int | None, variables)
    if isinstance(variables, Sequence) and not isinstance(variables, str) and variables:
        return list(dict.fromkeys(map(str, variables)))
    raise InputError(
        "data.variables must be a count, a list such as [HR,Temp], or null for all, "
        f"not {variables!r}."
    )
