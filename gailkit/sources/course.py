"""The schema of `course.toml`, and the paths of a course's releases and secret."""

from __future__ import annotations

import re
import secrets
from datetime import date, datetime, time
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BeforeValidator, Field, field_validator, model_validator

from autograder.grading.kinds.written import CriterionSource
from autograder.grading.policies import LatePolicy, SecondAttemptPolicy
from autograder.grading.task_source import Points, StrictModel, TaskName, TaskNumber
from common.errors import KitError
from common.files import write_atomically
from gailkit.sources.toml_files import read_toml, require_known_names
from gailkit.sources.tree import read_file

DEFAULT_COURSE_PATH = Path("course.toml")
END_OF_DAY = time(23, 59, 59)


def _wrap_string_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


NameList = Annotated[list[str], BeforeValidator(_wrap_string_in_list)]
ShortText = Annotated[str, Field(min_length=1, max_length=200)]
AssignmentName = Annotated[str, Field(pattern=r"^\w[\w-]*$")]


class TaskOverride(StrictModel):
    """A `[tasks.NAME]` table, which overrides the task NAME, or adds a new written task."""

    lab: str | None = None
    number: TaskNumber | None = None
    title: ShortText | None = None
    points: Points | None = None
    prompt: str | None = None
    answer: str | None = Field(default=None, min_length=1)
    rubric: list[CriterionSource] | None = None


