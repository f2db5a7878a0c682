"""Tests which submissions get a similarity flag, and that only the staff sees the flags."""

import io
import shutil
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.gradebook.gradebook import Gradebook
from autograder.reports.rendering import highlight_overlap
from autograder.reports.review import ReviewReason, list_review_items
from autograder.similarity import lexical, matching, semantic
from autograder.similarity.flags import MODEL_ANSWER, FlagKind, SimilarityFlag, collect_flags
from autograder.web.app import create_app
from autograder.web.requests import DismissNoticeRequest
from autograder.web.student_requests import DecideFlagRequest
from common.errors import KitError
from tests.support.classroom import (
    EXPLAIN_TARGETS_TASK,
    WHY_IMITATE_TASK,
    find_files_containing,
    make_answer_files,
)
from tests.support.prose import CLASS_DATASETS, get_plagiarized_pairs, load_synthetic_answers
from tests.support.students import MODEL_ANSWERS, write_files

ANSWERS = {
    student: answers[WHY_IMITATE_TASK]
    for student, answers in load_synthetic_answers("tuning-t").items()
}
ADA_ANSWER = ANSWERS["t01"]
BO_ANSWER = ANSWERS["t02"]
CY_ANSWER = ANSWERS["t03"]


def read_flag_column(classroom):
    """Return the non-empty cells of the column `flags` of `grades.csv`, keyed by student id."""
    return {
        student: row["flags"] for student, row in classroom.read_grades().items() if row["flags"]
    }


def list_flags(classroom):
    """Return the class's flags, without their passages."""
    with closing(Gradebook(classroom.output_directory)) as gradebook:
        return [flag._replace(passages=()) for flag in collect_flags(gradebook)]


def list_review_reasons(classroom):
    with closing(Gradebook(classroom.output_directory)) as gradebook:
        return [item.reason for item in list_review_items(gradebook)]


def make_run_files(run_id, weights_seed):
    buffer = io.BytesIO()
    metadata = {"gailkit_run": 1, "course_seed": 0, "lab": "gail", "name": "run", "finished": 0}
    weights = {"weights//0": np.random.default_rng(weights_seed).random((64, 64))}
    np.savez(buffer, **metadata, **weights, student=run_id)
    return {"results/run.npz": buffer.getvalue()}


def grade_identical_answers(classroom, student_count):
    classroom.run_grade(
        {f"s{index}": make_answer_files(ADA_ANSWER) for index in range(student_count)}
    )


@pytest.mark.slow
def test_compare_answers_finds_known_copies_in_class_of_150(bundle):
    students = load_synthetic_answers(*CLASS_DATASETS)
    names = list(students)
    expected_pairs = set(get_plagiarized_pairs(students))
    assert len(names) == 150
    assert len(expected_pairs) == 15
    tasks = [task for task in bundle.tasks if task.name in (EXPLAIN_TARGETS_TASK, WHY_IMITATE_TASK)]

    result = matching.compare_answers(tasks, list(students.values()), class_size=len(names))

    assert result.error_message == ""
    actual_pairs = {
        frozenset([names[match.source_index], names[match.other_index]]) for match in result.matches
    }
    assert len(actual_pairs & expected_pairs) >= 14
    assert len(actual_pairs - expected_pairs) <= 1


def test_flag_is_visible_only_to_staff_and_changes_no_grade(classroom):
    copied_answer = f"<script>My own start</script> is this. {ADA_ANSWER}"
    answers = {"ada": ADA_ANSWER, "bo": BO_ANSWER, "cy": copied_answer}
    classroom.run_grade({student: make_answer_files(answer) for student, answer in answers.items()})
    assert read_flag_column(classroom) == {
        "ada": "Close wording in task 4: cy",
        "cy": "Close wording in task 4: ada",
    }
    assert (
        len({(row["auto_score"], row["status"]) for row in classroom.read_grades().values()}) == 1
    )
    report = classroom.read_page("report.html")
    assert report.count("<mark>") >= 2
    assert "<script>" not in report
    for file_name in ("feedback.html", "results.json"):
        assert "Close wording" not in classroom.read_page(f"cy/{file_name}")

    with closing(Gradebook(classroom.output_directory)) as gradebook:
        client = create_app(gradebook, {"kim": "secret"}).test_client()
        queue_page = client.get("/secret/queue").text
        (notice_key,) = [item.key for item in list_review_items(gradebook) if item.flag]
    for student in ("ada", "cy"):
        assert f"/task/why_imitate?student={classroom.get_anonymous_id(student)}" in queue_page
    assert "<mark>" in queue_page

    classroom.send_request(DismissNoticeRequest, notice=notice_key)
    classroom.run_export()
    assert "Close wording" not in classroom.read_page("report.html")
    assert len(read_flag_column(classroom)) == 2


