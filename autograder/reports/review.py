"""Lists the items that need manual review, for the report and the marking page's review queue."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from autograder.gradebook.attempts import order_attempts
from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.grades import GradeState, SubmissionGrade, TaskGrade
from autograder.gradebook.regrades import list_regrade_requests
from autograder.gradebook.scores import ScoreSheet
from autograder.lms.names import split_words
from autograder.reports.review_item import ReviewItem, ReviewReason
from autograder.similarity.flags import Comparison, SimilarityFlag, collect_flags

INSTRUCTIONS = {
    GradeState.CONFLICT: "Enter the grade that is to count.",
    GradeState.OUTDATED: "Keep the grade, or grade the answer again.",
    GradeState.FAULT: "Run gailkit grade again, or give the points yourself.",
    GradeState.NEEDS_REVIEW: "Look at the files, and give the points.",
    GradeState.UNGRADED: "Look at the files, and give the points.",
}
"""The instruction to the marker for a task without a final grade, keyed by grade state."""


def list_review_items(gradebook: Gradebook) -> list[ReviewItem]:
    """Return the class's unresolved review items, without the dismissed notices."""
    sheet = ScoreSheet(gradebook)
    items = [*_find_regrade_items(gradebook), *_find_deadline_items(sheet)]
    for submission_grade in gradebook.list_submission_grades():
        items += _find_task_items(submission_grade)
        items += _find_content_items(submission_grade)
        items += _find_earlier_attempt_items(submission_grade, sheet)
        items += _find_ownership_items(submission_grade, sheet)
    items += _find_possible_resubmissions(gradebook)
    items += (create_flag_item(flag, gradebook) for flag in collect_flags(gradebook))
    items += _find_class_items(gradebook)
    dismissed_keys = {action.dismisses for action in gradebook.list_active_actions()}
    return [item for item in items if not item.is_dismissed(dismissed_keys)]


def get_review_message(task_grade: TaskGrade) -> str:
    """Return the reason why `task_grade` needs a manual review, or "" if it needs none."""
    is_ungraded = task_grade.state is GradeState.UNGRADED
    if is_ungraded and task_grade.task.is_automatic and task_grade.auto_result.files:
        default_message = f"The grader cannot decide. {task_grade.grader_messages[0]}"
        return task_grade.review_message or default_message
    return task_grade.review_message


def _find_regrade_items(gradebook: Gradebook) -> Iterator[ReviewItem]:
    for request in list_regrade_requests(gradebook):
        if request.reply is None:
            yield ReviewItem(
                reason=ReviewReason.REGRADE_REQUEST,
                message=f"A regrade request for {request.subject}: {request.text}",
                instruction="Change the grade if it is wrong, and reply on the student's page.",
                submission_grade=gradebook.get_submission_grade(request.student),
            )


def _find_deadline_items(sheet: ScoreSheet) -> Iterator[ReviewItem]:
    """Yield one item for all unknown submission times, and one for all unmatched extensions."""
    grades = sheet.gradebook.list_submission_grades()
    if untimed := [grade for grade in grades if sheet.list_untimed_uploads(grade.identity.student)]:
        yield ReviewItem(
            reason=ReviewReason.UNKNOWN_TIME,
            message=f"Submissions whose score depends on a time that is not known: {len(untimed)}.",
            instruction="Pass their times with --times, or enter them on the students' pages.",
            untimed_submissions=untimed,
        )
    if names := sheet.arrangements.unmatched_names:
        yield ReviewItem(
            reason=ReviewReason.UNMATCHED_ARRANGEMENT,
            message=f"These extensions or adjustments match no student: {', '.join(names)}.",
            instruction="Correct each name, unless that student has not submitted yet.",
        )


def _find_earlier_attempt_items(latest: SubmissionGrade, sheet: ScoreSheet) -> Iterator[ReviewItem]:
    """Yield an item for an earlier attempt's tasks that marking the latest attempt leaves open."""
    student = latest.identity.student
    if sheet.list_untimed_uploads(student):
        return
    for earlier in sheet.list_earlier_grades(student):
        open_grades = []
        for name, task_grade in earlier.task_grades.items() if earlier else ():
            is_shared = task_grade.has_same_inputs(latest.result_row)
            is_marked_later = is_shared and not latest.task_grades[name].state.is_final
            if not (task_grade.state.is_final or is_marked_later):
                open_grades.append(task_grade)
        if earlier is None or open_grades:
            yield ReviewItem(
                reason=ReviewReason.EARLIER_ATTEMPT,
                message="The score depends on an earlier attempt, which is not fully graded.",
                instruction="Mark it in the marking page." if earlier else "Run gailkit grade.",
                submission_grade=latest,
                task_grades=open_grades,
            )