def _parse_due_date(due: Any) -> Any:
    """Add `END_OF_DAY` to a date without a time, and reject formats other than ISO 8601."""
    if isinstance(due, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", due.strip()):
        due = date.fromisoformat(due.strip())
    if type(due) is date:
        return datetime.combine(due, END_OF_DAY)
    if not re.match(r"\d{4}-\d\d-\d\d[ T]", str(due)):
        raise ValueError(f"write the year first, as in 2027-03-01 23:59, not '{due}'")
    return due


class Assignment(StrictModel):
    """The labs that students submit together, with their deadline and pass rules."""

    labs: NameList = []
    """The lab names. An empty list selects the lab with the lowest `position`."""
    due: Annotated[datetime | None, BeforeValidator(_parse_due_date)] = None
    column: ShortText | None = None
    solved: NameList = []
    pass_mark: Points | None = None
    minimum: dict[str, Points] = {}
    late: LatePolicy | None = None
    second_attempt: SecondAttemptPolicy | None = None

    @field_validator("second_attempt", mode="before")
    @classmethod
    def parse_second_due_date(cls, table: Any) -> Any:
        if isinstance(table, dict) and "due" in table:
            return table | {"due": _parse_due_date(table["due"])}
        return table

    @model_validator(mode="after")
    def resolve_cap(self) -> Assignment:
        """Default the cap of a second attempt to `pass_mark`."""
        policy = self.second_attempt
        if policy is None or getattr(self, "assignments", None):  # see `validate_assignments`
            return self
        if policy.rule != "capped" and policy.cap is not None:
            raise ValueError('[second_attempt] has a cap, so its rule must be "capped"')
        if policy.rule == "capped" and policy.cap is None:
            if self.pass_mark is None:
                raise ValueError('the rule "capped" needs a cap in [second_attempt], or pass_mark')
            policy.cap = self.pass_mark
        return self


class Course(Assignment):
    """The contents of `course.toml`. If `assignments` is empty, the course is one assignment."""

    format: int = Field(default=1, ge=1, le=1)
    name: ShortText = "Imitation learning"
    time_zone: str | None = None
    show_rubric: bool = True
    logo: Path | None = None
    demonstrations: Path | None = None
    seed: int = Field(default=0, ge=0, strict=True)
    """The public course seed. Together with a student id, it seeds that student's training runs."""
    open: NameList = []
    drop: NameList = []
    points: dict[str, Points] = {}
    tasks: dict[TaskName, TaskOverride] = {}
    assignments: dict[AssignmentName, Assignment] = {}

    @model_validator(mode="before")
    @classmethod
    def reject_misplaced_keys(cls, document: dict[str, Any]) -> dict[str, Any]:
        """Reject a top-level key that TOML parsed as part of a table."""
        for table_name in ("points", "minimum", "late"):
            table = document.get(table_name)
            if not isinstance(table, dict):
                continue
            if misplaced_keys := sorted(table.keys() & cls.model_fields):
                raise ValueError(f"'{misplaced_keys[0]}' must be above the line [{table_name}]")
        return document

    @field_validator("name")
    @classmethod
    def normalize_name(cls, name: str) -> str:
        return " ".join(name.split())

    @field_validator("time_zone")
    @classmethod
    def validate_time_zone(cls, name: str) -> str:
        zone_names = {zone_name.lower(): zone_name for zone_name in available_timezones()}
        if name.lower() not in zone_names:
            raise ValueError(f"'{name}' is not a time zone name, such as Europe/Oslo")
        return zone_names[name.lower()]

    @model_validator(mode="after")
    def localize_due_dates(self) -> Course:
        for assignment in (self, *self.assignments.values()):
            if assignment.due is not None:
                assignment.due = _localize_datetime(assignment.due, self.time_zone)
            if (policy := assignment.second_attempt) and policy.due:
                policy.due = _localize_datetime(policy.due, self.time_zone)
        return self

    @model_validator(mode="after")
    def validate_assignments(self) -> Course:
        if not self.assignments:
            return self
        for key in Assignment.model_fields:
            if key != "late" and getattr(self, key):
                raise ValueError(f"'{key}' must be under each [assignments.NAME] that it is for")
        for name, assignment in self.assignments.items():
            if not assignment.labs:
                raise ValueError(f"[assignments.{name}] needs the key 'labs'")
            assignment.late = assignment.late or self.late
        return self

    @model_validator(mode="after")
    def validate_deadlines(self) -> Course:
        for assignment in list(self.assignments.values()) or [self]:
            if assignment.late and assignment.due is None:
                raise ValueError("[late] needs a deadline: set due")
            second_due = assignment.second_attempt and assignment.second_attempt.due
            if second_due and assignment.due and second_due < assignment.due:
                raise ValueError("the due of [second_attempt] is before the assignment's due")
        return self

    def get_assignment(self, name: str | None) -> Assignment:
        if name is None and self.assignments:
            raise KitError(f"Name one of the assignments: {', '.join(self.assignments)}.")
        if name is not None and not self.assignments:
            raise KitError(f"course.toml has no [assignments.{name}].")
        if not name:
            return self
        require_known_names("assignment", [name], self.assignments)
        return self.assignments[name]


def _localize_datetime(due: datetime, time_zone: str | None) -> datetime:
    """Return `due` in `time_zone`, or unchanged if `time_zone` is `None`.

    Raise `ValueError` if `time_zone` is `None` and `due` has no UTC offset.
    """
    if time_zone is not None:
        zone = ZoneInfo(time_zone)
        return due.astimezone(zone) if due.tzinfo else due.replace(tzinfo=zone)
    if due.tzinfo is None:
        raise ValueError('due needs a time zone: add a line such as time_zone = "Europe/Oslo"')
    return due


def read_course(path: Path | None) -> Course:
    """Parse the course settings at `path`, or at ./course.toml if `path` is `None`.

    If `path` is `None` and ./course.toml does not exist, return the default `Course`.
    """
    if path is None and not DEFAULT_COURSE_PATH.exists():
        return Course()
    return read_toml(path or DEFAULT_COURSE_PATH, Course)


def get_course_directory(course_path: Path | None) -> Path:
    return (course_path or DEFAULT_COURSE_PATH).parent


def get_releases_directory(course_path: Path | None) -> Path:
    """Return the directory that stores the course's release bundles and its secret."""
    return get_course_directory(course_path) / "releases"


def get_or_create_secret(course_path: Path | None) -> str:
    """Return the secret that seeds the hidden tests' inputs. The first call generates it."""
    path = get_releases_directory(course_path) / "secret.txt"
    if not path.exists():
        write_atomically(path, f"{secrets.token_hex(16)}\n".encode())
    return read_file(path).decode("utf-8-sig", errors="replace").strip()
