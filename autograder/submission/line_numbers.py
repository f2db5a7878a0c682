"""Parses answers such as `G3: 12`, `G4: 12-14`, `G5: L12` and `G6: lines 12, 13`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from common.errors import KitError

from .prose import match_heading

MAX_LINE_NUMBER = 99_999
MAX_ANSWER_LENGTH = 20_000
MAX_DIGITS = 9
"""A longer number is truncated before `int` parses it. It still exceeds `MAX_LINE_NUMBER`."""
DASH_PATTERN = r"(?:[-\u2010-\u2015\u2212~]+|\.{2,3}|\u2026|to|through)"
IGNORED_TOKEN_PATTERN = r"\b(?:lines?|rows?|ln|ll?)(?![a-z])\.?|[\w/]+\.py\b:?|[*`#]"
RANGE_PATTERN = rf"(\d+)(?: ?{DASH_PATTERN} ?(\d+))?"
RANGE_LIST_PATTERN = rf"(?<![\w.]){RANGE_PATTERN}(?:(?:[ ,;&+]|and|also|or)+{RANGE_PATTERN})*(?!\w)"
LIST_MARKER_PATTERN = r"^[^\w\n]*\d{1,2}[.)] (?=\W*[a-zA-Z])"

LineRanges = list[tuple[int, int]]


def parse_line_numbers(answer: str, labels: Sequence[str]) -> dict[str, LineRanges]:
    """Return the inclusive line ranges in `answer`, keyed by label.

    Raise `KitError` if `answer` is ambiguous, invalid or too long.
    """
    if len(answer) > MAX_ANSWER_LENGTH:
        raise KitError(
            f"The answer has {len(answer):,} characters; the limit is {MAX_ANSWER_LENGTH:,}."
        )
    ranges_by_label: dict[str, LineRanges] = {}
    for line in _strip_emphasis(answer).split("\n"):
        prefix, entries = _split_at_labels(_strip_comments(line), labels)
        if re.search(r"\d", prefix) and not match_heading(line):
            raise KitError(f"'{line.strip()}' does not start with a label, such as {labels[0]}.")
        for label, text in entries:
            ranges = _parse_ranges(text, line)
            if not ranges and len(entries) > 1:
                raise KitError(f"In '{line.strip()}', give each statement a line of its own.")
            if ranges and ranges_by_label.setdefault(label, ranges) != ranges:
                raise KitError(f"{label} has two different answers.")
    return ranges_by_label


def find_ambiguous_labels(
    answer: str, labels: Sequence[str], parsed_ranges: dict[str, LineRanges]
) -> list[str]:
    """Return the labels whose answer has numbers that are not in `parsed_ranges`, or only words."""
    plain_answer = re.sub(LIST_MARKER_PATTERN, "", _strip_emphasis(answer), flags=re.MULTILINE)
    _, entries = _split_at_labels(plain_answer, labels)
    ambiguous_labels = set()
    for label, text in entries:
        parsed_numbers = {number for bounds in parsed_ranges.get(label, []) for number in bounds}
        all_numbers = {int(digits[:MAX_DIGITS]) for digits in re.findall(r"\d+", text)}
        if all_numbers - parsed_numbers or (not parsed_numbers and re.search(r"\w", text)):
            ambiguous_labels.add(label)
    return [label for label in labels if label in ambiguous_labels]


def _split_at_labels(text: str, labels: Sequence[str]) -> tuple[str, list[tuple[str, str]]]:
    """Return the text before the first label, and a (label, following text) pair for each label.

    Labels match case-insensitively, and are returned as they are spelled in `labels`.
    """
    canonical_labels = {label.casefold(): label for label in labels}
    pattern = rf"\b({'|'.join(map(re.escape, labels))})\b"
    prefix, *parts = re.split(pattern, text, flags=re.IGNORECASE)
    matched_labels = [canonical_labels[spelling.casefold()] for spelling in parts[::2]]
    return prefix, list(zip(matched_labels, parts[1::2], strict=True))


def _strip_emphasis(text: str) -> str:
    """Remove Markdown's underscores and backslashes, which would join a number to a word."""
    return re.sub(r"\b_+|_+\b|\\(?=\W)", "", text)


def _strip_comments(line: str) -> str:
    """Remove parenthesised comments from `line`, unless no line number would remain."""
    line = re.sub(LIST_MARKER_PATTERN, "", " ".join(line.split()))
    stripped = re.sub(
        r"\([^()]*\)",
        lambda match: " " if _is_prose_without_line_numbers(match[0]) else match[0],
        line,
    )
    has_label_and_number = re.search(r"[a-zA-Z]\d+\b.*\d", stripped)
    return stripped if has_label_and_number else line


def _is_prose_without_line_numbers(text: str) -> bool:
    """Return whether `text` contains letters and cites no line numbers."""
    cites_lines = re.search(r"\b(lines?|ll?|and|also|or)\.? ?\d|\.py", text, re.IGNORECASE)
    return not cites_lines and bool(re.search(r"[a-zA-Z]", text))


def _parse_ranges(text: str, line: str) -> LineRanges:
    """Return the ranges in `text`, the part of `line` after one label. Errors quote `line`."""
    text = re.sub(r"[()]", " ", text.lower())
    text = re.sub(IGNORED_TOKEN_PATTERN, " ", text)
    text = " ".join(text.lstrip(". ").split())
    match = re.search(RANGE_LIST_PATTERN, text)
    range_list = match[0] if match else ""
    remainder = text.replace(range_list, "", 1)
    if re.search(r"(?<![a-z_\d])\d", remainder):
        raise KitError(f"Cannot tell which numbers in '{line.strip()}' are lines. Write 12, 14-16.")
    ranges = [
        (int(first[:MAX_DIGITS]), int((last or first)[:MAX_DIGITS]))
        for first, last in re.findall(RANGE_PATTERN, range_list)
    ]
    if not all(1 <= first <= last <= MAX_LINE_NUMBER for first, last in ranges):
        raise KitError(
            f"'{line.strip()}' has a range that runs backwards or is outside 1-{MAX_LINE_NUMBER}."
        )
    return ranges
