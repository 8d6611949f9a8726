"""A run that an earlier release began goes on with the model that it had."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from riskdiff.methods.saved_arguments import rebuild_arguments
from riskdiff.observation.batch import Layout
from riskdiff.observation.tokens import Tokens
from riskdiff.runs.training.trainer import CHECKPOINT, find_checkpoint


class Begun:
    def __init__(self, folder: Path) -> None:
        self.folder, path = folder, find_checkpoint(folder)
        self.checkpoint: dict[str, Any] = torch.load(path, "cpu", mmap=True) if path else {}

    @property
    def has_one_network(self) -> bool:
        names = self.checkpoint.get("state_dict", ())
        return any(name.startswith(("network.", "model.network.")) for name in names)

    def layout(self, today: Layout) -> Layout:
        """Keep the checkpoint's tokens. If the cells themselves have changed, set it aside."""
        stored = self.checkpoint.get("arguments", {}).get("layout")
        if stored is None:
            return today
        then = rebuild_arguments({"layout": stored}, {})["layout"]
        if (then.shape, len(then.tokens)) == (today.shape, len(today.tokens)) and all(
            map(_encoded_alike, then.tokens, today.tokens)
        ):
            return replace(today, tokens=then.tokens)
        self.checkpoint = {}
        kept = (self.folder / CHECKPOINT).replace(self.folder / "earlier.ckpt")
        warnings.warn(
            "The release that began this run read its table differently, so training starts "
            f"again. Its checkpoint is kept as {kept}.",
            stacklevel=1,
        )
        return today


def _encoded_alike(then: Tokens, today: Tokens) -> bool:
    """On one scale, a column may have gained points, and its bins may reach further."""
    if (then.cell, then.scaled_by) != (today.cell, today.scaled_by):
        return False
    if not today.edges:
        return set(then.points) <= set(today.points)
    inner, edges = (np.array(each, np.float32) for each in (then.edges[1:-1], today.edges))
    return bool(np.isin(inner, edges).sum() >= len(inner) / 2)
