"""A Weights & Biases workspace: method against method, by data set and noise."""

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

from riskdiff.runs.training.losses import LOSS
from riskdiff.runs.training.tracking import STEP

GROUPS = ("data_name", "noise_name", "method_name")
FIGURES = ("figures/samples", "figures/prd")
METRICS = {
    "wasserstein": "Wasserstein distance (lower is better)",
    "sliced_wasserstein": "Sliced Wasserstein distance (lower is better)",
    "auc": "Detector AUC (0.5 is best)",
    "f8": "PRD recall, F8 (higher is better)",
    "f1_8": "PRD precision, F1/8 (higher is better)",
    "near_train": "Nearness to training rows (above the floor is copying)",
}


def comparison(entity: str, project: str, group: str | None = None) -> workspaces.Workspace:
    """Return an unsaved workspace over a project's runs, or those of one sweep."""
    bars = [
        panels.BarPlot(
            title=title,
            metrics=[name, f"floor_{name}"],
            groupby_aggfunc="mean",
            groupby_rangefunc="stddev",
        )
        for name, title in METRICS.items()
    ]
    training = [
        panels.LinePlot(title="Loss", x=STEP, y=[LOSS], groupby_aggfunc="mean"),
        panels.BarPlot(title="Seconds of training", metrics=["train_seconds"]),
    ]
    sections: dict[str, list] = {
        "Quality, beside the floor of clean rows": bars,
        "Training": training,
        "Samples": [panels.MediaBrowser(media_keys=[name]) for name in FIGURES],
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="Method against method",
        sections=[
            workspaces.Section(name=name, panels=content, is_open=True)
            for name, content in sections.items()
        ],
        runset_settings=workspaces.RunsetSettings(
            filters=[workspaces.Metric("Group") == group] if group else [],
            groupby=[workspaces.Config(key) for key in GROUPS],
        ),
    )
