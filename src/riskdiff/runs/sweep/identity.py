"""What makes two jobs the same run, and what lets them share one training."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from riskdiff.evaluation.record import NEWER_GROUPS
from riskdiff.runs.sweep.inputs import data_files, fingerprints, package_fingerprints

SCORING = ("sampler", "samples", "metrics")
"""The keys that say only how a trained model is sampled and scored."""


class Identity(NamedTuple):
    hash: str
    """Of all that decides the result: equal hashes are the same run, however they were typed."""
    released: str
    """As the first release computed it, from the one module of a package that a class is in."""
    training: str
    """Of all that decides the weights."""


def identify(
    settings: dict[str, Any], choices: dict[str, str | None], code_dirs: Sequence[Path]
) -> Identity:
    """`settings` is a resolved config, spelt as the first release would have."""

    def parts(*left_out: str) -> tuple[list[Any], list[str]]:
        kept = _without(settings, "logger", "objective", *left_out)
        return [
            _without(choices, "experiment", "logger", *NEWER_GROUPS, *left_out),
            _without(kept, "trainer"),
            _without(kept["trainer"], "enable_progress_bar"),
            fingerprints(kept, code_dirs),
        ], package_fingerprints(kept, code_dirs)

    whole, packages = parts()
    released = digest(whole)
    return Identity(
        digest([whole, packages]) if packages else released, released, digest([*parts(*SCORING)])
    )


def inputs_hash(config: dict[str, Any]) -> str:
    return digest(data_files(config))


def digest(content: Any) -> str:
    return hashlib.sha256(yaml.safe_dump(content).encode()).hexdigest()


def _without(mapping: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}
