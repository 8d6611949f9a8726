"""Each cell's quantiles, and its chance of lying above a threshold."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import NamedTuple, Self

import numpy as np

from riskdiff.columns.angles import Circle
from riskdiff.columns.column_codec import ColumnCodec
from riskdiff.columns.schema import Name
from riskdiff.errors import InputError
from riskdiff.inference.quantities import levels_of, thresholds


class Tails(NamedTuple):
    columns: list[Name]
    quantiles: list[float]
    above: dict[Name, float]
    circles: dict[Name, Circle]

    @classmethod
    def parse(
        cls,
        codec: ColumnCodec,
        quantiles: Iterable[float] | float | None,
        above: Mapping[Name, float] | None,
    ) -> Self:
        listed = quantiles if isinstance(quantiles, Iterable) else [quantiles]
        shares = [] if quantiles is None else list(listed)
        if not all(isinstance(share, Real) and 0 < float(share) < 1 for share in shares):
            raise InputError(f"Quantiles lie between 0 and 1, as 0.05 does, not {quantiles!r}.")
        limits = thresholds(codec, above)
        numbers = [name for name, levels in levels_of(codec).items() if levels is None]
        circles = {n: c for n in numbers if (c := getattr(codec.coders[n], "circle", None))}
        return cls(numbers if shares else list(limits), shares, limits, circles)  # type: ignore[arg-type]

    def of(self, name: Name, drawn: np.ndarray) -> dict[str, np.ndarray]:
        """Reduce the first axis of a column's draws. The keys are suffixes for its name."""
        drawn = circle.gathered(drawn) if (circle := self.circles.get(name)) else drawn
        each = np.quantile(drawn, self.quantiles, axis=0, method="inverted_cdf")
        each = circle.wrapped(each) if circle else each
        found = {f"_q{share:g}": q for share, q in zip(self.quantiles, each, strict=True)}
        if name in self.above:
            found["_above"] = (drawn > self.above[name]).mean(axis=0)
        return found


NO_TAILS = Tails([], [], {}, {})
