"""Divides a student's uploads into a first and a second attempt, and counts their late days."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from autograder.gradebook.attempts import order_attempts
from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.rows import Action, Attempt, SubmissionTime
from autograder.grading.policies import LatePolicy
from autograder.lms import get_adapter

TimeEntry = tuple[Action, SubmissionTime]


@dataclass(frozen=True)
class Upload:
    """The files that a student submitted at one time. A download may hold several uploads."""

    attempt: Attempt
    time: datetime | None
    """The submission time in the course's time zone, or `None` if it is unknown."""
    marked_late: bool | None = None
    """Whether the LMS or a marker says that the upload is late, or `None` if neither says."""
    time_action: Action | None = None
    """The action that supplied `time`, or `None` if there is only the download's time."""
    is_partial: bool = False
    """True if `attempt` is a copy without the files of the same download's later uploads."""


def get_time_zone(gradebook: Gradebook) -> tzinfo:
    """Return the course's time zone, or else that of the deadline, or else UTC."""
    if zone_name := gradebook.run.time_zone or gradebook.bundle.time_zone:
        return ZoneInfo(zone_name)
    due = gradebook.run.due
    return due.tzinfo if due and due.tzinfo else timezone.utc


def localize_time(time: datetime, zone: tzinfo) -> datetime:
    """Return `time` in `zone`. A naive time, as from Blackboard, is a wall-clock time in `zone`."""
    return time.astimezone(zone) if time.tzinfo else time.replace(tzinfo=zone)


def format_time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M %Z}"


def collect_time_entries(gradebook: Gradebook) -> dict[int, TimeEntry]:
    """Return the latest `SubmissionTime` of each attempt with its action, keyed by attempt id."""
    actions = gradebook.list_active_actions()
    return {entry.attempt_id: (action, entry) for action in actions for entry in action.times}


def list_uploads(
    attempts: Sequence[Attempt], time_entries: Mapping[int, TimeEntry], zone: tzinfo
) -> list[Upload]:
    """Return the uploads of `attempts`, oldest first. Unchanged files are not a new upload."""
    uploads: list[Upload] = []
    for attempt in order_attempts(attempts):
        known_times = {upload.time for upload in uploads}
        partial_uploads = _split_earlier_uploads(attempt, zone)
        uploads += [upload for upload in partial_uploads if upload.time not in known_times]
        submitted = attempt.identity.submitted
        upload = Upload(
            attempt=attempt,
            time=localize_time(submitted, zone) if submitted else None,
            marked_late=attempt.identity.marked_late,
        )
        if uploads and uploads[-1].attempt.fingerprint == attempt.fingerprint:
            upload = _merge_equal_uploads(uploads.pop(), upload)
        elif uploads and _completes_attempt(attempt, uploads[-1].attempt):
            migrated = _apply_time_entry(uploads.pop(), time_entries, zone)
            upload = replace(_merge_equal_uploads(migrated, upload), attempt=attempt)
        uploads.append(upload)
    return [_apply_time_entry(upload, time_entries, zone) for upload in uploads]


def _split_earlier_uploads(attempt: Attempt, zone: tzinfo) -> Iterator[Upload]:
    """Yield the uploads in `attempt` except the last, if the LMS's file names state their times."""
    adapter = get_adapter(attempt.identity.layout)
    file_times = {name: time for name in attempt.files if (time := adapter.get_upload_time(name))}
    for time in sorted(set(file_times.values()))[:-1]:
        files = {
            name: digest
            for name, digest in attempt.files.items()
            if file_times.get(name, time) <= time
        }
        fields = {"files": files, "fingerprint": f"{attempt.fingerprint} at {time}"}
        yield Upload(attempt.model_copy(update=fields), localize_time(time, zone), is_partial=True)


def _completes_attempt(attempt: Attempt, earlier: Attempt) -> bool:
    """Return whether `earlier` is a migrated, incomplete copy of the same upload as `attempt`."""
    if earlier.is_complete:
        return False
    first = earlier.identity
    second = attempt.identity
    has_same_time = first.submitted is not None and first.submitted == second.submitted
    has_same_id = bool(first.upload_id) and first.upload_id == second.upload_id
    has_same_files = set(attempt.files.values()) == set(earlier.files.values())
    return has_same_time or has_same_id or has_same_files


def _merge_equal_uploads(first: Upload, second: Upload) -> Upload:
    """Merge two uploads of the same files, which are late only if neither upload is on time."""
    flags = [flag for flag in (first.marked_late, second.marked_late) if flag is not None]
    return replace(first, time=first.time or second.time, marked_late=min(flags, default=None))


def _apply_time_entry(upload: Upload, entries: Mapping[int, TimeEntry], zone: tzinfo) -> Upload:
    if upload.is_partial or upload.attempt.id not in entries:
        return upload
    action, entry = entries[upload.attempt.id]
    if entry.time is None:
        return replace(upload, marked_late=False, time_action=action)
    # The LMS's flag allows for the extensions in the LMS, so only a marker's time overrides it.
    marked_late = None if action.source == "page" else upload.marked_late
    time = localize_time(entry.time, zone)
    return replace(upload, time=time, marked_late=marked_late, time_action=action)


