"""Scans the built student files for solutions, model answers, rubrics and hidden tests."""

from __future__ import annotations

import ast
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pypdf import PdfReader

from autograder.grading.lab_files import is_probe, select_recorded_files
from common.errors import KitError
from common.text_files import decode_text
from gailkit.release.solution_code import CodeText, SolutionMatcher
from gailkit.sources.markers import SolutionRegion, parse_source
from gailkit.sources.plan import ReleasePlan

PROSE_NGRAM_LENGTH = 8
"""The minimum number of consecutive words quoted from secret prose that counts as a leak.

Secret prose is a model answer, a rubric or the comments of a solution.
"""
CODE_NGRAM_LENGTH = 16
"""The minimum number of consecutive words quoted from a hidden test that counts as a leak."""
MARKER_PATTERN = re.compile(r"(BEGIN|END) (SOLUTION|HIDDEN TESTS|MARK SCHEME)")

Ngrams = set[tuple[str, ...]]


class _SecretText(NamedTuple):
    """The word n-grams of a text that no released file may quote."""

    description: str
    ngram_length: int
    ngrams: Ngrams


def require_no_leaks(plan: ReleasePlan, files: Mapping[str, bytes]) -> None:
    """Raise a `KitError` that lists every leak in `files`, if there is one."""
    if leaks := list(dict.fromkeys(_find_leaks(plan, files))):
        raise KitError("\n  ".join(["Nothing was written, because answers would leak:", *leaks]))


def extract_text(path: str, data: bytes) -> str:
    """Return all readable text in `data`, including a notebook's metadata, in NFKC form.

    The suffix of `path` selects the file format.
    """
    if path.endswith(".pdf"):
        pages = PdfReader(io.BytesIO(data)).pages
        text = "\n".join(page.extract_text() for page in pages)
        text = re.sub(r"\xad\n?", "", text)  # Rejoin the words that a soft hyphen splits.
    elif path.endswith((".ipynb", ".json")):
        text = "\n".join(_iter_strings(json.loads(data)))
    else:
        text = data.decode(errors="replace")
    return unicodedata.normalize("NFKC", text)


def _iter_strings(value: Any) -> Iterator[str]:
    """Yield every string in the JSON value `value`, including the keys of objects."""
    if isinstance(value, str):
        yield value.rstrip("\n")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _iter_strings([key, item])
    elif isinstance(value, list):
        for item in value:
            yield from _iter_strings(item)


def _find_leaks(plan: ReleasePlan, files: Mapping[str, bytes]) -> Iterator[str]:
    regions = _list_secret_regions(plan)
    matchers = [(region.exercise, SolutionMatcher(region.code)) for region in regions]
    secret_texts = [*_iter_prose_secrets(plan), *_iter_hidden_test_secrets(plan)]
    for path, data in files.items():
        text = extract_text(path, data)
        if marker := MARKER_PATTERN.search(text):
            yield f"{path} contains the marker '{marker[0]}'"
        code_text = CodeText.from_text(text)
        for exercise, matcher in matchers:
            if matcher.has_match(code_text):
                yield f"{path} contains the solution of {exercise}"
        yield from _find_quoted_secrets(path, text, secret_texts)
        if not path.startswith("figures/"):
            yield from _find_line_number_leaks(path, text, plan)


def _find_quoted_secrets(path: str, text: str, secret_texts: list[_SecretText]) -> Iterator[str]:
    words = _split_words(text)
    ngrams_by_length = {
        length: _extract_ngrams(words, length) for length in (PROSE_NGRAM_LENGTH, CODE_NGRAM_LENGTH)
    }
    for secret in secret_texts:
        if shared_ngrams := secret.ngrams & ngrams_by_length[secret.ngram_length]:
            quotation = " ".join(min(shared_ngrams))
            yield f"{path} contains words from {secret.description}: '{quotation}'"


def _find_line_number_leaks(path: str, text: str, plan: ReleasePlan) -> Iterator[str]:
    """Yield a message for each pseudocode statement whose line number `text` reveals."""
    for task in plan.tasks:
        for statement in task.statements:
            pattern = rf"\b{statement.label}\b"
            # In `task.script` a label alone is a leak. Other files must also give its line number.
            if path != task.script:
                pattern += rf".*\b{statement.lines[0]}\b"
            if re.search(pattern, text, re.IGNORECASE):
                yield f"{path} reveals the line of {statement.label} in task {task.number}"


def _split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold())


def _extract_ngrams(words: list[str], length: int) -> Ngrams:
    shifted_words = (words[offset:] for offset in range(length))
    return set(zip(*shifted_words, strict=False))


def _create_secret_text(
    description: str, text: str, ngram_length: int = PROSE_NGRAM_LENGTH
) -> _SecretText:
    return _SecretText(description, ngram_length, _extract_ngrams(_split_words(text), ngram_length))


def _list_secret_regions(plan: ReleasePlan) -> list[SolutionRegion]:
    """Return the solution regions of the exercises not in `Lab.solved`, in unreleased labs too."""
    regions = []
    for lab in plan.all_labs.values():
        regions += [region for region in lab.regions if region.exercise not in lab.solved]
    return regions


def _iter_prose_secrets(plan: ReleasePlan) -> Iterator[_SecretText]:
    """Yield the model answers, rubrics and solution comments of all labs, released or not."""
    for name, override in plan.course.tasks.items():
        yield _create_secret_text(f"the model answer to task {name}", override.answer or "")
        for criterion in override.rubric or []:
            yield _create_secret_text(f"the rubric of task {name}", criterion.text)
    for lab in plan.all_labs.values():
        for source in lab.source.tasks:
            for label, text in source.list_secret_texts(lab):
                yield _create_secret_text(f"{label} task {source.number}", text)
    for region in _list_secret_regions(plan):
        comments = " ".join(re.findall(r"#(.*)", region.code))
        yield _create_secret_text(f"a comment in the solution of {region.exercise}", comments)


def _iter_hidden_test_secrets(plan: ReleasePlan) -> Iterator[_SecretText]:
    """Yield each top-level statement of the hidden tests of all labs, except for imports."""
    files = select_recorded_files(plan.sources.read_directory("autograder/labs/"))
    for path, data in files.items():
        if is_probe(path) or not path.endswith(".py"):
            continue
        source = decode_text(data)
        for statement in parse_source(source, f"autograder/labs/{path}").body:
            if not isinstance(statement, ast.Import | ast.ImportFrom):
                code = ast.get_source_segment(source, statement) or ""
                yield _create_secret_text(f"the hidden tests in {path}", code, CODE_NGRAM_LENGTH)
