"""Fit a masked model to rows as they were observed, until held-out rows stop growing likelier."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from riskdiff.models.discrete import MaskedModel
from riskdiff.models.vocabulary import UNKNOWN
from riskdiff.observation import Batch
from riskdiff.observation.noise import Noise
from riskdiff.progress import Progress
from riskdiff.seeds import seeded

BATCH = 256
RATE = 3e-3
DECAY = 0.1
HELD_OUT, MOST_HELD_OUT = 0.1, 2000
PATIENCE = 3
LAST_PHASE = 0.3
MOST_REDRAWN = 25_000


class MaskedFit:
    """Only the `targets` columns are ever masked, and so learnt."""

    def __init__(
        self, model: MaskedModel, rows: Batch, noise: Noise, targets: Tensor | None = None
    ) -> None:
        self.model, self.vocabulary, self.rows, self.noise = model, model.vocabulary, rows, noise
        self.known = self.vocabulary.identify(rows)
        self.drawn = self.known.clone()
        """The same, with draws from the model's own posterior where the token is unknown."""
        self.targets = (
            torch.ones_like(self.known[0], dtype=torch.bool) if targets is None else targets
        )
        self.binned = self.vocabulary.column_sum(self.vocabulary.is_bin[:, None].float()) > 0

    def run(self, steps: int, device: torch.device) -> int:
        """Take at most `steps`, of which the last learn from every row. Return their number."""
        home = self.known.device
        self._move(device)
        with Progress("Training the discrete stage", steps) as self.progress:
            taken = self._run(steps)
        self._move(home)
        return taken

    def _move(self, device: torch.device) -> None:
        for name, part in vars(self).items():
            if isinstance(part, Tensor | Batch | MaskedModel):
                setattr(self, name, part.to(device))

    def _run(self, steps: int) -> int:
        model, order = self.model, torch.randperm(self.rows.rows, device=self.known.device)
        cut = min(MOST_HELD_OUT, max(1, round(HELD_OUT * len(order))))
        held_out, train = order[:cut], order[cut:]
        model.describe(self._marginal(order[:10_000]))
        model.requires_grad_(True)
        groups: list[dict[str, Any]] = [
            {"params": [weight for weight in model.parameters() if weight.ndim >= 2]},
            {"params": [w for w in model.parameters() if w.ndim < 2], "weight_decay": 0},
        ]
        adam = torch.optim.AdamW(groups, RATE, (0.9, 0.99), weight_decay=DECAY, fused=True)
        average = deepcopy(model).eval()
        every = max(10, min(200, len(train) // 50))
        best, best_step, kept = torch.inf, 0, deepcopy(model.state_dict())
        step = 0
        for step, chosen in enumerate(self._batches(train, int(steps / (1 + LAST_PHASE))), 1):
            self._step(adam, chosen, min(1, step / 30))
            with torch.no_grad():
                torch._foreach_lerp_(
                    [*average.parameters()], [*model.parameters()], max(2 / every, 8 / (step + 8))
                )
            if step % every == 0:
                loss = self.held_out_loss(average, held_out)
                if loss < best:
                    best, best_step = loss, step
                    kept = deepcopy(average.state_dict())
                elif step >= best_step + PATIENCE * every:
                    model.load_state_dict(kept)
                    break
                if step % (4 * every) == 2 * every:
                    self._redraw(average, order[torch.randperm(len(order))[:MOST_REDRAWN]])
        last = max(1, round(LAST_PHASE * (best_step or step)))
        self.progress.total = step + last
        for done, chosen in enumerate(self._batches(order, last)):
            self._step(adam, chosen, 0.7 * (1 - done / last))
        model.eval().requires_grad_(False).zero_grad()
        self.best = best
        return step + last

    def loss(self, model: MaskedModel, chosen: Tensor) -> Tensor:
        """Mask a uniform share of each row's cells, and return their mean −ln Σ p·L."""
        vocabulary, rows, known = self.vocabulary, self.rows.take(chosen), self.known[chosen]
        likelihood = evidence = vocabulary.likelihood(rows, known, self.noise)
        share, drawn_share, free = torch.rand(3, len(chosen), device=known.device)
        chance = torch.rand_like(known.T, dtype=torch.float)
        masked = (chance <= share.maximum(chance.amin(dim=0))) & self.targets[:, None]
        # Sampling never shows a measurement, so some rows do without.
        masked |= self.binned & self.targets[:, None] & (free < 0.1)
        if model.training:
            if (known == UNKNOWN).any():
                drawn = self.drawn[chosen].T.masked_fill(
                    torch.rand_like(chance) > 2 * drawn_share - 0.3, UNKNOWN
                )
                evidence = vocabulary.one_hot(drawn.T, likelihood)
            evidence = self._with_pretended_noise(evidence, rows, known)
        shown = model.shown(evidence) * vocabulary.by_token(~masked)
        weight = masked / masked.sum(dim=0).clamp(min=1)
        if rows.weight is not None:
            weight = weight * rows.weight / rows.weight.mean()
        return (weight * model.surprise(shown, likelihood)).sum(dim=0).mean()

    @torch.no_grad()
    def held_out_loss(self, model: MaskedModel, chosen: Tensor) -> float:
        """The loss under the same masks every time."""
        with seeded("masks"):
            parts = chosen.repeat(max(1, min(8, 4000 // len(chosen)))).split(1024)
            return sum(len(part) * self.loss(model, part).item() for part in parts) / sum(
                map(len, parts)
            )

    def _step(self, adam: torch.optim.Optimizer, chosen: Tensor, rate: float) -> None:
        for group in adam.param_groups:
            group["lr"] = rate * RATE
        adam.zero_grad()
        self.loss(self.model.train(), chosen).backward()
        adam.step()
        self.progress.advance()

    def _batches(self, rows: Tensor, steps: int) -> Iterator[Tensor]:
        """Go through the rows in a new order each time."""
        queue = rows[:0]
        for _ in range(steps):
            if len(queue) < BATCH:
                queue = torch.cat([queue, rows[torch.randperm(len(rows))]])
            yield queue[:BATCH]
            queue = queue[BATCH:]

    def _marginal(self, chosen: Tensor) -> Tensor:
        """Deconvolve each column alone, by a few steps of EM."""
        rows, vocabulary = self.rows.take(chosen), self.vocabulary
        likelihood = vocabulary.likelihood(rows, self.known[chosen], self.noise)
        likelihood *= ~rows.gaps.T[vocabulary.cell]
        weight = 1 if rows.weight is None else rows.weight / rows.weight.mean()
        marginal = self.model.marginal[:, None]
        for _ in range(10 if (self.known[chosen] == UNKNOWN).any() else 1):
            shares = vocabulary.normalised(marginal * likelihood).nan_to_num()
            marginal = vocabulary.normalised((weight * shares).sum(dim=1, keepdim=True) + 0.2)
        return marginal[:, 0]

    def _redraw(self, model: MaskedModel, chosen: Tensor) -> None:
        """Stochastic EM: later inputs are clean tokens, as they will be in sampling."""
        for part in chosen[(self.known[chosen] == UNKNOWN).any(dim=1)].split(2048):
            known = self.known[part]
            likelihood = self.vocabulary.likelihood(self.rows.take(part), known, self.noise)
            self.drawn[part] = known.maximum(model.draw(likelihood, known == UNKNOWN))

    def _with_pretended_noise(self, evidence: Tensor, rows: Batch, known: Tensor) -> Tensor:
        """Blur the numbers of a few rows, so that a model of clean rows can denoise noisy ones."""
        vocabulary, few = self.vocabulary, slice(len(known) // 16)
        x = rows.x[few][:, vocabulary.first_cells].T
        risk = (torch.randn_like(x) - 1).exp()
        seen, middle = (
            x + risk * torch.randn_like(x),
            (vocabulary.low + vocabulary.high)[:, None] / 2,
        )
        logs = -0.5 * ((vocabulary.by_token(seen) - middle) / vocabulary.by_token(risk)) ** 2
        blurred = (logs - vocabulary.column_max(logs, vocabulary.column)).clamp(min=-60).exp()
        chosen = vocabulary.is_number[:, None] & (known[few].T != UNKNOWN)[vocabulary.column]
        return torch.cat([blurred.where(chosen, evidence[:, few]), evidence[:, few.stop :]], dim=1)
