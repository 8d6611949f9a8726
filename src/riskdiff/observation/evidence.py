"""All that was seen of some rows: its likelihood, and how to simulate it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import torch
from torch import Tensor

from riskdiff.observation.batch import Batch
from riskdiff.observation.likelihood import Likelihood
from riskdiff.observation.noise import Gaussian, Noise

if TYPE_CHECKING:
    Rows = Batch
else:
    from riskdiff.observation.batch import Rows

GAUSSIAN = Gaussian()


class Kind(ABC):
    """A kind of error: a dataclass of float tensors that each start with (rows, cells).

    Zeros must mean that a cell has no such error.
    """

    name: ClassVar[str]

    @abstractmethod
    def refine(self, cells: Likelihood, noise: Noise) -> Likelihood:
        """Return the cells' likelihood with this kind taken into account."""

    def measure(self, clean: Tensor) -> Tensor:
        """Return what would be seen of the clean rows if there were no noise."""
        return clean

    def coupling(self, rows: Batch, clean: Tensor) -> Tensor | float:
        """Return what a row's log-likelihood has beyond the sum over its cells."""
        return 0.0

    def simulate(self, seen: Batch, clean: Tensor, noise: Noise) -> tuple[Batch, Self]:
        """Return the cells and this kind as they are once it has acted on a new measurement.

        `seen` holds `clean` with the noise of each cell's risk, and of the kinds before this one.
        """
        raise NotImplementedError(f"{type(self).__name__} has no `simulate`.")

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(**{name: change(field) for name, field in vars(self).items()})

    def absent(self, rows: int) -> Self:
        """Return this kind for rows that have no such error."""
        return self.map(lambda field: field.new_zeros(rows, *field.shape[1:]))

    def join(self, other: Self, dim: int = 0) -> Self:
        fields = {name: torch.cat([f, getattr(other, name)], dim) for name, f in vars(self).items()}
        return type(self)(**fields)


@Batch.register
@dataclass(eq=False)
class Observation(Rows):  # type: ignore[misc]
    """A batch with further kinds of error, applied in order, and a weight for each row.

    `x` and `risk` hold each cell's nearest Gaussian. A risk of 0 or ∞ overrides every kind, so a
    cell that a kind describes has a risk between the two.

    It unpacks as `x, risk`, but is no tuple: Lightning and DDP rebuild a tuple from its items
    when they move or cast it, which would drop the rest.
    """

    x: Tensor
    risk: Tensor
    kinds: tuple[Kind, ...] = ()
    """Such as `Lopsided`, `Limits` or `Blunders`, from `riskdiff.observation.kinds`."""
    weight: Tensor | None = None
    """How many of the population each row stands for, if the rows differ in that."""
    index: Tensor | None = None
    """Each row's position among the training rows."""

    if TYPE_CHECKING:

        def __new__(cls, *args: Any, **kwargs: Any) -> Self: ...

    @classmethod
    def of(cls, rows: Batch) -> Self:
        return cls(rows.x, rows.risk, rows.kinds, rows.weight, rows.index)

    def measure(self, x: Tensor) -> Tensor:
        """Return A·x, which is x unless a kind is an operator."""
        for kind in self.kinds:
            x = kind.measure(x)
        return x

    def log_prob(self, x: Tensor, noise: Noise = GAUSSIAN) -> Tensor:
        """Return ln p(what was seen | x) for each row. An exact cell gives 0, or else −∞."""
        cells, x = Likelihood.of(self, noise), self.measure(x)
        each = cells.log_terms(x).logsumexp(dim=-1).masked_fill(self.risk == 0, 0)
        ruled_out = (x < cells.low) | (x > cells.high) | ((self.risk == 0) & (x != self.x))
        total = each.masked_fill(ruled_out, -torch.inf).flatten(1).sum(dim=1)
        return total + sum(kind.coupling(self, x) for kind in self.kinds)

    def simulate(self, x: Tensor, noise: Noise = GAUSSIAN) -> "Observation":
        """Return what might be seen of the clean rows `x`, with these errors, gaps and limits."""
        x = self.measure(x)
        measured = x + self.risk * noise.sample(tuple(x.shape)).to(x)
        seen, kinds = Batch(measured.masked_fill(self.gaps, 0), self.risk), []
        settled = (self.risk == 0) | self.gaps
        for kind in self.kinds:
            changed, simulated = kind.simulate(seen, x, noise)
            seen = Batch(seen.x.where(settled, changed.x), seen.risk.where(settled, changed.risk))
            kinds.append(simulated)
        return self._replace(x=seen.x, risk=seen.risk, kinds=tuple(kinds))

    def map(self, change: Callable[[Tensor], Tensor]) -> "Observation":
        kinds = tuple(kind.map(change) for kind in self.kinds)
        weight, index = (None if f is None else change(f) for f in (self.weight, self.index))
        if self.index is not None and index is not None and index.is_floating_point():
            index = self.index.to(index.device)  # A cast is for the values alone.
        return type(self)(change(self.x), change(self.risk), kinds, weight, index)

    def join(self, other: Batch) -> "Observation":
        """Return these rows, and then those of `other`."""
        ours, theirs = ({type(kind): kind for kind in rows.kinds} for rows in (self, other))
        ours = {key: k.absent(self.rows) for key, k in theirs.items() if key not in ours} | ours
        kinds = tuple(k.join(theirs.get(key) or k.absent(other.rows)) for key, k in ours.items())
        weight, index = (
            None if first is None or second is None else torch.cat([first, second])
            for first, second in ((self.weight, other.weight), (self.index, other.index))
        )
        x, risk = torch.cat([self.x, other.x]), torch.cat([self.risk, other.risk])
        return type(self)(x, risk, kinds, weight, index)

    def beside(self, other: Batch) -> "Observation":
        """Return these rows, with the cells of `other` after their own."""
        ours, theirs = ({type(kind): kind for kind in rows.kinds} for rows in (self, other))
        kinds = []
        for key, kind in (ours | theirs).items():
            left, right = (
                own.get(key) or kind.absent(self.rows).map(partial(_widened, like=rows.x))
                for own, rows in ((ours, self), (theirs, other))
            )
            kinds.append(left.join(right, dim=1))
        x, risk = (torch.cat(pair, dim=1) for pair in zip(self, other, strict=True))
        return self._replace(x=x, risk=risk, kinds=tuple(kinds))

    def with_cells(self, x: Tensor, risk: Tensor) -> "Observation":
        return self._replace(x=x, risk=risk)

    def _replace(self, **fields: Any) -> Self:
        return type(self)(**vars(self) | fields)

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.x, self.risk))

    def __getitem__(self, at: Any) -> Any:
        return (self.x, self.risk)[at]

    def __len__(self) -> int:
        return 2


def _widened(field: Tensor, like: Tensor) -> Tensor:
    return field[:, :1].expand(*like.shape, *field.shape[2:])


Evidence = Observation
"""Its name in earlier releases."""
