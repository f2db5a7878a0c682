"""The requests that undo and redo a marker's own actions."""

from __future__ import annotations

from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.rows import Action
from autograder.web.requests import ActionRequest
from common.errors import KitError


class UndoRequest(ActionRequest):
    """Undoes the marker's latest marking page action that has not been undone."""

    def build_action(self, gradebook: Gradebook, marker: str) -> Action:
        for action in reversed(_list_page_actions(gradebook, marker)):
            is_undone = action.id in gradebook.undone_action_ids
            if not (is_undone or action.undoes or action.redoes):
                _require_not_replaced(action, gradebook)
                return super().build_action(gradebook, marker).copy_as_new(undoes=action.id)
        raise KitError("There is no action to undo.")


class RedoRequest(ActionRequest):
    """Restores the action that the marker undid last, unless they have made a change since."""

    def build_action(self, gradebook: Gradebook, marker: str) -> Action:
        for action in reversed(_list_page_actions(gradebook, marker)):
            if action.undoes in gradebook.undone_action_ids:
                return super().build_action(gradebook, marker).copy_as_new(redoes=action.undoes)
            if not (action.undoes or action.redoes):
                break
        raise KitError("There is no action to redo.")


def find_reverted_action(action: Action, gradebook: Gradebook) -> Action | None:
    """Return the action that `action` undoes or redoes, or `None` if it does neither."""
    target_id = action.undoes or action.redoes
    if target_id is None:
        return None
    return next((other for other in gradebook.actions.values() if other.id == target_id), None)


def _list_page_actions(gradebook: Gradebook, marker: str) -> list[Action]:
    actions = gradebook.actions.values()
    return [action for action in actions if action.marker == marker and action.source == "page"]


def _require_not_replaced(action: Action, gradebook: Gradebook) -> None:
    """Raise `KitError` if an action that is not undone has replaced a grade of `action`."""
    for grade in action.grades:
        for event in gradebook.grade_events[grade.student, grade.task]:
            is_replacement = event.grade.part == grade.part and action.id in event.grade.replaces
            if is_replacement and event.action.id not in gradebook.undone_action_ids:
                raise KitError(
                    f"{event.action.marker} has changed that grade since, so it cannot be undone."
                )
