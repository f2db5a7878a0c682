"""Applies a course's settings to the labs, to produce the tasks of one assignment."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from autograder.grading.kinds import get_task_kind
from autograder.grading.kinds.written import WrittenSource
from autograder.grading.task import Task
from autograder.grading.task_source import TaskSource
from common.errors import KitError
from gailkit.sources.course import Course, TaskOverride
from gailkit.sources.figures import Figures
from gailkit.sources.labs import Lab, read_labs
from gailkit.sources.toml_files import format_suggestion, require_known_names
from gailkit.sources.tree import SourceTree

REQUIRED_NEW_TASK_KEYS = ("title", "points", "prompt", "answer", "rubric")


class LabTask(NamedTuple):
    """The definition of a task, and the lab that it belongs to."""

    source: TaskSource
    lab: Lab


class ReleasePlan:
    """The validated labs and tasks of the assignment `name`, from which its files are built."""

    def __init__(self, course: Course, sources: SourceTree, name: str | None = None) -> None:
        self.course = course
        self.sources = sources
        self.name = name
        self.assignment = course.get_assignment(name)
        self.all_labs = read_labs(sources, self.assignment.solved, course.open)
        """All built-in and custom labs, keyed by lab name, including labs in no assignment."""

        lab_names = self.assignment.labs or list(self.all_labs)[:1]
        term_lab_names = list(lab_names)
        for assignment in course.assignments.values():
            term_lab_names += assignment.labs
        require_known_names("lab", term_lab_names, self.all_labs)
        self.labs = self._select_labs(lab_names)
        """The labs of this assignment, keyed by lab name."""
        self.term_labs = self._select_labs(term_lab_names)
        """The labs of all of the course's assignments, keyed by lab name."""
        self.released_labs: dict[str, Lab] = {}
        """`labs` and their dependencies, keyed by lab name. Their scripts are released.

        Each dependency precedes the labs that import it.
        """
        for lab in self.labs.values():
            self.released_labs |= self.resolve_dependencies(lab)
            lab.prerequisite_exercises = self._list_prerequisite_exercises(lab)
        self.released_labs |= self.labs

        self.figures = Figures()
        self.secret_figures = Figures()
        """The images in the model answers, which only the answer key shows."""
        self.task_sources = self._collect_task_sources()
        """The definition and the lab of each task in `all_tasks`, keyed by task name."""
        self.all_tasks = [self._build_task(*lab_task) for lab_task in self.task_sources.values()]
        """The tasks of this assignment, and the exercises carried over from earlier ones."""
        self.tasks = [task for task in self.all_tasks if not task.carried]
        self._validate_points()

    def resolve_dependencies(self, lab: Lab, ancestors: tuple[str, ...] = ()) -> dict[str, Lab]:
        """Return the transitive dependencies of `lab`, keyed by lab name, in topological order.

        `ancestors` names the labs on the current recursion path, for cycle detection.
        """
        require_known_names("lab", lab.source.needs, self.all_labs, lab.config_file)
        import_chain = (*ancestors, lab.name)
        if lab.name in ancestors:
            cycle = " -> ".join(import_chain)
            raise KitError(f"In {lab.config_file}, `needs` forms a cycle: {cycle}.")
        dependencies: dict[str, Lab] = {}
        for name in lab.source.needs:
            dependencies |= self.resolve_dependencies(self.all_labs[name], import_chain)
            dependencies[name] = self.all_labs[name]
        return dependencies

    def read_hidden_files(self) -> dict[str, bytes]:
        """Return the released labs' files in `autograder/labs/`, keyed by path relative to it."""
        files = {}
        for lab_name in self.released_labs:
            for path, data in self.sources.read_directory(f"autograder/labs/{lab_name}/").items():
                files[f"{lab_name}/{path}"] = data
        return files

    def _select_labs(self, names: list[str]) -> dict[str, Lab]:
        return {name: lab for name, lab in self.all_labs.items() if name in names}

    def _list_prerequisite_exercises(self, lab: Lab) -> list[str]:
        exercises = []
        for dependency in self.resolve_dependencies(lab).values():
            exercises += [name for name in dependency.exercises if name not in lab.solved]
        return exercises

    def _get_override(self, task_name: str) -> TaskOverride:
        return self.course.tasks.get(task_name, TaskOverride())

    def _collect_task_sources(self) -> dict[str, LabTask]:
        term_tasks = {
            source.name: source for lab in self.term_labs.values() for source in lab.source.tasks
        }
        self._validate_task_names(term_tasks)

        lab_tasks = []
        for lab in self.released_labs.values():
            for source in lab.tasks:
                is_open_exercise = source.is_exercise and not source.is_solved(lab)
                if lab.name in self.labs or is_open_exercise:
                    override = self._get_override(source.name)
                    lab_tasks.append(LabTask(_apply_override(source, override), lab))
        for name, override in self.course.tasks.items():
            if name in term_tasks:
                continue
            _require_new_task_keys(name, override, list(term_tasks))
            lab_name = override.lab or next(iter(self.term_labs))
            require_known_names("lab", [lab_name], self.term_labs)
            if lab_name in self.labs:
                source = _create_written_source(name, override, _get_next_number(lab_tasks))
                lab_tasks.append(LabTask(source, self.labs[lab_name]))
        _require_unique_tasks(lab_tasks)

        lab_order = list(self.released_labs)
        lab_tasks.sort(key=lambda lab_task: lab_order.index(lab_task.lab.name))
        return {
            lab_task.source.name: lab_task
            for lab_task in lab_tasks
            if lab_task.source.name not in self.course.drop
        }

    def _validate_task_names(self, term_tasks: dict[str, TaskSource]) -> None:
        """Raise `KitError` for an invalid name in `solved`, `drop`, `open`, `points` or `tasks`."""
        course = self.course
        exercises = [name for lab in self.released_labs.values() for name in lab.exercises]
        require_known_names("exercise", self.assignment.solved, exercises)
        require_known_names("task", [*course.drop, *course.points], [*term_tasks, *course.tasks])
        all_sources = [source for lab in self.all_labs.values() for source in lab.source.tasks]
        open_names = dict.fromkeys(source.opened_by for source in all_sources if source.opened_by)
        require_known_names("further task", course.open, open_names)
        for source in term_tasks.values():
            shown_names = getattr(source, "shows_answers", [])
            require_known_names("task", shown_names, term_tasks, f"shows_answers of {source.name}")

        for name in [*course.points, *course.tasks]:
            opened_by = term_tasks[name].opened_by if name in term_tasks else None
            if opened_by is not None and opened_by not in course.open:
                raise KitError(f'{name} is released only if `open` lists "{opened_by}".')
        for name in course.drop:
            if name in term_tasks and term_tasks[name].is_exercise:
                raise KitError(
                    f"The script cannot run without {name}, so it cannot be dropped. To release "
                    "its solution, list it under `solved`."
                )

    def _build_task(self, source: TaskSource, lab: Lab) -> Task:
        override = self._get_override(source.name)
        points = self._resolve_points(source, lab)
        extra_fields = source.build_extra_fields(lab, points)

        def resolve_lab_link(link: str) -> Path:
            return self.sources.resolve_path(lab.directory + link)

        def collect_images(markdown: str, figures: Figures, is_overridden: bool) -> str:
            """Add the images in `markdown` to `figures`, and return the rewritten Markdown.

            Links are relative to the course directory if `is_overridden`, and otherwise to the
            lab's directory.
            """
            if is_overridden:
                return figures.collect_images(markdown, self.sources.course_directory.joinpath)
            return figures.collect_images(markdown, resolve_lab_link)

        task_class = get_task_kind(source.kind).task_class
        task = task_class(
            **source.model_dump(include={"name", "number", "title", "kind", "limits"}),
            **extra_fields,
            lab=lab.name,
            script=lab.script,
            points=points,
            prompt=collect_images(
                source.render_prompt(), self.figures, override.prompt is not None
            ),
            solved=source.is_solved(lab),
            carried=lab.name not in self.labs,
        )
        task.model_answer = collect_images(
            task.model_answer, self.secret_figures, bool(override.answer)
        )
        return task

    def _resolve_points(self, source: TaskSource, lab: Lab) -> float:
        """Return the task's points from `[points]`, else `[tasks.NAME]`, else `lab.toml`.

        A task that is released with its solution has 0 points.
        """
        course_points = None
        if lab.name in self.labs:
            override_points = self._get_override(source.name).points
            course_points = self.course.points.get(source.name, override_points)
        if not source.is_solved(lab):
            return source.points if course_points is None else course_points
        if course_points:
            raise KitError(
                f"{source.name} is released with its solution, so it cannot carry points, but "
                f"course.toml gives it {course_points:g}."
            )
        return 0

    def _validate_points(self) -> None:
        for part, min_points in self.assignment.minimum.items():
            part_tasks = [task for task in self.tasks if task.is_in_part(part)]
            if not part_tasks:
                raise KitError(f"In [minimum], '{part}' is not code, prose, a lab or a task.")
            max_points = sum(task.points for task in part_tasks)
            if min_points > max_points:
                raise KitError(
                    f"[minimum] requires {min_points:g} points in {part}, which has {max_points:g}."
                )
        max_score = sum(task.points for task in self.tasks)
        pass_mark = self.assignment.pass_mark or 0
        if pass_mark > max_score:
            raise KitError(
                f"pass_mark is {pass_mark:g}, which is above the {max_score:g} points of all tasks."
            )


