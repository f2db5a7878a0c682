"""Reads a lab: its `solutions/labs/LAB/lab.toml`, its script and its model answers."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import cached_property

from pydantic import Field

from autograder.grading.kinds import AnyTaskSource
from autograder.grading.task import PseudocodeLine
from autograder.grading.task_source import StrictModel
from common.errors import KitError
from gailkit.sources.markers import SolutionRegion, find_regions, make_stub
from gailkit.sources.references import SourceFile, StatementSource
from gailkit.sources.toml_files import read_toml, require_known_names
from gailkit.sources.tree import SourceTree, get_lab_directories


class LabSource(StrictModel):
    """The contents of `lab.toml`. docs/labs.md explains each key."""

    title: str
    script: str = Field(pattern=r"^[A-Za-z_]\w*\.py$")
    position: int = 100
    needs: list[str] = []
    files: list[str] = []
    requirements: list[str] = []
    given: list[str] = []
    reading: list[str] = []
    quick_run: str = ""
    outline: list[tuple[str, str]] = []
    listing: list[str] = []
    pseudocode: dict[str, list[StatementSource]] = {}
    tasks: list[AnyTaskSource] = Field(min_length=1)

    @property
    def exercises(self) -> list[str]:
        return [task.name for task in self.tasks if task.is_exercise]


class Lab:
    """A lab with one assignment's settings applied. Implements the `LabContext` protocol.

    An exercise is released with its solution if its name is in `solved`, or if it has an
    `opened_by` value that is not in `opened`.
    """

    def __init__(
        self,
        name: str,
        sources: SourceTree,
        solved: Collection[str] = (),
        opened: Collection[str] = (),
    ) -> None:
        self.name = name
        self.sources = sources
        self.directory, _ = get_lab_directories(name)
        self.config_file = f"{self.directory}lab.toml"
        if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise KitError(
                f"The name of {self.directory} must start with a lowercase letter, and contain "
                "only lowercase letters, digits and underscores."
            )
        self.source = read_toml(sources.resolve_path(self.config_file), LabSource)
        self.script = self.source.script
        self.module = self.script.removesuffix(".py")
        self.tasks = [task for task in self.source.tasks if task.opened_by in (None, *opened)]
        unopened_exercises = set(self.exercises) - {task.name for task in self.tasks}
        self.solved = set(solved) | unopened_exercises
        self.prerequisite_exercises: list[str] = []
        """The names of the unsolved exercises of this lab's dependencies. Set by `ReleasePlan`."""

    @property
    def exercises(self) -> list[str]:
        return self.source.exercises

    @property
    def listing(self) -> list[str]:
        return self.source.listing

    @cached_property
    def text(self) -> str:
        """The source code of the script, with its solutions and markers."""
        return self.sources.read_text(f"solutions/{self.script}")

    @cached_property
    def regions(self) -> list[SolutionRegion]:
        return find_regions(self.text, self.script, self.exercises)

    @cached_property
    def solution(self) -> SourceFile:
        return SourceFile(self.script, self.text)

    @cached_property
    def stub(self) -> SourceFile:
        """The released script, with a stub as the body of each exercise not in `solved`."""
        open_tasks = {
            task.name: task.number for task in self.source.tasks if task.name not in self.solved
        }
        return SourceFile(self.script, make_stub(self.text, self.regions, open_tasks))

    @property
    def is_changed(self) -> bool:
        """Whether the course adds this lab, or overrides a lab file with different contents."""
        kit_directory = self.sources.kit_directory
        kit_sources = SourceTree(kit_directory, kit_directory)
        return self.read_files(self.sources) != self.read_files(kit_sources)

    def require_exercises(self, names: Iterable[str]) -> None:
        require_known_names("exercise", names, self.exercises, self.config_file)

    def get_stub_source(self, exercise: str) -> str:
        return self.stub.get_text(self.stub.find_span(exercise).all_lines)

    def get_solution_source(self, exercise: str) -> str:
        first_line = self.solution.find_span(exercise).all_lines.start
        last_line = max(region.last_line for region in self.regions if region.exercise == exercise)
        return self.solution.get_text(range(first_line, last_line + 1))

    def get_model_answer(self, task_number: str) -> str:
        return self._model_answers.get(task_number, "")

    def resolve_pseudocode(self, name: str) -> list[PseudocodeLine]:
        require_known_names("pseudocode", [name], self.source.pseudocode, self.config_file)
        return [
            self._load_source_file(statement).resolve_statement(statement)
            for statement in self.source.pseudocode[name]
        ]

    def read_files(self, sources: SourceTree) -> dict[str, bytes]:
        """Return the contents of this lab's files in `sources`, keyed by source path."""
        files = {}
        for directory in get_lab_directories(self.name):
            for name, data in sources.read_directory(directory).items():
                files[directory + name] = data
        script_path = f"solutions/{self.script}"
        if sources.resolve_path(script_path).exists():
            files[script_path] = sources.read_bytes(script_path)
        return files

    @cached_property
    def _model_answers(self) -> dict[str, str]:
        path = f"{self.directory}answers.md"
        if not self.sources.resolve_path(path).exists():
            return {}
        return split_answers(self.sources.read_text(path))

    def _load_source_file(self, statement: StatementSource) -> SourceFile:
        """Return the released file that the anchors of `statement` refer to."""
        if statement.file is None:
            return self.stub
        return SourceFile(statement.file, self.sources.read_text(to_source_path(statement.file)))


def to_source_path(released_path: str) -> str:
    """Return the source path of `released_path`. The prefix `labs/` maps to `solutions/labs/`."""
    return f"solutions/{released_path}" if released_path.startswith("labs/") else released_path


def read_labs(
    sources: SourceTree, solved: Collection[str] = (), opened: Collection[str] = ()
) -> dict[str, Lab]:
    """Return all labs in `sources`, keyed by lab name, sorted by `position` and then by name."""
    labs = [Lab(name, sources, solved, opened) for name in sources.lab_names]
    labs.sort(key=lambda lab: (lab.source.position, lab.name))
    return {lab.name: lab for lab in labs}


def split_answers(markdown: str) -> dict[str, str]:
    """Map each task number to the text under its `## Task NUMBER` heading in `markdown`."""
    _, *parts = re.split(r"^## Task (\w+).*$", markdown, flags=re.MULTILINE)
    return {number: text.strip() for number, text in zip(parts[::2], parts[1::2], strict=True)}
