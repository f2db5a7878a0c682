"""Finds the definitions that may answer an exercise, and the statements that each depends on."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

from common.stubs import has_return

from .statements import Cell, Statement, split_statements

TRAINING_FUNCTIONS = {"train", "main", "run_script", "run_in_notebook"}
ENTRY_POINT_FUNCTIONS = TRAINING_FUNCTIONS | {"check"}


@dataclass(frozen=True, eq=False)
class SourceFile:
    """The code cells of one file. A script has a single cell."""

    path: str
    cells: list[Cell]
    is_notebook: bool = False
    is_quoted: bool = False
    """True if the code is quoted in a written answer, and so was never executed by the student."""

    @cached_property
    def statements(self) -> list[Statement]:
        return [statement for cell in self.cells for statement in split_statements(cell)]

    @cached_property
    def binding_indices(self) -> dict[str, list[int]]:
        """The ascending indices of the statements that bind each global name, keyed by name."""
        indices = defaultdict[str, list[int]](list)
        for index, statement in enumerate(self.statements):
            for name in statement.bound_names:
                indices[name].append(index)
        return dict(indices)

    def find_cell_end(self, index: int) -> int:
        """Return the exclusive end index of the cell that holds statement `index`.

        In a script, each statement counts as a separate cell.
        """
        if not self.is_notebook:
            return index + 1
        cell = self.statements[index].cell
        for later_index in range(index + 1, len(self.statements)):
            if self.statements[later_index].cell != cell:
                return later_index
        return len(self.statements)

    def find_next_call(self, index: int, functions: set[str]) -> int:
        """Return 1 + the index of the first statement after `index` that calls one of `functions`.

        Return the number of statements if there is no such call.
        """
        for later_index in range(index + 1, len(self.statements)):
            if functions & _list_called_names(self.statements[later_index]):
                return later_index + 1
        return len(self.statements)


@dataclass(frozen=True)
class SolutionCandidate:
    """One possible answer to the exercise `name`.

    It is the function defined by the statement at index `definition` in `source`, with the global
    variables as they are after the first `stop` statements have run.
    """

    name: str
    source: SourceFile
    definition: int
    stop: int

    @property
    def statement(self) -> Statement:
        return self.source.statements[self.definition]

    @cached_property
    def dependency_indices(self) -> list[int]:
        """The sorted indices of the definition and of the statements that it uses transitively."""
        visited = set[int]()
        pending = [self.definition]
        while pending:
            index = pending.pop()
            if index in visited:
                continue
            visited.add(index)
            statement = self.source.statements[index]
            # A function looks up global names when it is called, not when it is defined.
            lookup_index = max(self.stop, index) if statement.is_definition else index
            for name in statement.loaded_names:
                before_index = self.definition if name == self.name else lookup_index
                pending += self._find_bindings(name, before_index)
        return sorted(visited)

    @property
    def _dependencies(self) -> list[Statement]:
        return [self.source.statements[index] for index in self.dependency_indices]

    def _find_bindings(self, name: str, before_index: int) -> list[int]:
        """Return the indices of the statements that determine `name` at `before_index`.

        If `name` is unbound at that index, return its first binding or else all wildcard bindings.
        """
        all_indices = self.source.binding_indices.get(name, [])
        indices = []
        for index in reversed(all_indices):
            if index >= before_index:
                continue
            indices.append(index)
            if isinstance(self.source.statements[index].node, ast.Assign | ast.FunctionDef):
                break
        if name == self.name:
            return indices
        return indices or all_indices[:1] or self.source.binding_indices.get("*", [])

    @property
    def end(self) -> int:
        """The number of statements to run. It exceeds `stop` if a dependency is defined later."""
        return max(self.stop, self.source.find_cell_end(self.dependency_indices[-1]))

    @cached_property
    def referenced_names(self) -> set[str]:
        return {name for statement in self._dependencies for name in statement.loaded_names}

    def depends_on_statement(self, index: int) -> bool:
        """Return whether statement `index` is a dependency, or may mutate a dependency's value."""
        if index in self.dependency_indices:
            return True
        assigned_names = set[str]()
        for statement in self._dependencies:
            if isinstance(statement.node, ast.Assign):
                assigned_names |= statement.bound_names
        if index >= self.stop:
            return False
        return bool(self.source.statements[index].loaded_names & assigned_names)

    @cached_property
    def listing(self) -> str:
        """The source of the function and its dependencies, without imports.

        Stored digests include this text, so its format must not change.
        """
        texts = [statement.text for statement in self._dependencies if not statement.is_import]
        return "\n\n".join(dict.fromkeys(texts)) or self.statement.text

    @property
    def normalized_ast(self) -> tuple[str, ...]:
        return tuple(
            statement.normalized_ast for statement in self._dependencies if not statement.is_import
        )

    @property
    def error(self) -> str:
        """The message of a syntax error in the definition itself, or ""."""
        return self.statement.error

    @property
    def returns_nothing(self) -> bool:
        node = self.statement.node
        return isinstance(node, ast.FunctionDef) and not has_return(node)

    def find_called_exercises(self, exercises: Collection[str]) -> list[str]:
        """Return the other names in `exercises` that the function or its helpers mention."""
        words = set[str]()
        for statement in self._dependencies:
            words.update(re.findall(r"\w+", statement.normalized_ast))
        return [name for name in exercises if name in words and name != self.name]


