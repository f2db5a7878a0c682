"""Checks that the names which a course's Python files import from the kit still exist.

`gailkit copy` copies a lab from one version of the kit, and a later version may rename the modules
and names that the copy imports. The check is static, and executes no file.
"""

from __future__ import annotations

import ast
import functools
import re
import symtable
from collections.abc import Iterator

from common.errors import KitError
from gailkit.sources.imports import (
    PARSER_PACKAGE,
    RELEASED_PARSER_PACKAGE,
    resolve_import_module,
    to_module_path,
)
from gailkit.sources.tree import STUDENT_TEMPLATE_DIRECTORY, SourceTree

PACKAGE_DIRECTORIES = {
    RELEASED_PARSER_PACKAGE: to_module_path(PARSER_PACKAGE),
    "checks": f"{STUDENT_TEMPLATE_DIRECTORY}/checks",
    "labs": "solutions/labs",
    "autograder": "autograder",
    "common": "common",
    "gailkit": "gailkit",
}
"""The source directory of each project package, keyed by import name.

A subpackage precedes its parent, because the first matching prefix is used.
"""
IMPORT_ERROR_NAMES = {"ImportError", "ModuleNotFoundError"}


def require_resolvable_imports(sources: SourceTree) -> None:
    """Raise `KitError` if a course file imports a module or a name that the kit does not have."""
    report_lines = []
    for path in sources.list_course_files():
        if path.endswith(".py") and (imports := _list_unresolved_imports(path, sources)):
            report_lines.append(f"  {sources.resolve_path(path)}")
            report_lines += [f"    {description}" for description in imports]
    if report_lines:
        summary = "Nothing was written, because these imports do not resolve in this gailkit:"
        advice = "See gailkit's CHANGELOG.md for the modules and names that each version renamed."
        raise KitError("\n".join([summary, *report_lines, advice]))


def _list_unresolved_imports(path: str, sources: SourceTree) -> list[str]:
    """Return the line number and the text of each import in the file `path` that would fail."""
    try:
        tree = ast.parse(sources.read_text(path))
    except (SyntaxError, ValueError):
        return []  # A later step reports the error, if the release uses this file.
    descriptions = []
    for node in _iter_required_imports(tree):
        for alias in node.names:
            if isinstance(node, ast.Import):
                statement = f"import {alias.name}"
                problem = _diagnose_import(alias.name, None, sources)
            else:
                statement = f"from {'.' * node.level}{node.module or ''} import {alias.name}"
                module = resolve_import_module(node, _to_import_path(path))
                problem = _diagnose_import(module, alias.name, sources)
            if problem:
                descriptions.append(f"line {node.lineno}: {statement} ({problem})")
    return descriptions


def _iter_required_imports(node: ast.AST) -> Iterator[ast.Import | ast.ImportFrom]:
    """Yield the imports under `node`, except in a `try` statement that handles `ImportError`."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node
    elif not (isinstance(node, ast.Try) and _handles_import_error(node)):
        for child in ast.iter_child_nodes(node):
            yield from _iter_required_imports(child)


def _handles_import_error(node: ast.Try) -> bool:
    handled_types = " ".join(ast.unparse(handler.type) for handler in node.handlers if handler.type)
    return not IMPORT_ERROR_NAMES.isdisjoint(re.findall(r"\w+", handled_types))


def _to_import_path(source_path: str) -> str:
    """Return the path from which the relative imports of the file `source_path` are resolved."""
    if match := re.fullmatch(r"solutions/labs/(\w+)/self_checks\.py", source_path):
        return f"checks/test_{match[1]}.py"
    return source_path.removeprefix("solutions/")


def _diagnose_import(module: str, name: str | None, sources: SourceTree) -> str | None:
    """Return an error message if importing `name` from `module` would fail, and otherwise `None`.

    If `name` is `None`, only `module` is checked. Third-party and course modules are not checked.
    """
    module_path = _find_module_path(module, sources)
    if module_path is None or _is_course_module(module_path, sources):
        return None
    if not _module_exists(module_path, sources):
        return "no such module"
    if name is None or name == "*" or name in _read_global_names(module_path, sources):
        return None
    submodule_path = _find_module_path(f"{module}.{name}", sources)
    if submodule_path and _module_exists(submodule_path, sources):
        return None
    return "no such name"


def _find_module_path(module: str, sources: SourceTree) -> str | None:
    """Return the source path of `module` without a suffix, or `None` for a third-party module."""
    for lab_name in sources.lab_names:
        if module == f"checks.test_{lab_name}":
            return f"solutions/labs/{lab_name}/self_checks"
    for package, directory in PACKAGE_DIRECTORIES.items():
        if f"{module}.".startswith(f"{package}."):
            return directory + to_module_path(module.removeprefix(package))
    script_path = f"solutions/{module}"
    return script_path if sources.resolve_path(f"{script_path}.py").is_file() else None


def _list_candidate_files(module_path: str) -> list[str]:
    return [f"{module_path}/__init__.py", f"{module_path}.py"]


def _is_course_module(module_path: str, sources: SourceTree) -> bool:
    return any(sources.is_course_path(path) for path in _list_candidate_files(module_path))


def _module_exists(module_path: str, sources: SourceTree) -> bool:
    """Return whether `module_path` is a Python file, or a package with or without `__init__.py`."""
    if sources.resolve_path(f"{module_path}.py").is_file():
        return True
    return bool(sources.list_directory(f"{module_path}/"))


def _read_global_names(module_path: str, sources: SourceTree) -> frozenset[str]:
    """Return the names that the module at `module_path` defines or imports at its top level."""
    for path in _list_candidate_files(module_path):
        if sources.resolve_path(path).is_file():
            return _parse_global_names(sources.read_text(path), path)
    return frozenset()


@functools.cache
def _parse_global_names(source: str, path: str) -> frozenset[str]:
    symbols = symtable.symtable(source, path, "exec").get_symbols()
    bound_symbols = (symbol for symbol in symbols if symbol.is_assigned() or symbol.is_imported())
    return frozenset(symbol.get_name() for symbol in bound_symbols)
