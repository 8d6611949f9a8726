"""Irregular series as rows of (variables × steps) cells."""

import logging
import math
import re
import warnings
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from riskdiff.columns.column_codec import Coder, Readings, Values
from riskdiff.columns.measures import NumberCoder
from riskdiff.columns.outliers import spikes
from riskdiff.columns.recognition import NothingToModel
from riskdiff.columns.schema import NUMBERS, Name, Schema, find
from riskdiff.data.clinical.cache import cached
from riskdiff.data.clinical.extraction import Cohort, Selection
from riskdiff.data.corruption import Corruption, Missing
from riskdiff.data.datamodule import Splits, Tables
from riskdiff.data.error_model import FEW_VALUES, ErrorModel, tell_factors
from riskdiff.data.events import Grid, fit_columns, read_own
from riskdiff.data.imputers.gp import Interpolator
from riskdiff.data.own import OwnData
from riskdiff.data.series_damage import Damaged, damage
from riskdiff.data.series_errors import (
    rescaled,
    signal_factors,
    table_factors,
    take_weights,
    weights_of,
    with_factor,
)
from riskdiff.errors import InputError
from riskdiff.inference.error_scales import Factor
from riskdiff.observation.batch import Batch, Layout
from riskdiff.observation.evidence import Observation
from riskdiff.observation.kinds import nearest_gaussian
from riskdiff.observation.noise import Gaussian, Noise
from riskdiff.seeds import mix, seeded
from riskdiff.series.coders import in_one_cell, signal_coder, tokens_of
from riskdiff.series.form import Form
from riskdiff.series.grid import MAX_CELLS, Clock, check_size
from riskdiff.series.series_codec import RecordCodec, SeriesCodec
from riskdiff.series.statics import for_series
from riskdiff.series.timing import follow_up
from riskdiff.series.visits import read_columns
from riskdiff.tables.reader import read_table

log = logging.getLogger(__name__)

MIN_TRAINING_PEOPLE = 5
CELLS_AT_ONCE = 2_000_000
MAX_JOINT_CELLS = 2_400
"""The limit for every method but the default, since their time is more than linear in the cells."""
MOST_SEARCHED = 10_000_000
"""Rules are looked for in so many cells."""
BLUNDER_RATE = 0.02
WILD = 0.01
LEFT_OUT = 3
"""The part of a series that has no weight, after those for training, validation and reference."""
OUTCOME = re.compile(r"(?i)die[ds]|dea(d|th)|mortal|expire|outcome|status|event|surviv")


