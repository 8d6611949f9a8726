"""Where conf/ and experiments/ are: inside the package in a wheel, beside src/ in a clone."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[2]
_ROOT = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1]

CONF = _ROOT / "conf"
EXPERIMENTS = _ROOT / "experiments"
