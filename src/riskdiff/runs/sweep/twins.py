"""Twins are jobs whose options differ, and whose results cannot. One of them has the result."""

import glob
import hashlib
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from riskdiff.evaluation.catalogue import COSTS
from riskdiff.evaluation.record import RECORD, read_record, samples_file
from riskdiff.files import read_json
from riskdiff.runs.sweep.identity import digest
from riskdiff.runs.sweep.job import Job
from riskdiff.runs.sweep.local import inspect_jobs
from riskdiff.runs.sweep.plan import Sweep


def set_twins_aside(sweep: Sweep, missing: Sequence[Job]) -> list[Job]:
    """Before anything trains, mark the jobs that would repeat another, and return the rest."""
    todo, families = {job.hash for job in missing}, defaultdict(list)
    # One that has a result, or is on its way to one, comes first and so is kept.
    for job in sorted(
        {job.hash: job for job in [*sweep.earlier, *sweep.jobs]}.values(),
        key=lambda job: (not job.has_results(), not (job.folder / "last.ckpt").exists()),
    ):
        if job.hash in todo or job.has_results():
            families[job.choices["data"], job.choices["method"], job.config["seed"]].append(job)
    jobs = [
        job
        for family in families.values()
        if len(family) > 1 and any(not job.has_results() for job in family)
        for job in family
    ]
    essences, notes = inspect_jobs(sweep, jobs) if jobs else {}, []
    alike: dict[str, list[Job]] = defaultdict(list)
    for job in (job for job in jobs if job.hash in essences):
        if (others := alike[essences[job.hash]]) and not job.has_results():
            nearest = min(others, key=lambda other: len({*job.overrides} - {*other.overrides}))
            notes.append(_note(job, nearest.overrides, "has no effect on"))
            job.write("twin", same_as=others[0].folder.name, note=notes[-1])
            todo.remove(job.hash)
        others.append(job)
    for note in dict.fromkeys(notes):
        warnings.warn(f"{note}, so that job runs once.", stacklevel=1)
    return [job for job in missing if job.hash in todo]


def is_twin(job: Job, results: Path, essence: str) -> bool:
    """Tell whether another run of the sweep has these new results already, and record that.

    Some options prove idle only in training, such as the backbone of a stage that is skipped.
    """
    metrics = read_json(results / "metrics.json")
    samples = hashlib.sha256(samples_file(results).read_bytes()).hexdigest()
    scores = digest([samples, {name: y for name, y in metrics.items() if name not in COSTS}])
    ours = {"essence": essence, "scores": scores, "samples": samples}
    with FileLock(job.folder.parent / ".twins.lock"):
        note = ""
        for folder, record in _siblings(job):
            same = {key for key in ours if record.get("digests", {}).get(key) == ours[key]}
            if same - {"samples"}:
                note = _note(job, record["overrides"], "had no effect on")
                job.write("twin", same_as=folder.name, note=note)
                return True
            if same:
                note = _note(job, record["overrides"], "changed only the scoring of")
        job.write("running", digests=ours, note=note)
    return False


def _siblings(job: Job) -> list[tuple[Path, dict[str, Any]]]:
    """The other runs of its data set, method and seed that have results, or are saving them."""
    data, method = (glob.escape(str(job.choices[g]).replace("/", "_")) for g in ("data", "method"))
    files = sorted(job.folder.parent.glob(f"{data}-{method}-*-seed{job.config['seed']}-*/{RECORD}"))
    records = [
        (file.parent, read_record(file.parent)) for file in files if file.parent != job.folder
    ]
    return [
        (folder, record) for folder, record in records if record["status"] in ("running", "done")
    ]


def _note(job: Job, overrides: Sequence[str], verdict: str) -> str:
    ours, theirs = (
        " ".join(line for line in some if line not in others) or "the default"
        for some, others in ((job.overrides, overrides), (overrides, job.overrides))
    )
    subject = f"method={job.choices['method']} on data={job.choices['data']}"
    if ours.startswith(("noise", "corruption.")):
        subject += f" with corruption={job.choices['corruption']}"
    return f"{ours}, in place of {theirs}, {verdict} {subject}"
