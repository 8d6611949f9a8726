"""Fit a model's ensemble, a step at a time, once the model itself is final."""

import logging
from functools import partial
from typing import Any

import torch

from riskdiff.diffusion.samplers import Exponential
from riskdiff.errors import InputError
from riskdiff.mixtures.bayesian.sampler import PopulationSampler, suits
from riskdiff.models import GenerativeModel
from riskdiff.observation import Batch
from riskdiff.observation.batch import Layout
from riskdiff.progress import hidden, tracked

log = logging.getLogger(__name__)

MOST_CHAINS = 100


def ensemble_size(members: int | None, layout: Layout) -> int:
    """One fit is the model itself, and no ensemble."""
    if members is not None and not (isinstance(members, int) and 1 <= members <= MOST_CHAINS):
        raise InputError(f"`ensemble` must be from 1 to {MOST_CHAINS}, not {members!r}.")
    if layout.is_array and members not in (None, 1):
        raise InputError("--ensemble does not apply to arrays.")
    return 0 if members in (None, 1) else int(members or 0)


class EnsembleFit:
    """Gibbs chains where they suit the rows, and otherwise tilts of the model, in one step."""

    def __init__(self, model: GenerativeModel, rows: Batch, chains: int) -> None:
        self.model, self.rows, self.sampler = model, rows, None
        if suits(rows, model.layout):
            self.sampler = PopulationSampler(rows, model.layout, model.noise, chains)
        self.steps = self.sampler.sweeps if self.sampler else 1

    @torch.no_grad()
    def step(self) -> None:
        if self.sampler and self.sampler.chains.sweeps < self.steps:
            self.sampler.sweep()

    @torch.no_grad()
    def finish(self) -> None:
        model = self.model
        if self.sampler:
            while self.sampler.chains.sweeps < self.steps:  # Chains cut short would mislead.
                self.step()
            if self.sampler.rows < self.rows.rows:
                log.info("The ensemble saw %d of the rows, which widens it.", self.sampler.rows)
            model.mixture_draws.take(self.sampler)
        else:
            was_training, solver = model.training, Exponential(12)
            with hidden():
                model.eval().tilts.fit(
                    self.rows, partial(model.sample, solver), partial(model.sample_given, solver)
                )
            model.train(was_training)

    def run(self) -> None:
        for _ in tracked(range(self.steps), "Drawing the ensemble"):
            self.step()
        self.finish()

    def state_dict(self) -> dict[str, Any]:
        return self.sampler.state_dict() if self.sampler else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.sampler:
            self.sampler.load_state_dict(state)