def test_model_answer_is_flagged_but_quoted_question_and_short_answer_are_not(classroom, bundle):
    (question,) = [task.prompt for task in bundle.tasks if task.name == WHY_IMITATE_TASK]
    short_answer = "Rewards are hard to write down, and showing is easy."
    answers = {
        "ada": MODEL_ANSWERS["4"],
        "bo": f"{question} {BO_ANSWER}",
        "cy": f"{question} {CY_ANSWER}",
        "di": short_answer,
        "ed": short_answer,
    }
    classroom.run_grade({student: make_answer_files(answer) for student, answer in answers.items()})
    assert list_flags(classroom) == [
        SimilarityFlag("ada", FlagKind.SIMILAR_WORDING, external_source=MODEL_ANSWER, details=["4"])
    ]
    assert read_flag_column(classroom) == {"ada": "Close wording in task 4: the model answer"}


def test_members_of_one_group_are_not_flagged(classroom, tmp_path):
    groups_path = tmp_path / "groups.csv"
    groups_path.write_text("student,group\nada,A\nbo,A\ncy,B\n")
    group_files = make_answer_files(ADA_ANSWER) | make_run_files("ada", weights_seed=0)
    submissions = {"ada": group_files, "bo": group_files, "cy": make_answer_files(CY_ANSWER)}
    classroom.run_grade(submissions, groups=groups_path)
    assert list_flags(classroom) == []


def test_flag_column_lists_shared_run_id_shared_weights_and_other_release(classroom):
    answer_files = make_answer_files("Yes.")
    submissions = {
        "ada": answer_files | make_run_files("Ada", weights_seed=0),
        "bo": answer_files | make_run_files("ada ", weights_seed=1),
        "cy": answer_files | make_run_files("cy", weights_seed=2),
        "di": answer_files | make_run_files("di", weights_seed=2),
        "ed": answer_files | make_run_files("ed", weights_seed=3),
        "fay": {"answers.md": b"<!-- gailkit release 0123456789ab -->\n## Task 4\nYes."},
    }
    classroom.run_grade(submissions)
    assert read_flag_column(classroom) == {
        "ada": "A run for the same id (ada): bo",
        "bo": "A run for a classmate's id (ada); A run for the same id (ada): ada",
        "cy": "The same weights: di",
        "di": "The same weights: cy",
        "fay": "Files of another release (0123456789ab)",
    }


def test_run_id_of_classmate_without_run_is_flagged(classroom):
    submissions = {
        "ada": make_answer_files("Yes."),
        "eve": make_answer_files("No.") | make_run_files("Ada", weights_seed=0),
    }
    classroom.run_grade(submissions)
    assert list_flags(classroom) == [SimilarityFlag("eve", FlagKind.CLASSMATE_RUN_ID, run_id="ada")]


