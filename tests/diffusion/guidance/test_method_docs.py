"""docs/conditioning.md and docs/methods.md."""

import pkgutil
import re
from pathlib import Path

ROOT = Path(__file__).parents[3]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_the_conditioning_examples_run():
    blocks = re.findall(r"```python\n(.*?)```", page("conditioning.md"), flags=re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


def test_the_code_named_for_each_equation_exists():
    section = page("methods.md").split("## From equation to code")[1].split("##")[0]
    names = re.findall(r"`(\w+\.[\w.]+)`", section)
    assert names
    assert all(callable(pkgutil.resolve_name(f"riskdiff.{name}")) for name in names)


def test_the_test_named_for_each_correction_exists():
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    names = re.findall(r"`(test_\w+)`", page("methods.md"))
    assert names
    assert [name for name in names if f"def {name}(" not in tests] == []
