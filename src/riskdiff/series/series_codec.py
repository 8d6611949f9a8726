"""Between records in their own form and a model's cells."""

import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from torch import Tensor

from riskdiff.columns import cells
from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.column_codec import Coder, ColumnCodec, Values
from riskdiff.columns.enforcement import RULES
from riskdiff.columns.measures import NumberCoder
from riskdiff.columns.scale import Scale
from riskdiff.columns.schema import Column, Name, Schema, find
from riskdiff.columns.stated_errors import Detail, Measurements
from riskdiff.errors import DivergedError, InputError
from riskdiff.observation.batch import Batch, Layout
from riskdiff.observation.noise import Noise
from riskdiff.series import coders as stored
from riskdiff.series import statics as attached
from riskdiff.series.form import Form, column_of, is_long
from riskdiff.series.grid import Clock, to_grids
from riskdiff.series.long_file import read_events
from riskdiff.series.output import column, write_records
from riskdiff.series.signal_rules import find_rules
from riskdiff.series.timesheet import SeriesSheet, report_unused
from riskdiff.series.visits import (
    by_record,
    read_columns,
    read_visits,
    report_changes,
    report_unknown,
)

FARTHEST = 1e4
"""In standard deviations."""


class RecordCodec(ColumnCodec):
    """A row is one record: each signal at every step of the clock, and then its attributes."""

    statics: pd.DataFrame | None = None
    """The attributes of the series that `open` is given, from `with_statics`."""

    def __init__(
        self,
        signals: Sequence[Coder],
        attributes: Sequence[Coder],
        clock: Clock,
        form: Form,
        follow_up: Name | None = None,
    ) -> None:
        """`follow_up` is an attribute, such as the time of death, that no reading comes after."""
        self.readers = {coder.column.name: coder for coder in signals}
        self.attributes = {coder.column.name: coder for coder in attributes}
        # A weight may be both an attribute and a signal.
        self.signals = {f"{n} (signal)" if n in self.attributes else n: n for n in self.readers}
        """Each signal's key among the coders, and its own name."""
        keyed = [
            replace(coder, column=replace(coder.column, name=key))
            for key, coder in zip(self.signals, signals, strict=True)
        ]
        super().__init__([*keyed, *attributes], dict.fromkeys(self.signals, (clock.steps,)))
        self.clock, self.form, self.follow_up = clock, form, follow_up

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RecordCodec) and self.state() == other.state()

    @property
    def names(self) -> list[Name]:
        return list(self.readers)

    @cached_property
    def layout(self) -> Layout:
        tokens = (stored.tokens_of(c, self.spans[name].start) for name, c in self.coders.items())
        return Layout((len(self.signals), self.clock.steps), (), (*tokens,), len(self.attributes))

    def encode(self, frame: pd.DataFrame) -> Batch:
        """Return a row for each id, in order of first appearance. An unread step is a gap."""
        frame, riding = self.separate(frame)
        events, statics = self._parse(frame, riding)
        return self.encode_records(events, statics)

    def encode_records(self, events: pd.DataFrame, statics: pd.DataFrame | None) -> Batch:
        """Take events as `read_events` gives them, and a row of statics for each of their ids."""
        return self.encode_values(self._readings(events, statics), events["id"].nunique())

    def open(self, frame: pd.DataFrame) -> SeriesSheet:
        frame, riding = self.separate(frame)
        events, statics = self._parse(frame, riding if self.statics is None else self.statics)
        report_unused(events, self.names, self.clock)
        return SeriesSheet(self, events, self._readings(events, statics))

    def with_statics(self, statics: pd.DataFrame) -> Self:
        if not self.attributes:
            return super().with_statics(statics)
        names = set(map(cells.composed, statics.columns))
        if not names & set(map(cells.composed, self.attributes)):
            known = ", ".join(map(str, self.attributes))
            raise InputError(f"The statics have none of the model's attributes: {known}.")
        joined = copy(self)
        joined.statics = statics
        return joined

    def with_coders(self, signals: Sequence[Coder], attributes: Sequence[Coder]) -> "RecordCodec":
        return RecordCodec(signals, attributes, self.clock, self.form, self.follow_up)

    def separate(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        return attached.separate(frame, self.form)

    def empty(self, values: Values, gaps: Tensor) -> None:
        super().empty(values, gaps)
        if self.follow_up is not None:
            read = np.any([~np.isnan(values[key]) for key in self.signals], axis=0)
            late = (self.clock.times > values[self.follow_up][:, None]) & (read.cumsum(axis=1) > 1)
            for key in self.signals:
                values[key][late] = np.nan

    def write(self, values: Values, first: int = 0) -> pd.DataFrame:
        """Return every variable at every step, but for those that are NaN."""
        series = pd.DataFrame({"id": first + np.arange(len(next(iter(values.values()))))})
        if self.form.calendar:
            series["start"] = self.form.calendar.draw_starts(len(series))
        columns = {name: {"": column(coder, values[name])} for name, coder in self.coders.items()}
        return write_records(self, series, columns)

    def flatten(self, frame: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(self.encode(frame).x.numpy())

    def tabulate(self, values: Values) -> pd.DataFrame:
        """An attribute stands on the line of each step."""
        repeated = {name: values[name].repeat(self.clock.steps) for name in self.attributes}
        return super().tabulate(values | repeated)

    def attribute(self, name: Name) -> Name:
        return find(name, self.attributes, f"The model has no attribute {name!r}.")

    def place(self, name: Name) -> tuple[Name, np.ndarray | None]:
        """A signal is named alone for every step, as `HR@6` for one, or as `HR@0:6` for some."""
        keys = {own: key for key, own in self.signals.items()}
        signal, at, times = str(name).rpartition("@")
        if at and str(name) not in map(str, [*keys, *self.attributes]):
            own = find(signal.strip(), keys, f"The model has no signal {signal!r}.")
            return keys[own], self.clock.steps_at(times)
        absent = f"The model has no signal or attribute {name!r}."
        if (own := find(name, [*self.attributes, *keys], absent)) in self.attributes:
            return own, None
        return keys[own], np.ones(self.clock.steps, dtype=bool)

    def in_units(self, x: Tensor, rounded: bool = True) -> np.ndarray:
        """Return (series, variables, steps), in each variable's units and range."""
        if x.isnan().any():
            raise DivergedError("The model gave values that are not numbers. Train it again.")
        grids = []
        for key in self.signals:
            coder, coded = self.coders[key], self.cells_of(x, key)
            if isinstance(coder, NumberCoder) and not rounded:
                coder = NumberCoder(coder.column, coder.dtype, replace(coder.scale, decimals=None))
            grids.append(coder.decode(coded).reshape(len(x), self.clock.steps))
        return np.stack(grids, axis=1)

    def state(self) -> dict[str, Any]:
        rules = [[rule.key, asdict(rule)] for rule in self.rules]  # type: ignore[call-overload]
        return {
            "signals": [*map(stored.state_of, self.readers.values())],
            "attributes": [*map(stored.state_of, self.attributes.values())],
            "clock": asdict(self.clock),
            "form": self.form.state(),
            "follow_up": self.follow_up,
            "rules": rules,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        signals, attributes = (
            [stored.from_state(*coder) for coder in state[key]] for key in ("signals", "attributes")
        )
        clock, form = Clock(**state["clock"]), Form.from_state(state["form"])
        codec = cls(signals, attributes, clock, form, state.get("follow_up"))
        codec.rules = [RULES[key].from_state(fields) for key, fields in state.get("rules", ())]
        return codec

    def learn_rules(
        self, events: pd.DataFrame, statics: pd.DataFrame | None, schema: Schema, noise: Noise
    ) -> None:
        self.rules = find_rules(self._readings(events, statics), self.coders, schema.rules, noise)

    def _parse(
        self, frame: pd.DataFrame, statics: pd.DataFrame | None
    ) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        form, inline = self.form, None
        signals, attributes = list(self.readers.values()), list(self.attributes.values())
        if is_long(frame) or not form.wide:
            events = read_events(frame, form, self.readers)
        else:
            events = read_visits(frame, form, signals)
            others = frame[~cells.blank_rows(frame)]
            ids, times = column_of(others, form.id, "id"), column_of(others, form.time, "time")
            columns = {name: coder.column for name, coder in self.attributes.items()}
            others = others.drop(columns=[ids.name, times.name])
            report_unknown(others, [*signals, *attributes], form.wide)
            others = others.drop(columns=list(self.readers), errors="ignore")
            if attributes:
                report_changes(others, ids, columns)
                inline = by_record(others, ids, columns)
        if statics is not None:
            statics = attached.read_statics(statics, form)
            report_unknown(statics, attributes)
        statics = attached.merged(inline, statics)
        if statics is not None:
            statics, notes = attached.for_series(statics, pd.Index(events["id"].drop_duplicates()))
            for note in notes:
                warnings.warn(note, stacklevel=1)
        return events, statics

    def _readings(self, events: pd.DataFrame, statics: pd.DataFrame | None) -> Measurements:
        for name, coder in self.readers.items():
            if isinstance(coder, NumberCoder) and coder.circle:
                own, values = (
                    (events["variable"] == name).to_numpy(),
                    events["value"].to_numpy(float, copy=True),
                )
                values[own] = stored.followed(coder.circle, events[own])
                events = events.assign(value=values)
        levels = [name for name, coder in self.readers.items() if isinstance(coder, CategoryCoder)]
        found = self._signals(*to_grids(events, self.names, self.clock, levels))
        if self.attributes:
            statics = (
                pd.DataFrame(index=range(events["id"].nunique())) if statics is None else statics
            )
            stated = read_columns(statics, list(self.attributes.values()))
            found.update(stated)
            found.details |= stated.details
        return found

    def _signals(self, values: np.ndarray, risks: np.ndarray, *details: np.ndarray) -> Measurements:
        found, risks = Measurements(), np.nan_to_num(risks)
        details = details or (risks, risks, np.broadcast_to(0.0, risks.shape))
        for i, key in enumerate(self.signals):
            found[key] = values[:, i], risks[:, i]
            if isinstance(coder := self.coders[key], NumberCoder):
                found.details[key], scale = Detail(*(grid[:, i] for grid in details)), coder.scale
                if (far := abs(scale.encode(values[:, i])) > FARTHEST).any():
                    raise InputError(
                        f"The {key} reading {values[:, i][far][0]:g} is too far from the training "
                        f"readings, {scale.low:g} to {scale.high:g}. Correct it, or remove it."
                    )
        return found


@dataclass(eq=False)
class SeriesCodec(RecordCodec):
    """Hourly signals that are plain numbers, as the paper's methods take them."""

    scales: dict[str, Scale]
    clock: Clock

    def __post_init__(self) -> None:
        signals = [NumberCoder(Column(n, "real"), "float64", s) for n, s in self.scales.items()]
        super().__init__(signals, [], self.clock, Form())

    @classmethod
    def fit(cls, events: pd.DataFrame, variables: list[str], clock: Clock) -> Self:
        """Learn from training readings inside the window. A variable with none is left out."""
        readings = ((name, events[events["variable"] == name]) for name in variables)
        return cls({n: stored.signal_scale(read)[0] for n, read in readings if len(read)}, clock)

    @cached_property
    def layout(self) -> Layout:
        return Layout((len(self.scales), self.clock.steps))

    def encode_grid(self, values: np.ndarray, risks: np.ndarray) -> Batch:
        return self.encode_values(self._signals(values, risks), len(values))

    def state(self) -> dict[str, Any]:
        variables = [[name, asdict(scale)] for name, scale in self.scales.items()]
        return {"variables": variables, "clock": asdict(self.clock)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        scales = {name: Scale.from_state(scale) for name, scale in state["variables"]}
        return cls(scales, Clock(**state["clock"]))
