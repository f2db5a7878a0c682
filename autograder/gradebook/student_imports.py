"""Records the extensions, adjustments and submission times of CSV files as actions."""

from __future__ import annotations

import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from autograder.gradebook.arrangements import Person
from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.rows import Action, Arrangement, SubmissionTime
from autograder.gradebook.scores import ScoreSheet
from autograder.gradebook.timeline import Upload, format_time, get_time_zone
from autograder.lms.gradebook import GradebookExport
from autograder.lms.student_files import TIME_HEADERS, ExtensionRow, read_extensions, read_times
from autograder.lms.times import parse_time
from common.errors import KitError

TimesByPerson = Mapping[Person, Sequence[datetime]]


def import_extensions(path: Path, gradebook: Gradebook) -> list[Arrangement]:
    """Record the differences between the file at `path` and the previously imported file.

    Return the entries that are cancelled, because the file no longer has them.
    """
    index = ScoreSheet(gradebook).arrangements.index
    entries: dict[tuple[str, str], Arrangement] = {}
    values_by_person: dict[tuple[Person, str], object] = {}
    for row in read_extensions(path, get_time_zone(gradebook)):
        people = index.find_people(row.student)
        if not people and gradebook.erased_students.find_erasure(row.student):
            continue
        if not people and gradebook.run.people:
            raise KitError(f"In {path}, '{row.student}' does not match exactly one student.")
        require_later_deadline(row.due, gradebook, f"In {path}, the deadline of {row.student}")
        for entry in _list_arrangements(row):
            entries[entry.student, entry.kind] = entry
            value = entry.due or entry.points
            for person in people or [row.student]:
                if values_by_person.setdefault((person, entry.kind), value) != value:
                    raise KitError(f"{path} gives {person} two different {entry.kind}s.")

    imported_entries: dict[tuple[str, str], Arrangement] = {
        (entry.student, entry.kind): entry
        for action in gradebook.actions.values()
        if action.source == "file"
        for entry in action.arrangements
    }
    cancellations = [
        Arrangement(student=entry.student, kind=entry.kind)
        for key, entry in imported_entries.items()
        if key not in entries and not entry.is_empty
    ]
    new_entries = [entry for key, entry in entries.items() if entry != imported_entries.get(key)]
    if changes := [*cancellations, *new_entries]:
        gradebook.add_rows(_create_file_action(path).copy_as_new(arrangements=changes))
    return [
        entry
        for entry in cancellations
        if not any(
            (person, entry.kind) in values_by_person for person in index.find_people(entry.student)
        )
    ]


def require_later_deadline(due: datetime | None, gradebook: Gradebook, subject: str) -> None:
    """Raise `KitError`, with a message that starts with `subject`, if `due` extends nothing.

    The comparison is with the released deadline, because the class's deadline may move later.
    """
    released_due = gradebook.bundle.due or gradebook.run.due
    if due and released_due and due.date() < released_due.date():
        raise KitError(
            f"{subject} is {format_time(due)}, which is before the class's deadline, "
            f"{format_time(released_due.astimezone(due.tzinfo))}."
        )


def _list_arrangements(row: ExtensionRow) -> Iterator[Arrangement]:
    if row.due:
        due = row.due.astimezone(timezone.utc)
        yield Arrangement(student=row.student, kind="extension", due=due, note=row.note)
    if row.adjustment:
        yield Arrangement(
            student=row.student, kind="adjustment", points=row.adjustment, note=row.note
        )