def count_late_days(time: datetime, due: datetime, grace_minutes: int) -> int:
    """Return the number of started days from the end of the grace period after `due` to `time`.

    A deadline of 23:59 includes the whole of that minute. A day ends at the same wall-clock time
    in the zone of `time`, even if daylight saving time starts or ends in between.
    """
    minute = time.replace(second=0, microsecond=0)
    cutoff = due.astimezone(timezone.utc) + timedelta(minutes=grace_minutes)
    if minute.timestamp() <= cutoff.timestamp():
        return 0
    delay = minute - cutoff.astimezone(time.tzinfo)  # equal zones subtract as wall-clock times
    return max(math.ceil(delay / timedelta(days=1)), 1)


class Timeline:
    """One submission's uploads, relative to its deadline.

    The first attempt is the last upload that is on time, or else the earliest upload. Any later
    upload is the second attempt. If the course invites second attempts, so is an earliest upload
    that is too late to be accepted.
    """

    def __init__(
        self, uploads: list[Upload], gradebook: Gradebook, extension: datetime | None
    ) -> None:
        run = gradebook.run
        self.uploads = uploads
        self.due = max(filter(None, [run.due, extension]), default=None)
        self.has_extension = self.due != run.due
        self._late = run.late or LatePolicy()
        self._second_attempt = run.second_attempt
        self.first_index = 0
        """The index in `uploads` of the first attempt."""
        self.uncertain_uploads: list[Upload] = []
        """The uploads that need a time before they can be assigned to an attempt."""
        for index, (previous, upload) in enumerate(itertools.pairwise(uploads), 1):
            is_first_attempt = self._is_first_attempt(upload, previous)
            if is_first_attempt:
                self.first_index = index
                self.uncertain_uploads.clear()
            elif is_first_attempt is None:
                self.uncertain_uploads.append(upload)

    @property
    def has_first_attempt(self) -> bool:
        return self._second_attempt is None or self._late.accepts(self.first_late_days or 0)

    @property
    def has_second_attempt(self) -> bool:
        return self.first_index < len(self.uploads) - 1 or not self.has_first_attempt

    @property
    def accepted_index(self) -> int | None:
        """The index of the second attempt's last accepted upload, if a later one is too late."""
        for index in reversed(range(self.first_index + self.has_first_attempt, len(self.uploads))):
            if self._late.accepts(self.count_second_late_days(index) or 0):
                return index if index < len(self.uploads) - 1 else None
        return None

    def list_attempts(self, last_index: int) -> list[Attempt]:
        """Return the attempts of the uploads up to `last_index`, for `merge_attempts`."""
        uploads = self.uploads[: last_index + 1]
        return [upload.attempt.model_copy(update={"position": "latest"}) for upload in uploads]

    @property
    def first_late_days(self) -> int | None:
        """The late days of the first attempt, or `None` if they are unknown."""
        return self._count_late_days(self.uploads[self.first_index], self.due)

    @property
    def second_late_days(self) -> int | None:
        """The late days of the second attempt, or `None` if they are unknown."""
        return self.count_second_late_days(-1)

    def count_second_late_days(self, index: int) -> int | None:
        """Return the late days of the upload at `index` as a second attempt, if they are known."""
        if self._second_attempt is None:
            return self._count_late_days(self.uploads[index], self.due)
        if self._second_attempt.due is None:
            return 0
        due = max(filter(None, [self._second_attempt.due, self.due]))
        return self._count_late_days(self.uploads[index], due)

    def describe_lateness(self) -> str:
        """Return the column `late` of grades.csv, such as "late: 2027-03-02 10:00 CET", or ""."""
        text = self._describe_upload(self.uploads[self.first_index], self.first_late_days)
        if not self.has_second_attempt:
            return text
        text = text if self.has_first_attempt else ""
        if not (second_text := self._describe_upload(self.uploads[-1], self.second_late_days)):
            return text
        return "; ".join(filter(None, [text, f"second attempt {second_text}"]))

    def _describe_upload(self, upload: Upload, late_days: int | None) -> str:
        if late_days is None:
            return "late" if upload.marked_late else ""
        status = "late" if late_days else "on time"
        if upload.time:
            return f"{status}: {format_time(upload.time)}"
        return "" if upload.marked_late is None else status

    def _count_late_days(self, upload: Upload, due: datetime | None) -> int | None:
        if upload.marked_late is False:
            return 0
        if upload.time is None or due is None:
            return None
        return count_late_days(upload.time, due, self._late.grace_minutes)

    def _is_first_attempt(self, upload: Upload, previous: Upload) -> bool | None:
        """Return whether `upload` precedes the deadline, or `None` if that is unknown."""
        if self.due is None:
            return False
        if upload.time and not count_late_days(upload.time, self.due, self._late.grace_minutes):
            return True
        if previous.attempt.time > self.due:  # a download after the deadline did not have `upload`
            return False
        if upload.time:
            return upload.marked_late is False
        if upload.marked_late is None or (upload.marked_late and self.has_extension):
            return None
        return not upload.marked_late
