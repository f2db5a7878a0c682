"""Detects a solution's code in any text, even with renamed variables or in a numbered listing."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

MIN_EXPRESSION_LENGTH = 16
"""The minimum length, in characters, of a normalized expression that is matched verbatim.

A shorter expression, such as `x + 1`, does not reveal a solution.
"""
MIN_TEMPLATE_LENGTH = 8
"""The minimum length, in characters, of a solution's longest expression template.

A template is an expression with `NAME_WILDCARD` for each variable. Wildcards are not counted.
"""
STATEMENT_WINDOW_SIZE = 3
"""The minimum number of consecutive statements that counts as a leak under any variable names.

A shorter sequence may be a common idiom of a library.
"""
LIBRARY_NAMES = {"tf", "np", "keras"}
"""The module names that must match literally. Any other identifier may be renamed."""
NAME_WILDCARD = "ANY_NAME"
TOKEN_PATTERN = re.compile(r"[^\W\d]\w*(?:\.[^\W\d]\w*)*|\d+\.?\d*|[^\s'\"]")
"""Matches a dotted name, a number, or one other character that is neither a space nor a quote."""


class CodeText(NamedTuple):
    """The text of one file, as the results of `_normalize_code` and of `_tokenize_code`."""

    normalized: str
    tokens: str

    @classmethod
    def from_text(cls, text: str) -> CodeText:
        return cls(_normalize_code(text), _tokenize_code(text))


class SolutionMatcher:
    """Tests whether a text contains the solution `code`, by any of three criteria.

    A text matches if it has one expression of `code` verbatim, all expressions of `code` under any
    variable names, or `STATEMENT_WINDOW_SIZE` consecutive statements of `code` under a consistent
    renaming.
    """

    def __init__(self, code: str) -> None:
        self.exact_expressions = _list_exact_expressions(code)
        self.template_patterns = _compile_template_patterns(code) if self.exact_expressions else []
        self.statement_patterns = _compile_statement_patterns(code)

    def has_match(self, text: CodeText) -> bool:
        if any(expression in text.normalized for expression in self.exact_expressions):
            return True
        template_matches = (pattern.search(text.normalized) for pattern in self.template_patterns)
        if self.template_patterns and all(template_matches):
            return True
        return any(pattern.search(text.tokens) for pattern in self.statement_patterns)


def _normalize_code(code: str) -> str:
    """Remove whitespace, quotes, and the qualifiers `self.` and `cls.` from `code`."""
    return re.sub(r"[\s'\"]+|\b(self|cls)\.", "", code)


def _tokenize_code(code: str) -> str:
    """Join the tokens of `code` with spaces, without comments, line numbers or trailing commas."""
    code = re.sub(r"(?m)#.*|^ *\d+(?!\S)", "", code)
    tokens = " ".join(TOKEN_PATTERN.findall(code))
    return f" {tokens} ".replace(" , )", " )")


def _parse_expressions(code: str) -> list[ast.expr]:
    """Return the expressions that `code` assigns or returns."""
    return [
        node.value
        for node in ast.walk(ast.parse(code))
        if isinstance(node, ast.Assign | ast.AugAssign | ast.Return) and node.value is not None
    ]


def _list_exact_expressions(code: str) -> list[str]:
    segments = (ast.get_source_segment(code, node) or "" for node in _parse_expressions(code))
    expressions = set(map(_normalize_code, segments))
    return [expression for expression in expressions if len(expression) >= MIN_EXPRESSION_LENGTH]


def _compile_template_patterns(code: str) -> list[re.Pattern[str]]:
    """Return a regex for each expression of `code`, in which each variable matches any name."""
    templates = [_to_template(expression) for expression in _parse_expressions(code)]
    lengths = [len(template.replace(NAME_WILDCARD, "")) for template in templates]
    if max(lengths, default=0) < MIN_TEMPLATE_LENGTH:
        # Short templates such as `f(x)` match any code, so join all statements except the last.
        statements = ast.parse(code).body
        templates = [_to_template(ast.Module(statements[:-1] or statements, []))]
    return [
        re.compile(re.escape(template).replace(NAME_WILDCARD, r"\w{1,40}"))
        for template in templates
    ]


def _unparse_node(node: ast.AST) -> str:
    """Unparse `node` without the parentheses that Python 3.10 puts around assignment targets."""
    return re.sub(r"(?m)^( *)\((.*)\) = ", r"\1\2 = ", ast.unparse(node))


def _to_template(node: ast.AST) -> str:
    """Replace the variables in `node` with `NAME_WILDCARD`, and return its normalized code."""
    for child in ast.walk(node):
        if isinstance(child, ast.Name) and child.id not in LIBRARY_NAMES:
            child.id = NAME_WILDCARD
    code = _unparse_node(node)
    if isinstance(node, ast.Tuple):
        code = code[1:-1]  # `ast.unparse` adds parentheses that the source may not have.
    return _normalize_code(code)


def _compile_statement_patterns(code: str) -> list[re.Pattern[str]]:
    """Return a pattern for each window of `STATEMENT_WINDOW_SIZE` consecutive lines of `code`."""
    tree = ast.parse(code)
    variables = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} - LIBRARY_NAMES
    lines = [
        re.sub(r"^return \((.*,.*)\)$", r"return \1", line.strip())
        for line in _unparse_node(tree).splitlines()
    ]
    patterns = []
    for start in range(len(lines) - STATEMENT_WINDOW_SIZE + 1):
        window = "\n".join(lines[start : start + STATEMENT_WINDOW_SIZE])
        patterns.append(_compile_renaming_pattern(window, variables))
    return patterns


def _compile_renaming_pattern(code: str, variables: set[str]) -> re.Pattern[str]:
    """Return a pattern for the tokens of `code` under any consistent renaming of `variables`."""
    token_patterns = []
    group_names: dict[str, str] = {}
    for token in _tokenize_code(code).split():
        name = token.partition(".")[0]
        attribute_pattern = re.escape(token.removeprefix(name))
        if name not in variables:
            token_patterns.append(re.escape(token))
        elif name in group_names:
            token_patterns.append(f"(?P={group_names[name]}){attribute_pattern}")
        else:
            group_names[name] = f"name{len(group_names)}"
            token_patterns.append(rf"(?P<{group_names[name]}>[^\W\d][\w.]*){attribute_pattern}")
    return re.compile(f" {' '.join(token_patterns)} ")
