"""DiffEM (Hosseintabar et al., 2025): EM whose E step samples a conditional diffusion."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from riskdiff.diffusion.samplers import Multistep
from riskdiff.diffusion.score import Score
from riskdiff.errors import InputError
from riskdiff.methods.diffusion import Diffusion, log_normal_levels
from riskdiff.methods.stage import Group, Stage
from riskdiff.methods.staged import Staged
from riskdiff.mixtures.matrix_free import Normal
from riskdiff.models import ConditionalModel
from riskdiff.observation import Batch, Observation
from riskdiff.observation.operators import operator_of

RANK = 48
TOP_LEVEL, LAST_LEVEL = 20.0, 0.02
CELLS_AT_ONCE = 2**17


class DiffEM(Staged, Diffusion):
    """A Gaussian completes the rows first. In each round, the conditional network learns the
    completed rows from new measurements of them, and completes the real rows again. The
    unconditional network learns the last draws.
    """

    sees_gaps = sees_operators = True
    model: ConditionalModel
    model_class = ConditionalModel

    def __init__(
        self, *args: Any, rounds: int = 4, draws: int = 4096, e_steps: int = 16, **kwargs: Any
    ) -> None:
        if min(rounds, draws, e_steps - 1) < 1:
            raise InputError("method.rounds and draws must be at least 1, and e_steps at least 2.")
        super().__init__(*args, **kwargs)
        self.rounds, self.draws, self.e_steps = rounds, draws, e_steps
        self.start = LowRankGaussian(self.layout.cells)

    def make_stages(self) -> list[Stage]:
        rounds = [Round(self, number) for number in range(self.rounds)]
        return [GaussianStage(self), *rounds, Prior(self, self.rounds)]

    def complete(self, rows: Batch, round: int) -> Tensor:
        """The E step."""
        if not round:
            return self.start(rows.rows).draw_given(self.model.as_gaussian(rows))
        sde, score = self.sde, self.model.score_given(rows)
        levels = torch.logspace(math.log10(TOP_LEVEL), math.log10(LAST_LEVEL), self.e_steps)
        times = sde.time(levels.to(rows.x))[:, None, None].expand(-1, rows.rows, 1)
        x = sde.v(times[0]) * torch.randn(rows.rows, self.layout.cells, device=self.device)
        x = Multistep(self.e_steps).solve(score, sde, x, times)
        x = sde.denoised(x, times[-1], score(x, times[-1]))
        return x if operator_of(rows) else rows.x.where(rows.risk == 0, x)


class LowRankGaussian(nn.Module):
    def __init__(self, cells: int) -> None:
        super().__init__()
        self.mean = nn.Parameter(torch.zeros(cells))
        self.log_spread = nn.Parameter(torch.full((cells,), -0.5))
        self.factors = nn.Parameter(0.03 * torch.randn(cells, min(cells, RANK)))

    def forward(self, rows: int) -> Normal:
        variance = (2 * self.log_spread).exp() + 1e-3
        return Normal(self.mean.expand(rows, -1), variance.expand(rows, -1), self.factors)


class GaussianStage(Stage):
    """Maximum likelihood of the measurements."""

    name = "gaussian"

    def __init__(self, method: DiffEM) -> None:
        self.method = method

    def groups(self) -> list[Group]:
        start = self.method.start
        return [([start.mean, start.factors], 3), ([start.log_spread], 6)]

    def default_steps(self, rows: int) -> int:
        return 500

    def loss(self, batch: Batch) -> Tensor:
        seen = self.method.model.as_gaussian(batch)
        return -self.method.start(batch.rows).log_evidence(seen).mean()


class Round(Stage):
    stretches = True

    def __init__(self, method: DiffEM, number: int) -> None:
        self.method, self.number, self.name = method, number, f"round{number + 1}"

    def groups(self) -> list[Group]:
        return [(self.method.model.conditional.parameters(), 1)]

    def default_steps(self, rows: int) -> int:
        return Diffusion.default_steps(self.method, rows) // (2 * self.method.rounds)

    def prepare(self, rows: Batch) -> None:
        self.rows = rows

    def begin(self, steps: int) -> int:
        method = self.method
        chosen = torch.randperm(self.rows.rows)[: method.draws]
        parts = chosen.split(CELLS_AT_ONCE // method.layout.cells + 1)
        rows = (self.rows.take(part).to(method.device) for part in parts)
        self.x = torch.cat([method.complete(part, self.number) for part in rows])
        return steps

    def loss(self, batch: Batch) -> Tensor:
        x, sde = (
            self.x[torch.randint(len(self.x), (batch.rows,), device=self.x.device)],
            self.method.sde,
        )
        t, eta = sde.time(log_normal_levels(x)), torch.randn_like(x)
        score, sigma = self.score(batch, x)(sde.kernel(x, t, eta), t), sde.sigma(t)
        return ((1 + sigma**2) * (eta + sde.v(t) * score) ** 2).mean()

    def score(self, batch: Batch, x: Tensor) -> Score:
        """Each draw is measured anew, as some other row was."""
        return self.method.model.score_given(Observation.of(batch).simulate(x, self.method.noise))

    def end(self) -> None:
        self.x = self.x[:0].clone()

    def state_dict(self) -> dict[str, Any]:
        return {"x": self.x}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.x = state["x"].to(self.method.device)


class Prior(Round):
    def __init__(self, method: DiffEM, number: int) -> None:
        super().__init__(method, number)
        self.name = "prior"

    def groups(self) -> list[Group]:
        return [(self.method.model.network.parameters(), 1)]

    def default_steps(self, rows: int) -> int:
        return Diffusion.default_steps(self.method, rows) // 2

    def score(self, batch: Batch, x: Tensor) -> Score:
        return self.method.model.network