def find_candidates(
    name: str, source: SourceFile, released_statements: Collection[str]
) -> list[SolutionCandidate]:
    """Return all candidates for the exercise `name` in `source`, with the graded candidate first.

    The graded candidate is the last definition before the first entry-point call. Its `stop` is the
    end of its cell in a notebook, and the start of training in a script. `released_statements`
    holds the `normalized_ast` of each released statement.
    """
    definitions = []
    for index in source.binding_indices.get(name, []):
        statement = source.statements[index]
        is_released = statement.normalized_ast in released_statements
        if not is_released and not _is_import_of(statement, name):
            definitions.append(SolutionCandidate(name, source, index, source.find_cell_end(index)))
    if not definitions:
        return []
    selected = _select_definition(definitions)
    others = [candidate for candidate in definitions if candidate != selected]
    return _list_stop_variants(selected, released_statements) + others


def _select_definition(definitions: list[SolutionCandidate]) -> SolutionCandidate:
    """Return the last of the preferred `definitions` before the first entry-point call.

    In order of priority, prefer a definition that has a `return`, that is in the exercise's own
    cell, and that has valid syntax.
    """
    returning = [candidate for candidate in definitions if not candidate.returns_nothing]
    eligible = returning or definitions
    in_exercise_cell = [
        candidate for candidate in eligible if candidate.statement.cell.grade_id == candidate.name
    ]
    eligible = in_exercise_cell or eligible
    first_use = eligible[0].source.find_next_call(eligible[0].definition, ENTRY_POINT_FUNCTIONS)
    eligible = [candidate for candidate in eligible if candidate.definition < first_use]
    valid = [candidate for candidate in eligible if not candidate.error]
    return (valid or eligible)[-1]


def _list_stop_variants(
    candidate: SolutionCandidate, released_statements: Collection[str]
) -> list[SolutionCandidate]:
    """Return a copy of `candidate` for each `stop` at which its behaviour may differ."""
    source = candidate.source
    if source.is_notebook:
        stops = [candidate.stop, source.find_next_call(candidate.definition, TRAINING_FUNCTIONS)]
    else:
        stops = [source.find_next_call(candidate.definition, ENTRY_POINT_FUNCTIONS), candidate.stop]

    def may_affect_candidate(statement: Statement) -> bool:
        if statement.normalized_ast in released_statements:
            return False
        if statement.is_definition or statement.is_import or statement.error:
            return bool(statement.bound_names & {"*", *candidate.referenced_names})
        return True

    variants: dict[int, SolutionCandidate] = {}
    for stop in [*stops, len(source.statements)]:
        change_count = sum(map(may_affect_candidate, source.statements[candidate.stop : stop]))
        variants.setdefault(change_count, replace(candidate, stop=max(stop, candidate.stop)))
    return list(variants.values())


def _list_called_names(statement: Statement) -> set[str]:
    """Return the names of the functions and methods that `statement` calls when it runs."""
    if statement.node is None or statement.is_definition:
        return set()
    names = set()
    for node in ast.walk(statement.node):
        match node:
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
                names.add(name)
    return names


def _is_import_of(statement: Statement, name: str) -> bool:
    """Return whether `statement` imports `name` from another file, which is parsed separately."""
    node = statement.node
    return isinstance(node, ast.ImportFrom) and any(alias.name == name for alias in node.names)
