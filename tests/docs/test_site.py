"""The pages as text: their links, and the names that they give."""

import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import riskdiff
from riskdiff.columns.schema import KEYS

ROOT = Path(__file__).parents[2]
PAGES = sorted(path.name for path in (ROOT / "docs").glob("*.md"))


def test_the_site_builds_with_no_broken_link_and_with_every_public_name(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    listed = re.findall(r'id="riskdiff\.(\w+)"', (tmp_path / "api.html").read_text("utf-8"))
    assert set(riskdiff.__all__) <= set(listed)


def test_the_readme_lists_every_page(page):
    listed = re.findall(r"\(docs/(\S+\.md)\)", page("../README.md").text.split("## Docs")[1])
    assert sorted([*listed, "index.md"]) == PAGES


def test_the_readme_has_only_commands_that_a_page_runs(page):
    run = {line for name in PAGES for line in page(name).commands}
    assert set() < set(page("../README.md").commands) <= run


def test_every_page_with_examples_has_a_test(page):
    tests = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    for name in PAGES:
        if {"bash", "python"} & {kind for kind, _ in page(name).blocks}:
            assert f'{name}"' in tests


def test_every_key_of_a_schema_is_documented(page):
    text = "".join(page(name).text for name in PAGES)
    assert [key for key in KEYS if not re.search(rf"`{key}[`:]", text)] == []


@pytest.mark.parametrize("name", ["methods.md", "architecture.md"])
def test_the_code_that_a_page_names_exists(page, name):
    source = ROOT / "src/riskdiff"
    packages = "|".join(path.parent.name for path in source.glob("*/__init__.py"))
    objects = re.findall(rf"`((?:{packages})\.[\w.]+)`", page(name).text)
    assert objects and all(pkgutil.resolve_name(f"riskdiff.{each}") for each in objects)
    assert all((source / file).exists() for file in re.findall(r"`(\S+\.py)`", page(name).text))


def test_the_test_named_for_each_correction_exists(page):
    tests = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    names = re.findall(r"`(test_\w+)`", page("methods.md").text)
    assert names
    assert [name for name in names if f"def {name}(" not in tests] == []
