"""Loads a student's exercises into a sandboxed process, and records the load errors."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from autograder.grading.bundle import ReleaseBundle
from autograder.sandbox import Sandbox
from autograder.sandbox.child import ChildProcess, ChildTerminatedError
from autograder.submission.candidates import SolutionCandidate
from autograder.submission.interpreter import (
    ENVIRONMENT_KIND,
    TIMEOUT_KIND,
    LoadError,
    LoadPlan,
)
from autograder.submission.loading import build_load_plans, collect_sibling_files
from autograder.submission.parsed_submission import ParsedSubmission
from autograder.submission.statements import MAGIC_PATTERN

EXERCISES_MODULE = "autograder.sandbox.exercises"
MAX_SKIPPED_STATEMENTS = 12
"""The maximum number of statements per file that may time out or terminate the process."""
SLOW_LIBRARIES = {
    r"\bmatplotlib\b": "matplotlib.pyplot",
    r"\bpandas\b": "pandas",
    r"\bscipy\b": "scipy.stats",
    r"\bsklearn\b": "sklearn.base",
    rf"\bIPython\b|{MAGIC_PATTERN.pattern}": "IPython.core.inputtransformer2",
}
"""The libraries that the sandbox preloads, keyed by the regex that detects their use."""


class LoadReport(NamedTuple):
    """The sandbox's report on one exercise, after running the file that defines the exercise."""

    is_defined: bool
    load_errors: list[LoadError]
    supplied_names: list[str]
    """The names that the student's file does not define and the released script supplied."""


class LoadStep(NamedTuple):
    """The student statement that the sandbox runs next."""

    exercise: str
    statement_index: int


REPORTS_ADAPTER = TypeAdapter(dict[str, LoadReport])
STEP_ADAPTER = TypeAdapter(LoadStep)


class LoadFailure(Exception):
    """An exercise could not be loaded. The message is for the student."""


