"""How `posterior` trains on records. docs/series-model.md describes the model."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from riskdiff.columns.outliers import spikes
from riskdiff.methods.stage import Group, Stage
from riskdiff.models import AutoregressiveModel
from riskdiff.models.records.history import Past
from riskdiff.models.records.logistics import LogisticMixture
from riskdiff.models.records.ranked_columns import Cells
from riskdiff.models.records.record_model import length_of
from riskdiff.networks.backbone import full_precision
from riskdiff.observation import Batch, Observation
from riskdiff.observation.kinds import Blunders, Limits, censored, nearest_gaussian
from riskdiff.observation.likelihood import truncate

READINGS_A_STEP, CELLS_A_STEP = 8_000, 60_000
USUAL_BATCH = 64
"""A step takes half of a batch of this size, or fewer records if they would hold more than those.
Of any other batch it takes the same share."""
MOST_FITTED_CELLS = 10_000_000
STEPS_A_RECORD, LEAST_STEPS, MOST_STEPS = 0.6, 400, 2000
QUESTIONS = 4
"""So many times a step, for each record and kind of evidence, some attributes are predicted."""


class RecordStage(Stage):
    """Each network maximises the likelihood of the readings as they were observed."""

    name = "records"
    stretches = True
    records_a_step, records, mean_weight = USUAL_BATCH // 2, 1000, 1.0

    def __init__(self, model: AutoregressiveModel) -> None:
        self.model, self.layout, self.noise = model, model.layout, model.noise

    def groups(self) -> list[Group]:
        return [(self.model.parameters(), 1)]

    def default_steps(self, rows: int) -> int:
        return min(max(round(STEPS_A_RECORD * rows), LEAST_STEPS), MOST_STEPS)

    def prepare(self, rows: Batch) -> None:
        model, cells = self.model, self.layout.cells
        some = rows.take(torch.randperm(rows.rows)[: MOST_FITTED_CELLS // cells + 1])
        weight, self.mean_weight = _weights(some), _weights(rows).mean().item()
        some = Observation(some.x, some.risk, some.kinds)
        signals, attributes = model.parts(_spread_limits(some))
        signals = _without_spikes(signals, model.parts(some)[0])
        attributes = _with_length(attributes, signals)
        columns = [*map(Batch, signals.x.unbind(2), signals.risk.unbind(2))]
        columns += map(Batch, attributes.x.T, attributes.risk.T)
        points = [[point[0] for point in column.points] for column in self.layout.tokens]
        for i, (column, values) in enumerate(zip(columns, [*points, []], strict=True)):
            read = column.take(~column.gaps)
            weights = weight[(~column.gaps).nonzero()[:, 0]]
            model.ranked.fit(i, read.x, read.risk == 0, torch.tensor(values), weights)
        model.attributes.components.fit(model.ranked, model.signals)
        model.attributes.gap_logits.copy_(
            attributes.gaps.float().mean(dim=0).logit().clamp(-30, 30)
        )
        for network in (model.generator, model.smoother):
            network.head.components.fit(model.ranked, 0)
        model.generator.pattern.fit(~signals.gaps, attributes.x[:, -1])
        model.copula.fit(model.ranked.view(*signals))

        readings = (~signals.gaps).sum().item() / some.rows
        fitting = min(READINGS_A_STEP / readings, CELLS_A_STEP / cells)
        self.records, self.records_a_step = rows.rows, int(min(max(fitting, 2), USUAL_BATCH // 2))

    def loss(self, batch: Batch) -> Tensor:
        with full_precision(batch.x):  # A repeated value is finer than half precision resolves.
            losses = self.losses(
                batch.take(slice(-(-self.records_a_step * batch.rows // USUAL_BATCH)))
            )
        prior = self.model.attributes.penalty() / (self.records * self.model.attributes.count)
        return sum(losses.values()) + prior

    def held_out_loss(self, rows: Batch) -> Tensor:
        """The sum of the networks' negative log-likelihoods, each for one cell."""
        was_training, _ = self.model.training, self.model.eval()
        losses = [torch.stack([*self.losses(part).values()]).sum() for part in rows.chunks(32)]
        self.model.train(was_training)
        return torch.stack(losses).mean()

    def losses(self, rows: Batch) -> dict[str, Tensor]:
        model, ranked = self.model, self.model.ranked
        signals, attributes = model.parts(rows)
        places = (~signals.gaps).nonzero()
        count = max(len(places), 1)
        weight = _weights(rows) / self.mean_weight
        at = places[torch.randperm(len(places))[: 2 * READINGS_A_STEP].sort().values].unbind(1)

        def mean_loss(mixture: LogisticMixture, signals: Batch) -> Tensor:
            return -(weight[at[0]] * ranked.log_likelihood(mixture, signals.take(at), at[2])).mean()

        shown = self._thinned(signals)
        past, stated = model.smoother.earlier(shown), model.view(attributes)
        some = stated.only(_shown(stated.seen, none=0.3, every=0.4))
        mixture, _ = model.smoother(
            model.smoother.read(shown, past, model.attributes.embed(some)), at
        )
        losses = {
            "smoother": mean_loss(mixture, signals),
            "attributes": self._attribute_loss(
                _with_length(attributes, signals), shown, past, weight
            ),
        }

        # The generator writes clean readings, so it learns from draws of the noisy ones.
        if (noisy := (rows.risk > 0) & ~rows.gaps).any():
            with torch.no_grad():
                signals, attributes = model.parts(rows.fixed(noisy, model.complete(rows, False)))
        attributes = _with_length(attributes, signals)
        given = model.attributes.embed(model.view(attributes), attributes.gaps)
        pattern_loss, mixture = model.generator(
            ranked.view(*signals), given, attributes.x[:, -1], at
        )
        losses["pattern"] = (weight * pattern_loss).sum() / count
        losses["generator"] = mean_loss(mixture, signals)
        return losses

    def _attribute_loss(
        self, attributes: Batch, signals: Cells, past: Past, weight: Tensor
    ) -> Tensor:
        """Ask with no readings, with the whole record and its length, and with its first visits.

        All visits count alike, so a record that stops early is not taken for one that has ended.
        """
        model, third = self.model, QUESTIONS * attributes.rows
        each_row = torch.arange(third, device=model.device) % attributes.rows
        later = torch.linspace(1, 4, model.steps, device=model.device)
        visit = torch.multinomial((signals.seen.any(dim=2) * later + 1e-9).flatten(), third, True)
        row = torch.cat([each_row, each_row, visit // model.steps])
        steps = torch.cat([0 * visit, length_of(signals.seen)[each_row], visit % model.steps + 1])
        asked, kind = (
            attributes.take(row),
            torch.arange(len(row), device=model.device) // third,
        )
        is_length = torch.arange(asked.x.shape[1], device=model.device) == self.layout.attributes
        whole, begun = kind[:, None] == 1, kind[:, None] == 2
        shown = _shown(asked.gaps, none=0.15, every=0) | whole & _shown(asked.gaps, 0, 0)
        shown = torch.where(is_length, whole, shown)
        embedded = model.attributes.embed(
            model.view(asked).only(shown), asked.gaps & shown & ~begun
        )
        at = (~shown & ~(begun & is_length)).nonzero(as_tuple=True)
        mixture, gap = model.attributes(embedded, model.evidence(past, row, steps), at)
        known, each = ~asked.gaps[at], asked.take(at)
        logs = model.ranked.log_likelihood(
            mixture.take(known), each.take(known), at[1][known] + model.signals
        )
        weight = weight[row[at[0]]]
        gaps = binary_cross_entropy_with_logits(gap, (~known).float(), weight, reduction="sum")
        return (gaps - (weight[known] * logs).sum()) / len(gap)

    def _thinned(self, signals: Batch) -> Cells:
        """Practise what `denoise` meets: gaps of each shape, an unknown future, and error bars."""
        x, risk = signals
        (records, steps, count), device = x.shape, x.device

        def sometimes(share: float, most: float) -> Tensor:
            """A number up to `most` for this share of the records, and 0 for the others."""
            chance, size = torch.rand(2, records, 1, 1, device=device)
            return (chance < share) * most * size

        hidden = torch.rand_like(x) < sometimes(0.9, 0.2) + sometimes(0.05, 1)
        hidden |= torch.rand(records, steps, 1, device=device) < sometimes(0.2, 0.9)
        hidden |= torch.rand(records, 1, count, device=device) < sometimes(0.2, 0.5)
        cut = (1 - sometimes(0.2, 1)) * length_of(~signals.gaps)[:, None, None]
        hidden |= torch.arange(steps, device=device)[:, None] >= cut
        numbers = torch.tensor([c.is_number for c in self.layout.tokens[:count]], device=device)
        added = sometimes(0.1, 1) * torch.rand(records, 1, count, device=device) * numbers
        added = added * (risk == 0) * (torch.rand_like(x) > sometimes(0.5, 1))
        x = x + added * self.noise.sample(x.shape).to(x)
        return self.model.ranked.view(x, (risk + added).masked_fill(hidden, torch.inf))


def _weights(rows: Batch) -> Tensor:
    return torch.ones_like(rows.x[:, 0]) if rows.weight is None else rows.weight


def _shown(like: Tensor, none: float, every: float) -> Tensor:
    """Choose a random share of each row's cells: in some rows none, and in some all."""
    share = (torch.rand(len(like), 1, device=like.device) - none) / (1 - none - every)
    return torch.rand(like.shape, device=like.device) < share


def _with_length(attributes: Batch, signals: Batch) -> Batch:
    is_length = torch.zeros_like(attributes.gaps)
    is_length[:, -1] = True
    return attributes.fixed(is_length, length_of(~signals.gaps)[:, None].float())


def _spread_limits(rows: Batch) -> Batch:
    """Return plain rows, in which a limit is a standard normal value beyond it."""
    (x, risk), at = nearest_gaussian(rows), censored(rows).nonzero(as_tuple=True)
    for kind in rows.kinds:
        if isinstance(kind, Limits):
            zero = torch.zeros_like(x[at])
            x = x.index_put(at, truncate(zero, zero + 1, kind.low[at], kind.high[at])[1])
    return Batch(x, risk)


def _without_spikes(signals: Batch, stated: Batch) -> Batch:
    """Plain blunders are no part of a signal's distribution. Other readings stand in for them."""
    x = signals.x.clone()
    for kind in stated.kinds:
        if isinstance(kind, Blunders):
            for values, rate in zip(x.unbind(2), kind.rate.unbind(2), strict=True):
                if len(read := values[rate > 0]):
                    wrong = torch.from_numpy(spikes(read.numpy(), rate.nonzero()[:, 0].numpy()))
                    others = read[~wrong][torch.randint(int((~wrong).sum()), read.shape)]
                    values[rate > 0] = others.where(wrong, read)
    return Batch(x, signals.risk)
