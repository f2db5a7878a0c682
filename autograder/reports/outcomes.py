"""Lists the final grade of each user of the LMS, and the users without a submission."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from autograder.gradebook.scores import ScoreSheet
from autograder.grading.bundle import ReleaseBundle
from autograder.grading.results import format_score
from autograder.lms.gradebook import StudentGrade
from autograder.lms.names import LMSUser
from autograder.lms.roster import Recipients
from autograder.lms.table import escape_formula, format_csv


def find_missing_students(
    roster: Sequence[LMSUser] | None, recipients: Recipients
) -> list[LMSUser]:
    """Return the users in `roster` who are not in `recipients`, excluding test accounts."""
    submissions_by_user = recipients.get_submissions_by_user()
    return [user for user in roster or [] if user not in submissions_by_user and not user.is_test]


def compute_outcomes(sheet: ScoreSheet) -> tuple[dict[LMSUser, StudentGrade], list[str]]:
    """Return the final grades keyed by user, and a list of conflict messages.

    A user who receives different grades from several submissions has a message and no grade.
    """
    outcomes = {}
    conflicts = []
    for user, students in sheet.recipients.get_submissions_by_user().items():
        scores = [sheet.get_personal_score(student, user) for student in students]
        candidates = {(score.value, not score.unmet_minimums) for score in scores}
        if len(candidates) > 1:
            conflicts.append(f"{user}: {' and '.join(students)}")
            continue
        value, has_passed = candidates.pop()
        if value is not None:
            outcomes[user] = StudentGrade(value, has_passed)
    return outcomes, conflicts


def format_results_csv(
    outcomes: Mapping[LMSUser, StudentGrade], recipients: Recipients, bundle: ReleaseBundle
) -> bytes:
    submissions_by_user = recipients.get_submissions_by_user()
    rows = [["student", "name", "hand_in", "score", "result"]]
    for user, (score, has_passed) in outcomes.items():
        identity_cells = map(escape_formula, (user.id, user.name, submissions_by_user[user][0]))
        result = "pass" if has_passed else "fail"
        rows.append([*identity_cells, format_score(score), result if bundle.has_pass_rule else ""])
    return format_csv(rows)