class ExerciseLoader:
    """Loads the exercises of one submission.

    A statement that times out or terminates the process is skipped in all later loads.
    """

    def __init__(
        self, submission: ParsedSubmission, bundle: ReleaseBundle, sandbox: Sandbox
    ) -> None:
        self.submission = submission
        self.release = bundle.outline
        self.sandbox = sandbox
        self.expert_data = {
            name: data for name, data in bundle.files.items() if name.startswith("expert_data/")
        }
        self.skipped_statements = defaultdict[str, dict[int, str]](dict)
        """The reason for skipping each statement, by file path and statement index."""
        self.dependency_errors: dict[SolutionCandidate, list[LoadError]] = {}
        """Load errors in the statements that each candidate depends on."""
        self.supplied_names: dict[SolutionCandidate, list[str]] = {}
        code = "\n".join(cell.text for source in submission.sources for cell in source.cells)
        for pattern, library in SLOW_LIBRARIES.items():
            if re.search(pattern, code, re.MULTILINE):
                sandbox.preload_library(library)

    def start_process(
        self,
        exercises: list[str],
        candidates: Mapping[str, SolutionCandidate],
        lent: Mapping[str, Any],
    ) -> ChildProcess:
        """Return a process whose released scripts contain the student's `exercises`.

        `lent` holds lookup tables that replace other exercises, keyed by exercise name. Raise
        `LoadFailure` if one of `exercises` cannot be loaded.
        """
        candidates = {name: candidates[name] for name in candidates if name not in lent}
        plans = build_load_plans(exercises, candidates, self.release)
        while not any(map(self._has_too_many_skips, plans)):
            files = self.expert_data | collect_sibling_files(plans, self.submission)
            child = self.sandbox.fork_child(files)
            with ExitStack() as stack:
                stack.callback(child.close)
                reports = self._install_exercises(child, plans, candidates, lent)
                if reports is None:
                    continue
                for name in reports.keys() & candidates.keys():
                    self._record_report(candidates[name], reports[name], name in exercises)
                stack.pop_all()
            return child
        message = f"More than {MAX_SKIPPED_STATEMENTS} statements are slow, or stop Python."
        raise self._record_failure(exercises, candidates, message)

    def _has_too_many_skips(self, plan: LoadPlan) -> bool:
        return len(self.skipped_statements[plan.path]) > MAX_SKIPPED_STATEMENTS

    def _install_exercises(
        self,
        child: ChildProcess,
        plans: list[LoadPlan],
        candidates: Mapping[str, SolutionCandidate],
        lent: Mapping[str, Any],
    ) -> dict[str, LoadReport] | None:
        """Run `plans` in `child`, one student statement per request.

        Return the reports, keyed by exercise name. If a statement terminates `child`, add the
        statement to `skipped_statements` and return `None`.
        """
        limits = self.sandbox.limits
        indices = {
            plan.name: self._list_student_statements(candidates[plan.name]) for plan in plans
        }
        steps = [LoadStep(name, index) for name in indices for index in indices[name]]
        function = "start_loading"
        arguments: dict[str, Any] = {
            "plans": [self._add_skips(plan) for plan in plans],
            "student_statements": indices,
            "modules": self.submission.scripts,
            "released_scripts": self.release.scripts,
            "lent": lent,
            "statement_timeout": limits.statement_timeout,
        }
        timeout = limits.statement_timeout + limits.call_timeout
        running_step = None
        reason = "caused an invalid response from the sandbox"
        try:
            for expected_step in [*steps, None]:
                reply = child.call_function(EXERCISES_MODULE, function, timeout, **arguments)
                if expected_step is None:
                    return REPORTS_ADAPTER.validate_python(reply.get("result"))
                if STEP_ADAPTER.validate_python(reply.get("result")) != expected_step:
                    break
                if child.get_cpu_time() > limits.loading_timeout:
                    message = f"The files take more than {limits.loading_timeout:g} seconds to run."
                    raise self._record_failure(list(indices), candidates, message)
                function = "advance_loading"
                arguments = {}
                running_step = expected_step
        except ValidationError:
            pass  # the default `reason` describes an invalid reply
        except ChildTerminatedError as error:
            reason = str(error)
        if running_step is None:
            raise self._record_failure(list(indices), candidates, f"Loading the files {reason}.")
        source = candidates[running_step.exercise].source
        index = running_step.statement_index
        location = source.statements[index].location
        self.skipped_statements[source.path][index] = f"{location} {reason}"
        return None

    def _add_skips(self, plan: LoadPlan) -> LoadPlan:
        return plan._replace(skips=list(self.skipped_statements[plan.path]))

    def _list_student_statements(self, candidate: SolutionCandidate) -> list[int]:
        """Return the indices of the statements that will run and are not part of the release."""
        statements = candidate.source.statements
        skipped = self.skipped_statements[candidate.source.path]
        return [
            index
            for index in range(candidate.end)
            if index not in skipped
            and statements[index].normalized_ast not in self.release.statements
        ]

    def _record_report(
        self, candidate: SolutionCandidate, report: LoadReport, is_required: bool
    ) -> None:
        """Record the load errors and supplied names in `report` for `candidate`.

        Raise `LoadFailure` if `is_required` is true and the function was not defined.
        """
        skipped = self.skipped_statements[candidate.source.path]
        errors = [error for error in report.load_errors if 0 <= error.statement < candidate.end]
        skipped |= {error.statement: error.reason for error in errors if error.kind == TIMEOUT_KIND}
        for index, reason in skipped.items():
            if index < candidate.end:
                errors.append(LoadError(index, reason, TIMEOUT_KIND))
        errors = [error for error in errors if candidate.depends_on_statement(error.statement)]
        self.dependency_errors[candidate] = errors
        self.supplied_names[candidate] = [
            name for name in report.supplied_names if name in candidate.referenced_names
        ]
        if is_required and not report.is_defined:
            if not errors:
                reason = f"{candidate.statement.location} ran, but did not define {candidate.name}"
                errors.append(LoadError(candidate.definition, reason, ENVIRONMENT_KIND))
            raise LoadFailure(format_sentence(errors[0].reason))

    def _record_failure(
        self, exercises: list[str], candidates: Mapping[str, SolutionCandidate], message: str
    ) -> LoadFailure:
        """Record `message` as a timeout error for each of `exercises`. Return a `LoadFailure`."""
        for name in exercises:
            error = LoadError(candidates[name].definition, message, TIMEOUT_KIND)
            self.dependency_errors.setdefault(candidates[name], [error])
        return LoadFailure(message)


def format_sentence(reason: str) -> str:
    """Format untrusted text as one printable, capitalised sentence of at most 400 characters."""
    text = "".join(filter(str.isprintable, " ".join(reason.split())))[:400]
    return text[:1].upper() + text[1:].rstrip(".") + "."
