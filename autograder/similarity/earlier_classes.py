"""Reads the answers of earlier classes from their output directories, without copying them."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from autograder.gradebook.gradebook import Gradebook
from autograder.grading.results import StudentResult
from autograder.migrations.database import parse_copied_answers
from autograder.storage.file_names import sanitize_file_name
from autograder.storage.models import StoredModel
from common.errors import KitError


class SubmissionFeatures(StoredModel):
    """The parts of one submission that are compared with other submissions."""

    student: str
    answers: dict[str, str]
    """The text of each answer, keyed by task name."""
    run_ids: list[str] = []
    """The student ids that the submitted training runs were made for."""
    run_weights: list[str] = []
    """The digest of each large weight array in the submitted training runs."""

    @classmethod
    def from_result(cls, result: StudentResult, student: str) -> SubmissionFeatures:
        grading = result.grading
        answers = {
            name: task_result.answer
            for name, task_result in grading.task_results.items()
            if task_result.answer
        }
        return cls(
            student=student,
            answers=answers,
            run_ids=grading.run_ids,
            run_weights=grading.run_weights,
        )


def require_earlier_classes(directories: Iterable[Path], output_directory: Path) -> None:
    """Raise `KitError` unless each of `directories` holds a class other than `output_directory`."""
    for directory in directories:
        if directory.resolve() == output_directory.resolve():
            raise KitError(f"--earlier must name another class, but {directory} is also --out.")
        if not any(directory.glob("*/results.json")):
            raise KitError(
                f"{directory} contains no results. Pass the --out of a class to --earlier."
            )


def load_earlier_features(gradebook: Gradebook) -> list[SubmissionFeatures]:
    """Return the features of the latest run's earlier classes. A deleted class is skipped."""
    features = load_copied_features(gradebook)
    for directory in gradebook.run.earlier_directories:
        features += map(_read_features, sorted(directory.glob("*/results.json")))
    return features


def load_copied_features(gradebook: Gradebook) -> list[SubmissionFeatures]:
    """Return the features that a database of format 2 copied from the earlier classes, if any."""
    digest = gradebook.run.earlier_classes_digest
    if not digest:
        return []
    documents = parse_copied_answers(gradebook.database.read_file(digest))
    return list(map(SubmissionFeatures.model_validate, documents))


def read_earlier_answers(label: str, gradebook: Gradebook) -> dict[str, str]:
    """Return the answers of the earlier submission `label` by task name, or {} if it is deleted."""
    for directory in gradebook.run.earlier_directories:
        student = label.removesuffix(f" of {directory.name}")
        path = directory / sanitize_file_name(student) / "results.json"
        if student != label and path.exists():
            return _read_features(path).answers
    return {}


def _read_features(path: Path) -> SubmissionFeatures:
    try:
        result = StudentResult.model_validate_json(path.read_bytes())
    except (OSError, ValidationError) as error:
        raise KitError(f"Cannot read {path}. Run gailkit export on its class.") from error
    # This label appears in `grades.csv` and in the keys of dismissed notices.
    label = f"{result.identity.student} of {path.parents[1].name}"
    return SubmissionFeatures.from_result(result, label)
