"""What every datamodule shares: its splits, and batches drawn from tensors on the device."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from lightning import LightningDataModule

from riskdiff.codec import Codec
from riskdiff.columns.column_codec import Values
from riskdiff.columns.schema import Name
from riskdiff.observation.batch import Batch
from riskdiff.observation.kinds import nearest_gaussian
from riskdiff.seeds import mix, seeded

LAST_PHASE = 0.5
"""The share of the steps for which the validation rows rejoin, if they do."""

CHUNK_CELLS = 2**16
"""The cells in a batch of held-out rows, so that validating costs about ten training steps."""


@dataclass(frozen=True)
class Splits:
    """Encoded rows, with their gaps unfilled.

    A benchmark damages `train` and `validation`. Where no clean version exists, as with a user's
    table or real stays, `reference` has risks and gaps too.
    """

    codec: Codec
    """Turns encoded rows back into a frame, with `decode`."""
    train: Batch
    """The rows that a method learns from."""
    validation: Batch
    """For choices made after training, such as a guidance scale."""
    reference: Batch
    """For the final metrics alone. It may have no rows."""
    clean_train: Batch | None = None
    """The training rows before the damage, for floors and restoration metrics. Never trained on."""


class Tables(NamedTuple):
    """The splits in the data's own columns and units."""

    train: pd.DataFrame
    clean_train: pd.DataFrame
    validation: pd.DataFrame
    reference: pd.DataFrame


