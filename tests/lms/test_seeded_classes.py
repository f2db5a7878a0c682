"""Exports random classes for every LMS, with the features that could put a grade in a wrong row.

The classes have groups, duplicate names, colliding ids, repeated attempts and three languages.
Each submission's file contains its score, so the expected row is known without any grading.
"""

import random
import re
from dataclasses import dataclass
from typing import NamedTuple

import yaml

from autograder.lms import get_adapter, load_adapters
from autograder.lms.gradebook import FillOptions, GradebookExport, StudentGrade
from autograder.lms.roster import get_recipients, read_groups
from autograder.lms.unpacking import unpack_entries
from autograder.reports.outcomes import find_missing_students
from tests.lms.conftest import encode_csv, get_latest_path, parse_download_files

CLASS_COUNT = 588
FIRST_NAMES = ["Ada", "Bjørn", "Zoë Marie", "Li", "Jean-Luc"]
LAST_NAMES = ["Lind", "Ås", "O'Neil", "Li", "van Dijk", "Müller"]
ID_RANGE = range(100, 130)
"""The range of both user ids and submission ids. It is small, so that the two kinds collide."""
LAYOUTS_WITHOUT_GROUPS = ("canvas", "blackboard", "brightspace")
"""The LMS layouts for which only a groups file identifies the members of a group."""


class Locale(NamedTuple):
    """The texts that depend on the language of the LMS."""

    moodle_headers: tuple[str, str, str, str, str]
    participant: str
    points_possible: str
    blackboard_headers: tuple[str, str, str]
    blackboard_total: str
    total: str
    attempt_times: tuple[str, str]


LOCALES = [
    Locale(
        moodle_headers=("Identifier", "Full name", "Group", "Grade", "Maximum grade"),
        participant="Participant",
        points_possible="Points Possible",
        blackboard_headers=("Last Name", "First Name", "Username"),
        blackboard_total="Total Pts: 100 Score",
        total="100.00",
        attempt_times=("Feb 28, 2027 926 PM", "Mar 1, 2027 1102 AM"),
    ),
    Locale(
        moodle_headers=("Identifikator", "Fullt navn", "Gruppe", "Karakter", "Maksimal karakter"),
        participant="Deltaker",
        points_possible="Mulige poeng",
        blackboard_headers=("Etternavn", "Fornavn", "Brukernavn"),
        blackboard_total="Poeng totalt: 100 Poengsum",
        total="100,00",
        attempt_times=("28 februar 2027 2126", "1 mars 2027 1102"),
    ),
    Locale(
        moodle_headers=("ID", "Vollständiger Name", "Gruppe", "Bewertung", "Bestwertung"),
        participant="Teilnehmer/in",
        points_possible="Mögliche Punkte",
        blackboard_headers=("Nachname", "Vorname", "Benutzername"),
        blackboard_total="Gesamtpunkte: 100 Punktzahl",
        total="100,00",
        attempt_times=("28. Februar 2027 2126", "1. März 2027 1102"),
    ),
]


@dataclass
class Student:
    id: int
    first_name: str
    last_name: str
    login: str
    group: str = ""
    score: int | None = None
    """The expected score, or `None` if the student has no submission."""

    @property
    def name(self):
        return f"{self.first_name} {self.last_name}"


class GeneratedGradebook(NamedTuple):
    rows: list[list]
    column_title: str = "Lab"
    column_index: int = 3


