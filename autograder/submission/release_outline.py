"""Describes the released files, so that a student's additions can be separated from them."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from . import prose
from .statements import Cell, split_statements

AnswerFormat = Literal["function", "text", "run", "none"]
"""The type of a task's answer: a function, text under a heading, a saved run, or nothing."""


class TaskOutline(NamedTuple):
    """The public description of a task."""

    name: str
    number: str
    answer_format: AnswerFormat
    script: str
    labels: list[str]
    """The labels of the pseudocode statements, if the task asks for their line numbers."""


@dataclass
class ReleaseOutline:
    tasks: list[TaskOutline]
    """The assigned tasks. An exercise that was released solved is not included."""
    texts: dict[str, str]
    """The released text of each file that students edit, keyed by path."""
    digests: dict[str, str]
    """The SHA-256 digest of each released file that is not in `texts`, keyed by path."""
    related_cells: list[Cell] = field(default_factory=list)
    """Cells that only other releases of this assignment contain. They are not student work."""
    dropped_tasks: list[TaskOutline] = field(default_factory=list)
    """Tasks that only other releases assign. Their headings still end the preceding answer."""

    @property
    def answerable_tasks(self) -> list[TaskOutline]:
        """The tasks for which a student submits an answer."""
        return [task for task in self.tasks if task.answer_format != "none"]

    @property
    def exercises(self) -> dict[str, str]:
        """The script file name of each open exercise, keyed by exercise name."""
        return {task.name: task.script for task in self.tasks if task.answer_format == "function"}

    @cached_property
    def text_tasks(self) -> set[str]:
        """The names of the tasks that are answered in text, including dropped ones."""
        tasks = [*self.tasks, *self.dropped_tasks]
        return {task.name for task in tasks if task.answer_format == "text"}

    @property
    def scripts(self) -> dict[str, str]:
        return {name: text for name, text in self.texts.items() if name.endswith(".py")}

    @cached_property
    def cells(self) -> list[Cell]:
        cells = list(self.related_cells)
        for name, text in self.texts.items():
            if name.endswith(".ipynb"):
                for cell in json.loads(text)["cells"]:
                    is_code = cell["cell_type"] == "code"
                    cells.append(Cell(name, "".join(cell["source"]), is_code))
            else:
                cells.append(Cell(name, text, is_code=name in self.scripts))
        return cells

    @cached_property
    def prose_lines(self) -> set[str]:
        """The non-empty results of `normalize_line` for the released prose."""
        lines = [line for cell in self.cells if not cell.is_code for line in cell.text.split("\n")]
        return set(map(prose.normalize_line, lines)) - {""}

    @cached_property
    def code_lines(self) -> set[str]:
        cells = (cell for cell in self.cells if cell.is_code)
        return {line.strip() for cell in cells for line in cell.text.split("\n")}

    @cached_property
    def statements(self) -> set[str]:
        """The `normalized_ast` of each released statement."""
        cells = (cell for cell in self.cells if cell.is_code)
        return {statement.normalized_ast for cell in cells for statement in split_statements(cell)}

    def contains_file(self, name: str, data: bytes) -> bool:
        """Return whether the file `name` is a released support file, which cannot hold answers.

        The file matches by the digest of `data`, or by a path suffix that includes a directory.
        """
        parts = PurePosixPath(name).parts
        path_suffixes = {"/".join(parts[start:]) for start in range(len(parts) - 1)}
        if path_suffixes & self.digests.keys():
            return True
        return compute_digest(data) in self.digests.values()


def compute_digest(data: bytes) -> str:
    """Return the SHA-256 of `data`, with Windows newlines converted to Unix ones."""
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()
