"""Recomputes the legacy keys of `class.db`, which do not hash canonical JSON.

A legacy key hashes the `repr` of Python values, in some cases with an English sentence. Rows of
`class.db` are immutable, so a caller that finds a stored legacy key keeps using it. The values and
sentences in this module are part of the stored format: do not edit them.
"""

from __future__ import annotations

import hashlib
from collections import namedtuple
from collections.abc import Iterable, Mapping, Sequence

from autograder.storage.digests import hash_content

NOTICE_SENTENCES = {
    "unassigned_text": "There is more than answers in {}, and no marker has read it.",
    "blank_submission": "The hand-in is blank: no task is answered.",
    "unconfirmed_partners": "The hand-in names as partners: {}.",
    "older_attempt": (
        "The download graded on {} holds files that are older than this student's latest, or were "
        "handed in before. They do not replace those."
    ),
    "possible_resubmission": (
        "The first one's file name extends the second's, so they may be one student."
    ),
    "unassigned_files": "These files belong to no student: {}",
    "similar_wording": "Close wording in task {}.",
    "paraphrase": "The same line of thought in task {}.",
    "classmate_run_id": "A run for a classmate's id.",
    "same_run_id": "A run for the same id.",
    "same_weights": "The same weights.",
    "other_release": "Files of another release ({}).",
}
"""The sentence hashed into a notice's key, keyed by reason code. `{}` is the details field."""
EARLIER_ATTEMPT_SENTENCE = "An earlier attempt was not read."
Unread = namedtuple("Unread", ["reason", "is_legible"])


def compute_notice_key(
    reason: str,
    details: Sequence[str],
    *,
    stored_message: str,
    submission: tuple[str, str] | None,
    flag_parties: Sequence[object],
) -> str:
    """Return a notice's legacy key. `stored_message` is used if `reason` has no sentence.

    `submission` is a (student id, submission fingerprint) pair, or `None`. For a similarity flag,
    `flag_parties` holds the classmate's pair (or `None`) and the external source.
    """
    template = NOTICE_SENTENCES.get(reason)
    sentence = template.format(", ".join(details)) if template else stored_message
    return _hash_repr([submission, sentence, *flag_parties])[:16]


def compute_action_key(parts: Sequence[object]) -> str:
    """Return the legacy `Action.key` of the workbook edit that `parts` identifies."""
    return _hash_repr(list(parts))


def compute_input_digest(input_words: Sequence[str]) -> str:
    return _hash_repr(list(input_words))[:12]


def compute_attempt_fingerprint(
    files: Mapping[str, bytes], recency: Mapping[str, int], withheld_names: Iterable[str]
) -> str:
    """Return the legacy fingerprint of an attempt that has no rejected files."""
    digests = sorted((name, hash_content(data)) for name, data in files.items())
    recencies = sorted((name, recency[name]) for name in files)
    return _hash_repr((digests, recencies, "", "", sorted(withheld_names)))[:16]


def compute_rejected_fingerprint(
    rejection_reason: str, sizes: Sequence[tuple[str, int]], prefixes: Iterable[bytes]
) -> str:
    """Return the legacy fingerprint of a rejected attempt.

    `sizes` holds each entry's name and size, and `prefixes` holds its leading bytes.
    """
    digest = hashlib.sha256(repr(list(sizes)).encode())
    for prefix in prefixes:
        digest.update(prefix)
    return _hash_repr(([], [], rejection_reason, digest.hexdigest(), []))[:16]


def compute_submission_fingerprint(
    digests: Mapping[str, str],
    recency: Mapping[str, int],
    *,
    withheld: Mapping[str, tuple[str, bool]],
    rejected_attempts: Iterable[str],
    rejected_fingerprint: str,
) -> str:
    """Return the legacy fingerprint of a student's merged attempts.

    `rejected_attempts` lists the keys of `withheld` that represent a rejected earlier attempt.
    """
    unread = {name: Unread(*file) for name, file in withheld.items()}
    unread |= dict.fromkeys(rejected_attempts, Unread(EARLIER_ATTEMPT_SENTENCE, False))
    parts = [sorted(digests.items()), sorted(recency.items()), sorted(unread.items())]
    return _hash_repr([parts, rejected_fingerprint])[:16]


def _hash_repr(value: object) -> str:
    return hash_content(repr(value))
