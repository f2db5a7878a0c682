"""Computes line numbers from anchors, so that no source file stores a number that could go stale.

The anchor `Class.method` selects that whole definition. `Class.method: text` selects the one
statement in it that contains `text`. Only the header of a compound statement is searched.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import NamedTuple

from pydantic import Field

from autograder.grading.task import PseudocodeLine
from autograder.grading.task_source import StrictModel
from common.errors import KitError


class StatementSource(StrictModel):
    """A pseudocode statement in `lab.toml`, with the anchors of the code that implements it."""

    label: str
    text: str
    depth: int = 0
    file: str | None = None
    """The released path of the file that the anchors refer to, or `None` for the lab's script."""
    at: list[str] = Field(min_length=1)
    """The anchors of the code lines that the model answer gives for this statement."""
    or_at: list[str] = []
    """The anchors of alternative code lines that also count as a correct answer."""
    near: list[str] = []
    """The anchors of code that an answer may include without a penalty."""


class Span(NamedTuple):
    """The 1-based line numbers of a Python statement."""

    header_lines: range
    """The lines before the body of a compound statement, or all lines of a simple one."""
    all_lines: range


class SourceFile:
    """A parsed Python file in which anchors are resolved."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text
        self.lines = text.split("\n")
        self.tree = ast.parse(text)

    def find_span(self, anchor: str) -> Span:
        qualified_name, _, search_text = anchor.partition(": ")
        definition = self._find_definition(qualified_name, anchor)
        statements = (node for node in ast.walk(definition) if isinstance(node, ast.stmt))
        definition_span, *body_spans = map(_get_span, statements)
        if not search_text:
            return Span(definition_span.all_lines, definition_span.all_lines)
        matches = [span for span in body_spans if search_text in self.get_text(span.header_lines)]
        if len(matches) != 1:
            raise KitError(
                f"The anchor '{anchor}' must match one statement of {self.name}, but matches "
                f"{len(matches)}. Update it in the lab's lab.toml."
            )
        return matches[0]

    def get_text(self, line_numbers: Iterable[int]) -> str:
        return "\n".join(self.lines[line_number - 1] for line_number in line_numbers)

    def resolve_statement(self, source: StatementSource) -> PseudocodeLine:
        """Return `source` with line numbers in place of its anchors."""
        answer_spans = [self.find_span(anchor) for anchor in source.at]
        accepted_spans = answer_spans + [self.find_span(anchor) for anchor in source.or_at]
        neutral_spans = accepted_spans + [self.find_span(anchor) for anchor in source.near]
        return PseudocodeLine(
            label=source.label,
            text=source.text,
            depth=source.depth,
            lines=_merge_ranges(span.header_lines for span in answer_spans),
            accepted_lines=_merge_ranges(span.header_lines for span in accepted_spans),
            neutral_lines=_merge_ranges(span.all_lines for span in neutral_spans),
        )

    def _find_definition(self, qualified_name: str, anchor: str) -> ast.AST:
        scope: ast.AST = self.tree
        for name in qualified_name.split("."):
            children = ast.iter_child_nodes(scope)
            matches = [child for child in children if getattr(child, "name", None) == name]
            if not matches:
                raise KitError(f"The anchor '{anchor}' names {name}, which is not in {self.name}.")
            scope = matches[0]
        return scope


def _merge_ranges(line_ranges: Iterable[range]) -> list[int]:
    return sorted({line_number for line_range in line_ranges for line_number in line_range})


def _get_span(statement: ast.stmt) -> Span:
    decorators = getattr(statement, "decorator_list", [])
    first_line = min(node.lineno for node in [statement, *decorators])
    last_line = statement.end_lineno or first_line
    all_lines = range(first_line, last_line + 1)
    body = getattr(statement, "body", None)
    if not body:
        return Span(all_lines, all_lines)
    header_end = max(body[0].lineno, first_line + 1)
    return Span(range(first_line, header_end), all_lines)
