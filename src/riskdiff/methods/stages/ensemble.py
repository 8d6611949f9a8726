"""Members that go on from the model together, each under its own bootstrap weights."""

import torch
from torch import Tensor

from riskdiff.methods.bootstrap import replicates
from riskdiff.methods.stage import Group
from riskdiff.methods.stages.discrete_stage import BATCH, HIDDEN_RATE, TOKEN_RATE
from riskdiff.methods.stages.draws import DrawingStage, Draws
from riskdiff.methods.stages.masking import masked_loss
from riskdiff.methods.stages.mixture_stage import AXES_RATE, RATE
from riskdiff.mixtures.variational import effective_rows
from riskdiff.models import Cascade
from riskdiff.networks.backbone import full_precision
from riskdiff.observation import Batch, Observation


class EnsembleStage(DrawingStage):
    name = "ensemble"
    peak = 0.7

    def __init__(self, draws: Draws, model: Cascade, size: int) -> None:
        super().__init__(draws)
        self.model = model
        model.members.extend(model.new_member() for _ in range(size - len(model.members)))
        self.members: list[Cascade] = list(model.members)  # type: ignore[arg-type]

    def groups(self) -> list[Group]:
        groups: list[Group] = []
        for member in self.members:
            groups += [([member.mixture.axes], AXES_RATE), (member.mixture.parameters(), RATE)]
            if masked := member.discrete:
                groups += [
                    (masked.blocks.parameters(), HIDDEN_RATE),
                    (masked.parameters(), TOKEN_RATE),
                ]
        return groups

    def default_steps(self, rows: int) -> int:
        return 150

    def prepare(self, rows: Batch) -> None:
        each = replicates(rows, len(self.members))
        self.weights = torch.stack([r.weight for r in each if r.weight is not None])
        self.rows = effective_rows(rows) / 2

    def begin(self, steps: int) -> int:
        self.draws.complete(steps)
        for member in self.members:
            member.load_state_dict(self.model.new_member().state_dict())
        return steps

    def loss(self, batch: Batch) -> Tensor:
        batch = batch.take(slice(BATCH))
        clean, total = self.draws.of(batch).x, batch.x.new_zeros(())
        drawn = self.model.vocabulary.identify(Batch.exact(clean))
        for member, weight in zip(self.members, self.weights.to(clean), strict=True):
            rows = Observation.of(batch)._replace(weight=weight[batch.index])
            with full_precision(clean):
                total = total + member.mixture.loss(rows, self.noise, clean, self.rows)[0]
            if member.discrete:
                total = total + masked_loss(member.discrete, rows, self.noise, drawn=drawn)
        return total