def _find_task_items(submission_grade: SubmissionGrade) -> Iterator[ReviewItem]:
    """Yield one item for each group of tasks with the same review message and instruction."""
    groups = defaultdict[tuple[str, str], list[TaskGrade]](list)
    for task_grade in submission_grade.task_grades.values():
        if message := get_review_message(task_grade):
            instruction = INSTRUCTIONS.get(task_grade.state, "Keep the comment, or write another.")
            groups[message, instruction].append(task_grade)
    for (message, instruction), task_grades in groups.items():
        yield ReviewItem(
            reason=ReviewReason.TASK_GRADE,
            message=message,
            instruction=instruction,
            submission_grade=submission_grade,
            task_grades=task_grades,
        )


def _find_content_items(submission_grade: SubmissionGrade) -> Iterator[ReviewItem]:
    """Yield the review items for files that no marker has read, and for a blank submission."""
    task_grades = submission_grade.task_grades.values()
    is_all_automatic = all(grade.state is GradeState.AUTOMATIC for grade in task_grades)
    review_files = submission_grade.result.grading.manual_review_files
    if submission_grade.unseen_files:
        yield ReviewItem(
            reason=ReviewReason.UNSEEN_FILES,
            message=submission_grade.describe_unseen_files(),
            instruction="Read it, change any grade that it affects, and confirm the rest.",
            submission_grade=submission_grade,
        )
    elif is_all_automatic and review_files:
        names = ", ".join(review_files)
        yield ReviewItem(
            reason=ReviewReason.UNASSIGNED_TEXT,
            details=review_files,
            message=f"There is content outside the answers in {names}, and no marker has read it.",
            instruction="Read it, and change any grade that it affects.",
            submission_grade=submission_grade,
        )
    if is_all_automatic and not any(grade.auto_result.answer for grade in task_grades):
        yield ReviewItem(
            reason=ReviewReason.BLANK_SUBMISSION,
            message="The submission is blank: no task is answered.",
            instruction="It scores 0. Ask the student whether they sent the right files.",
            submission_grade=submission_grade,
        )


def _find_ownership_items(
    submission_grade: SubmissionGrade, sheet: ScoreSheet
) -> Iterator[ReviewItem]:
    """Yield the review items for unconfirmed partners, and for an attempt of uncertain order."""
    student = submission_grade.identity.student
    if partners := sheet.list_unconfirmed_partners(student):
        yield ReviewItem(
            reason=ReviewReason.UNCONFIRMED_PARTNERS,
            details=partners,
            message=f"The submission names as partners: {', '.join(partners)}.",
            instruction="Confirm them, so that they get this grade too.",
            submission_grade=submission_grade,
        )
    attempts = sheet.gradebook.attempts[student]
    last_imported = attempts[-1]
    if last_imported.is_position_uncertain and last_imported is not order_attempts(attempts)[-1]:
        date = f"{last_imported.time:%Y-%m-%d}"
        yield ReviewItem(
            reason=ReviewReason.OLDER_ATTEMPT,
            details=[date],
            message=(
                f"The download graded on {date} holds files that are older than this student's "
                "latest, or were submitted before. They do not replace the latest attempt."
            ),
            instruction="If they should, grade this student's files alone with --replace.",
            submission_grade=submission_grade,
        )


def _find_possible_resubmissions(gradebook: Gradebook) -> Iterator[ReviewItem]:
    """Yield an item for each student id that extends another id, as `ada_v2` extends `ada`."""
    grades = {
        tuple(split_words(grade.identity.student)): grade
        for grade in gradebook.list_submission_grades()
    }
    for words, submission_grade in grades.items():
        prefixes = (words[:length] for length in range(len(words) - 1, 0, -1))
        other = next((grades[prefix] for prefix in prefixes if prefix in grades), None)
        if other and submission_grade.identity.layout in ("one", "folders"):
            yield ReviewItem(
                reason=ReviewReason.POSSIBLE_RESUBMISSION,
                message="The first file name extends the second, so they may be one student.",
                instruction="If so, grade those files alone, with --student and the second id.",
                submission_grade=submission_grade,
                other_submission=other,
            )


def create_flag_item(flag: SimilarityFlag, gradebook: Gradebook) -> ReviewItem:
    return ReviewItem(
        reason=flag.kind,
        details=flag.details,
        message=f"{flag.reason}.",
        instruction="Judge the evidence yourself. It changes no grade, and no student sees it.",
        submission_grade=gradebook.get_submission_grade(flag.student),
        other_submission=gradebook.get_submission_grade(flag.classmate) if flag.classmate else None,
        flag=flag,
    )


def _find_class_items(gradebook: Gradebook) -> Iterator[ReviewItem]:
    """Yield the class-level review items: a failed comparison, and unassigned files."""
    if error_message := Comparison.load_latest(gradebook).result.error_message:
        yield ReviewItem(
            reason=ReviewReason.COMPARISON_FAILED,
            message=error_message,
            instruction="Grade again with a network connection. No grade depends on it.",
        )
    if files := gradebook.run.unassigned:
        yield ReviewItem(
            reason=ReviewReason.UNASSIGNED_FILES,
            details=files,
            message=f"These files belong to no student: {', '.join(files)}",
            instruction="Name each file after its student, and grade again.",
        )
