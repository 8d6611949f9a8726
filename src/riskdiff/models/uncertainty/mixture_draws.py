"""Gaussian mixtures, drawn from the posterior of the population."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from riskdiff.mixtures.bayesian.populations import Completion, Populations
from riskdiff.mixtures.bayesian.sampler import PopulationSampler
from riskdiff.mixtures.bayesian.variables import Variables
from riskdiff.models.uncertainty.members import Members
from riskdiff.observation import Observation
from riskdiff.observation.batch import Batch, Bounds, Layout
from riskdiff.observation.kinds import Limits
from riskdiff.observation.noise import Noise

LARGER = 8
"""A member's sample is so many times the table, so that its own scatter hardly shows."""
FEWEST_ROWS, MOST_CELLS = 2048, 2**20
ENTRIES_AT_ONCE = 2**19
FAR = 100
SETTLING = 12
"""The steps that a row takes from its start, where one step is not exact."""
MEMBERS_AT_ONCE = 64
STRIDE = 151
"""Successive copies come from draws that lie so far apart, and so are all but independent."""


class MixtureDraws(Members):
    roles: Tensor
    """Whether it was asked for, and whether it stands in for the model."""
    strides: Tensor
    seen_range: Tensor
    """(2, cells): where a cell has limits, nothing shows its distribution beyond this."""
    cautious: Tensor
    """The chains' own covariances, whose prior suits predicting one number from many."""

    def __init__(self, layout: Layout, noise: Noise) -> None:
        super().__init__()
        self.layout, self.noise = layout, noise

    def __len__(self) -> int:
        return len(self.get_buffer("drawn_000")) if self._buffers else 0

    def take(self, sampler: PopulationSampler) -> None:
        self.keep(sampler.variables._asdict())
        self.keep({f"drawn_{i:03}": f for i, f in enumerate(sampler.populations().tensors())})
        self.keep({"seen_range": sampler.seen_range, "cautious": torch.cat(sampler.cautious)})
        self.keep({"strides": sampler.chains.strides})
        self.keep({"rows": torch.tensor(sampler.rows), "roles": torch.tensor([True, False])})

    def stand_in(self, asked: bool) -> None:
        """From now on, draw all rows for the model. `asked` is whether the user wanted members."""
        self.roles.copy_(torch.tensor([asked, True]))

    @property
    def asked(self) -> bool:
        return bool(self and self.roles[0])

    @property
    def stands_in(self) -> bool:
        return bool(self and self.roles[1])

    @property
    def variables(self) -> Variables:
        return Variables(*map(self.get_buffer, Variables._fields))

    @property
    def populations(self) -> Populations:
        names = sorted(name for name in self._buffers if name.startswith("drawn_"))
        return Populations.of([*map(self.get_buffer, names)])

    def samples(self, sample: Callable[[int], Tensor]) -> Iterator[Tensor]:
        """Sobol's points, shifted at random for each member, scatter far less than random ones."""
        populations, variables = self.populations, self.variables
        size = len(populations.odds) + len(variables.numbers)
        wanted = max(FEWEST_ROWS, min(LARGER * int(self.rows), MOST_CELLS // self.layout.cells))
        n = 2 ** (wanted - 1).bit_length()
        engine = torch.quasirandom.SobolEngine(size, True, int(torch.randint(2**31, ())))
        points = engine.draw(n, dtype=torch.float64).T.to(populations.mean)
        widest = max(size * populations.mean.shape[2], int(variables.sizes.sum()))
        for some in torch.arange(len(self)).split(ENTRIES_AT_ONCE // (n * widest) + 1):
            shares = (points + points.new_empty(len(some), size, 1).uniform_()) % 1
            yield self._sample(populations.take(some), shares)

    def extremes(self, x: Tensor) -> list[Tensor]:
        near = x.clamp(*self.seen_range.to(x))
        return [near, near + FAR * (x - near).sign()] if self.seen_range.isfinite().any() else []

    def predictive(self, n: int) -> Tensor:
        """Return new rows, of which each is from any member."""
        populations, variables = self.populations, self.variables
        some = populations.take(torch.randperm(len(self))[:n])
        size = len(some.mean), len(some.odds) + len(variables.numbers), -(-n // len(some.mean))
        x = self._sample(some, some.mean.new_empty(size).uniform_())
        return x.transpose(0, 1).flatten(0, 1)[:n]

    def predictive_given(self, rows: Batch, bounds: Bounds | None) -> Tensor:
        if bounds is not None:
            low, high = (edge.to(rows.x).expand_as(rows.x) for edge in bounds)
            ranged = low.isfinite() | high.isfinite()
            limits = Limits(low, high, (~ranged).to(low))
            rows = Observation(rows.x.clamp(low, high), rows.risk.masked_fill(ranged, 1), (limits,))
        first = torch.randint(len(self), ())
        return self.complete(rows, first + torch.randint(MEMBERS_AT_ONCE, (rows.rows,)))

    def complete(self, rows: Batch, copies: Tensor, complete: object = None) -> Tensor:
        populations, variables = self.populations._replace(covariance=self.cautious), self.variables
        x, members = torch.empty_like(rows.x), (-1 - STRIDE * copies) % len(self)
        size = 8 * ENTRIES_AT_ONCE // (populations.covariance[0].numel() + 1) + 1
        for member in members.unique():
            population = populations.take(member[None])
            for at in (members == member).nonzero()[:, 0].split(size):
                part = rows.take(at).to(population.mean.device)
                chain = Completion(variables.read(part, self.noise), population)
                for _ in range(1 if chain.is_exact else SETTLING):
                    clean = chain.step(population)
                x[at] = variables.write(chain.levels, clean, self.layout.cells)[0].to(x)
        return rows.x.where(rows.risk == 0, x)

    def _sample(self, some: Populations, shares: Tensor) -> Tensor:
        return self.variables.write(*some.sample(shares, self.strides), self.layout.cells)
