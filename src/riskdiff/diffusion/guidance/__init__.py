"""Conditioning by Doob's h-transform.

A guide is ∇ ln h(x, t), where h is the probability of the condition given the present state.
`guided` adds it to a score, and the result is a score that any sampler takes.
"""

from riskdiff.diffusion.guidance.exact import mixture_guide, pinned_brownian
from riskdiff.diffusion.guidance.guide import Guide, classifier, classifier_free, guided
from riskdiff.diffusion.guidance.tweedie import reconstruction, soft_constraint, within

__all__ = [
    "Guide",
    "classifier",
    "classifier_free",
    "guided",
    "mixture_guide",
    "pinned_brownian",
    "reconstruction",
    "soft_constraint",
    "within",
]
