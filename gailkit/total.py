"""`gailkit total`: writes each student's weighted total over the assignments of a term."""

from __future__ import annotations

import math
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from autograder.gradebook.scores import ScoreSheet
from autograder.reports.totals import (
    WeightedClass,
    collect_term_records,
    compute_total,
    format_totals_csv,
)
from common.errors import KitError
from common.files import write_atomically
from gailkit.grading_common import open_current_class, print_roster_warnings


@dataclass(frozen=True)
class TotalConfig:
    """Write each student's total over several assignments, as a percentage."""

    graded: tyro.conf.Positional[Annotated[tuple[Path, ...], tyro.conf.arg(metavar="DIR...")]]
    """The output directory of each assignment."""
    out: Annotated[Path, tyro.conf.arg(metavar="CSV")]
    """The file to write."""
    weights: Annotated[
        tuple[float, ...], tyro.conf.arg(metavar="NUMBER...", help_behavior_hint="")
    ] = ()
    """The weight of each assignment, in the same order. By default, its maximum score."""

    def __post_init__(self) -> None:
        if not self.graded or len({path.resolve() for path in self.graded}) < len(self.graded):
            raise KitError("Name the output directory of each assignment once.")
        if self.weights and len(self.weights) != len(self.graded):
            raise KitError(
                f"--weights has {len(self.weights)} numbers for {len(self.graded)} directories."
            )
        if not all(0 < weight < math.inf for weight in self.weights):
            raise KitError("Each of --weights must be a number above 0.")
        if any(self.out.resolve().is_relative_to(path.resolve()) for path in self.graded):
            raise KitError(f"--out {self.out} must be outside the assignments' directories.")


def run_total_command(config: TotalConfig) -> None:
    with ExitStack() as stack:
        classes = []
        for index, directory in enumerate(config.graded):
            sheet = ScoreSheet(stack.enter_context(open_current_class(directory)))
            weight = config.weights[index] if config.weights else sheet.gradebook.bundle.max_score
            classes.append(WeightedClass(str(directory), sheet, weight))
        records = collect_term_records(classes)
        write_atomically(config.out, format_totals_csv(records, classes))
        total_weight = sum(weight for _, _, weight in classes)
        for title, sheet, weight in classes:
            print(f"{title} counts for {weight / total_weight:.1%}.")
            print_roster_warnings(sheet)
        final_count = sum(compute_total(record, classes) is not None for record in records)
    print(f"Students in {config.out}: {len(records)}, of whom {final_count} have a final total.")
