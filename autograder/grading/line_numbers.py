"""Grades an answer that gives line numbers for each pseudocode statement."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

from autograder.grading.results import AutogradeResult, PendingReason, request_review
from autograder.grading.task import PseudocodeLine, Task
from autograder.submission.line_numbers import LineRanges, find_ambiguous_labels, parse_line_numbers
from common.errors import KitError

MAX_UNRELATED_LINES = 3
"""The maximum number of unrelated code lines in an answer that still earns half credit."""
MAX_SCRIPT_LINES = 3000
MIN_LINE_SIMILARITY = 0.7
"""The minimum similarity (0 to 1) at which an edited line is mapped to a released line."""
LineMapping = dict[int, int]
"""Maps a code line's number in a student's or released script to its released line number."""


def grade_line_numbers(
    task: Task, answer: str, released_script: str, student_scripts: Iterable[str]
) -> AutogradeResult:
    """Grade `answer` with the line numbering that earns the most credit.

    The numberings of `released_script` and of each of `student_scripts` are tried.
    """
    labels = [statement.label for statement in task.statements]
    try:
        ranges = parse_line_numbers(answer, labels)
    except KitError as error:
        return request_review(PendingReason.UNCLEAR_LINE_NUMBERS, str(error))
    if not ranges:
        return request_review(PendingReason.UNCLEAR_ANSWER, "No line numbers could be read.")

    def compute_credits(mapping: LineMapping) -> dict[str, float]:
        return {
            statement.label: compute_credit(statement, ranges.get(statement.label, []), mapping)
            for statement in task.statements
        }

    mappings = [{number: number for number in _extract_code_lines(released_script)}]
    mappings += filter(None, (_align_lines(script, released_script) for script in student_scripts))
    credits = max(map(compute_credits, mappings), key=lambda credits: sum(credits.values()))
    ambiguous_labels = find_ambiguous_labels(answer, labels, ranges)
    if unclear_labels := [label for label in ambiguous_labels if credits[label] < 1]:
        message = f"The answer to {', '.join(unclear_labels)} holds more than line numbers."
        return request_review(PendingReason.UNCLEAR_LINE_NUMBERS, message)
    return AutogradeResult(
        points=task.points * sum(credits.values()) / len(credits),
        messages=_describe_lost_credit(credits, list(ranges)),
        is_partial=len(ranges) < len(labels),
    )


def compute_credit(statement: PseudocodeLine, ranges: LineRanges, mapping: LineMapping) -> float:
    """Return the credit (1, 0.5 or 0) for citing `ranges` as the lines of `statement`.

    `mapping` converts the cited line numbers to line numbers of the released script.
    """
    cited_lines = {
        released_number
        for number, released_number in mapping.items()
        if any(first <= number <= last for first, last in ranges)
    }
    unrelated_count = len(cited_lines - set(statement.neutral_lines))
    if cited_lines.isdisjoint(statement.accepted_lines) or unrelated_count > MAX_UNRELATED_LINES:
        return 0
    return 0.5 if unrelated_count else 1


def format_line_ranges(line_numbers: Iterable[int]) -> str:
    """Format line numbers such as [3, 4, 5, 9] as "3-5, 9"."""
    numbers = set(line_numbers)
    firsts = sorted(number for number in numbers if number - 1 not in numbers)
    lasts = sorted(number for number in numbers if number + 1 not in numbers)
    ranges = zip(firsts, lasts, strict=True)
    return ", ".join(f"{first}-{last}" if first < last else str(first) for first, last in ranges)


def _describe_lost_credit(credits: dict[str, float], answered_labels: list[str]) -> list[str]:
    wrong_labels = [label for label in answered_labels if credits[label] == 0]
    imprecise_labels = [label for label in answered_labels if credits[label] == 0.5]
    missing_labels = [label for label in credits if label not in answered_labels]
    groups = {
        "Some statements are missed, or buried in other lines": wrong_labels,
        "Some answers include a few unrelated lines": imprecise_labels,
        "Some statements have no answer": missing_labels,
    }
    return [f"{problem}: {', '.join(labels)}." for problem, labels in groups.items() if labels]


def _extract_code_lines(text: str) -> dict[int, str]:
    """Return each line that holds code, without its whitespace and comment, by line number."""
    lines = ("".join(line.partition("#")[0].split()) for line in text.split("\n"))
    return {number: line for number, line in enumerate(lines, 1) if line}


def _align_lines(student_script: str, released_script: str) -> LineMapping | None:
    """Map the line numbers of `student_script` to those of `released_script`.

    Return `None` if `student_script` has more than `MAX_SCRIPT_LINES` code lines, or contains less
    than half of the released code lines.
    """
    student_lines = _extract_code_lines(student_script)
    released_lines = _extract_code_lines(released_script)
    shared_count = len(set(student_lines.values()) & set(released_lines.values()))
    if len(student_lines) > MAX_SCRIPT_LINES or shared_count < len(released_lines) / 2:
        return None
    student_numbers = list(student_lines)
    released_numbers = list(released_lines)
    matcher = difflib.SequenceMatcher(
        a=list(student_lines.values()), b=list(released_lines.values()), autojunk=False
    )
    mapping = LineMapping()
    for operation, start, stop, released_start, released_stop in matcher.get_opcodes():
        numbers = student_numbers[start:stop]
        original_numbers = released_numbers[released_start:released_stop]
        if operation == "equal":
            mapping |= dict(zip(numbers, original_numbers, strict=True))
        elif operation == "replace":  # these lines were edited, or wrapped differently
            for number in numbers:
                line = student_lines[number]
                similarities = {
                    original: _compute_line_similarity(line, released_lines[original])
                    for original in original_numbers[:40]
                }
                if max(similarities.values()) >= MIN_LINE_SIMILARITY:
                    mapping[number] = max(similarities, key=similarities.__getitem__)
    return mapping


def _compute_line_similarity(student_line: str, released_line: str) -> float:
    """Return a similarity from 0 to 1. A wrapped fragment of `released_line` scores 0.9."""
    if len(student_line) > 3 and student_line.rstrip(",") in released_line:
        return 0.9
    return difflib.SequenceMatcher(None, student_line[:200], released_line).ratio()
