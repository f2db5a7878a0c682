"""Generates submissions with random, grade-preserving mutations of code, prose and files."""

from __future__ import annotations

import random
from collections.abc import Mapping

from autograder.grading.bundle import ReleaseBundle
from tests.support.untidy import code_mutations, file_mutations, prose_mutations
from tests.support.untidy.builder import SubmissionBuilder


def generate_submission(
    bundle: ReleaseBundle, seed: int, bodies: Mapping[str, str] | None = None
) -> SubmissionBuilder:
    """Return a builder with mutated code and prose. Exercises not in `bodies` are correct."""
    builder = SubmissionBuilder(bundle, random.Random(seed), bodies or {})
    code_mutations.mutate_code(builder)
    prose_mutations.mutate_prose(builder)
    return builder


def package_submission(builder: SubmissionBuilder) -> dict[str, bytes]:
    """Return the uploaded files, after mutations of their names, formats and packaging."""
    return file_mutations.mutate_files(builder, builder.build_files())
