"""Finds the `raise` statement of an unimplemented exercise."""

from __future__ import annotations

import ast


def find_stub_raise(definition: ast.stmt | None) -> ast.Raise | None:
    """Return the `raise NotImplementedError(...)` statement of the function `definition`.

    Return None if the function body has no such top-level statement before its first `return`.
    """
    for statement in getattr(definition, "body", []):
        if has_return(statement):
            break
        match statement:
            case ast.Raise(exc=ast.Call(ast.Name("NotImplementedError"))):
                return statement
    return None


def has_return(node: ast.AST) -> bool:
    return any(isinstance(child, ast.Return) for child in ast.walk(node))
