"""Tests concurrent grading by three browsers, two workbooks and a regrade, under process kills."""

import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event
from typing import NamedTuple

import pytest

from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.grades import GradeState
from tests.gradebook.conftest import fill_workbook
from tests.support.browser import launch_chromium, open_page, press_keys_and_wait
from tests.support.classroom import EXPLAIN_TARGETS_TASK, WHY_IMITATE_TASK, make_answer_files

KILL_ROUND_COUNT = 10
"""The number of rounds, each of which kills both the marking server and the grader process."""
MARKERS = ("kim", "lee", "max")
WORKBOOK_NAMES = ("a.xlsx", "b.xlsx")
STUDENTS = [f"s{index}" for index in range(150)]
RUBRIC_SHORTCUTS = [("1", 3), ("2", 3), ("3", 2), ("4", 2)]
"""The keyboard shortcut and the points of each rubric row."""


class BrowserGrade(NamedTuple):
    marker: str
    answer: str
    points: float


def grade_in_browser(marker, link, ready_markers, stop_event):
    """Grade answers until `stop_event` is set, and return the grades that the page acknowledged."""
    rng = random.Random(marker)
    grades = []
    with launch_chromium() as browser:
        page = open_page(browser, f"{link}task/{WHY_IMITATE_TASK}")
        page.wait_for_selector(".work")
        ready_markers.append(marker)
        while not stop_event.is_set() and page.query_selector(".work"):
            points_by_key = dict(rng.sample(RUBRIC_SHORTCUTS, rng.randint(1, 4)))
            answer = page.inner_text(".work").strip()
            press_keys_and_wait(page, *points_by_key, "Enter")
            grades.append(BrowserGrade(marker, answer, sum(points_by_key.values())))
            time.sleep(rng.uniform(0, 0.6))
    return grades


def run_kill_rounds(classroom, server, download):
    """In each round, edit a workbook, start the grader, and kill it and `server` at random times.

    Return the points that were entered in the workbooks, keyed by student id.
    """
    rng = random.Random(0)
    command = [sys.executable, "-m", "gailkit", "grade", download, "--workers", "1"]
    command += ["--out", classroom.output_directory]
    workbook_points = {}
    for round_index, student in enumerate(STUDENTS[:KILL_ROUND_COUNT]):
        workbook_name = WORKBOOK_NAMES[round_index % 2]
        workbook_points[student] = rng.randint(0, 12)
        cells = {(student, EXPLAIN_TARGETS_TASK, "points"): workbook_points[student]}
        fill_workbook(classroom.directory, cells, workbook_name)
        shutil.copy(classroom.directory / workbook_name, classroom.output_directory / workbook_name)
        options = ["--no-curves"] if round_index % 2 else []  # so the grader always has work
        grader = subprocess.Popen(command + options, stdout=subprocess.DEVNULL)
        time.sleep(rng.uniform(0.5, 6))
        server.kill()
        time.sleep(rng.uniform(0, 2))
        grader.kill()
        grader.wait()
        server.start()
    return workbook_points


def list_stored_grades(task_grade):
    return [
        BrowserGrade(
            marker=event.action.marker,
            answer=event.seen_result.task_results[WHY_IMITATE_TASK].answer,
            points=task_grade.compute_points(event),
        )
        for event in task_grade.events
        if not event.grade.is_draft
    ]


@pytest.mark.slow
@pytest.mark.usefixtures("browser")
def test_acknowledged_grades_survive_process_kills(classroom, start_server):
    classroom.run_grade(
        {name: make_answer_files(f"{name} first", f"{name} explains") for name in STUDENTS}
    )
    resubmissions = {student: make_answer_files(f"{student} second") for student in STUDENTS[::2]}
    download = classroom.create_download(resubmissions)
    for workbook_name in WORKBOOK_NAMES:
        shutil.copy(classroom.output_directory / "marks.xlsx", classroom.directory / workbook_name)
    server = start_server(*MARKERS)
    ready_markers = []
    stop_event = Event()

    with ThreadPoolExecutor() as executor:
        futures = [
            executor.submit(grade_in_browser, marker, link, ready_markers, stop_event)
            for marker, link in server.links.items()
        ]
        try:
            while len(ready_markers) < len(MARKERS) and not any(job.done() for job in futures):
                time.sleep(0.1)
            workbook_points = run_kill_rounds(classroom, server, download)
        finally:
            stop_event.set()
        acknowledged_grades = [grade for future in futures for grade in future.result()]
    classroom.run_grade(download, layout="auto", release=None)

    rows = classroom.run_export()
    all_stored_grades = []
    with closing(Gradebook(classroom.output_directory)) as gradebook:
        for student in STUDENTS:
            task_grade = gradebook.get_submission_grade(student).task_grades[WHY_IMITATE_TASK]
            stored_grades = list_stored_grades(task_grade)
            answer = task_grade.auto_result.answer
            expected_cells = [
                f"{grade.points:g}" for grade in stored_grades if grade.answer == answer
            ]
            assert task_grade.state is not GradeState.CONFLICT
            assert [rows[student][WHY_IMITATE_TASK]] == (expected_cells or [""])
            assert rows[student][EXPLAIN_TARGETS_TASK] == str(workbook_points.get(student, ""))
            all_stored_grades += stored_grades
    assert sorted(all_stored_grades) == sorted(acknowledged_grades)
    assert {grade.marker for grade in acknowledged_grades} == set(MARKERS)
    print(f"{len(acknowledged_grades)} grades in browsers, {len(workbook_points)} in workbooks")
