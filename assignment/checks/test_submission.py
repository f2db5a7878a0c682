"""Checks that each task has exactly one answer, in a form that the grader can parse."""

import pytest

from autograder.submission.receipt import find_problems

from .workspace import load_release, load_saved_submission


def test_files_can_be_read():
    submission = load_saved_submission()
    unparsed_files = submission.unparsed_files.values()
    problems = [file.reason for file in unparsed_files if not file.is_human_readable]
    problems += submission.missing_images
    assert not problems, " ".join(problems)


@pytest.mark.parametrize("task", load_release().answerable_tasks, ids=lambda task: task.number)
def test_task_is_answered(task):
    submission = load_saved_submission()
    title = f"Task {task.number}"
    match task.answer_format:
        case "function":
            _assert_single_answer(title, submission.candidates.get(task.name), task.script)
        case "text":
            _assert_single_answer(title, submission.answers.get(task.name), "answers.md")
        case "run":
            has_run = task.name in submission.runs
            assert has_run, f"{title} is open: run its command in this directory."

    problems = list(find_problems(task, submission, load_release()))
    assert not problems, f"{title}: {' '.join(problems)}"


def _assert_single_answer(title, answers_by_file, expected_file):
    assert answers_by_file, f"{title} is open: answer it in {expected_file} or in the notebook."
    file_names = " and ".join(answers_by_file)
    assert len(answers_by_file) == 1, f"{title} differs between {file_names}. Keep one."
