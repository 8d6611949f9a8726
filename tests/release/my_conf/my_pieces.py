"""A user's own classes, written against release 0.1.0. Their import paths must stay as they are."""

import pandas as pd
import torch

from riskdiff.batch import Batch
from riskdiff.data.benchmark import BenchmarkData
from riskdiff.methods import Diffusion
from riskdiff.noise import Noise


class Rings(BenchmarkData):
    def load(self) -> pd.DataFrame:
        angle, radius = 2 * torch.pi * torch.rand(200), 1.0 + torch.arange(200) % 2
        return pd.DataFrame({"x": radius * angle.cos(), "y": radius * angle.sin()})

    def extra_metrics(self, samples: pd.DataFrame) -> dict[str, float]:
        return {"radius": float((samples.x**2 + samples.y**2).pow(0.5).mean())}


class Logistic(Noise):
    heavy_tailed = False

    def characteristic(self, y: torch.Tensor) -> torch.Tensor:
        return torch.where(y == 0, 1, torch.pi * y / (torch.pi * y).sinh())

    def sample(self, shape: tuple[int, ...]) -> torch.Tensor:
        return torch.rand(shape).logit(eps=1e-7)


class LowRisk(Diffusion):
    def prepare(self, rows: Batch) -> Batch:
        risk = rows.risk.mean(dim=1)
        kept = rows.take(risk <= risk.median())
        self.facts["kept_rows"] = kept.rows
        return super().prepare(kept)


class HalfCredit(Diffusion):
    def psi(self, risk: torch.Tensor) -> torch.Tensor:
        self.facts["psi_calls"] = self.facts.get("psi_calls", 0) + 1
        return self.noise.psi(risk) / 2


class Masked(Diffusion):
    """Shows the network the gaps, and samples with a buffer and a parameter of its own."""

    inputs = 2
    sees_gaps = True

    def __init__(self, *args, pull: float = 0.5, **kwargs) -> None:
        super().__init__(*args, **kwargs)
        self.pull = pull
        self.register_buffer("gap_share", torch.zeros(self.layout.cells))
        self.shift = torch.nn.Parameter(torch.zeros(self.layout.cells))

    def prepare(self, rows: Batch) -> Batch:
        self.gap_share.copy_(rows.risk.isinf().float().mean(dim=0))
        return super().prepare(rows)

    def loss(self, batch: Batch) -> torch.Tensor:
        x, risk = batch
        gaps = risk.isinf().float()
        loss = self.risk_free_loss(lambda z, t: self.network(z, t, gaps), x, torch.zeros_like(x))
        return loss + (self.shift - 1).square().mean()

    def learnt_score(self):
        def score(x, t):
            centre = self.sde.u(t) * self.pull * (self.shift + 5 * self.gap_share)
            return self.network(x - centre, t, torch.zeros_like(x))

        return score