def generate_attempt_paths(layout, team, submission_id, locale, rng):
    """Return the download paths of the files of an earlier attempt and the final attempt of `team`.

    The first path is `None` if downloads in `layout` contain no earlier attempts.
    """
    sender = rng.choice(team)
    is_late = rng.random() < 0.3
    group = sender.group
    if layout == "canvas":
        name = re.sub(r"\W", "", (group or sender.last_name + sender.first_name).lower())
        prefix = f"{name}_LATE_{sender.id}" if is_late else f"{name}_{sender.id}"
        attachment_id = 9000 + 2 * submission_id
        return f"{prefix}_{attachment_id}_a.md", f"{prefix}_{attachment_id + 1}_a-1.md"
    if layout == "moodle":
        prefix = f"{group}_{submission_id}" if group else f"{sender.name}_{sender.id}"
        return None, f"{prefix}_assignsubmission_file/a.md"
    if layout == "blackboard":
        prefix = f"Lab_1_{group or sender.login}_attempt"
        return f"{prefix}_2027-03-01-10-00-00_a.md", f"{prefix}_2027-03-02-10-00-00_a.md"
    if layout == "brightspace":
        name = f"{group} - {sender.name}" if group else sender.name
        return tuple(f"{submission_id}-77 - {name} - {time}/a.md" for time in locale.attempt_times)
    if layout == "devilry":
        logins = ", ".join(student.login for student in team)
        directory = f"{logins}/deadline-2027-03-01-2359"
        final_name = "after_deadline_not_part_of_delivery/a.md" if is_late else "a.md"
        return f"{directory}/old_duplicates/a.md", f"{directory}/{final_name}"
    if layout == "gradescope":
        return None, f"submission_{submission_id}/a.md"
    assert layout == "github", f"This test has no file names for the layout {layout}."
    repository_suffix = re.sub(r"[ _]", "-", group.lower()) or sender.login
    return None, f"lab-1-{repository_suffix}/a.md"


def build_gradebook(layout, students, locale):
    """Return the gradebook that the LMS exports for `students`, with an empty grade column."""
    if layout == "canvas":
        rows = [
            ["Student", "ID", "SIS User ID", "Lab (5)"],
            [f"  {locale.points_possible}", "", "", locale.total],
        ]
        for student in students:
            name = f"{student.last_name}, {student.first_name}"
            rows.append([name, student.id, student.id + 1, ""])
        return GeneratedGradebook(rows)
    if layout == "moodle":
        header = list(locale.moodle_headers)
        if not any(student.group for student in students):
            header[2] = "Status"
        rows = [
            [f"{locale.participant} {student.id}", student.name, student.group, "", locale.total]
            for student in students
        ]
        return GeneratedGradebook([header, *rows], column_title=header[3])
    if layout == "blackboard":
        header = [*locale.blackboard_headers, f"Lab [{locale.blackboard_total}] |5"]
        rows = [[student.last_name, student.first_name, student.login, ""] for student in students]
        return GeneratedGradebook([header, *rows])
    if layout == "brightspace":
        grade_header = "Lab Points Grade <Numeric MaxPoints:100>"
        header = ["OrgDefinedId", "Username", "Last Name", "First Name", grade_header]
        rows = [
            [f"#{student.id}", f"#{student.login}", student.last_name, student.first_name, ""]
            for student in students
        ]
        return GeneratedGradebook([header, *rows], column_index=4)
    if layout == "gradescope":
        rows = [
            [student.name, student.id, f"{student.login}@example.edu", ""] for student in students
        ]
        return GeneratedGradebook([["Name", "SID", "Email", "Lab"], *rows])
    if layout == "devilry":
        rows = [[student.name, student.login, ""] for student in students]
        return GeneratedGradebook([["Name", "Username", "Lab"], *rows], column_index=2)
    assert layout == "github", f"This test has no gradebook for the layout {layout}."
    rows = [[student.name, student.login, student.group, ""] for student in students]
    return GeneratedGradebook([["identifier", "github_username", "group_name", "Lab"], *rows])


def generate_students(layout, student_count, rng):
    user_ids = rng.sample(ID_RANGE, student_count)
    login_prefixes = ["ab", "x-ab", "c" if layout == "github" else "ab_c"]
    logins = [f"{rng.choice(login_prefixes)}{user_id}" for user_id in user_ids]
    return [
        Student(user_id, rng.choice(FIRST_NAMES), rng.choice(LAST_NAMES), login)
        for user_id, login in zip(user_ids, logins, strict=True)
    ]


