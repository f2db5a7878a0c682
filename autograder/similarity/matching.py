"""Compares the written answers of all submissions, and extracts the passages that are similar.

All scores are divided by their threshold, so a score of 1 or more is a match.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated

import numpy as np

from autograder.gradebook.rows import Passage
from autograder.grading.task import Task
from autograder.similarity import lexical, semantic
from autograder.similarity.embedding_cache import EmbeddingCache
from autograder.storage.models import StoredModel, create_alias
from common.arrays import Array
from common.errors import KitError

MAX_MATCHES = 8
"""The maximum number of in-class matches per submission, and separately of external matches.

It includes a margin for matches within a group, which are removed later.
"""
MAX_PASSAGES = 3
"""The maximum number of passages in one `Match`."""
MAX_PASSAGE_LENGTH = 450
"""The maximum length in characters of an excerpt from a lexical match."""
MAX_PARAPHRASE_LENGTH = 3 * MAX_PASSAGE_LENGTH
MIN_SHARED_SKIP_GRAMS = 4
"""The minimum number of skip-grams that an excerpt's first sentence and the other answer share."""
TASK_REPORT_THRESHOLD = 0.5
"""The minimum normalized semantic score for a task to be listed in a paraphrase match."""


class Match(StoredModel):
    """Two similar sources, identified by their indices in the `sources` of `compare_answers`."""

    source_index: Annotated[int, create_alias("own")]
    other_index: Annotated[int, create_alias("other")]
    is_paraphrase: Annotated[bool, create_alias("is_reworded")]
    """True if only the semantic comparison found the match."""
    tasks: list[str]
    """The numbers of the similar tasks."""
    passages: list[Passage]


class ComparisonResult(StoredModel):
    matches: list[Match] = []
    """The matches of each submission: in-class, then external, each by descending score."""
    error_message: Annotated[str, create_alias("problem")] = ""
    """The reason why the semantic comparison was skipped, or "" if it was not."""


def compare_answers(
    tasks: Sequence[Task],
    sources: Sequence[Mapping[str, str]],
    class_size: int,
    cache_directories: Sequence[Path] = (),
) -> ComparisonResult:
    """Compare each of the first `class_size` of `sources` with all the others.

    Each source maps task names to answers. If the sentence encoder cannot be loaded, only the
    lexical comparison runs, and the result has an `error_message`. Embeddings are read from each of
    `cache_directories`, and those of the class are stored in the first.
    """
    result = ComparisonResult()
    if not tasks:
        return result
    sentences_by_task = []
    lexical_matrices = []
    for task in tasks:
        answers = [source.get(task.name, "") for source in sources]
        sentences = [lexical.extract_answer_sentences(answer, task.prompt) for answer in answers]
        sentences_by_task.append(sentences)
        lexical_matrices.append(lexical.compute_similarity(sentences, task.prompt))
    lexical_scores = np.array(lexical_matrices)  # (tasks, sources, sources)
    cache = EmbeddingCache(f"{semantic.REVISION} {semantic.MAX_TOKENS}", cache_directories)
    try:
        semantic_scores, combined_scores = semantic.compute_similarity(sentences_by_task, cache)
    except KitError as error:
        semantic_scores = np.zeros_like(lexical_scores)
        combined_scores = np.zeros_like(lexical_scores[0])
        result.error_message = f"Reworded copies were not looked for. {error}"
    if cache_directories:
        own_answers = chain.from_iterable(answers[:class_size] for answers in sentences_by_task)
        cache.save(cache_directories[0], list(chain.from_iterable(own_answers)))
    best_task_scores = np.maximum(lexical_scores, semantic_scores).max(axis=0)
    pair_scores = np.maximum(best_task_scores, combined_scores)
    np.fill_diagonal(pair_scores, 0)

    for source_index in range(class_size):
        for other_index in _select_similar_sources(pair_scores[source_index], class_size):
            is_paraphrase = bool(lexical_scores[:, source_index, other_index].max() < 1)
            scores = semantic_scores if is_paraphrase else lexical_scores
            match = _build_match(
                source_index=source_index,
                other_index=other_index,
                is_paraphrase=is_paraphrase,
                task_scores=scores[:, source_index, other_index],
                tasks=tasks,
                sentences_by_task=sentences_by_task,
            )
            result.matches.append(match)
    return result


def _select_similar_sources(scores: Array, class_size: int) -> list[int]:
    """Return the indices of the highest `scores` that are at least 1.

    Up to `MAX_MATCHES` indices below `class_size` come first, then up to `MAX_MATCHES` others.
    """
    indices = sorted(np.flatnonzero(scores >= 1).tolist(), key=lambda index: -scores[index])
    class_indices = [index for index in indices if index < class_size]
    external_indices = [index for index in indices if index >= class_size]
    return class_indices[:MAX_MATCHES] + external_indices[:MAX_MATCHES]


def _build_match(
    *,
    source_index: int,
    other_index: int,
    is_paraphrase: bool,
    task_scores: Array,
    tasks: Sequence[Task],
    sentences_by_task: Sequence[Sequence[Sequence[str]]],
) -> Match:
    """Return the `Match` of the sources `source_index` and `other_index`.

    It lists each task whose score in `task_scores` reaches the threshold, and always the task with
    the highest score.
    """
    threshold = min(task_scores.max(), TASK_REPORT_THRESHOLD if is_paraphrase else 1)
    task_indices = np.flatnonzero(task_scores >= threshold).tolist()
    passages = []
    for index in sorted(task_indices, key=lambda index: -task_scores[index])[:MAX_PASSAGES]:
        answers = sentences_by_task[index]
        passage = Passage(
            task=tasks[index].number,
            text=_extract_excerpt(answers[source_index], answers[other_index], is_paraphrase),
            other_text=_extract_excerpt(answers[other_index], answers[source_index], is_paraphrase),
        )
        passages.append(passage)
    return Match(
        source_index=source_index,
        other_index=other_index,
        is_paraphrase=is_paraphrase,
        tasks=[tasks[index].number for index in task_indices],
        passages=passages,
    )


def _extract_excerpt(
    sentences: Sequence[str], other_sentences: Sequence[str], is_paraphrase: bool
) -> str:
    """Return the text of `sentences` from its first overlap with `other_sentences`.

    A paraphrase is evident only from the whole argument, so its excerpt starts at the beginning
    and is longer.
    """
    start = 0 if is_paraphrase else _find_first_overlap(sentences, other_sentences)
    max_length = MAX_PARAPHRASE_LENGTH if is_paraphrase else MAX_PASSAGE_LENGTH
    text = " ".join(sentences[start:])
    return text if len(text) <= max_length else f"{text[:max_length]}…"


def _find_first_overlap(sentences: Sequence[str], other_sentences: Sequence[str]) -> int:
    """Return the index of the first sentence that overlaps `other_sentences`, or 0 if none does."""
    other_grams = lexical.extract_skip_grams(" ".join(other_sentences))
    for index, sentence in enumerate(sentences):
        if len(lexical.extract_skip_grams(sentence) & other_grams) >= MIN_SHARED_SKIP_GRAMS:
            return index
    return 0
