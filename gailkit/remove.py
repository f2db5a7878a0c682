"""`gailkit remove`: erases one student from a class directory."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import tyro

from autograder.erasure.database import erase_from_database
from autograder.erasure.files import erase_from_files, find_mentions
from autograder.erasure.plan import ErasurePlan, plan_erasure
from autograder.publishing import open_class
from common.errors import KitError
from gailkit.grading_common import (
    print_list,
    publish_class,
    remove_unprintable,
    require_graded_directory,
)


@dataclass(frozen=True)
class RemoveConfig:
    """Erase a student's files, grades and name from a class. This cannot be undone."""

    graded: tyro.conf.Positional[Path]
    """The output directory of `gailkit grade`."""
    student: tyro.conf.Positional[str]
    """The student's id in grades.csv, their login or their full name."""
    yes: bool = False
    """Erase without asking for confirmation."""


def run_remove_command(config: RemoveConfig) -> None:
    require_graded_directory(config.graded)
    with open_class(config.graded) as publisher:
        gradebook = publisher.gradebook
        if not gradebook.runs:
            raise KitError(f"Nothing is graded in {config.graded} yet.")
        plan = plan_erasure(config.student, gradebook)
        _print_plan(plan)
        if not (config.yes or _ask_confirmation()):
            raise KitError("Nothing was erased. Answer yes, or pass --yes.")
        # The database is erased last, so that an interrupted command can be run again.
        publish_class(publisher)
        erase_from_files(plan, gradebook)
        erase_from_database(plan, gradebook)
        publish_class(publisher)

    print(f"Erased from {config.graded}. Run gailkit export to write upload/ again.")
    mentions = map(str, find_mentions(config.graded, plan.mention_pattern))
    print_list(
        "Other people's text still names the student in these files, and in class.db", mentions
    )
    print(
        "Your downloads, backups, and files of grades, groups, extensions or times are unchanged."
    )
    if gradebook.run.nbgrader:
        print(f"The nbgrader course in {gradebook.run.nbgrader} also has the student's answers.")


def _print_plan(plan: ErasurePlan) -> None:
    print_list("Students to erase", map(str, plan.users))
    print_list("Submissions to erase, with their grades", sorted(plan.students))
    for student in plan.shared_students:
        owner = plan.transfers.get(student)
        renaming = f", as {owner}" if owner else ""
        print(remove_unprintable(f"The submission {student} stays for its group{renaming}."))


def _ask_confirmation() -> bool:
    try:
        return input("This cannot be undone. Erase? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
