"""Runs the hidden tests on a student's exercises, and flags uncertain failures for review."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

from autograder.grading.bundle import ReleaseBundle
from autograder.grading.hidden_tests import HiddenTestPlugin, run_hidden_tests
from autograder.grading.loader import ExerciseLoader, format_sentence
from autograder.grading.results import AutogradeResult, Curve, PendingReason, request_review
from autograder.grading.runner import SubmissionRunner, TrustedRunner
from autograder.grading.task import Task
from autograder.submission.candidates import SolutionCandidate
from autograder.submission.interpreter import STUDENT_KIND, TIMEOUT_KIND
from autograder.submission.parsed_submission import ParsedSubmission

MAX_ALTERNATIVES = 8
"""The maximum number of alternative definitions to test. More require manual review."""
Candidates = Mapping[str, SolutionCandidate]
"""One definition of each exercise, keyed by exercise name."""


class HiddenTestRun(NamedTuple):
    """The outcome of one pytest session."""

    results: dict[str, AutogradeResult]
    runner: SubmissionRunner
    called_exercises: Mapping[str, set[str]]
    """The names of the exercises that each task's hidden tests called, keyed by task name."""


class ExerciseTester:
    """Tests the exercises of one submission.

    A failure that may not be a student error becomes a request for manual review.
    """

    def __init__(
        self, submission: ParsedSubmission, bundle: ReleaseBundle, trusted: TrustedRunner
    ) -> None:
        self.submission = submission
        self.bundle = bundle
        self.trusted = trusted
        self.loader = ExerciseLoader(submission, bundle, trusted.sandbox)
        self.exercises = {task.name: task for task in bundle.open_tasks if task.is_exercise}
        self.curves: dict[str, Curve] = {}
        self.timed_out = False
        self.has_retried = False

    def grade_version(
        self, candidates: Candidates, tasks: Sequence[Task]
    ) -> dict[str, AutogradeResult]:
        """Grade `tasks` with the definitions in `candidates`. Return the results by task name.

        The first timeout of a submission causes one retry, because a stall of a virtual machine
        counts as CPU time of the running process.
        """
        results = self._grade_once(candidates, tasks)
        if self.timed_out and not self.has_retried:
            self.has_retried = True
            self.timed_out = False
            self.loader = ExerciseLoader(self.submission, self.bundle, self.trusted.sandbox)
            results = self._grade_once(candidates, tasks)
        return results

    def _grade_once(
        self, candidates: Candidates, tasks: Sequence[Task]
    ) -> dict[str, AutogradeResult]:
        test_run = self._run_tests(candidates, tasks)
        runnable = {
            name: self._select_runnable_candidate(name, candidates, test_run) for name in candidates
        }
        if runnable != candidates:
            test_run = self._run_tests(runnable, tasks)
        self.curves = test_run.runner.curves | self.curves

        results = dict(test_run.results)
        for name, candidate in runnable.items():
            result = results[name]
            if not self._has_lost_points(name, test_run.results):
                result.messages = result.messages + self._list_remarks(candidate, candidates[name])
            elif review_reason := self._find_review_reason(name, runnable, test_run):
                results[name] = self._defer_to_review(result, review_reason, candidate)
            else:  # the student may have meant a definition that has a syntax error
                definitions = self._list_other_definitions(candidate)
                errors = [definition.error for definition in definitions if definition.error]
                result.messages = errors[:1] + result.messages

        for name, candidate in runnable.items():
            called_names = sorted(test_run.called_exercises[name] & runnable.keys())
            pending_names = [other for other in called_names if results[other].points is None]
            if pending_names and self._has_lost_points(name, results):
                review_reason = f"The grade depends on {pending_names[0]}, which is undecided."
                results[name] = self._defer_to_review(results[name], review_reason, candidate)
        return results

    def _run_tests(self, candidates: Candidates, tasks: Sequence[Task]) -> HiddenTestRun:
        runner = SubmissionRunner(candidates, self.loader, self.bundle, self.trusted)
        with closing(runner):
            plugin = HiddenTestPlugin(runner, self.bundle, tasks)
            run_hidden_tests(plugin)
        self.timed_out |= runner.timed_out
        results = {task.name: plugin.build_result(task) for task in tasks}
        return HiddenTestRun(results, runner, plugin.called_exercises)

    def _has_lost_points(self, name: str, results: Mapping[str, AutogradeResult]) -> bool:
        points = results[name].points
        return points is not None and points < self.exercises[name].points

    def _defer_to_review(
        self, result: AutogradeResult, review_reason: str, candidate: SolutionCandidate
    ) -> AutogradeResult:
        """Return a review request for `review_reason` that keeps `result`'s first message."""
        diagnosis = result.messages[0].rstrip(".") + "."
        message = diagnosis if review_reason in diagnosis else f"{diagnosis} {review_reason}"
        files = [self.submission.get_file_name(candidate)]
        review = request_review(PendingReason.UNCERTAIN_FAILURE, message, files)
        return review.model_copy(update={"quote": result.quote, "diagnosis": [diagnosis]})

    def _list_stop_variants(self, candidate: SolutionCandidate) -> list[SolutionCandidate]:
        """Return the alternatives with the same definition as `candidate` but another `stop`."""
        alternatives = self.submission.alternatives[candidate.name]
        return [
            other
            for other in alternatives
            if other != candidate and other.statement is candidate.statement
        ]

    def _list_other_definitions(self, candidate: SolutionCandidate) -> list[SolutionCandidate]:
        alternatives = self.submission.alternatives[candidate.name]
        return [other for other in alternatives if other.statement is not candidate.statement]

    def _score_alternative(
        self, alternative: SolutionCandidate, candidates: Candidates
    ) -> tuple[float, bool]:
        """Test `alternative` in place of its exercise's entry in `candidates`.

        Return the points and whether it ran without a crash. A pending result returns
        `(inf, False)`, so that it causes a manual review.
        """
        name = alternative.name
        test_run = self._run_tests({**candidates, name: alternative}, [self.exercises[name]])
        points = test_run.results[name].points
        if points is None:
            return float("inf"), False
        return points, name not in test_run.runner.crashes

    def _select_runnable_candidate(
        self, name: str, candidates: Candidates, test_run: HiddenTestRun
    ) -> SolutionCandidate:
        """Return `candidates[name]`, or a variant with another `stop` if the original crashed.

        The variant must run without a crash and earn at least as many points. A later statement in
        the file may define a name that the function needs, or overwrite one.
        """
        if self._has_lost_points(name, test_run.results) and name in test_run.runner.crashes:
            for variant in self._list_stop_variants(candidates[name]):
                points, is_runnable = self._score_alternative(variant, candidates)
                if is_runnable and points >= (test_run.results[name].points or 0):
                    return variant
        return candidates[name]

    def _find_review_reason(
        self, name: str, candidates: Candidates, test_run: HiddenTestRun
    ) -> str:
        """Return why the failure of exercise `name` may not be a student error, or "" if it is."""
        candidate = candidates[name]
        runner = test_run.runner
        for load_error in self.loader.dependency_errors.get(candidate, []):
            if load_error.kind != STUDENT_KIND:
                self.timed_out |= load_error.kind == TIMEOUT_KIND
                return format_sentence(load_error.reason)
        for crash in runner.crashes.get(name, []):
            if crash.review_reason:
                return crash.review_reason
        if candidate.statement.may_need_newer_python:
            return "Your Python may be newer than the grader's."
        if candidate.source.is_quoted:
            return "This code is quoted in a text answer, and may be only a sketch."
        loaded_names = candidates.keys() - runner.lent.get(name, {}).keys()
        for callee in candidate.find_called_exercises(loaded_names):
            if test_run.results[callee].points != self.exercises[callee].points:
                return f"It calls {callee}, whose mistake may be the only one."
        return self._describe_better_alternative(candidate, candidates, test_run)

    def _describe_better_alternative(
        self, candidate: SolutionCandidate, candidates: Candidates, test_run: HiddenTestRun
    ) -> str:
        """Return a review reason if an alternative earns more points than `candidate`, else "".

        More than `MAX_ALTERNATIVES` other definitions are also a reason for review.
        """
        definitions = self._list_other_definitions(candidate)
        if len(definitions) > MAX_ALTERNATIVES:
            return (
                f"{candidate.name} has {len(definitions)} other definitions; the grader tries at "
                f"most {MAX_ALTERNATIVES}."
            )
        points = test_run.results[candidate.name].points or 0
        for variant in self._list_stop_variants(candidate):
            if self._score_alternative(variant, candidates)[0] > points:
                return "Other statements change its helpers, and with those it earns more."
        for definition in definitions:
            if self._score_alternative(definition, candidates)[0] > points:
                return f"The definition at {definition.statement.location} earns more."
        return ""

    def _list_remarks(
        self, candidate: SolutionCandidate, original_candidate: SolutionCandidate
    ) -> list[str]:
        """Return warnings about errors that would crash the student's own run of `candidate`.

        `original_candidate` is the candidate before a variant with another `stop` was selected.
        """
        remarks = []
        supplied_names = self.loader.supplied_names.get(candidate)
        # A notebook's `train` also supplies missing names, and quoted code is never run.
        if supplied_names and not (candidate.source.is_notebook or candidate.source.is_quoted):
            file_name = self.submission.get_file_name(candidate)
            remarks.append(
                f"{file_name} does not define {', '.join(supplied_names)}, so your own run would "
                "stop. The grader took it from the released script."
            )
        if candidate.stop < original_candidate.stop:
            remarks.append("A later line changes a name that it uses, so your own run would stop.")
        return remarks
