"""Keeps a student's automatic grades when a new attempt leaves their inputs unchanged."""

from __future__ import annotations

from collections.abc import Sequence

from autograder.gradebook.inputs import find_changes
from autograder.gradebook.rows import ResultRow
from autograder.grading.results import PendingReason
from autograder.grading.task import Task


def carry_over_grades(
    current: ResultRow, earlier_rows: Sequence[ResultRow], tasks: Sequence[Task]
) -> None:
    """Copy reusable grades into `current` from the last of `earlier_rows` without a grader fault.

    The `provisional` result of every task of `current` is then cleared.
    """
    for earlier in reversed(earlier_rows):
        if not any(result.fault for result in earlier.task_results.values()):
            _carry_over_deferred_grades(current, earlier, tasks)
            _carry_over_curves(current, earlier, tasks)
            break
    for result in current.task_results.values():
        result.provisional = None


def _carry_over_deferred_grades(
    current: ResultRow, earlier: ResultRow, tasks: Sequence[Task]
) -> None:
    """Finalize the provisional result of each task whose inputs are unchanged since `earlier`.

    Only tasks that have points in `earlier` qualify. The files that are new or still unreviewed are
    listed in the task result's `unseen_files`.
    """
    for task in tasks:
        provisional = current.task_results[task.name].provisional
        earlier_result = earlier.task_results.get(task.name)
        if provisional is None or earlier_result is None or earlier_result.points is None:
            continue
        if find_changes(task, earlier, current):
            continue
        unseen_keys = {earlier.get_file_key(name) for name in earlier_result.unseen_files}
        for name in current.result.grading.unassigned_files:
            is_new = not earlier.has_file_from(current, name)
            if is_new or current.get_file_key(name) in unseen_keys:
                provisional.unseen_files = [*provisional.unseen_files, name]
        current.task_results[task.name] = provisional


def _carry_over_curves(current: ResultRow, earlier: ResultRow, tasks: Sequence[Task]) -> None:
    """Copy from `earlier` each learning check result that `--no-curves` skipped in `current`.

    A result is copied only if the student's code and the hidden tests are unchanged.
    """
    results = current.task_results
    earlier_results = earlier.task_results
    skipped_tasks = [
        task for task in tasks if results[task.name].reason is PendingReason.CURVE_SKIPPED
    ]
    if not skipped_tasks or current.result.grader_fingerprint != earlier.result.grader_fingerprint:
        return
    exercise_names = [task.name for task in tasks if task.is_exercise]
    if any(results[name].points != earlier_results[name].points for name in exercise_names):
        return  # a module that an exercise imports may have changed
    changed_labs = {task.lab for task in skipped_tasks if find_changes(task, earlier, current)}
    for task in skipped_tasks:
        if task.lab in changed_labs or earlier_results[task.name].points is None:
            continue
        results[task.name] = earlier_results[task.name]
        if curve := earlier.result.grading.curves.get(task.name):
            current.result.grading.curves[task.name] = curve
