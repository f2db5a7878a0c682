"""Runs the hidden tests with pytest in this process, and converts their outcomes to results."""

from __future__ import annotations

import os
import tempfile
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast
from unittest.mock import patch

import numpy as np
import pytest

from autograder.grading.bundle import ReleaseBundle
from autograder.grading.crashes import Crash
from autograder.grading.results import AutogradeResult, PendingReason, create_fault_result
from autograder.grading.runner import NeedsPerson, SubmissionRunner
from autograder.grading.task import Task
from autograder.migrations.errata import correct_checks
from autograder.submission.loading import write_files
from common.errors import KitError

UNUSED_PLUGINS = """
    terminal cacheprovider capture logging faulthandler warnings unraisableexception threadexception
    doctest junitxml pastebin stepwise unittest tmpdir legacypath debugging
""".split()
TEST_FAILURES = (AssertionError, NeedsPerson, pytest.fail.Exception)
PYTEST_LOCK = threading.Lock()


class HiddenTestOutcome(NamedTuple):
    weight: float | str
    """A relative weight, or the key in `Task.limits` of the test's fixed fraction of the points."""
    error: BaseException | None


class HiddenTestPlugin:
    """A pytest plugin that provides the hidden tests' fixtures and records their outcomes."""

    def __init__(
        self, runner: SubmissionRunner, bundle: ReleaseBundle, tasks: Collection[Task]
    ) -> None:
        self.runner = runner
        self.bundle = bundle
        self.tasks = {task.name: task for task in tasks}
        self.outcomes = defaultdict[str, list[HiddenTestOutcome]](list)
        self.remarks = defaultdict[str, list[str]](list)
        self.collection_errors: list[str] = []
        self.called_exercises = defaultdict[str, set[str]](set)
        """The names of the exercises that each task's hidden tests called, keyed by task name."""

    @pytest.fixture
    def student(self) -> SubmissionRunner:
        return self.runner

    @pytest.fixture
    def limits(self, request: pytest.FixtureRequest) -> dict[str, float]:
        """Return the `Task.limits` of the current test's task. The handout states these values."""
        return self.tasks[_get_task_name(request.node)].limits

    @pytest.fixture
    def random(self, request: pytest.FixtureRequest) -> np.random.Generator:
        """Return a random generator seeded with `secret_seed` and the task name.

        The seed is the same for all tests of a task and for all students.
        """
        task_seed = zlib.crc32(_get_task_name(request.node).encode())
        return np.random.default_rng([self.bundle.secret_seed, task_seed])

    @pytest.fixture
    def earned(self) -> Callable[[str], float]:
        """Return a function from an earlier task's name to the fraction of its points earned.

        The fraction is 1 for a task without test outcomes, such as one released solved.
        """
        return lambda name: self._compute_earned_fraction(name) if name in self.outcomes else 1.0

    @pytest.fixture
    def remark(self, request: pytest.FixtureRequest) -> Callable[[str], None]:
        """Return a function that adds a feedback message without failing the current test."""
        return self.remarks[_get_task_name(request.node)].append

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            last_line = str(report.longrepr).splitlines()[-1]
            self.collection_errors.append(f"{report.nodeid}: {last_line}")

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        order = list(self.tasks)
        selected = [item for item in items if _get_task_name(item) in order]
        items[:] = sorted(selected, key=lambda item: order.index(_get_task_name(item)))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> pytest.TestReport:
        """Record the outcome, and skip pytest's slow formatting of an unused traceback."""
        if call.when == "call" or call.excinfo:
            error = call.excinfo.value if call.excinfo else None
            self.outcomes[_get_task_name(item)].append(HiddenTestOutcome(_get_weight(item), error))
        self.called_exercises[_get_task_name(item)].update(self.runner.requested_exercises)
        self.runner.requested_exercises.clear()
        status: Literal["failed", "passed"] = "failed" if call.excinfo else "passed"
        return pytest.TestReport(item.nodeid, item.location, {}, status, None, cast(Any, call.when))

    def _compute_earned_fraction(self, task_name: str) -> float:
        """Return the fraction of the points of `task_name` that its passed tests earn."""
        outcomes = self.outcomes[task_name]
        shares = _compute_shares([weight for weight, _ in outcomes], self.tasks[task_name])
        pairs = zip(shares, outcomes, strict=True)
        return round(1 - sum(share for share, outcome in pairs if outcome.error is not None), 9)

    def build_result(self, task: Task) -> AutogradeResult:
        """Return the result of `task`. An exception not in `TEST_FAILURES` is a grader fault."""
        errors = [error for _, error in self.outcomes[task.name] if error is not None]
        faults = [error for error in errors if not isinstance(error, TEST_FAILURES)]
        for fault in faults:
            if isinstance(fault, KitError):  # such as a missing sandbox, which stops all grading
                raise fault
        if self.collection_errors or faults or not self.outcomes[task.name]:
            causes = [*self.collection_errors, *map(repr, faults), "the task has no hidden tests"]
            return create_fault_result(causes[0])
        for error in errors:
            if isinstance(error, NeedsPerson):
                return AutogradeResult(
                    points=None,
                    messages=[str(error)],
                    reason=PendingReason.INCONCLUSIVE_CHECK,
                    needs_review=True,
                )
        messages = [str(error).strip().partition("\n")[0] or "A check failed." for error in errors]
        quotes = (error.quote for error in errors if isinstance(error, Crash) and error.quote)
        return AutogradeResult(
            points=task.points * self._compute_earned_fraction(task.name),
            messages=list(dict.fromkeys(messages + self.remarks[task.name])),
            quote=next(quotes, ""),
        )


