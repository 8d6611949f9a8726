"""The jobs of `riskdiff evaluate`: finished runs, as their folders record them, scored anew."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import OmegaConf

from riskdiff.errors import InputError
from riskdiff.evaluation.record import read_record, run_folders
from riskdiff.runs.config import Composer
from riskdiff.runs.config.mistakes import check_values, explained, key_of
from riskdiff.runs.sweep.identity import SCORING, Identity, inputs_hash
from riskdiff.runs.sweep.job import Job, read_config
from riskdiff.runs.sweep.plan import Sweep, empty_sweep
from riskdiff.runs.sweep.sharing import is_trained, training_of

log = logging.getLogger(__name__)


def plan_rescoring(folder: Path, overrides: Sequence[str], config_dir: Path | None) -> Sweep:
    """Without a `config_dir`, each run's own is taken."""
    records = {run: read_record(run) for run in run_folders(folder)}
    records = {run: record for run, record in records.items() if record["status"] != "twin"}
    trained = {run: record for run, record in records.items() if is_trained(run, record)}
    if not trained:
        raise InputError(f"{folder} holds no trained run. Name one that `riskdiff train` wrote.")
    if len(trained) < len(records):
        log.info("%d runs have no model, and are left out.", len(records) - len(trained))
    named = {run: config_dir or record.get("config_dir") for run, record in trained.items()}
    composers = {
        each: Composer(Path(each) if each and (config_dir or Path(each).is_dir()) else None)
        for each in dict.fromkeys(named.values())
    }
    composer = next(iter(composers.values()))
    parsed = composer.parse(overrides)
    changes = [override for override in parsed if not override.is_hydra_override()]
    for change in changes:
        if change.key_or_group.partition(".")[0] not in SCORING:
            raise InputError(
                f"{change.input_line} needs a new training. evaluate changes only "
                f"{', '.join(SCORING)}; use riskdiff train."
            )
        if change.is_sweep_override():
            raise InputError(
                f"A run keeps one result, so give {change.key_or_group} one value. To compare "
                "several, add them to the sweep's own command: it will not train again."
            )
    jobs = [_job(run, record, composers[named[run]], changes) for run, record in trained.items()]
    sweep = empty_sweep(composer, [str(o.input_line) for o in parsed if o.is_hydra_override()])
    if sweep.is_search:
        raise InputError("evaluate cannot search. Use riskdiff train -m.")
    return replace(sweep, jobs=jobs, folder=folder)


def _job(run: Path, record: dict[str, Any], composer: Composer, changes: list[Override]) -> Job:
    """The stored config counts, since the files that it was composed from may have changed."""
    stored, choices = read_config(run), dict(record["choices"])
    training = training_of(run, record, composer.code_dirs)
    if record.get("inputs", inputs := inputs_hash(stored)) != inputs:
        raise InputError(
            f"The data files of {run} are not those that it trained on, so its held-out rows are "
            "unknown. Restore them, and evaluate from the folder in which you trained."
        )
    if not training:
        log.warning("The data or the code of %s has changed since it trained.", run)
    cfg = OmegaConf.create(_escaped({"metrics": {}} | stored))
    lines = list(record["overrides"])
    for change in sorted(changes, key=lambda change: "." in change.key_or_group):
        key, line = change.key_or_group, str(change.input_line)
        lines = [old for old in lines if not f"{key_of(old)}.".startswith(f"{key}.")] + [line]
        if key in choices:
            option = composer.compose([line])
            choices[key] = option.choices[key]
            OmegaConf.update(cfg, key, option.cfg[key], merge=False, force_add=True)
        else:
            composer.apply(change, cfg)
    with explained():
        check_values(cfg)
        config: Any = OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True)
    identity = Identity(record["hash"], record["hash"], training)
    job = Job(
        cfg, config, choices, lines, record["swept"], composer.code_dirs, identity, again=True
    )
    return job.at(run)


def _escaped(node: Any) -> Any:
    """A resolved config has no interpolations, only text that may look like one."""
    if isinstance(node, dict):
        return {key: _escaped(child) for key, child in node.items()}
    if isinstance(node, list):
        return [_escaped(child) for child in node]
    return node.replace("${", r"\${") if isinstance(node, str) else node
