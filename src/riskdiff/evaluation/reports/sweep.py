"""The report of a folder of runs: one page, and its tables and figures as files."""

import base64
import io
import re
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from PIL import Image

from riskdiff.evaluation.catalogue import entry
from riskdiff.evaluation.reports import sweep_figures
from riskdiff.evaluation.reports.comparison import STATUSES, comparisons
from riskdiff.evaluation.reports.page import render
from riskdiff.evaluation.reports.runs import Label, Results, read_runs
from riskdiff.evaluation.reports.search_page import Ranking, read_searches, search_figure
from riskdiff.evaluation.reports.style import plain_text, save
from riskdiff.files import atomic

MAX_SECTIONS = 60
"""Problems beyond these are in the tables but get no figures, to keep the page small."""


class Section(NamedTuple):
    problem: Label
    options: list[str]
    private: bool
    images: dict[str, str]


def write_report(folder: Path) -> Path:
    """Write report.html, results.{csv,md,tex} and report-figures/, and return the page's path."""
    runs, unreadable = read_runs(folder)
    searches = read_searches(folder, runs)
    beaten = {name for search in searches for name in search.beaten()}
    sweep = Results([run for run in runs if not {run.name, run.result} & beaten])
    objectives = {search.objective for search in searches}
    tables = comparisons(sweep)
    with atomic(folder / "report-figures") as pictures:
        pictures.mkdir()
        sections = [
            _section(sweep, problem, pictures / f"{number:02}-{_slug(problem)}")
            for number, problem in enumerate(sweep.problems[:MAX_SECTIONS], start=1)
        ]
        overviews = _overviews(sweep, pictures)
        charts = [_chart(each, pictures / f"search-{n}.png") for n, each in enumerate(searches, 1)]
    page = render(
        "sweep.html",
        name=folder.resolve().name,
        sweep=sweep,
        tables=tables,
        headlines=objectives | {n for n in sweep.metrics if entry(n, sweep.directions).headline},
        searches=list(zip(searches, charts, strict=True)),
        beaten=len(runs) - len(sweep.runs),
        overviews=overviews,
        sections=sections,
        statuses=STATUSES,
        unreadable=unreadable,
        notes=sorted({run.note for run in runs} - {""}),
        repeated=[
            f"{model} on {problem}"
            for (problem, model), some in sweep.cells.items()
            if len({run.seed for run in some}) < len(some)
        ],
    )
    texts = {
        "results.csv": Results(runs).results().to_csv(index=False, lineterminator="\n"),
        "results.md": "\n".join(table.markdown() for table in tables),
        "results.tex": "\n".join(["% Needs booktabs.", *(table.latex() for table in tables)]),
        "report.html": page,
    }
    for name, text in texts.items():
        with atomic(folder / name) as file:
            file.write_text(text, encoding="utf-8")
    return folder / "report.html"


@plain_text()
def _overviews(sweep: Results, folder: Path) -> dict[str, str]:
    """Chart the detectors, whose scale is the same for every problem."""
    if not 1 < len(sweep.problems) <= MAX_SECTIONS:
        return {}
    return {
        metric: _publish(sweep_figures.overview(sweep, metric), folder / f"{metric}.png")
        for metric in ("auc", "observed_auc")
        if any(metric in run.metrics for run in sweep.runs)
    }


@plain_text()
def _chart(search: Ranking, path: Path) -> str | None:
    figure = search_figure(search)
    return None if figure is None else _publish(figure, path)


@plain_text()
def _section(sweep: Results, problem: Label, stem: Path) -> Section:
    runs = sweep.on(problem)
    finished = {model: done for model in sweep.models if (done := sweep.finished(problem, model))}
    figures = {}
    if finished:
        figures["arrays"] = sweep_figures.arrays(finished)
        figures["samples"] = sweep_figures.samples(finished)
        figures["curves"] = sweep_figures.curves(finished, sweep.models)
        figures["costs"] = sweep_figures.costs(finished, sweep.models)
    images = {
        kind: _publish(figure, Path(f"{stem}-{kind}.png"))
        for kind, figure in figures.items()
        if figure is not None
    }
    stated = {*sweep.shared(sweep.runs), *problem.details, f"data={problem.name}"}
    options = [option for option in sweep.shared(runs) if option not in stated]
    return Section(problem, options, any(run.private for run in runs), images)


def _publish(figure: Figure, path: Path) -> str:
    """Save a PNG, and return a far smaller copy to embed in the page."""
    save(figure, path)
    small = io.BytesIO()
    with Image.open(path) as image:
        image.convert("RGB").save(small, "webp", quality=75)
    return "data:image/webp;base64," + base64.b64encode(small.getvalue()).decode()


def _slug(problem: Label) -> str:
    return re.sub(r"[^A-Za-z0-9_.]+", "-", str(problem))[:100].strip("-")
