"""Opens a class directory as a `Gradebook`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from autograder.gradebook.directory import lock_directory
from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.rows import Attempt, GradingRun, ResultRow
from autograder.grading.results import StudentResult
from autograder.migrations import class_directory


@contextmanager
def open_gradebook(directory: Path) -> Iterator[Gradebook]:
    """Lock `directory`, and yield its `Gradebook`.

    A format 1 directory, which has no database, is first migrated in one transaction.
    """
    with lock_directory(directory), closing(Gradebook(directory)) as gradebook:
        if class_directory.has_format_1_class(directory):
            with gradebook.transaction():
                if not gradebook.runs:
                    _insert_migrated_rows(gradebook)
            class_directory.archive_settings_file(directory)
        yield gradebook


def _insert_migrated_rows(gradebook: Gradebook) -> None:
    directory = gradebook.directory
    digests = gradebook.database.store_files({"bundle": (directory / "record.zip").read_bytes()})
    with class_directory.report_damaged_file(directory / class_directory.SETTINGS_FILE):
        settings = class_directory.read_run_settings(directory)
        gradebook.add_rows(GradingRun(bundle_digest=digests["bundle"], **settings))
    for path in sorted(directory.glob("*/results.json")):
        with class_directory.report_damaged_file(path):
            record = class_directory.read_student_record(path)
            result = StudentResult.model_validate(record.result)
        files = gradebook.database.store_files(record.files)
        attempt = Attempt(
            identity=result.identity,
            fingerprint=result.submission_fingerprint,
            files=files,
            is_complete=False,
        )
        gradebook.add_rows(attempt, ResultRow(result=result, files=files))
