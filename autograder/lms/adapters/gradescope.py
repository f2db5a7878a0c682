"""The adapter for Gradescope's Export Submissions, written from public samples and scripts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone

import yaml
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from autograder.grading.results import Identity
from autograder.lms.adapter import LMSAdapter
from autograder.lms.download import Download
from autograder.lms.entries import ARCHIVE_ERRORS, ArchiveEntry
from autograder.lms.names import LMSUser, is_compatible_name, normalize_id
from autograder.lms.times import parse_time
from common.errors import KitError

METADATA_FILE = "submission_metadata.yml"
MAX_METADATA_BYTES = 512 * 2**20
"""The size limit of `METADATA_FILE`, which has the autograder's output for every upload."""
SEPARATOR = " + "
"""The separator between the ids, and between the names, of a group's members."""


class _Submitter(BaseModel):
    name: str = Field(default="", alias=":name")
    sid: str = Field(default="", alias=":sid")
    email: str = Field(default="", alias=":email")


class _SubmissionRecord(BaseModel):
    submitters: list[_Submitter] = Field(default=[], alias=":submitters")
    created_at: str = Field(default="", alias=":created_at")


class Gradescope(LMSAdapter):
    title = "Gradescope"
    id_headers = (
        *("sid", "sis user id", "student id", "id number", "orgdefinedid"),
        *("username", "sis login id", "email", "email address"),
    )
    mismatch_hint = "It needs a column with the student ids or email addresses of Gradescope."
    upload_steps = (
        "Gradescope imports no grades. Import the gradebook into the LMS that it came from. "
        "feedback.zip has a directory for each submission.",
    )

    def parse_download(self, entries: Sequence[ArchiveEntry]) -> Download:
        """Group `entries` by their submitters, since each upload has a new directory name."""
        metadata = next((entry for entry in entries if entry.path == METADATA_FILE), None)
        records = _read_metadata(metadata) if metadata and not metadata.is_link else {}
        identities = {key: _create_identity(key, record) for key, record in records.items()}
        download = Download()
        for entry in entries:
            key, _, path = entry.path.partition("/")
            if identity := identities.get(key):
                submission = download.assign_entry(identity, replace(entry, path=path or key))
                if submission.identity is not identity:
                    raise KitError(
                        f"In {METADATA_FILE}, two submitters have the id {identity.student}."
                    )
            elif entry is not metadata:
                download.unassigned.append(entry.path)
        return download

    def get_submitters(self, identity: Identity) -> list[LMSUser]:
        ids = identity.student.split(SEPARATOR)
        names = identity.name.split(SEPARATOR)
        if len(names) != len(ids):
            names = [""] * len(ids)
        pairs = zip(ids, names, strict=True)
        return [LMSUser(id=normalize_id(user_id), name=name) for user_id, name in pairs]

    def join_submitters(self, submitters: Sequence[LMSUser]) -> tuple[str, str]:
        ids = [submitter.id for submitter in submitters]
        return SEPARATOR.join(ids), SEPARATOR.join(submitter.name for submitter in submitters)

    def match_owners(
        self, identities: Sequence[Identity], users: Sequence[LMSUser]
    ) -> dict[str, list[LMSUser]]:
        """Match each submitter by name, and by id or, if they have no id, by email address."""
        users_by_key = defaultdict[str, set[LMSUser]](set)
        for user in users:
            for key in (user.id, *user.logins):
                users_by_key[key].add(user)
        owners: dict[str, list[LMSUser]] = {identity.student: [] for identity in identities}
        for identity in identities:
            for submitter in self.get_submitters(identity):
                candidates = users_by_key[submitter.id]
                matches = [
                    user for user in candidates if is_compatible_name(user.name, submitter.name)
                ]
                if len(matches) == 1:
                    owners[identity.student] += matches
        return owners


def _read_metadata(entry: ArchiveEntry) -> dict[str, _SubmissionRecord]:
    """Return the record of each submission, keyed by the name of its directory or PDF."""
    if entry.size > MAX_METADATA_BYTES:
        raise KitError(f"{METADATA_FILE} is larger than {MAX_METADATA_BYTES >> 20} MiB.")
    try:
        with entry.open() as file:
            document = yaml.load(file, yaml.CBaseLoader)  # reads every scalar as a string: 007
        return TypeAdapter(dict[str, _SubmissionRecord]).validate_python(document)
    except (yaml.YAMLError, ValidationError, OSError, *ARCHIVE_ERRORS) as error:
        raise KitError(f"{METADATA_FILE} is damaged. Export the submissions again.") from error


def _create_identity(key: str, record: _SubmissionRecord) -> Identity:
    """Return the identity of a submission. Its id is `key` if the record names no submitter."""
    members = sorted(
        (member.sid or member.email or key, member.name) for member in record.submitters
    )
    submitted: datetime | None = None
    with suppress(KitError):
        submitted = parse_time(record.created_at, timezone.utc, is_deadline=False)
    return Identity(
        student=SEPARATOR.join(member_id for member_id, _ in members) or key,
        name=SEPARATOR.join(name for _, name in members),
        layout="gradescope",
        submitted=submitted,
    )


ADAPTER = Gradescope()
