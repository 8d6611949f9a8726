"""A Weights & Biases workspace that compares the runs of a sweep."""

from collections.abc import Sequence

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

from riskdiff.evaluation.catalogue import COSTS, VAL_SCORE, entry
from riskdiff.evaluation.reports.runs import Results
from riskdiff.methods.method import VAL_LOSS
from riskdiff.runs.config.composer import GROUPS as CONFIG_GROUPS
from riskdiff.runs.training.losses import LOSS
from riskdiff.runs.training.tracking import STEP

GROUPS = ("data_name", "noise_name", "method_name")
FIGURES = ("figures/samples", "figures/prd")
OF_ANY_DATA = ("wasserstein", "auc", "sliced_wasserstein", "f8", "f1_8", "near_train")


def comparison(
    entity: str, project: str, group: str | None = None, results: Results | None = None
) -> workspaces.Workspace:
    """Return an unsaved workspace over a project's runs, or those of one sweep.

    The sweep's `results` say what it varied, and which metrics it has.
    """
    keys: Sequence[str] = GROUPS
    names, directions = list(OF_ANY_DATA), {}
    found = {*names, *(f"floor_{name}" for name in names)}
    if results:
        keys = [
            f"{key}_name" if key in CONFIG_GROUPS else key.lstrip("~") for key in results.varied
        ]
        found, directions = (
            {name for run in results.runs for name in run.metrics},
            results.directions,
        )
        names = [name for name in results.metrics if name not in (VAL_LOSS, *COSTS)]
    bars = [
        panels.BarPlot(
            title=f"{name}: {meaning}" if (meaning := entry(name, directions).meaning) else name,
            metrics=[each for each in (name, f"floor_{name}") if each in found],
            groupby_aggfunc="mean",
            groupby_rangefunc="stddev",
        )
        for name in names
    ]
    training = [
        panels.LinePlot(title="Loss", x=STEP, y=[LOSS], groupby_aggfunc="mean"),
        panels.LinePlot(title="Validation loss", x=STEP, y=[VAL_LOSS], groupby_aggfunc="mean"),
        panels.BarPlot(title="Seconds of training", metrics=["train_seconds", "cpu_seconds"]),
        panels.BarPlot(title="Parameters", metrics=["parameters"]),
        panels.ScatterPlot(
            title="Quality against cost",
            x=panels.SummaryMetric("cpu_seconds"),
            y=panels.SummaryMetric(VAL_SCORE),
        ),
    ]
    sections: dict[str, list] = {
        "Quality, beside the floor of clean rows": bars,
        "Training": training,
        "Samples": [panels.MediaBrowser(media_keys=[name]) for name in FIGURES],
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name=group or "Method against method",
        sections=[
            workspaces.Section(name=name, panels=content, is_open=True)
            for name, content in sections.items()
        ],
        runset_settings=workspaces.RunsetSettings(
            filters=[workspaces.Metric("Group") == group] if group else [],
            groupby=[workspaces.Config(key) for key in keys or GROUPS],
        ),
    )
