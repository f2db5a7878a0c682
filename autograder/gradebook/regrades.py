"""Pairs each regrade request with its reply."""

from __future__ import annotations

from typing import NamedTuple

from autograder.gradebook.gradebook import Gradebook


class RegradeRequest(NamedTuple):
    action_id: int
    student: str
    task_name: str
    subject: str
    """What the request concerns, such as "task 2d"."""
    text: str
    reply: str | None
    """The latest reply, or `None` while the request is open."""


def list_regrade_requests(gradebook: Gradebook) -> list[RegradeRequest]:
    """Return the requests of the class's current students, oldest first."""
    subjects = {task.name: f"task {task.number}" for task in gradebook.bundle.tasks}
    requests: dict[int, RegradeRequest] = {}
    for action in gradebook.list_active_actions():
        message = action.regrade
        if message is None or message.student not in gradebook.attempts:
            continue
        if message.request_id is None:
            requests[action.id] = RegradeRequest(
                action_id=action.id,
                student=message.student,
                task_name=message.task,
                subject=subjects.get(message.task, "the whole submission"),
                text=message.text,
                reply=None,
            )
        elif message.request_id in requests:
            requests[message.request_id] = requests[message.request_id]._replace(reply=message.text)
    return list(requests.values())
