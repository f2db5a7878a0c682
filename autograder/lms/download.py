"""The files of a download, grouped by student."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from autograder.grading.results import Identity
from autograder.lms.entries import ArchiveEntry


class IdSource(str, Enum):
    """The source of a submission's student id."""

    LAYOUT = "layout"
    """The LMS's file names, or the instructor's directory layout for a class."""
    OPTION = "option"
    """The option `--student`."""
    DIRECTORY_NAME = "directory_name"
    """The name of a directory that was graded as a single submission."""
    FILE_NAME = "file_name"
    """The name of a file graded as a single submission, or a generic name such as "lab 2"."""

    @property
    def is_stated(self) -> bool:
        """Whether the id was given explicitly, rather than inferred from a name."""
        return self in (IdSource.LAYOUT, IdSource.OPTION)


@dataclass
class Submission:
    """The files of one student or group in a download."""

    identity: Identity
    entries: list[ArchiveEntry] = field(default_factory=list)
    ambiguous_files: list[str] = field(default_factory=list)
    """The paths of files that may belong to this student or to another."""
    id_source: IdSource = IdSource.LAYOUT


@dataclass
class Download:
    """The files of a download, grouped by student.

    An adapter sets `submissions` and `unassigned`. `open_download` sets the other fields.
    """

    submissions: dict[str, Submission] = field(default_factory=dict)
    """The submissions, keyed by student id."""
    unassigned: list[str] = field(default_factory=list)
    """The paths of files that belong to no student."""
    path: Path | None = None
    is_single_submission: bool = False
    """True if the whole download was parsed as one student's submission."""
    archive_dates: list[float] = field(default_factory=list)
    """The download's modification time if it is a zip of one submission, or else an empty list."""
    sizes: dict[str, int] = field(default_factory=dict)
    """The size of each file in bytes, keyed by `ArchiveEntry.source_path`."""

    def assign_entry(self, identity: Identity, entry: ArchiveEntry) -> Submission:
        """Add `entry` to the submission of `identity.student`, and return that submission.

        A submission keeps the `identity` of its first entry. To update that identity, modify the
        returned submission.
        """
        submission = self.submissions.setdefault(identity.student, Submission(identity))
        submission.entries.append(entry)
        return submission
