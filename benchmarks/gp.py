"""GP interpolation of 4,000 stays, beside a scikit-learn GP for each series with the same kernel.

python benchmarks/gp.py [--small]
"""

import argparse
import time

import numpy as np
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from riskdiff.data.imputers.gp import TIME_UNIT, Interpolator
from riskdiff.observation.batch import Batch, Layout

HOURS = 48
SHARES_READ = (0.9, 0.4, 0.4, 0.4, 0.07)  # as for a pulse, two pressures, a temperature and a lab


def make_stays(count: int) -> Batch:
    shape = (count, len(SHARES_READ), HOURS)
    x = 0.7 * torch.randn(*shape[:2], 1) + 0.15 * torch.randn(shape).cumsum(2)
    read = torch.rand(shape) < torch.tensor(SHARES_READ)[:, None]
    x = (x + 0.3 * torch.randn(shape)) * read
    return Batch(x.flatten(1), torch.where(read, 0, torch.inf).flatten(1))


def one_by_one(interpolator: Interpolator, stays: Batch) -> Batch:
    shape = (stays.rows, *interpolator.layout.shape)
    x, gaps = stays.x.double().view(shape).numpy(), stays.gaps.view(shape).numpy()
    risk, hours = np.zeros(shape), np.arange(HOURS)[:, None]
    for i, process in enumerate(interpolator.processes):
        mean, drift = process.mean.constant.item(), process.drift
        kernel = (
            ConstantKernel(process.level.constant.item())
            + drift.outputscale.item()
            * Matern(drift.base_kernel.lengthscale.item() * TIME_UNIT, nu=0.5)
            + WhiteKernel(process.likelihood.noise.item())
        )
        for values, risks, gap in zip(x[:, i], risk[:, i], gaps[:, i], strict=True):
            if gap.any():
                gp = GaussianProcessRegressor(kernel, optimizer=None)
                if not gap.all():
                    gp.fit(hours[~gap], values[~gap] - mean)
                values[gap], risks[gap] = gp.predict(hours[gap], return_std=True)
                values[gap] += mean
    return Batch(torch.from_numpy(x).flatten(1), torch.from_numpy(risk).flatten(1))


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="100 stays, to try the script")
    torch.manual_seed(0)
    stays = make_stays(100 if parser.parse_args().small else 4000)
    interpolator = Interpolator(Layout((len(SHARES_READ), HOURS)))
    _, fitting = timed(interpolator.fit, stays)
    ours, batched = timed(interpolator.impute, stays)
    theirs, looped = timed(one_by_one, interpolator, stays)
    difference = max((a - b).abs().max() for a, b in zip(ours, theirs, strict=True))
    print(
        f"gp_speedup: {looped / batched:.1f} ({stays.rows:,} stays in {batched:.2f} s, "
        f"scikit-learn {looped:.2f} s; largest difference {difference:.0e})"
    )
    print(f"gp_fit_seconds: {fitting:.1f} (hyperparameters of {len(SHARES_READ)} variables)")


if __name__ == "__main__":
    main()
