"""The registry of task kinds. docs/architecture.md explains how to add one."""

from __future__ import annotations

from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, SerializeAsAny

from autograder.grading.kinds import code, curve, lines, run, written
from autograder.grading.task import Task
from autograder.grading.task_grader import TaskGrader
from autograder.grading.task_source import TaskSource


class TaskKind(NamedTuple):
    source_class: type[TaskSource]
    task_class: type[Task]
    grader_class: type[TaskGrader[Any]]


TASK_KINDS = {
    "code": TaskKind(code.CodeSource, code.CodeTask, code.CodeGrader),
    "lines": TaskKind(lines.LinesSource, lines.LinesTask, lines.LinesGrader),
    "written": TaskKind(written.WrittenSource, written.WrittenTask, written.WrittenGrader),
    "curve": TaskKind(curve.CurveSource, curve.CurveTask, curve.CurveGrader),
    "run": TaskKind(run.RunSource, run.RunTask, run.RunGrader),
}
"""The classes that implement each task kind, keyed by the value of `kind` in `lab.toml`."""


def get_task_kind(name: object) -> TaskKind:
    """Return the `TaskKind` for `name`. An unknown `name` raises `ValueError`, for pydantic."""
    if not isinstance(name, str) or name not in TASK_KINDS:
        raise ValueError(f"kind must be one of {', '.join(TASK_KINDS)}, but is {name!r}")
    return TASK_KINDS[name]


def _parse_task(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return get_task_kind(value.get("kind")).task_class.model_validate(value)


def _parse_source(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return get_task_kind(value.get("kind")).source_class.model_validate(value)


AnyTask = Annotated[SerializeAsAny[Task], BeforeValidator(_parse_task)]
"""A pydantic field type that parses a task as the `Task` subclass selected by its `kind`."""
AnyTaskSource = Annotated[TaskSource, BeforeValidator(_parse_source)]