class SeriesData(OwnData):
    """Splits a cohort by person. A step without a reading is a gap, which a GP can fill."""

    unit = "series"
    form, schema = Form(), Schema()
    weights: pd.Series | None = None
    """How many of the population each series stands for, under its id's label."""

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
        target: Name | None = None,
        corruption: Corruption | None = None,
        noise: Noise | None = None,
    ) -> None:
        super().__init__(batch_size, seed)
        self.corruption = None if corruption is None or corruption == Missing(0) else corruption
        options = self.corruption.options if self.corruption else {}
        self.error_model = ErrorModel(
            errors=options.get("errors", "stated"),
            blunders=options.get("blunders", False),
            noise=options.get("noise") or noise or Gaussian(),
        )
        shares = {"min_share": min_share, "validation": validation, "reference": reference}
        for name, share in shares.items():
            if not isinstance(share, int | float) or not 0 <= share <= 1:
                raise InputError(f"data.{name} must be a share from 0 to 1, not {share!r}.")
        self.selection = Selection(Clock(hours, step), _checked(variables), min_share)
        self.held_out = validation, reference
        self.exact_readings = exact_readings
        self.private = private
        self.step_times = self.selection.clock.times
        self.target = target
        self.notes = []

    @abstractmethod
    def load(self) -> Cohort:
        """Return the readings that `self.selection` asks for."""

    @property
    def codec(self) -> RecordCodec:
        return cast(RecordCodec, self.splits.codec)

    def split(self) -> Splits:
        cohort = self.load()
        clock, statics, cautions = self.selection.clock, cohort.statics, list[str]()
        firsts = cohort.events.drop_duplicates("id")
        most = MAX_CELLS if self.structured else MAX_JOINT_CELLS
        check_size(len(firsts), len(cohort.variables), clock, most)
        if statics is not None:
            statics, cautions = for_series(statics, pd.Index(firsts["id"]))
        stated = np.ones(len(firsts))
        if self.weights is not None:
            stated = weights_of(firsts["id"], self.weights)
        part = np.full(len(firsts), LEFT_OUT)
        part[stated > 0] = self._assign(firsts["person"][stated > 0])

        events, selected = self._damaged(cohort)
        weight = stated * selected
        learnt = (part < 2 if self.rejoin else part == 0) & (weight > 0)
        training = events[learnt[pd.factorize(events["id"])[0]]]
        known = None if statics is None else statics[learnt]
        codec = self._codec(cohort, training, known, cautions)
        for caution in cautions:
            warnings.warn(caution, stacklevel=1)
        if self.error_model.errors == "learn":
            codec, factors = self._with_factors(codec, training, known)
            events, training = rescaled(events, factors), rescaled(training, factors)
        if self.structured:
            some = pd.factorize(training["id"])[0] <= MOST_SEARCHED // codec.layout.cells
            codec.learn_rules(training[some], known, self.schema, self.error_model.noise)
        rows = clean = _encoded(codec, events, statics, weight)
        if self.corruption:
            clean = _encoded(codec, cohort.events, statics, stated)
            clean = clean if self.weights is not None else nearest_gaussian(clean)

        self.step_times, self.step_unit = clock.times, clock.unit
        self.outcome = self._outcome(codec)
        self.notes = [*cohort.notes]
        if unseen := [name for name in cohort.variables if name not in codec.names]:
            self.notes.append(
                f"Left out {', '.join(map(str, unseen))}: no training series has a reading."
            )
        if (unread := _on_grid(rows.gaps, codec).all(dim=(0, 1)).numpy()).any():
            self.notes.append(
                f"No series has a reading at {unread.sum()} of the {clock.steps} steps (the first "
                f"is {clock.unit} {clock.times[unread][0]:g}), so complete samples there rest on "
                "no data. Check the length and data.step."
            )
        for note in self.notes:
            self.tell(note)
        train, validation = (
            rows.take(torch.from_numpy((part == i) & (weight > 0))) for i in (0, 1)
        )
        clean_train, reference = (clean.take(torch.from_numpy(part == i)) for i in (0, 2))
        return Splits(codec, train, validation, reference, clean_train if self.corruption else None)

    def _damaged(self, cohort: Cohort) -> Damaged:
        if not self.corruption:
            return Damaged(cohort.events)
        levels = [name for name, c in cohort.readers.items() if not isinstance(c, NumberCoder)]
        with seeded(self.seed, "corruption"):
            clock = self.selection.clock
            return damage(self.corruption, cohort.events, cohort.variables, clock, levels)

    def _with_factors(
        self, codec: RecordCodec, events: pd.DataFrame, statics: pd.DataFrame | None
    ) -> tuple[RecordCodec, dict[Name, Factor | None]]:
        """Return a codec that corrects the errors that it reads, and the signals' factors."""
        noise, of_attributes = self.error_model.noise, {}
        with seeded(self.seed, "errors"):
            factors = signal_factors(events, list(codec.readers.values()), noise)
            if statics is not None and codec.attributes:
                columns = [coder.column for coder in codec.attributes.values()]
                of_attributes = table_factors(statics, columns, noise)
        tell_factors(factors | of_attributes)
        signals = [with_factor(coder, factors.get(name)) for name, coder in codec.readers.items()]
        attributes = [with_factor(c, of_attributes.get(n)) for n, c in codec.attributes.items()]
        return codec.with_coders(signals, attributes), factors

    def tell(self, note: str) -> None:
        """Readings are dropped from any published cohort, so that is no cause for a warning."""
        log.info("%s", note)

    def _codec(
        self, cohort: Cohort, events: pd.DataFrame, statics: pd.DataFrame | None, notes: list[str]
    ) -> RecordCodec:
        """Learn from the training series."""
        errors = self.error_model
        every, events = events, events[events["value"].notna()]
        events = _without_wild_noise(events) if errors.noise.heavy_tailed else events
        is_plain = self.form == Form() and statics is None and not cohort.readers
        if is_plain and not (self.structured or errors.blunders or errors.errors == "learn"):
            return SeriesCodec.fit(events, cohort.variables, self.selection.clock)
        signals, attributes, end = [], [], None
        by_variable = events.groupby("variable", observed=True, sort=False).indices
        for name in (name for name in cohort.variables if name in by_variable):
            read = events.iloc[by_variable[name]]
            coder = signal_coder(name, reader := cohort.readers.get(name), read)
            if (
                errors.blunders
                and isinstance(coder, NumberCoder)
                and read["value"].nunique() > FEW_VALUES
            ):
                read = read.sort_values(["id", "time"])
                wrong = spikes(read["value"].to_numpy(float), read["id"].to_numpy())
                coder = signal_coder(name, reader, read[~wrong])
                coder = replace(coder, column=replace(coder.column, blunders=BLUNDER_RATE))
            signals.append(coder)
        if statics is not None:
            try:
                coders = fit_columns(statics, self.schema, notes)
            except NothingToModel:
                coders = []
                notes.append(f"Not modelled, as ids, free text or empty columns: {[*statics]}.")
            stated = read_columns(statics, coders) if coders else {}
            attributes = [in_one_cell(coder, *stated[coder.column.name]) for coder in coders]
            numbers = [coder.column.name for coder in coders if coder.column.kind in NUMBERS]
            end = follow_up(every, {name: stated[name][0] for name in numbers})
        if end is not None:
            log.info("No reading comes after %r, and none will in a sample with gaps.", end)
        return RecordCodec(signals, attributes, self.selection.clock, self.form, end)

    def _outcome(self, codec: RecordCodec) -> Name | None:
        """By default it is named like one, or is the last attribute that has two values."""
        if self.target is not None:
            return find(
                self.target,
                codec.attributes,
                f"data.target is {self.target!r}, which is no attribute.",
            )
        counts = {n: len(tokens_of(coder, 0).points) for n, coder in codec.attributes.items()}
        named = [n for n, count in counts.items() if 2 <= count <= 4 and OUTCOME.search(str(n))]
        return next(reversed(named or [n for n, count in counts.items() if count == 2]), None)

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
        """The GP of the training series."""
        return self._fitted_process(self.splits.train)

    def _fitted_process(self, rows: Batch) -> Interpolator:
        """The jobs of a sweep fit it once between them."""
        interpolator, train = Interpolator(Layout(self.codec.layout.shape)), self._signals(rows)

        def fit(path: Path) -> None:
            log.info("Fitting a Gaussian process for each variable. Later runs reuse it.")
            interpolator.fit(train)
            save_file(interpolator.state_dict(), path)

        interpolator.load_state_dict(load_file(cached("gp", [self.codec.layout.shape, train], fit)))
        return interpolator

    def impute(self, rows: Batch) -> Batch:
        return self._interpolated(rows, self.interpolator)

    def complete_tables(self, most: int) -> Tables:
        """The clean series are completed by a GP of their own, so no corruption moves them."""
        tables, clean = super().complete_tables(most), self.splits.clean_train
        if clean is None:
            return tables
        process = self._fitted_process(clean)

        def completed(rows: Batch) -> pd.DataFrame:
            some = rows.take(slice(None, None, rows.rows // most + 1))
            return self.codec.decode(self._interpolated(some, process).x)

        return tables._replace(
            clean_train=completed(clean), reference=completed(self.splits.reference)
        )

    def _interpolated(self, rows: Batch, process: Interpolator) -> Batch:
        """An attribute's gap gets the centre of its column, at full risk."""
        signals = self._signals(rows)

        def interpolate(path: Path) -> None:
            save_file(process.impute(signals, self.exact_readings)._asdict(), path)

        inputs = [process.state_dict(), signals, self.exact_readings]
        filled = Batch(**load_file(cached("interpolation", inputs, interpolate)))
        rest = (field[:, filled.x.shape[1] :].nan_to_num(posinf=1) for field in rows)
        return Batch(*(torch.cat(parts, dim=1) for parts in zip(filled, rest, strict=True)))

    def _signals(self, rows: Batch) -> Batch:
        return Batch(*(_on_grid(field, self.codec).flatten(1) for field in rows))

    @cached_property
    def facts(self) -> dict[str, float]:
        coverage = self.interpolator.coverage(self._signals(self.splits.reference))
        gaps = {"gap_share": self.splits.train.gaps.float().mean().item()}
        return gaps if math.isnan(coverage) else {**gaps, "gp_coverage_90": coverage}

    def courses(self, rows: Batch, rounded: bool = True) -> Values:
        gaps = _on_grid(rows.gaps, self.codec).numpy()
        values = np.where(gaps, np.nan, self.codec.in_units(rows.x, rounded))
        return dict(zip(self.codec.names, values.swapaxes(0, 1), strict=True))

    def readings(self, most: int) -> Readings:
        rows = self.splits.train.take(torch.randperm(self.splits.train.rows)[:most])
        readings = {}
        for name, values in self.codec.decode_values(rows.x).items():
            risks = self.codec.cells_of(rows.risk, name).reshape(values.shape)
            readings[name] = np.where(np.isinf(risks), np.nan, values), risks
        return readings

    def summary(self) -> pd.DataFrame:
        """Return what was understood of each variable, from the training series."""
        lines = []
        for name, coder in self.codec.coders.items():
            read = (~self.splits.train.gaps[:, self.codec.spans[name]]).float()
            is_signal = name in self.codec.signals
            line = {
                "variable": self.codec.signals.get(name, name),
                "kind": f"{'signal' if is_signal else 'attribute'}, {coder.column.kind}",
                "series with it": f"{read.amax(dim=1).mean():.0%}",
                "steps read": f"{read.mean():.0%}" if is_signal else "",
            }
            lines.append(line | _described(coder))
        return pd.DataFrame(lines)


class EventsData(SeriesData):
    """A user's own readings or visits, and any statics, from files or DataFrames."""

    def __init__(
        self,
        path: str | None = None,
        frame: pd.DataFrame | None = None,
        decimal: str | None = None,
        header_line: int | None = None,
        no_header: bool = False,
        encoding: str | None = None,
        sheet: str | int | None = None,
        *,
        statics: str | Path | pd.DataFrame | None = None,
        id: Name | None = None,
        time: Name | None = None,
        hours: float | None = 48,
        step: float | None = 1,
        length: int | None = None,
        schema: str | Path | None = None,
        blunders: bool = False,
        errors: str = "stated",
        weight: Name | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if frame is None and path is None:
            raise InputError("data=events needs a file: add data.path=events.csv.")
        self.path, self.frame, self.statics, self.keys = path, frame, statics, (id, time)
        self.reading = decimal, header_line, no_header, encoding, sheet
        implied = self.error_model
        errors = implied.errors if errors == "stated" else errors
        self.error_model = replace(implied, errors=errors, blunders=blunders or implied.blunders)
        self.grid, self.weight = Grid(hours, step, length), weight
        self.grid.check()
        self.schema = Schema() if schema is None else Schema.read(Path(str(schema)))

    def load(self) -> Cohort:
        frame, statics = self.frame, self.statics
        if frame is None:
            frame = read_table(str(self.path), *self.reading)
        if not isinstance(statics, pd.DataFrame | None):
            statics = read_table(str(statics), self.reading[0], encoding=self.reading[3])
        self.form = Form.of(frame, *self.keys, in_days=bool(self.grid.hours or self.grid.step))
        if (
            name := self.schema.in_role("weight") if self.weight is None else self.weight
        ) is not None:
            self.weights, frame, statics = take_weights(name, frame, statics, self.form)
            kept = tuple(column for column in self.schema.columns if str(column.name) != str(name))
            self.schema = replace(self.schema, columns=kept)
        cohort, clock = read_own(frame, statics, self.form, self.schema, self.grid, self.selection)
        self.selection = replace(self.selection, clock=clock)
        return cohort

    def tell(self, note: str) -> None:
        warnings.warn(note, stacklevel=1)


def _encoded(
    codec: RecordCodec, events: pd.DataFrame, statics: pd.DataFrame | None, weight: np.ndarray
) -> Batch:
    """All at once, the full MIMIC's readings would take a gigabyte more."""
    starts = np.flatnonzero(~events["id"].duplicated())
    size, ends = CELLS_AT_ONCE // codec.layout.cells + 1, [*starts, len(events)]
    parts = (
        codec.encode_records(
            events.iloc[ends[first] : ends[min(first + size, len(starts))]],
            None if statics is None else statics.iloc[first : first + size],
        )
        for first in range(0, len(starts), size)
    )
    rows = reduce(lambda joined, more: joined.join(more), parts)
    if (weight == 1).all():
        return rows
    return Observation.of(rows)._replace(weight=torch.tensor(weight, dtype=torch.float32))


def _without_wild_noise(events: pd.DataFrame) -> pd.DataFrame:
    """Pull in the readings that heavy tails threw, which would set a signal's scale and range."""
    by_signal = events["value"].groupby(events["variable"], observed=True)
    low, high = (by_signal.transform("quantile", share) for share in (WILD, 1 - WILD))
    value = events["value"]
    return events.assign(value=value.where(events["value_err"] == 0, value.clip(low, high)))


def _on_grid(cells: Tensor, codec: RecordCodec) -> Tensor:
    """Leave the attributes out, and return (series, signals, steps)."""
    return cells[:, : math.prod(codec.layout.shape)].unflatten(1, codec.layout.shape)


def _described(coder: Coder) -> dict[str, object]:
    if not isinstance(coder, NumberCoder):
        levels = ", ".join(map(str, coder.levels[:4])) + ", …" * (len(coder.levels) > 4)
        return {"range": levels, "decimals": "", "scale": ""}
    scale, is_date = coder.scale, coder.column.kind == "date"
    ends = coder.write(np.array([scale.low, scale.high]))
    return {
        "range": " to ".join(str(end) if is_date else f"{end:g}" for end in ends),
        "decimals": "" if is_date or scale.decimals is None else scale.decimals,
        "scale": "linear" if scale.pivot is None else "log",
    }


def _checked(variables: object) -> int | list[str] | None:
    if variables is None or (type(variables) is int and variables > 0):
        return cast(int | None, variables)
    if isinstance(variables, Sequence) and not isinstance(variables, str) and variables:
        return list(dict.fromkeys(map(str, variables)))
    raise InputError(
        "data.variables must be a count, a list such as [HR,Temp], or null for all, "
        f"not {variables!r}."
    )
