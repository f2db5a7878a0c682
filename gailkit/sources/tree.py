"""Resolves the source files of a release, where a course's files override the built-in files."""

from __future__ import annotations

from pathlib import Path

from common.errors import KitError
from common.labs import KIT_ROOT, find_lab_directories
from common.text_files import decode_text

OVERRIDABLE_DIRECTORIES = ("solutions/", "autograder/labs/", "expert_data/")
STUDENT_TEMPLATE_DIRECTORY = "gailkit/student"


def get_lab_directories(lab_name: str) -> tuple[str, str]:
    """Return the source paths of the lab's directory and of its hidden tests' directory."""
    return f"solutions/labs/{lab_name}/", f"autograder/labs/{lab_name}/"


class SourceTree:
    """An overlay of `course_directory` on `kit_directory`. A source path is relative to either.

    A course file in `OVERRIDABLE_DIRECTORIES` overrides the built-in file with the same source
    path. If the course has a lab's `lab.toml`, the course replaces both of that lab's directories
    entirely (see `get_lab_directories`).
    """

    def __init__(self, course_directory: Path = KIT_ROOT, kit_directory: Path = KIT_ROOT) -> None:
        self.course_directory = course_directory
        self.kit_directory = kit_directory
        self.lab_names = list(find_lab_directories(course_directory, kit_directory))
        self.overridden_directories: tuple[str, ...] = ()
        for lab_name in self.lab_names:
            if (course_directory / f"solutions/labs/{lab_name}/lab.toml").is_file():
                self.overridden_directories += get_lab_directories(lab_name)

    def is_course_path(self, source_path: str) -> bool:
        """Return whether `source_path` resolves to `course_directory`. The file need not exist."""
        if source_path.startswith(self.overridden_directories):
            return True
        is_overridable = source_path.startswith(OVERRIDABLE_DIRECTORIES)
        return is_overridable and (self.course_directory / source_path).is_file()

    def resolve_path(self, source_path: str) -> Path:
        root = self.course_directory if self.is_course_path(source_path) else self.kit_directory
        return root / source_path

    def list_course_files(self) -> list[str]:
        """Return the source paths of the course's files in `OVERRIDABLE_DIRECTORIES`, sorted."""
        source_paths = []
        for directory in OVERRIDABLE_DIRECTORIES:
            paths = _list_files(self.course_directory / directory)
            source_paths += [directory + path for path in paths]
        return sorted(source_paths)

    def read_bytes(self, source_path: str) -> bytes:
        return read_file(self.resolve_path(source_path))

    def read_text(self, source_path: str) -> str:
        return decode_text(self.read_bytes(source_path))

    def list_directory(self, directory: str) -> list[str]:
        """Return the sorted relative paths of the files under `directory`, which ends with "/"."""
        kit_paths = _list_files(self.kit_directory / directory)
        course_paths = _list_files(self.course_directory / directory)
        paths = sorted({*kit_paths, *course_paths})
        return [path for path in paths if self.resolve_path(directory + path).is_file()]

    def read_directory(self, directory: str) -> dict[str, bytes]:
        return {path: self.read_bytes(directory + path) for path in self.list_directory(directory)}

    def read_packaged_file(self, checkout_path: str, wheel_path: str) -> str:
        """Return the text at `wheel_path` if that file exists, and otherwise at `checkout_path`."""
        is_installed_wheel = (self.kit_directory / wheel_path).exists()
        return self.read_text(wheel_path if is_installed_wheel else checkout_path)


def _list_files(directory: Path) -> list[str]:
    """Return the relative paths of the files under `directory`, except hidden files and caches."""
    relative_paths = []
    for path in directory.rglob("*"):
        relative_path = path.relative_to(directory)
        is_ignored = any(part.startswith((".", "__pycache__")) for part in relative_path.parts)
        if path.is_file() and not is_ignored:
            relative_paths.append(relative_path.as_posix())
    return relative_paths


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise KitError(f"Cannot read {path}: {error.strerror}.") from error
