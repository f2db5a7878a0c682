"""The adapter for Devilry, based on its `devilry_compressionutil`. Devilry imports no grades."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from autograder.grading.results import Identity
from autograder.lms.adapter import LMSAdapter
from autograder.lms.download import Download
from autograder.lms.entries import ArchiveEntry
from autograder.lms.names import LMSUser, normalize_id

FILE_NAME_PATTERN = re.compile(
    r"(?P<student>[^/]+)/(?P<file>deadline-(?P<deadline>\d{4}-\d\d-\d\d-\d{4})/"
    r"(?P<late>after_deadline_not_part_of_delivery/)?(?P<superseded>old_duplicates/)?.+)"
)


class Devilry(LMSAdapter):
    title = "Devilry"
    upload_steps = (
        "Devilry has no bulk import. Enter results.csv manually, and attach the feedback.",
    )

    def parse_download(self, entries: Sequence[ArchiveEntry]) -> Download:
        """Group `entries` by their top-level directory.

        Recency is ordered by deadline, since a second attempt has a later one. Within a deadline,
        late files rank above on-time files, and then current files above superseded files.
        """
        download = Download()
        for entry in entries:
            match = FILE_NAME_PATTERN.fullmatch(entry.path)
            if not match:
                download.unassigned.append(entry.path)
                continue
            is_late = bool(match["late"])
            is_current = not match["superseded"]
            deadline_digits = match["deadline"].replace("-", "")
            recency = int(f"{deadline_digits}{is_late:d}{is_current:d}")
            submission = download.assign_entry(
                Identity(student=match["student"], layout="devilry"),
                replace(entry, path=match["file"], recency=recency),
            )
            if recency > submission.identity.upload_id:
                submission.identity.upload_id = recency
                submission.identity.marked_late = is_late
        return download

    def get_submitters(self, identity: Identity) -> list[LMSUser]:
        """Split `identity.student` at commas: an unnamed group's directory lists its usernames."""
        return [LMSUser(id=normalize_id(username)) for username in identity.student.split(",")]

    def join_submitters(self, submitters: Sequence[LMSUser]) -> tuple[str, str]:
        return ", ".join(submitter.id for submitter in submitters), ""


ADAPTER = Devilry()
