"""The release bundle, `record.zip`: the student files and all data that grading needs."""

from __future__ import annotations

import io
import json
import re
import sys
import zipfile
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import Field

from autograder.grading import lab_files
from autograder.grading.kinds import AnyTask
from autograder.grading.policies import LatePolicy, SecondAttemptPolicy
from autograder.grading.task import Task
from autograder.migrations.bundles import upgrade_manifest
from autograder.storage.archives import build_zip, read_archive_directory
from autograder.storage.models import StoredModel, create_alias
from autograder.submission.release_outline import ReleaseOutline, TaskOutline, compute_digest
from autograder.submission.statements import Cell
from common.errors import KitError
from common.formats import require_supported_format

FORMAT_VERSION = 3
SEED_FILE = "common/course_seed.txt"
RELEASE_ID_PATTERN = re.compile(rb"gailkit release ([0-9a-f]{12})")
MAX_EXTENSION = timedelta(days=90)
"""The maximum difference between the due dates of two releases of the same term."""


class RelatedRelease(StoredModel):
    """The data needed to parse submissions to another release of the same assignment."""

    cells: list[tuple[str, bool]]
    """A (text, is_code) pair for each cell of the related release that this release lacks."""
    dropped_tasks: list[TaskOutline]
    has_same_scripts: bool
    is_flagged: bool
    """True if the related release is from another term, or fails `ReleaseBundle.is_answered_by`."""


