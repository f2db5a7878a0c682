"""Compares the gradebook with a reference model, over random sequences of grading operations.

The environment variables `SEQUENCES` and `SEED` set the number of sequences and their seed.
"""

import copy
import csv
import functools
import os
import shutil
import tempfile
from contextlib import closing
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

import openpyxl
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from autograder.grading.grader import Grader
from autograder.grading.options import GradingOptions
from autograder.reports import charts
from autograder.web.requests import ConfirmGradesRequest
from common.errors import KitError
from gailkit.sources.course import Course
from tests.gradebook.conftest import build_course_bundle, fill_workbook
from tests.support.classroom import (
    EXPLAIN_TARGETS_TASK,
    WHY_IMITATE_TASK,
    GradingHarness,
    make_answer_files,
)
from tests.support.students import LOSS, REWARD, TARGETS

SEQUENCE_COUNT = int(os.getenv("SEQUENCES", "25"))
SEED = int(os.getenv("SEED", "0"))
STUDENTS = ("ada", "bo")
CURVE_TASK = "learning_curve"
WRITTEN_TASKS = (WHY_IMITATE_TASK, EXPLAIN_TARGETS_TASK)


class GradeKey(NamedTuple):
    """The student id and the task name that identify a grade."""

    student: str
    task: str


# A repeated value is drawn more often, so that operations are likely to interact.
GRADE_KEYS = [
    GradeKey("ada", WHY_IMITATE_TASK),
    GradeKey("ada", WHY_IMITATE_TASK),
    GradeKey("ada", EXPLAIN_TARGETS_TASK),
    GradeKey("ada", REWARD),
    GradeKey("bo", WHY_IMITATE_TASK),
]
grade_keys = st.sampled_from(GRADE_KEYS)
student_ids = st.sampled_from(["ada", "ada", "bo"])
indices = st.integers(0, 5)


@functools.cache
def build_full_bundle(why_points, has_explain_task):
    dropped_tasks = ["line_numbers", "guided_cost_learning"]
    if not has_explain_task:
        dropped_tasks.append(EXPLAIN_TARGETS_TASK)
    points = {WHY_IMITATE_TASK: why_points}
    return build_course_bundle(Course(solved=[TARGETS, LOSS], drop=dropped_tasks, points=points))


@functools.cache
def build_minimal_bundle(why_points, has_explain_task):
    """Return the bundle with only the files that the students edit, which is faster to store."""
    bundle = build_full_bundle(why_points, has_explain_task)
    editable = ["run_gail.py", "answers.md"]
    files = {name: bundle.files[name] for name in editable}
    return bundle.with_fields(files=files, editable=editable, checks={})


def make_script(is_correct, revision):
    """Return a script with the reward exercise. `revision` changes the file, not the function."""
    body = "tf.nn.softplus(logits)" if is_correct else "-tf.nn.softplus(logits)"
    function = f"def {REWARD}(logits):\n    return {body}\n"
    return f"import tensorflow as tf\n{function}revision = {revision}\n".encode()


class Snapshot(NamedTuple):
    """The state of a task grade at the time when a marker opened a page or copied a workbook."""

    inputs: tuple
    max_score: float
    documents: frozenset
    grades: frozenset


class ModelGrade(NamedTuple):
    points: float
    snapshot: Snapshot
    revision: int


class CurveState(Enum):
    SKIPPED = auto()
    DEFERRED = auto()
    FINAL = auto()


@dataclass
class StudentModel:
    answers: dict = field(default_factory=lambda: dict.fromkeys(WRITTEN_TASKS, "Text 0."))
    image_revision: int = 0
    is_code_correct: bool = True
    has_file_after_code: bool = False
    """True if an attempt after the last code submission has a file that the grader cannot parse.

    Such a file defers a failed learning check to manual review.
    """
    curve_state: CurveState = CurveState.SKIPPED
    documents: frozenset = frozenset()
    """The revisions of the submitted PDF files, which the grader cannot read."""
    confirmed_documents: frozenset = frozenset()


@dataclass
class WorkbookCopy:
    file_name: str
    overwrites_main: bool
    """True if the marker returns the copy by saving it over the class's `marks.xlsx`."""
    snapshots: dict
    last_grades: dict = field(default_factory=dict)


