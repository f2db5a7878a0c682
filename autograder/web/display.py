"""Prepares text for a marker: redacts a student's name, and compares two versions of an answer."""

from __future__ import annotations

import difflib
import re

from markupsafe import Markup, escape

from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.grades import TaskGrade
from autograder.grading.results import StudentResult

MAX_DIFF_WORDS = 4000
"""The maximum word count for a word-level diff. Longer answers get a line-level diff."""
PATH_PATTERN = r"(?<!\S)(?:\S*[/\\]\S*|\S+\.[A-Za-z]\S*)"


def redact_name(text: str, result: StudentResult) -> str:
    """Replace the student's name and id in the file names and paths of `text`, and nowhere else."""
    name_parts = set(re.findall(r"[^\W_]{2,}", f"{result.identity.student} {result.identity.name}"))
    if not name_parts:
        return text
    name_pattern = re.compile(rf"(?i)(?<![^\W_])({'|'.join(sorted(name_parts))})(?![^\W_])")
    file_names = {*result.file_statuses, *result.grading.manual_review_files}
    if text in file_names:
        return name_pattern.sub("NAME", text)
    mentioned_names = [name for name in file_names if "." in name and name in text]
    mentioned_names.sort(key=len, reverse=True)
    path_pattern = "|".join([*map(re.escape, mentioned_names), PATH_PATTERN])
    return re.sub(path_pattern, lambda match: name_pattern.sub("NAME", match[0]), text)


def find_previous_answer(task_grade: TaskGrade, gradebook: Gradebook) -> str | None:
    """Return an earlier answer that differs from the answer of `task_grade`, or `None`.

    An answer that a marker graded is preferred, and then the most recent answer.
    """
    events = [*task_grade.deciding_events, *task_grade.list_effective_events("comment")]
    graded_rows = [event.seen_result for event in events if event.seen_result]
    current_words = task_grade.auto_result.answer.split()
    for result_row in [*graded_rows, *reversed(gradebook.results_by_student[task_grade.student])]:
        result = result_row.task_results.get(task_grade.task.name)
        if result and result.answer.split() != current_words:
            return result.answer
    return None


def render_diff(old_text: str, new_text: str) -> Markup:
    """Return HTML that shows removed words in `<del>` and added words in `<ins>`."""
    old_tokens = re.findall(r"\s*\S+", old_text)
    new_tokens = re.findall(r"\s*\S+", new_text)
    if max(len(old_tokens), len(new_tokens)) > MAX_DIFF_WORDS:
        old_tokens = old_text.splitlines(keepends=True)
        new_tokens = new_text.splitlines(keepends=True)
    matcher = difflib.SequenceMatcher(None, old_tokens, new_tokens)
    fragments = []
    for operation, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
        old_segment = "".join(old_tokens[old_start:old_stop])
        new_segment = "".join(new_tokens[new_start:new_stop])
        if operation == "equal":
            fragments.append(escape(new_segment))
        else:
            fragments.append(Markup("<del>{}</del><ins>{}</ins>").format(old_segment, new_segment))
    return Markup().join(fragments)
