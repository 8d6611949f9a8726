"""Images, spectra or projected rows: one's own as they were measured, or clean ones damaged."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from riskdiff.arrays import mapped
from riskdiff.arrays.array_codec import ArrayCodec
from riskdiff.arrays.measured import Arrays, read_arrays
from riskdiff.arrays.recognising import check_risk
from riskdiff.data.array_damage import damaged, is_harmless
from riskdiff.data.corruption import Corruption
from riskdiff.data.datamodule import RiskData, Splits
from riskdiff.data.imputers import smoothing
from riskdiff.errors import InputError
from riskdiff.observation.batch import Batch
from riskdiff.observation.operators import operator_of
from riskdiff.seeds import seeded

LEAST_ARRAYS = 3
MOST_VALIDATION, MOST_REFERENCE = 500, 10_000
BATCH_CELLS = 2**15


class ArrayData(RiskData):
    """A data set of one's own is a subclass that writes `load`."""

    stays_on_host = True

    def __init__(
        self,
        path: str | None = None,
        risk: float | None = None,
        corruption: Corruption | None = None,
        validation: float = 0.05,
        reference: float = 0.2,
        batch_size: int | None = None,
        seed: int = 0,
        private: bool = False,
        frame: Any = None,
    ) -> None:
        super().__init__(batch_size, seed)
        self.stated_size = batch_size
        if not (min(validation, reference) >= 0 and validation + reference < 1):
            raise InputError("data.validation and data.reference are shares, with a sum under 1.")
        self.source, self.risk = path if frame is None else frame, check_risk(risk)
        self.corruption, self.private = corruption, private or self.private
        self.validation, self.reference = validation, reference

    def load(self) -> Any:
        """Return a path, an array, or a dict of arrays with the keys of an .npz file."""
        if self.source is None:
            raise InputError("Name the file or the folder of the arrays, with data.path=FILE.")
        return self.source

    @cached_property
    def arrays(self) -> Arrays:
        with seeded(self.seed, "load"):
            arrays = read_arrays(self.load(), self.risk)
        if len(arrays) < LEAST_ARRAYS:
            raise InputError(f"A fit needs {LEAST_ARRAYS} arrays, and there are {len(arrays)}.")
        return arrays

    def split(self) -> Splits:
        """Only clean arrays can serve as a reference."""
        arrays, harmless = self.arrays, is_harmless(self.corruption)
        if not ((is_clean := arrays.is_clean()) or harmless):
            raise InputError("A corruption needs clean arrays. For these, use corruption=none.")
        a = min(int(self.reference * len(arrays)), MOST_REFERENCE) * is_clean
        b = a + min(int(self.validation * len(arrays)), MOST_VALIDATION)
        with seeded(self.seed, "split"):
            order = torch.randperm(len(arrays)).numpy()
        # The validation rows come first, so that one corruption and one codec serve both.
        clean = arrays.take(order[a:]) if b else arrays
        with seeded(self.seed, "corruption"):
            seen = clean if harmless else damaged(clean, self.corruption)
        held_out, train = slice(b - a), slice(b - a, None)
        codec = ArrayCodec.fit(seen.take(train), self.risk)
        rows = codec.encode(seen)
        truth = rows if harmless else codec.encode(clean)
        fitting = 2 ** math.ceil(math.log2(BATCH_CELLS / max(codec.layout.cells, rows.x.shape[1])))
        self.batch_size = self.stated_size or int(min(max(fitting, 6), 128))
        reference = codec.encode(arrays.take(order[:a])) if a else truth.take(slice(0))
        clean_train = truth.take(train) if is_clean else None
        return Splits(codec, rows.take(train), rows.take(held_out), reference, clean_train)

    def impute(self, rows: Batch) -> Batch:
        layout = self.splits.codec.layout
        x, risk = (torch.from_numpy(mapped.empty((rows.rows, layout.cells))) for _ in range(2))
        with seeded(self.seed, "impute"):
            for at in mapped.parts(x.numpy()):
                x[at], risk[at] = smoothing.impute(rows.take(at), layout)
        return Batch(x, risk)

    def feed(self, method: Any) -> None:
        rows = self.splits.train
        takes_them = method.sees_operators if operator_of(rows) else method.sees_gaps
        self.serve(method.prepare(rows if takes_them else self.imputed_train))
        self._fed = method

    def summary(self) -> pd.DataFrame:
        """Return what was understood of the arrays."""
        arrays = self.arrays
        _, err = arrays.take(next(mapped.parts(arrays.x))).values(None)
        noisy = err[np.isfinite(err) & (err > 0)]
        facts = {
            "arrays": f"{len(arrays):,}",
            "shape": " × ".join(map(str, arrays.shape)),
            "seen through": type(arrays.operator).__name__.lower() if arrays.operator else "",
            "gaps": f"{np.isinf(err).mean():.0%}",
            "median error": f"{np.median(noisy):.3g}" if len(noisy) else "exact",
        }
        return pd.DataFrame([{name: fact for name, fact in facts.items() if fact}])