def generate_class(layout, locale, rng):
    """Return the students of a random class, and the files of their download in random order."""
    student_count = rng.randint(6, 24)
    team_size = rng.choice([1, 1, 2, 3])
    students = generate_students(layout, student_count, rng)
    teams = [students[start : start + team_size] for start in range(0, student_count, team_size)]
    label_template = rng.choice(["Team {}", "team_{}", "Gruppe {}"])
    submission_ids = rng.sample(ID_RANGE, len(teams))
    files = {}
    metadata = {}
    for score, (team, submission_id) in enumerate(zip(teams, submission_ids, strict=True), start=1):
        has_submitted = score <= 2 or rng.random() < 0.85
        for student in team:
            student.group = label_template.format(score) if team_size > 1 else ""
            student.score = score if has_submitted else None
        earlier_path, final_path = generate_attempt_paths(layout, team, submission_id, locale, rng)
        if not has_submitted:
            continue
        files[final_path] = str(score).encode()
        if earlier_path and rng.random() < 0.4:
            files[earlier_path] = b"99"
        if layout == "github":
            files[final_path.replace("a.md", ".git/HEAD")] = b""
        if layout == "gradescope":
            submitters = [{":name": student.name, ":sid": student.id} for student in team]
            metadata[f"submission_{submission_id}"] = {":submitters": submitters}
            files["submission_metadata.yml"] = yaml.safe_dump(metadata).encode()
        if layout == "blackboard":
            sender = team[0].group or f"{team[0].name} ({team[0].login})"
            files[final_path.replace("_a.md", ".txt")] = f"Name: {sender}\n".encode()
    return students, dict(rng.sample(sorted(files.items()), len(files)))


def load_group_members(path, layout, students):
    """Write a groups file for `students` to `path`, and return its parsed rows."""
    rows = [
        [student.group, student.id if layout == "canvas" else student.login] for student in students
    ]
    path.write_bytes(encode_csv([["group", "student"], *rows]))
    return read_groups(path)


def export_scores(layout, submissions, gradebook_path, column_title, members):
    """Fill `column_title` with the score that each submission's latest file contains.

    Return the filled `GradebookExport` and the `Recipients`.
    """
    adapter = get_adapter(layout)
    identities = [submission.identity for submission in submissions.values()]
    submitter_ids = [
        user.id for identity in identities for user in adapter.get_submitters(identity)
    ]
    gradebook = GradebookExport(gradebook_path, adapter, submitter_ids)
    recipients = get_recipients(adapter, identities, list(gradebook.rows), members)
    grades = {}
    for user, (student_id,) in recipients.get_submissions_by_user().items():
        submission = submissions[student_id]
        score_text = unpack_entries(submission.entries).files[get_latest_path(submission)]
        grades[user] = StudentGrade(int(score_text), has_passed=True)
    gradebook.fill_column(grades, FillOptions(column_title, max_score=100, stated_total=100))
    return gradebook, recipients


def has_duplicate_name(student, students):
    names = [sorted(classmate.name.split()) for classmate in students]
    return names.count(sorted(student.name.split())) > 1


def test_export_never_fills_wrong_row(tmp_path):
    layouts = list(load_adapters())
    gradebook_path = tmp_path / "gradebook.csv"
    for seed in range(CLASS_COUNT):
        rng = random.Random(seed)
        layout = layouts[seed % len(layouts)]
        locale = rng.choice(LOCALES)
        students, files = generate_class(layout, locale, rng)
        rows, column_title, column_index = build_gradebook(layout, students, locale)
        gradebook_path.write_bytes(encode_csv(rows, separator=rng.choice(",;\t")))
        has_groups = bool(students[0].group)
        members = []
        if has_groups and layout in LAYOUTS_WITHOUT_GROUPS and rng.random() < 0.8:
            members = load_group_members(tmp_path / "groups.csv", layout, students)

        submissions = parse_download_files(files).submissions
        assert {submission.identity.layout for submission in submissions.values()} == {layout}, seed
        gradebook, recipients = export_scores(
            layout, submissions, gradebook_path, column_title, members
        )

        missing_users = find_missing_students(list(gradebook.rows), recipients)
        for student, (user, row) in zip(students, gradebook.rows.items(), strict=True):
            cell = row[column_index]
            assert cell in ("", str(student.score)), seed
            assert bool(cell) != (user in missing_users), seed
            if student.score and not cell:
                # A score may be omitted only if its owner cannot be determined.
                assert layout in LAYOUTS_WITHOUT_GROUPS, seed
                if has_groups:
                    assert not members, seed
                else:
                    assert layout == "brightspace", seed
                    assert has_duplicate_name(student, students), seed
                assert [] in recipients.by_submission.values(), seed
