"""Tests the rules of docs/architecture.md that import-linter cannot check."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gailkit.sources.labs import read_labs
from gailkit.sources.tree import SourceTree

ROOT = Path(__file__).parents[1]
LABS = read_labs(SourceTree())
ALLOWED_IMPORTS = {
    "common": {"common"},
    "solutions": {"common", "labs"},
    "assignment": {"common", "labs", "autograder"},
    "autograder/labs": {"common", "labs", "autograder"},
    "autograder": {"common", "labs", "autograder"},
    "gailkit": {"common", "autograder", "gailkit"},
    "tests": {"common", "labs", "autograder", "gailkit", "tests"},
}
PROJECT_PACKAGES = {
    "common",
    "labs",
    "solutions",
    "assignment",
    "autograder",
    "gailkit",
    "benchmarks",
    "tests",
}


def iter_imported_packages(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield (node.module or "").split(".")[0]


@pytest.mark.parametrize("package", ALLOWED_IMPORTS)
def test_package_imports_only_allowed_packages(package):
    paths = list((ROOT / package).rglob("*.py"))
    assert paths
    for path in paths:
        assert set(iter_imported_packages(path)) & PROJECT_PACKAGES <= ALLOWED_IMPORTS[package], (
            path
        )


def test_shared_code_names_no_lab():
    """Only a lab's own directories may name the lab, its script, or one of its tasks."""
    names = {Path(lab.script).stem for lab in LABS.values()}
    names |= {task.name for lab in LABS.values() for task in lab.source.tasks if "_" in task.name}
    names -= {"line_numbers", "discriminator_loss"}  # also a module, and a column of curve.csv
    names -= {"gradient_penalty"}  # also a setting
    quoted = "|".join(LABS)
    pattern = re.compile(rf"""["'`/.]({quoted})["'`/.]|\b({"|".join(names)})\b""")
    matches = [
        f"{path.relative_to(ROOT)}: {match[0]}"
        for package in ("autograder", "common", "gailkit")
        for path in (ROOT / package).rglob("*")
        if path.suffix in (".py", ".typ", ".html", ".js", ".md")
        and not path.is_relative_to(ROOT / "autograder/labs")
        and not path.is_relative_to(ROOT / "autograder/migrations/format_1_probes")
        for match in pattern.finditer(path.read_text(encoding="utf-8"))
    ]
    assert matches == []


def test_only_task_classes_branch_on_task_kind():
    """Outside the task classes, code may only copy `kind`, or use it as a key of the registry."""
    pattern = re.compile(r"(task|source)\.kind *(==|!=|in |not in )|\[\w*task\.kind\]")
    matches = [
        f"{path.relative_to(ROOT)}: {match[0]}"
        for package in ("autograder", "gailkit")
        for path in (ROOT / package).rglob("*")
        if path.suffix in (".py", ".typ", ".html", ".js")
        for match in pattern.finditer(path.read_text(encoding="utf-8"))
    ]
    assert matches == []


def test_reading_list_has_at_most_600_lines_in_6_files(bundle):
    reading = ["run_gail.py", *LABS["gail"].source.reading]
    lines = [bundle.files[name].count(b"\n") for name in reading]
    assert len(lines) <= 6
    assert sum(lines) <= 600


@pytest.mark.parametrize("command", [[], ["grade"], ["release"], ["new"]])
def test_help_does_not_import_tensorflow(command):
    command = [sys.executable, "-X", "importtime", "-m", "gailkit", *command, "--help"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "usage" in result.stdout
    assert "common.errors" in result.stderr
    assert "tensorflow" not in result.stderr