def test_earlier_class_is_compared_but_not_copied(classroom, tmp_path):
    classroom.run_grade({"ada": make_answer_files(f"{ADA_ANSWER} Zebras agree.")})
    earlier_directory = classroom.output_directory.rename(tmp_path / "2026")
    classroom.run_grade({"bo": make_answer_files(BO_ANSWER)}, earlier=(earlier_directory,))
    classroom.run_grade({"cy": make_answer_files(ADA_ANSWER)})
    assert read_flag_column(classroom) == {"cy": "Close wording in task 4: ada of 2026"}
    with closing(Gradebook(classroom.output_directory)) as gradebook:
        client = create_app(gradebook, {"kim": "secret"}).test_client()
        assert "Zebras" in client.get("/secret/queue").text
        (notice_key,) = [item.key for item in list_review_items(gradebook) if item.flag]
        classroom.send_request(DecideFlagRequest, notice=notice_key, decision="Referred.")
        assert find_files_containing(classroom.output_directory, "zebras") == []
        shutil.rmtree(earlier_directory)
        student_page = client.get(f"/secret/student/{classroom.get_anonymous_id('cy')}").text
    assert "Referred." in student_page
    assert "Zebras" not in student_page
    classroom.run_grade({"cy": make_answer_files(ADA_ANSWER)})
    assert read_flag_column(classroom) == {}

    ungraded_directory = write_files(tmp_path / "ungraded", {"a": b""})
    with pytest.raises(KitError, match="ungraded contains no results"):
        classroom.run_grade({"cy": make_answer_files(ADA_ANSWER)}, earlier=(ungraded_directory,))


def test_identical_answers_get_limited_flags_without_encoder(classroom, monkeypatch):
    def raise_network_error():
        raise KitError("There is no network.")

    monkeypatch.setattr(semantic, "load_encoder", raise_network_error)
    grade_identical_answers(classroom, student_count=24)
    assert len(read_flag_column(classroom)) == 24
    reasons = list_review_reasons(classroom)
    assert reasons.count(FlagKind.SIMILAR_WORDING) <= 3 * 24
    assert ReviewReason.COMPARISON_FAILED in reasons
    report = classroom.read_page("report.html")
    assert report.count("Close wording") <= 3 * 24
    assert "Reworded copies were not looked for" in report


def test_failed_model_download_is_reported_and_grading_completes(classroom, monkeypatch):
    class ProxyError(Exception):
        """An exception that, like httpx's `ProxyError`, is not a subclass of `OSError`."""

    def raise_proxy_error(*_, revision):
        assert revision == semantic.REVISION
        raise ProxyError

    monkeypatch.setattr(semantic, "load_encoder", semantic.load_encoder.__wrapped__)  # uncached
    monkeypatch.setattr("huggingface_hub.hf_hub_download", raise_proxy_error)
    grade_identical_answers(classroom, student_count=20)
    assert len(classroom.read_grades()) == 20
    report = classroom.read_page("report.html")
    assert "could not be fetched from huggingface.co, or loaded (ProxyError)" in report


@given(students=st.lists(st.sampled_from(list(ANSWERS)), min_size=2, max_size=6))
def test_lexical_similarity_is_symmetric_and_maximal_for_equal_text(students):
    sentences = [lexical.extract_answer_sentences(ANSWERS[student], "") for student in students]
    cosines = lexical.SIMILARITY_THRESHOLD * lexical.compute_similarity(sentences, "")
    np.testing.assert_allclose(cosines, cosines.T, atol=1e-5)
    assert np.array_equal(cosines > 0.999, np.equal.outer(students, students))


@given(text=st.text(), other_text=st.text())
def test_highlight_overlap_escapes_html(text, other_text):
    markup = highlight_overlap(f"{text} one two three", f"{other_text} one two three")
    assert "<" not in str(markup).replace("<mark>", "").replace("</mark>", "")
    assert markup.unescape().count("three") == f"{text} three".count("three")


def test_each_sentence_is_encoded_once(classroom, monkeypatch):
    sentences = []

    def encode_sentence(sentence):
        sentences.append(sentence)
        return np.random.default_rng(len(sentences)).standard_normal(8, np.float32)

    monkeypatch.setattr(semantic, "load_encoder", lambda: encode_sentence)
    grade_identical_answers(classroom, student_count=24)
    classroom.run_grade({"late": make_answer_files(f"{ADA_ANSWER} {BO_ANSWER}")})
    for answer in (ADA_ANSWER, BO_ANSWER):
        counts = Counter(sentence for sentence in sentences if sentence in answer)
        assert set(counts.values()) == {1}
