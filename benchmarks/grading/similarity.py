"""Measures the similarity check: its time on a large class, and its true and false positives."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Mapping, Sequence

from autograder.grading.task import Task
from autograder.similarity.matching import compare_answers
from gailkit.sources.course import Course
from gailkit.sources.plan import ReleasePlan
from gailkit.sources.tree import SourceTree
from tests.support.prose import (
    CLASS_DATASETS,
    TUNING_DATASETS,
    get_plagiarized_pairs,
    load_synthetic_answers,
)

LARGE_CLASS_SIZE = 1000


def _time_large_class(tasks: list[Task], templates: Sequence[Mapping[str, str]]) -> None:
    answers = []
    for index in range(LARGE_CLASS_SIZE):
        template = templates[index % len(templates)]
        # Appending `index` makes each sentence miss the encoder's cache, as in a real class.
        answers.append(
            {
                task: f"{text.replace('. ', f' {index}. ')} {index}"
                for task, text in template.items()
            }
        )
    start_time = time.monotonic()
    compare_answers(tasks, answers, LARGE_CLASS_SIZE)
    seconds = time.monotonic() - start_time
    print(f"{LARGE_CLASS_SIZE:,} students, from a cold start: {seconds:.1f} s")


def _report_detection(tasks: list[Task], datasets: Sequence[str]) -> None:
    answers = load_synthetic_answers(*datasets)
    students = list(answers)
    copy_methods = get_plagiarized_pairs(answers)
    matches = compare_answers(tasks, list(answers.values()), len(students)).matches
    flagged_pairs = {
        frozenset([students[match.source_index], students[match.other_index]]) for match in matches
    }
    missed = Counter(method for pair, method in copy_methods.items() if pair not in flagged_pairs)
    true_positives = flagged_pairs & copy_methods.keys()
    false_positives = flagged_pairs - copy_methods.keys()
    print(
        f"{', '.join(datasets)}: {len(true_positives)} of {len(copy_methods)} found "
        f"(missed: {dict(missed)}), and {len(false_positives)} other pairs"
    )


def main() -> None:
    answers = load_synthetic_answers(*CLASS_DATASETS, *TUNING_DATASETS)
    plan = ReleasePlan(Course(), SourceTree())
    tasks = [task for task in plan.tasks if task.name in answers["s001"]]
    _time_large_class(tasks, list(answers.values()))
    _report_detection(tasks, CLASS_DATASETS)
    _report_detection(tasks, TUNING_DATASETS)
    for dataset in TUNING_DATASETS:
        _report_detection(tasks, [dataset])


if __name__ == "__main__":
    main()
