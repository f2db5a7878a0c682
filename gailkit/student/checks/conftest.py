"""Provides each exercise as a fixture of the same name, from the script or the notebook."""

import os
import re
from collections.abc import Callable
from typing import Any

import pytest

from checks.tools import wrap_exercise_errors
from checks.workspace import is_attempted, load_exercise, load_release, load_saved_submission
from common.backend import tf

os.environ["MPLBACKEND"] = "agg"  # Plots in your files must not open windows during the checks.


@pytest.fixture(scope="session", autouse=True)
def require_tensorflow() -> None:
    """Exit pytest if TensorFlow fails, so that an installation error is not a failed check."""
    try:
        tf.constant(0)
    except Exception as error:
        pytest.exit(f"TensorFlow does not load ({error}). Repeat the handout's set-up.")


def _create_exercise_fixture(name: str) -> Any:
    @pytest.fixture(name=name, scope="session")
    def provide_exercise() -> Callable[..., Any]:
        submission = load_saved_submission()
        if not is_attempted(name, submission):
            pytest.skip("still open")  # test_submission.py reports the open tasks.
        return wrap_exercise_errors(name, load_exercise(name, submission))

    return provide_exercise


SCRIPT_FUNCTIONS = set(re.findall(r"(?m)^def (\w+)", "\n".join(load_release().scripts.values())))
globals().update({name: _create_exercise_fixture(name) for name in SCRIPT_FUNCTIONS})


def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    """Deselect the checks of the functions that were released with their solutions."""
    solved_functions = SCRIPT_FUNCTIONS - {task.name for task in load_release().tasks}
    items[:] = [item for item in items if solved_functions.isdisjoint(item.fixturenames)]


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """Print each distinct failure message once, without its traceback."""
    reports = [*terminalreporter.stats.get("failed", []), *terminalreporter.stats.get("error", [])]
    test_names_by_message: dict[str, str] = {}
    for report in reports:
        test_names_by_message.setdefault(_get_failure_message(report), report.head_line)
    for message, test_name in test_names_by_message.items():
        terminalreporter.write_line(f"\n{test_name}:\n    {message}")


def _get_failure_message(report: Any) -> str:
    """Return the first line of the error, without an `AssertionError` or `KitError` prefix."""
    crash = getattr(report.longrepr, "reprcrash", None)
    message = crash.message if crash else str(report.longrepr)
    return re.sub(r"^(AssertionError|[\w.]*KitError): ", "", message.partition("\n")[0])
