"""Parses written answers: the text that a student added under a task's heading or in its cell."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from .statements import Cell

PLACEHOLDER = "YOUR ANSWER HERE"
HEADING_PATTERN = re.compile(
    r"(?P<hashes>#{0,6})[ *_]{0,6}"
    r"(?P<keyword>task|question|oppgave|aufgabe|exercise|(?=\d+[a-z]\)))"
    r" ?(?P<number>\d+ ?\([a-z]\)|[^\W_]+)(?P<title>.*)",
    re.IGNORECASE,
)
TITLE_SEPARATOR_PATTERN = re.compile(r"[ *_]{0,6}($|[-:.)\u2013\u2014])")
"""Matches what follows the number in a heading. Without it, "Task 3 asks..." is prose."""
VOLATILE_TEXT_PATTERN = re.compile(r"^(task.*\D)\d+points$|(?<=gailkitrelease)[0-9a-f]{12}")
"""Matches a heading's point value and the release id, which may differ between releases."""
NO_TASK = ""
"""The key in `ParsedFile.passages` for the text before the first task heading."""


class Passage(NamedTuple):
    text: str
    location: str
    """The location of the passage's first line, such as "line 3 of answers.md"."""


class HeadingPriority(IntEnum):
    """The confidence that a line is a task's heading.

    Only a task's highest-priority headings in a file end the preceding written answer.
    """

    QUESTION = 1
    TITLE = 2
    MARKDOWN = 3
    RELEASED = 4


class _Heading(NamedTuple):
    task: str
    priority: HeadingPriority
    has_title: bool
    """True if letters or digits follow the task's number."""


def normalize_line(line: str) -> str:
    """Return the letters and digits of `line`, so that changed spacing and quotes are ignored."""
    return VOLATILE_TEXT_PATTERN.sub(r"\1", re.sub(r"[\W_]+", "", line).casefold())


def match_heading(line: str) -> re.Match[str] | None:
    """Match `HEADING_PATTERN`, allowing a word processor's special spaces and full-width digits."""
    visible = "".join(character for character in line if unicodedata.category(character) != "Cf")
    return HEADING_PATTERN.match(" ".join(unicodedata.normalize("NFKC", visible).split()))


def parse_written_answers(
    cells: Sequence[Cell],
    task_names: Mapping[str, str],
    written_tasks: Collection[str],
    released_lines: set[str],
) -> dict[str, Passage]:
    """Return the text that the student added, by task name.

    `task_names` maps a task's number to its name. `written_tasks` names the tasks that are answered
    in text. `released_lines` holds the result of `normalize_line` for each released line.
    """
    headings_by_cell = [
        {} if cell.grade_id in written_tasks else _find_headings(cell, task_names, released_lines)
        for cell in cells
    ]
    top_priorities = _find_top_priorities(cells, headings_by_cell)
    lines_by_task = defaultdict[str, list[str]](list)
    locations: dict[str, str] = {}
    current_task = NO_TASK
    visited_tasks = set[str]()

    def is_task_start(heading: _Heading) -> bool:
        """Return False for a heading that is probably part of the current written answer."""
        if current_task not in written_tasks:
            return True
        if heading.priority != top_priorities[heading.task]:
            return False
        return heading.priority >= HeadingPriority.MARKDOWN or heading.task not in visited_tasks

    for cell, headings in zip(cells, headings_by_cell, strict=True):
        if cell.grade_id in task_names.values():
            current_task = cell.grade_id
        lines = [*cell.text.split("\n"), ""]
        for index, line in enumerate(lines):
            adjacent_lines = lines[max(0, index - 1) : index + 2]
            is_student_line = not _is_released_line(line, adjacent_lines, released_lines)
            heading = headings.get(index)
            if heading and is_task_start(heading):
                current_task = heading.task
                is_student_line = is_student_line and heading.has_title
            visited_tasks.add(current_task)
            if is_student_line:
                text = line.replace(PLACEHOLDER, "").rstrip()
                lines_by_task[current_task].append(text)
                if normalize_line(text):
                    locations.setdefault(current_task, f"line {index + 1} of {cell.label}")
    return {
        task: Passage("\n".join(lines_by_task[task]).strip(), location)
        for task, location in locations.items()
    }


def _find_headings(
    cell: Cell, task_names: Mapping[str, str], released_lines: set[str]
) -> dict[int, _Heading]:
    """Return the headings of `cell`, keyed by line index.

    Inside a code fence, only a heading from the released text is recognised.
    """
    headings = {}
    is_fenced = False
    for index, line in enumerate(cell.text.split("\n")):
        if line.count("```") % 2 == 1:
            is_fenced = not is_fenced
        heading = _parse_heading(line, task_names, released_lines)
        if heading and (not is_fenced or heading.priority is HeadingPriority.RELEASED):
            headings[index] = heading
    return headings


def _parse_heading(
    line: str, task_names: Mapping[str, str], released_lines: set[str]
) -> _Heading | None:
    match = match_heading(line)
    if not (match and (task := task_names.get(normalize_line(match["number"])))):
        return None
    if normalize_line(line) in released_lines:
        priority = HeadingPriority.RELEASED
    elif match["hashes"]:
        priority = HeadingPriority.MARKDOWN
    elif not TITLE_SEPARATOR_PATTERN.match(match["title"]):
        return None
    elif match["keyword"].lower() == "task":
        priority = HeadingPriority.TITLE
    else:
        priority = HeadingPriority.QUESTION
    return _Heading(task, priority, has_title=bool(normalize_line(match["title"])))


def _find_top_priorities(
    cells: Sequence[Cell], headings_by_cell: Sequence[Mapping[int, _Heading]]
) -> dict[str, HeadingPriority]:
    """Return the highest heading priority, keyed by task name. A task's cell is `RELEASED`."""
    priorities = {cell.grade_id: HeadingPriority.RELEASED for cell in cells}
    for headings in headings_by_cell:
        for task, priority, _ in headings.values():
            priorities[task] = max(priority, priorities.get(task, priority))
    return priorities


def _is_released_line(line: str, adjacent_lines: Sequence[str], released_lines: set[str]) -> bool:
    """Return whether `line` is part of the released text.

    A line of only punctuation, such as a table's rule, is released if an adjacent line is.
    """
    normalized_line = normalize_line(line)
    if normalized_line or not line.strip():
        return normalized_line in released_lines
    if line.strip() == ">":
        return True
    neighbours = (normalize_line(text) for text in adjacent_lines if PLACEHOLDER not in text)
    return any(neighbour in released_lines for neighbour in neighbours if neighbour)
