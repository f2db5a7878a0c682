"""Finds the extension and the adjustment that currently apply to each student."""

from __future__ import annotations

from collections import defaultdict
from datetime import datetime
from itertools import chain

from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.rows import Action, Arrangement
from autograder.lms.names import LMSUser, is_compatible_name, normalize_id
from autograder.lms.roster import Recipients, UserIndex

Person = LMSUser | str
"""A user, or the id of a submission that matches no user."""
ArrangementEvent = tuple[Action, Arrangement]


class PersonIndex:
    """Looks up the people whom an instructor means by an id, a login or a name."""

    def __init__(self, gradebook: Gradebook, recipients: Recipients) -> None:
        self._gradebook = gradebook
        self._recipients = recipients.by_submission
        users = gradebook.run.people or list(chain.from_iterable(self._recipients.values()))
        self._user_index = UserIndex(users, is_complete=True)
        self._students_by_id = {normalize_id(student): student for student in self._recipients}

    def list_people(self, student: str) -> list[Person]:
        """Return the recipients of the submission `student`, or its id if it has no recipients."""
        return list(self._recipients[student]) or [student]

    def find_people(self, text: str, name: str = "") -> list[Person]:
        """Return the user that `text` identifies, or else the people of that submission id.

        Return an empty list if nothing matches. Without `name`, the list is also empty if `text`
        identifies both a user and someone else's submission.
        """
        user = self._user_index.find_user(text, name)
        student = self._students_by_id.get(normalize_id(text))
        if student is None:
            return [user] if user else []
        if user:
            return [user] if name or user in self._recipients[student] else []
        submission_name = self._gradebook.attempts[student][-1].identity.name
        return self.list_people(student) if is_compatible_name(submission_name, name) else []


class Arrangements:
    """The extensions and adjustments of a class. The latest entry for a person applies."""

    def __init__(self, gradebook: Gradebook, recipients: Recipients) -> None:
        self.index = PersonIndex(gradebook, recipients)
        self.history = defaultdict[Person, list[ArrangementEvent]](list)
        """Each person's entries, including those that are undone or replaced, oldest first."""
        self._recipients = recipients
        self._current: dict[tuple[Person, str], ArrangementEvent] = {}
        unmatched_entries: dict[tuple[str, str], Arrangement] = {}
        for action in gradebook.actions.values():
            is_undone = action.id in gradebook.undone_action_ids
            for entry in action.arrangements:
                people = self.index.find_people(entry.student, entry.name)
                for person in people:
                    self.history[person].append((action, entry))
                    if not is_undone:
                        self._apply_entry(person, action, entry)
                if not (people or is_undone):
                    unmatched_entries[entry.student, entry.kind] = entry
        self.unmatched_names = sorted(
            {entry.student for entry in unmatched_entries.values() if not entry.is_empty}
        )
        """The names in the current entries that do not match exactly one student."""

    def _apply_entry(self, person: Person, action: Action, entry: Arrangement) -> None:
        current = self._current.get((person, entry.kind))
        is_deleted_row = action.source == "file" and entry.is_empty
        # Deleting a row of a file cancels only what a file set.
        if not (is_deleted_row and current and current[0].source != "file"):
            self._current[person, entry.kind] = (action, entry)

    def get_extension(self, person: Person) -> datetime | None:
        event = self._current.get((person, "extension"))
        return event[1].due if event else None

    def get_submission_extension(self, student: str) -> datetime | None:
        """Return the latest extension of the people of the submission `student`, if any."""
        extensions = map(self.get_extension, self.index.list_people(student))
        return max(filter(None, extensions), default=None)

    def get_adjustment(self, person: Person) -> float:
        """Return the points that are added for `person`. The default is the groups file's value."""
        if event := self._current.get((person, "adjustment")):
            return event[1].points or 0
        return 0 if isinstance(person, str) else self._recipients.adjustments.get(person, 0)
