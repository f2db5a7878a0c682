"""Grades one submission: parses its files, runs the hidden tests, and calls each task's grader."""

from __future__ import annotations

from collections.abc import Mapping

from autograder.grading import evidence, own_runs
from autograder.grading.bundle import ReleaseBundle, find_release_ids
from autograder.grading.exercises import ExerciseTester
from autograder.grading.kinds import get_task_kind
from autograder.grading.lab_files import is_probe
from autograder.grading.loader import EXERCISES_MODULE
from autograder.grading.options import GradingOptions
from autograder.grading.results import SubmissionResult
from autograder.grading.runner import TrustedRunner
from autograder.grading.task_grader import MAX_VERSIONS, GradingContext
from autograder.sandbox import Sandbox
from autograder.submission.candidates import SolutionCandidate
from autograder.submission.parsed_submission import (
    EARLIER_ATTEMPT_PREFIX,
    ParsedSubmission,
    UnparsedFile,
    parse_submission,
)
from common.labs import KIT_ROOT

SANDBOX_MODULES = (
    "autograder/sandbox/exercises.py",
    "autograder/submission/guard.py",
    "autograder/submission/interpreter.py",
    "autograder/submission/statements.py",
)
"""The modules that are copied into the sandbox from the installed gailkit, not from the bundle."""
SANDBOX_PACKAGES = ("autograder", "autograder/submission", "autograder/sandbox")
MAX_SYNTAX_NOTES = 5


class Grader:
    """Grades submissions to one release, one at a time. Call `close` to stop its sandbox."""

    def __init__(self, bundle: ReleaseBundle, options: GradingOptions) -> None:
        self.bundle = bundle
        self.options = options
        self._trusted: TrustedRunner | None = None

    @property
    def trusted(self) -> TrustedRunner:
        """The `TrustedRunner`. Its sandbox is started on first use, and restarted if it exited."""
        if self._trusted is None or not self._trusted.sandbox.is_open:
            self.close()
            self._trusted = TrustedRunner(self._start_sandbox())
        return self._trusted

    def close(self) -> None:
        if self._trusted is not None:
            self._trusted.sandbox.close()

    def grade_submission(
        self,
        files: Mapping[str, bytes],
        recency: Mapping[str, int] | None = None,
        withheld: Mapping[str, UnparsedFile] | None = None,
    ) -> SubmissionResult:
        """Grade `files`, the submitted contents keyed by file name.

        `recency` ranks the file names: a higher value means a later attempt. `withheld` describes
        the files of uncertain ownership that are excluded from `files`, keyed by name.
        """
        submission = parse_submission(files, self.bundle.outline, recency)
        submission.unparsed_files |= withheld or {}
        current_files = {
            name: data for name, data in files.items() if not _is_replaced(name, submission)
        }
        release_ids = find_release_ids(current_files)
        result = self._describe_submission(submission, release_ids)
        context = self._create_context(submission, release_ids)

        self._run_hidden_tests(context, result)
        for name, grader in context.graders.items():
            context.results[name] = grader.grade_task()
        if any(task_result.fault for task_result in context.results.values()):
            result.is_repeatable = False
        for name, grader in context.graders.items():
            if not grader.task.carried:
                result.task_results[name] = grader.build_final_result()
        return result

    def _start_sandbox(self) -> Sandbox:
        """Start a sandbox that can read the released files, the probes and `SANDBOX_MODULES`."""
        files = dict(self.bundle.files)
        files |= {name: (KIT_ROOT / name).read_bytes() for name in SANDBOX_MODULES}
        files |= {f"{package}/__init__.py": b"" for package in SANDBOX_PACKAGES}
        for name, data in self.bundle.checks.items():
            if is_probe(name):
                files[f"autograder/labs/{name}"] = data
        modules = ["common.backend", EXERCISES_MODULE, *self.bundle.scripts, "common.notebooks"]
        options = self.options
        return Sandbox(
            files,
            modules,
            mode=options.mode,
            limits=options.limits,
            private_paths=options.private_paths,
        )

    def _describe_submission(
        self, submission: ParsedSubmission, release_ids: set[str]
    ) -> SubmissionResult:
        """Return a `SubmissionResult` whose `task_results` and `curves` are still empty."""
        digests = evidence.digest_unassigned_prose(submission, self.bundle.outline)
        linked_images = evidence.list_linked_images(submission, self.bundle.outline)
        review_files = sorted({*submission.unparsed_files, *digests})
        other_releases = sorted(release_ids - self.bundle.expected_release_ids)
        notes = _list_file_notes(submission)
        if other_releases:
            notes.append("Some of these files come from another release of the assignment.")
        return SubmissionResult(
            task_results={},
            notes=notes,
            manual_review_files=review_files,
            unassigned_files=[
                name
                for name in review_files
                if name not in linked_images and not name.startswith(EARLIER_ATTEMPT_PREFIX)
            ],
            unassigned_digests={
                name: digests[name] for name in digests if name not in submission.unparsed_files
            },
            partners=submission.partners,
            other_releases=other_releases,
            file_statuses=submission.file_statuses,
            images=submission.embedded_images | own_runs.collect_figures(submission),
            run_ids=sorted({run.student for run in submission.runs.values()}),
            run_weights=own_runs.digest_weights(submission),
        )

    def _create_context(
        self, submission: ParsedSubmission, release_ids: set[str]
    ) -> GradingContext:
        other_ids = release_ids - self.bundle.expected_release_ids
        other_releases = map(self.bundle.related_releases.get, other_ids)
        has_answers = bool(submission.candidates or submission.answers or submission.runs)
        context = GradingContext(
            submission=submission,
            release=self.bundle.outline,
            is_empty=not (has_answers or release_ids),
            has_other_scripts=not all(other and other.has_same_scripts for other in other_releases),
            runs_learning_checks=self.options.curves,
        )
        for task in sorted(self.bundle.open_tasks, key=lambda task: task.grading_order):
            context.graders[task.name] = get_task_kind(task.kind).grader_class(task, context)
        return context

    def _run_hidden_tests(self, context: GradingContext, result: SubmissionResult) -> None:
        """Fill `context.test_results` and `result.curves`, for each version of the code."""
        graders = [grader for grader in context.graders.values() if grader.uses_hidden_tests]
        if not any(grader.answers for grader in graders):
            return
        tasks = [grader.task for grader in graders]
        tester = ExerciseTester(context.submission, self.bundle, self.trusted)
        for candidates in _list_code_versions(context.submission):
            context.test_results.append(tester.grade_version(candidates, tasks))
        result.curves = tester.curves
        result.is_repeatable = not tester.timed_out


