"""Each way to condition beside the exact posterior of a mixture, and a figure of pinned paths."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from riskdiff.data.datamodule import RiskData, Splits
from riskdiff.diffusion import guidance
from riskdiff.diffusion.samplers import Multistep
from riskdiff.diffusion.score import Score
from riskdiff.diffusion.sde import VP
from riskdiff.evaluation.metrics import SlicedWasserstein
from riskdiff.evaluation.reports import style
from riskdiff.methods import Diffusion, Optim, Posterior, Standard
from riskdiff.mixtures.gaussian import GaussianMixture
from riskdiff.networks import MLP
from riskdiff.observation.batch import Batch, Bounds, Layout
from riskdiff.observation.noise import Gaussian
from riskdiff.runs.training.procedure import fit
from riskdiff.runs.training.trainer import make_trainer, tamed_lightning
from riskdiff.seeds import seeded

SDE, SAMPLER = VP(), Multistep(32)
MIXTURE = GaussianMixture(
    torch.tensor([0.5, 0.3, 0.2]),
    torch.tensor([[-0.8, -0.6], [0.6, 1.0], [1.1, -0.9]]),
    torch.tensor([[[0.25, 0.15], [0.15, 0.2]], [[0.3, -0.1], [-0.1, 0.12]], [[0.1, 0], [0, 0.15]]]),
)


class Measured(NamedTuple):
    observed: Tensor
    operator: Tensor
    risk: Tensor

    def log_likelihood(self, x: Tensor) -> Tensor:
        return -0.5 * ((x @ self.operator.T - self.observed) / self.risk)[..., 0] ** 2

    def posterior(self, n: int) -> Tensor:
        return MIXTURE.given(*self).sample(n)


class Above(NamedTuple):
    low: float

    def log_likelihood(self, x: Tensor) -> Tensor:
        return torch.where(x[..., 0] > self.low, 0.0, -torch.inf)

    def posterior(self, n: int) -> Tensor:
        pool = MIXTURE.sample(100 * n)
        return pool[pool[:, 0] > self.low][:n]


def measured(value: float, weights: list[float], risk: float) -> Measured:
    return Measured(torch.tensor([value]), torch.tensor([weights]), torch.tensor([risk]))


CONDITIONS = {
    "x = 0.3": measured(0.3, [1.0, 0.0], 0.0),
    "x = 0.8 ± 0.3": measured(0.8, [1.0, 0.0], 0.3),
    "x - y = 1 ± 0.2": measured(1.0, [1.0, -1.0], 0.2),
    "x > 1.5": Above(1.5),
}
EVENTS = list(CONDITIONS)[1:]
"""The conditions that some training rows meet, so that a network can learn them as labels."""


def labels(x: Tensor) -> Tensor:
    """A row gets a label with probability equal to its likelihood, so it follows the posterior."""
    return torch.stack([CONDITIONS[name].log_likelihood(x) for name in EVENTS], 1).exp().bernoulli()


class Classifier(Diffusion):
    """Predicts the labels from noised rows. Its backbone is no score."""

    outputs = len(EVENTS)

    def logits(self, x: Tensor, t: Tensor) -> Tensor:
        return self.network.backbone(x[:, None], SDE.sigma(t).log() / 4).sum(dim=2)

    def loss(self, batch: Batch) -> Tensor:
        t = self.draw_times(batch.risk)
        logits = self.logits(SDE.kernel(batch.x, t, torch.randn_like(batch.x)), t)
        return nn.functional.binary_cross_entropy_with_logits(logits, labels(batch.x))

    def log_h(self, event: int) -> Callable[[Tensor, Tensor], Tensor]:
        return lambda x, t: nn.functional.logsigmoid(self.logits(x, t)[:, event])


class Labelled(Diffusion):
    """A score that is told each label as 1 or -1, or as 0 when it is hidden."""

    inputs = 1 + len(EVENTS)

    def given(self, told: Tensor) -> Score:
        return lambda x, t: self.network(x, t, told.repeat_interleave(2, -1).expand(len(x), -1))

    def loss(self, batch: Batch) -> Tensor:
        signs = 2 * labels(batch.x) - 1
        told = signs * (torch.rand_like(signs) < 0.5)
        return self.risk_free_loss(self.given(told), batch.x, batch.risk)


class CleanRows(RiskData):
    def split(self) -> Splits:
        rows = Batch.exact(MIXTURE.sample(50_000))
        return Splits(None, rows, validation=rows.take(slice(0)), reference=rows.take(slice(0)))

    def impute(self, rows: Batch) -> Batch:
        return rows


def trained(kind: type[Diffusion], steps: int, passes: Counter[str]) -> Any:
    """Train a small network, then count each pass through it in `passes`."""
    trainer = partial(make_trainer, accelerator="cpu", enable_progress_bar=False)
    with seeded(kind.__name__), tamed_lightning():
        method = kind(
            Layout((2,)), SDE, Gaussian(), partial(MLP, width=64, depth=3), Optim(lr=0.01)
        )
        fit(method, CleanRows(), SAMPLER, trainer, steps=steps, seed=0)

    def count(_: nn.Module, __: Any, output: Tensor) -> None:
        passes["forward"] += 1
        if output.requires_grad:
            output.register_hook(lambda _: passes.update(["backward"]))

    method.network.backbone.register_forward_hook(count)
    return method


def approximations(name: str, networks: list[Any]) -> Iterator[tuple[str, Score]]:
    """Yield the conditional score of every approximation that applies to this condition."""
    standard, amortised, classifier, labelled = networks
    condition, exact, learnt = CONDITIONS[name], MIXTURE.score(SDE), standard.network
    yield "Condition ignored", learnt
    if isinstance(condition, Measured):
        observed, operator, risk = condition
        guide = guidance.mixture_guide(MIXTURE, SDE, *condition)
        yield "Exact h", guidance.guided(exact, guide)
        if not operator[0, 1]:
            evidence = Batch(observed * operator, torch.where(operator == 1, risk, torch.inf))
            yield "Amortised", amortised.score_given(evidence)
    for source, score in (("", learnt), (", true score", exact)):
        if isinstance(condition, Measured):
            guide = guidance.reconstruction(score, SDE, observed, risk, operator)
            yield f"Reconstruction{source}", guidance.guided(score, guide)
        else:
            bounds = Bounds(torch.tensor([condition.low, -torch.inf]), torch.full((2,), torch.inf))
            yield f"Range{source}", guidance.guided(score, guidance.within(score, SDE, bounds))
        if name in EVENTS:
            guide = guidance.soft_constraint(score, SDE, condition.log_likelihood)
            yield f"Soft constraint{source}", guidance.guided(score, guide)
    if name in EVENTS:
        event = EVENTS.index(name)
        yield "Classifier", guidance.guided(learnt, guidance.classifier(classifier.log_h(event)))
        told = torch.eye(len(EVENTS))[event]
        # At scale 1 the unconditional score cancels, and this one pass is all that is needed.
        yield "Classifier-free", labelled.given(told)


def table(steps: int, rows: int) -> str:
    passes: Counter[str] = Counter()
    networks = [
        trained(kind, steps, passes) for kind in (Standard, Posterior, Classifier, Labelled)
    ]
    errors: dict[str, dict[str, str]] = {"Exact draws (the floor)": {}}
    costs = {}
    for name, condition in CONDITIONS.items():
        with seeded(name):
            reference = condition.posterior(10 * rows)
            samples = {"Exact draws (the floor)": condition.posterior(rows)}
            for label, score in approximations(name, networks):
                passes.clear()
                samples[label] = SAMPLER(score, SDE, torch.randn(rows, 2))
                if passes:
                    costs[label] = f"{passes['forward']} + {passes['backward']}"
        for label, x in samples.items():
            errors.setdefault(label, {})[name] = f"{SlicedWasserstein().between(x, reference):.3f}"
    lines = [["Guide", *CONDITIONS, "Passes"], ["---"] + ["---:"] * (len(CONDITIONS) + 1)]
    for label, row in errors.items():
        lines.append([label, *(row.get(name, "") for name in CONDITIONS), costs.get(label, "")])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def brownian_paths(guide: guidance.Guide, times: Tensor, paths: int) -> Tensor:
    dt, path = times[1], [torch.zeros(paths)]
    for t in times[:-1]:
        path.append(path[-1] + guide(path[-1], t) * dt + dt.sqrt() * torch.randn(paths))
    return torch.stack(path)


def draw_pinned_paths(path: Path) -> None:
    times, end = torch.linspace(0, 1, 1001), 1.5
    panels = {
        "Brownian motion": (lambda x, t: 0 * x, 0 * times, times.sqrt()),
        f"With the guide that pins it to {end}": (
            guidance.pinned_brownian(end),
            end * times,
            (times * (1 - times)).sqrt(),
        ),
    }
    with style.plain_text():
        figure, axes = style.canvas(1, 2, size=(3.8, 2.8))
        for axis, (title, (guide, mean, deviation)) in zip(axes[0], panels.items(), strict=True):
            band = mean - 2 * deviation, mean + 2 * deviation
            label = "exact mean ± 2 standard deviations"
            axis.fill_between(times, *band, color=style.REAL, alpha=0.25, lw=0, label=label)
            with seeded("paths"):
                paths = brownian_paths(guide, times, 16)
            axis.plot(times, paths, color=style.GENERATED, lw=0.6, alpha=0.7)
            axis.set(title=title, xlabel="t", ylabel="x", ylim=(-2.8, 2.8))
        axes[0, 1].legend(loc="lower left")
        style.save(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    parser.add_argument("--figure", type=Path, default=Path("docs/figures/pinned_paths.png"))
    arguments = parser.parse_args()
    draw_pinned_paths(arguments.figure)
    print(table(steps=5, rows=20) if arguments.small else table(steps=3000, rows=2000))


if __name__ == "__main__":
    main()
