"""Imports nbformat without a parser for internationalized URLs, which takes 2 s to load."""

from common.optional_imports import hide_packages

with hide_packages("rfc3987_syntax"):  # jsonschema imports it if Jupyter is installed.
    import nbformat
    from nbformat import NotebookNode, v4

__all__ = ["NotebookNode", "nbformat", "v4"]
