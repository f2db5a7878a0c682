"""The stored model of a released task. Each task kind in `kinds/` has a subclass."""

from __future__ import annotations

from typing import Annotated, ClassVar

from autograder.storage.models import StoredModel, create_alias
from autograder.submission.release_outline import AnswerFormat, TaskOutline


class Criterion(StoredModel):
    """One row of a rubric."""

    points: float
    text: str


class PseudocodeLine(StoredModel):
    """A pseudocode statement, with the line numbers that implement it in the released file."""

    label: str
    text: str
    depth: int
    lines: list[int]
    """The line numbers of the model answer."""
    accepted_lines: Annotated[list[int], create_alias("enough")]
    """The line numbers of which an answer must include at least one."""
    neutral_lines: Annotated[list[int], create_alias("related")]
    """The line numbers that an answer may include without a penalty."""


class Task(StoredModel):
    """One task of a release. Code outside `kinds/` reads the class variables, and never `kind`."""

    answer_format: ClassVar[AnswerFormat] = "text"
    """The type of answer that the submission parser extracts for this task."""
    is_automatic: ClassVar[bool] = True
    """False if a marker grades the task manually."""
    part: ClassVar[str | None] = None
    """The `[minimum]` key that these points count towards: "code", "prose" or `None`."""
    needs_training: ClassVar[bool] = False
    """True if the answer comes from a training run with the lab's exercises."""
    is_learning_check: ClassVar[bool] = False
    """True if the grader itself runs the training. `--no-curves` postpones such tasks."""
    grading_order: ClassVar[int] = 0
    """The sort key for grading. A grader can read the results of tasks with a lower value."""

    name: str
    number: str
    title: str
    kind: str
    lab: str
    script: str
    points: float
    prompt: str
    solved: bool = False
    carried: bool = False
    """True for a prerequisite exercise from an earlier assignment, which earns no points."""
    trains_with: list[str] = []
    """The exercises of this lab that training needs. An empty list means all of them."""
    borrows: list[str] = []
    """The open exercises of other labs that training needs."""
    limits: dict[str, float] = {}
    statements: list[PseudocodeLine] = []
    rubric: list[Criterion] = []
    model_answer: str = ""
    """The model answer in Markdown, shown in the answer key and on the marking page."""
    shows_runs: bool = False
    """True if the marker sees the figures of the student's runs of this lab."""
    shows_answers: list[str] = []
    """The names of the tasks whose answers the marker sees beside this task's answer."""
    solution: str = ""
    """The source code of an exercise's solution, which the marking page shows."""

    @property
    def is_exercise(self) -> bool:
        """Whether the answer is a function of the script."""
        return self.answer_format == "function"

    def is_in_part(self, part: str) -> bool:
        """Return whether `part`, a key of the `[minimum]` table, includes this task."""
        return part in (self.part, self.lab, self.name)

    def to_outline(self) -> TaskOutline:
        labels = [statement.label for statement in self.statements]
        return TaskOutline(self.name, self.number, self.answer_format, self.script, labels)
