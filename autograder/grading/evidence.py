"""Finds submitted content that is assigned to no task but may contain an answer."""

from __future__ import annotations

from autograder.grading.results import AutogradeResult, PendingReason, request_review
from autograder.submission.candidates import ENTRY_POINT_FUNCTIONS
from autograder.submission.parsed_file import ParsedFile
from autograder.submission.parsed_submission import ParsedSubmission
from autograder.submission.release_outline import ReleaseOutline, compute_digest
from autograder.submission.statements import Statement


def defer_for_unread_files(
    provisional: AutogradeResult, files: list[str], submission: ParsedSubmission
) -> AutogradeResult:
    """Return a review request for the unparsed `files` that stores the `provisional` result."""
    latest_name = max(files, key=lambda name: submission.recency[name])
    reason = submission.unparsed_files[latest_name].reason
    is_readable = all(submission.unparsed_files[name].is_human_readable for name in files)
    review = request_review(
        PendingReason.UNREAD_FILE,
        f"The answer may be in a file that was not read. {reason}",
        files,
        needs_review=not is_readable,
    )
    return review.model_copy(update={"provisional": provisional})


def collect_unassigned_prose(submission: ParsedSubmission, release: ReleaseOutline) -> set[str]:
    """Return the text of each passage in `submission` that is not assigned to a text task."""
    parsed_files = submission.parsed_files.values()
    return {text for file in parsed_files for text in _list_unassigned_passages(file, release)}


def digest_unassigned_prose(
    submission: ParsedSubmission, release: ReleaseOutline
) -> dict[str, str]:
    """Return the digest of each file's unassigned passages, keyed by file name.

    Files without unassigned passages are omitted.
    """
    digests = {}
    for name, parsed_file in submission.parsed_files.items():
        if passages := _list_unassigned_passages(parsed_file, release):
            words = " ".join(passages).split()
            digests[name] = compute_digest(" ".join(words).encode(errors="replace"))
    return digests


def list_linked_images(submission: ParsedSubmission, release: ReleaseOutline) -> set[str]:
    """Return the names of the image files linked from answers to text tasks, dropped or not."""
    targets = set[str | None]()
    for name, parsed_file in submission.parsed_files.items():
        for task_name in parsed_file.passages.keys() & release.text_tasks:
            text = parsed_file.passages[task_name].text
            targets.update(submission.resolve_image_links(name, text).values())
    return {name for name in submission.image_files if name in targets}


def find_stray_code(
    submission: ParsedSubmission, release: ReleaseOutline
) -> set[tuple[str, Statement]]:
    """Return a (file name, statement) pair for each student statement that no exercise uses.

    A function that the student has renamed is one example.
    """
    candidates = [
        candidate for by_file in submission.candidates.values() for candidate in by_file.values()
    ]
    for alternatives in submission.alternatives.values():
        candidates += alternatives
    used_statements = {
        candidate.source.statements[index]
        for candidate in candidates
        for index in candidate.dependency_indices
    }
    return {
        (name, statement)
        for name, parsed_file in submission.parsed_files.items()
        for source in parsed_file.sources
        for statement in source.statements
        if statement not in used_statements and _is_possible_answer(statement, release)
    }


def _list_unassigned_passages(parsed_file: ParsedFile, release: ReleaseOutline) -> list[str]:
    passages = parsed_file.passages.items()
    return [passage.text for name, passage in passages if name not in release.text_tasks]


def _is_possible_answer(statement: Statement, release: ReleaseOutline) -> bool:
    """Return whether `statement` may be a misplaced answer to an exercise.

    Quoted code, released code, entry-point calls and unrelated imports are excluded.
    """
    if not statement.cell.is_code or statement.normalized_ast in release.statements:
        return False
    starts_run = statement.loaded_names & {*ENTRY_POINT_FUNCTIONS, "get_ipython"}
    if starts_run and not statement.bound_names:
        return False
    return not statement.is_import or bool(statement.bound_names & {"*", *release.exercises})
