"""Finds the solutions between nbgrader's markers in a script, and replaces them with stubs."""

from __future__ import annotations

import ast
import difflib
import re
import textwrap
from collections.abc import Collection, Mapping
from typing import NamedTuple

from autograder.grading.task_source import BEGIN_MARKER, END_MARKER
from autograder.submission.statements import Cell, split_statements
from common.errors import KitError

MARKER_SPELLINGS = (
    *("beginsolution", "endsolution", "startsolution", "solutionbegin", "solutionend"),
    *("begin", "end", "solution"),
)
"""The letter sequences that identify a comment as a misspelled marker.

A comment matches if its similarity ratio to one sequence is at least `MIN_MARKER_SIMILARITY`.
"""
MIN_MARKER_SIMILARITY = 0.8


class SolutionRegion(NamedTuple):
    """The solution code between a `BEGIN_MARKER` and its `END_MARKER`.

    `first_line` and `last_line` are the 1-based line numbers of the two markers.
    """

    exercise: str
    first_line: int
    last_line: int
    code: str


def parse_source(source: str, path: str) -> ast.Module:
    """Parse `source`. A syntax error raises a `KitError` that names `path` and the line."""
    try:
        return ast.parse(source)
    except SyntaxError as error:
        raise KitError(f"{path}, line {error.lineno}: {error.msg}.") from error


def find_regions(source: str, path: str, exercises: Collection[str]) -> list[SolutionRegion]:
    """Return the solution regions in `source`.

    Raise `KitError`, naming `path`, unless the regions are exactly the bodies of `exercises`.
    """
    tree = parse_source(source, path)
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    lines = source.split("\n")
    regions = []
    begin_line: int | None = None
    for line_number, line in enumerate(lines, 1):
        text = line.strip()
        if text == BEGIN_MARKER and begin_line is None:
            begin_line = line_number
        elif text == END_MARKER and begin_line is not None:
            function = _find_preceding_function(functions, begin_line)
            if function is None or function.name not in exercises:
                raise KitError(f"{path}, line {begin_line}: the markers are not in an exercise.")
            code = textwrap.dedent("\n".join(lines[begin_line : line_number - 1]))
            region = SolutionRegion(function.name, begin_line, line_number, code)
            _require_whole_body(function, region, lines, path)
            regions.append(region)
            begin_line = None
        elif text in (BEGIN_MARKER, END_MARKER):
            missing_marker = END_MARKER if text == BEGIN_MARKER else BEGIN_MARKER
            raise KitError(f"{path}, line {line_number}: '{missing_marker}' must precede '{text}'.")
        elif _is_marker_like(line):
            raise KitError(
                f"{path}, line {line_number}: '{text}' resembles a marker, but is neither "
                f"'{BEGIN_MARKER}' nor '{END_MARKER}'."
            )
    if begin_line is not None:
        raise KitError(f"{path}, line {begin_line}: no '{END_MARKER}' follows.")
    if unmarked_exercises := sorted(set(exercises) - {region.exercise for region in regions}):
        raise KitError(f"{path}: the exercise {unmarked_exercises[0]} has no '{BEGIN_MARKER}'.")
    _require_no_solution_helpers(source, path, regions)
    return regions


def _find_preceding_function(
    functions: list[ast.FunctionDef], line_number: int
) -> ast.FunctionDef | None:
    """Return the last of `functions` that starts before `line_number`."""
    preceding_functions = [function for function in functions if function.lineno < line_number]
    return preceding_functions[-1] if preceding_functions else None


def _is_marker_like(line: str) -> bool:
    comment = line.partition("#")[2]
    letters = re.sub(r"[^a-z]", "", comment.lower())
    if difflib.get_close_matches(letters, MARKER_SPELLINGS, cutoff=MIN_MARKER_SIMILARITY):
        return True
    return re.search(r"(BEGIN|END)\W*(SOL|HIDDEN|MARK)", line) is not None


def _require_whole_body(
    function: ast.FunctionDef, region: SolutionRegion, lines: list[str], path: str
) -> None:
    """Raise `KitError` unless `region` is exactly the body of `function`, without its docstring.

    Code or a comment outside the markers would be released, and is usually part of the solution.
    """
    for line_number in _list_unmarked_lines(function, region, lines):
        if lines[line_number - 1].strip():
            raise KitError(
                f"{path}, line {line_number}: this line of {function.name} would be released. "
                "Move it between the markers or, if it is a hint, into the docstring."
            )
    starts_after_function = (function.end_lineno or 0) < region.first_line
    has_unindented_line = any(
        line[:1].strip() for line in lines[region.first_line : region.last_line]
    )
    if starts_after_function or has_unindented_line:
        raise KitError(
            f"{path}, line {region.first_line}: the marked region extends outside {function.name}."
        )


def _list_unmarked_lines(
    function: ast.FunctionDef, region: SolutionRegion, lines: list[str]
) -> list[int]:
    """Return the line numbers of `function` outside `region`, its signature and its docstring."""
    first_statement = function.body[0]
    if ast.get_docstring(function):
        last_header_line = first_statement.end_lineno or 0
    else:
        last_header_line = first_statement.lineno - 1

    line_numbers = []
    for line_number in range(function.lineno + 1, region.first_line):
        is_comment = lines[line_number - 1].strip().startswith("#")
        if line_number > last_header_line or is_comment:
            line_numbers.append(line_number)
    for line_number in range(region.last_line + 1, len(lines) + 1):
        is_top_level_statement = re.match(r"[^\s#]", lines[line_number - 1])
        if is_top_level_statement:
            break
        line_numbers.append(line_number)
    return line_numbers


def _require_no_solution_helpers(source: str, path: str, regions: list[SolutionRegion]) -> None:
    """Raise `KitError` if a top-level name in `source` is used only inside `regions`.

    The definition of such a name is part of a solution, but would be released.
    """
    stub = make_stub(source, regions, {region.exercise: "0" for region in regions})
    lines = stub.split("\n")
    for statement in split_statements(Cell(path, stub, is_code=True)):
        if statement.is_import:
            continue
        other_code = "\n".join(lines[: statement.first_line - 1] + lines[statement.last_line :])
        for name in statement.bound_names:
            name_pattern = re.compile(rf"\b{re.escape(name)}\b")
            is_used_in_solution = any(name_pattern.search(region.code) for region in regions)
            if is_used_in_solution and not name_pattern.search(other_code):
                raise KitError(
                    f"{path}: only a solution uses {name}, which would be released. Move it "
                    "between the markers or, if students may use it, name it in the exercise's "
                    "docstring."
                )


def make_stub(source: str, regions: list[SolutionRegion], open_tasks: Mapping[str, str]) -> str:
    """Return `source` without markers, and with a stub for each exercise in `open_tasks`.

    `open_tasks` maps the name of an exercise to its task number. Other regions keep their code.
    """
    lines = source.split("\n")
    for region in reversed(regions):
        indent = lines[region.first_line - 1].partition("#")[0]
        if task_number := open_tasks.get(region.exercise):
            body = [
                f"{indent}# YOUR CODE HERE",
                f'{indent}raise NotImplementedError("Task {task_number}")',
            ]
        else:
            body = lines[region.first_line : region.last_line - 1]
        lines[region.first_line - 1 : region.last_line] = body
    return "\n".join(lines)
