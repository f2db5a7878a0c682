"""A small assignment of one written task, whose answers state the points that they deserve."""

import csv
import re
from contextlib import closing
from datetime import datetime, timezone

import pytest

from autograder.gradebook.gradebook import Gradebook
from autograder.reports.review import list_review_items
from gailkit.sources.course import Course
from tests.gradebook.conftest import build_course_bundle
from tests.support.classroom import WHY_IMITATE_TASK, GradingHarness, make_answer_files

MAX_SCORE = 200
DUE = "2026-03-27 23:59"
"""The deadline, two days before daylight saving time starts in Oslo."""


@pytest.fixture(scope="session")
def small_bundle():
    course = Course(
        solved=["discriminator_targets", "discriminator_loss", "imitation_reward"],
        drop=["line_numbers", "explain_targets", "guided_cost_learning", "learning_curve"],
        points={WHY_IMITATE_TASK: MAX_SCORE},
    )
    return build_course_bundle(course)


class TermHarness(GradingHarness):
    def write_course(self, tables="", *, due=DUE, zone="Europe/Oslo"):
        (self.directory / "course.toml").write_text(f'due = {due}\ntime_zone = "{zone}"\n{tables}')

    def write_csv(self, name, *rows):
        path = self.directory / name
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        return path

    def mark_all_answers(self):
        """Give each answer, including those of first attempts, the points that it states."""
        with closing(Gradebook(self.output_directory)) as gradebook:
            grades = gradebook.list_submission_grades()
            task_grades = [grade.task_grades[WHY_IMITATE_TASK] for grade in grades]
            for item in list_review_items(gradebook):
                task_grades += [grade for grade in item.task_grades if grade.is_earlier_attempt]
        for task_grade in task_grades:
            if not task_grade.state.is_final:
                points = float(re.search(r"Worth ([\d.]+)", task_grade.auto_result.answer)[1])
                self.save_manual_grade(task_grade, points=points)

    def export_scores(self, **options):
        self.mark_all_answers()
        return {student: row["score"] for student, row in self.run_export(**options).items()}

    def get_result_id(self, student):
        return self.get_task_grade(student).result_row.id


@pytest.fixture
def classroom(small_bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with TermHarness(small_bundle, tmp_path) as harness:
        yield harness


def make_answer(points, text=""):
    return make_answer_files(f"Worth {points} points. {text}")


def make_timed_files(points, time):
    """Return an answer in nbgrader's layout, submitted at the ISO 8601 `time`."""
    utc_time = datetime.fromisoformat(time).astimezone(timezone.utc)
    files = make_answer(points) | {"timestamp.txt": f"{utc_time:%Y-%m-%d %H:%M:%S} UTC".encode()}
    return {f"gail/{name}": data for name, data in files.items()}


def read_feedback_score(page):
    """Return the score in the heading of a feedback page, after checking the sum below it."""
    score = float(re.search(r"([\d.]+) points of", page)[1])
    if sum_table := re.search(r'(?s)<table class="sum">.*?</table>', page):
        *terms, total = map(float, re.findall(r'"number">(?:<b>)?([-+\d.]+)', sum_table[0]))
        assert round(sum(terms), 2) == total == score
    return score
