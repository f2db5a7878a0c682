"""Stores sentence embeddings in a class's `.cache/`, so that each sentence is encoded once."""

from __future__ import annotations

import zipfile
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from autograder.storage.digests import hash_content
from common.arrays import Array
from common.files import save_atomically

CACHE_PATH = ".cache/embeddings.npz"


class EmbeddingCache:
    """The embeddings from one `model`, loaded from the class directories in `directories`."""

    def __init__(self, model: str, directories: Iterable[Path] = ()) -> None:
        self._model = model
        self._vectors: dict[str, Array] = {}
        for directory in directories:
            # A missing or damaged cache only costs time.
            errors = (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile)
            with suppress(*errors), np.load(directory / CACHE_PATH) as arrays:
                self._vectors.update(zip(arrays["keys"].tolist(), arrays["vectors"], strict=True))

    def __contains__(self, sentence: str) -> bool:
        return self._compute_key(sentence) in self._vectors

    def __getitem__(self, sentence: str) -> Array:
        return self._vectors[self._compute_key(sentence)]

    def __setitem__(self, sentence: str, vector: Array) -> None:
        self._vectors[self._compute_key(sentence)] = vector

    def save(self, directory: Path, sentences: Collection[str]) -> None:
        """Store the embeddings of `sentences`, which must be the text of that directory's class."""
        keys = sorted(self._vectors.keys() & set(map(self._compute_key, sentences)))
        if keys:
            vectors = np.array([self._vectors[key] for key in keys])
            path = directory / CACHE_PATH
            save_atomically(path, lambda target: np.savez(target, keys=keys, vectors=vectors))

    def _compute_key(self, sentence: str) -> str:
        return hash_content(f"{self._model} {sentence}")[:24]
