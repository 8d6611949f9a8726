"""Random streams that are reproducible and leave the caller's own untouched."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from riskdiff.host import default_dtype


def mix(*parts: int | str) -> int:
    """Derive a seed, so that streams named by different parts are unrelated."""
    # torch's CPU generator keeps only 32 bits of a seed.
    return int.from_bytes(hashlib.blake2s(repr(parts).encode(), digest_size=4).digest())


def reseed(seed: int) -> None:
    """Seed torch's CPU stream and every GPU's. Cheap enough for every step."""
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)


@contextmanager
def seeded(*parts: int | str) -> Iterator[None]:
    """Run a block on torch streams of its own, then restore the caller's.

    Draws are in single precision whatever the default dtype, which would change their values.
    """
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with default_dtype(torch.float32), torch.random.fork_rng(devices=gpus):
        reseed(mix(*parts))
        yield