class GradebookStateMachine(RuleBasedStateMachine):
    """Applies each operation to a real gradebook and to the model, and compares their grades.

    In the model, a manual grade replaces the grades in its `Snapshot`. It is valid while the task's
    inputs and maximum score equal the values in that snapshot.
    """

    def __init__(self):
        super().__init__()
        self.why_points = 10
        self.has_explain_task = True
        self.has_group = False
        self.revision = 0
        self.students = {student: StudentModel() for student in STUDENTS}
        self.grades = {key: set() for key in GRADE_KEYS}
        self.open_pages = []
        self.workbook_copies = []
        self.downloads = []
        bundle = build_minimal_bundle(self.why_points, self.has_explain_task)
        self.classroom = GradingHarness(bundle, Path(tempfile.mkdtemp()))

        files = make_answer_files("Text 0. ![](a.png)", "Text 0.")
        files["a.png"] = b"\x89PNG 0"
        files["mine.py"] = make_script(is_correct=True, revision=0)
        self.grade_download(
            self.classroom.create_download(dict.fromkeys(STUDENTS, files)), curves=True
        )
        # These steps give even a short sequence stale snapshots and a final total.
        self.copy_workbook(overwrites_main=False)
        self.open_page(GradeKey("ada", WHY_IMITATE_TASK))
        for task in WRITTEN_TASKS:
            self.grade_in_page(GradeKey("ada", task), index=0, points=1)

    def teardown(self):
        with self.classroom:
            self.export_and_check()
        shutil.rmtree(self.classroom.directory)

    # The reference model.

    def increment_revision(self):
        self.revision += 1
        return self.revision

    def is_released(self, key):
        return self.has_explain_task or key.task != EXPLAIN_TARGETS_TASK

    def take_snapshot(self, key):
        model = self.students[key.student]
        if key.task == WHY_IMITATE_TASK:
            inputs = (model.answers[WHY_IMITATE_TASK], model.image_revision)
            max_score = self.why_points
        elif key.task == EXPLAIN_TARGETS_TASK:
            inputs = (model.answers[EXPLAIN_TARGETS_TASK],)
            max_score = 12
        else:
            inputs = (model.is_code_correct,)
            max_score = 10
        return Snapshot(inputs, max_score, model.documents, frozenset(self.grades[key]))

    def record_grade(self, key, snapshot, points, replaced_grade=None):
        """Replace `snapshot.grades` and `replaced_grade` with a grade of `points` for `key`.

        Return the new `ModelGrade`. If `points` is `None`, add no grade and return `None`.
        """
        self.grades[key] -= {*snapshot.grades, replaced_grade}
        if points is None:
            return None
        grade = ModelGrade(points, snapshot._replace(grades=None), self.increment_revision())
        self.grades[key].add(grade)
        return grade

    def list_current_grades(self, key):
        current = self.take_snapshot(key)
        return [
            grade
            for grade in self.grades[key]
            if grade.snapshot.inputs == current.inputs
            and grade.snapshot.max_score == current.max_score
        ]

    def predict_points(self, student):
        """Return the expected points of `student`, keyed by task name. `None` means pending."""
        model = self.students[student]
        points = {WHY_IMITATE_TASK: None, REWARD: 10 if model.is_code_correct else 0}
        if self.has_explain_task:
            points[EXPLAIN_TARGETS_TASK] = None
        for task in points:
            key = GradeKey(student, task)
            if self.grades.get(key):
                values = {grade.points for grade in self.list_current_grades(key)}
                points[task] = values.pop() if len(values) == 1 else None
        curve_points = 20 if model.is_code_correct else 0
        points[CURVE_TASK] = curve_points if model.curve_state is CurveState.FINAL else None
        return points

    def has_unseen_document(self, student):
        model = self.students[student]
        unconfirmed_documents = model.documents - model.confirmed_documents
        for key in GRADE_KEYS:
            if key.student != student or not self.is_released(key):
                continue
            seen_sets = [grade.snapshot.documents for grade in self.list_current_grades(key)]
            if seen_sets and unconfirmed_documents.difference(*seen_sets):
                return True
        return False

    # The commands, each followed by a comparison with the model.

    def check_grades(self):
        rows = self.classroom.read_grades()
        assert tuple(rows) == STUDENTS
        for student, model in self.students.items():
            row = rows[student]
            expected_points = self.predict_points(student)
            for task, points in expected_points.items():
                assert row[task] == ("" if points is None else f"{points:g}"), (student, task)
            assert (EXPLAIN_TARGETS_TASK in row) == self.has_explain_task
            if None in expected_points.values() or self.has_unseen_document(student):
                assert row["score"] == ""
            elif row["score"] or model.documents == model.confirmed_documents:
                assert float(row["score"]) == pytest.approx(sum(expected_points.values()))

    def grade_download(self, path, curves, **options):
        self.classroom.run_grade(path, curves=curves, **options)
        self.downloads.append((path, options))
        for model in self.students.values():
            if curves and model.curve_state is CurveState.SKIPPED:
                is_deferred = model.has_file_after_code and not model.is_code_correct
                model.curve_state = CurveState.DEFERRED if is_deferred else CurveState.FINAL
        self.check_grades()

    def submit_file(self, student, file_name, data, *, is_single_file, curves):
        """Grade one file, alone with `--student` if `is_single_file`, or else in a download."""
        directory = self.classroom.create_download({student: {file_name: data}})
        if is_single_file:
            path = directory / student / file_name
            self.grade_download(path, curves, layout="auto", student=student)
        else:
            self.grade_download(directory, curves)

    def export_and_check(self, *workbook_paths, **options):
        rows = self.classroom.run_export(*workbook_paths, **options)
        self.check_grades()
        scores = {student: row["score"] for student, row in rows.items()}
        scores["cy"] = scores["ada"] if self.has_group else ""
        expected_scores = {student: score for student, score in scores.items() if score}
        upload_rows = csv.DictReader(self.classroom.read_page("upload/results.csv").splitlines())
        assert {row["student"]: row["score"] for row in upload_rows} == expected_scores

    # The operations that Hypothesis draws.

    @rule(
        key=grade_keys.filter(lambda key: key.task != REWARD),
        is_single_file=st.booleans(),
        curves=st.booleans(),
    )
    def resubmit_text(self, key, is_single_file, curves):
        answer = f"Text {self.increment_revision()}."
        self.students[key.student].answers[key.task] = answer
        if key.task == WHY_IMITATE_TASK:
            data = make_answer_files(why=f"{answer} ![](a.png)")["answers.md"]
        else:
            data = make_answer_files(explain=answer)["answers.md"]
        self.submit_file(
            key.student, "answers.md", data, is_single_file=is_single_file, curves=curves
        )

    @rule(
        student=student_ids,
        is_correct=st.booleans(),
        is_single_file=st.booleans(),
        curves=st.booleans(),
    )
    def resubmit_code(self, student, is_correct, is_single_file, curves):
        model = self.students[student]
        if is_correct != model.is_code_correct or model.curve_state is not CurveState.FINAL:
            model.curve_state = CurveState.SKIPPED
        model.is_code_correct = is_correct
        model.has_file_after_code = False
        script = make_script(is_correct, self.increment_revision())
        self.submit_file(student, "mine.py", script, is_single_file=is_single_file, curves=curves)

    @rule(student=student_ids, is_single_file=st.booleans(), curves=st.booleans())
    def replace_image(self, student, is_single_file, curves):
        model = self.students[student]
        model.image_revision = self.increment_revision()
        model.has_file_after_code = True
        image = b"\x89PNG %d" % model.image_revision
        self.submit_file(student, "a.png", image, is_single_file=is_single_file, curves=curves)

    @rule(student=student_ids, curves=st.booleans())
    def submit_document(self, student, curves):
        model = self.students[student]
        revision = self.increment_revision()
        model.documents |= {revision}
        model.has_file_after_code = True
        file_name = f"letter {revision}.pdf"
        document = b"%%PDF-1.7 %d" % revision
        self.submit_file(student, file_name, document, is_single_file=False, curves=curves)

    @rule(student=student_ids)
    def confirm_grades(self, student):
        result_id = self.classroom.get_task_grade(student).result_row.id
        self.classroom.send_request(ConfirmGradesRequest, result=result_id)
        model = self.students[student]
        model.confirmed_documents = model.documents

    @rule(student=student_ids)
    def submit_file_named_after_student(self, student):
        path = self.classroom.directory / f"{student}.md"
        path.write_bytes(make_answer_files("By somebody else.")["answers.md"])
        with pytest.raises(KitError, match="--student"):
            self.classroom.run_grade(path, layout="auto")

    @rule(index=indices, curves=st.booleans())
    def grade_earlier_download(self, index, curves):
        path, options = self.downloads[index % len(self.downloads)]
        self.grade_download(path, curves, **options)

    @rule(
        why_points=st.sampled_from([10, 20]), has_explain_task=st.booleans(), curves=st.booleans()
    )
    def replace_bundle(self, why_points, has_explain_task, curves):
        self.why_points = why_points
        self.has_explain_task = has_explain_task
        self.classroom.write_bundle(build_minimal_bundle(why_points, has_explain_task))
        self.grade_earlier_download(index=0, curves=curves)

    @rule(group_name=st.sampled_from(["Team 1", "-", "N/A"]))
    def set_groups(self, group_name):
        path = self.classroom.directory / "groups.csv"
        path.write_text(f"student,group\nada,{group_name}\ncy,{group_name}\n")
        self.has_group = group_name == "Team 1"
        self.export_and_check(groups=path)

    @rule(key=grade_keys)
    def open_page(self, key):
        if self.is_released(key):
            task_grade = self.classroom.get_task_grade(*key)
            self.open_pages.append((key, self.take_snapshot(key), task_grade))

    @rule(key=grade_keys, index=indices, points=st.integers(0, 2))
    def grade_in_page(self, key, index, points):
        """Open a page for `key`, and save `points` in one of `open_pages`.

        `index` selects that page, counting back from the newest, modulo the number of open pages.
        """
        self.open_page(key)
        if not self.open_pages:
            return
        page_key, snapshot, task_grade = self.open_pages.pop(-1 - index % len(self.open_pages))
        if self.is_released(page_key):
            self.classroom.save_manual_grade(task_grade, points=points)
            self.record_grade(page_key, snapshot, points)

    @rule(overwrites_main=st.booleans())
    def copy_workbook(self, overwrites_main):
        self.export_and_check()
        file_name = f"copy-{len(self.workbook_copies)}.xlsx"
        shutil.copy(
            self.classroom.output_directory / "marks.xlsx", self.classroom.directory / file_name
        )
        snapshots = {key: self.take_snapshot(key) for key in GRADE_KEYS if self.is_released(key)}
        self.workbook_copies.append(WorkbookCopy(file_name, overwrites_main, snapshots))

    @rule(index=indices, key=st.none() | grade_keys, is_cleared=st.booleans())
    def edit_and_import_copy(self, index, key, is_cleared):
        workbook = self.workbook_copies[index % len(self.workbook_copies)]
        if key in workbook.snapshots:
            self.edit_workbook_points(workbook, key, is_cleared)
        path = self.classroom.directory / workbook.file_name
        if workbook.overwrites_main:
            shutil.copy(path, self.classroom.output_directory / "marks.xlsx")
            self.export_and_check()
        else:
            self.export_and_check(path)

    def edit_workbook_points(self, workbook, key, is_cleared):
        rows = openpyxl.load_workbook(self.classroom.directory / workbook.file_name).active.values
        (old_points,) = (row[7] for row in rows if (row[0], row[2]) == key)
        points = None if is_cleared and not workbook.overwrites_main else 3 + self.revision / 100
        if points == old_points:
            return
        fill_workbook(self.classroom.directory, {(*key, "points"): points}, workbook.file_name)
        replaced_grade = None if workbook.overwrites_main else workbook.last_grades.get(key)
        snapshot = workbook.snapshots[key]
        workbook.last_grades[key] = self.record_grade(key, snapshot, points, replaced_grade)

    @rule()
    def export_grades(self):
        self.export_and_check()


