"""Splits code into top-level statements, so that an error in one does not affect the others.

This module is copied into the sandbox beside the `common/` of any earlier release, so it imports
nothing from the project.
"""

from __future__ import annotations
import __future__

import ast
import dis
import functools
import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from types import CodeType
from typing import NamedTuple

FILE_PREFIX = "<submission>/"
"""The prefix of the file name of a student's code in a traceback. The cell's label follows it."""
PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)
STATEMENT_START_PATTERN = re.compile(r"(?!(else|elif|except|finally)\b)[^\s#)\]}]")
DEFINITION_PATTERN = re.compile(r"^(?:def|class)\s+(\w+)|\A(\w+)\s*=", re.MULTILINE)
WILDCARD_BINDING_PATTERN = re.compile(r"import +\*|%run\b|\bexec\(")
MAGIC_PATTERN = re.compile(r"(?:^|=)[ \t]*[%!?]|\?[ \t]*$|^>>> ", re.MULTILINE)
WRAPPER_MAGIC_PATTERN = re.compile(
    r"^([ \t]*)(?:%%(?:time|timeit|capture|prun)\b.*|%time )", re.MULTILINE
)
"""Matches the IPython magics that only wrap ordinary code."""
DOCSTRING_PATTERN = (
    r"""Expr\(value=Constant\(value=(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\)\)(, )?"""
)
"""Matches a bare string statement in the output of `ast.dump`."""
MAX_JOINED_CHUNKS = 20
"""The maximum number of unindented lines in one statement of a cell that is not valid Python."""
MAX_MAGICS = 50
"""The maximum number of IPython magics in one statement."""


class Cell(NamedTuple):
    """A notebook cell, or the whole text of another file."""

    label: str
    """The name that messages use, such as "script.py" or "lab.ipynb, cell 4"."""
    text: str
    is_code: bool
    grade_id: str = ""
    output: str = ""
    """Markdown links to the images in a code cell's outputs."""


@dataclass(frozen=True, eq=False)
class Statement:
    """A top-level statement, from `first_line` to `last_line` of `cell` (1-based, inclusive).

    `code` is `None` if the statement has a syntax error, which `error` describes.
    """

    cell: Cell
    first_line: int
    last_line: int
    node: ast.stmt | None = None
    code: CodeType | None = None
    error: str = ""

    @cached_property
    def text(self) -> str:
        return "\n".join(_split_lines(self.cell.text)[self.first_line - 1 : self.last_line])

    @property
    def location(self) -> str:
        return f"line {self.first_line} of {self.cell.label}"

    @cached_property
    def bound_names(self) -> set[str]:
        """The global names that the statement may bind. "*" means names known only at run time."""
        if self.code is None:
            matches = DEFINITION_PATTERN.findall(self.text)
            return {definition_name or variable_name for definition_name, variable_name in matches}
        names = set(_iter_bytecode_names(self.code, "STORE_GLOBAL"))
        for instruction in dis.get_instructions(self.code):
            if instruction.opname == "STORE_NAME":
                names.add(instruction.argval)
        if WILDCARD_BINDING_PATTERN.search(self.text):
            names.add("*")
        return names

    @cached_property
    def loaded_names(self) -> set[str]:
        """The global names that the statement reads, including those in nested functions."""
        if self.code is None:
            return set()
        return set(_iter_bytecode_names(self.code, "LOAD_NAME", "LOAD_GLOBAL"))

    @cached_property
    def normalized_ast(self) -> str:
        """The AST dump without docstrings, or `error` if the statement has a syntax error.

        It is independent of formatting and comments. Stored digests depend on this text.
        """
        if self.node is None:
            return self.error
        return re.sub(DOCSTRING_PATTERN, "", ast.dump(self.node))

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def is_definition(self) -> bool:
        return isinstance(self.node, ast.FunctionDef | ast.ClassDef)

    @property
    def may_need_newer_python(self) -> bool:
        """Whether `error` may be f-string syntax that is valid on a student's Python 3.12."""
        return "f-string" in self.error and sys.version_info < (3, 12)


@functools.lru_cache(maxsize=256)
def split_statements(cell: Cell) -> list[Statement]:
    """Return the top-level statements of `cell`, including those with syntax errors."""
    try:
        return _parse_statements(cell, cell.text, line_offset=0)
    except PARSE_ERRORS:
        text = WRAPPER_MAGIC_PATTERN.sub(r"\1", cell.text)
    if text.lstrip().startswith("%%"):  # The rest of the cell is the cell magic's argument.
        line_count = len(_split_lines(text))
        statements = _parse_statements(cell, _translate_magics(text), line_offset=0)
        return [replace(statement, first_line=1, last_line=line_count) for statement in statements]
    return list(_parse_with_recovery(cell, text.split("\n")))


