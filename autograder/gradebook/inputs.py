"""Compares a task's inputs in two results. A manual grade is valid while they are equal."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from autograder.gradebook.rows import ResultRow
from autograder.grading.results import AutogradeResult
from autograder.grading.task import Task
from autograder.submission.images import find_image_links, resolve_link


class ChangeKind(Enum):
    ANSWER = auto()
    LINKED_FILE = auto()
    RUN = auto()
    EXERCISES = auto()
    UNASSIGNED_TEXT = auto()
    REMOVED_FILE = auto()


class InputChange(NamedTuple):
    kind: ChangeKind
    file_name: str = ""


CHANGE_DESCRIPTIONS = {
    ChangeKind.ANSWER: "the answer changed",
    ChangeKind.LINKED_FILE: "the linked file {} changed",
    ChangeKind.RUN: "the student's run changed",
    ChangeKind.EXERCISES: "the functions that it trains with changed",
    ChangeKind.UNASSIGNED_TEXT: "the text or code outside all answers changed",
    ChangeKind.REMOVED_FILE: "the file {} was removed",
}


def describe_changes(changes: Iterable[InputChange]) -> str:
    """Return one clause for each distinct change, joined by "and"."""
    clauses = [CHANGE_DESCRIPTIONS[kind].format(name) for kind, name in dict.fromkeys(changes)]
    return " and ".join(clauses)


def find_linked_file(link: str, result_row: ResultRow, result: AutogradeResult) -> str | None:
    """Return the digest of the stored file that `link` in `result.answer` refers to, if any."""
    names = [name for name in result.files if name in result_row.files]
    link_suffix = f"/{link.removeprefix('./')}"
    matching_names = [name for name in names if f"/{name}".endswith(link_suffix)]
    linked_name = matching_names[0] if matching_names else resolve_link(link, "", names)
    return result_row.files[linked_name] if linked_name else None


def find_changes(task: Task, before: ResultRow, after: ResultRow) -> list[InputChange]:
    """Return the changes of the inputs of `task` from the result `before` to the result `after`.

    The inputs are the answer, its linked files and the figures of the training run. A task without
    answer text also depends on its `input_digest` and the files for manual review.
    """
    old_result = before.task_results.get(task.name)
    new_result = after.task_results.get(task.name)
    if old_result is None or new_result is None:
        return [InputChange(ChangeKind.ANSWER)]
    is_same_answer = old_result.answer.split() == new_result.answer.split()
    # Another gailkit version may format the same code differently, or compute another digest.
    if (is_same_answer or task.is_automatic) and after.has_same_files(before):
        return []

    changes = []
    if old_result.figures.keys() != new_result.figures.keys():
        changes.append(InputChange(ChangeKind.RUN))
    if not is_same_answer:
        return [InputChange(ChangeKind.ANSWER), *changes]
    for link in find_image_links(new_result.answer):
        if find_linked_file(link, before, old_result) != find_linked_file(link, after, new_result):
            changes.append(InputChange(ChangeKind.LINKED_FILE, link))
    if changes or new_result.answer:
        return changes

    # The task has no answer text, so its grade depends on other parts of the submission.
    if old_result.input_digest != new_result.input_digest:
        kind = ChangeKind.EXERCISES if task.is_learning_check else ChangeKind.UNASSIGNED_TEXT
        return [InputChange(kind)]
    return [
        InputChange(ChangeKind.REMOVED_FILE, name)
        for name in before.result.grading.manual_review_files
        if name in before.files and not after.has_file_from(before, name)
    ]
