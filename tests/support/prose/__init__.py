"""Synthetic written answers with labelled plagiarism, for the similarity check.

The similarity thresholds were tuned on `tuning-t.toml`.
"""

from pathlib import Path

import tomli

CLASS_DATASETS = ("class-1", "class-2", "class-3")
"""The names of the three datasets that form one class of 150 students, generated together."""
TUNING_DATASETS = ("tuning-a", "tuning-b", "tuning-c")
"""The names of three datasets of 50 students each, generated from similar prompts.

Some students' answers are nearly identical in all three datasets.
"""


def load_synthetic_answers(*dataset_names: str) -> dict[str, dict[str, str]]:
    """Return the answers in `dataset_names`, keyed by student id and then by task name.

    The entry of a student who plagiarized also has the keys `copied_from` (the source's student id)
    and `how` (the plagiarism method).
    """
    students: dict[str, dict[str, str]] = {}
    for name in dataset_names:
        students |= tomli.loads(Path(__file__).with_name(f"{name}.toml").read_text("utf-8"))
    return students


def get_plagiarized_pairs(students: dict[str, dict[str, str]]) -> dict[frozenset[str], str]:
    """Return the plagiarism method, keyed by the pair of student ids (copier and source)."""
    return {
        frozenset([student, fields["copied_from"]]): fields["how"]
        for student, fields in students.items()
        if "how" in fields
    }
