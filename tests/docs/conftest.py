"""Runs a page's examples as a reader would, but with tiny budgets.

A `bash` block is run, a `python` block is executed, and a block whose first line names a file is
saved as that file. An `sh` block installs, downloads or needs a cluster, and is not run.
"""

import re
import runpy
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import riskdiff
from riskdiff.api import fitting
from riskdiff.cli import main
from riskdiff.inference import denoising, error_scales
from riskdiff.mixtures.bayesian import sampler

ROOT = Path(__file__).parents[2]
SHORT = ["trainer.max_steps=9", "backbone.width=16", "sampler.steps=4"]
ADDED = {"fit": SHORT, "train": [*SHORT, "samples=60", "trainer.accelerator=cpu"]}


class Page:
    def __init__(self, name):
        self.text = (ROOT / "docs" / name).read_text(encoding="utf-8")
        self.blocks = re.findall(r"^```(\w*)\n(.*?)^```", self.text, re.DOTALL | re.MULTILINE)
        self.names = {"__name__": __name__}

    @property
    def commands(self):
        return [line for kind, text in self.blocks if kind == "bash" for line in _lines(text)]

    def run(self, *train_options, only="", shorter=()):
        """Save the files, and then take the other blocks in order.

        With `only`, just the commands that have that text are run. `shorter` has pairs of a
        pattern in a command and its replacement.
        """
        for kind, text in [block for block in self.blocks if not _saved(block[1])]:
            if kind == "python" and not only:
                exec(text, self.names)
            for line in _lines(text) if kind == "bash" else ():
                for pattern, replacement in shorter:
                    line = re.sub(pattern, replacement, line)
                if only in line:
                    self.command(line, *train_options)
        return self.names

    def command(self, line, *train_options):
        """The shell expands the line, with the files that exist by now."""
        script = 'riskdiff() { printf "%s\\n" "$@"; }; ' + line
        name, *rest = subprocess.check_output(["bash", "-c", script], text=True).splitlines()
        rest += train_options if name == "train" else ()
        added = [] if "--dry-run" in rest else ADDED.get(name, [])
        assert main([name, *rest, *added]) == 0, line


def _lines(text):
    return text.replace("\\\n", "").splitlines()


def _saved(text):
    if named := re.match(r"# (\S+\.(?:py|yaml))\n", text):
        Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
        with Path(named[1]).open("a") as file:
            file.write(text[named.end() :])
    return bool(named)


@pytest.fixture(scope="session")
def tour(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tour")
    runpy.run_path(ROOT / "examples/simulate.py")["write"](folder)
    return folder


@pytest.fixture
def page(tour, tmp_path, monkeypatch):
    """Opens a page, in a folder that has the example files."""
    monkeypatch.chdir(shutil.copytree(tour, tmp_path / "tour"))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(riskdiff, "fit", partial(riskdiff.fit, overrides=SHORT))
    monkeypatch.setattr(fitting, "REPORT_ROWS", 100)
    monkeypatch.setattr(sampler, "DRAWS", 20)
    monkeypatch.setattr(sampler, "sweeps_for", lambda rows: 40)
    monkeypatch.setattr(error_scales, "STEPS", 10)
    monkeypatch.setattr(denoising, "DRAWS_FOR_A_TAIL", 20)
    return Page
