"""The model of a task definition in `lab.toml`. Each task kind in `kinds/` has a subclass."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol

from pydantic import BaseModel, ConfigDict, Field

from autograder.grading.task import PseudocodeLine, Task

TaskName = Annotated[str, Field(pattern=r"^[a-z_][a-z0-9_]*$", max_length=48)]
TaskNumber = Annotated[str, Field(pattern=r"^[A-Za-z0-9]+$", coerce_numbers_to_str=True)]
Points = Annotated[float, Field(ge=0, le=1e6, strict=True)]
BEGIN_MARKER = "### BEGIN SOLUTION"
END_MARKER = "### END SOLUTION"


class StrictModel(BaseModel):
    """The base model for TOML tables. It rejects unknown keys, infinities and NaNs."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class NotebookCell(NamedTuple):
    """One cell that a task adds to the students' notebook."""

    cell_type: Literal["code", "markdown"]
    cell_id: str
    """The notebook cell id. For an answer cell, this is the task name."""
    source: str
    role: Literal["plain", "locked", "answer"] = "plain"
    """The nbgrader role: "plain" is ignored, "locked" is restored and "answer" is graded."""
    points: float | None = None


class LabContext(Protocol):
    """The interface through which a `TaskSource` reads its lab."""

    module: str
    """The module name of the lab's script."""
    solved: set[str]
    """The exercises that are released with their solutions."""
    prerequisite_exercises: list[str]
    """The open exercises of the labs that this lab imports."""

    @property
    def exercises(self) -> list[str]:
        """The names of all exercises of the lab."""

    @property
    def listing(self) -> list[str]:
        """The names of the script's definitions that the handout's code listing includes."""

    def require_exercises(self, names: Iterable[str]) -> None:
        """Raise `KitError` unless each of `names` is an exercise of the lab."""

    def get_stub_source(self, exercise: str) -> str:
        """Return the source of `exercise` as it appears in the student release."""

    def get_solution_source(self, exercise: str) -> str:
        """Return the definition of `exercise` with its solution and markers."""

    def get_model_answer(self, task_number: str) -> str:
        """Return the text under the heading of `task_number` in the lab's `answers.md`, or ""."""

    def resolve_pseudocode(self, name: str) -> list[PseudocodeLine]:
        """Return the statements of the pseudocode `name`, with their line numbers."""


class TaskSource(StrictModel):
    """One `[[tasks]]` table of `lab.toml`, with methods that render its released content."""

    is_exercise: ClassVar[bool] = False
    """True if the answer is a function that the lab's script needs in order to run."""

    kind: str
    name: TaskName
    number: TaskNumber
    title: str
    points: Points
    prompt: str
    limits: dict[str, float] = {}
    marking: str = ""
    """The handout's description of the grading. `{name}` is a placeholder for `limits[name]`."""
    opened_by: TaskName | None = None
    """The name that the `open` list of the course must contain for the task to be assigned.

    If `None`, the task is always assigned.
    """

    @property
    def files(self) -> list[str]:
        """The paths of additional files that the release must include for this task."""
        return []

    @property
    def command(self) -> list[str]:
        """The Python command-line arguments that produce the solution's run, or [] if none."""
        return []

    @property
    def secret_pseudocode_names(self) -> list[str]:
        """The names of the pseudocode lists whose line numbers the handout must not show."""
        return []

    def is_solved(self, lab: LabContext) -> bool:
        """Return whether the release contains the answer, so that the task earns no points."""
        return False

    def render_prompt(self) -> str:
        """Return the Markdown question for the handout, the key, the notebook and `answers.md`."""
        return self.prompt.strip()

    def build_extra_fields(self, lab: LabContext, points: float) -> dict[str, Any]:
        """Return the fields of this kind's `Task` beyond its name, title, prompt and points."""
        return {}

    def list_secret_texts(self, lab: LabContext) -> list[tuple[str, str]]:
        """Return (label, text) pairs for the texts that must not appear in the student release.

        The leak scan reports a match with its label, such as "the rubric of".
        """
        return []

    def build_cells(self, task: Task, lab: LabContext) -> list[NotebookCell]:
        """Return the cells that follow the prompt in the notebook."""
        raise NotImplementedError

    def render_placeholder(self, task: Task) -> str:
        """Return the text under the task's heading in `answers.md`, or "" to omit the task."""
        return ""

    def render_model_answer(self, task: Task) -> str:
        """Return the text that replaces the placeholder in the solution's `answers.md`."""
        return ""

    def render_solution_cell(self, task: Task, lab: LabContext) -> str:
        """Return the answer cell's text in nbgrader's source notebook, or "" to keep the stub."""
        return ""
