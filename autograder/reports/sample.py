"""Renders an anonymised sample of graded submissions, for an external examiner."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

from bs4 import BeautifulSoup
from markupsafe import Markup

from autograder.gradebook.grades import SubmissionGrade, TaskGrade
from autograder.gradebook.scores import ScoreSheet
from autograder.lms.names import build_letter_key, compile_mention_pattern
from autograder.reports import charts
from autograder.reports.answers import encode_data_url, render_answer
from autograder.reports.feedback import FeedbackWriter, build_task_context
from autograder.reports.templating import TEMPLATES

REDACTION = "[name]"
EMAIL_PATTERN = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(\.[\w-]+)+")
WORD_PATTERN = re.compile(r"[^\W_]+")
PHRASE_PATTERN = re.compile(r"[^\W_]+(?: [^\W_]+)*")
Redactor = Callable[[str], str]


def list_candidates(sheet: ScoreSheet) -> list[SubmissionGrade]:
    """Return the submissions with a final score that can be anonymised, the lowest score first.

    A submission is omitted if a marker gave points for an answer that is only in a document.
    """

    def get_score(grade: SubmissionGrade) -> float | None:
        return sheet.get_submission_score(grade.identity.student).value

    candidates = [
        grade
        for grade in sheet.gradebook.list_submission_grades()
        if get_score(grade) is not None
        and not any(map(_needs_document, grade.task_grades.values()))
    ]
    return sorted(
        candidates, key=lambda grade: (get_score(grade), grade.result.submission_fingerprint)
    )


def _needs_document(task_grade: TaskGrade) -> bool:
    result = task_grade.auto_result
    has_answer = result.answer or task_grade.task.is_learning_check
    return bool(task_grade.points and result.points is None and not has_answer)


def select_evenly(candidates: Sequence[SubmissionGrade], count: int) -> list[SubmissionGrade]:
    """Return `count` of `candidates` at even intervals, including the first and the last."""
    if count >= len(candidates):
        return list(candidates)
    interval = (len(candidates) - 1) / max(count - 1, 1)
    return [candidates[round(index * interval)] for index in range(count)]


def render_sample(sheet: ScoreSheet, sample: Sequence[SubmissionGrade]) -> dict[str, bytes]:
    """Return the index and a page for each submission in `sample`, keyed by file name."""
    gradebook = sheet.gradebook
    writer = FeedbackWriter(sheet)
    all_grades = gradebook.list_submission_grades()
    class_redactor = _NameRedactor(sheet)
    pages = {}
    scores = []
    for number, grade in enumerate(sample, 1):
        redact = functools.partial(class_redactor.redact_text, _compile_own_pattern(grade, sheet))
        score = sheet.get_submission_score(grade.identity.student)
        context = writer.build_context(grade, score) | {"name": f"candidate {number}"}
        pages[f"candidate-{number}.html"] = _render_candidate(context, grade, sheet, redact)
        scores.append(score)

    class_scores = [
        sheet.get_submission_score(grade.identity.student).value for grade in all_grades
    ]
    final_scores = [score for score in class_scores if score is not None]
    bundle = gradebook.bundle
    pages["index.html"] = TEMPLATES.get_template("sample.html").render(
        bundle=bundle,
        scores=scores,
        histogram=charts.render_histogram(
            gradebook.directory, "Final scores", final_scores, bundle.max_score
        ),
        get_rubric=gradebook.get_rubric,
        get_figure_url=lambda link: encode_data_url(bundle.files.get(link, b"")),
    )
    return {name: page.encode(errors="replace") for name, page in pages.items()}


def _compile_own_pattern(grade: SubmissionGrade, sheet: ScoreSheet) -> re.Pattern[str]:
    """Return a pattern for the authors' ids, and for each word of their names."""
    student = grade.identity.student
    grading = grade.result.grading
    names = [user.name for user in sheet.recipients.by_submission[student]]
    names += [grade.identity.name, *grading.partners]
    words = {word for name in names for word in WORD_PATTERN.findall(name) if len(word) > 1}
    return compile_mention_pattern(sorted(words), [student, *grading.run_ids])


class _NameRedactor:
    """Replaces the names, ids and email addresses of a class in a text."""

    def __init__(self, sheet: ScoreSheet) -> None:
        gradebook = sheet.gradebook
        users = [*(gradebook.run.people or []), *sheet.recipients.get_submissions_by_user()]
        names = [user.name for user in users]
        names += [grade.result.identity.name for grade in gradebook.list_submission_grades()]
        logins = [login for user in users for login in (user.id, *user.logins)]
        self._pattern = compile_mention_pattern(names, logins)
        self._name_words = {word for name in names for word in WORD_PATTERN.findall(name)}
        self._letter_keys = set(map(build_letter_key, [*names, *logins]))
        self._erased_students = gradebook.erased_students

    def redact_text(self, own_pattern: re.Pattern[str], text: str) -> str:
        for pattern in (EMAIL_PATTERN, self._pattern):
            text = pattern.sub(REDACTION, text)
        text = PHRASE_PATTERN.sub(self._redact_phrase, text)
        return own_pattern.sub(REDACTION, text)

    def _redact_phrase(self, match: re.Match[str]) -> str:
        """Redact each capitalised word of a name, and each run of such words that is a whole name.

        A whole name may be known only as Canvas's "lindada", or only as an erased student's key.
        """
        words = match[0].split(" ")
        is_name = [
            word[0].isupper() and len(word) > 2 and word in self._name_words for word in words
        ]
        for length in (2, 3):
            for start in range(len(words) - length + 1):
                run = words[start : start + length]
                if all(word[0].isupper() for word in run) and self._is_whole_name(" ".join(run)):
                    is_name[start : start + length] = [True] * length
        pairs = zip(words, is_name, strict=True)
        return " ".join(REDACTION if is_redacted else word for word, is_redacted in pairs)

    def _is_whole_name(self, text: str) -> bool:
        return build_letter_key(text) in self._letter_keys or self._erased_students.has_name(text)


def _render_candidate(
    context: dict[str, Any], grade: SubmissionGrade, sheet: ScoreSheet, redact: Redactor
) -> str:
    """Render the feedback without names, times, file lists, regrade requests and images."""
    tasks = []
    answers = {}
    for name, task_grade in grade.task_grades.items():
        task = build_task_context(task_grade, show_rubric=True)
        task["messages"] = list(map(redact, task["messages"]))
        tasks.append(task | {"quote": redact(task["quote"]), "comment": redact(task["comment"])})
        if curve := grade.result.grading.curves.get(name):
            lab = task_grade.task.lab
            caption = "The mean evaluation return."
            answers[name] = charts.render_learning_curves(sheet.gradebook, lab, [curve], caption)
        else:
            answers[name] = _redact_html(render_answer(task_grade, lambda _: None), redact)
    hidden_fields = {"timing": "", "notes": [], "file_statuses": {}, "regrades": []}
    context |= hidden_fields | {"tasks": tasks, "answers": answers}
    return TEMPLATES.get_template("feedback.html").render(context)


def _redact_html(html: Markup, redact: Redactor) -> Markup:
    document = BeautifulSoup(html, "html.parser")
    for link in document.select("a"):
        link.unwrap()
    for text in document.find_all(string=True):
        text.replace_with(redact(str(text)))
    return Markup(document.decode())
