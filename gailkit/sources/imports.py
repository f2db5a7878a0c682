"""Resolves transitive imports, so that a release has only the modules that its scripts use."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from itertools import pairwise

from gailkit.sources.labs import to_source_path
from gailkit.sources.markers import parse_source
from gailkit.sources.tree import SourceTree

PARSER_PACKAGE = "autograder.submission"
RELEASED_PARSER_PACKAGE = "checks.submission"
"""The import name of the copy of `PARSER_PACKAGE` in student.zip, which has no `autograder`."""
RELEASED_PACKAGES = ("common", "labs", PARSER_PACKAGE)
"""The only packages whose modules may be copied into student.zip."""


def to_module_path(module: str) -> str:
    """Return the relative path of the dotted name `module`, without a suffix."""
    return module.replace(".", "/")


def add_imported_modules(texts: Mapping[str, str], sources: SourceTree) -> dict[str, str]:
    """Return `texts` plus the modules of `RELEASED_PACKAGES` that it imports transitively.

    `texts` and the result map each released path to its source code.
    """
    all_texts = dict(texts)
    pending_paths = [path for path in texts if path.endswith(".py")]
    while pending_paths:
        importer = pending_paths.pop()
        for module in iter_imported_names(importer, all_texts[importer]):
            for path in _iter_module_files(module):
                source_path = to_source_path(path)
                if path not in all_texts and sources.resolve_path(source_path).is_file():
                    all_texts[path] = sources.read_text(source_path)
                    pending_paths.append(path)
    return all_texts


def _iter_module_files(module: str) -> Iterator[str]:
    """Yield the paths in `RELEASED_PACKAGES` that an import of `module` may execute."""
    package_prefixes = tuple(f"{package}." for package in RELEASED_PACKAGES)
    parts = module.split(".")
    for part_count in range(1, len(parts) + 1):
        ancestor = ".".join(parts[:part_count])
        if f"{ancestor}.".startswith(package_prefixes):
            yield f"{to_module_path(ancestor)}.py"
            yield f"{to_module_path(ancestor)}/__init__.py"


def vendor_parser(texts: Mapping[str, str]) -> dict[str, str]:
    """Return `texts` with `PARSER_PACKAGE` renamed to `RELEASED_PARSER_PACKAGE`."""
    old_directory = f"{to_module_path(PARSER_PACKAGE)}/"
    new_directory = f"{to_module_path(RELEASED_PARSER_PACKAGE)}/"
    vendored_texts = {}
    for path, text in texts.items():
        new_path = path.replace(old_directory, new_directory, 1)
        vendored_texts[new_path] = _rename_imports(text, PARSER_PACKAGE, RELEASED_PARSER_PACKAGE)
    return vendored_texts


def unvendor_parser(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return `files` without `RELEASED_PARSER_PACKAGE`, importing `PARSER_PACKAGE` instead."""
    vendored_directory = f"{to_module_path(RELEASED_PARSER_PACKAGE)}/"
    unvendored_files = {}
    for path, data in files.items():
        if path.startswith(vendored_directory):
            continue
        if path.endswith(".py"):
            data = _rename_imports(data.decode(), RELEASED_PARSER_PACKAGE, PARSER_PACKAGE).encode()
        unvendored_files[path] = data
    return unvendored_files


def _rename_imports(source: str, old_package: str, new_package: str) -> str:
    return source.replace(f"from {old_package}.", f"from {new_package}.")


def resolve_import_module(node: ast.ImportFrom, importer: str) -> str:
    """Return the absolute name of the module that `node`, in the file `importer`, imports from."""
    package_parts = importer.split("/")[: -node.level] if node.level else []
    return ".".join(filter(None, [*package_parts, node.module]))


def iter_imported_names(path: str, source: str) -> Iterator[str]:
    """Yield the dotted names of the candidate modules that `source` imports or runs with `-m`.

    For `from a import b`, both `a` and `a.b` are candidates, if `b` is lowercase.
    """
    for node in ast.walk(parse_source(source, path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_import_module(node, path)
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names if alias.name.islower())
        elif isinstance(node, ast.List):  # This may be a command: [sys.executable, "-m", "module"].
            arguments = [item.value for item in node.elts if isinstance(item, ast.Constant)]
            yield from (str(value) for option, value in pairwise(arguments) if option == "-m")
