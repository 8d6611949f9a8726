"""What a run asks of any method."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from lightning import LightningModule
from torch import Tensor

from riskdiff.diffusion.sde import SDE
from riskdiff.models import GenerativeModel
from riskdiff.observation.batch import Batch, Layout
from riskdiff.observation.noise import Noise


class OfModel:
    """One of the model's own functions, which a subclass of a method may call or override."""

    def __set_name__(self, _: type, name: str) -> None:
        self.name = name

    def __get__(self, method: "Method | None", _: type) -> Any:
        if method is None:
            return self
        return getattr(type(method.model), self.name).__get__(method.model)


class Method(LightningModule, ABC):
    """Holds a model of the clean rows, and says how to train it.

    The model's attributes, such as `network`, can be read and set through the method.
    """

    model: GenerativeModel

    sees_gaps = False
    """Whether it trains on gaps themselves, or on an imputer's guesses and their risks."""

    learnt_score, score, score_given, denoise = OfModel(), OfModel(), OfModel(), OfModel()
    solve, draw, draw_given, sample, sample_given = (OfModel() for _ in range(5))

    def __init__(self, layout: Layout, sde: SDE, noise: Noise) -> None:
        super().__init__()
        self.layout = layout
        self.sde = sde
        self.noise = noise
        self.seed = 0
        self.facts: dict[str, float] = {}
        """Numbers for the run's metrics."""
        self.hold(GenerativeModel(layout, sde, noise))
        self.register_load_state_dict_pre_hook(_into_model)

    def hold(self, model: GenerativeModel) -> None:
        """Take `model`, which from now on samples through whatever this class overrides."""
        self.model = model
        for name, default in vars(Method).items():
            if isinstance(default, OfModel) and getattr(type(self), name) is not default:
                setattr(model, name, getattr(self, name))

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if "model" not in vars(self).get("_modules", ()) or name.startswith("_"):
                raise
        return getattr(self.model, name)

    def __setattr__(self, name: str, value: Any) -> None:
        model = vars(self).get("_modules", {}).get("model")
        if model is not None and (name in model._modules or name in model._buffers):
            setattr(model, name, value)
        else:
            super().__setattr__(name, value)

    def prepare(self, rows: Batch) -> Batch:
        """Look at the training rows once, and return those that batches are to be drawn from."""
        return rows

    def prepare_phases(self, rows: Batch, held_out: int) -> tuple[Batch, Batch]:
        """Return `prepare`'s rows without the last `held_out` of `rows`, and then with them."""
        if not self.default_steps(rows.rows):
            return rows, self.prepare(rows)
        return self.prepare(rows.take(slice(rows.rows - held_out))), self.prepare(rows)

    def tune(self, error: Callable[[], float]) -> None:
        """Choose any sampling options. `error` samples, and compares with the validation rows."""

    def accelerate(self, mode: str | None) -> None:
        """Compile what a training step computes, in this mode of `torch.compile`."""

    @abstractmethod
    def default_steps(self, rows: int) -> int:
        """How long to train on this many rows."""


def _into_model(method: Method, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """In a checkpoint or a model of format 1, the model's tensors are the method's own."""
    for name in method.model.state_dict():
        if prefix + name in state:
            state[f"{prefix}model.{name}"] = state.pop(prefix + name)
