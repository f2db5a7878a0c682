"""Erases a student's rows and files from `class.db`."""

from __future__ import annotations

import uuid
from typing import TypeVar

from autograder.erasure.plan import ErasurePlan
from autograder.gradebook.arrangements import PersonIndex
from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.recipients import get_class_recipients
from autograder.gradebook.rows import (
    Action,
    Arrangement,
    Attempt,
    Erasure,
    ExportSnapshot,
    FlagDecision,
    GradingRun,
    ResultRow,
    ScoreLog,
    WorkbookImport,
)
from autograder.gradebook.scores import ScoreSheet
from autograder.grading.results import Identity
from autograder.lms.roster import GroupMember
from autograder.similarity.flags import Comparison
from autograder.storage.models import StoredModel

ERASED_SOURCE = "an erased student"
Value = TypeVar("Value")
ModelT = TypeVar("ModelT", bound=StoredModel)


def erase_from_database(plan: ErasurePlan, gradebook: Gradebook) -> None:
    """Carry out `plan` in one transaction, and add the `Erasure` that keeps the student out."""
    database = gradebook.database
    with database.allow_erasure():
        gradebook.refresh()
        _copy_group_extensions(plan, gradebook)
        eraser = _RowEraser(plan, gradebook)
        database.rewrite_rows(GradingRun, eraser.rewrite_run)
        database.rewrite_rows(Attempt, eraser.rewrite_attempt)
        database.rewrite_rows(ResultRow, eraser.rewrite_result)
        database.rewrite_rows(Action, eraser.rewrite_action)
        database.rewrite_rows(ExportSnapshot, eraser.rewrite_entry)
        database.rewrite_rows(WorkbookImport, eraser.rewrite_import)
        database.rewrite_rows(ScoreLog, eraser.rewrite_score_log)
        database.rewrite_rows(Erasure, eraser.rewrite_erasure)
        database.connection.execute("DELETE FROM claims")
        new_ids = {student: owner.id for student, owner in plan.transfers.items()}
        erased_students = gradebook.erased_students
        erasure = erased_students.create_erasure(plan.former_students, plan.users, new_ids)
        _finish_erasure(erasure, gradebook)


def _copy_group_extensions(plan: ErasurePlan, gradebook: Gradebook) -> None:
    """Give each remaining member the group's deadline, which may be the erased student's."""
    sheet = ScoreSheet(gradebook)
    entries = []
    for student in plan.shared_students:
        due = sheet.arrangements.get_submission_extension(student)
        entries += [
            Arrangement(student=user.id, name=user.name, kind="extension", due=due)
            for user in sheet.recipients.by_submission[student]
            if user not in plan.users and sheet.arrangements.get_extension(user) != due
        ]
    if entries:
        key = uuid.uuid4().hex
        gradebook.add_rows(Action(key=key, marker="gailkit", source="page", arrangements=entries))


def erase_copied_answers(gradebook: Gradebook) -> None:
    """Erase the earlier classes' answers that a database of format 2 copied, and their excerpts."""
    if not any(run.earlier_classes_digest for run in gradebook.runs):
        return
    cleared_fields = {"earlier_classes_digest": "", "comparison_digest": ""}
    with gradebook.database.allow_erasure():
        gradebook.database.rewrite_rows(
            GradingRun, lambda run: run.model_copy(update=cleared_fields)
        )
        _finish_erasure(Erasure(keys=[]), gradebook)


def _finish_erasure(erasure: Erasure, gradebook: Gradebook) -> None:
    """Add `erasure`, which makes every `Gradebook` reload, and delete the unreferenced files."""
    gradebook.add_rows(erasure)
    digests = set[str]()
    for run in gradebook.runs:
        digests.update([run.bundle_digest, run.earlier_classes_digest, run.comparison_digest])
    for attempt in gradebook.database.read_rows(Attempt, after=0):
        digests.update(attempt.files.values())
    for result_row in gradebook.results.values():
        digests.update(result_row.files.values())
    gradebook.database.delete_files_except(digests)


