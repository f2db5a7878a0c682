"""Recognises the students whom `gailkit remove` erased, without storing who they are."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from autograder.gradebook.rows import Erasure
from autograder.lms.names import LMSUser, build_letter_key, normalize_id
from autograder.storage.digests import hash_data


class ErasedStudents:
    """The active `Erasure` rows of a class. A key is a digest of `salt` and one identifier."""

    def __init__(self, erasures: Iterable[Erasure], salt: str) -> None:
        self._salt = salt
        self._erasures_by_key: dict[str, Erasure] = {}
        for erasure in erasures:
            for key in erasure.keys:
                if erasure.is_revoked:
                    self._erasures_by_key.pop(key, None)
                else:
                    self._erasures_by_key[key] = erasure

    def create_erasure(
        self, students: Iterable[str], users: Iterable[LMSUser], new_ids: Mapping[str, str]
    ) -> Erasure:
        """Return the row that excludes `users`, and the submissions with the ids `students`.

        `new_ids` has the new id of each of `students` that stays for its group.
        """
        keys = set(map(self._compute_submission_key, students))
        successors = {self._compute_submission_key(old): new for old, new in new_ids.items()}
        for user in users:
            keys.update(self._compute_key("user", user_id) for user_id in _list_ids(user))
            if user.name:
                keys.add(self._compute_key("name", build_letter_key(user.name)))
        return Erasure(keys=sorted(keys), successors=successors)

    def find_erasure(self, text: str) -> Erasure | None:
        """Return the erasure of the student whose id, login or name is `text`, if there is one."""
        return (
            self._look_up("submission", normalize_id(text))
            or self._look_up("user", normalize_id(text))
            or self._look_up("name", build_letter_key(text))
        )

    def has_submission(self, student: str) -> bool:
        return bool(self._look_up("submission", normalize_id(student)))

    def find_successor(self, student: str) -> str | None:
        """Return the new id of the group submission `student`, or `None` if it was not renamed."""
        key = self._compute_submission_key(student)
        erasure = self._erasures_by_key.get(key)
        return erasure.successors.get(key) if erasure else None

    def has_submitter(self, submitter: LMSUser) -> bool:
        """Return whether `submitter`, from a download, is erased. A number may be a group's id."""
        needs_name = submitter.id.isdigit() and submitter.name
        return self.has_user(submitter) and (not needs_name or self.has_name(submitter.name))

    def has_name(self, name: str) -> bool:
        return bool(self._look_up("name", build_letter_key(name)))

    def has_user(self, user: LMSUser) -> bool:
        return any(self._look_up("user", user_id) for user_id in _list_ids(user))

    def _look_up(self, namespace: str, identifier: str) -> Erasure | None:
        if not self._erasures_by_key:
            return None
        return self._erasures_by_key.get(self._compute_key(namespace, identifier))

    def _compute_submission_key(self, student: str) -> str:
        return self._compute_key("submission", normalize_id(student))

    def _compute_key(self, namespace: str, identifier: str) -> str:
        return hash_data([self._salt, namespace, identifier])[:32]


def _list_ids(user: LMSUser) -> list[str]:
    """Return the id and the logins of `user`. A numeric login may be another user's id."""
    return [user.id, *(login for login in user.logins if not login.isdigit())]
