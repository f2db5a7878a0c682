"""Semantic similarity of answers, from sentence embeddings. It detects a paraphrased copy.

All correct answers have a similar meaning, so a pair is scored relative to the class's other pairs.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from statistics import NormalDist

import numpy as np

from autograder.similarity.embedding_cache import EmbeddingCache
from common.arrays import Array
from common.errors import KitError

MODEL_ID = "Xenova/all-MiniLM-L6-v2"
"""The Hugging Face id of the Sentence-BERT encoder (Reimers and Gurevych, 2019).

The model is downloaded once, and runs locally.
"""
WEIGHTS_FILE = "onnx/model_quantized.onnx"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
"""The commit of `MODEL_ID` with which the thresholds were calibrated.

Once this commit is cached, no network request is made.
"""
MAX_SENTENCES = 12
"""The maximum number of sentences that are encoded from each answer."""
MAX_TOKENS = 64
"""The maximum number of tokens that are encoded from each sentence."""
ANSWERS_PER_BLOCK = 64
MIN_ANSWERS = 20
"""The minimum number of answers needed to estimate a task's similarity distribution.

A task with fewer answers is skipped.
"""
POSITION_PENALTY = 0.3
"""The cosine similarity penalty per unit of distance between two sentences' positions.

A position is relative: 0 at the start of an answer, and 1 at its end.
"""
Z_SCORE_MARGIN = 2.2
"""The margin, in standard deviations, of a match over the highest z-score expected by chance."""


@functools.cache
def load_encoder() -> Callable[[str], Array]:
    """Return a function from a sentence to its unit-length embedding, or raise `KitError`."""
    try:
        import onnxruntime
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # `_embed_answers` encodes sentences in parallel.
        tokenizer_path = hf_hub_download(MODEL_ID, "tokenizer.json", revision=REVISION)
        tokenizer = Tokenizer.from_file(tokenizer_path)
        weights_path = hf_hub_download(MODEL_ID, WEIGHTS_FILE, revision=REVISION)
        model = onnxruntime.InferenceSession(weights_path, options)
    except Exception as error:  # Proxy errors and corrupt-file errors share no base class.
        error_type = type(error).__name__
        raise KitError(
            f"{MODEL_ID} could not be fetched from huggingface.co, or loaded ({error_type})."
        ) from error
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)

    def encode_sentence(sentence: str) -> Array:
        # The batch size is 1, because a quantized model's output depends on the whole batch.
        token_ids = np.array([tokenizer.encode(sentence).ids])
        inputs = {
            "input_ids": token_ids,
            "attention_mask": np.ones_like(token_ids),
            "token_type_ids": np.zeros_like(token_ids),
        }
        token_embeddings = model.run(None, inputs)[0][0]
        return _normalize_rows(token_embeddings.mean(axis=0))

    return encode_sentence


def compute_similarity(
    sentences_by_task: Sequence[Sequence[Sequence[str]]], cache: EmbeddingCache
) -> tuple[Array, Array]:
    """Return the semantic similarity of all pairs of answers, per task and combined over tasks.

    `sentences_by_task[task][answer]` has the sentences of one answer. The results have the shapes
    (tasks, answers, answers) and (answers, answers). Both are divided by their threshold, so 1 or
    more is a match. A pair that was not compared has the score 0.
    """
    answer_count = len(sentences_by_task[0])
    shape = (len(sentences_by_task), answer_count, answer_count)
    task_scores = np.full(shape, np.nan, np.float32)
    for scores, answers in zip(task_scores, sentences_by_task, strict=True):
        indices = [index for index, sentences in enumerate(answers) if sentences]
        if len(indices) >= MIN_ANSWERS:
            embeddings = _embed_answers([answers[index] for index in indices], cache)
            alignment_scores = _compute_alignment_scores(embeddings)
            np.fill_diagonal(alignment_scores, np.nan)
            scores[np.ix_(indices, indices)] = _standardize_scores(alignment_scores)

    task_counts = np.isfinite(task_scores).sum(axis=0)
    if not task_counts.any():
        return np.zeros_like(task_scores), np.zeros((answer_count, answer_count), np.float32)
    # Stouffer's method combines the z-scores of the tasks in which a pair was compared.
    divisors = np.sqrt(np.where(task_counts, task_counts, np.nan))
    combined_scores = _standardize_scores(np.nansum(task_scores, axis=0) / divisors)
    # The matrix has each pair twice, so this quantile is exceeded by one pair on average.
    chance_z_score = NormalDist().inv_cdf(1 - 2 / np.count_nonzero(task_counts))
    combined_threshold = chance_z_score + Z_SCORE_MARGIN
    task_threshold = combined_threshold + 1
    return (
        np.nan_to_num(task_scores / task_threshold),
        np.nan_to_num(combined_scores / combined_threshold),
    )


def _normalize_rows(rows: Array) -> Array:
    return np.asarray(rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-9), np.float32)


def _embed_answers(answers: Sequence[Sequence[str]], cache: EmbeddingCache) -> list[Array]:
    """Return the sentence embeddings of each of `answers`, shape (sentences, embedding size).

    The embeddings are centered on the mean of all sentences, and normalized to unit length.
    """
    truncated_answers = [answer[:MAX_SENTENCES] for answer in answers]
    sentences = list(dict.fromkeys(chain.from_iterable(truncated_answers)))
    if new_sentences := [sentence for sentence in sentences if sentence not in cache]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            new_vectors = pool.map(load_encoder(), new_sentences)
            for sentence, vector in zip(new_sentences, new_vectors, strict=True):
                cache[sentence] = vector
    vectors = np.array([cache[sentence] for sentence in sentences])
    centered_vectors = _normalize_rows(vectors - vectors.mean(axis=0))
    embeddings = dict(zip(sentences, centered_vectors, strict=True))
    return [np.array([embeddings[sentence] for sentence in answer]) for answer in truncated_answers]


def _compute_alignment_scores(answers: Sequence[Array]) -> Array:
    """Return a symmetric score for each pair of embedded `answers`, shape (answers, answers).

    Each sentence's maximum cosine similarity with another answer is standardized over all other
    answers. These z-scores are averaged over the sentences, and summed over both directions.
    """
    positions = [(np.arange(len(answer), dtype="f4") + 0.5) / len(answer) for answer in answers]
    all_embeddings = np.vstack(answers)
    all_positions = np.concatenate(positions)
    answer_offsets = np.cumsum([0, *map(len, answers[:-1])])
    scores = np.zeros((len(answers), len(answers)), np.float32)
    for index, cosines in enumerate(_iter_cosines(answers, all_embeddings)):
        cosines -= POSITION_PENALTY * np.abs(positions[index][:, None] - all_positions)
        best_cosines = np.maximum.reduceat(cosines, answer_offsets, axis=1)  # (sentences, answers)
        other_cosines = np.delete(best_cosines, index, axis=1)
        deviations = best_cosines.T - other_cosines.mean(axis=1)
        z_scores = deviations / (other_cosines.std(axis=1) + 1e-3)
        scores[index] = z_scores.mean(axis=1)
    return np.asarray(scores + scores.T)


def _iter_cosines(answers: Sequence[Array], all_embeddings: Array) -> Iterator[Array]:
    """Yield each answer's product with `all_embeddings`. One large product is far faster."""
    for start in range(0, len(answers), ANSWERS_PER_BLOCK):
        block = answers[start : start + ANSWERS_PER_BLOCK]
        boundaries = np.cumsum([len(answer) for answer in block[:-1]], dtype=int)
        yield from np.split(np.vstack(block) @ all_embeddings.T, boundaries)


def _standardize_scores(scores: Array) -> Array:
    """Return robust z-scores of the pairs, after subtracting both answers' median scores.

    `scores` has the shape (answers, answers), with NaN for a pair that has no score.
    """
    answer_medians = np.ma.median(np.ma.masked_invalid(scores), axis=1).filled(0)
    residuals = scores - answer_medians[:, None] - answer_medians
    median, one_sigma_quantile = np.nanquantile(residuals, [0.5, NormalDist().cdf(1)])
    return np.asarray((residuals - median) / max(one_sigma_quantile - median, 0.05))