def _apply_override(source: TaskSource, override: TaskOverride) -> TaskSource:
    changes = {key: value for key, value in override if value is not None}
    overridable_keys = type(source).model_fields.keys() - {"number"}
    if invalid_keys := sorted(changes.keys() - overridable_keys):
        raise KitError(f"In course.toml, [tasks.{source.name}] cannot set '{invalid_keys[0]}'.")
    return source.model_copy(update=changes)


def _require_new_task_keys(name: str, override: TaskOverride, known_names: list[str]) -> None:
    if missing_keys := [key for key in REQUIRED_NEW_TASK_KEYS if getattr(override, key) is None]:
        raise KitError(
            f"In course.toml, [tasks.{name}] adds a task, so it needs {', '.join(missing_keys)}. "
            f"To change an existing task, use its name. {format_suggestion(name, known_names)}"
        )


def _get_next_number(lab_tasks: list[LabTask]) -> int:
    """Return the highest task number plus 1, ignoring letters as in "2b"."""
    digit_strings = [re.sub(r"\D", "", source.number) for source, _ in lab_tasks]
    return 1 + max(int(digits or 0) for digits in digit_strings)


def _create_written_source(name: str, override: TaskOverride, default_number: int) -> TaskSource:
    fields = override.model_dump(exclude_none=True, exclude={"lab"})
    fields.setdefault("number", default_number)
    return WrittenSource.model_validate(fields | {"name": name, "kind": "written"})


def _require_unique_tasks(lab_tasks: list[LabTask]) -> None:
    counts = Counter(key for source, _ in lab_tasks for key in (source.name, source.number))
    for key, count in counts.items():
        if count > 1:
            raise KitError(f"{count} tasks have the name or number '{key}', which must be unique.")
