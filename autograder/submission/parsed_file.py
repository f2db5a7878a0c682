"""Parses one text file into the student's code, written answers and comments."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from .candidates import SourceFile
from .cells import is_notebook, read_cells
from .prose import Passage, parse_written_answers
from .release_outline import ReleaseOutline
from .statements import Cell, Statement

RELEASE_ID_PATTERN = re.compile(r"# gailkit release \w+$")
WRITEFILE_MAGIC_PATTERN = re.compile(r"\s*%%(?:write)?file +[\"']?([^\n\"'-][^\n\"']*\.py)\b.*\n")


@dataclass
class ParsedFile:
    sources: list[SourceFile]
    """The file's own code, then its `%%writefile` scripts, then the code quoted in its prose."""
    passages: dict[str, Passage]
    """The student's prose, by task name."""
    comments: list[str]
    """The comments and strings that the student added to the code."""


def parse_text_file(
    name: str, text: str, release: ReleaseOutline, images: dict[str, bytes]
) -> ParsedFile:
    """Parse the file `name`, and move its embedded images into `images`."""
    cells = [
        cell._replace(is_code=False) if cell.grade_id in release.text_tasks else cell
        for cell in read_cells(name, text, images)
    ]
    code_cells = [cell for cell in cells if cell.is_code]
    sources = [SourceFile(name, code_cells, is_notebook(text))] if code_cells else []
    sources += _extract_writefile_scripts(name, code_cells)
    comments = [comment for source in sources for comment in _extract_comments(source, release)]
    sources += _extract_quoted_code(name, cells, release)
    return ParsedFile(sources, _extract_passages(cells, release), comments)


def _extract_writefile_scripts(name: str, code_cells: list[Cell]) -> Iterator[SourceFile]:
    """Yield the script that each `%%writefile` cell writes, with the cell's line numbers."""
    directory_prefix = name[: name.rfind("/") + 1]
    for cell in code_cells:
        if match := WRITEFILE_MAGIC_PATTERN.match(cell.text):
            text = "\n" * match[0].count("\n") + cell.text[match.end() :]
            yield SourceFile(directory_prefix + match[1], [Cell(cell.label, text, is_code=True)])


def _extract_quoted_code(
    name: str, cells: list[Cell], release: ReleaseOutline
) -> Iterator[SourceFile]:
    """Yield a `SourceFile` for each prose cell that defines an exercise.

    Each `SourceFile` contains all code cells, followed by that prose cell.
    """
    code_cells = [cell for cell in cells if cell.is_code]
    definition_pattern = re.compile(rf"^def +({'|'.join(release.exercises)}) *\(", re.MULTILINE)
    for cell in cells:
        if not cell.is_code and definition_pattern.search(cell.text):
            unfenced_text = re.sub(r"^```.*", "", cell.text, flags=re.MULTILINE)
            yield SourceFile(name, [*code_cells, cell._replace(text=unfenced_text)], is_quoted=True)


def _extract_passages(cells: list[Cell], release: ReleaseOutline) -> dict[str, Passage]:
    prose_cells = [
        cell._replace(text=_get_student_output(cell, release)) if cell.is_code else cell
        for cell in cells
    ]
    tasks = [*release.tasks, *release.dropped_tasks]
    return parse_written_answers(
        prose_cells,
        task_names={task.number.lower(): task.name for task in tasks},
        written_tasks=release.text_tasks,
        released_lines=release.prose_lines,
    )


def _has_student_lines(code: str, release: ReleaseOutline) -> bool:
    return any(line.strip() not in release.code_lines for line in code.split("\n"))


def _get_student_output(cell: Cell, release: ReleaseOutline) -> str:
    """Return the output image links of `cell` if the student edited it, otherwise "".

    These images may be part of a written answer.
    """
    return cell.output if _has_student_lines(cell.text, release) else ""


def _extract_comments(source: SourceFile, release: ReleaseOutline) -> Iterator[str]:
    """Yield the comments, and then the lines of strings, that the student added to `source`."""
    lines = (line.strip() for cell in source.cells for line in cell.text.split("\n"))
    student_lines = [line for line in lines if line not in release.code_lines]
    for line in student_lines:
        if "#" in line and not RELEASE_ID_PATTERN.match(line):
            comment = line[line.index("#") :]
            if comment not in release.code_lines:
                yield comment
    for statement in source.statements:
        if not _has_student_lines(statement.text, release):
            continue
        for string_line in _extract_string_lines(statement):
            if any(string_line in line for line in student_lines):
                yield string_line


def _extract_string_lines(statement: Statement) -> Iterator[str]:
    """Yield the multi-word lines of the strings in `statement`, except command-line options.

    A statement with a syntax error counts as one string.
    """
    nodes = ast.walk(statement.node) if statement.node else [ast.Constant(statement.text)]
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            for line in map(str.strip, node.value.split("\n")):
                if re.search(r"[ :]", line) and not line.startswith("--"):
                    yield line