def _get_task_name(item: pytest.Item) -> str:
    marker = item.get_closest_marker("task")
    if marker is None:
        raise KitError(f"The hidden test {item.nodeid} has no pytest.mark.task.")
    return str(marker.args[0])


def _get_weight(item: pytest.Item) -> float | str:
    marker = item.get_closest_marker("weight")
    weight: float | str = marker.args[0] if marker else 1
    return weight


def _compute_shares(weights: Sequence[float | str], task: Task) -> list[float]:
    """Return the fraction of the points of `task` that each test with one of `weights` is worth."""
    fixed_fraction = sum(task.limits[weight] for weight in weights if isinstance(weight, str))
    total_weight = sum(weight for weight in weights if not isinstance(weight, str)) or 1
    return [
        task.limits[weight]
        if isinstance(weight, str)
        else (1 - fixed_fraction) * weight / total_weight
        for weight in weights
    ]


def _write_test_package(bundle: ReleaseBundle, home_directory: Path) -> Path:
    """Write the hidden tests of `bundle` under `home_directory`, and return the package path.

    The package has a unique name, and sandboxed processes cannot read it.
    """
    package = home_directory / f"checks_{home_directory.name.replace('-', '_')}"
    if not package.exists():
        package.mkdir(mode=0o700)
        labs = {name.partition("/")[0] for name in bundle.checks} | set(bundle.labs)
        init_files = dict.fromkeys(["__init__.py", *(f"{lab}/__init__.py" for lab in labs)], b"")
        write_files(package, init_files | correct_checks(bundle.checks))
    return package


def run_hidden_tests(plugin: HiddenTestPlugin) -> None:
    """Run the tests of `plugin.tasks`, whose outcomes `plugin` records."""
    package = _write_test_package(plugin.bundle, plugin.runner.trusted.sandbox.home_directory)
    status = _run_pytest(package, plugin.tasks.values(), plugin)
    if status == pytest.ExitCode.INTERRUPTED and not plugin.collection_errors:
        raise KeyboardInterrupt
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        plugin.collection_errors.append(f"pytest ended with {status!r}")


class _CollectionPlugin:
    """A pytest plugin that records the collected tests, and runs none of them."""

    def __init__(self) -> None:
        self.items: list[pytest.Item] = []

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        self.items = list(items)
        items.clear()


def list_test_points(bundle: ReleaseBundle, task: Task) -> dict[str, float]:
    """Return the points of each hidden test of `task` that carries any, keyed by function name."""
    plugin = _CollectionPlugin()
    with tempfile.TemporaryDirectory(prefix="gailkit-") as directory:
        _run_pytest(_write_test_package(bundle, Path(directory)), [task], plugin)
    items = [item for item in plugin.items if _get_task_name(item) == task.name]
    points = defaultdict[str, float](float)
    for item, share in zip(
        items, _compute_shares(list(map(_get_weight, items)), task), strict=True
    ):
        if share:
            points[item.name.partition("[")[0]] += share * task.points
    return dict(points)


def _run_pytest(package: Path, tasks: Collection[Task], plugin: object) -> int:
    """Run pytest with `plugin` on the labs of `tasks` in `package`, and return its exit code."""
    options = [
        *(str(package / lab) for lab in dict.fromkeys(task.lab for task in tasks)),
        *("-c", os.devnull, "--rootdir", str(package), "--confcutdir", str(package)),
        *("--assert=plain", "--disable-plugin-autoload"),  # plain: messages omit the test source
        "--import-mode=importlib",
        *("-o", "markers=task\nweight"),
        *(word for name in UNUSED_PLUGINS for word in ("-p", f"no:{name}")),
    ]
    if not __debug__:
        raise KitError("The hidden tests are assertions, so Python must not run with -O.")
    with (
        PYTEST_LOCK,
        patch.dict(os.environ, PYTEST_ADDOPTS="", PYTEST_PLUGINS=""),
        np.errstate(all="ignore"),
    ):
        return pytest.main(options, [plugin])
