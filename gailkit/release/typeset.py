"""Typesets the handout and the instructor's key. Typst receives text as data, never as markup."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any

import typst

from autograder.grading.line_numbers import format_line_ranges
from autograder.grading.task import PseudocodeLine, Task
from autograder.submission.loading import write_files
from common.errors import KitError
from gailkit.release.markdown import parse_markdown
from gailkit.sources.figures import Figures
from gailkit.sources.labs import Lab
from gailkit.sources.plan import ReleasePlan

SECRET_SUFFIXES = (".py", ".toml", ".md")
"""The suffixes of the lab files that may contain answers, and are never passed to Typst."""
PUBLIC_TASK_FIELDS = {"name", "number", "title", "kind", "solved", "limits", "script"}


def render_pdf(plan: ReleasePlan, include_secrets: bool) -> bytes:
    """Return the PDF of the answer key if `include_secrets`, and otherwise of the handout.

    For the handout, Typst receives no solutions, model answers or rubrics.
    """
    course = plan.course
    files = _collect_input_files(plan, include_secrets)
    logo_path = course.logo and files.add_image(plan.sources.course_directory / course.logo)
    data = _serialize_assignment(plan, include_secrets) | {"logo": logo_path}
    document_name = "key.typ" if include_secrets else "handout.typ"
    with tempfile.TemporaryDirectory() as directory:
        write_files(Path(directory), files)
        try:
            return typst.compile(
                Path(directory, document_name),
                sys_inputs={"data": json.dumps(data)},
                ignore_system_fonts=True,
            )
        except typst.TypstError as error:
            raise KitError(f"Typst cannot build {document_name}: {error.diagnostic}") from error


def _collect_input_files(plan: ReleasePlan, include_secrets: bool) -> Figures:
    """Return the templates, chapters and images, keyed by path in Typst's root directory."""
    sources = plan.sources
    files = Figures(sources.read_directory("gailkit/handout/") | plan.figures)
    if include_secrets:
        files.update(plan.secret_figures)
    for lab in plan.labs.values():
        for path, data in sources.read_directory(lab.directory).items():
            if not path.endswith(SECRET_SUFFIXES):
                files[f"{lab.name}/{path}"] = data
        # Typst reads only UTF-8, and an editor may have saved the chapter in another encoding.
        chapter = sources.read_text(f"{lab.directory}chapter.typ")
        files[f"{lab.name}/chapter.typ"] = chapter.encode()
    return files


def _serialize_assignment(plan: ReleasePlan, include_secrets: bool) -> dict[str, Any]:
    assignment = plan.assignment
    minimums = [f"{points:g} points in {part}" for part, points in assignment.minimum.items()]
    return {
        "course": plan.course.name,
        "has_own_demonstrations": plan.course.demonstrations is not None,
        "due": _format_deadline(plan),
        "total": f"{sum(task.points for task in plan.tasks):g}",
        "minimum": ", and ".join(minimums),
        "pass_mark": None if assignment.pass_mark is None else f"{assignment.pass_mark:g}",
        "labs": [_serialize_lab(plan, lab, include_secrets) for lab in plan.labs.values()],
    }


def _format_deadline(plan: ReleasePlan) -> str | None:
    due = plan.assignment.due
    if due is None:
        return None
    zone_name = plan.course.time_zone or due.tzname()
    return f"{due:%A} {due.day} {due:%B %Y, %H:%M} ({zone_name})"


def _serialize_lab(plan: ReleasePlan, lab: Lab, include_secrets: bool) -> dict[str, Any]:
    tasks = [task for task in plan.tasks if task.lab == lab.name]
    prerequisites = [task for task in plan.all_tasks if task.name in lab.prerequisite_exercises]
    listing_ranges = [lab.stub.find_span(anchor).all_lines for anchor in lab.listing]
    data = {
        "name": lab.name,
        "title": lab.source.title,
        "script": lab.script,
        "reading": lab.source.reading,
        "needs": [dependency.script for dependency in plan.resolve_dependencies(lab).values()],
        "borrowed": [task.model_dump(include={"name", "lab", "carried"}) for task in prerequisites],
        "outline": _serialize_outline(lab, tasks),
        "listing": [
            {"first": line_range.start, "code": lab.stub.get_text(line_range)}
            for line_range in listing_ranges
        ],
        "pseudocode": _serialize_pseudocode(lab),
        "tasks": [_serialize_task(plan, task, include_secrets) for task in tasks],
    }
    if include_secrets:
        data["code"] = {region.exercise: region.code for region in lab.regions}
    return data


def _serialize_outline(lab: Lab, tasks: list[Task]) -> list[tuple[str, str, dict[str, Any]]]:
    """Return the name, the line range and the description of each definition in the outline."""
    task_references = {task.name: f"Task {task.number}." for task in tasks}
    descriptions = dict(lab.source.outline)
    for exercise in lab.exercises:
        descriptions[exercise] = task_references.get(exercise, "Given.")
    rows = []
    for name, description in descriptions.items():
        line_range = format_line_ranges(lab.stub.find_span(name).all_lines)
        rows.append((name, line_range, parse_markdown(description)))
    return rows


def _serialize_pseudocode(lab: Lab) -> dict[str, list[dict[str, Any]]]:
    """Return the statements of each pseudocode list of `lab`, keyed by list name.

    A list has no line numbers if those numbers are the answer to a task.
    """
    secret_names = {name for source in lab.source.tasks for name in source.secret_pseudocode_names}
    pseudocode = {}
    for name in lab.source.pseudocode:
        pseudocode[name] = [
            _serialize_statement(statement, with_lines=name not in secret_names)
            for statement in lab.resolve_pseudocode(name)
        ]
    return pseudocode


def _serialize_statement(statement: PseudocodeLine, with_lines: bool) -> dict[str, Any]:
    data = {
        "label": statement.label,
        "depth": statement.depth,
        "text": parse_markdown(statement.text),
    }
    if with_lines:
        alternative_lines = set(statement.accepted_lines) - set(statement.lines)
        data["lines"] = format_line_ranges(statement.lines)
        data["others"] = format_line_ranges(alternative_lines)
    return data


def _serialize_task(plan: ReleasePlan, task: Task, include_secrets: bool) -> dict[str, Any]:
    data = task.model_dump(include=PUBLIC_TASK_FIELDS)
    data["points"] = f"{task.points:g}"
    data["prompt"] = parse_markdown(task.prompt)
    data["is-exercise"] = task.is_exercise
    data["marking"] = parse_markdown(_format_grading_note(plan, task))
    if include_secrets:
        data["statements"] = [
            _serialize_statement(statement, with_lines=True) for statement in task.statements
        ]
        data["rubric"] = [
            (f"{criterion.points:g}", parse_markdown(criterion.text)) for criterion in task.rubric
        ]
        data["answer"] = parse_markdown(task.model_answer) if task.model_answer else None
    return data


def _format_grading_note(plan: ReleasePlan, task: Task) -> str:
    """Return the task's `marking` text, with each `{name}` replaced by its value in `limits`."""
    source, lab = plan.task_sources[task.name]
    try:
        return source.marking.format_map(task.limits)
    except (KeyError, ValueError, IndexError) as error:
        raise KitError(
            f"In {lab.config_file}, braces in `marking` of {task.name} must enclose a key of its "
            f"`limits`: {error}"
        ) from error
