"""Gives each check the exercise that its parameter names, from the script or the notebook."""

import os
import re
from collections.abc import Callable
from typing import Any

import pytest

from checks.folder import is_attempted, load_exercise, released, saved_work
from checks.tools import explaining
from common.backend import tf

os.environ["MPLBACKEND"] = "agg"  # your files' plots open no windows here


@pytest.fixture(scope="session", autouse=True)
def tensorflow_loads() -> None:
    """A broken installation must not look like a wrong answer."""
    try:
        tf.constant(0)
    except Exception as error:
        pytest.exit(f"TensorFlow does not load ({error}). Repeat the handout's set-up.")


def exercise_fixture(name: str) -> Any:
    @pytest.fixture(name=name, scope="session")
    def fixture() -> Callable[..., Any]:
        if not is_attempted(name, saved_work()):
            is_set = any(task.name == name for task in released().tasks)
            pytest.skip(f"{name} is still open" if is_set else f"{name} is not yours to write")
        return explaining(name, load_exercise(name, saved_work()))

    return fixture


for script in released().scripts.values():
    for name in re.findall(r"^def (\w+)", script, re.MULTILINE):
        globals()[name] = exercise_fixture(name)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """Print each finding once, without the traceback."""
    reports = [*terminalreporter.stats.get("failed", []), *terminalreporter.stats.get("error", [])]
    crashes = [getattr(report.longrepr, "reprcrash", None) for report in reports]
    messages = [
        crash.message if crash else str(r.longrepr)
        for crash, r in zip(crashes, reports, strict=True)
    ]
    findings: dict[str, str] = {}
    for report, message in zip(reports, messages, strict=True):
        finding = re.sub(r"^(AssertionError|[\w.]*KitError): ", "", message.partition("\n")[0])
        findings.setdefault(finding, report.head_line)
    for finding, check in findings.items():
        terminalreporter.write_line(f"\n{check}:\n    {finding}")
