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
RATE, HIDDEN_RATE = 1e-2, 2e-3
"""Of the tokens' own vectors, and of the hidden layers."""
DECAY = 0.02
WARM_UP, LAST_RATE = 30, 0.15
AVERAGING = 5
"""The average weighs step t by t⁴. One step's weights miss the columns' shares by percents."""
HELD_OUT, MOST_HELD_OUT = 0.1, 2000
PATIENCE = 3
FEW_ROWS = 30
"""Of a small table, the last slight gains come with samples that are nearer to its rows."""
LAST_PHASE = 0.25
"""The share of the steps that come after the held-out rows have rejoined."""
MOST_REDRAWN = 40_000
FEW_MASKED = 0.3
NO_CHANCE = 6
"""Standard deviations of a χ² statistic."""
MOST_KEPT = 2**27
"""The rows × tokens up to which likelihoods are computed once, and not at every step."""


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
        self.selective = torch.zeros_like(self.targets)
        """The columns in which it depends on the rest of the row whether a cell is a gap."""
        self.kept: Tensor | None = None
        if ((rows.risk > 0) & ~rows.gaps).any() and rows.rows * self.vocabulary.size <= MOST_KEPT:
            parts = torch.arange(rows.rows, device=self.known.device).split(512)
            self.kept = torch.cat([self.likelihood(part).T.bfloat16() for part in parts])

    def likelihood(self, chosen: Tensor) -> Tensor:
        if self.kept is not None:
            return self.kept[chosen].T.contiguous().float()
        return self.vocabulary.likelihood(self.rows.take(chosen), self.known[chosen], self.noise)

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
        self.selective = self._selective(order[:10_000])
        adam, average = self._optimizer(), deepcopy(model).eval()
        every = max(10, min(200, len(train) // 50))
        least, best_step, best = torch.inf, 0, deepcopy(average.state_dict())

        def learn(chosen: Tensor, step: int, rate: float) -> None:
            self._step(adam, chosen, min(step / WARM_UP, rate))
            with torch.no_grad():
                share = AVERAGING / (step + AVERAGING - 1)
                torch._foreach_lerp_([*average.parameters()], [*model.parameters()], share)

        step = reached = 0
        for step, chosen in enumerate(self._batches(train, int((1 - LAST_PHASE) * steps)), 1):
            learn(chosen, reached := step, min(1, 1.5 * (1 - step / steps)))
            if step % every:
                continue
            if step // every % (2 if self.selective.any() else 4) == 1:
                self._redraw(average, order[torch.randperm(len(order))[:MOST_REDRAWN]])
            if (loss := self.held_out_loss(average, held_out)) < least - (
                FEW_ROWS / len(train)
            ) ** 2:
                least, best_step, best = loss, step, deepcopy(average.state_dict())
            elif step >= best_step + PATIENCE * every:
                model.load_state_dict(best)
                average.load_state_dict(best)
                reached = best_step
                break
        last, rate = max(1, round(reached * LAST_PHASE / (1 - LAST_PHASE))), 1.5 * LAST_PHASE
        self.progress.total = step + last
        for done, chosen in enumerate(self._batches(order, last), 1):
            learn(chosen, reached + done, rate + (LAST_RATE - rate) * done / last)
        model.load_state_dict(average.state_dict())
        model.eval().requires_grad_(False).zero_grad()
        return step + last

    def adapt(self, complete: Tensor, steps: int) -> None:
        """Move a fitted model to these rows' weights. `complete` holds a draw of each row."""
        order = torch.randperm(self.rows.rows, device=self.known.device)
        self.drawn = self.vocabulary.identify(Batch.exact(complete))
        self.model.marginal.copy_(self._marginal(order[:10_000]))
        self.selective = self._selective(order[:10_000])
        adam = self._optimizer()
        with Progress("Refitting the discrete stage", steps) as self.progress:
            for done, chosen in enumerate(self._batches(order, steps)):
                self._step(adam, chosen, 0.5 * min((done + 1) / 5, 1 - done / steps))
        self.model.eval().requires_grad_(False).zero_grad()

    def loss(self, model: MaskedModel, chosen: Tensor) -> Tensor:
        """Mask a uniform share of each row's cells, and return their mean −ln Σ p·L."""
        vocabulary, rows, known = self.vocabulary, self.rows.take(chosen), self.known[chosen]
        likelihood = evidence = self.likelihood(chosen)
        share, drawn_share, free = torch.rand(3, len(chosen), device=known.device)
        chance = torch.rand_like(known.T, dtype=torch.float)
        masked = (chance <= share.maximum(chance.amin(dim=0))) & self.targets[:, None]
        # Sampling never shows a measurement, so some rows do without.
        masked |= self.binned & self.targets[:, None] & (free < 0.1)
        if self.selective.any():
            # The rows that have such a cell are typical only given all their other cells. For
            # what the model says given few, each gap's draw must count as well.
            filled = rows.gaps[:, vocabulary.first_cells].T & self.selective[:, None]
            filled &= ~masked | (share > FEW_MASKED)
            drawn = self.drawn[chosen].masked_fill(~filled.T, UNKNOWN)
            likelihood = evidence = vocabulary.one_hot(drawn, likelihood)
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

    def _optimizer(self) -> torch.optim.Optimizer:
        model = self.model.requires_grad_(True)
        groups: list[dict[str, Any]] = [
            {"params": [model.own, model.waves], "peak": RATE},
            {"params": [model.bias, model.start], "peak": RATE, "weight_decay": 0},
            {"params": model.blocks.parameters(), "peak": HIDDEN_RATE},
        ]
        return torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=DECAY, fused=True)

    def _step(self, adam: torch.optim.Optimizer, chosen: Tensor, rate: float) -> None:
        for group in adam.param_groups:
            group["lr"] = rate * group["peak"]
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
        likelihood = self.likelihood(chosen) * ~rows.gaps.T[vocabulary.cell]
        weight = 1 if rows.weight is None else rows.weight / rows.weight.mean()
        marginal = self.model.marginal[:, None]
        for _ in range(10 if (self.known[chosen] == UNKNOWN).any() else 1):
            shares = vocabulary.normalised(marginal * likelihood).nan_to_num()
            marginal = vocabulary.normalised((weight * shares).sum(dim=1, keepdim=True) + 0.2)
        return marginal[:, 0]

    def _selective(self, chosen: Tensor) -> Tensor:
        """Test each column's gaps against each other column's tokens, by χ²."""
        vocabulary = self.vocabulary
        gaps = self.rows.gaps[chosen][:, vocabulary.first_cells].float()
        tokens = vocabulary.one_hot(self.known[chosen], 0.0)
        found, counts = tokens @ gaps, tokens.sum(dim=1, keepdim=True)
        rate = vocabulary.by_token(vocabulary.column_sum(found) / vocabulary.column_sum(counts))
        variance = counts * rate * (1 - rate)
        usable = variance > 1
        excess = ((found - counts * rate) ** 2 / variance - 1).where(usable, 0)
        deviation = (3 * vocabulary.column_sum(usable.float())).sqrt()
        return (vocabulary.column_sum(excess) > NO_CHANCE * deviation).any(dim=0)

    def _redraw(self, model: MaskedModel, chosen: Tensor) -> None:
        """Stochastic EM: later inputs are clean tokens, as they will be in sampling."""
        for part in chosen[(self.known[chosen] == UNKNOWN).any(dim=1)].split(2048):
            known = self.known[part]
            self.drawn[part] = known.maximum(model.draw(self.likelihood(part), known == UNKNOWN))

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
        blurred = (logs - vocabulary.column_max(logs, vocabulary.column)).clamp(min=-30).exp()
        chosen = vocabulary.is_number[:, None] & (known[few].T != UNKNOWN)[vocabulary.column]
        return torch.cat([blurred.where(chosen, evidence[:, few]), evidence[:, few.stop :]], dim=1)
