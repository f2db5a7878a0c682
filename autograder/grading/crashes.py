"""Describes an exception raised by student code, and decides whether it needs manual review."""

from __future__ import annotations

import builtins
import difflib
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from autograder.grading.loader import ExerciseLoader, format_sentence
from autograder.submission.candidates import SolutionCandidate
from autograder.submission.interpreter import ENVIRONMENT_ERROR_NAMES
from autograder.submission.parsed_submission import ParsedSubmission
from autograder.submission.statements import FILE_PREFIX
from common.errors import format_error


class Crash(AssertionError):
    """Student code raised an exception or was terminated.

    This is an `AssertionError`, so it fails the running hidden test.
    """

    def __init__(self, message: str, quote: str = "", review_reason: str = "") -> None:
        super().__init__(message)
        self.quote = quote
        """The student's source line that raised the exception, or "" if it is unknown."""
        self.review_reason = review_reason
        """The reason why the code may work on the student's machine, or "" if there is none."""


def explain_crash(
    subject: str,
    reply: dict[str, Any],
    *,
    shapes: Sequence[Sequence[int]],
    candidate: SolutionCandidate | None,
    loader: ExerciseLoader,
) -> Crash:
    """Build a `Crash` from the sandbox's untrusted `reply` to a call with arrays of `shapes`."""
    error_type = " ".join(str(reply.get("error")).split())[:99]
    error_text = str(reply.get("text"))
    location, quote = _locate_exception(reply, loader.submission)
    review_reason = ""
    with suppress(TypeError, LookupError):
        if ENVIRONMENT_ERROR_NAMES.intersection(reply["kinds"]):
            review_reason = "The grader may lack a library or a file that you have."

    message = f"{subject} failed{location}. {format_error(error_type, error_text, shapes)}"
    if candidate and (match := re.match(r"name '(\w+)' is not defined", error_text)):
        if load_errors := loader.dependency_errors.get(candidate):
            message += f". {format_sentence(load_errors[0].reason)}"
        else:
            review_reason = _explain_undefined_name(match[1], candidate, loader.submission)
    return Crash(message, quote, review_reason)


def _locate_exception(reply: dict[str, Any], submission: ParsedSubmission) -> tuple[str, str]:
    """Return the location and text of the traceback's last student line, or empty strings."""
    cells = (cell for source in submission.sources for cell in source.cells)
    texts = {FILE_PREFIX + cell.label: cell.text for cell in cells}
    with suppress(TypeError, ValueError, LookupError):  # student code can forge the frames
        path, line_number = [frame for frame in reply["frames"] if frame[0] in texts][-1]
        quote = texts[path].split("\n")[line_number - 1].strip()
        return f" at line {line_number} of {path.removeprefix(FILE_PREFIX)}", quote
    return "", ""


def _explain_undefined_name(
    name: str, candidate: SolutionCandidate, submission: ParsedSubmission
) -> str:
    """Return why the undefined `name` may have been defined on the student's machine.

    Return "" if the `NameError` is probably a student error, such as a typo.
    """
    definition_pattern = re.compile(rf"^\W*((def|class|import) +{name}\b|{name} *=)", re.MULTILINE)
    for file_name, parsed_file in submission.parsed_files.items():
        is_in_code = any(name in source.binding_indices for source in parsed_file.sources)
        passages = parsed_file.passages.values()
        if is_in_code or any(definition_pattern.search(passage.text) for passage in passages):
            return f"{file_name} defines {name}, but not in code that the grader ran."
    known_names = {
        *re.findall(r"\w+", candidate.statement.normalized_ast),
        *candidate.source.binding_indices,
        *dir(builtins),
    }
    if difflib.get_close_matches(name, known_names - {name}, cutoff=0.8):  # probably a typo
        return ""
    if "*" in candidate.source.binding_indices:
        return f"{name} may come from a module that the grader lacks."
    if candidate.source.is_notebook:
        return f"A cell that has since been deleted may have defined {name}."
    return ""
