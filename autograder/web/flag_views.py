"""Prepares similarity flags for display, with their evidence and the markers' decisions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.rows import Action, FlagDecision, Passage
from autograder.grading.task import Task
from autograder.reports.review import create_flag_item
from autograder.similarity.earlier_classes import read_earlier_answers
from autograder.similarity.flags import FlagKind, SimilarityFlag

RUN_FLAG_KINDS = (FlagKind.CLASSMATE_RUN_ID, FlagKind.SAME_RUN_ID, FlagKind.SAME_WEIGHTS)


@dataclass
class FlagView:
    """A current flag, or the stored evidence of a flag that a marker has decided."""

    key: str
    """The `ReviewItem.key` of the flag."""
    student: str
    classmate: str
    external_source: str
    reason: str
    passages: list[Passage]
    tasks: list[Task]
    """The tasks whose answers the evidence comes from."""
    decision_action: Action | None = None
    """The action that decided or dismissed the flag, or `None` while it is open."""

    def concerns(self, task: Task) -> bool:
        return any(other.name == task.name for other in self.tasks)


def create_flag_view(flag: SimilarityFlag, gradebook: Gradebook) -> FlagView:
    view = _create_view(create_flag_item(flag, gradebook).key, flag, gradebook)
    tasks = gradebook.bundle.tasks
    if flag.kind in RUN_FLAG_KINDS:
        view.tasks = [task for task in tasks if task.shows_runs]
    elif flag.passages:  # only the closest tasks have passages
        view.tasks = [task for task in tasks if task.number in flag.details]
    return view


def list_flag_views(
    student: str, flags: Sequence[SimilarityFlag], gradebook: Gradebook
) -> list[FlagView]:
    """Return the views of `flags`, and of the other decided flags of `student`."""
    views = {view.key: view for view in (create_flag_view(flag, gradebook) for flag in flags)}
    for action in gradebook.list_active_actions():
        decision = action.flag_decision
        if decision and student in (decision.student, decision.classmate):
            views.setdefault(action.dismisses, _create_view(action.dismisses, decision, gradebook))
        if action.dismisses in views:
            views[action.dismisses].decision_action = action
    return list(views.values())


def _create_view(key: str, flag: SimilarityFlag | FlagDecision, gradebook: Gradebook) -> FlagView:
    """Create a view whose passages from an earlier class are read from that class's directory."""
    tasks = {task.number: task for task in gradebook.bundle.tasks}
    earlier_answers = read_earlier_answers(flag.external_source, gradebook)
    passages = []
    for passage in flag.passages:
        task_name = tasks[passage.task].name if passage.task in tasks else ""
        other_text = passage.other_text or earlier_answers.get(task_name, "")
        passages.append(passage.model_copy(update={"other_text": other_text}))
    return FlagView(
        key=key,
        student=flag.student,
        classmate=flag.classmate,
        external_source=flag.external_source,
        reason=flag.reason,
        passages=passages,
        tasks=[tasks[passage.task] for passage in passages if passage.task in tasks],
    )
