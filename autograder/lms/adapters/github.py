"""The adapter for cloned repositories, with the CSV files of GitHub Classroom or Classroom 50.

It follows public samples of the former, and `cli/gh-teacher` in foundation50/classroom50.
"""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from autograder.grading.results import Identity
from autograder.lms.adapter import GradeScale, LMSAdapter
from autograder.lms.download import Download, Submission
from autograder.lms.entries import ArchiveEntry
from autograder.lms.names import LMSUser, normalize_id, split_words
from autograder.lms.table import Row, Table, parse_possible_numbers
from common.errors import KitError

REPOSITORY_LOGIN_PREFIX = "repository "
"""The prefix that marks an item of `LMSUser.logins` as the name of the user's repository."""

SCORES_FILE = "scores.csv"
"""The file that Classroom 50 writes beside the clones."""


class GitHubClassroom(LMSAdapter):
    title = "GitHub"
    has_ambiguous_names = True
    id_headers = ("github_username", "username")
    name_headers = (("roster_identifier",), ("identifier",), ("name",), ("first_name", "last_name"))
    group_headers = ("group_name",)
    grade_header = "points_awarded"
    upload_steps = ("GitHub imports no grades. feedback.zip has a directory for each repository.",)

    def parse_download(self, entries: Sequence[ArchiveEntry]) -> Download:
        """Group `entries` by repository.

        The student id is the whole name ASSIGNMENT-LOGIN, since both parts may contain hyphens.
        """
        download = Download()
        for entry in entries:
            repository, _, path = entry.path.partition("/")
            if path:
                identity = Identity(student=repository, layout="github")
                download.assign_entry(identity, replace(entry, path=path))
            elif entry.path != SCORES_FILE:
                download.unassigned.append(entry.path)
        return download

    def matches_download(self, download: Download) -> bool:
        """Return whether `download` has several Git clones with a common prefix ASSIGNMENT-."""
        submissions = download.submissions
        common_prefix = os.path.commonprefix(list(submissions))  # noqa: RUF071
        are_clones = all(map(_is_clone, submissions.values()))
        return len(submissions) > 1 and are_clones and "-" in common_prefix

    def find_id_column(self, table: Table, students: Collection[str]) -> int:
        columns = table.find_columns(self.id_headers)
        if not columns:
            raise KitError(
                f"{table.path} has no column github_username or username. If its ids are the "
                "directory names, grade with --layout folders."
            )
        return columns[0]

    def parse_user(self, table: Table, row: Row, id_column: int) -> LMSUser:
        user = super().parse_user(table, row, id_column)
        repository = normalize_id(table.get_value(row, ["student_repository_name"]))
        logins = (REPOSITORY_LOGIN_PREFIX + repository,) if repository else ()
        is_staff = normalize_id(table.get_value(row, ["role"])) not in ("", "student")
        return user.model_copy(update={"logins": logins, "is_test": is_staff})

    def match_owners(
        self, identities: Sequence[Identity], users: Sequence[LMSUser]
    ) -> dict[str, list[LMSUser]]:
        """Match `identities` to `users` by repository name.

        GitHub's grades file states each user's repository. Its roster file does not, so the name
        is then derived from the assignment's prefix.
        """
        repositories = [normalize_id(identity.student) for identity in identities]
        prefix = _infer_assignment_prefix(repositories, users)
        users_by_repository = defaultdict[str, list[LMSUser]](list)
        for user in users:
            for login in user.logins:
                users_by_repository[login.removeprefix(REPOSITORY_LOGIN_PREFIX)].append(user)
            if not user.logins and prefix is not None:
                users_by_repository[prefix + _get_repository_suffix(user)].append(user)
        return {
            identity.student: users_by_repository[repository]
            for identity, repository in zip(identities, repositories, strict=True)
        }

    def is_from_group(self, identity: Identity, label: str, members: Sequence[LMSUser]) -> bool:
        """Return false, since `match_owners` already matches all members of a group."""
        return False

    def read_scale(self, table: Table, column: int) -> GradeScale:
        """Read the maximum score from the column `points_available`.

        A value of 0, which GitHub writes if its own autograding is off, is ignored.
        """
        cells = {table.get_value(row, ["points_available"]) for row in table.body}
        totals = [cell for cell in cells if parse_possible_numbers(cell) - {0}]
        return GradeScale(totals[0] if len(totals) == 1 else "")


def _is_clone(submission: Submission) -> bool:
    return any(entry.path.startswith((".git/", ".github/")) for entry in submission.entries)


def _get_repository_suffix(user: LMSUser) -> str:
    """Return the part after ASSIGNMENT- in the name of the user's repository."""
    return "-".join(split_words(user.group)) or user.id


def _infer_assignment_prefix(repositories: Sequence[str], users: Sequence[LMSUser]) -> str | None:
    """Return the prefix that most often precedes a user's suffix in `repositories`.

    Return `None` if there is no such prefix, or if two are equally frequent.
    """
    suffixes = set(map(_get_repository_suffix, users))
    prefix_counts = Counter(
        repository[:index]
        for repository in repositories
        for index in range(len(repository))
        if repository[index - 1] == "-" and repository[index:] in suffixes
    )
    max_count = max(prefix_counts.values(), default=0)
    prefixes = [prefix for prefix, count in prefix_counts.items() if count == max_count]
    return prefixes[0] if len(prefixes) == 1 else None


ADAPTER = GitHubClassroom()
