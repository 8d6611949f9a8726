"""What a run asks of any method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch
from lightning import LightningModule
from lightning.fabric.utilities.cloud_io import _load as load_checkpoint
from torch import Tensor

from riskdiff.diffusion.samplers import Multistep, Sampler
from riskdiff.diffusion.sde import SDE
from riskdiff.errors import InputError
from riskdiff.methods.budget import Budget
from riskdiff.methods.saved_arguments import describe_arguments, rebuild_arguments
from riskdiff.models import GenerativeModel
from riskdiff.observation.batch import Batch, Layout
from riskdiff.observation.noise import Noise
from riskdiff.seeds import seeded

VAL_LOSS = "val_loss"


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

    The model's attributes, such as `network`, can be read and set through the method. A method
    with no score network writes `default_steps`, `prepare` or `training_step`, `validation_loss`,
    and `draw(sampler, n)`, which returns n encoded rows.
    """

    model: GenerativeModel

    sees_gaps = False
    """Whether it trains on gaps themselves, or on an imputer's guesses and their risks."""

    sees_kinds = False
    """Whether it takes limits, weights and the like, or only each cell's nearest Gaussian."""

    sees_operators = False
    """Whether it takes what a blur or a matrix measured, or only a guess at the clean array."""

    learnt_score, score, score_given, denoise = OfModel(), OfModel(), OfModel(), OfModel()
    solve, draw, draw_given, sample, sample_given = (OfModel() for _ in range(5))

    prepared = False
    """Whether `prepare` has seen the training rows. If not, they stream in."""

    chooses_length = False
    """Whether the run's steps are the method's own default, of which it may leave some out."""

    predict_sampler: Sampler = Multistep(32)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        method = super().__new__(cls)
        vars(method)["_arguments"] = describe_arguments(cls, args, kwargs)
        return method

    def __init__(self, layout: Layout, sde: SDE, noise: Noise) -> None:
        super().__init__()
        self.layout = layout
        self.sde = sde
        self.noise = noise
        self.seed = 0
        self.budget = Budget()
        self.step_limit: int | None = None
        """The `trainer.max_steps` that the user set, if any."""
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
        if name == "_current_fx_name":  # Lightning sets it fifty times a step.
            vars(self)[name] = value
            return
        model = vars(self).get("_modules", {}).get("model")
        if model is not None and (name in model._modules or name in model._buffers):
            setattr(model, name, value)
        else:
            super().__setattr__(name, value)

    def prepare(self, rows: Batch) -> Batch:
        """Look at the training rows once, and return those that batches are to be drawn from.

        Raise `NotApplicableError` if none will do.
        """
        self.prepared = True
        return rows

    def prepare_batch(self, batch: Batch) -> Batch:
        """Do `prepare`'s work on one batch of a stream, where there can be no first pass."""
        return batch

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
        """How long to train on this many rows. 0 if `prepare` does all the fitting."""

    def validation_loss(self, rows: Batch) -> Tensor | None:
        """The mean loss on held-out rows as they were observed, gaps and noise included.

        Its random draws are the same at each call. It may use only what the `state_dict` holds.
        """
        return None

    def held_out_loss(self, rows: Batch, batch_idx: int = 0) -> Tensor | None:
        with outside_training(), seeded("validation", batch_idx):
            return self.validation_loss(rows)

    def setup(self, stage: str) -> None:
        doubles = any(buffer.dtype == torch.float64 for buffer in self.buffers())
        if doubles and self.trainer.strategy.root_device.type == "mps":
            raise InputError(
                f"{type(self).__name__} computes in float64, which Apple's MPS lacks. "
                'Use Trainer(accelerator="cpu").'
            )

    def on_fit_start(self) -> None:
        def last_word(name: str) -> int:
            return [name in vars(cls) for cls in type(self).__mro__].index(True)

        if not self.prepared and last_word("prepare") < last_word("prepare_batch"):
            raise InputError(
                f"{type(self).__name__} needs a first pass over all the training rows, so they "
                "cannot stream in. Fit it on a RiskData, or load the rows that its `prepare` "
                "returns, or give it a `prepare_batch`."
            )

    def as_batch(self, batch: Any) -> Batch:
        """Take the `(x, risk)` of any DataLoader."""
        if isinstance(batch, Batch):
            return batch
        if not isinstance(batch, list | tuple) or len(batch) != 2:
            raise InputError("A batch must be a pair of tensors, (x, risk).")
        x, risk = (part.float().reshape(len(part), -1) for part in batch)
        if not x.shape == risk.shape == (len(x), self.layout.cells):
            raise InputError(
                f"The method has {self.layout.cells} cells in a row, but x has the shape "
                f"{tuple(batch[0].shape)} and risk {tuple(batch[1].shape)}."
            )
        x = x.masked_fill(risk.isinf(), 0)
        if not (x.isfinite() & (risk >= 0)).all():
            raise InputError("Values must be finite and risks at least 0. A gap's risk is inf.")
        return Batch(x, risk)

    def configure_optimizers(self) -> Any:
        """Lightning needs one step to save a checkpoint, even if `prepare` did all the fitting."""
        return torch.optim.SGD([torch.zeros(1, requires_grad=True)])

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        self.trainer.should_stop = True
        return torch.zeros((), device=self.device, requires_grad=True)

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._log_held_out(VAL_LOSS, self.as_batch(batch), batch_idx)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self._log_held_out("test_loss", self.as_batch(batch), batch_idx)

    def predict_step(self, batch: Batch | int, batch_idx: int) -> Tensor:
        """Draw a clean version of each row or, given a number, so many new rows."""
        with outside_training(), seeded(self.seed, "predict", self.global_rank, batch_idx):
            if isinstance(batch, int):
                return self.sample(self.predict_sampler, batch)
            return self.sample_given(self.predict_sampler, self.as_batch(batch))

    def _log_held_out(self, name: str, batch: Batch, batch_idx: int) -> None:
        # Outside any autocast, so that the trainer's precision does not change the number.
        with torch.autocast(self.device.type, enabled=False):
            loss = self.held_out_loss(batch, batch_idx)
        if loss is not None:
            self.log(name, loss.float(), prog_bar=True, batch_size=batch.rows, sync_dist=True)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["arguments"] = self._arguments

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *args: Any, **kwargs: Any) -> Self:
        """Rebuild the method, with its averaged weights. Keywords replace its saved arguments."""
        saved = load_checkpoint(checkpoint_path, "cpu", kwargs.get("weights_only", True))
        arguments = rebuild_arguments(saved.get("arguments", {}), kwargs)
        return super().load_from_checkpoint(checkpoint_path, *args, **arguments)


@contextmanager
def outside_training() -> Iterator[None]:
    """Guides differentiate, which they cannot do in Lightning's inference mode."""
    with torch.inference_mode(False), torch.no_grad():
        yield


def _into_model(method: Method, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """In a checkpoint or a model of format 1, the model's tensors are the method's own."""
    parts = {name.partition(".")[0] for name in method.model.state_dict()}
    for name in [key.removeprefix(prefix) for key in state if key.startswith(prefix)]:
        if name.partition(".")[0] in parts:
            state[f"{prefix}model.{name}"] = state.pop(prefix + name)
