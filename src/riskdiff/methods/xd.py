"""The classical baseline: a Gaussian mixture fitted through the noise, with no network."""

import torch

from riskdiff.diffusion.sde import SDE
from riskdiff.errors import InputError, NotApplicableError
from riskdiff.methods.ensemble_fit import EnsembleFit, ensemble_size
from riskdiff.methods.method import Method
from riskdiff.mixtures import deconvolution, gibbs, marginal, precision, selection
from riskdiff.mixtures.factors import FactorAnalysers
from riskdiff.mixtures.gaussian import GaussianMixture
from riskdiff.models import MixtureModel
from riskdiff.observation.batch import Batch, Layout
from riskdiff.observation.kinds import cut_of
from riskdiff.observation.noise import Noise
from riskdiff.observation.operators import operator_of
from riskdiff.progress import tracked

HELD_OUT = 0.15
MOST_ROWS = 20_000
"""EM sees a random subset of a larger table."""

MOMENTUM = 0.85
"""EM crawls along the directions that noise or limits hide, and this speeds it several times."""

MOST_ARRAY_CELLS = 256
MOST_WORK = 2e9
"""Unless `max_components` is given, components × rows × cells³ stays under this."""


class XD(Method):
    """Extreme deconvolution. Components are doubled for as long as held-out rows grow likelier."""

    sees_gaps = sees_kinds = sees_operators = True
    model: MixtureModel

    def __init__(
        self,
        layout: Layout,
        sde: SDE,
        noise: Noise,
        max_components: int | None = None,
        iterations: int = 40,
        ensemble: int | None = None,
    ) -> None:
        super().__init__(layout, sde, noise)
        if iterations < 1 or (max_components is not None and max_components < 1):
            raise InputError("method.max_components and method.iterations must be at least 1.")
        if layout.is_array and layout.cells > MOST_ARRAY_CELLS:
            raise NotApplicableError(
                f"method=xd costs the cube of an array's cells, and takes {MOST_ARRAY_CELLS} at "
                f"most. These have {layout.cells:,}: use method=posterior."
            )
        self.max_components = max_components
        self.iterations = iterations
        self.ensemble = ensemble_size(ensemble, layout)
        self.hold(MixtureModel(layout, sde, noise))

    def prepare(self, rows: Batch) -> Batch:
        used = rows.take(torch.randperm(rows.rows)[:MOST_ROWS]).to(torch.float64)
        best = self._em(GaussianMixture.standard(self.layout.cells), used, self.iterations)
        if not operator_of(rows):
            estimates = deconvolution.posterior_mean(best, self.model.gaussian_view(best, used))
            telling = precision.telling_cells(used, estimates, self.layout.dependent_risks)
            self.model.attend_to(telling, precision.quantiles(used)[telling])
        if len(self.model.telling):
            used = self.model.with_scores(used)
            best = self._em(GaussianMixture.standard(used.x.shape[1]), used, self.iterations)
        self.model.keep(self._em(self._grown(best, used), used, self.iterations // 2))
        if self.ensemble:
            EnsembleFit(self.model, rows, self.ensemble).run()
        self.facts["components"] = len(self.model.weights)
        return super().prepare(rows)

    def validation_loss(self, rows: Batch) -> torch.Tensor:
        """The negative log-likelihood of a row."""
        return -self._log_likelihoods(self.model.mixture, rows.to(torch.float64)).mean().cpu()

    def default_steps(self, rows: int) -> int:
        return 0

    def _grown(self, best: GaussianMixture, rows: Batch) -> GaussianMixture:
        if not (count := int(HELD_OUT * rows.rows)):
            return best
        held_out, train = rows.take(slice(count)), rows.take(slice(count, None))
        best = self._em(best, train, self.iterations // 4)
        cells = best.means.shape[1]
        own = torch.arange(cells) < self.layout.cells

        def given_errors(mixture: GaussianMixture) -> torch.Tensor:
            """A component that only fits the errors' own distribution is no gain."""
            joint = self._log_likelihoods(mixture, held_out)
            return joint - (
                0 if own.all() else self._log_likelihoods(mixture, held_out.hidden(own))
            )

        scores = given_errors(best)
        most = self.max_components or min(32, max(2, MOST_WORK / rows.rows / cells**3))
        took = 0.0
        # Twice the components take twice the time, and the last fit half of that again.
        while 2 * len(best.weights) <= most and self.budget.allows(3 * took):
            start = self.budget.clock()
            wider = self._em(deconvolution.split(best), train, self.iterations)
            took = self.budget.clock() - start
            gain = given_errors(wider) - scores
            # Past a cut a needless component can do great harm, so there a gain must be clear.
            if not gain.mean() > (2 * gain.std() / count**0.5 if cut_of(rows) else 0):
                break
            best, scores = wider, scores + gain
        return best

    def _em(self, mixture: GaussianMixture, rows: Batch, iterations: int) -> GaussianMixture:
        """Where each step draws a Gaussian view of the evidence, the last ones are averaged."""
        seen, before, steps = self.model.gaussian_view(mixture, rows), mixture, []
        exact = gibbs.is_gaussian(rows, self.noise)
        for step in tracked(range(iterations), f"Fitting {len(mixture.weights)} components"):
            fitted = deconvolution.em_step(mixture, seen)
            if cut_of(rows):
                fitted = selection.before_cut(fitted, mixture, rows, self.noise)
            # Nesterov's schedule: the first steps are long ones, and must not be carried on.
            mixture = deconvolution.beyond(fitted, before, min(step / (step + 3), MOMENTUM))
            steps.append(before := fitted)
            if not exact:
                clean = deconvolution.draw_clean(mixture, seen)
                seen = gibbs.view(mixture, rows, self.noise, clean)
        last = steps[-1 if exact else -(iterations // 4 + 1) :] or [mixture]
        return GaussianMixture(*(torch.stack(f).mean(dim=0) for f in zip(*last, strict=True)))

    def _log_likelihoods(self, mixture: GaussianMixture, rows: Batch) -> torch.Tensor:
        """Return each row's, times its weight."""
        if rows.kinds and not operator_of(rows):
            parts = [
                (FactorAnalysers.of(mixture, p.rows), p)
                for p in rows.chunks(gibbs.rows_at_once(mixture))
            ]
            each = torch.cat(
                [
                    marginal.log_likelihood(*part, self.noise)
                    - selection.log_pass(*part, self.noise)
                    for part in parts
                ]
            )
        else:
            each = deconvolution.log_likelihood(mixture, self.model.gaussian_view(mixture, rows))
        return each * (1 if rows.weight is None else rows.weight / rows.weight.mean())