class RiskData(LightningDataModule, ABC):
    """Serves (x̃₀, r). A subclass says how to split its rows and how to fill a gap."""

    private = False
    """Whether real rows must stay out of figures, reports and W&B."""

    rejoin = False
    """Whether the validation rows join the training rows for a last phase, as they do in `fit`."""

    structured = False
    """Whether the codec also finds atoms and rules, for a method that models them."""

    stays_on_host = False
    """Whether only each batch goes to the device, since the rows may be a mapped file."""

    utility_target: Name | None = None
    """The column that the `utility` metric predicts, if any."""

    step_times = np.empty(0)
    """When each step begins, if anything in a row runs over time."""
    step_unit = "hour"

    outcome: Name | None = None
    """The attribute of a series that `outcome_auroc` predicts, if any."""

    def __init__(self, batch_size: int | None = 512, seed: int = 0) -> None:
        super().__init__()
        self.batch_size = batch_size or 512
        self.seed = seed
        self.served: Batch | None = None
        self.last_phase: Batch | None = None
        self._fed: object = None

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
    def facts(self) -> dict[str, float]:
        """Numbers about the data for metrics.json."""
        return {}

    def courses(self, rows: Batch, rounded: bool = True) -> Values:
        """Return each variable that runs over time as (rows, steps), in its units. A gap is NaN."""
        return {}

    def complete_tables(self, most: int) -> Tables:
        """Return real rows to compare with. Without a clean version, imputed ones stand in."""
        splits = self.splits

        def completed(rows: Batch) -> pd.DataFrame:
            some = rows.take(slice(None, None, rows.rows // most + 1))
            return splits.codec.decode(self.impute(some).x)

        train = completed(splits.train)
        clean = train if splits.clean_train is None else completed(splits.clean_train)
        return Tables(train, clean, completed(splits.validation), completed(splits.reference))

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
        """Draw training batches from these rows, also if training is already under way.

        Lightning may have fetched one batch of the earlier rows already.
        """
        self.served, self.last_phase, self._fed = rows, last_phase, None

    def feed(self, method: Any) -> None:
        """Let `method` prepare the training rows, and serve those that it returns."""

        def seen(rows: Batch, filled: Batch) -> Batch:
            return filled if method.sees_kinds else nearest_gaussian(rows.with_cells(*filled))

        train, validation = self.splits.train, self.splits.validation
        if train.kinds and not method.sees_kinds:
            kinds = ", ".join(kind.name for kind in train.kinds)
            note = f"{type(method).__name__} takes the nearest Gaussian in place of {kinds}."
            warnings.warn(f"{note} The methods posterior and xd take them in full.", stacklevel=1)
        rows = seen(train, train if method.sees_gaps else self.imputed_train)
        if self.rejoin and validation.rows:
            held_out = seen(validation, validation if method.sees_gaps else self.imputed_validation)
            self.serve(*method.prepare_phases(rows.join(held_out), held_out.rows))
        else:
            self.serve(method.prepare(rows))
        self._fed = method

    def setup(self, stage: str) -> None:
        method: Any = self.trainer.lightning_module if self.trainer else None
        if stage == "fit" and hasattr(method, "prepare"):
            if self.served is None or self._fed not in (None, method):
                with seeded(method.seed, "fit"):
                    self.feed(method)
            method.prepared = True

    def training_rows(self, is_last_phase: bool = False) -> Batch:
        if is_last_phase and self.last_phase is not None:
            return self.last_phase
        return self.imputed_train if self.served is None else self.served

    def train_dataloader(self) -> "RandomBatches":
        rows = self.training_rows()
        trainer = self.trainer
        if trainer and trainer.max_epochs == -1 and trainer.check_val_every_n_epoch is None:
            return RandomBatches(rows, self)  # nothing counts epochs, and each would cost time
        return Epoch(rows, self)

    def val_dataloader(self) -> "Chunks":
        """One batch, whose size does not depend on `batch_size`, so that runs can be compared."""
        return Chunks(self.splits.validation, most=1)

    def test_dataloader(self) -> "Chunks":
        return Chunks(self.splits.reference)

    def predict_dataloader(self) -> "Chunks":
        return Chunks(self.splits.train)


class RandomBatches:
    """Batches that depend on the seed, the rank and the step alone, so a resumed run matches."""

    def __init__(self, rows: Batch, data: RiskData) -> None:
        self.rows = rows
        self.data = data
        self.drawn = 0
        self.served: Batch | None = None
        """The rows of which `rows` is a copy on the device."""

    def __iter__(self) -> Iterator[Batch]:
        trainer, size = self.data.trainer, self.data.batch_size
        rank, device, last_phase = 0, self.rows.x.device, math.inf
        if trainer:
            rank, device = trainer.global_rank, trainer.strategy.root_device
            self.drawn = trainer.global_step * trainer.accumulate_grad_batches
            if self.data.last_phase is not None:
                batches = trainer.estimated_stepping_batches * trainer.accumulate_grad_batches
                last_phase = (1 - LAST_PHASE) * batches
        device = self.rows.x.device if self.data.stays_on_host else device
        generator = torch.Generator(device)
        while True:
            served = self.data.training_rows(self.drawn >= last_phase)
            if served is not self.served:
                self.served, self.rows = served, served.to(device)
            rows = self.rows
            generator.manual_seed(mix(self.data.seed, "batch", rank, self.drawn))
            self.drawn += 1
            at = torch.randint(rows.rows, (size,), generator=generator, device=device)
            yield rows.map(partial(torch.index_select, dim=0, index=at))  # quicker than `take`


class Epoch(RandomBatches):
    """As many random batches as hold the training rows once, over all the processes."""

    def __len__(self) -> int:
        data = self.data
        rows = data.splits.train if "splits" in vars(data) else self.rows
        return -(-rows.rows // (data.batch_size * (data.trainer.world_size if data.trainer else 1)))

    def __iter__(self) -> Iterator[Batch]:
        return islice(super().__iter__(), len(self))


class Chunks:
    """Rows in their order and as they were observed. Lightning would take a list for loaders."""

    def __init__(self, rows: Batch, most: int | None = None) -> None:
        size = min(max(CHUNK_CELLS // rows.x.shape[1], 128), 2048, 2**20 // rows.x.shape[1] + 1)
        self.chunks = rows.chunks(size)[:most] if rows.rows else []

    def __len__(self) -> int:
        return len(self.chunks)

    def __iter__(self) -> Iterator[Batch]:
        return iter(self.chunks)