def _list_code_versions(submission: ParsedSubmission) -> list[dict[str, SolutionCandidate]]:
    """Return up to `MAX_VERSIONS` versions of the student's code, each keyed by exercise name.

    Version n has candidate n of each exercise, or the last candidate if there are fewer.
    """
    candidates = {name: list(by_file.values()) for name, by_file in submission.candidates.items()}
    version_count = min(max(map(len, candidates.values()), default=1), MAX_VERSIONS)
    return [
        {name: answers[min(index, len(answers) - 1)] for name, answers in candidates.items()}
        for index in range(version_count)
    ]


def _is_replaced(name: str, submission: ParsedSubmission) -> bool:
    """Return whether the file `name` is from an earlier attempt and has no selected answer."""
    answer_files = set[str]().union(*submission.candidates.values(), *submission.answers.values())
    return name.startswith(EARLIER_ATTEMPT_PREFIX) and name not in answer_files


def _list_file_notes(submission: ParsedSubmission) -> list[str]:
    """Return messages for the student on damaged files, missing images and script syntax errors."""
    file_errors = [
        file.reason
        for name, file in submission.unparsed_files.items()
        if not file.is_human_readable and not _is_replaced(name, submission)
    ]
    # A syntax error stops a whole script, but only one cell of a notebook.
    syntax_errors = [
        statement.error
        for source in submission.sources
        if not (source.is_notebook or source.is_quoted or _is_replaced(source.path, submission))
        for statement in source.statements
        if statement.error
    ]
    return [*file_errors, *submission.missing_images, *syntax_errors[:MAX_SYNTAX_NOTES]]
