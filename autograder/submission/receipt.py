"""Builds the receipt, which shows a student the answers that the grader will find."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from common.errors import KitError
from common.stubs import find_stub_raise

from .line_numbers import parse_line_numbers
from .parsed_submission import ParsedSubmission
from .release_outline import ReleaseOutline, TaskOutline
from .statements import Statement, split_statements

PREVIEW_WIDTH = 70
CONTINUATION_INDENT = " " * 11
"""The indent that aligns a task's continuation lines with the text after "  Task 2a  "."""
PLACEHOLDER_ANSWER_PATTERN = re.compile(
    r"\W*(to ?do|tbd|tba|fixme|wip|x{3,})\b.{0,40}", re.IGNORECASE | re.DOTALL
)


def build_receipt(submission: ParsedSubmission, release: ReleaseOutline) -> str:
    """Return the receipt text, with each answer's location, preview and problems.

    No student code is executed.
    """
    lines = ["The grader will find:"]
    for task in release.answerable_tasks:
        first_line, *later_lines = _describe_answer(task, submission) or ["NOTHING"]
        for problem in find_problems(task, submission, release):
            later_lines.append(f"PROBLEM: {problem}")
        lines.append(f"  Task {task.number:<3} {first_line}")
        lines += [CONTINUATION_INDENT + line for line in later_lines]
    for name in sorted(submission.runs.keys() - {task.name for task in release.tasks}):
        run = submission.runs[name]
        lines += [f"  Your run of {name}, in {run.file}", f"    {run.describe_returns()}"]
    lines.append(f"  Partners: {', '.join(submission.partners) or 'none'}")
    lines += [unparsed_file.reason for unparsed_file in submission.unparsed_files.values()]
    lines += submission.missing_images
    return "\n".join(lines)


def find_problems(
    task: TaskOutline, submission: ParsedSubmission, release: ReleaseOutline
) -> Iterator[str]:
    """Yield a message for each problem that prevents grading the answer to `task`.

    The receipt and the self-checks both display these messages.
    """
    match task.answer_format:
        case "function":
            yield from _find_function_problems(task, submission)
        case "text":
            yield from _find_text_problems(task, submission, release)


def _describe_answer(task: TaskOutline, submission: ParsedSubmission) -> list[str]:
    """Return the receipt's lines for the answer to `task`, or [] if there is no answer."""
    match task.answer_format:
        case "function":
            return _describe_function(task, submission)
        case "text":
            return _describe_text(task, submission)
        case "run":
            return _describe_run(task, submission)
        case "none":
            return []


def _find_function_problems(task: TaskOutline, submission: ParsedSubmission) -> Iterator[str]:
    selected = list(submission.candidates.get(task.name, {}).values())
    for candidate in selected:
        if not candidate.error and candidate.returns_nothing:
            yield f"{task.name} has no `return`."
        elif stub := find_stub_raise(candidate.statement.node):
            yield f"Remove the `raise` at line {stub.lineno} of {candidate.statement.cell.label}."
    for candidate in [*selected, *submission.alternatives.get(task.name, [])]:
        cell = candidate.statement.cell
        if cell.grade_id == task.name:
            yield from (statement.error for statement in split_statements(cell) if statement.error)
        elif candidate.error and candidate in selected:
            yield candidate.error


def _find_text_problems(
    task: TaskOutline, submission: ParsedSubmission, release: ReleaseOutline
) -> Iterator[str]:
    for passage in submission.answers.get(task.name, {}).values():
        if task.labels:
            yield from _find_line_number_problems(task, passage.text, submission, release)
        elif PLACEHOLDER_ANSWER_PATTERN.fullmatch(passage.text):
            yield f"'{passage.text}' is not an answer yet."


def _find_line_number_problems(
    task: TaskOutline, answer: str, submission: ParsedSubmission, release: ReleaseOutline
) -> Iterator[str]:
    try:
        ranges = parse_line_numbers(answer, task.labels)
    except KitError as error:
        yield str(error)
        return
    scripts = [release.texts[task.script], *submission.scripts.values()]
    line_count = max(text.count("\n") + 1 for text in scripts)
    out_of_range = [
        label for label in ranges if any(last > line_count for _, last in ranges[label])
    ]
    if out_of_range:
        yield f"{', '.join(out_of_range)} lies past the end of {task.script}."
    if missing_labels := [label for label in task.labels if label not in ranges]:
        yield f"There are no line numbers for {', '.join(missing_labels)}."


def _describe_function(task: TaskOutline, submission: ParsedSubmission) -> list[str]:
    candidates = submission.candidates.get(task.name, {}).values()
    definitions = [candidate.statement for candidate in candidates]
    lines = []
    for definition in definitions:
        lines += [definition.location, _format_preview(_get_function_body(definition))]
    if len(definitions) > 1:
        lines.append(f"{task.name} is defined twice, differently. Keep one.")

    selected_asts = {definition.normalized_ast for definition in definitions}
    selected_locations = {definition.location for definition in definitions}
    alternatives = {
        candidate.statement.location: candidate.statement
        for candidate in submission.alternatives.get(task.name, [])
    }
    for location in sorted(alternatives.keys() - selected_locations):
        if alternatives[location].normalized_ast in selected_asts:
            lines.append(f"{task.name} is defined twice: the one at {location} is the same.")
        else:
            lines.append(f"{task.name} is defined twice: the one at {location} does not count.")
            lines.append("If that one is your answer, replace this one with it.")
    return lines


def _describe_text(task: TaskOutline, submission: ParsedSubmission) -> list[str]:
    lines = []
    for file_name, passage in submission.answers.get(task.name, {}).items():
        image_names = submission.resolve_image_links(file_name, passage.text).values()
        lines += [passage.location, _format_preview(passage.text)]
        lines += [f"with {name}" for name in image_names if name]
    return lines


def _describe_run(task: TaskOutline, submission: ParsedSubmission) -> list[str]:
    run = submission.runs.get(task.name)
    if run is None:
        return []
    return [run.file, _format_preview(f"for the id {run.student}"), f"  {run.describe_returns()}"]


def _format_preview(text: str) -> str:
    """Return `text` as one indented line, truncated to `PREVIEW_WIDTH` characters."""
    preview = " ".join(text.split())
    if len(preview) > PREVIEW_WIDTH:
        preview = preview[: PREVIEW_WIDTH - 3] + "..."
    return f"  {preview}"


def _get_function_body(definition: Statement) -> str:
    """Return the source of `definition` without its signature and its docstring."""
    node = definition.node
    if not isinstance(node, ast.FunctionDef):
        return definition.error or definition.text
    body = node.body[1:] if ast.get_docstring(node) else node.body
    return "\n".join(map(ast.unparse, body))
