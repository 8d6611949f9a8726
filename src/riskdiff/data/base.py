"""What every datamodule shares: its splits, and batches drawn from tensors on the device."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
import torch
from lightning import LightningDataModule

from riskdiff.codec import Codec
from riskdiff.observation.batch import Batch
from riskdiff.seeds import mix

LAST_PHASE = 0.5
"""The share of the steps for which the validation rows rejoin, if they do."""


@dataclass(frozen=True)
class Splits:
    """Encoded rows, with their gaps unfilled.

    A benchmark damages `train` alone. Where no clean version exists, as with a user's table or
    real stays, the held-out rows have risks and gaps too.
    """

    codec: Codec
    train: Batch
    validation: Batch
    """For choices made after training, such as a guidance scale."""
    reference: Batch
    """For the final metrics alone. It may have no rows."""
    clean_train: Batch | None = None
    """The training rows before the damage, for the floor and for nearness. Never trained on."""


class RiskData(LightningDataModule, ABC):
    """Serves (x̃₀, r). A subclass says how to split its rows and how to fill a gap."""

    private = False
    """Whether real rows must stay out of figures, reports and W&B."""

    rejoin = False
    """Whether the validation rows join the training rows for a last phase, as they do in `fit`."""

    structured = False
    """Whether the codec also finds atoms and rules, for a method that models them."""

    def __init__(self, batch_size: int = 512, seed: int = 0) -> None:
        super().__init__()
        self.batch_size = batch_size
        self.seed = seed
        self.served: Batch | None = None
        self.last_phase: Batch | None = None

    @abstractmethod
    def split(self) -> Splits:
        """Load, split and encode the rows."""

    @abstractmethod
    def impute(self, rows: Batch) -> Batch:
        """Fill every gap with a guess and its risk, learning from the training rows alone."""

    def extra_metrics(self, samples: pd.DataFrame) -> dict[str, float]:
        """Return numbers particular to this data set, from rows in its own units."""
        return {}

    @cached_property
    def splits(self) -> Splits:
        return self.split()

    @cached_property
    def imputed_train(self) -> Batch:
        return self.impute(self.splits.train)

    @cached_property
    def imputed_validation(self) -> Batch:
        return self.impute(self.splits.validation)

    def serve(self, rows: Batch, last_phase: Batch | None = None) -> None:
        """Draw training batches from the rows that a method prepared, not from `imputed_train`."""
        self.served, self.last_phase = rows, last_phase

    def train_dataloader(self) -> "RandomBatches":
        rows = self.imputed_train if self.served is None else self.served
        return RandomBatches(rows, self)


class RandomBatches:
    """Batches that depend on the seed, the rank and the step alone, so a resumed run matches."""

    def __init__(self, rows: Batch, data: RiskData) -> None:
        self.rows = rows
        self.data = data

    def __iter__(self) -> Iterator[Batch]:
        trainer, size = self.data.trainer, self.data.batch_size
        step, rank = (trainer.global_step, trainer.global_rank) if trainer else (0, 0)
        device = trainer.strategy.root_device if trainer else self.rows.x.device
        rows, generator = self.rows.to(device), torch.Generator(device)
        last_phase = self.data.last_phase
        while True:
            if last_phase is not None and trainer and step >= (1 - LAST_PHASE) * trainer.max_steps:
                rows, last_phase = last_phase.to(device), None
            generator.manual_seed(mix(self.data.seed, "batch", rank, step))
            yield rows.take(torch.randint(rows.rows, (size,), generator=generator, device=device))
            step += 1
