"""Creates notebook cells with nbgrader's metadata, in version 3 of its schema."""

from __future__ import annotations

from typing import Any

from autograder.grading.task_source import NotebookCell
from common.notebook_format import NotebookNode, v4


def create_plain_cell(cell_type: str, cell_id: str, source: str, **metadata: Any) -> NotebookNode:
    create_cell = v4.new_code_cell if cell_type == "code" else v4.new_markdown_cell
    cell: NotebookNode = create_cell(source, id=cell_id, metadata=metadata)
    return cell


def create_nbgrader_cell(
    cell_type: str, cell_id: str, source: str, points: float | None = None, is_answer: bool = False
) -> NotebookNode:
    """Return a cell that is graded unless `points` is `None`, and locked unless `is_answer`."""
    nbgrader_metadata: dict[str, Any] = {
        "schema_version": 3,
        "task": False,
        "grade_id": cell_id,
        "grade": points is not None,
        "solution": is_answer,
        "locked": not is_answer,
    }
    if points is not None:
        nbgrader_metadata["points"] = points
    return create_plain_cell(
        cell_type, cell_id, source, nbgrader=nbgrader_metadata, deletable=False, editable=is_answer
    )


def to_notebook_node(cell: NotebookCell) -> NotebookNode:
    """Convert a cell that a task source describes to nbformat's representation."""
    if cell.role == "plain":
        return create_plain_cell(cell.cell_type, cell.cell_id, cell.source)
    return create_nbgrader_cell(
        cell.cell_type, cell.cell_id, cell.source, cell.points, is_answer=cell.role == "answer"
    )
