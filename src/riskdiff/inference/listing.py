"""Which clean rows a catalogue with a cut would list."""

import numpy as np
import torch
from torch import Tensor

from riskdiff.columns.column_codec import ColumnCodec, Values
from riskdiff.columns.measures import NumberCoder
from riskdiff.diffusion.samplers import Sampler
from riskdiff.errors import InputError
from riskdiff.models import GenerativeModel
from riskdiff.observation.noise import Noise

PILOT = 4096
UNSEEN = 0.02
"""The table says next to nothing of rows that pass more rarely than this."""
NOTABLE, RAREST = 0.02, 0.02


class Listing:
    def __init__(self, codec: ColumnCodec, model: GenerativeModel, sampler: Sampler) -> None:
        self.codec, self.model, self.sampler = codec, model, sampler
        self.coders, self.noise = cut_columns(codec), model.noise
        if not self.coders:
            raise InputError("This model was fitted without --cut, so there is none to pass.")
        self.pilot = codec.decode_columns(model.sample(sampler, PILOT))
        self.odds = []
        """How common each size of error is before the cut, which favours the wide ones."""
        for coder in self.coders:
            passing = _chances(coder, self.pilot, self.noise).mean(axis=0).clip(min=1 / PILOT)
            self.odds.append(1 / passing / (1 / passing).sum())
        self.share = max(self.chance(self.pilot).mean(), 1 / PILOT)

    def chance(self, values: Values) -> np.ndarray:
        """Return each clean row's probability of being measured inside the cut."""
        pairs = zip(self.coders, self.odds, strict=True)
        return np.prod(
            [_chances(coder, values, self.noise) @ odds for coder, odds in pairs], axis=0
        )

    def __call__(self, values: Values) -> np.ndarray:
        """Draw which rows are listed."""
        chance = self.chance(values)
        return torch.rand(len(chance)).numpy() < chance

    def sample(self, n: int) -> Tensor:
        """Return about n listed rows, encoded, or fewer if very few pass."""
        x = self.model.sample(self.sampler, int(n / max(self.share, RAREST)))
        return x[self(self.codec.decode_columns(x))]

    def cautions(self) -> list[str]:
        if (unseen := np.mean(self.chance(self.pilot) < UNSEEN)) < NOTABLE:
            return []
        names = ", ".join(repr(coder.column.name) for coder in self.coders)
        return [
            f"The cut on {names} lists {self.share:.0%} of the model's population, and "
            f"{unseen:.0%} lies where next to no row could pass it. That part is extrapolated from "
            "the model's shape. Estimates of the listed rows, and samples with --cut, depend on it "
            "far less."
        ]


def cut_columns(codec: object) -> list[NumberCoder]:
    coders = getattr(codec, "coders", {}).values()
    return [coder for coder in coders if isinstance(coder, NumberCoder) and coder.window]


def _chances(coder: NumberCoder, values: Values, noise: Noise) -> np.ndarray:
    """Return the chance to pass one column's cut, as (rows, sizes of error)."""
    window = coder.window
    assert window is not None
    x = torch.from_numpy(coder.scale.encode(values[coder.column.name]))[:, None]
    error = torch.tensor(window.errors).clamp(min=1e-12)
    return (noise.cdf((window.high - x) / error) - noise.cdf((window.low - x) / error)).numpy()
