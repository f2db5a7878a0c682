"""Compares names and ids, which a download, a gradebook and an instructor format differently."""

from __future__ import annotations

import re
import unicodedata

from pydantic import ConfigDict

from autograder.storage.models import StoredModel


class LMSUser(StoredModel):
    """The user in one row of a gradebook."""

    model_config = ConfigDict(frozen=True)

    id: str
    """The user's id, normalized by `normalize_id`."""
    name: str = ""
    logins: tuple[str, ...] = ()
    """The other normalized identifiers in the row, such as a username or an email address."""
    group: str = ""
    is_test: bool = False
    """True for the LMS's test account."""

    def __str__(self) -> str:
        return f"{self.name} {self.id}".strip()


def normalize_text(text: str) -> str:
    """Return `text` case-folded and in NFC form, with single spaces between its words."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def normalize_id(text: str) -> str:
    """Return `text` normalized, without the leading `#` or trailing `.0` that exports add."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", normalize_text(text).removeprefix("#"))


def split_words(name: str) -> list[str]:
    """Return the normalized words of `name`. Apostrophes are dropped, as in an LMS's file names."""
    return re.findall(r"[^\W_]+", re.sub(r"['\u2019]", "", normalize_text(name)))


def build_name_key(name: str) -> str:
    """Return a dictionary key for `name` that does not depend on the order of its words."""
    return " ".join(sorted(split_words(name)))


def build_letter_key(name: str) -> str:
    """Return the sorted letters of `name`, which "Ada Lind" shares with Canvas's "lindada"."""
    return "".join(sorted("".join(split_words(name))))


def is_same_name(first: str, second: str) -> bool:
    """Return whether two names are equal, apart from word order and separators.

    For example, "Ada Lind" equals both "Lind, Ada" and "lindada".
    """
    first_words = split_words(first)
    second_words = split_words(second)
    if not first_words:
        return False
    rotations = (
        "".join(first_words[start:] + first_words[:start]) for start in range(len(first_words))
    )
    return "".join(second_words) in rotations or sorted(first_words) == sorted(second_words)


def is_compatible_name(first: str, second: str) -> bool:
    """Return whether the names `first` and `second`, found with one id, can be the same person's.

    Either name may be empty, or may lack a middle name or a nickname.
    """
    shorter, longer = sorted((set(split_words(first)), set(split_words(second))), key=len)
    return not shorter or is_same_name(first, second) or (len(shorter) > 1 and shorter <= longer)


def is_same_label(first: str, second: str) -> bool:
    """Return whether two group labels are non-empty and equal, ignoring case and separators.

    Order and number boundaries count: "1 of 2" is not "2 of 1", and "1-12" is not "11-2".
    """
    has_same_text = "".join(split_words(first)) == "".join(split_words(second)) != ""
    return has_same_text and re.findall(r"\d+", first) == re.findall(r"\d+", second)


def compile_mention_pattern(names: list[str], ids: list[str]) -> re.Pattern[str]:
    """Return a pattern for each of `names`, with the surname first or last, and for `ids`.

    An id of under three characters, or a number of under five digits, is too common to match.
    """
    phrases = set[tuple[str, ...]]()
    for words in map(_split_spelling, names):
        phrases.update((*words[start:], *words[:start]) for start in range(len(words)))
    for text in ids:
        if len(text) >= (5 if text.isdigit() else 3):
            phrases.add(tuple(_split_spelling(text)))
    alternatives = [
        r"[\W_]{0,3}".join(map(re.escape, words))
        for words in sorted(phrases, key=len, reverse=True)
        if words
    ]
    return re.compile(rf"(?i)(?<![^\W_])(?:{'|'.join(alternatives) or '(?!)'})(?![^\W_])")


def _split_spelling(text: str) -> list[str]:
    """Return the words of `text` as they are spelled, which `split_words` changes in O'Neil."""
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text).lower())