def import_times(path: Path, gradebook: Gradebook) -> list[str]:
    """Record the submission times in the file at `path`, and describe the unused rows."""
    sheet = ScoreSheet(gradebook)
    times = defaultdict[Person, list[datetime]](list)
    unused_rows = []
    for row in read_times(path, sheet.time_zone):
        require_past_time(row.time, gradebook, f"In {path}, the time of {row.identifiers[0]}")
        matches = map(sheet.arrangements.index.find_people, row.identifiers)
        people = next(filter(None, matches), [])
        for person in people:
            times[person].append(row.time)
        if not people:
            unused_rows.append(f"{row.identifiers[0]} does not match exactly one student")
    _record_times(path, times, sheet, replaces_imported=True)

    sheet = ScoreSheet(gradebook)
    for student in sheet.recipients.by_submission:
        people = sheet.arrangements.index.list_people(student)
        latest_time = max((time for person in people for time in times[person]), default=None)
        upload = sheet.get_timeline(student).uploads[-1]
        if latest_time and latest_time != upload.time:
            is_newer = latest_time > upload.attempt.time
            cause = "is after the import of the files" if is_newer else "is not their last upload's"
            unused_rows.append(f"{student}: {format_time(latest_time)} {cause}")
    return unused_rows


def require_past_time(time: datetime | None, gradebook: Gradebook, subject: str) -> None:
    """Raise `KitError` for a future `time`, unless the deadline is in the future, as in a trial."""
    now = datetime.now(timezone.utc)
    due = gradebook.run.due
    if time and due and due <= now < time:
        raise KitError(f"{subject} is {format_time(time)}, which is in the future.")


def import_gradebook_times(export: GradebookExport, gradebook: Gradebook) -> None:
    """Record the submission times in the LMS's gradebook, for the uploads that have no time yet."""
    sheet = ScoreSheet(gradebook)
    times: dict[Person, list[datetime]] = {}
    for user, row in export.rows.items():
        text = export.table.get_value(row, TIME_HEADERS)
        # If a late rule needs a time that cannot be parsed, the queue asks for that time.
        with suppress(KitError):
            time = parse_time(text, sheet.time_zone, is_deadline=False)
            require_past_time(time, gradebook, str(user))
            times[user] = [time]
    _record_times(export.table.path, times, sheet, replaces_imported=False)


def _record_times(
    path: Path, times: TimesByPerson, sheet: ScoreSheet, *, replaces_imported: bool
) -> None:
    """Record `times` for the uploads whose time neither the download nor a marker has given."""
    entries = []
    for student in sheet.recipients.by_submission:
        people = sheet.arrangements.index.list_people(student)
        candidates = {time for person in people for time in times.get(person, [])}
        for upload, time in _match_times(sheet.get_timeline(student).uploads, candidates):
            action = upload.time_action
            is_replaceable = replaces_imported and action is not None and action.source == "file"
            if (upload.time is None and action is None) or (is_replaceable and upload.time != time):
                entries.append(
                    SubmissionTime(student=student, attempt_id=upload.attempt.id, time=time)
                )
    if entries:
        sheet.gradebook.add_rows(_create_file_action(path).copy_as_new(times=entries))


def _match_times(
    uploads: Sequence[Upload], times: set[datetime]
) -> Iterator[tuple[Upload, datetime]]:
    """Pair `uploads` with `times`, from the latest to the earliest.

    A time is not paired with files that were imported before that time, because the student has
    submitted again since. Nor is it paired with an upload that follows one at that time or later,
    or one without a time that was imported later.
    """
    now = datetime.now(timezone.utc)
    for index, upload in reversed(list(enumerate(uploads))):
        earlier_times = [earlier.time for earlier in uploads[:index] if earlier.time]
        possible_times = [
            time
            for time in times
            if not upload.attempt.time < time <= now
            and all(time > earlier_time for earlier_time in earlier_times)
        ]
        if possible_times:
            latest_time = max(possible_times)
            previous = uploads[index - 1] if index else None
            is_previous_time = (
                previous and not previous.time and latest_time < previous.attempt.time
            )
            if is_previous_time and len(possible_times) == 1:
                continue
            times = {time for time in times if time < latest_time}
            yield upload, latest_time


def _create_file_action(path: Path) -> Action:
    return Action(key=uuid.uuid4().hex, marker=path.name, source="file")
