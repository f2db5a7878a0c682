"""`gailkit sample`: writes an anonymised sample of graded work as static pages."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from autograder.gradebook.scores import ScoreSheet
from autograder.reports.sample import list_candidates, render_sample, select_evenly
from common.errors import KitError
from common.files import write_atomically
from common.settings import Count
from gailkit.grading_common import format_student, open_current_class, print_list


@dataclass(frozen=True)
class SampleConfig:
    """Write an anonymised sample of graded submissions, for an external examiner."""

    graded: tyro.conf.Positional[Path]
    """The output directory of `gailkit grade`."""
    out: Annotated[Path, tyro.conf.arg(metavar="DIR")]
    """The directory for the pages."""
    count: Count = 10
    """The number of submissions, spread evenly from the lowest score to the highest."""

    def __post_init__(self) -> None:
        if self.out.resolve().is_relative_to(self.graded.resolve()):
            raise KitError(f"--out {self.out} must be outside {self.graded}, which has the names.")


def run_sample_command(config: SampleConfig) -> None:
    with open_current_class(config.graded) as gradebook:
        sheet = ScoreSheet(gradebook)
        candidates = list_candidates(sheet)
        if not candidates:
            raise KitError(f"{config.graded} has no submission in text with a final score yet.")
        sample = select_evenly(candidates, config.count)
        pages = render_sample(sheet, sample)
        omitted_count = len(gradebook.list_submission_grades()) - len(candidates)
    for stale_path in config.out.glob("candidate-*.html"):
        stale_path.unlink()
    for name, page in pages.items():
        write_atomically(config.out / name, page)
    key = [f"Candidate {number}: {format_student(grade)}" for number, grade in enumerate(sample, 1)]
    print_list("The key, which the pages do not contain", key)
    if omitted_count:
        print(f"Omitted, as not final or marked from a document: {omitted_count}.")
    print(f"Open {config.out / 'index.html'}, and read the pages before you send the directory.")