class _RowEraser:
    """Each `rewrite` method returns its row without the student, or `None` to erase the row."""

    def __init__(self, plan: ErasurePlan, gradebook: Gradebook) -> None:
        self.plan = plan
        self.gradebook = gradebook
        self.person_index = PersonIndex(gradebook, get_class_recipients(gradebook))
        # The attempts that a wrong layout created may contain any student's files.
        self.kept_attempt_ids = {
            attempt.id for attempts in gradebook.attempts.values() for attempt in attempts
        }
        self.new_ids = {
            student: plan.transfers[student].id if student in plan.transfers else student
            for student in gradebook.attempts.keys() - plan.students
        }
        """The id after the erasure of each submission that stays, keyed by its current id."""
        self.kept_snapshot_keys = {
            key for key, snapshot in gradebook.snapshots.items() if snapshot.student in self.new_ids
        }
        self.comparison_digest = self._rewrite_comparison().store(gradebook)

    def rewrite_run(self, run: GradingRun) -> GradingRun:
        if run.people is not None:
            erased_ids = {user.id for user in self.plan.users}
            run.people = [user for user in run.people if user.id not in erased_ids]
        run.members = [
            self._rewrite_member(member)
            for member in run.members
            if not self._is_erased(member.student, member.name)
        ]
        run.names = {
            student: name
            for student, name in run.names.items()
            if self.new_ids.get(student) == student
        }
        run.unassigned = [
            path for path in run.unassigned if not self.plan.mention_pattern.search(path)
        ]
        if run.comparison_digest:
            run.comparison_digest = self.comparison_digest
        return run

    def rewrite_attempt(self, attempt: Attempt) -> Attempt | None:
        if attempt.id not in self.kept_attempt_ids or attempt.identity.student not in self.new_ids:
            return None
        if attempt.identity.student in self.plan.transfers:
            attempt.identity = self._transfer_identity(attempt.identity)
            attempt.download_path = ""
            attempt.source_sizes = {}
        return attempt

    def rewrite_result(self, row: ResultRow) -> ResultRow | None:
        student = row.result.identity.student
        if student in self.plan.transfers:
            row.result.identity = self._transfer_identity(row.result.identity)
        return row if student in self.new_ids else None

    def rewrite_action(self, action: Action) -> Action | None:
        blank_action = Action(key=action.key, marker=action.marker, source=action.source)
        blank_fields = blank_action.model_dump(exclude={"time"})
        was_blank = action.model_dump(exclude={"time"}) == blank_fields
        action.grades = list(filter(None, map(self.rewrite_entry, action.grades)))
        action.times = list(filter(None, map(self.rewrite_entry, action.times)))
        action.regrade = action.regrade and self.rewrite_entry(action.regrade)
        action.flag_decision = action.flag_decision and self._rewrite_decision(action.flag_decision)
        action.partners = self._rewrite_keys(action.partners)
        action.seen_files = self._rewrite_keys(action.seen_files)
        action.arrangements = [
            entry for entry in action.arrangements if not self._is_erased(entry.student, entry.name)
        ]
        is_blank = action.model_dump(exclude={"time"}) == blank_fields
        return None if is_blank and not was_blank else action

    def rewrite_entry(self, entry: ModelT) -> ModelT | None:
        """Rewrite `entry`, whose field `student` is the id of a submission."""
        new_id = self.new_ids.get(dict(entry)["student"])
        return None if new_id is None else entry.model_copy(update={"student": new_id})

    def rewrite_erasure(self, erasure: Erasure) -> Erasure:
        successors = erasure.successors.items()
        erasure.successors = {
            key: self.new_ids[old] for key, old in successors if old in self.new_ids
        }
        return erasure

    def rewrite_import(self, row: WorkbookImport) -> WorkbookImport:
        erased_keys = self.gradebook.snapshots.keys() - self.kept_snapshot_keys
        row.edits = {
            key: edit for key, edit in row.edits.items() if key.partition("/")[0] not in erased_keys
        }
        return row

    def rewrite_score_log(self, log: ScoreLog) -> ScoreLog:
        log.scores = self._rewrite_keys(log.scores)
        log.totals = self._rewrite_keys(log.totals)
        log.changes = list(filter(None, map(self.rewrite_entry, log.changes)))
        return log

    def _is_erased(self, text: str, name: str) -> bool:
        """Return whether `text` and `name`, from a groups or extensions file, mean the student."""
        people = self.person_index.find_people(text, name)
        if not people:
            return self.plan.is_student_key(text)
        return all(person in self.plan.users or person in self.plan.students for person in people)

    def _rewrite_keys(self, values: dict[str, Value]) -> dict[str, Value]:
        return {self.new_ids[key]: value for key, value in values.items() if key in self.new_ids}

    def _rewrite_member(self, member: GroupMember) -> GroupMember:
        if self.plan.is_student_key(member.submission_id):
            member.submission_id = self.new_ids.get(member.submission_id, "")
        return member

    def _transfer_identity(self, identity: Identity) -> Identity:
        owner = self.plan.transfers[identity.student]
        return identity.model_copy(
            update={"student": owner.id, "name": owner.name, "feedback_name": ""}
        )

    def _rewrite_decision(self, decision: FlagDecision) -> FlagDecision | None:
        """Keep the classmate's half of a decision on a flag between them and the student."""
        student = self.new_ids.get(decision.student)
        classmate = self.new_ids.get(decision.classmate)
        if student and (classmate or not decision.classmate):
            return decision.model_copy(update={"student": student, "classmate": classmate or ""})
        if not (student or classmate):
            return None
        for passage in decision.passages:
            passage.text = passage.text if student else passage.other_text
            passage.other_text = ""
        decision.student = student or classmate or ""
        decision.classmate = ""
        decision.external_source = ERASED_SOURCE
        return decision

    def _rewrite_comparison(self) -> Comparison:
        comparison = Comparison.load_latest(self.gradebook)
        # The matches refer to the classmates by index, so an erased student leaves an empty id.
        comparison.classmates = [self.new_ids.get(student, "") for student in comparison.classmates]
        erased_indices = {
            index for index, student in enumerate(comparison.classmates) if not student
        }
        comparison.result.matches = [
            match
            for match in comparison.result.matches
            if erased_indices.isdisjoint([match.source_index, match.other_index])
        ]
        return comparison