class ReleaseBundle(StoredModel):
    format: int = FORMAT_VERSION
    release_id: Annotated[str, create_alias("stamp")]
    """The digest that identifies the release. It is written in every file in `editable`."""
    course: str
    name: str | None = None
    """The assignment's name in a course with several assignments, or `None` if it is unnamed."""
    column: str | None = None
    """The assignment's column in the LMS gradebook, or `None` if it is not configured."""
    due: datetime | None
    time_zone: str | None
    pass_mark: float | None
    minimum: dict[str, float] = {}
    """The minimum points required to pass, keyed by part (see `Task.is_in_part`)."""
    late: LatePolicy | None = None
    second_attempt: SecondAttemptPolicy | None = None
    all_tasks: list[AnyTask]
    editable: list[str]
    show_rubric: bool = True
    """Whether student feedback includes the text of the rubric criteria."""
    same_releases: dict[str, dict[str, str]] = {}
    """The digests of the files that differ in other releases of this assignment.

    The outer key is the release id, and the inner key is the file name.
    """
    related_releases: dict[str, RelatedRelease] = {}
    earlier_releases: list[str] = []
    """The release ids of the assignments whose exercises are carried into this one."""
    secret_seed: int
    """The random seed of the hidden test inputs, derived from the course secret."""
    files: dict[str, bytes] = Field(default={}, exclude=True)
    """The contents of the files in `student.zip`, keyed by path."""
    checks: dict[str, bytes] = Field(default={}, exclude=True)
    """The contents of the hidden tests and probes, keyed by path, such as `LAB/probe.py`."""

    @property
    def tasks(self) -> list[Task]:
        """The scored tasks: `open_tasks` without the exercises carried from earlier assignments."""
        return [task for task in self.open_tasks if not task.carried]

    @property
    def open_tasks(self) -> list[Task]:
        """The tasks that students answer, including carried exercises."""
        return [task for task in self.all_tasks if not task.solved]

    @property
    def max_score(self) -> float:
        return round(sum(task.points for task in self.tasks), 2)

    @property
    def max_auto_score(self) -> float:
        return round(sum(task.points for task in self.tasks if task.is_automatic), 2)

    @property
    def has_pass_rule(self) -> bool:
        return self.pass_mark is not None or bool(self.minimum)

    @property
    def labs(self) -> list[str]:
        return list(dict.fromkeys(task.lab for task in self.all_tasks if not task.carried))

    @property
    def scripts(self) -> list[str]:
        """The module names of the released scripts, in import order."""
        return [name.removesuffix(".py") for name in self.editable if name.endswith(".py")]

    @property
    def assignment(self) -> str:
        """The assignment's name in nbgrader."""
        return "-".join(self.labs)

    @cached_property
    def outline(self) -> ReleaseOutline:
        """The release data with which the parser separates student work from released content."""
        fixed_names = (name for name in self.files if name not in self.editable)
        digests = {name: compute_digest(self.files[name]) for name in fixed_names}
        for release_id, other_digests in self.same_releases.items():
            digests |= {f"{release_id}/{name}": digest for name, digest in other_digests.items()}
        related = self.related_releases.values()
        return ReleaseOutline(
            tasks=[task.to_outline() for task in self.open_tasks],
            texts={name: self.files[name].decode() for name in self.editable},
            digests=digests,
            related_cells=[Cell("", *cell) for release in related for cell in release.cells],
            dropped_tasks=[task for release in related for task in release.dropped_tasks],
        )

    @property
    def expected_release_ids(self) -> set[str]:
        """The ids of the releases that a student of this class may have been given."""
        related = self.related_releases
        flagged_ids = {release_id for release_id in related if related[release_id].is_flagged}
        return {self.release_id, *self.earlier_releases, *(self.same_releases.keys() - flagged_ids)}

    @property
    def seed(self) -> int:
        return int(self.files.get(SEED_FILE, b"0"))

    def is_same_assignment(self, other: ReleaseBundle) -> bool:
        names = {self.name, other.name} - {None}
        return len(names) <= 1 and not set(self.labs).isdisjoint(other.labs)

    def is_same_term(self, due: datetime | None, seed: int) -> bool:
        if self.due is None or due is None:
            return self.due == due and self.seed == seed
        return abs(self.due - due) <= MAX_EXTENSION and self.seed == seed

    def has_same_scripts(self, other: ReleaseBundle) -> bool:
        def read_scripts(bundle: ReleaseBundle) -> list[str]:
            return [text.replace(bundle.release_id, "") for text in bundle.outline.scripts.values()]

        return read_scripts(self) == read_scripts(other)

    def is_answered_by(self, other: ReleaseBundle) -> bool:
        """Return whether a submission to the release `other` is also valid for this release.

        `other` must contain every scored task, and have the same seed and scripts.
        """

        def list_questions(bundle: ReleaseBundle) -> set[tuple[str, str, str]]:
            return {(task.name, task.number, task.prompt) for task in bundle.tasks}

        is_asked = list_questions(self) <= list_questions(other)
        return is_asked and self.seed == other.seed and self.has_same_scripts(other)

    def _compare_with(self, other: ReleaseBundle) -> RelatedRelease:
        # Code released with different scripts may be the solution of a currently open exercise.
        has_same_scripts = self.has_same_scripts(other)
        own_texts = {cell.text for cell in self.outline.cells if cell.label}
        cells = [
            (cell.text, cell.is_code)
            for cell in other.outline.cells
            if cell.label and cell.text not in own_texts and not cell.label.endswith(".py")
            if has_same_scripts or not cell.is_code
        ]
        keys = {key for task in self.open_tasks for key in (task.name, task.number)}
        dropped = [task for task in other.open_tasks if keys.isdisjoint([task.name, task.number])]
        is_expected = self.is_answered_by(other) and self.is_same_term(other.due, other.seed)
        return RelatedRelease(
            cells=cells,
            dropped_tasks=[task.to_outline() for task in dropped],
            has_same_scripts=has_same_scripts,
            is_flagged=not is_expected,
        )

    def with_related_releases(self, others: Iterable[ReleaseBundle]) -> ReleaseBundle:
        """Return a copy that can also parse submissions to related releases among `others`."""
        carried_names = {task.name for task in self.all_tasks if task.carried}
        earlier_ids = set(self.earlier_releases)
        digests = dict(self.same_releases)
        related = dict(self.related_releases)
        for other in others:
            if any(task.name in carried_names for task in other.tasks):
                earlier_ids.add(other.release_id)
            if not self.is_same_assignment(other):
                continue
            digests[other.release_id] = {
                name: compute_digest(data)
                for name, data in other.files.items()
                if data != self.files.get(name)
            }
            comparison = self._compare_with(other)
            related[other.release_id] = comparison
            if not comparison.is_flagged:  # `other` may list releases whose bundles were deleted
                digests = other.same_releases | digests
                related = other.related_releases | related
        digests.pop(self.release_id, None)
        related.pop(self.release_id, None)
        return self.with_fields(
            same_releases=dict(sorted(digests.items())),
            related_releases=dict(sorted(related.items())),
            earlier_releases=sorted(earlier_ids),
        )

    def with_checks(self, checks: Mapping[str, bytes]) -> ReleaseBundle:
        """Return a copy whose hidden tests are replaced with the tests in `checks`.

        The existing probes are kept, because they must match this release's `common/`.
        """
        tests = {name: data for name, data in checks.items() if not lab_files.is_probe(name)}
        probes = {name: data for name, data in self.checks.items() if lab_files.is_probe(name)}
        return self.with_fields(checks=tests | probes)

    def with_fields(self, **changes: object) -> ReleaseBundle:
        fields = {name: getattr(self, name) for name in ReleaseBundle.model_fields}
        return ReleaseBundle.model_validate(fields | changes)

    def to_zip(self) -> bytes:
        contents = {f"student/{name}": data for name, data in self.files.items()}
        contents |= {f"checks/{name}": data for name, data in self.checks.items()}
        return build_zip({"record.json": self.model_dump_json(indent=1).encode(), **contents})

    @classmethod
    def from_zip(cls, path: Path | io.BytesIO) -> ReleaseBundle:
        """Read a `record.zip` of any format up to `FORMAT_VERSION`."""
        try:
            with zipfile.ZipFile(path) as archive:
                manifest = json.loads(archive.read("record.json"))
                manifest["files"] = read_archive_directory("student/", archive)
                manifest["checks"] = read_archive_directory("checks/", archive)
            require_supported_format(path, manifest["format"], FORMAT_VERSION)
            return cls.model_validate(upgrade_manifest(manifest))
        except (OSError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise KitError(f"{path} is not the record.zip of a release ({error}).") from error


def read_bundles(directory: Path) -> list[ReleaseBundle]:
    """Read the bundles in `directory`, newest first. A damaged file is reported and skipped."""
    bundles = []
    for path in sorted(directory.glob("*.zip"), key=lambda path: -path.stat().st_mtime):
        if zipfile.is_zipfile(path):
            bundles.append(ReleaseBundle.from_zip(path))
        else:
            print(f"{path} is damaged. Restore it from its record.zip.", file=sys.stderr)
    return bundles


def find_release_ids(files: Mapping[str, bytes]) -> set[str]:
    """Return the release ids that are written in `files`."""
    return {match.decode() for data in files.values() for match in RELEASE_ID_PATTERN.findall(data)}
