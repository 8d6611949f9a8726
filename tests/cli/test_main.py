import subprocess
import sys
import warnings

import pytest

from riskdiff.cli import COMMANDS, main


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_imports_no_torch(command):
    arguments = ["-X", "importtime", "-m", "riskdiff", *command.split(), "--help"]
    done = subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True)
    assert done.stdout.startswith(f"usage: riskdiff {command}")
    assert "torch" not in done.stderr.split()


def test_a_mistake_is_one_line_on_standard_error(capsys):
    assert main(["train", "sde=vq"]) == 1
    printed = capsys.readouterr()
    assert printed.err == "riskdiff train: There is no sde=vq. Choose from: ve, vp.\n"
    assert not printed.out


def test_a_warning_is_one_line(monkeypatch, capsys):
    monkeypatch.setattr(
        "riskdiff.cli.report.run", lambda _: warnings.warn("[b]100%s", stacklevel=1)
    )
    assert main(["report", "folder"]) == 0
    assert capsys.readouterr().err == "warning: [b]100%s\n"
