"""What `summary` writes: a table of the population's quantities, a page, and its figures."""

import io
import math
import re
import warnings
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtri

from riskdiff.columns.column_codec import ColumnCodec, Values
from riskdiff.columns.schema import Name
from riskdiff.columns.stated_errors import Measurements
from riskdiff.evaluation.reports import population_figures as drawn
from riskdiff.evaluation.reports.marginal_figures import MAX_PANELS
from riskdiff.evaluation.reports.page import render
from riskdiff.evaluation.reports.style import MISSING_GLYPH, data_uri, plain_text
from riskdiff.files import atomic
from riskdiff.inference.estimates import Estimation
from riskdiff.inference.quantities import Quantities, as_table
from riskdiff.inference.regression import SCATTER

PAGE, TABLE = "report.html", "summary.csv"
FORMATS = ("pdf", "svg")
MOST_IN_FOREST, MOST_FORESTS = 60, 4
MOST_LISTED = 150


class Summary:
    """One pass over the populations. `table` has the rows that were measured, for the figures."""

    def __init__(
        self,
        codec: ColumnCodec,
        quantities: Quantities,
        estimation: Estimation,
        table: pd.DataFrame | None = None,
    ) -> None:
        self.codec, self.quantities, self.table = codec, quantities, table
        self.level, self.seen = estimation.level, None
        self.measured: dict[Name, drawn.Measured] = {}
        if table is not None:
            readings = Measurements.of(codec.open(table).readings)
            self.seen = as_table(codec, {name: values for name, (values, _) in readings.items()})
            for name in quantities.numbers:
                up, down, side = readings.details[name]
                circle, values = getattr(codec.coders[name], "circle", None), readings[name][0]
                fields = (circle.centred(values) if circle else values, down, up, side)
                times = len(self.seen) // fields[0].size  # An attribute stands at each step.
                self.measured[name] = drawn.Measured(*(f.repeat(times) for f in fields))

        first = [as_table(codec, values) for values in estimation.first()]
        self.sample = first[0]
        self.densities = {
            name: drawn.Density(
                np.array([rows[name] for rows in first]),
                self.measured.get(name),
                codec.coders[name].scale.pivot is not None,  # type: ignore[union-attr]
            )
            for name in [n for n in quantities.numbers if n != quantities.by][:MAX_PANELS]
        }
        self.new_rows: list[pd.DataFrame] = []
        self.found = estimation.run(lambda values: quantities(as_table(codec, values)), self._watch)
        self.draws = estimation.draws
        if quantities.regression:
            quantities.regression.check(self._coefficients())

    def frame(self) -> pd.DataFrame:
        names = [f"{name} | {group}" if group else name for group, name in self.found.index]
        return self.found.set_axis(pd.Index(names, name="quantity"))

    @plain_text()
    def write(self, folder: Path, quantiles: Callable[[list[float]], pd.DataFrame]) -> None:
        """`quantiles` gives those of the table's rows, as `denoise` does."""
        lines = {} if self.seen is None else {g: own.index for g, own in self._panels(self.seen)}
        sections = {
            "Regression": self._regression(),
            "Each row": self._forests(quantiles),
            "Distributions": {
                f"distribution-{_stem(i, name)}": density.figure(name, self.level, lines)
                for i, (name, density) in enumerate(self.densities.items(), 1)
            },
        }
        for stem, figure in chain(*(figures.items() for figures in sections.values())):
            for kind in FORMATS:
                _write(folder / f"{stem}.{kind}", _vector(figure, kind))
        regression = self.quantities.regression
        listed: dict[str, list] = {}
        for (group, name), row in self.found.iterrows():
            part = "Regression" if re.match(r"(coef|scatter)\(", name) else group or "All rows"
            listed.setdefault(part, []).append([name, *_rounded(*row)])
        page = render(
            "population.html",
            level=f"{self.level * 100:g}%",
            populations=len(self.draws),
            formula=regression and regression.formula,
            has_table=self.table is not None,
            figures={
                title: {stem: data_uri(figure, 2) for stem, figure in figures.items()}
                for title, figures in sections.items()
            },
            coefficients=listed.pop("Regression", []),
            listed={group: rows[:MOST_LISTED] for group, rows in listed.items()},
            shortened=any(len(rows) > MOST_LISTED for rows in listed.values()),
        )
        _write(folder / TABLE, self.frame().to_csv(float_format="%.8g").encode())
        _write(folder / PAGE, page.encode())

    def _watch(self, values: Values) -> None:
        rows = as_table(self.codec, values)
        for group, own in self._panels(rows):
            for name, density in self.densities.items():
                density.add(group, own[name].to_numpy())
        self.new_rows.append(rows[:64].copy())

    def _panels(self, rows: pd.DataFrame) -> Iterable[tuple[str, pd.DataFrame]]:
        apart = 0 < len(self.quantities.groups) <= len(drawn.COLOURS)
        return self.quantities.split(rows) if apart else [("", rows)]

    def _coefficients(self) -> pd.DataFrame:
        own = self.draws[""].filter(regex=r"^(coef|scatter)\(")
        return own.rename(columns=lambda name: name[5:-1] if name[0] == "c" else SCATTER)

    def _regression(self) -> dict[str, Figure]:
        if (regression := self.quantities.regression) is None:
            return {}
        figure = drawn.regression_figure(
            regression, self._coefficients(), self.sample, self.seen, self.measured, self.level
        )
        return {"regression": figure} if figure else {}

    def _forests(self, quantiles: Callable[[list[float]], pd.DataFrame]) -> dict[str, Figure]:
        table = self.table
        if table is None or self.codec.layout.is_series or len(table) > MOST_IN_FOREST:
            return {}
        noisy = [n for n in self.densities if self.measured[n].up.any()][:MOST_FORESTS]
        if not noisy:
            return {}
        levels = [round(q, 10) for q in ((1 - self.level) / 2, 0.5, (1 + self.level) / 2)]
        shrunken, figures = quantiles(levels), {}
        names = [c for c in table if table[c].dtype.kind in "OT" and c not in self.codec.coders]
        labels = table[names[0]].astype(str) if names else [f"row {i}" for i in range(len(table))]
        for i, name in enumerate(noisy, 1):
            overall = {
                "Mean": self.found.loc[("", f"mean({name})"), ["low", "estimate", "high"]],
                "A new row": pd.concat(self.new_rows)[name].quantile(levels),
            }
            own = shrunken[[f"{name}_q{q:g}" for q in levels]].to_numpy().T
            figures[f"forest-{_stem(i, name)}"] = drawn.forest(
                name, list(labels), self.measured[name], own, overall, ndtri(levels[-1])
            )
        return figures


def _stem(number: int, name: Name) -> str:
    """A column's name is no safe name for a file, nor always a distinct one."""
    return f"{number}-{re.sub('[^A-Za-z0-9]+', '_', str(name))[:40]}"


def _rounded(estimate: float, error: float, low: float, high: float) -> list[str]:
    """To two digits of the standard error."""
    unit = error or (high - low) / 4 or abs(estimate) / 100 or 1
    decimals = 1 - math.floor(math.log10(unit)) if np.isfinite(unit) else 0
    style = f".{max(decimals, 0)}f" if abs(decimals) < 8 else ".4g"
    return [format(v, style).replace("-", "−") for v in (estimate, error, low, high)]


def _vector(figure: Figure, kind: str) -> bytes:
    """Text stays text, in the fonts that journals accept, and the file is the same at each run."""
    settings: Any = {"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "riskdiff"}
    with mpl.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", MISSING_GLYPH)
        metadata = {"CreationDate" if kind == "pdf" else "Date": None}
        figure.savefig(image := io.BytesIO(), format=kind, metadata=metadata)
    return image.getvalue()


def _write(path: Path, content: bytes) -> None:
    with atomic(path) as written:
        written.write_bytes(content)
