"""Renders `answers.md` and the notebooks, in which students write their answers."""

from __future__ import annotations

import re

from autograder.grading.task import PseudocodeLine, Task
from common.notebook_format import NotebookNode, nbformat, v4
from gailkit.sources.cells import create_nbgrader_cell, to_notebook_node
from gailkit.sources.labs import Lab
from gailkit.sources.plan import ReleasePlan

SUBMISSION_INSTRUCTIONS = (
    "## Hand in\n\n"
    "Save the notebook, and run the next cell to see what the grader will find. Then run "
    "`%run submit.py` in a new cell, and submit `submission.zip`. On Colab, download the "
    "notebook as `.ipynb` and submit that file."
)
CARRIED_TASK_PROMPT = (
    "This lab needs your function from the earlier assignment. Paste it in, and mend it."
)


def escape_markdown(text: str) -> str:
    """Replace Markdown's special characters with HTML entities, so that `text` renders verbatim."""
    return re.sub(r"[\\`*_\[\]<>&$#~|]", lambda match: f"&#{ord(match[0])};", text)


def render_answers_file(plan: ReleasePlan, release_id: str, with_solutions: bool = False) -> str:
    """Return `answers.md` with placeholders or, if `with_solutions`, with the model answers."""
    paragraphs = [
        f"# {escape_markdown(plan.course.name)}: written answers",
        f"<!-- gailkit release {release_id} -->",
        "Write each answer under its task, as plain text or Markdown, and keep the headings.",
    ]
    for task in plan.tasks:
        source = plan.task_sources[task.name].source
        render_answer = source.render_model_answer if with_solutions else source.render_placeholder
        if answer := render_answer(task):
            quoted_prompt = "\n".join(f"> {line}".rstrip() for line in task.prompt.split("\n"))
            paragraphs += [_format_heading(task), quoted_prompt, answer]
    return "\n\n".join(paragraphs) + "\n"


def adapt_prompt_to_notebook(prompt: str, module: str) -> str:
    """Return `prompt` with its shell commands rewritten as `train` calls.

    If `prompt` mentions a command-line option, append an example call for the script `module`.
    """

    def format_train_call(match: re.Match[str]) -> str:
        options = f', "{match[2].strip()}"' if match[2] else ""
        return f"`train({match[1]}{options})`"

    prompt = re.sub(r"`python3 (run_\w+)\.py( [^`]*)?`", format_train_call, prompt)
    prompt = re.sub(r"`python3 -m [\w.]+\.(\w+)( [^`]*)?`", format_train_call, prompt)
    if option := re.search(r"`(--[\w-]+ [^`]+)`", prompt):
        prompt += f'\n\nHere, options go into one string: `train({module}, "{option[1]}")`.'
    return prompt


def build_notebook(plan: ReleasePlan, lab: Lab, release_id: str) -> NotebookNode:
    """Return the students' notebook for `lab`.

    The notebook of the assignment's first lab also has the exercises carried over from earlier
    assignments.
    """
    is_first_lab = lab is next(iter(plan.labs.values()))
    carried_tasks = [task for task in plan.all_tasks if task.carried] if is_first_lab else []
    lab_tasks = [task for task in plan.tasks if task.lab == lab.name]

    cells = [
        create_nbgrader_cell("markdown", "introduction", _render_introduction(plan, lab)),
        create_nbgrader_cell("code", "setup", _render_setup_code(plan, lab, carried_tasks)),
    ]
    for task in [*carried_tasks, *lab_tasks]:
        cells += _build_task_cells(plan, task)
    cells.append(create_nbgrader_cell("markdown", "hand_in", SUBMISSION_INSTRUCTIONS))
    cells.append(create_nbgrader_cell("code", "receipt", "receipt()"))
    metadata = {
        "gailkit": f"gailkit release {release_id}",
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python"},
    }
    notebook: NotebookNode = v4.new_notebook(cells=cells, metadata=metadata, nbformat_minor=5)
    return notebook


def serialize_notebook(notebook: NotebookNode) -> str:
    return f"{nbformat.writes(notebook)}\n"


def _format_heading(task: Task) -> str:
    if task.carried:
        points_text = "no points"
    elif task.solved:
        points_text = "handed out solved"
    else:
        points_text = f"{task.points:g} points"
    return f"## Task {task.number}: {escape_markdown(task.title)} ({points_text})"


def _format_pseudocode_line(statement: PseudocodeLine) -> str:
    indent = "&emsp;" * (1 + 2 * statement.depth)
    return f"`{statement.label:<3}`{indent}{statement.text}"


def _render_introduction(plan: ReleasePlan, lab: Lab) -> str:
    return (
        f"# {escape_markdown(plan.course.name)}: {escape_markdown(lab.source.title)}\n\n"
        "Read `handout.pdf` first. This notebook is another way to do the same tasks as in "
        f"`{lab.script}` and `answers.md`: answer each task in one place only. Keep it in "
        "the directory that it came in. Double-click a text answer to edit it. An exercise counts "
        "as its own cell defines it, so experiment in new cells below."
    )


def _render_setup_code(plan: ReleasePlan, lab: Lab, carried_tasks: list[Task]) -> str:
    """Return the imports that the exercises of `lab` and `carried_tasks` need."""
    carried_labs = [plan.released_labs[task.lab] for task in carried_tasks]
    exercise_labs = dict.fromkeys([*carried_labs, lab])
    imported_labs = dict.fromkeys([*plan.resolve_dependencies(lab).values(), *exercise_labs])
    lines = ["from __future__ import annotations", "", "import math", "", "import numpy as np", ""]
    lines += [f"import {imported_lab.module}" for imported_lab in imported_labs]
    lines += [
        "from checks import check, receipt, train",
        "from common.backend import keras, tf",
        "from common.notebooks import show_lines",
    ]
    for exercise_lab in exercise_labs:
        lines += [f"from {exercise_lab.module} import {name}" for name in exercise_lab.source.given]
    return "\n".join(lines)


def _build_task_cells(plan: ReleasePlan, task: Task) -> list[NotebookNode]:
    source, lab = plan.task_sources[task.name]
    if task.carried:
        prompt = CARRIED_TASK_PROMPT
    else:
        prompt = adapt_prompt_to_notebook(task.prompt, lab.module)
    pseudocode = "  \n".join(map(_format_pseudocode_line, task.statements))
    description = "\n\n".join(filter(None, [_format_heading(task), prompt, pseudocode]))

    cells = [create_nbgrader_cell("markdown", f"{task.name}_task", description)]
    cells += [to_notebook_node(cell) for cell in source.build_cells(task, lab)]
    if task.is_automatic and not (task.solved or task.carried):
        comment = f"# Where nbgrader is used, it marks task {task.number} here."
        cells.append(create_nbgrader_cell("code", f"{task.name}_points", comment, task.points))
    return cells
