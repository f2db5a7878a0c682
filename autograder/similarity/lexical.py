"""Lexical similarity of answers. It detects a verbatim, shortened or lightly edited copy."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

import numpy as np

from common.arrays import Array

WORD_PATTERN = re.compile(r"[^\W\d_]{3,}")
SENTENCE_BOUNDARY_PATTERN = re.compile(r"(?<=[.!?])\s+|\n\s*\n|\n(?=\s*[-*>#])")
STEM_LENGTH = 5
"""The number of leading letters of a word that form its stem."""
WINDOW_SIZE = 3
"""The maximum distance, in stems, between the two stems of a skip-gram."""
MIN_WORDS = 20
"""The minimum word count of a compared answer. Shorter answers can match by chance."""
MIN_SENTENCE_WORDS = 4
MAX_CHARACTERS = 20_000
"""The number of leading characters of an answer that are compared."""
SIMILARITY_THRESHOLD = 0.22
"""The minimum TF-IDF cosine similarity of a match.

Most independent answers score below 0.1. A half-copied answer scores at least 0.3.
"""
PRIOR_ANSWER_COUNT = 20
"""The pseudocount added to the number of answers in the inverse document frequency.

It gives a skip-gram that occurs in two answers a high weight, even in a small class.
"""


def _extract_stems(text: str) -> list[str]:
    # The import is local because scikit-learn loads slowly.
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    words = WORD_PATTERN.findall(text.casefold())
    return [word[:STEM_LENGTH] for word in words if word not in ENGLISH_STOP_WORDS]


@functools.lru_cache(maxsize=8192)
def extract_skip_grams(text: str) -> frozenset[str]:
    """Return the unordered pairs of stems in `text` that are at most `WINDOW_SIZE` apart."""
    stems = _extract_stems(text)
    return frozenset(
        f"{first} {second}" if first < second else f"{second} {first}"
        for next_index, first in enumerate(stems, start=1)
        for second in stems[next_index : next_index + WINDOW_SIZE]
    )


def extract_answer_sentences(answer: str, question: str) -> list[str]:
    """Return the sentences of `answer`, except short ones and those that repeat `question`.

    The result is empty if fewer than `MIN_WORDS` words remain.
    """
    if len(answer.split()) < MIN_WORDS:
        return []
    question_grams = extract_skip_grams(question)
    sentences = []
    for sentence in SENTENCE_BOUNDARY_PATTERN.split(answer[:MAX_CHARACTERS]):
        words = sentence.split()
        grams = extract_skip_grams(sentence)
        repeats_question = len(grams & question_grams) > len(grams) / 2
        if len(words) >= MIN_SENTENCE_WORDS and not repeats_question:
            sentences.append(" ".join(words))
    word_count = len(WORD_PATTERN.findall(" ".join(sentences)))
    return sentences if word_count >= MIN_WORDS else []


def compute_similarity(answers: Sequence[Sequence[str]], question: str) -> Array:
    """Return the TF-IDF cosine similarity of the answers' skip-grams, shape (answers, answers).

    Each answer is a list of sentences. The skip-grams of `question` are excluded. The result is
    divided by `SIMILARITY_THRESHOLD`, so 1 or more is a match.
    """
    question_grams = extract_skip_grams(question)
    answer_grams = [
        extract_skip_grams(" ".join(sentences)) - question_grams for sentences in answers
    ]
    if sum(map(bool, answer_grams)) < 2:
        return np.zeros((len(answers), len(answers)), np.float32)

    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.preprocessing import normalize

    counts = CountVectorizer(analyzer=list, dtype=np.float32).fit_transform(answer_grams)
    inverse_frequencies = 1 + np.log((len(answers) + PRIOR_ANSWER_COUNT) / counts.sum(axis=0))
    vectors = normalize(counts.multiply(inverse_frequencies).tocsr())
    return np.asarray((vectors @ vectors.T).toarray() / SIMILARITY_THRESHOLD, np.float32)
