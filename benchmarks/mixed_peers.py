"""The peers' side of mixed.py. It imports no riskdiff, so it can run in another environment.

python benchmarks/mixed_peers.py argn|miceforest TABLE.parquet OUT.parquet SAMPLES
"""

import sys
import time
from types import SimpleNamespace

import pandas as pd

TRAINING_MINUTES = 4


def argn(table: pd.DataFrame, samples: int) -> pd.DataFrame:
    from mostlyai.engine import TabularARGN
    from mostlyai.engine._tabular import training

    # Its limit goes by the wall clock, which would cut it short on a busy machine.
    training.time = SimpleNamespace(time=time.process_time)
    text = dict.fromkeys(table.select_dtypes("category"), "string")
    model = TabularARGN(max_training_time=TRAINING_MINUTES, random_state=0, verbose=1)
    return model.fit(table.astype(text)).sample(n_samples=samples)


def miceforest(table: pd.DataFrame, _: int) -> pd.DataFrame:
    from miceforest import ImputationKernel

    numbers = dict.fromkeys(table.select_dtypes("number"), float)
    kernel = ImputationKernel(table.astype(numbers), mean_match_candidates=0, random_state=0)
    kernel.mice(3)
    return kernel.complete_data()


if __name__ == "__main__":
    tool, source, target, count = sys.argv[1:]
    {"argn": argn, "miceforest": miceforest}[tool](pd.read_parquet(source), int(count)).to_parquet(
        target
    )
