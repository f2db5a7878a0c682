"""Tests the grading of the task that matches pseudocode statements to line numbers."""

from tests.support.students import LINE_NUMBERS_ANSWER, fill_answers


def grade_answer(grader, answer, script=None):
    """Return the points for `answer`, submitted with `script` as `run_gail.py` if that is given."""
    template = grader.bundle.files["answers.md"].decode()
    files = {"answers.md": fill_answers(template, answer).encode()}
    if script:
        files["run_gail.py"] = script
    return grader.grade_submission(files).task_results["line_numbers"].points


def format_answer(bundle, format_line):
    """Return an answer with `format_line` applied to each statement's first correct line number."""
    statements = bundle.tasks[0].statements
    return "\n".join(
        f"{statement.label}: {format_line(statement.lines[0])}" for statement in statements
    )


def test_line_numbers_are_graded_per_statement(quick_grader, bundle):
    g5_line = bundle.tasks[0].statements[4].lines[0]
    assert grade_answer(quick_grader, LINE_NUMBERS_ANSWER) == 12
    assert grade_answer(quick_grader, format_answer(bundle, lambda line: f"L{line}")) == 12
    assert grade_answer(quick_grader, f"G5: lines {g5_line - 1}, {g5_line}") == 0.5
    assert grade_answer(quick_grader, f"G5: {g5_line + 1}") == 0
    assert grade_answer(quick_grader, format_answer(bundle, lambda _: "1–240")) == 0
    assert grade_answer(quick_grader, "I think it is 12 or 13") is None


def test_line_numbers_may_refer_to_submitted_script(quick_grader, bundle):
    script = bundle.files["run_gail.py"]
    shifted_script = script.replace(b"import math\n", b"import math\n" + b"import os\n" * 7)
    shifted_answer = format_answer(bundle, lambda line: line + 7)
    assert grade_answer(quick_grader, shifted_answer, shifted_script) == 12
    assert grade_answer(quick_grader, format_answer(bundle, str), shifted_script) == 12
    assert grade_answer(quick_grader, shifted_answer) < 4
    padded_script = script + b"x = 1\n" * 500
    assert grade_answer(quick_grader, format_answer(bundle, lambda _: "1-999"), padded_script) == 0
