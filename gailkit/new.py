"""The commands `gailkit new` and `gailkit copy`, which set up a course directory."""

from __future__ import annotations

import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from common.errors import KitError
from common.files import write_atomically
from gailkit.previous_course import copy_previous_course
from gailkit.sources.course import DEFAULT_COURSE_PATH, get_course_directory, get_or_create_secret
from gailkit.sources.labs import read_labs
from gailkit.sources.toml_files import format_suggestion
from gailkit.sources.tree import SourceTree, get_lab_directories

SEED_PATTERN = re.compile(r"(?m)^[ \t]*seed[ \t]*=[ \t]*\w+")


@dataclass(frozen=True)
class NewConfig:
    """Create a course directory with a course.toml to edit and a secret for the hidden tests."""

    directory: tyro.conf.Positional[Path]
    """The course directory to create."""
    previous: Annotated[Path | None, tyro.conf.arg(name="from", metavar="OLD")] = None
    """Last year's course directory. Its settings and labs are copied, but no student's data."""


@dataclass(frozen=True)
class CopyConfig:
    """Copy one of the kit's labs into the course, where the copy overrides the kit's lab."""

    lab: tyro.conf.Positional[str]
    """The name of the lab to copy."""
    course: Path | None = None
    """The path of the course's settings. The default is ./course.toml."""


def create_course(config: NewConfig) -> None:
    course_path = config.directory / DEFAULT_COURSE_PATH
    if course_path.exists():
        raise KitError(f"{course_path} already exists. Name another directory for a new course.")
    seed = secrets.randbelow(10**9)
    if config.previous:
        settings = copy_previous_course(config.previous, config.directory)
    else:
        settings = SourceTree().read_packaged_file("course.toml", "gailkit/course.toml")
    settings, seed_count = SEED_PATTERN.subn(f"seed = {seed}", settings, count=1)
    if not seed_count:
        settings = f"seed = {seed}\n{settings}"
    write_atomically(course_path, settings.encode())
    get_or_create_secret(course_path)
    print(f"Edit {course_path}. Then, in that directory, run: gailkit release --out release")


def copy_lab(config: CopyConfig) -> None:
    """Copy the files of `config.lab` into the course, without overwriting any existing file."""
    course_path = config.course or DEFAULT_COURSE_PATH
    if not course_path.is_file():
        raise KitError(
            f"{course_path} does not exist. Run this command in a course directory, which "
            "`gailkit new DIR` creates."
        )
    kit_sources = SourceTree()
    labs = read_labs(kit_sources)
    if config.lab not in labs:
        raise KitError(f"The kit has no lab '{config.lab}'. {format_suggestion(config.lab, labs)}")
    lab = labs[config.lab]
    files = lab.read_files(kit_sources)

    course_directory = get_course_directory(config.course)
    existing_paths = sorted(path for path in files if (course_directory / path).exists())
    for path, data in files.items():
        if path not in existing_paths:
            write_atomically(course_directory / path, data)

    copied_count = len(files) - len(existing_paths)
    directories = " and ".join(get_lab_directories(lab.name))
    print(f"Copied {copied_count} files. The lab is solutions/{lab.script}, {directories}.")
    if existing_paths:
        print(f"Skipped {len(existing_paths)} existing files, such as {existing_paths[0]}.")
