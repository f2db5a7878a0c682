"""The interface between the grader and one learning management system (LMS)."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from autograder.grading.results import Identity
from autograder.lms.download import Download
from autograder.lms.entries import ArchiveEntry
from autograder.lms.names import LMSUser, is_compatible_name, is_same_label, normalize_id
from autograder.lms.table import Row, Table, get_cell
from autograder.storage.file_names import sanitize_file_name
from common.errors import KitError

LOGIN_HEADERS = ("username", "sis login id", "student id", "email", "email address")
"""The headers of the columns whose values identify a user in a groups file or a partner list."""


class GradeScale(NamedTuple):
    """The values that one column of a gradebook accepts."""

    total: str = ""
    """The maximum score as the file writes it, such as "100,00". Empty if it is not stated."""
    fail_and_pass: tuple[str, str] | None = None
    """The cell values for a fail and for a pass. If `None`, they are 0 and `total`."""
    rejection_reason: str = ""
    """The reason why the column accepts no points, or "" if it accepts them.

    The text completes the sentence "Column X ...", for example "is pass or fail".
    """


class LMSAdapter:
    """Describes one LMS: its download of submissions, its gradebook and its feedback upload.

    To add an LMS, create `adapters/NAME.py` with a subclass, and assign an instance to the
    module's `ADAPTER`. Nothing else has to be registered: `--layout NAME` selects the adapter,
    and `--layout auto` tries it. A subclass must set `title` and implement `parse_download`. The
    other defaults suit a CSV gradebook whose ids are the download's student ids.
    `adapters/devilry.py` is a short example. The base class itself serves plain directories.

    The methods are called in this order:

    1. To read a download: `parse_download`, then `matches_download`.
    2. To read a gradebook: `find_id_column`, then `parse_user` for each row.
    3. To decide who gets each grade: `match_owners` (`get_submitters` if there is no gradebook),
       then `is_from_group`.
    4. To export: `read_scale`, `select_upload_rows` and `build_feedback_files`.

    One instance serves every class, so it must keep no state. A method reports invalid input with
    `KitError`. If the owner of a submission is uncertain, match no user: the export lists
    unmatched submissions, but a wrong match puts a grade in another student's row.

    Write headers and `blank_values` in lower case, as `normalize_text` returns them.
    """

    title = "plain folders"
    """The name of the LMS in messages."""
    has_ambiguous_names = False
    """True if unrelated paths can match this LMS's format. Layout detection then tries it last."""
    id_headers: Sequence[str] = ("username", "sis login id", "student", "id", "identifier")
    """The candidate headers of the gradebook's id column. They also identify the header row."""
    name_headers: Sequence[Sequence[str]] = (
        ("full name",),
        ("first name", "last name"),
        ("name",),
        ("student",),
    )
    """Alternative lists of headers whose cells, joined, form a user's name, the preferred first."""
    group_headers: Sequence[str] = ("group",)
    """The headers that the gradebook's group column may have. Empty if there is no such column."""
    grade_header = "Grade"
    """The column to fill if neither `--column` nor `course.toml` names one."""
    title_suffix_pattern = r" ?[(\[|]"
    """A regular expression for the start of the suffix after an assignment's name in a header.

    It is matched against lower-case headers. The default accepts "Lab (123)" and "Lab [...] |123".
    """
    blank_values: Collection[str] = ("", "-")
    """The cell values that mean "no score yet". The export replaces them without `--overwrite`."""
    mismatch_hint = "Is it this course's export?"
    """The hint in the error message for a gradebook in which no row matches any submission."""
    zero_warning = ""
    """The heading for the list of users with a grade of 0, or "" if the LMS always imports a 0."""
    upload_steps: Sequence[str] = ()
    """The instructions that `gailkit export` prints for the upload, in the required order."""

    def parse_download(self, entries: Sequence[ArchiveEntry]) -> Download:
        """Return `entries`, which are the files of a download, grouped by student.

        For each entry, call `Download.assign_entry` with:

        - an `Identity` whose `student` is the id in the entry's path, and whose `layout` is the
          name of the adapter's module. Set `name`, `submitted`, `marked_late`, `upload_id` and
          `feedback_name` if the download shows them;
        - a copy of the entry (`dataclasses.replace`) whose `path` lacks the part that identifies
          the student. If there are several attempts, give later ones a higher `recency`.

        Append the path of every other entry to `Download.unassigned`. Layout detection passes
        every download to every adapter, so paths in an unknown format must not raise an error.
        """
        raise NotImplementedError

    def matches_download(self, download: Download) -> bool:
        """Return whether `download`, the result of `parse_download`, comes from this LMS.

        Only `--layout auto` calls this. Override it if one matching path can be a false positive.
        """
        return bool(download.submissions)

    def get_upload_time(self, path: str) -> datetime | None:
        """Return when a file was uploaded, given the `path` that `parse_download` assigned to it.

        Override this if one download can hold several uploads of a student.
        """
        return None

    def find_id_column(self, table: Table, students: Collection[str]) -> int:
        """Return the index of the column of the gradebook `table` that identifies its users.

        `students` has the ids of the download's submitters. The default selects the column that
        contains the most of these ids. It considers the `id_headers` columns, or all columns if
        `table` has none of `id_headers`.
        """
        student_ids = set(map(normalize_id, students))
        columns = table.find_columns(self.id_headers) or range(len(table.headers))
        matches = {column: self._locate_ids(table, column, student_ids) for column in columns}
        best_column = max(matches, key=lambda column: len(matches[column]))
        best_matches = matches[best_column]
        for column, column_matches in matches.items():
            if len(column_matches) == len(best_matches) and column_matches != best_matches:
                raise KitError(
                    f"In {table.path}, both '{table.titles[best_column]}' and "
                    f"'{table.titles[column]}' may contain the student ids. "
                    "Remove the column that does not."
                )
        return best_column

    def _locate_ids(self, table: Table, column: int, student_ids: set[str]) -> dict[str, int]:
        """Return the row index of each of `student_ids` in `column`, keyed by student id."""
        row_ids = (self.get_row_id(row, column) for row in table.body)
        return {row_id: index for index, row_id in enumerate(row_ids) if row_id in student_ids}

    def get_row_id(self, row: Row, column: int) -> str:
        """Return the normalized id in `column` of the gradebook `row`, or "" if there is none.

        Override this if the gradebook adds text to the download's ids, as in "Participant 123".
        """
        return normalize_id(get_cell(row, column))

    def parse_user(self, table: Table, row: Row, id_column: int) -> LMSUser:
        """Return the user that `row` describes. `id_column` is the result of `find_id_column`.

        Return an empty `id` for a row that describes no user, such as a row of totals. Set
        `is_test` for the LMS's test account, so that it is not listed as a student without a
        submission.
        """
        name_columns: list[int] = []
        for headers in self.name_headers:
            columns = table.find_columns(headers)
            if columns and id_column not in columns:
                name_columns = columns
                break
        login_columns = table.find_columns([*self.id_headers, *LOGIN_HEADERS])
        logins = (self.get_row_id(row, column) for column in login_columns)
        return LMSUser(
            id=self.get_row_id(row, id_column),
            name=" ".join(get_cell(row, column) for column in name_columns).strip(),
            logins=tuple(filter(None, logins)),
            group=table.get_value(row, self.group_headers),
        )

    def match_owners(
        self, identities: Sequence[Identity], users: Sequence[LMSUser]
    ) -> dict[str, list[LMSUser]]:
        """Return the `users` who own each submission, keyed by `Identity.student`.

        Every one of `identities` must have a key, with an empty list if no user matches. The
        default looks up the ids from `get_submitters`, and checks each user with `matches_user`.
        Override it if the download and the gradebook share no id.
        """
        users_by_id = {user.id: user for user in users}
        owners = {}
        for identity in identities:
            submitter_ids = (submitter.id for submitter in self.get_submitters(identity))
            candidates = filter(None, map(users_by_id.get, submitter_ids))
            owners[identity.student] = [
                user for user in candidates if self.matches_user(identity, user)
            ]
        return owners

    def get_submitters(self, identity: Identity) -> list[LMSUser]:
        """Return the submitters that `identity` names, with normalized ids, without a gradebook.

        Override this if `identity.student` can list several users.
        """
        return [LMSUser(id=normalize_id(identity.student), name=identity.name)]

    def join_submitters(self, submitters: Sequence[LMSUser]) -> tuple[str, str]:
        """Return the id and the name of a submission of `submitters`: `get_submitters` in reverse.

        Override this together with `get_submitters`.
        """
        return submitters[0].id, submitters[0].name

    def matches_user(self, identity: Identity, user: LMSUser) -> bool:
        """Return whether `user`, whose id matches `identity`, also has a matching name."""
        return is_compatible_name(user.name, identity.name)

    def is_from_group(self, identity: Identity, label: str, members: Sequence[LMSUser]) -> bool:
        """Return whether the submission with `identity` belongs to the group named `label`.

        This is called for each group whose normalized `label` has the letters and digits of the
        submission's name. If exactly one group matches, its `members` can get the grade.
        """
        return is_same_label(label, identity.name or identity.student)

    def read_scale(self, table: Table, column: int) -> GradeScale | None:
        """Return the values that `column` of the gradebook `table` accepts.

        Return `GradeScale()` if `table` does not state the scale; `--out-of` is then required. The
        default, `None`, means that the adapter has no gradebook format of its own. Every other
        adapter is then tried, so an override must also accept another LMS's `table`.
        """
        return None

    def select_upload_rows(
        self, table: Table, column: int, filled_rows: Sequence[Row]
    ) -> list[Row]:
        """Return the rows of the CSV file to upload, including its header.

        `filled_rows` are the rows of `table` that now have their grade in `column`. The default
        is the whole table. Override it if the LMS would overwrite newer grades with stale cells.
        """
        return table.rows

    def build_feedback_files(
        self, identity: Identity, users: Sequence[LMSUser], page: bytes
    ) -> dict[str, bytes]:
        """Return the contents of one submission's files in `feedback.zip`, keyed by archive path.

        `page` is the feedback as HTML; `FEEDBACK_CONVERTERS` gives other formats. `users` has the
        grade's recipients, and is empty if there is no gradebook. Return no files if the LMS cannot
        import this feedback in bulk; the export then lists it for a manual upload.
        """
        default_path = f"{sanitize_file_name(identity.student)}/feedback.html"
        return {identity.feedback_name or default_path: page}
