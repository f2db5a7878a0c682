"""Starts a course from last year's, for `gailkit new --from`."""

from __future__ import annotations

import re
import textwrap
from datetime import date, timedelta
from pathlib import Path

from autograder.grading.bundle import read_bundles
from common.errors import KitError
from common.files import write_atomically
from common.text_files import decode_text
from gailkit.sources.course import DEFAULT_COURSE_PATH, Course, get_releases_directory, read_course
from gailkit.sources.figures import list_image_paths
from gailkit.sources.labs import read_labs
from gailkit.sources.tree import SourceTree, read_file

DUE_DATE_PATTERN = re.compile(r"""(\bdue[ \t]*=[ \t]*["']?)(\d{4}-\d\d-\d\d)""")
YEAR = timedelta(weeks=52)
"""The shift of every deadline, which keeps its weekday."""


def copy_previous_course(previous_directory: Path, directory: Path) -> str:
    """Copy the previous course's labs and images to `directory`, and return its new course.toml."""
    previous_path = previous_directory / DEFAULT_COURSE_PATH
    course = read_course(previous_path)
    sources = SourceTree(previous_directory)
    paths = [
        *map(Path, sources.list_course_files()),
        *_list_linked_paths(course, previous_directory),
    ]
    files = {directory / path: read_file(previous_directory / path) for path in paths}
    for path, data in files.items():
        if path.exists() and read_file(path) != data:
            raise KitError(f"{path} already exists. Name another directory for a new course.")
    for path, data in files.items():
        write_atomically(path, data)

    settings = decode_text(read_file(previous_path))
    settings = DUE_DATE_PATTERN.sub(_shift_due_date, settings)
    print(f"Copied the settings and {len(files)} files. The seed and the secret are new.")
    if any(assignment.due for assignment in (course, *course.assignments.values())):
        print("Each deadline is 52 weeks later. Check the dates.")
    notice = _describe_solved_exercises(previous_path, sources)
    print(notice)
    return f"{textwrap.fill(notice, 100, initial_indent='# ', subsequent_indent='# ')}\n{settings}"


def _shift_due_date(match: re.Match[str]) -> str:
    return f"{match[1]}{date.fromisoformat(match[2]) + YEAR}"


def _list_linked_paths(course: Course, directory: Path) -> list[Path]:
    """Return the relative paths of the files in `directory` that course.toml refers to."""
    paths = [course.logo] if course.logo else []
    for task in course.tasks.values():
        paths += list_image_paths(f"{task.prompt or ''}\n{task.answer or ''}")
    if demonstrations := course.demonstrations:
        # A dataset may be a directory, and an array may have its metadata in a .json file.
        source = directory / demonstrations
        files = filter(Path.is_file, [source, source.with_suffix(".json"), *source.rglob("*")])
        if not demonstrations.is_absolute():
            paths += [path.relative_to(directory) for path in files]
    return [path for path in paths if not path.is_absolute() and ".." not in path.parts]


def _describe_solved_exercises(previous_path: Path, sources: SourceTree) -> str:
    """Name the exercises whose solutions were in any release of the course at `previous_path`."""
    bundles = read_bundles(get_releases_directory(previous_path))
    if not bundles:
        return f"{previous_path.parent} records no release, so it is unknown what went out solved."
    solved_names = []
    for bundle in bundles:
        open_names = {task.name for task in bundle.open_tasks}
        for lab in read_labs(sources).values():
            if lab.module in bundle.scripts:
                solved_names += [name for name in lab.exercises if name not in open_names]
    if not solved_names:
        return "No exercise went out solved last year."
    names = ", ".join(dict.fromkeys(solved_names))
    return f"These exercises went out solved last year, so students may have the answers: {names}."