@pytest.fixture
def cached_hidden_tests(monkeypatch):
    """Cache the sandbox's hidden test results, keyed by reward AST and `runs_learning_checks`."""
    run_hidden_tests = Grader._run_hidden_tests
    bundle = build_full_bundle(10, True)
    sandbox_grader = Grader(bundle, GradingOptions())
    cache = {}

    def run_cached_hidden_tests(_grader, context, result):
        (candidate,) = context.submission.candidates[REWARD].values()
        key = (candidate.normalized_ast, context.runs_learning_checks)
        if key not in cache:
            run_hidden_tests(sandbox_grader, context, result)
            cache[key] = (context.test_results, result.curves)
        context.test_results, result.curves = copy.deepcopy(cache[key])

    monkeypatch.setattr(Grader, "_run_hidden_tests", run_cached_hidden_tests)
    with closing(sandbox_grader):
        yield


@pytest.mark.slow
def test_gradebook_matches_reference_model(cached_hidden_tests, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(charts, "render_svg", lambda *_: b"")  # charts are slow, and not compared
    hypothesis_settings = settings(
        max_examples=SEQUENCE_COUNT,
        stateful_step_count=12,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],  # shrinking a failure would take many minutes
        report_multiple_bugs=False,
    )
    create_machine = seed(SEED)(lambda: GradebookStateMachine())
    run_state_machine_as_test(create_machine, settings=hypothesis_settings)
