"""Estimates from the posteriors that a model knows without drawing."""

from collections.abc import Iterator

import numpy as np

from riskdiff.columns.column_codec import ColumnCodec, Readings
from riskdiff.columns.formulas import Formula
from riskdiff.columns.measures import NumberCoder
from riskdiff.columns.released_rules import Sum
from riskdiff.columns.rules import Asked, Order
from riskdiff.columns.schema import Name
from riskdiff.inference.measurements import BEYOND, RESOLUTION
from riskdiff.models.generative import Marginal

NODES = 0.5 + np.array([-1, 1]) / 12**0.5
"""Two points with the mean and the variance of a uniform interval."""


def estimate(
    codec: ColumnCodec, marginal: Marginal, readings: Readings, rows: np.ndarray
) -> Iterator[tuple[Name, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield the column's name, the rows for which `marginal` suffices, and their two moments."""
    low, high, p = (field.double().numpy() for field in marginal[1:])
    for name in (n for n, span in codec.spans.items() if span.start == marginal.cell):
        coder, (values, risks) = codec.coders[name], readings[name]
        values, risks = values[rows], risks[rows]
        if _is_computed(codec, name):
            continue
        if not isinstance(coder, NumberCoder):
            yield name, np.isnan(values), p.argmax(axis=1).astype(float), np.zeros(len(p))
        else:
            scale, cells = coder.scale, low[..., None] + (high - low)[..., None] * NODES
            nodes = scale.invert(cells).clip(*scale.support)
            if (points := (high == low).all(axis=0)).any():
                nodes[:, points] = coder.decode(low[0, points, None])[:, None]
            unit = np.ptp(nodes) or 1.0  # The values' own squares may not fit a float.
            mean = (p * nodes.mean(axis=2)).sum(axis=1)
            squares = (((nodes - mean[:, None, None]) / unit) ** 2).mean(axis=2)
            deviation = unit * (p * squares).sum(axis=1) ** 0.5
            # A measurement that is finer than the intervals, or far from them all, needs draws.
            resolved = (p * (high > low)).max(axis=1) < 0.3
            resolved &= points.all() | (
                scale.encode_risk(values, risks / coder.risk_unit) > RESOLUTION
            )
            agrees = abs(mean - values) * coder.risk_unit < BEYOND * risks
            sure = np.isnan(values) | resolved & agrees & ~coder.off_step(values, risks)
            sure &= p.any(axis=1)
            step = (coder.scale.step or RESOLUTION * coder.scale.spread) * coder.risk_unit
            least = RESOLUTION * np.where(risks > 0, np.minimum(risks, step), step)
            moments = np.array([mean, np.maximum(deviation * coder.risk_unit, least)])
            if coder.scale.decimals is not None:
                tidy = moments.round(coder.scale.decimals + 3)
                moments = np.where(moments[1] > 0.1 * coder.scale.step, tidy, moments)
            yield name, sure, moments[0], moments[1]


def _is_computed(codec: ColumnCodec, name: Name) -> bool:
    """Whether a rule, or its being an angle, tells more about the column than the network can."""
    close = getattr(codec, "further", ())
    return bool(getattr(codec.coders[name], "circle", None)) or any(
        (isinstance(rule, Sum | Formula) and isinstance(codec.coders[name], NumberCoder))
        or (isinstance(rule, Order) and rule.cell in close)
        or (isinstance(rule, Asked) and name == rule.gate)
        for rule in codec.rules
        if name in rule.columns
    )
