"""One metric's table of models by problems, and its Markdown and LaTeX forms."""

import math
import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from riskdiff.evaluation.catalogue import NEITHER, OWN_SCALES, entry
from riskdiff.evaluation.reports.runs import Label, Results, Run

FLOOR = Label("floor", ("real rows",))
STATUSES = {"failed": "failed", "running": "unfinished", "not_applicable": "n/a"}
MAX_COLUMNS = 7


class Cell(NamedTuple):
    text: str = ""
    best: bool = False


@dataclass(frozen=True)
class Comparison:
    metric: str
    meaning: str
    columns: list[Label]
    rows: dict[Label, list[Cell]]

    def upright(self) -> "Comparison":
        """Return the table, turned on its side if it is too wide and that makes it narrower."""
        if len(self.columns) <= max(MAX_COLUMNS, len(self.rows)):
            return self
        cells = map(list, zip(*self.rows.values(), strict=True))
        rows = dict(zip(self.columns, cells, strict=True))
        return replace(self, columns=list(self.rows), rows=rows)

    def markdown(self) -> str:
        lines = [
            ["", *map(_markdown, self.columns)],
            ["---", *["---:"] * len(self.columns)],
            *(
                [_markdown(label), *(f"**{text}**" if best else text for text, best in cells)]
                for label, cells in self.rows.items()
            ),
        ]
        table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        caption = f"{self.meaning}\n\n" if self.meaning else ""
        return f"## {_markdown(self.metric)}\n\n{caption}{table}\n"

    def latex(self) -> str:
        def line(label: Label | str, texts: list[str]) -> str:
            # The braces keep a leading [ or * from being read as an option of the \\ before it.
            return " & ".join([f"{{{_latex(label)}}}", *texts]) + r" \\"

        def written(cell: Cell) -> str:
            return rf"\textbf{{{_latex(cell.text)}}}" if cell.best else _latex(cell.text)

        return "\n".join(
            [
                f"% {_latex(self.metric)}",
                rf"\begin{{tabular}}{{l{'r' * len(self.columns)}}}",
                r"\toprule",
                line("", [_latex(label) for label in self.columns]),
                r"\midrule",
                *(line(label, [written(cell) for cell in row]) for label, row in self.rows.items()),
                r"\bottomrule",
                "\\end{tabular}\n",
            ]
        )


def comparisons(sweep: Results) -> list[Comparison]:
    """Return a table for each metric that any run recorded, the headline ones first."""
    return [compare(sweep, name).upright() for name in sweep.metrics]


def compare(sweep: Results, metric: str) -> Comparison:
    meaning, direction, _ = entry(metric, sweep.directions)
    methods = {model.name for model in sweep.models}
    if metric == "val_loss" and len(methods) > 1 and methods.intersection(OWN_SCALES):
        direction = NEITHER
    problems, rows = [], {label: list[Cell]() for label in [*sweep.models, FLOOR]}
    for problem in sweep.problems:
        runs = {model: sweep.cells.get((problem, model), []) for model in sweep.models}
        everything = sweep.on(problem)
        if any(run.metrics for run in everything) and not _values(everything, metric):
            continue
        problems.append(problem)
        twins = {model: sweep.same_as(some) for model, some in runs.items()}
        values = {model: _values(some, metric) for model, some in runs.items() if not twins[model]}
        best = _best(values, direction)
        for model, some in runs.items():
            rows[model].append(Cell(twins[model] or _summary(values[model], some), model in best))
        rows[FLOOR].append(Cell(_summary(floors(everything, metric), [])))

    filled = {label: cells for label, cells in rows.items() if any(text for text, _ in cells)}
    return Comparison(metric, meaning, problems, filled)


def floors(runs: list[Run], metric: str) -> list[float]:
    """Return the floor of each seed. Every model of a seed has the same, which must count once."""
    by_seed = {run.seed: run for run in runs if run.metrics}
    return _values(list(by_seed.values()), f"floor_{metric}")


def _values(runs: list[Run], metric: str) -> list[float]:
    return [run.metrics[metric] for run in runs if metric in run.metrics]


def _spread(values: list[float]) -> float:
    return float(np.std(values, ddof=1)) if len(values) > 1 else 0.0


def _best(values: dict[Label, list[float]], direction: int) -> set[Label]:
    """The best mean, and any within its standard deviation: seeds cannot tell those apart."""
    means = {model: direction * float(np.mean(some)) for model, some in values.items() if some}
    means = {model: mean for model, mean in means.items() if math.isfinite(mean)}
    if direction == NEITHER or len(means) < 2:
        return set()
    leader = min(means, key=means.__getitem__)
    limit = means[leader] + _spread(values[leader])
    return {model for model, mean in means.items() if mean <= limit}


def _summary(values: list[float], runs: list[Run]) -> str:
    if not values:
        return next((word for status, word in STATUSES.items() if _any(runs, status)), "")
    mean = float(np.mean(values))
    digits = ".3g" if abs(mean) >= 1e6 else ".0f" if abs(mean) >= 100 else ".3f"
    if 0 < abs(mean) < 0.01:
        digits = ".4f"
    text = f"{mean:z{digits}}" + (f" ± {_spread(values):{digits}}" if len(values) > 1 else "")
    return text + (f" ({len(values)} of {len(runs)})" if len(values) < len(runs) else "")


def _any(runs: list[Run], status: str) -> bool:
    return any(run.status == status for run in runs)


def _markdown(text: object) -> str:
    # An underscore inside a word starts no emphasis, and most names here have one.
    special = r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", " ".join(str(text).split()))


_LATEX = str.maketrans(
    {
        **{symbol: "\\" + symbol for symbol in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


def _latex(text: object) -> str:
    return " ".join(str(text).split()).translate(_LATEX)
