"""Find the questions that are only asked after certain answers to another."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.column_codec import Coder, Readings
from riskdiff.columns.rules import NO_CHANCE, Asked, listed_values
from riskdiff.columns.schema import Name

MOST_ANSWERS = 12
"""A whole number with more values opens a question over a range."""
LEAST_RATE = 0.5
"""Where fewer answer, even next to the rows that never do, the gaps may just grow more likely."""
SCREENED_ROWS = 2000


def gates(readings: Readings, coders: dict[Name, Coder]) -> Iterator[Asked]:
    """A gate is a category or a whole number: gaps past some value of a measurement stay gaps."""
    exact = {
        name: np.where(readings[name][1] == 0, readings[name][0], np.nan)
        for name, coder in coders.items()
        if coder.column.kind in ("category", "boolean", "integer") and not coder.column.period
    }
    for name, (values, _) in readings.items():
        answered = ~np.isnan(values)
        if (unexplained := ~answered).sum() < NO_CHANCE:
            continue
        some = np.random.default_rng(0).permutation(len(values))[:SCREENED_ROWS]
        found = [
            asked(name, coders[gate], readings, *opening)
            for gate, column in exact.items()
            if gate != name
            and _opening(coders[gate], column[some], answered[some])
            and (opening := _opening(coders[gate], column, answered))
        ]
        # A column that only goes with the gate closes fewer rows, and none of its own.
        for rule in sorted(found, key=lambda rule: -rule.closes(exact[rule.gate]).mean()):
            closed, known = rule.closes(exact[rule.gate]), ~np.isnan(exact[rule.gate])
            if (closed & unexplained).sum() * rule.rate >= NO_CHANCE:
                unexplained &= ~closed & known
                yield rule


def asked(
    name: Name,
    gate: Coder,
    readings: Readings,
    answers: np.ndarray | None,
    low: float | None = None,
    high: float | None = None,
) -> Asked:
    """Return the rule that a column is asked after these values of the gate, or in this range."""
    spelt, closed = None, []
    if answers is not None:
        spelt = gate.write(np.sort(answers)).astype(object).tolist()
        spelt = [a if isinstance(a, str | int | float) else str(a) for a in spelt]
        closed = np.setdiff1d(listed_values(gate), answers).tolist()
    whole, values = gate.column.kind == "integer", readings[gate.column.name][0]
    rule = Asked(name, gate.column.name, spelt, closed, low, high, whole, 1.0)
    answered = ~np.isnan(readings[name][0][~np.isnan(values) & ~rule.closes(values)])
    return replace(rule, rate=float((answered.sum() + 0.5) / (len(answered) + 1)))


def _opening(
    coder: Coder, gate: np.ndarray, answered: np.ndarray
) -> tuple[np.ndarray | None, float | None, float | None] | None:
    """Return the answers or the range outside which no row answers, if that is no chance."""
    gate, answered = gate[~np.isnan(gate)], answered[~np.isnan(gate)]
    if answered.sum() < NO_CHANCE / 2:
        return None
    every = listed_values(coder)
    if isinstance(coder, CategoryCoder) or 0 < len(every) <= MOST_ANSWERS:
        values, counts = np.unique(gate, return_counts=True)
        unanswered = ~np.isin(values, gate[answered])
        rate = answered.sum() / counts[~unanswered].sum()
        # A rare answer may have had no follow-up by chance.
        closed = unanswered & ((1 - min(rate, 0.9)) ** counts < 0.01)
        if rate >= LEAST_RATE / 2 and counts[closed].sum() * rate >= NO_CHANCE:
            return np.setdiff1d(every, values[closed]), None, None
        return None
    ends: list[float | None] = []
    for side in (1, -1):
        edge = (side * gate[answered]).min()
        outside = side * gate < edge
        if outside.sum() < NO_CHANCE:
            ends.append(None)
            continue
        nearest = np.argsort(side * gate[~outside], kind="stable")[: 2 * NO_CHANCE]
        rate = answered[~outside][nearest].mean()
        sharp = rate >= LEAST_RATE and outside.sum() * rate >= NO_CHANCE
        ends.append(float(side * edge) if sharp else None)
    return None if ends == [None, None] else (None, ends[0], ends[1])
