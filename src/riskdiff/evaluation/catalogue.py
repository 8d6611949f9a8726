"""The one list of the metrics that a run records. It loads no torch."""

from typing import NamedTuple

LOWER, HIGHER, NEITHER = 1, -1, 0
VAL_SCORE = "val_score"


class Entry(NamedTuple):
    meaning: str = ""
    better: int = NEITHER
    """The sign that makes it a loss."""
    headline: bool = False
    """Whether a report shows its table open."""


METRICS = {
    "wasserstein": Entry(
        "Exact 1-Wasserstein distance to held-out rows. Lower is better.", LOWER, headline=True
    ),
    "auc": Entry(
        "How well a detector tells samples from held-out rows. 0.5 is best.", LOWER, headline=True
    ),
    "observed_auc": Entry(
        "The detector's AUC on measured readings alone. 0.5 is best.", LOWER, headline=True
    ),
    "outside": Entry(
        "Share of samples outside the three-sigma circles. Lower is better.", LOWER, headline=True
    ),
    VAL_SCORE: Entry(
        "How unlikely the samples make the damaged validation rows, in nats. Lower is better.",
        LOWER,
        headline=True,
    ),
    "restoration_rmse": Entry(
        "Error of the damaged numbers' estimates, in standard deviations. Lower is better.", LOWER
    ),
    "restoration_coverage": Entry("Share of true values in their 90% intervals. 0.9 is best."),
    "psnr": Entry(
        "Peak signal-to-noise ratio of restored arrays, in dB. Higher is better.", HIGHER
    ),
    "observed_wasserstein": Entry("Distance to measured readings. Lower is better.", LOWER),
    "shape_error": Entry("Mean error of the columns' distributions, in percent.", LOWER),
    "trend_error": Entry("Mean error of the pairs' joint distributions, in percent.", LOWER),
    "shift": Entry("Error of the numbers' means, in standard deviations. Lower is better.", LOWER),
    "width": Entry("The numbers' standard deviations, over the real ones. 1 is best."),
    "tails": Entry("Share outside the real central 95%, over what it should be. 1 is best."),
    "utility": Entry("Score on real rows of a model trained on samples. Higher is better.", HIGHER),
    "sliced_wasserstein": Entry("Sliced 1-Wasserstein distance. Lower is better.", LOWER),
    "frechet": Entry("Squared Fréchet distance between fitted Gaussians. Lower is better.", LOWER),
    "mmd": Entry("Squared maximum mean discrepancy. Lower is better.", LOWER),
    "f8": Entry("The PRD curve's recall. Higher is better.", HIGHER),
    "f1_8": Entry("The PRD curve's precision. Higher is better.", HIGHER),
    "near_train": Entry("Share of samples nearer to training rows. Above 0.5 means copying."),
    "roughness": Entry("Change between readings, over that of real series. 1 is best."),
    "autocorrelation_error": Entry("Mean error of autocorrelations. Lower is better.", LOWER),
    "cross_correlation_error": Entry("Mean error of cross-correlations. Lower is better.", LOWER),
    "readings_ratio": Entry("Readings in a sample, over those in a real series. 1 is best."),
    "length_ratio": Entry("Length of a sample, over that of a real series. 1 is best."),
    "gaps_auc": Entry("The detector's AUC on the pattern of gaps. 0.5 is best.", LOWER),
    "outcome_auroc": Entry(
        "AUROC on real series of an outcome model trained on samples. Higher is better.", HIGHER
    ),
    "val_loss": Entry(
        "The loss on validation rows. Lower is better. xd and posterior have scales of their own.",
        LOWER,
    ),
    "cpu_seconds": Entry("CPU time of training, over all its stages, threads and workers."),
    "parameters": Entry("The numbers that were learnt, over all the model's stages."),
    "noise_rms": Entry("Root mean square of the injected noise, in standard deviations."),
    "noise_median": Entry("Median size of the injected noise, in standard deviations."),
}

COSTS = ("cpu_seconds", "train_seconds", "parameters")

OWN_SCALES = ("xd", "posterior")
"""The methods whose `val_loss` cannot be compared with another's."""


def entry(name: str, directions: dict[str, int]) -> Entry:
    """A user's own metric is known by the direction that its runs recorded."""
    if name not in METRICS and name not in directions and name.startswith("val_"):
        scored = entry(name.removeprefix("val_"), directions)
        return Entry(f"Against the validation rows. {scored.meaning}".strip(), scored.better)
    better = directions.get(name, NEITHER)
    meaning = {LOWER: "Lower is better.", HIGHER: "Higher is better."}.get(better, "")
    return METRICS.get(name) or Entry(meaning, better, headline=name in directions)