@functools.lru_cache(maxsize=8)
def _split_lines(text: str) -> list[str]:
    return text.split("\n")


def _iter_bytecode_names(code: CodeType, *opnames: str) -> Iterator[str]:
    """Yield the operand of each instruction in `opnames`, in `code` and its nested code objects."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in opnames:
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_bytecode_names(constant, *opnames)


def _translate_magics(text: str) -> str:
    """Translate magics and shell commands into calls of `get_ipython()`, as a kernel does."""
    from IPython.core.inputtransformer2 import TransformerManager

    # IPython drops leading blank lines, which would shift the line numbers.
    blank_line_count = text[: len(text) - len(text.lstrip())].count("\n")
    translated: str = TransformerManager().transform_cell(text.lstrip())
    return "\n" * blank_line_count + translated


def _parse_with_recovery(cell: Cell, lines: list[str]) -> Iterator[Statement]:
    """Split `lines` into chunks at unindented lines, and yield the statements that they contain.

    Consecutive chunks are joined until they parse. If no such sequence parses, the first chunk
    becomes a statement with an `error`.
    """
    boundaries = _find_chunk_boundaries(lines)
    chunk_index = 0
    while chunk_index < len(boundaries) - 1:
        start = boundaries[chunk_index]
        ends = boundaries[chunk_index + 1 : chunk_index + 1 + MAX_JOINED_CHUNKS]
        first_error = None
        for chunk_count, end in enumerate(ends, 1):
            text = "\n".join(lines[start:end])
            try:
                if 0 < len(MAGIC_PATTERN.findall(text)) <= MAX_MAGICS:
                    text = _translate_magics(text)
                yield from _parse_statements(cell, text, line_offset=start)
                chunk_index += chunk_count
                break
            except PARSE_ERRORS as error:
                first_error = first_error or error
        else:
            yield _create_invalid_statement(cell, start, ends[0], first_error)
            chunk_index += 1


def _find_chunk_boundaries(lines: list[str]) -> list[int]:
    """Return 0, the index of each later line that may start a statement, and `len(lines)`."""
    starts = [
        index
        for index in range(1, len(lines))
        if STATEMENT_START_PATTERN.match(lines[index]) and not lines[index - 1].endswith("\\")
    ]
    return [0, *starts, len(lines)]


def _create_invalid_statement(
    cell: Cell, start: int, end: int, error: Exception | None
) -> Statement:
    """Return a `Statement` with the syntax `error`, for line indices `start` to `end - 1`."""
    line_number = min(start + (getattr(error, "lineno", None) or 1), end)
    reason = getattr(error, "msg", "it is nested too deeply").split(" (detected")[0]
    # This message is the statement's `normalized_ast`, so rewording it changes stored digests.
    message = f"Syntax error at line {line_number} of {cell.label}: {reason}."
    return Statement(cell, first_line=start + 1, last_line=end, error=message)


def _parse_statements(cell: Cell, text: str, line_offset: int) -> list[Statement]:
    """Parse and compile `text`, which starts after the first `line_offset` lines of `cell`."""
    statements = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = ast.parse(text)
        if line_offset:
            ast.increment_lineno(tree, line_offset)
        for top_level_node in tree.body:
            for node in _split_import(top_level_node):
                statements.append(_compile_statement(cell, node))
    return statements


def _compile_statement(cell: Cell, node: ast.stmt) -> Statement:
    code = compile(
        ast.Module([node], []),
        filename=FILE_PREFIX + cell.label,
        mode="exec",
        flags=__future__.annotations.compiler_flag,
        dont_inherit=True,
    )
    decorators = getattr(node, "decorator_list", [])
    first_line = min(part.lineno for part in [node, *decorators])
    return Statement(cell, first_line, node.end_lineno or first_line, node, code)


def _split_import(node: ast.stmt) -> list[ast.stmt]:
    """Split `import a, b` into two statements, so that `b` is imported even if `a` is missing."""
    if isinstance(node, ast.Import):
        return [ast.copy_location(ast.Import([alias]), node) for alias in node.names]
    return [node]
